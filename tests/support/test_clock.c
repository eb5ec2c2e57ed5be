#include "support/test_clock.h"

#include <math.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/clock.h"

static _Atomic int64_t microseconds;
static _Atomic double wall_time_at_start;
static atomic_size_t sleeps, polls, ticks;
static void (*after_sleep)(void *user);
static void *after_sleep_user;

static double now(void) {
    return (double)microseconds / 1e6;
}

static double wall_time(void) {
    return wall_time_at_start + now();
}

/* Even the shortest sleep moves the clock, or a deadline a rounding error away would never come. */
static void skip(double seconds) {
    test_clock_advance(seconds > 0 ? fmax(seconds, 1e-6) : seconds);
    sleeps++;
    if (after_sleep) after_sleep(after_sleep_user);
}

static void look_again_soon(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline) {
    double left = deadline - now();
    if (left > 0 && left < 0.1) polls++;
    if (left > 0.9 && left < 1.1) ticks++;
    stw_system_clock.wait(condition, mutex, stw_system_clock.now() + 0.001);
}

void test_clock_start(void) {
    static const stw_clock table = {now, wall_time, skip, look_again_soon};
    microseconds = 0;
    sleeps = 0;
    after_sleep = NULL;
    wall_time_at_start = stw_system_clock.wall_time();
    stw_clock_replace(&table);
}

void test_clock_advance(double seconds) {
    microseconds += (int64_t)ceil(seconds * 1e6 - 1e-3);
}

size_t test_clock_sleeps(void) {
    return sleeps;
}

size_t test_clock_polls(void) {
    return polls;
}

size_t test_clock_ticks(void) {
    return ticks;
}

void test_clock_on_sleep(void (*fn)(void *user), void *user) {
    after_sleep = fn;
    after_sleep_user = user;
}
