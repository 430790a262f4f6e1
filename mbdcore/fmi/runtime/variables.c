/* Getting and setting variables, with their types, bounds and slopes. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core.h"

static const char *const TYPE_NAMES[] = {"real", "integer", "boolean"};

Status wrong_reference(Instance *instance, uint32_t reference, Type type) {
    if (reference >= mbd_model.variable_count)
        return fail(instance, "There is no variable with the value reference %u.",
                    (unsigned)reference);
    const Variable *variable = &mbd_model.variables[reference];
    return fail(instance, "%s is of type %s, not %s.", variable->name, TYPE_NAMES[variable->type],
                TYPE_NAMES[type]);
}

Status wrong_count(Instance *instance, size_t given) {
    return fail(instance, "The variables asked for do not have %u values in all.", (unsigned)given);
}

COLD
static Status bad_value(Instance *instance, const Variable *variable, size_t index, double value) {
    Status status = instance->progress.mode == CONTINUOUS ? DISCARD : FAILED;
    char element[16] = "";
    if (variable->count > 1) snprintf(element, sizeof element, "[%u]", (unsigned)index + 1);
    if (!isfinite(value))
        return report(instance, status, "%s%s must be finite, not %s.", variable->name, element,
                      isnan(value) ? "NaN" : "infinite");
    bool too_high = value > variable->high;
    return report(instance, status, "%s%s must be %s %.10g, not %.15g.", variable->name, element,
                  too_high ? "at most" : variable->low_excluded ? "above" : "at least",
                  too_high ? variable->high : variable->low, value);
}

/* Once Model Exchange runs, a state is set and read in the vector of states. */
static inline bool is_live_state(const Instance *instance, const Variable *variable) {
    return instance->progress.exchanging && variable->state_offset &&
           !(instance->progress.mode & STARTING);
}

NOT_INLINE
static Status get_any(Instance *instance, Type type, const uint32_t references[], size_t count,
                      void *values, size_t value_count) {
    REQUIRE_POINTERS(instance, (references && values) || !count);
    Status status = OK;
    bool evaluated = false;
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        const Variable *variable = find_variable(instance, references[i], type);
        if (!variable) return FAILED;
        if (variable->count > value_count - next) return wrong_count(instance, value_count);
        if (variable->role >= STATE || is_live_state(instance, variable)) {
            Status got = get_form_variable(instance, variable, (double *)values + next);
            if (got >= DISCARD) return got;
            status = got > status ? got : status;
            next += variable->count;
            continue;
        }
        bool calculated = variable->role == CALCULATED && variable->offset;
        if (calculated && !instance->progress.outputs_current && !evaluated) {
            if (instance->progress.mode == INSTANTIATED)
                return fail(instance, "%s has no value before initialization mode is entered.",
                            variable->name);
            Status got = evaluate(instance);
            if (got >= DISCARD) return got;
            status = got > status ? got : status;
            evaluated = true;
        }
        const unsigned char *field = instance->record + variable->offset;
        for (size_t k = 0; k < variable->count; k++, next++) {
            if (type == REAL) {
                double value = ((const double *)field)[k];
                if (!isfinite(value) && status == OK && instance->progress.mode != BROKEN) {
                    if (instance->progress.mode != INITIALIZING)
                        return bad_value(instance, variable, k, value);
                    status = report(instance, WARNING, "%s is not finite.", variable->name);
                }
                ((double *)values)[next] = value;
            } else if (type == INTEGER) {
                ((int32_t *)values)[next] = (int32_t)((const int64_t *)field)[k];
            } else if (host_boolean_size == 1) {
                ((uint8_t *)values)[next] = field[k];
            } else {
                ((int32_t *)values)[next] = field[k];
            }
        }
    }
    return next == value_count ? status : wrong_count(instance, value_count);
}

/* Whether a call may be the usual one, for real scalars between two steps. */
static inline bool is_usual(const Instance *instance, Type type, const uint32_t references[],
                            size_t count, const void *values, size_t value_count) {
    return type == REAL && instance->progress.mode == STEPPING && count == value_count &&
           references && values;
}

/* The variable, if it is a real scalar of this role. */
static inline const Variable *real_scalar(uint32_t reference, Role role) {
    if (reference >= mbd_model.variable_count) return NULL;
    const Variable *variable = &mbd_model.variables[reference];
    return variable->role == role && variable->type == REAL && variable->count == 1 ? variable : NULL;
}

Status get_values(Instance *instance, Type type, const uint32_t references[], size_t count,
                  void *values, size_t value_count) {
    size_t i = 0;
    if (is_usual(instance, type, references, count, values, value_count))
        for (; i < count; i++) {
            const Variable *output = real_scalar(references[i], CALCULATED);
            if (!output || !output->offset) break;
            if (!instance->progress.outputs_current && evaluate(instance) != OK) return FAILED;
            double value = *REAL_AT(instance, output->offset);
            if (!isfinite(value)) break;
            ((double *)values)[i] = value;
        }
    return i && i == count ? OK : get_any(instance, type, references, count, values, value_count);
}

static inline void note_ramp(Instance *instance, const Variable *input) {
    bool *is_ramp = &instance->is_ramp[input - mbd_model.variables];
    if (!*is_ramp) instance->ramps[instance->ramp_count++] = input;
    *is_ramp = true;
}

static inline void set_continuous(Instance *instance, const Variable *input, size_t k,
                                  double value) {
    double *current = REAL_AT(instance, input->offset) + k;
    double *slope = REAL_AT(instance, input->slope_offset) + k;
    unsigned char *has_slope = instance->record + input->has_slope_offset + k;
    if (instance->progress.mode == INTERMEDIATE) { /* the value is the one at the step's end */
        *slope = (value - *current) / instance->intermediate_step;
        *has_slope = NEW_SLOPE;
        note_ramp(instance, input);
        if (!isfinite(*slope)) *slope = 0; /* a step too short to have a slope */
        return;
    }
    *current = value;
    if (*has_slope == OLD_SLOPE) {
        *slope = 0;
        *has_slope = NO_SLOPE;
    }
}

static inline const char *why_not_settable(const Variable *variable, uint32_t mode) {
    if (variable->role == CONTINUOUS_INPUT) return NULL;
    if (variable->role == CALCULATED || variable->role >= STATE)
        return "is calculated by the model and cannot be set";
    if (mode == INTERMEDIATE) return "cannot be set within a step";
    if (variable->role == FIXED && !(mode & STARTING)) return "cannot be set after initialization";
    return NULL;
}

NOT_INLINE
static Status set_any(Instance *instance, Type type, const uint32_t references[], size_t count,
                      const void *values, size_t value_count) {
    REQUIRE_POINTERS(instance, (references && values) || !count);
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        const Variable *variable = find_variable(instance, references[i], type);
        if (!variable) return FAILED;
        if (variable->count > value_count - next) return wrong_count(instance, value_count);
        bool live = is_live_state(instance, variable);
        const char *obstacle = live ? NULL : why_not_settable(variable, instance->progress.mode);
        if (obstacle) return fail(instance, "%s %s.", variable->name, obstacle);
        unsigned char *field =
            instance->record + (live ? variable->state_offset : variable->offset);
        outdate(instance);
        for (size_t k = 0; k < variable->count; k++, next++) {
            if (type == BOOLEAN) {
                field[k] = host_boolean_size == 1 ? ((const uint8_t *)values)[next] != 0
                                                  : ((const int32_t *)values)[next] != 0;
                continue;
            }
            double value =
                type == REAL ? ((const double *)values)[next] : ((const int32_t *)values)[next];
            if (!within_bounds(variable, value)) return bad_value(instance, variable, k, value);
            if (type == INTEGER)
                ((int64_t *)field)[k] = (int64_t)value;
            else if (variable->role == CONTINUOUS_INPUT)
                set_continuous(instance, variable, k, value);
            else
                ((double *)field)[k] = value;
        }
        if (variable->role == FIXED || variable->role == TUNABLE)
            instance->progress.rules_checked = false;
    }
    return next == value_count ? OK : wrong_count(instance, value_count);
}

Status set_values(Instance *instance, Type type, const uint32_t references[], size_t count,
                  const void *values, size_t value_count) {
    size_t i = 0;
    if (is_usual(instance, type, references, count, values, value_count))
        for (; i < count; i++) {
            const Variable *input = real_scalar(references[i], CONTINUOUS_INPUT);
            double value = ((const double *)values)[i];
            if (!input || !within_bounds(input, value)) break;
            set_continuous(instance, input, 0, value);
            outdate(instance);
        }
    return i && i == count ? OK : set_any(instance, type, references, count, values, value_count);
}

Status no_such_values(Instance *instance, const char *function, size_t count) {
    if (!instance) return FAILED;
    return count ? fail(instance, "%s: this FMU has no variable of that type.", function) : OK;
}

static inline const Variable *find_continuous_input(Instance *instance, uint32_t reference) {
    const Variable *variable = find_variable(instance, reference, REAL);
    if (!variable || variable->role == CONTINUOUS_INPUT) return variable;
    fail(instance, "%s is not a continuous input.", variable->name);
    return NULL;
}

NOT_INLINE
static Status set_slope(Instance *instance, uint32_t reference, int order, double slope) {
    const Variable *input = find_continuous_input(instance, reference);
    if (!input) return FAILED;
    if (order < 1) return fail(instance, "%s has no derivative of order %d.", input->name, order);
    if (!isfinite(slope))
        return fail(instance, "The derivative of %s must be finite, not %g.", input->name, slope);
    if (order > 1) return OK; /* inputs are ramps; the standard lets an FMU use fewer orders */
    *REAL_AT(instance, input->slope_offset) = slope;
    instance->record[input->has_slope_offset] = NEW_SLOPE;
    instance->progress.outputs_current = false;
    note_ramp(instance, input);
    return OK;
}

Status set_slopes(Instance *instance, const uint32_t references[], size_t count, const int orders[],
                  const double slopes[]) {
    unsigned char *record = instance->record;
    size_t i = 0;
    for (; i < count; i++) { /* as long as each is the usual one */
        uint32_t reference = references[i];
        if (reference >= mbd_model.variable_count || !instance->is_ramp[reference]) break;
        if (orders[i] != 1 || !isfinite(slopes[i])) break;
        const Variable *input = &mbd_model.variables[reference];
        *(double *)(record + input->slope_offset) = slopes[i];
        record[input->has_slope_offset] = NEW_SLOPE;
        instance->progress.outputs_current = false;
    }
    for (; i < count; i++)
        if (set_slope(instance, references[i], orders[i], slopes[i]) != OK) return FAILED;
    return OK;
}

/* A restored state may come from another instance, with slopes that this one has not seen. */
void find_ramps(Instance *instance) {
    for (size_t i = 0; i < mbd_model.continuous_input_count; i++) {
        const Variable *input = &mbd_model.variables[mbd_model.continuous_inputs[i]];
        for (size_t k = 0; k < input->count; k++)
            if (instance->record[input->has_slope_offset + k]) note_ramp(instance, input);
    }
}

void clear_slopes(Instance *instance) {
    for (size_t i = 0; i < instance->ramp_count; i++) {
        const Variable *input = instance->ramps[i];
        memset(instance->record + input->slope_offset, 0, input->count * sizeof(double));
        memset(instance->record + input->has_slope_offset, NO_SLOPE, input->count);
    }
}

void advance_inputs(Instance *instance, double h) {
    unsigned char *record = instance->record;
    for (size_t i = 0, count = instance->ramp_count; i < count; i++) {
        const Variable *input = instance->ramps[i];
        unsigned char *has_slope = record + input->has_slope_offset;
        double *values = (double *)(record + input->offset);
        const double *slopes = (const double *)(record + input->slope_offset);
        for (size_t k = 0, size = input->count; k < size; k++) {
            if (!has_slope[k]) continue;
            values[k] += slopes[k] * h;
            if (values[k] < input->low) values[k] = input->low;
            if (values[k] > input->high) values[k] = input->high;
            has_slope[k] = OLD_SLOPE;
        }
    }
}

static Status seed_slopes(Instance *instance, const uint32_t knowns[], size_t count,
                          const double seed[], size_t seed_count) {
    clear_slopes(instance);
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        const Variable *input = find_continuous_input(instance, knowns[i]);
        if (!input) return FAILED;
        if (input->count > seed_count - next) return wrong_count(instance, seed_count);
        for (size_t k = 0; k < input->count; k++)
            REAL_AT(instance, input->slope_offset)[k] += seed[next++];
    }
    return next == seed_count ? OK : wrong_count(instance, seed_count);
}

static Status read_slopes(Instance *instance, const uint32_t unknowns[], size_t count,
                          double result[], size_t result_count) {
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        const Variable *output = find_variable(instance, unknowns[i], REAL);
        if (!output) return FAILED;
        if (!output->is_output) return fail(instance, "%s is not an output.", output->name);
        if (output->count > result_count - next) return wrong_count(instance, result_count);
        for (size_t k = 0; k < output->count; k++)
            result[next++] = output->slope_offset ? REAL_AT(instance, output->slope_offset)[k] : 0;
    }
    return next == result_count ? OK : wrong_count(instance, result_count);
}

static bool all_have_role(const uint32_t references[], size_t count, Role role) {
    for (size_t i = 0; i < count; i++)
        if (references[i] >= mbd_model.variable_count ||
            mbd_model.variables[references[i]].role != role)
            return false;
    return true;
}

/* A `derivatives` kernel maps input slopes to output slopes, so the seed takes their place. */
Status directional_derivative(Instance *instance, const uint32_t unknowns[], size_t unknown_count,
                              const uint32_t knowns[], size_t known_count, const double seed[],
                              size_t seed_count, double result[], size_t result_count) {
    REQUIRE_POINTERS(instance, ((unknowns && result) || !unknown_count) &&
                                   ((knowns && seed) || !known_count));
    bool of_start = mbd_model.initialize && instance->progress.mode == INITIALIZING;
    bool by_slopes = mbd_model.derivatives && !of_start && !FORM.states_offset &&
                     all_have_role(knowns, known_count, CONTINUOUS_INPUT);
    if (!FORM.obstacle && !by_slopes)
        return differentiate_form(instance, unknowns, unknown_count, knowns, known_count, seed,
                                  seed_count, result, result_count);
    if (!mbd_model.derivatives) return unsupported(instance, "A directional derivative");
    if (of_start) return unsupported(instance, "A directional derivative of the initial state");
    Status status = evaluate(instance);
    if (status >= DISCARD) return status;
    memcpy(instance->spare, instance->record, mbd_model.calculated_offset);
    Status seeded = seed_slopes(instance, knowns, known_count, seed, seed_count);
    int64_t failure = seeded == OK ? mbd_model.derivatives(instance->record, 0) : 0;
    memcpy(instance->record, instance->spare, mbd_model.calculated_offset);
    if (failure) return log_failure(instance, FAILED, failure);
    if (seeded != OK || read_slopes(instance, unknowns, unknown_count, result, result_count) != OK)
        return FAILED;
    return status;
}
