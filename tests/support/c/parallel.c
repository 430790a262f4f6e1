/* Two instances of every FMU, stepped in turn on two threads at once, against lone runs.
 *
 *   parallel (LIBRARY TOKEN STEP STEPS REFERENCE)...
 */
#include <pthread.h>

#include "importer.h"

#define MOST 16

static struct {
    Fmu fmu;
    const char *token;
    double step, lone[200];
    unsigned steps, reference;
} models[MOST];
static int model_count;

static void *start(int m) {
    void *instance = instantiate(&models[m].fmu, models[m].token);
    CHECK(initialize(&models[m].fmu, instance, 0.0));
    return instance;
}

static double step(int m, void *instance, unsigned k) {
    double value;
    CHECK(do_step(&models[m].fmu, instance, k * models[m].step, models[m].step));
    CHECK(models[m].fmu.get(instance, &models[m].reference, 1, &value, 1));
    return value;
}

static void *run_all(void *unused) {
    for (int round = 0; round < 20; round++) {
        void *instances[2 * MOST];
        for (int i = 0; i < 2 * model_count; i++) instances[i] = start(i / 2);
        for (unsigned k = 0; k < 200; k++)
            for (int i = 0; i < 2 * model_count; i++)
                if (k < models[i / 2].steps)
                    CHECK(step(i / 2, instances[i], k) != models[i / 2].lone[k]);
        for (int i = 0; i < 2 * model_count; i++) models[i / 2].fmu.free(instances[i]);
    }
    return NULL;
}

int main(int count, char **arguments) {
    for (char **a = arguments + 1; *a; a += 5, model_count++) {
        int m = model_count;
        models[m].fmu = load(a[0]), models[m].token = a[1], models[m].step = atof(a[2]);
        models[m].steps = (unsigned)atoi(a[3]), models[m].reference = (unsigned)atoi(a[4]);
        void *instance = start(m);
        for (unsigned k = 0; k < models[m].steps; k++) models[m].lone[k] = step(m, instance, k);
        CHECK(models[m].lone[models[m].steps - 1] == 0);
        models[m].fmu.free(instance);
    }
    pthread_t other;
    CHECK(pthread_create(&other, NULL, run_all, NULL));
    run_all(NULL);
    CHECK(pthread_join(other, NULL));
    printf("%d\n", model_count);
    return 0;
}
