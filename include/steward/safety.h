/* How a supervised run deals with failures, NaN, hangs and signals. */
#ifndef STEWARD_SAFETY_H
#define STEWARD_SAFETY_H

#include <steward/session.h>

STW_BEGIN_DECLS

typedef struct stw_safety {
    size_t struct_size;

    /* After STW_ABORTED or STW_UNAVAILABLE, training restarts from the last checkpoint, up to
     * `max_recoveries` times: at once the first time, then after pauses that double from
     * `backoff_secs` to `max_backoff_secs`. The count resets when training passes the furthest step
     * so far. */
    int max_recoveries;
    double backoff_secs;
    double max_backoff_secs;

    /* A NaN or infinite loss, or a variable that has become NaN, is an error and is never saved. */
    bool check_nan;
    /* How many times to roll back to the last checkpoint after NaN, instead of failing. The count
     * resets as that of the recoveries does. Each attempt after the first goes back one checkpoint
     * further, and sets the later checkpoints aside. */
    int max_rollbacks;
    /* Optional. Called after each rollback's restore, and may lower the learning rate or note a
     * batch to skip. `bad_step` is the number of steps before the step that failed, or whose
     * checkpoint had NaN. `attempt` starts at 1. The restore has undone whatever earlier calls
     * changed in the saved state. A hand-written loop may ignore `raw_session`, and change its
     * tracked memory directly. */
    stw_status *(*on_rollback)(void *user, stw_session *raw_session, int64_t bad_step, int attempt);

    /* A step that takes longer than this is cancelled, and a recovery follows. 0 for no
     * watchdog. */
    double watchdog_secs;
    /* Optional. Called on another thread if such a step cannot be cancelled, as when it is inside a
     * computation or the program's own code. Ending the process from here loses no checkpoint. */
    void (*on_hang)(void *user, int64_t step);

    /* Treat SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2 and SIGXCPU as stw_preempt(), if the program
     * has left them at their default. The defaults are restored when the loop or session ends. A
     * second SIGINT ends the process at once. */
    bool handle_signals;

    void *user; /* passed to the callbacks; borrowed until the loop or session ends */

    /* A save that fails with a disk error is retried while training continues. The run fails once
     * no save has succeeded for this long, or after a stop signal, for `stop_grace_secs`. With 0 it
     * fails at once. */
    double save_retry_secs;

    /* Save and end with STW_PREEMPTED before the process is this old, but after at least one step.
     * The safety margin depends on the longest step and on how long a save takes. 0 for no limit.
     * With STW_DEFAULT, a run that saves ends before SLURM_JOB_END_TIME, if that is set and in the
     * future. */
    double time_limit_secs;
} stw_safety;

#define STW_SAFETY_INIT                                                                            \
    STW_INIT(stw_safety, .max_recoveries = 10, .backoff_secs = 0.1, .max_backoff_secs = 30,        \
             .check_nan = true, .handle_signals = true, .save_retry_secs = 3600,                   \
             .time_limit_secs = STW_DEFAULT)

/* Fills the caller's `safety`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_safety_init(stw_safety *safety, size_t size);

/* Asks every supervised run in the process to finish its step, save, and end with STW_PREEMPTED.
 * The request stays pending until some run has returned STW_PREEMPTED and all runs have closed. So
 * a request that comes too late for one run stops the next. Async-signal-safe. */
STW_API void stw_preempt(void);

/* Returns whether a request to preempt is pending. Async-signal-safe. */
STW_API bool stw_is_preempted(void);

/* Returns the process's exit status for a run's result: 0 for success, 75 (EX_TEMPFAIL) if it was
 * preempted, or else 1. Takes `status`, and logs it if it is not NULL. Thread-safe. */
STW_API int stw_exit_status(stw_status *status);

STW_END_DECLS

#endif
