/* A small, strict FMU of version FMI. "toy_model.h" gives its variables and equations.
 *
 * It fails on what the standards forbid a master to do: a get after a set with no step between,
 * a step of zero length, a gap in time, or the use of a capability that was not declared.
 */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef long double Number; /* holds any 64-bit integer exactly */
enum { FINE, DISCARD = 2, FAILED, TERMINATE };
enum { STARTING, STEPPING, EVENT };

typedef struct {
    Number value[64];
    double slope[64], time, first_step;
    char text[8][64];
    int mode, was_set, terminated;
} State;

#include "toy_model.h"

#if FMI == 2
#include "fmi2Functions.h"
#define NAME(name) fmi2##name
#define STATE(before, after) fmi2##before##FMUstate##after
#define COUNT
#else
#include "fmi3Functions.h"
#define NAME(name) fmi3##name
#define STATE(before, after) fmi3##before##FMUState##after
#define COUNT , size_t value_count
#endif

typedef struct {
    State state;
    void *environment, (*log)(void);
} Toy;

static int instances;

static int fail(Toy *toy, const char *message) {
#if FMI == 2
    ((fmi2CallbackLogger)toy->log)(toy->environment, "toy", fmi2Error, "", "%s", message);
#else
    ((fmi3LogMessageCallback)toy->log)(toy->environment, fmi3Error, "", message);
#endif
    return FAILED;
}

static int restart(State *state) {
    memset(state, 0, sizeof *state);
    memcpy(state->value, STARTS, sizeof STARTS);
    return FINE;
}

static void *create(void *environment, void (*log)(void)) {
    if (ONLY_ONCE && instances++) return NULL;
    Toy *toy = malloc(sizeof(Toy));
    *toy = (Toy){.environment = environment, .log = log};
    restart(&toy->state);
    return toy;
}

static int step(Toy *toy, double time, double h) {
    State *s = &toy->state;
    if (s->mode != STEPPING) return fail(toy, "a step outside step mode");
    if (!(h > 0)) return fail(toy, "a step of zero length");
    if (fabs(time - s->time) > 1e-9) return fail(toy, "a gap in time");
    if (!s->first_step) s->first_step = h;
    if (FIXED_STEP && h != s->first_step) return fail(toy, "another step size");
    int status = model_step(s, h);
    if (status == FAILED) return fail(toy, "the toy gave up");
    if (status == DISCARD) return DISCARD;
    for (int i = 0; i < 64; i++) s->value[i] += s->slope[i] * h;
    s->time += h;
    s->was_set = false;
    s->terminated = status == TERMINATE;
    return FINE;
}

static int before_get(Toy *toy) {
    if (toy->state.mode == STEPPING && toy->state.was_set) return fail(toy, "a get after a set");
    model_outputs(&toy->state);
    return FINE;
}

#define S (&((Toy *)c)->state)
#define EACH_ELEMENT                                                                           \
    for (size_t i = 0, n = 0; i < count; i++)                                                  \
        for (int k = FIRSTS[references[i]]; k < FIRSTS[references[i] + 1]; k++, n++)
#define ACCESSORS(Type)                                                                        \
    NAME(Status) NAME(Get##Type)(void *c, const unsigned references[], size_t count,           \
                                 NAME(Type) values[] COUNT) {                                  \
        if (before_get(c)) return FAILED;                                                      \
        EACH_ELEMENT values[n] = (NAME(Type))S->value[k];                                      \
        return FINE;                                                                           \
    }                                                                                          \
    NAME(Status) NAME(Set##Type)(void *c, const unsigned references[], size_t count,           \
                                 const NAME(Type) values[] COUNT) {                            \
        EACH_ELEMENT S->value[k] = values[n];                                                  \
        S->was_set = true;                                                                     \
        return FINE;                                                                           \
    }

ACCESSORS(Boolean)

NAME(Status) NAME(GetString)(void *c, const unsigned references[], size_t count,
                             const char *values[] COUNT) {
    if (before_get(c)) return FAILED;
    EACH_ELEMENT values[n] = S->text[k % 8];
    return FINE;
}

NAME(Status) NAME(SetString)(void *c, const unsigned references[], size_t count,
                             const char *const values[] COUNT) {
    EACH_ELEMENT strncpy(S->text[k % 8], values[n], 63);
    return FINE;
}

NAME(Status) STATE(Get, )(void *c, void **saved) {
    if (!HAS_STATE) return fail(c, "no state");
    *(State *)(*saved = *saved ? *saved : malloc(sizeof(State))) = *S;
    return FINE;
}

NAME(Status) STATE(Set, )(void *c, void *saved) { return *S = *(State *)saved, FINE; }
NAME(Status) STATE(Free, )(void *c, void **saved) { return free(*saved), *saved = NULL, FINE; }
NAME(Status) NAME(Reset)(void *c) { return restart(S); }
NAME(Status) NAME(Terminate)(void *c) { return FINE; }
void NAME(FreeInstance)(void *c) { free(c); }

#if FMI == 2
ACCESSORS(Real)
ACCESSORS(Integer)

void *fmi2Instantiate(const char *name, fmi2Type type, const char *guid, const char *resources,
                      const fmi2CallbackFunctions *host, int visible, int logging) {
    return create(host->componentEnvironment, (void (*)(void))host->logger);
}

fmi2Status fmi2SetupExperiment(void *c, int has_tolerance, double tolerance, double start,
                               int has_stop, double stop) {
    return S->time = start, FINE;
}

fmi2Status fmi2EnterInitializationMode(void *c) { return FINE; }

fmi2Status fmi2ExitInitializationMode(void *c) {
    model_outputs(S);
    return S->mode = STEPPING, S->was_set = false, FINE;
}

fmi2Status fmi2SetRealInputDerivatives(void *c, const unsigned references[], size_t count,
                                       const int orders[], const double values[]) {
    EACH_ELEMENT S->slope[k] = values[n];
    return FINE;
}

fmi2Status fmi2DoStep(void *c, double time, double h, int final) {
    int status = step(c, time, h);
    return S->terminated ? DISCARD : status;
}

fmi2Status fmi2GetBooleanStatus(void *c, fmi2StatusKind kind, int *value) {
    return *value = S->terminated, FINE;
}

fmi2Status fmi2GetRealStatus(void *c, fmi2StatusKind kind, double *value) {
    return *value = S->time, FINE;
}
#else
ACCESSORS(Float64)
ACCESSORS(Float32)
ACCESSORS(Int8)
ACCESSORS(UInt8)
ACCESSORS(Int16)
ACCESSORS(UInt16)
ACCESSORS(Int32)
ACCESSORS(UInt32)
ACCESSORS(Int64)
ACCESSORS(UInt64)

static bool event_mode_used;

void *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *resources,
                                  bool visible, bool logging, bool event_mode, bool early,
                                  const unsigned required[], size_t count, void *environment,
                                  fmi3LogMessageCallback log, fmi3IntermediateUpdateCallback update) {
    event_mode_used = event_mode;
    return create(environment, (void (*)(void))log);
}

fmi3Status fmi3EnterInitializationMode(void *c, bool has_tolerance, double tolerance, double start,
                                       bool has_stop, double stop) {
    return S->time = start, FINE;
}

fmi3Status fmi3ExitInitializationMode(void *c) {
    model_outputs(S);
    return S->mode = event_mode_used ? EVENT : STEPPING, S->was_set = false, FINE;
}

fmi3Status fmi3EnterEventMode(void *c) { return S->mode = EVENT, FINE; }
fmi3Status fmi3EnterStepMode(void *c) { return S->mode = STEPPING, S->was_set = false, FINE; }

fmi3Status fmi3UpdateDiscreteStates(void *c, bool *again, bool *terminate, bool *nominals,
                                    bool *states, bool *has_next, double *next) {
    return *again = *terminate = *nominals = *states = *has_next = false, FINE;
}

fmi3Status fmi3DoStep(void *c, double time, double h, bool final, bool *event, bool *terminate,
                      bool *early, double *reached) {
    int status = step(c, time, h);
    *event = *early = false, *terminate = S->terminated, *reached = S->time;
    return status;
}
#endif
