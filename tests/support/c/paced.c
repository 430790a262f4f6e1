/* Waits for 50 deadlines, 2 ms apart, and fails if a wait ends early. */
#include <stdint.h>

int64_t nanoseconds(void);
int64_t wait_until(int64_t deadline, int64_t spin, const volatile int8_t *halt);

int main(void) {
    int8_t halt = 0;
    int64_t start = nanoseconds();
    for (int64_t deadline = start; deadline <= start + 100000000; deadline += 2000000)
        if (wait_until(deadline, 200000, &halt) < deadline || nanoseconds() < deadline) return 1;
    halt = 1;
    return wait_until(INT64_MAX, 0, &halt) == INT64_MAX;
}
