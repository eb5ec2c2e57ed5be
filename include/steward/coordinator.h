/* A coordinator stops a group of threads together, and keeps the first error among them.
 * Every call is thread-safe. */
#ifndef STEWARD_COORDINATOR_H
#define STEWARD_COORDINATOR_H

#include <steward/status.h>

STW_BEGIN_DECLS

typedef struct stw_coordinator stw_coordinator;

/* The errors that TensorFlow's coordinator takes as a clean stop. */
#define STW_CLEAN_STOP_CODES STW_CODE_BIT(STW_OUT_OF_RANGE)

/* Makes a coordinator that the caller owns. An error in `clean_stop_codes` stops the threads but is
 * not recorded. */
STW_API STW_MUST_USE stw_status *stw_coordinator_create(uint32_t clean_stop_codes,
                                                        stw_coordinator **out);

/* Requests a stop and gives up the caller's ownership, without waiting. Threads that are still
 * running keep the coordinator alive. */
STW_API void stw_coordinator_destroy(stw_coordinator *coordinator);

/* Asks every thread to stop. Takes `error`, which may be NULL. Returns NULL, except after a join:
 * nobody would then see the error, so it is returned to the caller. */
STW_API STW_MUST_USE stw_status *stw_coordinator_request_stop(stw_coordinator *coordinator,
                                                              stw_status *error);

/* Returns whether a stop has been requested. */
STW_API bool stw_coordinator_should_stop(stw_coordinator *coordinator);

/* Waits until a stop is requested. Returns false if `timeout_secs` pass first. */
STW_API bool stw_coordinator_wait_for_stop(stw_coordinator *coordinator, double timeout_secs);

/* Returns a copy of the first error, which the caller owns, or NULL. */
STW_API STW_MUST_USE stw_status *stw_coordinator_error(stw_coordinator *coordinator);

/* Clears the stop request, the error and the joined state, so that the coordinator can be
 * reused. */
STW_API void stw_coordinator_clear_stop(stw_coordinator *coordinator);

/* Waits until every thread has ended or a stop is requested, then up to `grace_secs` more, and
 * forgets the threads. Returns a copy of the first error. If there is none, threads that are still
 * running are named in an error, or with `ignore_live_threads` in a warning. */
STW_API STW_MUST_USE stw_status *stw_coordinator_join(stw_coordinator *coordinator,
                                                      double grace_secs, bool ignore_live_threads);

/* Returns the number of running threads that a join would wait for. */
STW_API size_t stw_coordinator_thread_count(stw_coordinator *coordinator);

/* The body of a thread. An error that it returns stops the coordinator. */
typedef stw_status *stw_thread_fn(void *user, stw_coordinator *coordinator);

/* Calls `fn` once, on a new thread. `user` is borrowed until `fn` returns. */
STW_API STW_MUST_USE stw_status *stw_coordinator_start(stw_coordinator *coordinator,
                                                       const char *name, stw_thread_fn *fn,
                                                       void *user);

/* Makes a join also wait for a thread that the program starts itself. The caller owns the
 * registration in `out`. When the work is done, any thread must pass it to stw_thread_leave(). */
typedef struct stw_thread stw_thread;
STW_API STW_MUST_USE stw_status *stw_coordinator_register(stw_coordinator *coordinator,
                                                          const char *name, stw_thread **out);

/* Takes the registration and `error`. An error stops the coordinator. */
STW_API void stw_thread_leave(stw_thread *thread, stw_status *error);

/* A thread that calls `run` until the stop: at once, and then every `interval_secs`. Calls that
 * fall due while one is running are skipped. */
typedef struct stw_looper {
    size_t struct_size;
    const char *name;
    double interval_secs; /* 0 for back to back */
    stw_thread_fn *start; /* optional */
    stw_thread_fn *run;
    stw_thread_fn *stop; /* optional; not called after an error */
    void *user;
} stw_looper;

#define STW_LOOPER_INIT STW_INIT(stw_looper, .name = "looper")

/* Fills the caller's `looper`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_looper_init(stw_looper *looper, size_t size);

/* Copies `looper` and starts it. Its `user` is borrowed until the thread ends. */
STW_API STW_MUST_USE stw_status *stw_coordinator_loop(stw_coordinator *coordinator,
                                                      const stw_looper *looper);

STW_END_DECLS

#endif
