#include "lifecycle/saving.h"

#include "base/check_mode.h"
#include "checkpoint/room.h"
#include "lifecycle/preemption.h"

static stw_moment moment_of(const stw_lifecycle *life) {
    stw_moment moment = {life->step, life->changes, life->ending};
    moment.ending.is_lasting = life->lasting_ends & (1U << life->ending.reason);
    return moment;
}

/* Tells the watchdog what a save costs. Until one has been timed, a slow disk is assumed. */
static void expect_save(stw_lifecycle *life, const stw_checkpointer *checkpointer) {
    const double bytes_per_sec = 50e6;
    bool is_timed = checkpointer->write_secs > 0 ||
                    (checkpointer->stall_secs > 0 && !checkpointer->is_in_background);
    double rest = is_timed ? checkpointer->write_secs : (double)checkpointer->size / bytes_per_sec;
    stw_watchdog_expect_save(&life->watchdog, checkpointer->stall_secs + rest +
                                                  stw_checkpointer_upload_secs(checkpointer));
}

/* ---- Under `steward check`, every step is saved, and the command reads each checkpoint. ---- */

static stw_status *start_check(stw_lifecycle *life, stw_checkpointer *checkpointer,
                               bool is_restored) {
    stw_save_policy *policy = &checkpointer->policy;
    checkpointer->timer = (stw_timer){.every_steps = 1, .every_secs = STW_DEFAULT};
    policy->is_adaptive = policy->retention.is_by_age = false;
    policy->snapshot_limit = 0;
    policy->retention.keep = policy->retention.keep_best = 1;
    policy->retention.keep_every_secs = 0;
    life->safety.save_retry_secs = 0;
    return stw_check_mode_report(life, is_restored ? STW_CHECK_RESTORED : STW_CHECK_STARTED,
                                 life->step, policy->directory);
}

static stw_status *report_to_check(const stw_lifecycle *life, const stw_checkpointer *checkpointer,
                                   bool was_saved) {
    if (!was_saved && stw_checkpointer_has(checkpointer, moment_of(life)))
        STW_TRY(stw_check_mode_report(life, STW_CHECK_SAVED, life->step,
                                      checkpointer->policy.directory));
    /* A session's program may go on for long before it closes. */
    return stw_lifecycle_is_finished(life) ? stw_check_mode_report(life, STW_CHECK_ENDED, 0, "")
                                           : NULL;
}

/* ---- Saving ---- */

stw_status *stw_lifecycle_end_undone_save(stw_checkpointer *checkpointer) {
    stw_status *earlier = stw_checkpointer_collect(checkpointer, true);
    if (earlier && !stw_status_is_nan(earlier) && !checkpointer->is_transient) return earlier;
    stw_status_free(earlier);
    return NULL;
}

stw_status *stw_lifecycle_start_saving(stw_lifecycle *life, stw_checkpointer *checkpointer,
                                       size_t size, const stw_ending *stored) {
    STW_TRY(stw_lifecycle_end_undone_save(checkpointer));
    if (stw_is_in_check_mode()) STW_TRY(start_check(life, checkpointer, stored != NULL));

    stw_uploader *uploader = stw_run_directory_uploader(checkpointer->locked);
    if (uploader) stw_uploader_set_retry_secs(uploader, life->safety.save_retry_secs);
    stw_moment moment = moment_of(life);
    if (stored) moment.ending = *stored;
    stw_checkpointer_start(checkpointer, moment, size, stored != NULL);
    expect_save(life, checkpointer);
    life->replay.is_resume |= stored != NULL;
    if (stored) stw_lifecycle_restore_ending(life, *stored);
    if (!checkpointer->locked || (stored && stw_lifecycle_is_finished(life))) return NULL;
    STW_TRY(stw_run_directory_check_writable(checkpointer->locked));
    /* If `keep` was lowered, this frees the space before a save needs it. A failure is ignored,
     * since the next save prunes again. */
    const stw_retention *retention = &checkpointer->policy.retention;
    if (stored && retention->keep > 0)
        stw_status_free(stw_run_directory_prune(checkpointer->locked, retention));
    return NULL;
}

/* A value after a preemption is ignored, since an uninterrupted run would not have it. Until
 * training is over, a value makes the state be saved again, in case the program changed it to
 * measure it. */
void stw_lifecycle_score(const stw_lifecycle *life, stw_checkpointer *checkpointer,
                         const char *name, double value) {
    if (life->ending.reason == STW_RUN_PREEMPTED) return;
    if (stw_checkpointer_score(checkpointer, name, value) && !stw_lifecycle_is_over(life))
        checkpointer->needs_save = true;
}

/* A launch that has changed nothing records no ending but a first preemption. */
static stw_status *bring_up_to_date(stw_lifecycle *life, stw_checkpointer *checkpointer) {
    stw_moment moment = moment_of(life);
    if (!stw_checkpointer_has(checkpointer, moment))
        return stw_lifecycle_may_save(life)
                   ? stw_checkpointer_save(checkpointer, moment, !stw_lifecycle_is_stopping(life))
                   : NULL;
    bool is_first_preemption = moment.ending.reason == STW_RUN_PREEMPTED &&
                               checkpointer->latest.ending.reason == STW_RUN_NOT_ENDED;
    if (life->changes == 0 && !is_first_preemption) moment.ending = checkpointer->latest.ending;
    bool has_ended = stw_lifecycle_is_stopping(life) &&
                     moment.ending.reason != checkpointer->latest.ending.reason;
    return checkpointer->is_scored || has_ended ? stw_checkpointer_amend(checkpointer, moment)
                                                : NULL;
}

/* A temporary failure does not end the run yet. A preempted run may retry only for its grace
 * period, within the time limit. */
static stw_status *tolerate(stw_lifecycle *life, stw_checkpointer *checkpointer,
                            stw_status *failure) {
    if (!failure) return NULL;
    double left_secs =
        stw_is_preempted() ? stw_watchdog_secs_to_save(&life->watchdog) : STW_FOREVER;
    return stw_checkpointer_tolerate(checkpointer, failure, life->safety.save_retry_secs,
                                     left_secs);
}

static stw_status *try_to_save(stw_lifecycle *life, stw_checkpointer *checkpointer,
                               bool is_needed) {
    if (checkpointer->holds_copy) {
        STW_TRY(stw_checkpointer_write_again(checkpointer, !is_needed));
        if (!is_needed) return NULL;
    }
    return bring_up_to_date(life, checkpointer);
}

/* Memory, and the other limits of the process itself, do not come back while it waits. */
static bool is_worth_waiting_out(const stw_status *failure) {
    return stw_status_code(failure) != STW_RESOURCE_EXHAUSTED || stw_is_disk_full(failure);
}

/* A later save can replace a periodic one, so training goes on after a failure. It waits and
 * retries only for a state that `is_needed`: the last, or one with a score. */
static stw_status *save(stw_lifecycle *life, stw_checkpointer *checkpointer, bool is_needed) {
    for (stw_status *failure; (failure = try_to_save(life, checkpointer, is_needed));) {
        if (is_needed && !is_worth_waiting_out(failure)) return failure;
        STW_TRY(tolerate(life, checkpointer, failure));
        if (!is_needed) break;
        double pause_secs = checkpointer->outage.retry_at - stw_now();
        if (stw_is_preempted())
            stw_sleep(fmin(pause_secs, 1));
        else
            stw_status_free(stw_sleep_unless_preempted(pause_secs));
    }
    return NULL;
}

/* The last state is saved even if an earlier save has failed, unless that found NaN. */
static stw_status *checkpoint(stw_lifecycle *life, stw_checkpointer *checkpointer, bool is_forced) {
    bool is_last = stw_lifecycle_is_stopping(life);
    bool is_due = is_last || is_forced || stw_checkpointer_is_due(checkpointer, moment_of(life));
    stw_status *earlier =
        tolerate(life, checkpointer, stw_checkpointer_collect(checkpointer, is_due));
    if (!is_due || (earlier && !is_last) || stw_status_is_nan(earlier)) return earlier;
    return stw_status_first(earlier, save(life, checkpointer, is_last || checkpointer->is_scored));
}

/* The program may load its result by the URL before it finishes the run. */
static stw_status *upload_last(stw_lifecycle *life, const stw_checkpointer *checkpointer) {
    stw_status *status = stw_finish_uploads(stw_run_directory_uploader(checkpointer->locked),
                                            &life->watchdog, life->group_preemption != NULL);
    return checkpointer->parts.mirror ? stw_peers_agree(checkpointer->client.peers, status)
                                      : status;
}

stw_status *stw_lifecycle_checkpoint(stw_lifecycle *life, stw_checkpointer *checkpointer,
                                     bool is_forced) {
    if (!stw_lifecycle_is_at_rest(life)) return NULL;
    bool was_saved = stw_checkpointer_has(checkpointer, moment_of(life));
    stw_status *status = checkpoint(life, checkpointer, is_forced);
    if (!status && stw_lifecycle_is_stopping(life)) status = upload_last(life, checkpointer);
    if (!status && stw_is_in_check_mode()) status = report_to_check(life, checkpointer, was_saved);
    expect_save(life, checkpointer);
    if (stw_status_is_nan(status)) stw_lifecycle_move(life, STW_FAIL);
    return status;
}

size_t stw_lifecycle_warm_up_limit(const stw_lifecycle *life, stw_checkpointer *checkpointer) {
    if (!checkpointer->needs_warm_up || life->changes == checkpointer->started_changes) return 0;
    checkpointer->needs_warm_up = false;
    bool has_saved = life->changes == checkpointer->latest.changes;
    if (has_saved || !stw_lifecycle_may_save(life) || stw_lifecycle_is_stopping(life)) return 0;
    return stw_checkpointer_copy_limit(checkpointer);
}

/* Since the step has changed nothing, this moves back to the moment before it for the save. A stop
 * that the step has already asked for belongs to the checkpoint after it. */
stw_status *stw_lifecycle_rank_unchanged(stw_lifecycle *life, stw_checkpointer *checkpointer,
                                         const char *name, double value) {
    stw_run_end reason = life->ending.reason;
    life->ending.reason = STW_RUN_NOT_ENDED;
    life->changes--;
    stw_lifecycle_move(life, STW_COMPLETE_STEP);
    stw_checkpointer_score(checkpointer, name, value);
    stw_status *status = stw_lifecycle_checkpoint(life, checkpointer, true);
    checkpointer->is_scored = false; /* even after a failure, no later state has this value */
    stw_lifecycle_move(life, STW_BEGIN_STEP);
    life->changes++;
    life->ending.reason = reason;
    return status;
}
