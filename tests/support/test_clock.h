/* A clock that moves only when it is told to, or when someone sleeps. */
#ifndef STW_TEST_CLOCK_H
#define STW_TEST_CLOCK_H

#include <stddef.h>

/* Installs it until the test ends, at time 0 and the real wall time. */
void test_clock_start(void);

/* Threads in a timed wait notice within a millisecond. */
void test_clock_advance(double seconds);

/* How often stw_sleep() was called. */
size_t test_clock_sleeps(void);

/* Moves whenever a thread begins a wait of under 0.1 s, as the watchdog does after each look. */
size_t test_clock_polls(void);

/* The same for a wait of about 1 s, as a supervisor's saver does once it has nothing to do. */
size_t test_clock_ticks(void);

/* Calls `fn` after each stw_sleep(), on the thread that slept. */
void test_clock_on_sleep(void (*fn)(void *user), void *user);

#endif
