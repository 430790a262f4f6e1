/* FMI 2.0: the call order, and the translation to the shared core. */
#include "core.h"
#include "fmi2Functions.h"

#define READABLE OUTSIDE_STEP
#define WRITABLE (STARTING | RUNNING)

INTERNAL_DATA const size_t host_boolean_size = sizeof(fmi2Boolean);

void emit_log(const Instance *instance, Status status, const char *category, char *message) {
    /* The message is a printf format, but not every importer formats it, so it takes no values. */
    double_each(message, '%');
    ((fmi2CallbackLogger)instance->logger)(instance->environment, instance->name,
                                           (fmi2Status)status, category, message);
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }

fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t count,
                               const fmi2String categories[]) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    return (fmi2Status)set_logging(c, on, count, categories);
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible,
                              fmi2Boolean logging) {
    Callback *logger = callbacks ? (Callback *)callbacks->logger : NULL;
    void *environment = callbacks ? callbacks->componentEnvironment : NULL;
    return create(name, guid, logger, environment, logging, type == fmi2ModelExchange);
}

void fmi2FreeInstance(fmi2Component c) { destroy(c); }

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance,
                               fmi2Real start, fmi2Boolean has_stop, fmi2Real stop) {
    REQUIRE_MODE(c, INSTANTIATED);
    return (fmi2Status)set_times(c, start, has_stop, stop);
}

fmi2Status fmi2EnterInitializationMode(fmi2Component c) {
    REQUIRE_MODE(c, INSTANTIATED);
    ((Instance *)c)->progress.mode = INITIALIZING;
    return fmi2OK;
}

fmi2Status fmi2ExitInitializationMode(fmi2Component c) {
    REQUIRE_MODE(c, INITIALIZING);
    return (fmi2Status)finish_initialization(c);
}

fmi2Status fmi2Terminate(fmi2Component c) {
    REQUIRE_MODE(c, RUNNING);
    ((Instance *)c)->progress.mode = TERMINATED;
    return (fmi2Status)report(c, OK, "Terminated.");
}

fmi2Status fmi2Reset(fmi2Component c) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    reset(c);
    return fmi2OK;
}

#define ACCESSORS(Name, type)                                                                  \
    fmi2Status fmi2Get##Name(fmi2Component c, const fmi2ValueReference references[],           \
                             size_t count, fmi2##Name values[]) {                              \
        REQUIRE_MODE(c, READABLE);                                                             \
        return (fmi2Status)get_values(c, type, references, count, values, count);              \
    }                                                                                          \
    fmi2Status fmi2Set##Name(fmi2Component c, const fmi2ValueReference references[],           \
                             size_t count, const fmi2##Name values[]) {                        \
        REQUIRE_MODE(c, WRITABLE);                                                             \
        return (fmi2Status)set_values(c, type, references, count, values, count);              \
    }

ACCESSORS(Real, REAL)
ACCESSORS(Integer, INTEGER)
ACCESSORS(Boolean, BOOLEAN)

fmi2Status fmi2GetString(fmi2Component c, const fmi2ValueReference references[], size_t count,
                         fmi2String values[]) {
    return (fmi2Status)no_such_values(c, __func__, count);
}

fmi2Status fmi2SetString(fmi2Component c, const fmi2ValueReference references[], size_t count,
                         const fmi2String values[]) {
    return (fmi2Status)no_such_values(c, __func__, count);
}

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    return (fmi2Status)save_snapshot(c, state);
}

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    return (fmi2Status)restore_snapshot(c, state);
}

fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    return (fmi2Status)free_snapshot(c, state);
}

fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate state, size_t *size) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    return (fmi2Status)serialized_size(c, state, size);
}

fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[],
                                 size_t size) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    return (fmi2Status)serialize(c, state, bytes, size);
}

fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size,
                                   fmi2FMUstate *state) {
    REQUIRE_MODE(c, OUTSIDE_STEP);
    return (fmi2Status)deserialize(c, bytes, size, state);
}

fmi2Status fmi2GetDirectionalDerivative(fmi2Component c, const fmi2ValueReference unknowns[],
                                        size_t unknown_count, const fmi2ValueReference knowns[],
                                        size_t known_count, const fmi2Real seed[],
                                        fmi2Real result[]) {
    REQUIRE_MODE(c, CALCULABLE);
    return (fmi2Status)directional_derivative(c, unknowns, unknown_count, knowns, known_count, seed,
                                              known_count, result, unknown_count);
}

fmi2Status fmi2SetRealInputDerivatives(fmi2Component c, const fmi2ValueReference references[],
                                       size_t count, const fmi2Integer orders[],
                                       const fmi2Real values[]) {
    REQUIRE_INTERFACE(c, false, WRITABLE);
    REQUIRE_POINTERS(c, (references && orders && values) || !count);
    return (fmi2Status)set_slopes(c, references, count, orders, values);
}

fmi2Status fmi2GetRealOutputDerivatives(fmi2Component c, const fmi2ValueReference references[],
                                        size_t count, const fmi2Integer orders[],
                                        fmi2Real values[]) {
    return (fmi2Status)unsupported(c, __func__);
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real h, fmi2Boolean no_rollback) {
    REQUIRE_MODE(c, STEPPING);
    if (check_step(c, time, h) != OK) return fmi2Error;
    return (fmi2Status)take_step(c, time, h);
}

fmi2Status fmi2CancelStep(fmi2Component c) { return (fmi2Status)unsupported(c, __func__); }

/* A status that is not available is answered with fmi2Discard, as the standard asks. */
#define STATUS_QUERY(Name, Value, available_kind, answer)                                      \
    fmi2Status Name(fmi2Component c, const fmi2StatusKind kind, Value *value) {                \
        REQUIRE_MODE(c, STEPPING | TERMINATED | BROKEN);                                       \
        REQUIRE_POINTERS(c, value);                                                            \
        if ((int)kind != available_kind) return fmi2Discard;                                   \
        *value = answer;                                                                       \
        return fmi2OK;                                                                         \
    }
#define NO_KIND (-1)

STATUS_QUERY(fmi2GetStatus, fmi2Status, NO_KIND, fmi2OK)
STATUS_QUERY(fmi2GetRealStatus, fmi2Real, fmi2LastSuccessfulTime, TIME((Instance *)c))
STATUS_QUERY(fmi2GetIntegerStatus, fmi2Integer, NO_KIND, 0)
STATUS_QUERY(fmi2GetBooleanStatus, fmi2Boolean, fmi2Terminated, fmi2False)
STATUS_QUERY(fmi2GetStringStatus, fmi2String, NO_KIND, "")
