/* The internal calls of the coordinator, which stops and joins a set of threads. */
#ifndef STW_SESSION_COORDINATOR_H
#define STW_SESSION_COORDINATOR_H

#include <steward/coordinator.h>
#include <steward/session.h>

/* stw_coordinator_start() for a thread that owns `user`. `release` is called when `fn` has
 * returned, or at once if the thread cannot start. */
STW_MUST_USE stw_status *stw_coordinator_start_owning(stw_coordinator *coordinator,
                                                      const char *name, stw_thread_fn *fn,
                                                      void *user, void (*release)(void *user));

/* The same for a looper, whose options must be complete and valid. Its first call comes after
 * `delay_secs`. */
STW_MUST_USE stw_status *stw_coordinator_loop_owning(stw_coordinator *coordinator,
                                                     const stw_looper *looper, double delay_secs,
                                                     void (*release)(void *user));

/* Makes each thread that starts from now on hold a reference to `session`, since a thread that
 * outlasts the join may still use it. Pass NULL to end that. */
void stw_coordinator_set_session(stw_coordinator *coordinator, stw_session *session);

/* Reference counting. Unlike stw_coordinator_destroy(), a release does not request a stop. */
stw_coordinator *stw_coordinator_retain(stw_coordinator *coordinator);
void stw_coordinator_release(stw_coordinator *coordinator);

#endif
