/* A queue runner keeps one of a graph's queues full, from threads of its own. */
#ifndef STEWARD_QUEUE_RUNNER_H
#define STEWARD_QUEUE_RUNNER_H

#include <steward/coordinator.h>
#include <steward/session.h>

STW_BEGIN_DECLS

typedef struct stw_queue_runner stw_queue_runner;

typedef struct stw_queue_runner_options {
    size_t struct_size;
    const char *queue;
    const char *const *enqueue_ops; /* a thread repeats each */
    size_t enqueue_op_count;
    const char *close_op;  /* by default, one that closes the queue */
    const char *cancel_op; /* by default, one that also cancels pending enqueues */
    uint32_t closed_codes; /* the errors that mean the input has ended */
} stw_queue_runner_options;

#define STW_QUEUE_RUNNER_OPTIONS_INIT                                                              \
    STW_INIT(stw_queue_runner_options, .closed_codes = STW_CODE_BIT(STW_OUT_OF_RANGE))

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_queue_runner_options_init(stw_queue_runner_options *options, size_t size);

/* Adds a runner that monitored sessions and supervisors start by themselves. The engine owns it,
 * and lends it through `out`, which may be NULL. Part of setting the engine up. */
STW_API STW_MUST_USE stw_status *
stw_engine_add_queue_runner(stw_engine *engine, const stw_queue_runner_options *options,
                            stw_queue_runner **out);

/* Lends runner `index`, or NULL past the last. Thread-safe once the engine is set up. */
STW_API stw_queue_runner *stw_engine_queue_runner(const stw_engine *engine, size_t index);

/* Lends the runner's settings, with the defaults filled in. Thread-safe. */
STW_API const stw_queue_runner_options *stw_queue_runner_settings(const stw_queue_runner *runner);

/* Starts a thread for each enqueue op and, given a coordinator, a thread that cancels the queue
 * when the coordinator stops. Starts none while the runner is still active on this session. The
 * threads keep the raw session alive. `coordinator` and `out_thread_count` may be NULL.
 * Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_queue_runner_start(stw_queue_runner *runner,
                                                        stw_session *session,
                                                        stw_coordinator *coordinator,
                                                        size_t *out_thread_count);

/* Starts all of the engine's runners in that way. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_queue_runners_start(stw_session *session,
                                                         stw_coordinator *coordinator,
                                                         size_t *out_thread_count);

/* Waits until no enqueue thread is active, and returns false if `timeout_secs` ran out first.
 * Thread-safe. */
STW_API bool stw_queue_runner_wait(stw_queue_runner *runner, double timeout_secs);

/* Returns a copy, which the caller owns, of error `index` of the threads that had no coordinator to
 * report to; NULL past the last. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_queue_runner_error(stw_queue_runner *runner, size_t index);

STW_END_DECLS

#endif
