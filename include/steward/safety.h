/* How a supervised run deals with failures, NaN, hangs and signals. */
#ifndef STEWARD_SAFETY_H
#define STEWARD_SAFETY_H

#include <steward/session.h>

STW_BEGIN_DECLS

typedef struct stw_safety {
    size_t struct_size;

    /* After STW_ABORTED or STW_UNAVAILABLE, a new session starts from the last checkpoint: at once
     * the first time, then after pauses that double. Getting past the furthest step so far resets
     * the count. */
    int max_recoveries;
    double backoff_secs;
    double max_backoff_secs;

    /* A NaN or infinite loss, or a variable that has become NaN, is an error and is never saved. */
    bool check_nan;
    /* How often to go back to the last checkpoint instead, counted in the same way. Each attempt
     * after the first goes back one checkpoint further, and sets the later ones aside. */
    int max_rollbacks;
    /* Optional. Called after each rollback's restore, where it may lower the learning rate or note
     * a batch to skip. `bad_step` is the count of steps before the one that failed, or whose
     * checkpoint had NaN, and `attempt` starts at 1. The restore undid whatever earlier calls
     * changed in the saved state. */
    stw_status *(*on_rollback)(void *user, stw_session *raw_session, int64_t bad_step, int attempt);

    /* A step that takes longer is cancelled and recovered from. 0 for no watchdog. */
    double watchdog_secs;
    /* Optional. Called on another thread if such a step cannot be cancelled, as a computation or
     * the program's own code cannot. Ending the process from here loses no checkpoint. */
    void (*on_hang)(void *user, int64_t step);

    /* Treat SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2 and SIGXCPU as stw_preempt(), if the program
     * has left them at their default. They are given back at the close. A second SIGINT ends the
     * process at once. */
    bool handle_signals;

    void *user; /* borrowed until the session is closed */

    /* A save that the disk refuses is tried again while training goes on. The run fails once none
     * has worked for this long, or after a signal for its grace period. 0 fails at once. */
    double save_retry_secs;

    /* Save and end with STW_PREEMPTED before the process is this old, but after at least one step.
     * The margin follows the longest step and the cost of a save. 0 for no limit. With STW_DEFAULT,
     * a run that saves ends before SLURM_JOB_END_TIME, if that is set and in the future. */
    double time_limit_secs;
} stw_safety;

#define STW_SAFETY_INIT                                                                            \
    STW_INIT(stw_safety, .max_recoveries = 10, .backoff_secs = 0.1, .max_backoff_secs = 30,        \
             .check_nan = true, .handle_signals = true, .save_retry_secs = 3600,                   \
             .time_limit_secs = STW_DEFAULT)

/* Fills the caller's `safety`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_safety_init(stw_safety *safety, size_t size);

/* Asks every supervised run in the process to finish its step, save, and end with STW_PREEMPTED.
 * The request stands until one of them has returned that, and the last has closed. So if it comes
 * too late for one run, it stops the next. Async-signal-safe. */
STW_API void stw_preempt(void);

/* Whether such a request stands. Async-signal-safe. */
STW_API bool stw_is_preempted(void);

/* The exit status that suits a run's result: 0, 75 (EX_TEMPFAIL) if it was preempted, or else 1.
 * Takes `status`, and logs it if it is not NULL. Thread-safe. */
STW_API int stw_exit_status(stw_status *status);

STW_END_DECLS

#endif
