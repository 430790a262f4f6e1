/* The part of the runtime that FMI 2 and FMI 3 share. Nothing in it is global or static state. */
#ifndef MBD_CORE_H
#define MBD_CORE_H

#include "model.h"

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
} Mode;
#define STARTING (INSTANTIATED | INITIALIZING)
#define RUNNING (STEPPING | EVENT)
#define OUTSIDE_STEP (STARTING | RUNNING | TERMINATED | BROKEN)

typedef enum { LOG_EVENTS, LOG_WARNINGS, LOG_ERRORS, CATEGORY_COUNT } Category;

/* A slope outlasts its step only until the input gets a new value without one. */
enum { NO_SLOPE, OLD_SLOPE, NEW_SLOPE };

/* Saved and restored together with the record. */
typedef struct {
    double stop_time, last_step;
    uint32_t mode;
    uint16_t rules_checked, outputs_current;
} Progress;

typedef struct Snapshot Snapshot;
typedef void Callback(void);

typedef struct {
    unsigned char *record, *spare;
    Progress progress;
    char *name;
    void *environment;
    Callback *logger, *intermediate_update;
    bool logging[CATEGORY_COUNT], event_mode_used, calling_back;
    double intermediate_step;
    Snapshot *snapshots;
} Instance;

#define REAL_AT(instance, offset) ((double *)((instance)->record + (offset)))
#define TIME(instance) (*REAL_AT(instance, 0))

/* fmi2.c or fmi3.c */
void emit_log(const Instance *instance, Status status, const char *category, const char *message);
extern const size_t host_boolean_size;

/* log.c */
__attribute__((format(printf, 3, 4)))
void log_message(const Instance *instance, Status status, const char *format, ...);
__attribute__((format(printf, 2, 3), cold))
Status fail(Instance *instance, const char *format, ...);
__attribute__((cold)) Status wrong_mode(Instance *instance, const char *function);
__attribute__((cold)) Status log_failure(Instance *instance, Status status, int64_t failure);
Status unsupported(Instance *instance, const char *function);
Status set_logging(Instance *instance, bool on, size_t count, const char *const categories[]);

#define REQUIRE_MODE(instance, modes)                                                       \
    do {                                                                                    \
        if (!(instance)) return (int)FAILED;                                                \
        if (!(((Instance *)(instance))->progress.mode & (modes)))                           \
            return (int)wrong_mode(instance, __func__);                                     \
    } while (0)
#define REQUIRE_POINTERS(instance, present)                                                 \
    do {                                                                                    \
        if (!(present)) return (int)fail(instance, "%s was given a null pointer.", __func__); \
    } while (0)

/* instance.c */
Instance *create(const char *name, const char *token, Callback *logger, void *environment,
                 bool logging);
void refuse_creation(const char *name, Callback *logger, void *environment, const char *reason);
void destroy(Instance *instance);
void reset(Instance *instance);
Status set_times(Instance *instance, double start, bool has_stop, double stop);
Status finish_initialization(Instance *instance);
Status evaluate(Instance *instance);
Status check_step(Instance *instance, double time, double h);
Status take_step(Instance *instance, double time, double h);

/* variables.c. `value_count` is what FMI 3 calls nValues. */
Status get_values(Instance *instance, Type type, const uint32_t references[], size_t count,
                  void *values, size_t value_count);
Status set_values(Instance *instance, Type type, const uint32_t references[], size_t count,
                  const void *values, size_t value_count);
Status no_such_values(Instance *instance, const char *function, size_t count);
Status set_slope(Instance *instance, uint32_t reference, int order, double slope);
void clear_slopes(Instance *instance);
void advance_inputs(Instance *instance, double h);
Status directional_derivative(Instance *instance, const uint32_t unknowns[], size_t unknown_count,
                              const uint32_t knowns[], size_t known_count, const double seed[],
                              size_t seed_count, double result[], size_t result_count);

/* snapshot.c */
Status save_snapshot(Instance *instance, void **snapshot);
Status restore_snapshot(Instance *instance, const void *snapshot);
Status free_snapshot(Instance *instance, void **snapshot);
Status serialized_size(Instance *instance, const void *snapshot, size_t *size);
Status serialize(Instance *instance, const void *snapshot, void *bytes, size_t size);
Status deserialize(Instance *instance, const void *bytes, size_t size, void **snapshot);

#endif
