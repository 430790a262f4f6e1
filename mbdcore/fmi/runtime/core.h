/* The part of the runtime that FMI 2 and FMI 3 share. Nothing in it is global or static state. */
#ifndef MBD_CORE_H
#define MBD_CORE_H

#include <math.h>

#include "model.h"

#ifdef __GNUC__
#define COLD __attribute__((cold))
#define NOT_INLINE __attribute__((noinline))
#define FORMATS(text, first) __attribute__((format(printf, text, first)))
#else
#define COLD
#define NOT_INLINE
#define FORMATS(text, first)
#endif

#define FORM (mbd_model.form)

/* The numbers are those of fmi2Status and fmi3Status. */
typedef enum { OK = 0, WARNING = 1, DISCARD = 2, FAILED = 3 } Status;

typedef enum {
    INSTANTIATED = 1 << 0,
    INITIALIZING = 1 << 1,
    STEPPING = 1 << 2,
    EVENT = 1 << 3,
    INTERMEDIATE = 1 << 4,
    TERMINATED = 1 << 5,
    BROKEN = 1 << 6,
    CONTINUOUS = 1 << 7,
} Mode;
#define STARTING (INSTANTIATED | INITIALIZING)
#define RUNNING (STEPPING | EVENT | CONTINUOUS)
#define OUTSIDE_STEP (STARTING | RUNNING | TERMINATED | BROKEN)
#define CALCULABLE (OUTSIDE_STEP & ~INSTANTIATED)

typedef enum { LOG_EVENTS, LOG_WARNINGS, LOG_ERRORS, CATEGORY_COUNT } Category;

/* A slope outlasts its step only until the input gets a new value without one. */
enum { NO_SLOPE, OLD_SLOPE, NEW_SLOPE };

/* Saved and restored together with the record. */
typedef struct {
    double stop_time, last_step;
    uint32_t mode;
    uint8_t rules_checked, outputs_current, rates_current;
    uint8_t exchanging; /* the record is that of Model Exchange */
} Progress;

/* Of a directional derivative: where one known started, and how far one unknown has come. */
typedef struct {
    double origin, first, sum, size, last, extrapolated, best, error;
    bool settled;
} Estimate;

typedef struct {
    bool states_changed, nominals_changed;
    double next_time;
} EventResult;

typedef struct Snapshot Snapshot;
typedef void Callback(void);

typedef struct {
    unsigned char *record, *spare;
    Progress progress, spare_progress;
    Estimate *estimates;
    /* The inputs that have ever had a slope, so that a step passes over the many others. */
    const Variable **ramps;
    size_t ramp_count;
    bool *is_ramp; /* by value reference */
    char *name;
    void *environment;
    Callback *logger, *intermediate_update;
    bool logging[CATEGORY_COUNT], event_mode_used, calling_back;
    double intermediate_step;
    Snapshot *snapshots;
} Instance;

#define REAL_AT(instance, offset) ((double *)((instance)->record + (offset)))
#define TIME(instance) (*REAL_AT(instance, 0))

static inline void outdate(Instance *instance) {
    instance->progress.outputs_current = instance->progress.rates_current = false;
}

static inline int64_t run_kernel(Kernel *kernel, Instance *instance, double h) {
    return kernel ? kernel(instance->record, h) : 0;
}

/* While initializing, the values still to come may make the set valid. In continuous-time mode,
   the solver may try a shorter step. */
static inline Status severity(const Instance *instance) {
    uint32_t mode = instance->progress.mode;
    return mode & STARTING ? WARNING : mode == CONTINUOUS ? DISCARD : FAILED;
}

static inline bool within_bounds(const Variable *variable, double value) {
    return isfinite(value) && value <= variable->high &&
           (variable->low_excluded ? value > variable->low : value >= variable->low);
}

/* fmi2.c or fmi3.c. The message lies in LOG_BUFFER_SIZE bytes, which may be overwritten. */
#define LOG_BUFFER_SIZE 1280
INTERNAL void emit_log(const Instance *instance, Status status, const char *category,
                       char *message);
INTERNAL const size_t host_boolean_size;

/* log.c */
INTERNAL void double_each(char *message, char special);
INTERNAL FORMATS(3, 4) Status report(Instance *instance, Status status, const char *format, ...);
INTERNAL COLD FORMATS(2, 3) Status fail(Instance *instance, const char *format, ...);
INTERNAL COLD Status wrong_mode(Instance *instance, const char *function);
INTERNAL COLD Status wrong_interface(Instance *instance, const char *function);
INTERNAL COLD Status log_failure(Instance *instance, Status status, int64_t failure);
INTERNAL Status unsupported(Instance *instance, const char *function);
INTERNAL Status set_logging(Instance *instance, bool on, size_t count,
                            const char *const categories[]);

#define REQUIRE_MODE(instance, modes)                                                       \
    do {                                                                                    \
        if (!(instance)) return (int)FAILED;                                                \
        if (!(((Instance *)(instance))->progress.mode & (modes)))                           \
            return (int)wrong_mode(instance, __func__);                                     \
    } while (0)
#define REQUIRE_INTERFACE(instance, is_exchange, modes)                                     \
    do {                                                                                    \
        if ((instance) && ((Instance *)(instance))->progress.exchanging != (is_exchange))   \
            return (int)wrong_interface(instance, __func__);                                \
        REQUIRE_MODE(instance, modes);                                                      \
    } while (0)
#define REQUIRE_EXCHANGE(instance, modes) REQUIRE_INTERFACE(instance, true, modes)
#define REQUIRE_POINTERS(instance, present)                                                 \
    do {                                                                                    \
        if (!(present)) return (int)fail(instance, "%s was given a null pointer.", __func__); \
    } while (0)

/* instance.c */
INTERNAL Instance *create(const char *name, const char *token, Callback *logger, void *environment,
                          bool logging, bool exchanging);
INTERNAL void refuse_creation(const char *name, Callback *logger, void *environment,
                              const char *reason);
INTERNAL void destroy(Instance *instance);
INTERNAL void reset(Instance *instance);
INTERNAL Status set_times(Instance *instance, double start, bool has_stop, double stop);
INTERNAL int64_t prepare_record(Instance *instance);
INTERNAL Status finish_initialization(Instance *instance);
INTERNAL Status evaluate(Instance *instance);
INTERNAL Status check_step(Instance *instance, double time, double h);
INTERNAL Status take_step(Instance *instance, double time, double h);

/* variables.c. `value_count` is what FMI 3 calls nValues. */
INTERNAL COLD Status wrong_reference(Instance *instance, uint32_t reference, Type type);
INTERNAL COLD Status wrong_count(Instance *instance, size_t given);
INTERNAL Status get_values(Instance *instance, Type type, const uint32_t references[], size_t count,
                           void *values, size_t value_count);
INTERNAL Status set_values(Instance *instance, Type type, const uint32_t references[], size_t count,
                           const void *values, size_t value_count);
INTERNAL Status no_such_values(Instance *instance, const char *function, size_t count);
INTERNAL Status set_slopes(Instance *instance, const uint32_t references[], size_t count,
                           const int orders[], const double slopes[]);
INTERNAL void find_ramps(Instance *instance);
INTERNAL void clear_slopes(Instance *instance);
INTERNAL void advance_inputs(Instance *instance, double h);
INTERNAL Status directional_derivative(Instance *instance, const uint32_t unknowns[],
                                       size_t unknown_count, const uint32_t knowns[],
                                       size_t known_count, const double seed[], size_t seed_count,
                                       double result[], size_t result_count);

static inline const Variable *find_variable(Instance *instance, uint32_t reference, Type type) {
    if (reference < mbd_model.variable_count && mbd_model.variables[reference].type == type)
        return &mbd_model.variables[reference];
    wrong_reference(instance, reference, type);
    return NULL;
}

/* exchange.c. Between `open_probe` and `close_probe`, the record may be changed at will. */
INTERNAL int64_t enter_form(Instance *instance);
INTERNAL int64_t calculate_form(Instance *instance, bool with_outputs);
INTERNAL void open_probe(Instance *instance);
INTERNAL int64_t probe_as_exchange(Instance *instance);
INTERNAL void close_probe(Instance *instance);
INTERNAL double form_value(const Instance *instance, const Variable *variable, size_t k);
INTERNAL Status get_form_variable(Instance *instance, const Variable *variable, double values[]);
INTERNAL Status set_time(Instance *instance, double time);
INTERNAL Status set_states(Instance *instance, const double states[], size_t count);
INTERNAL Status get_states(Instance *instance, double states[], size_t count);
INTERNAL Status get_nominals(Instance *instance, double nominals[], size_t count);
INTERNAL Status get_rates(Instance *instance, double rates[], size_t count);
INTERNAL Status get_indicators(Instance *instance, double indicators[], size_t count);
INTERNAL Status complete_step(Instance *instance, bool *wants_event);
INTERNAL Status update_modes(Instance *instance, EventResult *result);

/* differences.c */
INTERNAL Status differentiate_form(Instance *instance, const uint32_t unknowns[],
                                   size_t unknown_count, const uint32_t knowns[],
                                   size_t known_count, const double seed[], size_t seed_count,
                                   double result[], size_t result_count);

/* snapshot.c */
INTERNAL Status save_snapshot(Instance *instance, void **snapshot);
INTERNAL Status restore_snapshot(Instance *instance, const void *snapshot);
INTERNAL Status free_snapshot(Instance *instance, void **snapshot);
INTERNAL Status serialized_size(Instance *instance, const void *snapshot, size_t *size);
INTERNAL Status serialize(Instance *instance, const void *snapshot, void *bytes, size_t size);
INTERNAL Status deserialize(Instance *instance, const void *bytes, size_t size, void **snapshot);

#endif
