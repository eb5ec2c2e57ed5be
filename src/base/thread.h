/* Starts threads, and spreads work over several cores. */
#ifndef STW_BASE_THREAD_H
#define STW_BASE_THREAD_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/status.h"

/* Starts a thread that takes no asynchronous signals, so that they reach the program's own
 * threads. With `out` NULL the thread is detached. */
STW_SHARED STW_MUST_USE stw_status *stw_thread_spawn(void *(*fn)(void *), void *argument,
                                                     pthread_t *out);

/* The same, but the thread stays off the caller's current core. Otherwise the scheduler may have
 * the two share that core while another is idle. */
STW_MUST_USE stw_status *stw_thread_spawn_on_other_core(void *(*fn)(void *), void *argument,
                                                        pthread_t *out);

/* The number of cores that this thread may use, or 0 if that is not known. */
STW_SHARED int stw_core_count(void);

/* Calls `fn` on this thread, and in parallel on as many other cores as are worthwhile for moving
 * `size` bytes. The calls must divide the work among themselves. Returns when all have ended. */
void stw_run_on_cores(void *(*fn)(void *), void *argument, size_t size);

/* Calls `fn` for each index below `count`, on those same cores, until one call fails. */
STW_SHARED STW_MUST_USE stw_status *
stw_for_each_on_cores(size_t count, size_t size, stw_status *(*fn)(void *user, size_t index),
                      void *user);

/* Increments a counter that only this thread writes, without the cost of a locked instruction. */
static inline void stw_increment_single_writer(_Atomic int64_t *counter) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

#endif
