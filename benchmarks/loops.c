/* The least that any master must do: set, step and get each FMU of a chain in turn. */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

/* In FMI 3's signatures. FMI 2's functions ignore the arguments that they do not have. */
typedef struct {
    void *instance;
    int (*set)(void *, const unsigned *, size_t, const double *, size_t);
    int (*get)(void *, const unsigned *, size_t, double *, size_t);
    int (*step)(void *, double, double, int, bool *, bool *, bool *, double *);
} Fmu;

__attribute__((visibility("default")))
double chain(const Fmu *fmus, int count, unsigned input, unsigned output, int steps, double h,
             double gain, double first) {
    double value = 0, reached;
    bool flag;
    for (int k = 0; k < steps; k++) {
        double fed = first;
        for (const Fmu *fmu = fmus; fmu < fmus + count; fmu++, fed = gain * value)
            if (fmu->set(fmu->instance, &input, 1, &fed, 1) ||
                fmu->step(fmu->instance, k * h, h, 1, &flag, &flag, &flag, &reached) ||
                fmu->get(fmu->instance, &output, 1, &value, 1))
                return NAN;
    }
    return value;
}
