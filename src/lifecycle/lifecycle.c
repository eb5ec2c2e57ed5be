/* The lifecycle.
 *
 * Failure model. A step changes the state in place, so from its beginning to its successful end the
 * state is no step's result. A step that fails may have done any part of its work. After the last
 * save the program may do anything with its buffers. None of those states may reach a checkpoint,
 * and the table below is the one place that decides so: a save needs the phase STW_WHOLE.
 *
 * Why the run ends is a second, separate fact. A step that ends the run says so before its own
 * checkpoint is saved, so no kill can separate the two. A reason that comes later, as the end of
 * the input or a listener's stop does, is added to that checkpoint at once. */
#include "lifecycle/lifecycle.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <steward/log.h>

#include "base/check_mode.h"
#include "base/options.h"
#include "lifecycle/preemption.h"
#include "lifecycle/retry.h"

/* clang-format off */
static const stw_phase next_phase[STW_PHASES][STW_MOVES] = {
/*                LOAD          BEGIN_STEP    RUN_WORKS     RUN_FAILS     COMPLETE_STEP FAIL          REJECT        RELEASE */
[STW_UNLOADED] = {STW_WHOLE,    STW_UNLOADED, STW_UNLOADED, STW_UNLOADED, STW_UNLOADED, STW_UNLOADED, STW_UNLOADED, STW_UNLOADED},
[STW_WHOLE]    = {STW_WHOLE,    STW_STEPPING, STW_WHOLE,    STW_SUSPECT,  STW_WHOLE,    STW_SUSPECT,  STW_INVALID,  STW_RELEASED},
[STW_STEPPING] = {STW_WHOLE,    STW_STEPPING, STW_STEPPING, STW_FAILING,  STW_WHOLE,    STW_SUSPECT,  STW_INVALID,  STW_INVALID},
[STW_FAILING]  = {STW_WHOLE,    STW_FAILING,  STW_STEPPING, STW_FAILING,  STW_SUSPECT,  STW_SUSPECT,  STW_INVALID,  STW_INVALID},
[STW_SUSPECT]  = {STW_WHOLE,    STW_STEPPING, STW_SUSPECT,  STW_SUSPECT,  STW_SUSPECT,  STW_SUSPECT,  STW_INVALID,  STW_INVALID},
[STW_INVALID]  = {STW_WHOLE,    STW_INVALID,  STW_INVALID,  STW_INVALID,  STW_INVALID,  STW_INVALID,  STW_INVALID,  STW_INVALID},
[STW_RELEASED] = {STW_RELEASED, STW_RELEASED, STW_RELEASED, STW_RELEASED, STW_RELEASED, STW_RELEASED, STW_RELEASED, STW_RELEASED},
};
/* clang-format on */

void stw_lifecycle_move(stw_lifecycle *life, stw_move move) {
    life->phase = next_phase[life->phase][move];
    stw_lifecycle_wake(life);
}

/* ---- Life ---- */

stw_status *stw_lifecycle_init(stw_lifecycle *life, const stw_safety *safety, double grace_secs) {
    *life = (stw_lifecycle){
        .step = -1,
        .due = STW_DUE_NOW,
        .ending.last_step = STW_DEFAULT,
        .clean_stop_codes = STW_CODE_BIT(STW_OUT_OF_RANGE),
        .lasting_ends = 1U << STW_RUN_STOPPED,
        .watchdog = {.safety = &life->safety, .grace_secs = grace_secs, .step = &life->step},
        .events = STW_EVENT_LOGS_INIT,
    };
    stw_status *status = stw_safety_read(safety, &life->safety);
    stw_preemption_enter(life->safety.handle_signals);
    if (status || grace_secs >= 0) return status;
    return stw_status_format(STW_INVALID_ARGUMENT, "stop_grace_secs must be 0 or more");
}

/* The end of the input is not a failure, since it is raised before the step has changed
 * anything. */
static bool is_failure(const stw_lifecycle *life, const stw_status *outcome) {
    return outcome && !stw_status_in(outcome, life->clean_stop_codes);
}

/* `steward check` kills the program here, before it goes on to use the result. */
static stw_status *report_end(const stw_lifecycle *life, const stw_status *outcome) {
    if (is_failure(life, outcome) && stw_status_code(outcome) != STW_PREEMPTED)
        return stw_check_mode_report(life, STW_CHECK_FAILED, 0, stw_status_message(outcome));
    return stw_check_mode_report(life, STW_CHECK_ENDED, 0, "");
}

stw_status *stw_lifecycle_close(stw_lifecycle *life, stw_status *outcome, bool may_be_ahead) {
    outcome = stw_status_first(outcome, report_end(life, outcome));
    life->is_closing = true;
    stw_lifecycle_wake(life);
    bool is_finished = stw_lifecycle_is_finished(life);
    if (stw_status_in(outcome, life->clean_stop_codes)) {
        if (!is_finished) stw_lifecycle_end(life, STW_RUN_OUT_OF_INPUT);
        return stw_status_ignore(outcome, life->clean_stop_codes);
    }
    if (outcome && may_be_ahead) stw_lifecycle_move(life, STW_REJECT);
    if (!outcome && !is_finished && stw_lifecycle_is_preempted(life))
        outcome =
            life->is_in_group ? stw_status_clone(life->group_preemption) : stw_preempted_status();
    if (stw_status_code(outcome) != STW_PREEMPTED) return outcome;
    life->preempted = outcome;
    if (!is_finished) life->ending.reason = STW_RUN_PREEMPTED;
    return NULL;
}

typedef struct {
    const stw_watchdog *watchdog;
    bool is_group_preempted;
} upload_deadline;

static double secs_to_upload(void *user) {
    const upload_deadline *self = user;
    bool is_preempted = self->is_group_preempted || stw_is_preempted();
    return is_preempted ? stw_watchdog_secs_to_save(self->watchdog) : STW_FOREVER;
}

stw_status *stw_finish_uploads(stw_uploader *uploader, const stw_watchdog *watchdog,
                               bool is_group_preempted) {
    upload_deadline deadline = {watchdog, is_group_preempted};
    return uploader ? stw_uploader_flush(uploader, secs_to_upload, &deadline) : NULL;
}

stw_status *stw_lifecycle_finish(stw_lifecycle *life, stw_status *status) {
    stw_replay_end(&life->replay);
    status = stw_status_first(status, stw_event_logs_close(&life->events));
    bool has_failed_to_start = status && life->changes == 0; /* so nothing needs uploading */
    if (!has_failed_to_start)
        status = stw_status_first(status, stw_finish_uploads(life->uploader, &life->watchdog,
                                                             life->group_preemption != NULL));
    status = stw_status_first(status, life->preempted);
    stw_status_free(life->group_preemption);
    life->preempted = life->group_preemption = NULL;
    return stw_preemption_leave(life->safety.handle_signals, status);
}

/* ---- Steps ---- */

void stw_lifecycle_loaded(stw_lifecycle *life, int64_t step) {
    life->step = step;
    life->ending.reason = STW_RUN_NOT_ENDED;
    life->has_logged_restart = false;
    stw_replay_end(&life->replay); /* after a rollback or a recovery, the steps may differ */
    stw_lifecycle_move(life, STW_LOAD);
}

static stw_status *admit_step(stw_lifecycle *life) {
    STW_TRY(stw_watchdog_enter(&life->watchdog));
    STW_TRY(stw_check_mode_report(life, STW_CHECK_STEP, 0, ""));
    if (stw_lifecycle_is_finished(life))
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "Run called even after should_stop requested: leave the loop, or "
                                 "use stw_session_raw() for runs that are not training");
    if (!life->has_logged_restart) STW_TRY(stw_event_logs_restart(&life->events, life->step + 1));
    life->has_logged_restart = true;
    return NULL;
}

stw_status *stw_lifecycle_begin_step(stw_lifecycle *life) {
    if (life->changes == 0)
        stw_replay_begin(&life->replay, life->step, life->safety.max_rollbacks > 0);
    if (life->replay.is_on) stw_replay_reach(&life->replay, life->step);
    stw_status *refusal = admit_step(life);
    if (stw_status_code(refusal) == STW_PREEMPTED) stw_lifecycle_end(life, STW_RUN_PREEMPTED);
    if (refusal) return stw_watchdog_leave(&life->watchdog, refusal);
    life->changes++;
    stw_lifecycle_move(life, STW_BEGIN_STEP);
    return NULL;
}

void stw_lifecycle_end_run(stw_lifecycle *life, const stw_status *outcome) {
    stw_lifecycle_move(life, is_failure(life, outcome) ? STW_RUN_FAILS : STW_RUN_WORKS);
}

void stw_lifecycle_end_step(stw_lifecycle *life, const stw_status *outcome) {
    stw_lifecycle_move(life, is_failure(life, outcome) ? STW_FAIL : STW_COMPLETE_STEP);
}

/* ---- The end ---- */

void stw_lifecycle_end(stw_lifecycle *life, stw_run_end reason) {
    if (reason > life->ending.reason) life->ending.reason = reason;
    stw_lifecycle_wake(life);
}

void stw_lifecycle_check_last_step(stw_lifecycle *life) {
    if (life->ending.last_step != STW_DEFAULT && life->step >= life->ending.last_step)
        stw_lifecycle_end(life, STW_RUN_AT_LAST_STEP);
}

/* Whether this launch has a further target than the run that ended. Giving a last step to a run
 * that had none counts too, or nothing could reopen that run. */
static bool asks_for_more(stw_ending now, stw_ending stored) {
    if (now.goal && stored.goal && now.goal != stored.goal) return true;
    if (now.last_step == stored.last_step) return false;
    return now.last_step == STW_DEFAULT || now.last_step > stored.last_step;
}

/* An ending by the last step or by patience is not restored: each launch checks those against its
 * own options. */
void stw_lifecycle_restore_ending(stw_lifecycle *life, stw_ending stored) {
    if (!(life->lasting_ends & (1U << stored.reason)) || asks_for_more(life->ending, stored))
        return;
    char remedy[64] = "give it a last_step";
    if (stored.last_step != STW_DEFAULT)
        (void)snprintf(remedy, sizeof remedy, "raise last_step above %" PRId64, stored.last_step);
    stw_log(STW_LOG_INFO, "the run is finished, since %s after step %" PRId64 "; %s to go on",
            stored.reason == STW_RUN_STOPPED ? "the program stopped it" : "its input ended",
            life->step, remedy);
    stw_lifecycle_end(life, stored.reason);
}

bool stw_lifecycle_is_over(const stw_lifecycle *life) {
    bool is_in_step = life->phase == STW_STEPPING || life->phase == STW_FAILING;
    return !is_in_step && (life->is_closing || life->ending.reason != STW_RUN_NOT_ENDED);
}

/* ---- Values ---- */

stw_status *stw_lifecycle_take_value(stw_lifecycle *life, const char *name, double value) {
    if (!stw_is_given(name))
        return stw_status_format(STW_INVALID_ARGUMENT, "a reported value needs a name");
    stw_lifecycle_wake(life);
    if (strcmp(name, "loss") == 0) stw_losses_add(&life->losses, value);
    /* A value that is reported between two steps is lost by any kill, so `steward check` could
     * never match it. */
    return life->phase == STW_STEPPING ? stw_check_mode_report_value(life, name, value) : NULL;
}

stw_status *stw_check_loss(double loss, int64_t step) {
    if (isfinite(loss)) return NULL;
    stw_status *status =
        stw_nan_error("NaN loss during training (it is %g)", isnan(loss) ? NAN : loss);
    return step < 0 ? status : stw_status_annotate(status, "step %" PRId64, step);
}
