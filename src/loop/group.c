#include "loop/group.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <steward/log.h>

#include "format/crc32c.h"
#include "group/entries.h"
#include "lifecycle/preemption.h"
#include "loop/values.h"

/* ---- The start ---- */

typedef struct {
    uint32_t options;
    uint32_t fixed_hparams;
    uint32_t host;
} rank_setup;

static stw_status *compare_setups(stw_loop *loop) {
    stw_peers *peers = loop->peers;
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1); /* without a name, all count as on one host */
    const rank_setup mine = {loop->options_checksum, stw_hparams_checksum_fixed(&loop->hparams),
                             stw_crc32c(0, host, strlen(host))};
    STW_TRY(stw_peers_exchange(peers, STW_ABOUT_OPTIONS, &mine, sizeof mine));
    const rank_setup *first = stw_peers_part(peers, 0);
    peers->on_this_host = 0;
    for (int rank = 0; rank < peers->group.size; rank++) {
        const rank_setup *other = stw_peers_part(peers, rank);
        peers->on_this_host += other->host == mine.host;
        if (other->fixed_hparams != first->fixed_hparams)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "ranks 0 and %d differ in a fixed hyperparameter, and only "
                                     "those of rank 0 are stored: give all the same",
                                     rank);
        if (other->options != first->options)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "ranks 0 and %d have different options for the last step, "
                                     "the run directory, saving, the warm start, the best metric "
                                     "or safety: give all the same",
                                     rank);
    }
    return NULL;
}

/* Gives the watchdog a long limit, since another rank may need a long time to load its data or its
 * state. */
static stw_status *watch_slow_waits(stw_loop *loop) {
    const double longest_start_secs = 1800;
    if (!loop->peers) return NULL;
    loop->life.watchdog.wait_secs = longest_start_secs;
    return stw_watchdog_start(&loop->life.watchdog, (stw_watched){0});
}

stw_status *stw_loop_join_group(stw_loop *loop, stw_status *status) {
    STW_TRY(stw_peers_agree(loop->peers, status ? status : watch_slow_waits(loop)));
    if (loop->peers) STW_TRY(compare_setups(loop));
    STW_TRY(stw_group_check_layout(loop->peers, loop->state));
    if (!loop->peers || !*loop->logdir.text) return NULL;
    stw_uploader *uploader = loop->life.uploader;
    stw_mirror *mirror = uploader ? stw_uploader_mirror(uploader) : loop->mirror;
    if (mirror)
        return stw_peers_agree(
            loop->peers, stw_parts_init_remote(&loop->checkpointer.parts, loop->peers, mirror));
    const char *marker = loop->directory ? stw_run_directory_marker(loop->directory) : NULL;
    return stw_peers_agree(loop->peers, stw_parts_init(&loop->checkpointer.parts, loop->peers,
                                                       loop->logdir.text, marker));
}

/* ---- Restoring ---- */

stw_status *stw_loop_watch_restore(stw_loop *loop) {
    return stw_peers_agree(loop->peers, watch_slow_waits(loop));
}

stw_status *stw_loop_compare_warm_starts(stw_loop *loop) {
    if (!loop->peers || !loop->has_warm_start) return NULL;
    STW_TRY(stw_peers_exchange(loop->peers, STW_ABOUT_OPTIONS, &loop->warm_fingerprint,
                               sizeof(uint32_t)));
    for (int rank = 1; rank < loop->peers->group.size; rank++)
        if (memcmp(stw_peers_part(loop->peers, rank), stw_peers_part(loop->peers, 0),
                   sizeof(uint32_t)) != 0)
            return stw_status_format(
                STW_FAILED_PRECONDITION,
                "ranks 0 and %d found different weights for their warm starts: give all the same "
                "files, and of a live run name one checkpoint",
                rank);
    return NULL;
}

typedef struct {
    stw_peers *peers;
    stw_search search;
} leader;

static stw_status *lead_load(void *user, const stw_checkpoint *checkpoint) {
    const leader *self = user;
    char name[STW_GROUP_MESSAGE_SIZE] = "";
    (void)snprintf(name, sizeof name, "%s", stw_path_base(checkpoint->prefix.text));
    STW_TRY(stw_peers_broadcast(self->peers, name));
    STW_TRY(stw_peers_agree(self->peers, self->search.load(self->search.user, checkpoint)));
    stw_log(STW_LOG_INFO, "restored %s", checkpoint->prefix.text);
    return NULL;
}

static stw_status *load_named(const stw_loop *loop, stw_search search, const char *name) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open_in(loop->logdir.text, name, &checkpoint);
    if (!status) status = search.load(search.user, &checkpoint);
    stw_checkpoint_close(&checkpoint);
    return status;
}

/* Loads each checkpoint that rank 0 names, until it sends an empty name. The caller then gets the
 * search's result from rank 0. */
static stw_status *follow_search(stw_loop *loop, stw_search search) {
    for (char name[STW_GROUP_MESSAGE_SIZE] = "";;) {
        STW_TRY(stw_peers_broadcast(loop->peers, name));
        if (!*name) return NULL;
        stw_status_free(stw_peers_agree(loop->peers, load_named(loop, search, name)));
    }
}

static stw_status *lead_search(stw_loop *loop, stw_search search, bool *out_found) {
    const stw_search led = {lead_load, &(leader){loop->peers, search},
                            .before_step = search.before_step, .reads_part = true};
    stw_status *status = stw_run_directory_restore(loop->directory, led, out_found);
    return stw_status_first(status,
                            stw_peers_broadcast(loop->peers, (char[STW_GROUP_MESSAGE_SIZE]){""}));
}

/* With object storage, the other ranks see checkpoints only through the store. So rank 0 finishes
 * its uploads, and they refresh their mirrors. */
static stw_status *share_checkpoints(stw_loop *loop) {
    if (!loop->checkpointer.parts.mirror) return NULL;
    STW_TRY(stw_peers_agree(loop->peers,
                            stw_finish_uploads(loop->life.uploader, &loop->life.watchdog, false)));
    return stw_peers_agree(loop->peers, loop->mirror ? stw_mirror_fill(loop->mirror) : NULL);
}

stw_status *stw_loop_restore_together(stw_loop *loop, stw_search search, bool *out_found) {
    if (!loop->peers) return stw_run_directory_restore(loop->directory, search, out_found);
    *out_found = false;
    STW_TRY(share_checkpoints(loop));
    stw_status *status =
        loop->directory ? lead_search(loop, search, out_found) : follow_search(loop, search);
    STW_TRY(stw_peers_agree(loop->peers, status));
    return stw_peers_any(loop->peers, out_found);
}

/* ---- Between two steps ---- */

enum {
    HAS_FAILED = 1 << 0, /* the rank's step has failed */
    HAS_INPUT = 1 << 1,  /* the rank has not reported the end of its input */
    HAS_ERROR = 1 << 2,  /* an error that ends the loop once the step is saved */
    HAS_LEFT = 1 << 3,
    IS_LAST_STEP = 1 << 4,
    IS_PREEMPTED = 1 << 5,
    WANTS_SAVE = 1 << 6,
    IS_WRITING = 1 << 7,
    HAS_FAILED_WRITE = 1 << 8, /* of its part of a save */
    HAS_LATE_LOSS = 1 << 9,
};

typedef struct {
    uint64_t flags;
    stw_value_sum loss;
    stw_value_sum metric;
    double save_secs;
} rank_report;

_Static_assert(sizeof(rank_report) <= STW_SMALL_MESSAGE, "it is sent as a small message");

static uint64_t own_flags(const stw_loop *loop, const stw_status *failure) {
    const stw_checkpointer *saver = &loop->checkpointer;
    const stw_moment moment = {loop->life.step, .changes = loop->life.changes};
    bool is_due =
        loop->saves && loop->directory && stw_checkpointer_is_due_by_own_clock(saver, moment);
    return (failure ? HAS_FAILED : 0U) |
           (stw_status_code(failure) != STW_OUT_OF_RANGE ? HAS_INPUT : 0U) |
           (loop->error ? HAS_ERROR : 0U) | (loop->has_left ? HAS_LEFT : 0U) |
           (loop->is_last_step ? IS_LAST_STEP : 0U) | (stw_is_preempted() ? IS_PREEMPTED : 0U) |
           (loop->wants_save || is_due ? WANTS_SAVE : 0U) |
           (stw_checkpointer_is_writing(saver) ? IS_WRITING : 0U) |
           (stw_checkpointer_has_failed_part(saver) ? HAS_FAILED_WRITE : 0U) |
           (loop->late_losses.count > 0 ? HAS_LATE_LOSS : 0U);
}

static void add_mean(stw_value_sum *all, stw_value_sum one) {
    if (one.count == 0) return;
    all->sum += one.sum / (double)one.count;
    all->count++;
}

/* Exchanges the ranks' reports. `out` gets the union of their flags, and the sum of their mean
 * values. The sum is in rank order, so all ranks get the same bits. */
static stw_status *exchange_reports(stw_loop *loop, stw_topic topic, uint64_t flags,
                                    rank_report *out) {
    const rank_report mine = {flags, loop->loss, loop->metric, loop->life.watchdog.limit.save_secs};
    loop->loss = loop->metric = (stw_value_sum){0};
    *out = (rank_report){0};
    STW_TRY(stw_peers_exchange(loop->peers, topic, &mine, sizeof mine));
    for (int rank = 0; rank < loop->peers->group.size; rank++) {
        const rank_report *other = stw_peers_part(loop->peers, rank);
        out->flags |= other->flags;
        out->save_secs = fmax(out->save_secs, other->save_secs);
        add_mean(&out->loss, other->loss);
        add_mean(&out->metric, other->metric);
    }
    return NULL;
}

stw_status *stw_loop_average_together(stw_loop *loop, stw_status *failure, stw_value_sum *values) {
    if (failure) values->count = -1;
    stw_status *lost = stw_peers_exchange(loop->peers, STW_ABOUT_VALUE, values, sizeof *values);
    if (lost) return stw_status_first(lost, failure);
    *values = (stw_value_sum){0};
    for (int rank = 0; rank < loop->peers->group.size; rank++) {
        const stw_value_sum *other = stw_peers_part(loop->peers, rank);
        if (other->count < 0) return stw_peers_agree(loop->peers, failure);
        add_mean(values, *other);
    }
    return failure;
}

static stw_status *report_mean(stw_loop *loop, const char *tag, stw_value_sum values) {
    return values.count ? stw_loop_report(loop, tag, values.sum / (double)values.count) : NULL;
}

/* The means are the same on all ranks, so all find NaN or none does. Any other error is local to
 * one rank, and is shared at the next exchange. */
static stw_status *report_means(stw_loop *loop, const rank_report *all) {
    stw_status *status = report_mean(loop, "loss", all->loss);
    if (stw_status_is_nan(status)) return status;
    stw_loop_record_error(
        loop, stw_status_first(status, report_mean(loop, loop->best_metric, all->metric)));
    return NULL;
}

/* Takes the group's `failure`, and returns the one to act on. If the input ended on only some
 * ranks, the others have changed their state, which is an error. If it ended on all, a metric that
 * the step reported belongs to the unchanged state, and still counts. */
static stw_status *check_end_of_input(stw_loop *loop, stw_status *failure, const rank_report *all) {
    if (stw_status_code(failure) != STW_OUT_OF_RANGE) return failure;
    if (!(all->flags & HAS_INPUT)) {
        stw_loop_record_error(loop, report_mean(loop, loop->best_metric, all->metric));
        return failure;
    }
    return stw_status_first(stw_status_format(STW_FAILED_PRECONDITION,
                                              "the input ended on some ranks only (%s): have all "
                                              "agree on that before the step changes anything",
                                              stw_status_message(failure)),
                            failure);
}

stw_status *stw_loop_end_step_together(stw_loop *loop, stw_status *failure) {
    if (!loop->peers) return failure;
    rank_report all;
    stw_status *lost = exchange_reports(loop, STW_ABOUT_STEP, own_flags(loop, failure), &all);
    if (lost) return stw_status_first(lost, failure);
    loop->life.watchdog.wait_secs = 4 * all.save_secs;
    loop->has_group_late_loss = all.flags & HAS_LATE_LOSS;
    loop->has_left = all.flags & HAS_LEFT;
    loop->has_group_error = all.flags & HAS_ERROR;
    loop->checkpointer.may_collect = !(all.flags & IS_WRITING) || (all.flags & HAS_FAILED_WRITE);
    if ((all.flags & IS_PREEMPTED) && !loop->life.group_preemption)
        loop->life.group_preemption =
            stw_peers_agree(loop->peers, stw_is_preempted() ? stw_preempted_status() : NULL);
    if (all.flags & HAS_FAILED)
        return check_end_of_input(loop, stw_peers_agree(loop->peers, failure), &all);

    loop->wants_save = all.flags & WANTS_SAVE;
    if (all.flags & IS_LAST_STEP) stw_lifecycle_end(&loop->life, STW_RUN_STOPPED);
    return report_means(loop, &all);
}

/* ---- The finish ---- */

stw_status *stw_loop_finish_together(stw_loop *loop) {
    if (!loop->peers) return NULL;
    rank_report all;
    STW_TRY(exchange_reports(loop, STW_ABOUT_FINISH, loop->error ? HAS_ERROR : 0, &all));
    if (all.flags & HAS_ERROR) return NULL;
    bool is_loss = stw_loop_is_best_metric(loop, "loss");
    return report_mean(loop, loop->best_metric, is_loss ? all.loss : all.metric);
}
