/* The state machine of one launch of a run: where it stands, whether its state may be saved, and
 * why it ends. It knows no engine. The loop, the monitored session and the supervisor do the work,
 * and tell it of each move. One thread at a time uses it, and it must not be moved in memory. */
#ifndef STW_LIFECYCLE_LIFECYCLE_H
#define STW_LIFECYCLE_LIFECYCLE_H

#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "checkpoint/checkpointer.h"
#include "lifecycle/progress.h"
#include "lifecycle/replay.h"
#include "lifecycle/watchdog.h"

/* lifecycle.c has the table of which move leads where. */
typedef enum stw_phase {
    STW_UNLOADED, /* nothing is restored or initialised yet */
    STW_WHOLE,    /* between two steps. Only this state may be saved. */
    STW_STEPPING, /* a step is under way */
    STW_FAILING,  /* a step is under way, and its latest run has failed */
    STW_SUSPECT,  /* the last step failed, and may be half done; a successful step clears this */
    STW_INVALID,  /* only a restore helps */
    STW_RELEASED, /* the last save is done, and the program may change or free the state */
    STW_PHASES
} stw_phase;

typedef enum stw_move {
    STW_LOAD, /* a restore or an initialisation is complete */
    STW_BEGIN_STEP,
    STW_RUN_WORKS, /* a step may have several runs, and may survive one that fails */
    STW_RUN_FAILS,
    STW_COMPLETE_STEP,
    STW_FAIL,   /* a step has failed, or the check for NaN after it */
    STW_REJECT, /* the state is found bad for good, or is about to be overwritten */
    STW_RELEASE,
    STW_MOVES
} stw_move;

typedef struct stw_lifecycle {
    _Atomic int64_t step; /* how many are done; -1 for none. The watchdog reads it. */
    stw_due due;          /* until then, a step needs nothing but counting */
    stw_phase phase;
    /* Counts this launch's changes to the state; quiet steps only advance `step`. */
    uint64_t changes;
    stw_ending ending;

    /* The client may change these three before the first restore. */
    uint32_t clean_stop_codes; /* errors that mean the end of the input */
    uint32_t lasting_ends;     /* a bit for each stw_run_end that later launches also obey */
    stw_safety safety;

    stw_watchdog watchdog;
    stw_event_logs events;
    bool has_logged_restart;
    stw_losses losses;
    stw_progress_details progress_details; /* a hook may set them in its `begin` */

    /* A rank of a group acts on a preemption only once all ranks know of it. */
    bool is_in_group;
    stw_status *group_preemption;

    bool is_closing;
    stw_status *preempted; /* the run's result after a preemption, unless something later fails */

    stw_replay replay;
    stw_uploader *uploader; /* borrowed until the finish; NULL for a local run */
} stw_lifecycle;

/* ---- Life ---- */

/* Installs the signal handlers. Finish `life` whether this fails or not. `safety` may be NULL. */
STW_MUST_USE stw_status *stw_lifecycle_init(stw_lifecycle *life, const stw_safety *safety,
                                            double grace_secs);

/* Training is over, and the last save is next. Takes the status that training ended with, and
 * returns it if it is a real failure. `may_be_ahead` says that the program changes tracked state
 * between steps. An error may then leave that state ahead of the model, so it is not saved. */
STW_MUST_USE stw_status *stw_lifecycle_close(stw_lifecycle *life, stw_status *outcome,
                                             bool may_be_ahead);

/* Waits until the store has the run, if there is an `uploader`. Once the process or its group is
 * preempted, a failing upload gets the watchdog's grace period. */
STW_MUST_USE stw_status *stw_finish_uploads(stw_uploader *uploader, const stw_watchdog *watchdog,
                                            bool is_group_preempted);

/* Closes the events, finishes the uploads and restores the signal handlers. Whoever started the
 * watchdog must stop it. Takes `status`, and returns the run's result. */
STW_MUST_USE stw_status *stw_lifecycle_finish(stw_lifecycle *life, stw_status *status);

/* ---- Moves ---- */

void stw_lifecycle_move(stw_lifecycle *life, stw_move move);

void stw_lifecycle_loaded(stw_lifecycle *life, int64_t step);

/* Refuses after a preemption or the end. Otherwise the step is watched until the client leaves the
 * watchdog, and lasts until stw_lifecycle_end_step(). */
STW_MUST_USE stw_status *stw_lifecycle_begin_step(stw_lifecycle *life);
void stw_lifecycle_end_run(stw_lifecycle *life, const stw_status *outcome);
void stw_lifecycle_end_step(stw_lifecycle *life, const stw_status *outcome);

/* Ends the run once the step under way is complete. Of several reasons the highest is kept. */
STW_SHARED void stw_lifecycle_end(stw_lifecycle *life, stw_run_end reason);

/* Ends the run if it has reached `ending.last_step`. */
void stw_lifecycle_check_last_step(stw_lifecycle *life);

/* Ends the run if the checkpoint that it resumed from has a lasting ending, unless this launch has
 * a further target. */
void stw_lifecycle_restore_ending(stw_lifecycle *life, stw_ending stored);

/* This launch is not meant to repeat the losses of the one before, so they are not compared. Call
 * it at any time before the first loss. */
static inline void stw_lifecycle_skip_replay_check(stw_lifecycle *life) {
    stw_replay_skip(&life->replay);
}

/* ---- Questions ---- */

static inline bool stw_lifecycle_may_save(const stw_lifecycle *life) {
    return life->phase == STW_WHOLE;
}

/* Whether no step is under way or has failed, so that a metric value may be given to the state or
 * to its last checkpoint. */
static inline bool stw_lifecycle_is_at_rest(const stw_lifecycle *life) {
    return life->phase == STW_WHOLE || life->phase == STW_RELEASED;
}

static inline bool stw_lifecycle_is_preempted(const stw_lifecycle *life) {
    return life->is_in_group ? life->group_preemption != NULL : stw_is_preempted();
}

static inline bool stw_lifecycle_is_finished(const stw_lifecycle *life) {
    return life->ending.reason > STW_RUN_PREEMPTED;
}

static inline bool stw_lifecycle_is_stopping(const stw_lifecycle *life) {
    return stw_lifecycle_is_finished(life) || life->is_closing;
}

/* Whether the run's last step is done, so that a reported value comes too late to change the
 * state. */
bool stw_lifecycle_is_over(const stw_lifecycle *life);

/* An error unless the loss of `step`, which is -1 if unknown, is finite. */
STW_MUST_USE stw_status *stw_check_loss(double loss, int64_t step);

/* ---- Quiet steps, on which nothing falls due ---- */

/* The client sets `due` as a step begins. This resets it, so that the step is not quiet. */
static inline void stw_lifecycle_wake(stw_lifecycle *life) {
    life->due.step = INT64_MIN;
}

/* Ends the step and begins the next, if that only takes counting. Otherwise it returns false. */
static inline bool stw_lifecycle_pass_quietly(stw_lifecycle *life) {
    if (life->step + 1 >= life->due.step || stw_is_preempted()) return false;
    if (life->due.time < STW_FOREVER && stw_now() >= life->due.time) return false;
    stw_increment_single_writer(&life->step);
    stw_increment_single_writer(&life->watchdog.progress);
    return true;
}

/* Takes a loss that only the progress line needs, or returns false. */
static inline bool stw_lifecycle_take_loss_quietly(stw_lifecycle *life, double loss) {
    if (life->step + 1 >= life->due.step || !isfinite(loss)) return false;
    stw_losses_add(&life->losses, loss);
    return true;
}

/* Takes any reported value that stw_lifecycle_take_loss_quietly() has not taken. */
STW_MUST_USE stw_status *stw_lifecycle_take_value(stw_lifecycle *life, const char *name,
                                                  double value);

#endif
