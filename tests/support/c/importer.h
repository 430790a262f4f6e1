/* What the test hosts share: loading an FMU of version FMI, and its calls in one form. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define dlopen(path, flags) ((void *)LoadLibraryA(path))
#define dlsym(library, name) ((void *)GetProcAddress(library, name))
#define dlclose(library) FreeLibrary(library)
#else
#include <dirent.h>
#include <dlfcn.h>
#endif

#if FMI == 2
#include "fmi2FunctionTypes.h"
#define PREFIX "fmi2"
#define BY_VERSION(two, three) two
#else
#include "fmi3FunctionTypes.h"
#define PREFIX "fmi3"
#define BY_VERSION(two, three) three
#endif

#define CHECK(call)                                                                            \
    do {                                                                                       \
        if ((call) != 0) {                                                                     \
            fputs("failed: " #call "\n", stderr);                                              \
            exit(1);                                                                           \
        }                                                                                      \
    } while (0)

typedef struct {
    void *library, *instantiate, *setup, *enter, *step;
    /* FMI 2 ignores the last argument of these two. */
    int (*get)(void *, const unsigned *, size_t, double *, size_t);
    int (*set)(void *, const unsigned *, size_t, const double *, size_t);
    int (*exit)(void *), (*terminate)(void *), (*save)(void *, void **), (*restore)(void *, void *);
    void (*free)(void *);
} Fmu;

static inline Fmu load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(library == NULL);
    return (Fmu){
        library,
        dlsym(library, BY_VERSION("fmi2Instantiate", "fmi3InstantiateCoSimulation")),
        dlsym(library, "fmi2SetupExperiment"),
        dlsym(library, PREFIX "EnterInitializationMode"),
        dlsym(library, PREFIX "DoStep"),
        dlsym(library, BY_VERSION("fmi2GetReal", "fmi3GetFloat64")),
        dlsym(library, BY_VERSION("fmi2SetReal", "fmi3SetFloat64")),
        dlsym(library, PREFIX "ExitInitializationMode"),
        dlsym(library, PREFIX "Terminate"),
        dlsym(library, BY_VERSION("fmi2GetFMUstate", "fmi3GetFMUState")),
        dlsym(library, BY_VERSION("fmi2SetFMUstate", "fmi3SetFMUState")),
        dlsym(library, PREFIX "FreeInstance"),
    };
}

static inline void unload(Fmu *fmu) { dlclose(fmu->library); }

#if FMI == 2
static void logger(void *environment, const char *name, fmi2Status status, const char *category,
                   const char *message, ...) {
    fputs(message, stderr);
}
static const fmi2CallbackFunctions callbacks = {logger, calloc, free, NULL, NULL};

static inline void *instantiate(Fmu *fmu, const char *token) {
    return ((fmi2InstantiateTYPE *)fmu->instantiate)("x", fmi2CoSimulation, token, "file:///",
                                                     &callbacks, 0, 0);
}

static inline int initialize(Fmu *fmu, void *instance, double start) {
    return ((fmi2SetupExperimentTYPE *)fmu->setup)(instance, 0, 0, start, 0, 0) ||
           ((fmi2EnterInitializationModeTYPE *)fmu->enter)(instance) || fmu->exit(instance);
}

static inline int do_step(Fmu *fmu, void *instance, double time, double h) {
    return ((fmi2DoStepTYPE *)fmu->step)(instance, time, h, 1);
}
#else
static void logger(void *environment, fmi3Status status, const char *category, const char *text) {
    fputs(text, stderr);
}

static inline void *instantiate(Fmu *fmu, const char *token) {
    return ((fmi3InstantiateCoSimulationTYPE *)fmu->instantiate)("x", token, NULL, 0, 0, 0, 0, NULL,
                                                                 0, NULL, logger, NULL);
}

static inline int initialize(Fmu *fmu, void *instance, double start) {
    return ((fmi3EnterInitializationModeTYPE *)fmu->enter)(instance, 0, 0, start, 0, 0) ||
           fmu->exit(instance);
}

static inline int do_step(Fmu *fmu, void *instance, double time, double h) {
    bool event, terminate, early;
    double reached;
    return ((fmi3DoStepTYPE *)fmu->step)(instance, time, h, 1, &event, &terminate, &early, &reached);
}
#endif

#ifdef __linux__
/* The pages of address space and the open files. */
static inline void print_resources(void) {
    long pages = 0, files = 0;
    FILE *memory = fopen("/proc/self/statm", "r");
    DIR *folder = opendir("/proc/self/fd");
    CHECK(fscanf(memory, "%ld", &pages) != 1);
    while (readdir(folder)) files++;
    fclose(memory);
    closedir(folder);
    printf("%ld %ld\n", pages, files);
}
#endif
