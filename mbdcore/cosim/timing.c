/* A monotonic clock, waiting on it, and asking the system for better timing. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>

#define UNSUPPORTED (-1)

#ifdef _WIN32
#include <windows.h>
#define EXPORT __declspec(dllexport)

EXPORT int64_t nanoseconds(void) {
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return count.QuadPart / rate.QuadPart * 1000000000 +
           count.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

static void sleep_for(int64_t duration) {
    enum { HIGH_RESOLUTION = 2 }; /* since Windows 10, version 1803; without it, the wait spins */
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    LARGE_INTEGER due = {.QuadPart = -(duration / 100)};
    if (!timer) return;
    if (SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE)) WaitForSingleObject(timer, INFINITE);
    CloseHandle(timer);
}

EXPORT int pin_thread(int cpu) {
    return cpu < 64 && SetThreadAffinityMask(GetCurrentThread(), (DWORD_PTR)1 << cpu) ? 0 : EINVAL;
}

EXPORT int raise_priority(int level) {
    return SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL) ? 0 : EPERM;
}

EXPORT int lock_memory(int on) { return UNSUPPORTED; }
#else
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#define EXPORT

EXPORT int64_t nanoseconds(void) {
#ifdef __APPLE__
    return (int64_t)clock_gettime_nsec_np(CLOCK_UPTIME_RAW);
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
#endif
}

static void sleep_for(int64_t duration) {
    struct timespec span = {duration / 1000000000, duration % 1000000000};
    nanosleep(&span, NULL);
}

EXPORT int pin_thread(int cpu) {
#ifdef __linux__
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    if (cpu >= CPU_SETSIZE) return EINVAL;
    CPU_SET(cpu, &cpus);
    return sched_setaffinity(0, sizeof cpus, &cpus) ? errno : 0;
#else
    return UNSUPPORTED;
#endif
}

EXPORT int raise_priority(int level) {
    struct sched_param priority = {.sched_priority = level};
    return pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority);
}

EXPORT int lock_memory(int on) { return (on ? mlockall(MCL_CURRENT) : munlockall()) ? errno : 0; }
#endif

/* Sleeps, then spins for the last `spin` nanoseconds. Gives the time at which it returns.
 * A long wait ends early once `*halt` is set.
 */
EXPORT int64_t wait_until(int64_t deadline, int64_t spin, const volatile int8_t *halt) {
    const int64_t longest_sleep = 50000000;
    int64_t now;
    while ((now = nanoseconds()) < deadline && !*halt) {
        int64_t spare = deadline - spin - now;
        if (spare > 0) sleep_for(spare < longest_sleep ? spare : longest_sleep);
    }
    return now;
}
