#include "checkpoint/checkpointer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/check_mode.h"
#include "base/clock.h"
#include "base/options.h"
#include "base/thread.h"
#include "checkpoint/files.h"
#include "checkpoint/room.h"

/* ---- Life ---- */

stw_status *stw_checkpointer_init(stw_checkpointer *self, const stw_save_policy *policy) {
    *self = (stw_checkpointer){.policy = *policy, .resumed_at = NAN};
    STW_TRY(stw_status_annotate(stw_path_check_given(policy->directory), "the run directory"));
    if (!stw_is_given(policy->basename) || strchr(policy->basename, '/'))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a checkpoint's basename is a name with no directory in it");
    const stw_retention *retention = &policy->retention;
    if (retention->keep < 0 || !(retention->keep_every_secs >= 0) || retention->keep_best < 1)
        return stw_status_format(STW_INVALID_ARGUMENT, "`keep` and `keep_every_hours` must be 0 or "
                                                       "more, and `keep_best` 1 or more");
    STW_TRY(stw_output_path(policy->directory, &self->directory));
    STW_TRY(stw_path_format(&self->unsuffixed, "%s/%s", policy->directory, policy->basename));
    if (stw_is_given(retention->best_metric))
        STW_TRY(stw_copy_text(retention->best_metric, &self->best_metric));
    self->policy.directory = self->directory.text;
    self->policy.basename = stw_path_base(self->unsuffixed.text);
    self->policy.retention.best_metric = self->best_metric;
    self->policy.retention.may_make_room = true;
    return stw_timer_init(&self->timer, policy->every_steps, policy->every_secs,
                          "the checkpoint hook");
}

void stw_checkpointer_free(stw_checkpointer *self) {
    free(self->best_metric);
}

stw_status *stw_checkpointer_attach(stw_checkpointer *self, stw_claims *claims,
                                    stw_save_client client) {
    self->claims = claims;
    self->client = client;
    if (stw_peers_rank(client.peers) > 0) return NULL;
    STW_TRY(stw_claim_directory(claims, self->directory.text, STW_CLAIM_SAVING, &self->locked));
    return stw_event_logs_set_marker(client.events, stw_run_directory_marker(self->locked));
}

static void drop_capture(stw_checkpointer *self) {
    stw_capture_free(&self->capture);
    self->holds_copy = false;
}

/* The run may still write its last events after it has released the directory, but not if another
 * launch has taken the directory over. */
static stw_status *release_events(const stw_checkpointer *self) {
    bool is_owner = false;
    if (self->locked) stw_status_free(stw_event_logs_may_write(self->client.events, &is_owner));
    return is_owner ? stw_event_logs_set_marker(self->client.events, NULL) : NULL;
}

stw_status *stw_checkpointer_detach(stw_checkpointer *self) {
    stw_status *status = stw_checkpointer_collect(self, true);
    drop_capture(self);
    self->outage.is_on = false;
    status = stw_status_first(status, release_events(self));
    stw_unclaim_directory(self->claims, self->locked, STW_CLAIM_SAVING);
    self->locked = NULL;
    return status;
}

/* ---- When to save ---- */

double stw_checkpointer_upload_secs(const stw_checkpointer *self) {
    stw_uploader *uploader = stw_run_directory_uploader(self->locked);
    return uploader ? stw_uploader_secs(uploader) : 0;
}

/* Whether uploads have failed for good. The next save then fails, and so ends the run. */
static bool has_upload_failed(const stw_checkpointer *self) {
    stw_uploader *uploader = stw_run_directory_uploader(self->locked);
    return uploader && stw_uploader_has_failed(uploader);
}

/* A group's save includes its upload. While that is under way the next save is postponed, so that
 * no step waits for it, unless every checkpoint matters: with a `keep` of 0, or with rollbacks. */
static bool postpones_save(const stw_checkpointer *self) {
    const stw_retention *retention = &self->policy.retention;
    return self->parts.mirror && self->is_in_background && retention->keep > 0 &&
           !retention->may_go_back;
}

/* Sets the shortest interval at which a save's cost, as last measured, stays within the budgets
 * below. After a kill, the budget of bytes per second is capped by this launch's age: a launch that
 * is soon killed again might otherwise never save. */
static void adapt_interval(stw_checkpointer *self) {
    if (!self->policy.is_adaptive || self->policy.every_secs <= 0) return;
    const double shortest_secs = 5;
    const double share_of_run_time = 0.01;
    const double share_of_disk_time = 0.1;
    const double bytes_per_sec = 4 << 20;
    const double share_of_age = 0.05;
    double write_secs = self->write_secs + stw_checkpointer_upload_secs(self);
    double by_time = fmax(self->stall_secs / share_of_run_time, write_secs / share_of_disk_time);
    double by_bytes =
        fmin((double)self->size / bytes_per_sec, (stw_now() - self->resumed_at) * share_of_age);
    self->timer.every_secs =
        fmin(fmax(shortest_secs, fmax(by_time, by_bytes)), self->policy.every_secs);
}

static void begin_interval(stw_checkpointer *self, stw_moment moment) {
    self->latest = moment;
    self->needs_save = self->is_initial = self->is_scored = false;
    stw_timer_mark(&self->timer, moment.step, NULL, NULL);
    adapt_interval(self);
}

void stw_checkpointer_start(stw_checkpointer *self, stw_moment moment, size_t size, bool is_saved) {
    if (self->locked)
        stw_run_directory_set_keeps_all(self->locked, self->policy.retention.keep == 0);
    drop_capture(self);
    self->size = size;
    self->committed_step = is_saved ? moment.step : -1;
    if (isnan(self->resumed_at) && is_saved && moment.changes == 0 &&
        moment.ending.reason == STW_RUN_NOT_ENDED)
        self->resumed_at = stw_now();
    bool is_scored = self->is_scored;
    begin_interval(self, moment);
    self->needs_save = self->is_initial = !is_saved;
    self->needs_warm_up = true;
    self->started_changes = moment.changes;
    self->is_scored = is_scored && !is_saved; /* a hook may have measured the initial state */
}

bool stw_checkpointer_score(stw_checkpointer *self, const char *name, double value) {
    if (!self->best_metric || strcmp(name, self->best_metric) != 0) return false;
    self->score = value;
    return self->is_scored = true;
}

bool stw_checkpointer_has(const stw_checkpointer *self, stw_moment moment) {
    return !self->needs_save && moment.step == self->latest.step &&
           moment.changes == self->latest.changes;
}

bool stw_checkpointer_is_due(const stw_checkpointer *self, stw_moment moment) {
    if (!self->client.peers) return stw_checkpointer_is_due_by_own_clock(self, moment);
    return self->is_scored || (self->needs_save && !self->outage.is_on);
}

bool stw_checkpointer_is_writing(const stw_checkpointer *self) {
    return self->is_in_background &&
           (!self->parts.is_written || (self->has_thread && !self->is_written));
}

bool stw_checkpointer_has_failed_part(const stw_checkpointer *self) {
    return self->is_in_background && self->parts.has_failed;
}

bool stw_checkpointer_is_due_by_own_clock(const stw_checkpointer *self, stw_moment moment) {
    if (self->is_scored || has_upload_failed(self)) return true;
    if (postpones_save(self)) return false;
    if (self->outage.is_on) return !self->is_in_background && stw_now() >= self->outage.retry_at;
    if (self->needs_save) return true;
    /* If the global step stands still, the count of changes stands in for it. */
    int64_t changes = (int64_t)(moment.changes - self->latest.changes);
    bool has_moved = moment.step != self->latest.step;
    return stw_timer_is_due(&self->timer, has_moved ? moment.step : moment.step + changes);
}

static stw_due next_save(const stw_checkpointer *self) {
    if (self->is_in_background || self->is_scored || self->needs_warm_up) return STW_DUE_NOW;
    if (self->outage.is_on) return (stw_due){INT64_MAX, self->outage.retry_at};
    return self->needs_save ? STW_DUE_NOW : stw_timer_next_due(&self->timer);
}

stw_due stw_checkpointer_next_due(const stw_checkpointer *self) {
    const double poll_secs = 1; /* for has_upload_failed() */
    if (!stw_run_directory_uploader(self->locked)) return next_save(self);
    return stw_due_sooner(next_save(self), (stw_due){INT64_MAX, stw_now() + poll_secs});
}

size_t stw_checkpointer_copy_limit(const stw_checkpointer *self) {
    /* The first save of a launch may come before any step has shown how much memory training needs.
     * A job that fits must not be killed for a copy, so the limit is much lower then. */
    bool has_stepped = !self->needs_save || self->latest.changes > 0;
    const stw_peers *peers = self->client.peers;
    return stw_snapshot_limit(self->policy.snapshot_limit, self->size, has_stepped,
                              peers ? peers->on_this_host : 1);
}

/* ---- One save ---- */

static stw_status *describe_save(stw_checkpointer *self, stw_moment moment,
                                 const stw_capture *capture) {
    const stw_save_policy *policy = &self->policy;
    bool is_initial = self->is_initial && moment.changes == self->latest.changes;
    self->save = (stw_save){
        .capture = capture,
        .name = self->name.text,
        .step = moment.step,
        .metric_value = self->is_scored ? self->score : NAN,
        .ending = moment.ending,
        .state_file = STW_STATE_FILE,
        .retention = policy->retention,
        .allow_nan = policy->allows_nan || is_initial,
        .events = self->client.events,
    };
    return stw_save_name(policy->basename, moment.step, policy->pads_step, STW_STATE_FILE,
                         &self->name);
}

static stw_status *announce(const stw_checkpointer *self) {
    const stw_save_client *client = &self->client;
    if (client->writer && self->save.capture && self->save.step >= 0)
        STW_TRY(stw_event_writer_session_log(client->writer, STW_SESSION_CHECKPOINT,
                                             self->unsuffixed.text, self->save.step));
    return client->on_commit ? client->on_commit(client->user, &self->save) : NULL;
}

/* Commits the save, and notes whether a failure may be temporary. Errors of the disk may be, unlike
 * those of a task, a device or the state itself. In a run that has never saved, a lack of memory, a
 * missing path or a denied permission is most likely a mistake in the set-up. */
static stw_status *write_in_turn(stw_checkpointer *self) {
    uint32_t transient_codes = STW_CODE_BIT(STW_UNKNOWN);
    if (self->committed_step >= 0)
        transient_codes |= STW_CODE_BIT(STW_RESOURCE_EXHAUSTED) |
                           STW_CODE_BIT(STW_PERMISSION_DENIED) | STW_CODE_BIT(STW_NOT_FOUND);
    stw_status *status = stw_run_directory_save_in_turn(self->locked, &self->save);
    self->is_transient = stw_status_in(status, transient_codes) || stw_is_disk_full(status);
    return status;
}

static void end_outage(stw_checkpointer *self) {
    if (self->outage.is_on)
        stw_log(STW_LOG_INFO, "saving works again, after %.0f s", stw_now() - self->outage.since);
    self->outage.is_on = false;
}

/* Takes this rank's `result`, and returns the group's. It also shares `is_transient`, which only
 * rank 0 knows. */
static stw_status *agree(stw_checkpointer *self, stw_status *result) {
    result = stw_peers_agree(self->client.peers, result);
    stw_status *lost = result ? stw_peers_any(self->client.peers, &self->is_transient) : NULL;
    if (lost) self->is_transient = false;
    return stw_status_first(lost, result);
}

/* Records how the latest save ended. Takes its `result`, and returns the group's. */
static stw_status *conclude(stw_checkpointer *self, stw_status *result) {
    result = agree(self, result);
    self->holds_copy =
        self->is_transient && self->capture.is_copy && !isnan(self->save.metric_value);
    if (!self->holds_copy) drop_capture(self);
    stw_status_set_refused_save(result, (stw_refused_save){self->save.step, self->committed_step});
    self->needs_save |= result && !self->holds_copy;
    if (result) return result;
    self->committed_step = self->save.step;
    end_outage(self);
    return NULL;
}

static void *write_in_background(void *argument) {
    stw_checkpointer *self = argument;
    double start = stw_now();
    self->result = write_in_turn(self);
    self->thread_secs = stw_now() - start;
    if (!self->result) self->result = announce(self);
    self->is_written = true;
    return NULL;
}

/* The calling thread takes the directory's turn, so that a restore which follows waits for this
 * save. */
static void start_commit(stw_checkpointer *self, bool in_background) {
    stw_run_directory_take_turn(self->locked);
    self->is_written = false;
    self->save.is_in_background = in_background;
    stw_status *failure =
        in_background ? stw_thread_spawn_on_other_core(write_in_background, self, &self->thread)
                      : NULL;
    self->has_thread = in_background && !failure;
    if (failure) self->save.is_in_background = false;
    stw_status_free(failure);
}

/* Waits for the thread's commit. If there is no thread, this makes the commit. */
static stw_status *end_commit(stw_checkpointer *self) {
    if (!self->has_thread) return write_in_turn(self);
    pthread_join(self->thread, NULL);
    self->has_thread = false;
    self->write_secs = self->thread_secs;
    return self->result;
}

static stw_status *end_writing(stw_checkpointer *self) {
    if (!self->client.peers) return end_commit(self);
    stw_parts_join(&self->parts);
    stw_status *result = self->locked ? end_commit(self) : NULL;
    stw_parts_end(&self->parts);
    return result;
}

stw_status *stw_checkpointer_collect(stw_checkpointer *self, bool wait) {
    bool has_ended = self->client.peers ? self->may_collect : self->is_written;
    if (!self->is_in_background || !(wait || has_ended)) return NULL;
    self->is_in_background = false;
    stw_status *result = end_writing(self);
    adapt_interval(self);
    return conclude(self, result);
}

static stw_status *start_writing_parts(stw_checkpointer *self, bool allow_background) {
    if (self->locked) stw_run_directory_make_room(self->locked, &self->save);
    bool lacks_copy = !self->capture.is_copy;
    STW_TRY(stw_peers_any(self->client.peers, &lacks_copy));
    self->capture.is_copy = !lacks_copy;
    self->save.merge = stw_parts_merge;
    self->save.merge_user = &self->parts;
    self->may_collect = false;
    /* A part can be uploaded in the background even without a copy, since it is on the disk by
     * then. A scored state does need a copy, for a retry. */
    bool may_lack_copy = self->parts.mirror && isnan(self->save.metric_value);
    self->is_in_background = allow_background && (!lacks_copy || may_lack_copy);
    stw_parts_write(&self->parts, &self->save, self->is_in_background);
    if (self->locked) start_commit(self, self->is_in_background);
    return self->is_in_background ? NULL : end_writing(self);
}

static stw_status *start_writing(stw_checkpointer *self, bool allow_background) {
    if (self->client.peers) return start_writing_parts(self, allow_background);
    start_commit(self, allow_background && self->capture.is_copy &&
                           !stw_frozen_needs_training_thread(&self->capture.frozen));
    self->is_in_background = self->has_thread;
    return self->is_in_background ? NULL : end_writing(self);
}

stw_status *stw_checkpointer_save(stw_checkpointer *self, stw_moment moment,
                                  bool allow_background) {
    double start = stw_now();
    size_t copy_limit = allow_background ? stw_checkpointer_copy_limit(self) : 0;
    self->is_transient = false;
    stw_status *status = describe_save(self, moment, &self->capture);
    if (!status)
        status = self->client.capture(self->client.user, moment.step, copy_limit, &self->capture);
    status = stw_peers_agree(self->client.peers, status);
    if (!status && !stw_capture_is_empty(&self->capture))
        status = start_writing(self, allow_background);
    self->stall_secs = stw_now() - start;
    if (!self->is_in_background) status = conclude(self, status ? status : announce(self));
    /* The interval starts after the save, so that a slow save leaves time to train. */
    if (!status || self->holds_copy) begin_interval(self, moment);
    return status;
}

stw_status *stw_checkpointer_write_again(stw_checkpointer *self, bool allow_background) {
    self->is_transient = false;
    stw_status *status = start_writing(self, allow_background);
    return self->is_in_background ? NULL : conclude(self, status ? status : announce(self));
}

stw_status *stw_checkpointer_amend(stw_checkpointer *self, stw_moment moment) {
    self->is_transient = false;
    STW_TRY(describe_save(self, moment, NULL));
    if (self->locked) stw_run_directory_take_turn(self->locked);
    stw_status *status = self->locked ? write_in_turn(self) : NULL;
    /* A run with no state has no state file. */
    STW_TRY(agree(self, stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND))));
    self->is_transient = self->is_scored = false;
    self->latest = moment;
    end_outage(self);
    return announce(self);
}

/* ---- A save that fails ---- */

stw_status *stw_checkpointer_tolerate(stw_checkpointer *self, stw_status *failure,
                                      double limit_secs, double left_secs) {
    const double first_pause_secs = 0.25, longest_pause_secs = 30;
    if (!failure || !self->is_transient || limit_secs == 0) return failure;
    stw_outage *outage = &self->outage;
    double now = stw_now();
    if (!outage->is_on)
        *outage = (stw_outage){true, now, now + limit_secs, .pause_secs = first_pause_secs};
    outage->give_up_at = fmin(outage->give_up_at, now + left_secs);
    double left = outage->give_up_at - now;
    bool gives_up = left <= 0;
    stw_status *lost = stw_peers_any(self->client.peers, &gives_up);
    if (lost || (gives_up && left_secs == 0)) return stw_status_first(failure, lost);
    if (gives_up)
        return stw_status_annotate(failure, "gave up after %.0f s in which no save worked",
                                   now - outage->since);
    stw_log(STW_LOG_WARNING, "%s; trying again for up to %.0f s", stw_status_message(failure),
            ceil(left));
    stw_status_free(failure);
    outage->retry_at = now + fmin(outage->pause_secs, left);
    outage->pause_secs = fmin(2 * outage->pause_secs, longest_pause_secs);
    return NULL;
}
