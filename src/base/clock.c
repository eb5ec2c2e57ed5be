#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <time.h>

static double read_clock(clockid_t id) {
    struct timespec time;
    clock_gettime(id, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static struct timespec to_timespec(double seconds) {
    seconds = fmin(fmax(seconds, 0), 1e15); /* STW_FOREVER would overflow a time_t */
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

static double system_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

static double system_wall_time(void) {
    return read_clock(CLOCK_REALTIME);
}

static void system_sleep(double seconds) {
    struct timespec left = to_timespec(seconds);
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {}
}

static void system_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline) {
    struct timespec until = to_timespec(deadline);
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
}

const stw_clock stw_system_clock = {system_now, system_wall_time, system_sleep, system_wait};

static const stw_clock *_Atomic current = &stw_system_clock;

void stw_clock_replace(const stw_clock *table) {
    atomic_store(&current, table);
}

double stw_now(void) {
    return atomic_load(&current)->now();
}

double stw_wall_time(void) {
    return atomic_load(&current)->wall_time();
}

void stw_sleep(double seconds) {
    atomic_load(&current)->sleep(seconds);
}

bool stw_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline) {
    if (!(stw_now() < deadline)) return false;
    atomic_load(&current)->wait(condition, mutex, deadline);
    return true;
}
