/* A thread that watches the steps from outside, so that a step itself only counts. It acts on a
 * step that hangs, or that outlasts the grace period after a preemption, and it preempts the
 * run in time for its time limit. */
#ifndef STW_LIFECYCLE_WATCHDOG_H
#define STW_LIFECYCLE_WATCHDOG_H

#include <pthread.h>
#include <stdatomic.h>

#include <steward/group.h>
#include <steward/safety.h>

/* What is watched. Each field is optional, and the callbacks come on the watching thread. */
typedef struct stw_watched {
    const _Atomic int64_t *heartbeats; /* advances while a long step is alive */
    void (*cancel)(void *user);
    void (*on_idle_preemption)(void *user); /* with no step in flight */
    void *user;
} stw_watched;

/* The run's time limit. It persists across restarts of the watchdog. */
typedef struct stw_time_limit {
    bool is_known;
    uint64_t period;  /* as in preemption.h */
    double deadline;  /* by stw_now(); STW_FOREVER for none */
    double exit_secs; /* kept free for the process to end */
    double longest_step_secs;
    _Atomic double save_secs;
    atomic_bool saves;
    atomic_bool has_begun_step;
} stw_time_limit;

typedef struct stw_watchdog {
    /* The owner sets these three. */
    const stw_safety *safety;
    double grace_secs;
    const _Atomic int64_t *step; /* for messages */

    /* For a rank of a group. No step is refused then, since the group decides that. */
    const stw_group *group;
    _Atomic int64_t waits; /* counts the starts and ends of exchanges, so it is odd during one */
    /* How long an exchange between steps may take, beyond `watchdog_secs`. */
    _Atomic double wait_secs;

    stw_watched watched;
    atomic_int steps_in_flight;
    _Atomic int64_t progress;          /* advances whenever a step begins */
    _Atomic int64_t runs;              /* counts the runs that have ended */
    stw_status *_Atomic cancel_reason; /* why the step was cancelled */
    stw_time_limit limit;

    pthread_t thread;
    bool is_watching;
    pthread_mutex_t mutex;
    pthread_cond_t stopping;
} stw_watchdog;

/* It may be started again after a stop, and stopped without a start. */
STW_MUST_USE stw_status *stw_watchdog_start(stw_watchdog *self, stw_watched watched);
void stw_watchdog_stop(stw_watchdog *self);

/* Stops it, once no step is in flight any more. */
void stw_watchdog_free(stw_watchdog *self);

/* Says that the run saves, and about how long that takes. Thread-safe. */
void stw_watchdog_expect_save(stw_watchdog *self, double seconds);

/* How long a preempted run may go on trying to save. Thread-safe. */
double stw_watchdog_secs_to_save(const stw_watchdog *self);

/* These three are thread-safe. Each enter needs a leave, even if it refuses the step because of a
 * preemption. The other two take an outcome, and return it, or the reason if the step was
 * cancelled. */
STW_MUST_USE stw_status *stw_watchdog_enter(stw_watchdog *self);
STW_MUST_USE stw_status *stw_watchdog_after_run(stw_watchdog *self, stw_status *outcome);
STW_MUST_USE stw_status *stw_watchdog_leave(stw_watchdog *self, stw_status *outcome);

#endif
