/* The loop's control flow, in order: load the state, take steps, recover from a failed one, and
 * end. */
#include <steward/loop.h>

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "lifecycle/saving.h"
#include "loop/group.h"
#include "loop/late_loss.h"
#include "loop/restore.h"

static stw_status *save_if_due(stw_loop *loop, bool must_save) {
    STW_TRY(stw_lifecycle_checkpoint(&loop->life, &loop->checkpointer, must_save));
    if (!stw_lifecycle_is_stopping(&loop->life)) stw_loop_mend_if_damaged(loop);
    size_t limit = stw_lifecycle_warm_up_limit(&loop->life, &loop->checkpointer);
    if (limit > 0) stw_loop_record_error(loop, stw_buffers_expect_capture(&loop->buffers, limit));
    return NULL;
}

/* Between two steps: saves, and shows the progress, if either is due. */
static stw_status *between_steps(stw_loop *loop, bool must_save) {
    stw_status *status = loop->saves ? save_if_due(loop, must_save) : NULL;
    if (status || !stw_lifecycle_may_save(&loop->life)) return status;
    stw_loop_output_progress(&loop->output);
    return stw_adapter_at_rest(loop->adapter);
}

/* ---- Loading ---- */

static stw_status *start_saving(stw_loop *loop, const stw_ending *stored) {
    size_t size;
    STW_TRY(stw_buffers_measure(&loop->buffers, &size));
    return stw_lifecycle_start_saving(&loop->life, &loop->checkpointer, size, stored);
}

/* `on_rollback` may change tracked state. The restore callbacks then run again, since a resume
 * would show them the changed state. */
static stw_status *call_on_rollback(stw_loop *loop) {
    bool is_called = loop->retry.is_rolling_back && loop->life.safety.on_rollback;
    STW_TRY(stw_retry_resumed(&loop->retry, stw_adapter_session(loop->adapter), loop->life.step));
    stw_adapter_follow_restore(loop->adapter);
    return is_called ? stw_loop_call_on_restore(loop, loop->life.step, false) : NULL;
}

static stw_status *fill_and_open(stw_loop *loop) {
    stw_lifecycle *life = &loop->life;
    stw_loop_origin origin;
    STW_TRY(stw_loop_fill_buffers(loop, &origin));
    loop->scored_step = origin.has_value ? origin.step : -1;
    loop->checkpointer.is_scored = false;
    loop->is_newly_loaded = true;
    stw_lifecycle_loaded(life, origin.step);
    if (loop->hparams.has_changed) stw_lifecycle_skip_replay_check(life);
    stw_lifecycle_check_last_step(life);
    stw_patience_check(&loop->patience, life);
    stw_loop_output_restart(&loop->output);
    STW_TRY(stw_adapter_open(loop->adapter, origin.is_checkpoint ? loop->directory : NULL,
                             origin.ending));
    const stw_watched watched = {.heartbeats = stw_adapter_heartbeats(loop->adapter)};
    STW_TRY(stw_watchdog_start(&life->watchdog, watched));
    return loop->saves ? start_saving(loop, origin.is_checkpoint ? &origin.ending : NULL) : NULL;
}

static stw_status *load_and_start(stw_loop *loop) {
    STW_TRY(stw_loop_watch_restore(loop));
    STW_TRY(stw_peers_agree(loop->peers, fill_and_open(loop)));
    STW_TRY(stw_loop_compare_warm_starts(loop));
    STW_TRY(between_steps(loop, false));
    STW_TRY(stw_peers_agree(loop->peers, call_on_rollback(loop)));
    stw_lifecycle_check_last_step(&loop->life);
    return NULL;
}

/* Marks the state as invalid, and stops the copy, the watchdog and the session that use it. */
static stw_status *unload(stw_loop *loop) {
    stw_loop_record_error(loop, stw_buffers_finish_copy(&loop->buffers, STW_UNCHANGED));
    stw_loop_drop_late_losses(loop);
    stw_lifecycle_move(&loop->life, STW_REJECT);
    stw_watchdog_stop(&loop->life.watchdog);
    return stw_adapter_close(loop->adapter);
}

static stw_status *load(void *loop) {
    stw_status *status = load_and_start(loop);
    return status ? stw_status_first(status, unload(loop)) : NULL;
}

static stw_status *start(stw_loop *loop) {
    stw_status *error = loop->error;
    loop->error = NULL;
    STW_TRY(stw_loop_join_group(loop, error));
    if (loop->directory && !loop->peers && !stw_state_has_tensors(loop->state))
        stw_log(STW_LOG_WARNING, "the loop tracks no state, so a restart begins at step 0");
    STW_TRY(stw_peers_agree(loop->peers, stw_adapter_begin(loop->adapter)));
    return stw_retry_restore(&loop->retry, load, loop);
}

/* Takes a `failure` that came after `step` completed steps. Returns NULL if a restore has let the
 * loop go on. */
static stw_status *recover(stw_loop *loop, stw_status *failure, int64_t step) {
    if (loop->has_left) return failure;
    step = stw_loop_take_failed_step(loop, step);
    stw_retry_progress(&loop->retry, step);
    STW_TRY(stw_retry_allow(&loop->retry, failure, step));
    STW_TRY(stw_peers_agree(loop->peers, unload(loop)));
    STW_TRY(stw_lifecycle_end_undone_save(&loop->checkpointer));
    STW_TRY(stw_retry_pause(&loop->retry));
    return stw_retry_restore(&loop->retry, load, loop);
}

/* ---- A step ---- */

/* Returns when a step next needs more than counting. A group, hooks, `evaluates_first`, a late
 * loss, and a best metric that is the loss need every step. */
static stw_due next_due(const stw_loop *loop) {
    if (loop->peers || stw_adapter_has_hooks(loop->adapter) || loop->evaluates_first ||
        loop->late_losses.count > 0 || stw_loop_is_best_metric(loop, "loss"))
        return STW_DUE_NOW;
    stw_due due = stw_loop_output_next_due(&loop->output);
    if (loop->saves) due = stw_due_sooner(due, stw_checkpointer_next_due(&loop->checkpointer));
    int64_t last_step = loop->life.ending.last_step;
    return last_step == STW_DEFAULT ? due : stw_due_sooner(due, (stw_due){last_step, STW_FOREVER});
}

static void end_overlap(stw_loop *loop, stw_overlap_result result) {
    if (!loop->needs_before_update) return;
    loop->needs_before_update = false;
    stw_loop_record_error(loop, stw_buffers_finish_copy(&loop->buffers, result));
}

void stw_loop_before_update(stw_loop *loop) {
    if (loop) end_overlap(loop, STW_UNCHANGED);
}

void stw_loop_discard_copy(stw_loop *loop) {
    if (!loop) return;
    bool is_ranked = !isnan(loop->checkpointer.save.metric_value);
    end_overlap(loop, is_ranked ? STW_CHANGED : STW_DISCARDED);
}

/* Fails the loop if the step did not call stw_loop_before_update(). A step that failed, or found no
 * input, is exempt, since it may have had no update. */
static void check_update_was_marked(stw_loop *loop, bool has_failed) {
    if (!loop->needs_before_update) return;
    end_overlap(loop, has_failed ? STW_UNCHANGED : STW_CHANGED);
    if (has_failed) return;
    stw_loop_record_error(loop, stw_status_format(STW_FAILED_PRECONDITION,
                                                  "step %" PRId64
                                                  " did not call stw_loop_before_update(), as "
                                                  "`marks_updates` promises of every step",
                                                  loop->life.step + 1));
}

static stw_status *complete_step(stw_loop *loop) {
    STW_TRY(stw_adapter_run_requests(loop->adapter));
    stw_increment_single_writer(&loop->life.step);
    if (loop->has_first_value && loop->patience.limit > 0)
        stw_patience_report(&loop->patience, &loop->life, loop->best_metric, loop->first_value);
    stw_lifecycle_check_last_step(&loop->life);
    if (loop->is_last_step) stw_lifecycle_end(&loop->life, STW_RUN_STOPPED);
    STW_TRY(stw_loop_output_rate(&loop->output));
    return stw_adapter_after_step(loop->adapter);
}

/* Takes the step's `failure`, or NULL. Returns it, or an error from ending the step. */
static stw_status *end_step(stw_loop *loop, stw_status *failure) {
    check_update_was_marked(loop, failure != NULL);
    failure = stw_status_first(stw_loop_read_late_losses(loop), failure);
    loop->is_in_step = false;
    loop->step_failure = NULL;
    failure = stw_loop_end_step_together(loop, failure ? failure : complete_step(loop));
    failure = stw_watchdog_leave(&loop->life.watchdog, failure);
    bool wants_save = loop->wants_save;
    loop->is_last_step = loop->wants_save = loop->has_first_value = false;
    stw_lifecycle_end_step(&loop->life, failure);
    return failure ? failure : between_steps(loop, wants_save);
}

static stw_status *begin_step(stw_loop *loop) {
    /* Only the first step after a restore writes anything, and so may fail on one rank alone. */
    stw_peers *peers = loop->is_newly_loaded ? loop->peers : NULL;
    loop->is_newly_loaded = false;
    STW_TRY(stw_peers_agree(peers, stw_lifecycle_begin_step(&loop->life)));
    loop->is_in_step = true;
    loop->needs_before_update = loop->buffers.may_overlap;
    if (loop->evaluates_first)
        stw_loop_record_error(loop, stw_buffers_take_checksums(&loop->buffers));
    stw_status *status = stw_adapter_before_step(loop->adapter);
    if (status) return end_step(loop, status);
    loop->life.due = next_due(loop);
    return NULL;
}

/* Begins the next step, unless the loop is to end. */
static stw_status *begin_step_unless_done(stw_loop *loop) {
    bool stop = (loop->peers ? loop->has_group_error : loop->error != NULL) ||
                stw_lifecycle_is_finished(&loop->life) || stw_lifecycle_is_preempted(&loop->life);
    STW_TRY(stw_adapter_check_stop(loop->adapter, &stop));
    return stop ? stw_loop_read_late_losses(loop) : begin_step(loop);
}

/* ---- Ending ---- */

static stw_status *check_frozen(const stw_frozen *frozen) {
    STW_TRY(stw_frozen_check_host(frozen));
    return stw_frozen_check_devices(frozen);
}

/* Makes sure that the last checkpoint has intact frozen values, while the program can still supply
 * them. A loop that does not save, or is in a group, only checks that they have not changed. */
static stw_status *finish_frozen(stw_loop *loop) {
    if (loop->error || loop->life.changes == 0) return NULL;
    stw_frozen frozen = {0};
    stw_status *status = stw_state_list_frozen(loop->state, &frozen);
    if (!status && frozen.entries.count > 0)
        status = loop->saves && !loop->peers
                     ? stw_run_directory_mend(loop->directory, loop->state, true)
                     : check_frozen(&frozen);
    stw_entries_free(&frozen.entries);
    return status;
}

/* Makes the last save. It cannot wait for stw_loop_finish(), since the program may change or free
 * its state before then. */
static void end_training(stw_loop *loop, stw_status *outcome) {
    outcome = stw_peers_agree(loop->peers, stw_status_first(loop->error, outcome));
    outcome = stw_status_first(outcome, stw_buffers_finish_copy(&loop->buffers, STW_UNCHANGED));
    loop->error = stw_lifecycle_close(&loop->life, outcome, false);
    stw_loop_record_error(loop, between_steps(loop, false));
    /* After a failed step too, since a save in the background reads the frozen buffers. */
    stw_loop_record_error(loop, stw_checkpointer_collect(&loop->checkpointer, true));
    stw_loop_record_error(loop, finish_frozen(loop));
    loop->error = stw_peers_agree(loop->peers, loop->error);
    stw_lifecycle_move(&loop->life, STW_RELEASE);
    loop->life.watchdog.wait_secs = STW_FOREVER; /* one rank may go on to evaluate or export */
}

/* Mutes the log on all ranks but 0, so that each line appears once. Every rank's errors still reach
 * rank 0. Returns whether the log was muted before. */
static bool mute_unless_first(const stw_loop *loop) {
    return stw_log_mute(stw_peers_rank(loop->peers) > 0);
}

/* The slow path of stw_loop_next(): starts the loop or ends the step, recovers if need be, and
 * begins the next step. Returns whether one has begun. */
static bool advance(stw_loop *loop) {
    bool was_muted = mute_unless_first(loop);
    if (!loop->is_in_step) {
        stw_status *failure = start(loop);
        loop->has_group_error = failure != NULL;
        stw_loop_record_error(loop, failure);
        if (loop->error) loop->life.clean_stop_codes = 0; /* a failed start is never a clean stop */
    }
    int64_t step = loop->life.step;
    stw_status *status = loop->is_in_step ? end_step(loop, loop->step_failure) : NULL;
    if (status) status = recover(loop, status, step);
    while (!status && (status = begin_step_unless_done(loop)))
        status = recover(loop, status, loop->life.step);
    if (!loop->is_in_step) end_training(loop, status);
    stw_log_mute(was_muted);
    return loop->is_in_step;
}

bool stw_loop_next(stw_loop *loop, int64_t *out_step) {
    if (!loop || loop->life.is_closing) return false;
    bool goes_on =
        (!loop->needs_before_update && stw_lifecycle_pass_quietly(&loop->life)) || advance(loop);
    if (out_step) *out_step = loop->life.step < 0 ? 0 : loop->life.step;
    loop->needs_before_update = goes_on && loop->buffers.may_overlap;
    if (loop->needs_before_update)
        stw_loop_record_error(loop, stw_buffers_begin_step(&loop->buffers));
    return goes_on;
}

void stw_loop_save(stw_loop *loop) {
    if (!loop || !loop->is_in_step) return;
    loop->wants_save = true;
    stw_lifecycle_wake(&loop->life);
    if (*loop->logdir.text && !loop->saves)
        stw_loop_record_error(
            loop, stw_status_format(STW_FAILED_PRECONDITION,
                                    "stw_loop_save() needs saving to be on: to save only when "
                                    "you ask, set a very long interval in place of 0"));
}

void stw_loop_stop(stw_loop *loop) {
    if (!loop) return;
    loop->is_last_step = loop->is_in_step;
    stw_lifecycle_wake(&loop->life);
    if (stw_loop_is_tracking(loop))
        stw_loop_record_error(loop,
                              stw_status_format(STW_FAILED_PRECONDITION,
                                                "stw_loop_stop() ends a step, and none has begun"));
}

void stw_loop_fail(stw_loop *loop, stw_status *error) {
    if (!loop || !error) {
        stw_status_free(error);
    } else if (loop->is_in_step) {
        loop->step_failure = stw_status_first(loop->step_failure, error);
        stw_lifecycle_wake(&loop->life);
    } else {
        stw_loop_record_error(loop, loop->life.is_closing
                                        ? stw_status_ignore(error, loop->life.clean_stop_codes)
                                        : error);
    }
}

const stw_status *stw_loop_status(const stw_loop *loop) {
    if (!loop) return stw_out_of_memory();
    return loop->error ? loop->error : loop->life.preempted;
}

/* For a step that the program left by `break`. Takes its `failure`, and returns an error that no
 * recovery accepts, unless the input ended or stw_loop_stop() came first. */
static stw_status *check_abandoned_step(const stw_loop *loop, stw_status *failure) {
    if (failure ? stw_status_in(failure, loop->life.clean_stop_codes) : loop->is_last_step)
        return failure;
    int64_t step = loop->life.step + 1;
    stw_status *status =
        failure
            ? stw_status_format(STW_FAILED_PRECONDITION, "step %" PRId64 " failed: %s", step,
                                stw_status_message(failure))
            : stw_status_format(STW_FAILED_PRECONDITION,
                                "step %" PRId64 " was left by break or return, so its state may be "
                                "half updated and is not saved: call stw_loop_stop() first",
                                step);
    return stw_status_first(status, failure);
}

static stw_status *end_run(stw_loop *loop) {
    loop->has_left = true;
    if (loop->is_in_step) {
        stw_status *failure = end_step(loop, check_abandoned_step(loop, loop->step_failure));
        end_training(loop, failure ? failure : stw_loop_read_late_losses(loop));
    }
    /* The other ranks may be in their first stw_loop_next(), which this error must end. */
    if (loop->peers && stw_loop_is_tracking(loop) && loop->error) advance(loop);
    stw_loop_record_error(loop, stw_loop_finish_together(loop));
    stw_watchdog_free(&loop->life.watchdog);
    stw_status *status = stw_adapter_finish(loop->adapter, loop->error);
    status = stw_status_first(status, stw_checkpointer_detach(&loop->checkpointer));
    stw_progress_finish(&loop->output.progress);
    return stw_peers_agree(loop->peers, stw_lifecycle_finish(&loop->life, status));
}

stw_status *stw_loop_finish(stw_loop *loop) {
    if (!loop) return stw_out_of_memory();
    bool was_muted = mute_unless_first(loop);
    stw_status *status = end_run(loop);
    stw_log_mute(was_muted);

    stw_unclaim_directory(&loop->claims, loop->directory, STW_CLAIM_CHIEF);
    free(loop->claims.held.items);
    stw_mirror_close(loop->mirror);
    stw_checkpointer_free(&loop->checkpointer);
    stw_buffers_free(&loop->buffers);
    stw_loss_queue_free(&loop->late_losses);
    if (loop->state) stw_copiers_close(&loop->state->copiers);
    if (loop->patience.limit > 0) stw_patience_untrack(&loop->patience, loop->state);
    stw_state_release(loop->state);
    stw_hparams_free(&loop->hparams);
    free(loop->on_restore.items);
    stw_peers_destroy(loop->peers);
    free(loop->best_metric);
    free(loop);
    return status;
}
