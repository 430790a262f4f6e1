/* The life of an instance: creation, initialization and steps. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

void refuse_creation(const char *name, Callback *logger, void *environment, const char *reason) {
    Instance stand_in = {
        .name = (char *)(name ? name : ""), .logger = logger, .environment = environment};
    fail(&stand_in, "%s", reason);
}

Instance *create(const char *name, const char *token, Callback *logger, void *environment,
                 bool logging, bool exchanging) {
    if (!name || !*name) {
        refuse_creation(name, logger, environment, "The instance needs a name.");
        return NULL;
    }
    if (!token || strcmp(token, mbd_model.token)) {
        refuse_creation(name, logger, environment,
                        "The GUID or instantiation token is not this binary's: "
                        "modelDescription.xml comes from another build.");
        return NULL;
    }
    if (exchanging && FORM.obstacle) {
        refuse_creation(name, logger, environment, FORM.obstacle);
        return NULL;
    }
    /* Everything that set, step and get will need is reserved here, in one block. */
    size_t head = (sizeof(Instance) + 15) / 16 * 16;
    size_t estimates = FORM.real_count * sizeof(Estimate);
    size_t ramps = mbd_model.continuous_input_count * sizeof(Variable *) +
                   mbd_model.variable_count * sizeof(bool);
    size_t records = mbd_model.record_size + mbd_model.saved_size;
    unsigned char *block = calloc(1, head + records + estimates + ramps + strlen(name) + 1);
    if (!block) {
        refuse_creation(name, logger, environment, "There is not enough memory for the instance.");
        return NULL;
    }
    Instance *instance = (Instance *)block;
    instance->record = block + head;
    instance->spare = instance->record + mbd_model.record_size;
    instance->estimates = (Estimate *)(instance->spare + mbd_model.saved_size);
    instance->ramps = (const Variable **)(instance->estimates + FORM.real_count);
    instance->is_ramp = (bool *)(instance->ramps + mbd_model.continuous_input_count);
    instance->name = strcpy((char *)instance->ramps + ramps, name);
    instance->progress.exchanging = exchanging;
    instance->logger = logger;
    instance->environment = environment;
    set_logging(instance, logging, 0, NULL);
    reset(instance);
    return instance;
}

void destroy(Instance *instance) {
    if (!instance) return;
    if (instance->calling_back) { /* the step that is under way still needs it */
        fail(instance, "The instance cannot be freed within a step.");
        return;
    }
    while (instance->snapshots) {
        void *snapshot = instance->snapshots;
        free_snapshot(instance, &snapshot);
    }
    free(instance);
}

void reset(Instance *instance) {
    const Model *model = &mbd_model;
    /* Scratch memory needs no clearing, and is not paged in unless it is used. */
    memset(instance->record, 0, model->saved_size);
    memcpy(instance->record, model->given_start, model->calculated_offset);
    memcpy(instance->record + model->table_offset, model->tables,
           model->record_size - model->table_offset);
    instance->progress = (Progress){
        .mode = INSTANTIATED, .stop_time = INFINITY, .exchanging = instance->progress.exchanging};
}

Status set_times(Instance *instance, double start, bool has_stop, double stop) {
    if (!isfinite(start)) return fail(instance, "The start time must be finite, not %g.", start);
    if (has_stop && !(stop >= start))
        return fail(instance, "The stop time %.15g is before the start time %.15g.", stop, start);
    TIME(instance) = start;
    instance->progress.stop_time = has_stop ? stop : INFINITY;
    outdate(instance);
    return OK;
}

static inline int64_t check_rules(Instance *instance) {
    if (instance->progress.rules_checked) return 0;
    int64_t failure = run_kernel(mbd_model.check, instance, 0);
    instance->progress.rules_checked = !failure;
    return failure;
}

int64_t prepare_record(Instance *instance) {
    bool starting = instance->progress.mode & STARTING;
    /* Starting from zeros makes the initial state independent of the order of sets and gets. */
    if (starting)
        memset(instance->record + mbd_model.calculated_offset, 0,
               mbd_model.saved_size - mbd_model.calculated_offset);
    int64_t failure = check_rules(instance);
    return failure || !starting ? failure : run_kernel(mbd_model.initialize, instance, 0);
}

static int64_t calculate(Instance *instance) {
    if (instance->progress.outputs_current) return 0;
    if (instance->progress.exchanging) return calculate_form(instance, true);
    int64_t failure = prepare_record(instance);
    if (!failure) failure = run_kernel(mbd_model.outputs, instance, 0);
    instance->progress.outputs_current = !failure;
    return failure;
}

Status evaluate(Instance *instance) {
    if (instance->progress.mode == BROKEN) return OK;
    int64_t failure = calculate(instance);
    return failure ? log_failure(instance, severity(instance), failure) : OK;
}

Status finish_initialization(Instance *instance) {
    int64_t failure = calculate(instance);
    if (failure) return log_failure(instance, FAILED, failure);
    bool has_events = instance->event_mode_used || instance->progress.exchanging;
    instance->progress.mode = has_events ? EVENT : STEPPING;
    return report(instance, OK, "Initialized.");
}

Status check_step(Instance *instance, double time, double h) {
    if (!(h >= 0 && h < INFINITY))
        return fail(instance, "The step size must be finite and not negative, not %g.", h);
    if (time == TIME(instance) && time + h <= instance->progress.stop_time) return OK;
    /* Importers round their times, some to single precision. Only a real gap is an error. */
    double longer = h > instance->progress.last_step ? h : instance->progress.last_step;
    double slack = 0.25 * longer + 2e-7 * fabs(TIME(instance)) + 1e-12;
    if (!(fabs(time - TIME(instance)) <= slack))
        return fail(instance, "The step starts at t = %.15g, but the model is at t = %.15g.", time,
                    TIME(instance));
    if (time + h > instance->progress.stop_time + slack)
        return fail(instance, "The step ends at t = %.15g, past the stop time %.15g.", time + h,
                    instance->progress.stop_time);
    return OK;
}

Status take_step(Instance *instance, double time, double h) {
    if (h == 0) return OK;
    TIME(instance) = time;
    int64_t failure = check_rules(instance);
    if (!failure) failure = run_kernel(mbd_model.step, instance, h);
    if (failure) return log_failure(instance, FAILED, failure);
    advance_inputs(instance, h);
    TIME(instance) = time + h;
    instance->progress.last_step = h;
    instance->progress.outputs_current = false;
    return OK;
}
