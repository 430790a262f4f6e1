/* Counts allocations, by standing in for the allocator, and watches the process's state.
 *
 *   watchful LIBRARY TOKEN STEP STEPS INPUT_REFERENCE INPUT_COUNT OUTPUT_REFERENCE
 *
 * Prints the allocations while instantiating, and those while setting, stepping and getting.
 */
#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

#include "importer.h"

static volatile long allocations;

#define INTERPOSE(name, parameters, arguments)                                                 \
    void *__libc_##name parameters;                                                            \
    void *name parameters { return allocations++, __libc_##name arguments; }

INTERPOSE(malloc, (size_t size), (size))
INTERPOSE(calloc, (size_t count, size_t size), (count, size))
INTERPOSE(realloc, (void *block, size_t size), (block, size))
INTERPOSE(memalign, (size_t alignment, size_t size), (alignment, size))

typedef struct {
    char folder[1024], locale[64];
    fenv_t floating_point;
    void (*handlers[32])(int);
} ProcessState;

static void look(ProcessState *state) {
    memset(state, 0, sizeof *state);
    CHECK(!getcwd(state->folder, sizeof state->folder));
    strncpy(state->locale, setlocale(LC_ALL, NULL), sizeof state->locale - 1);
    feclearexcept(FE_ALL_EXCEPT); /* any arithmetic raises these flags; the modes must stay */
    fegetenv(&state->floating_point);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        if (!sigaction(number, NULL, &action)) state->handlers[number] = action.sa_handler;
    }
}

int main(int count, char **arguments) {
    double step = atof(arguments[3]), inputs[8], output;
    unsigned input = (unsigned)atoi(arguments[5]), result = (unsigned)atoi(arguments[7]);
    size_t size = (size_t)atoi(arguments[6]);
    ProcessState before, after;
    look(&before);
    Fmu fmu = load(arguments[1]);
    long earlier = allocations;
    void *instance = instantiate(&fmu, arguments[2]), *state = NULL;
    long instantiating = allocations - earlier;
    CHECK(fmu.save(instance, &state));
    earlier = allocations;
    CHECK(initialize(&fmu, instance, 0.0));
    for (int k = 0; k < atoi(arguments[4]); k++) {
        CHECK(fmu.get(instance, &input, 1, inputs, size));
        CHECK(fmu.set(instance, &input, 1, inputs, size));
        CHECK(fmu.save(instance, &state));
        CHECK(do_step(&fmu, instance, k * step, step));
        CHECK(fmu.get(instance, &result, 1, &output, 1));
    }
    long stepping = allocations - earlier;
    fmu.free(instance);
    unload(&fmu);
    look(&after);
    CHECK(memcmp(&before, &after, sizeof before));
    printf("%ld %ld\n", instantiating, stepping);
    return 0;
}
