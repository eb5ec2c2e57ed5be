/* Makes a loop from its options. */
#include <stdlib.h>
#include <string.h>

#include "base/check_mode.h"
#include "base/options.h"
#include "base/proto.h"
#include "format/crc32c.h"
#include "group/entries.h"
#include "group/launcher.h"
#include "loop/late_loss.h"
#include "loop/values.h"

STW_DEFINE_INIT(stw_loop_options, STW_LOOP_OPTIONS_INIT)

static bool is_saving_on(const stw_loop_options *options) {
    return options->save_steps != 0 && options->save_secs != 0;
}

static stw_status *check_options(const stw_loop_options *options) {
    if (!options->logdir)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a loop needs a logdir to save in, or STW_NONE to go without");
    if (options->last_step < STW_DEFAULT)
        return stw_status_format(STW_INVALID_ARGUMENT, "last_step must be 0 or more");
    if (options->evaluates_first && !stw_is_given(options->best_metric))
        return stw_status_format(STW_INVALID_ARGUMENT, "evaluates_first needs a best_metric");
    STW_TRY(stw_check_interval(options->save_steps, options->save_secs, "save"));
    return stw_check_patience_options(options->best_metric, options->patience,
                                      is_saving_on(options));
}

/* ---- A group ---- */

/* Covers the options that the ranks' common decisions depend on. */
static uint32_t checksum_options(const stw_loop_options *options, const stw_safety *safety) {
    const double numbers[] = {
        (double)options->last_step,
        (double)options->save_steps,
        options->save_secs,
        stw_is_given(options->logdir),
        options->patience,
        options->higher_is_better,
        options->evaluates_first,
        options->warm_start != NULL,
        safety->backoff_secs,
        safety->max_backoff_secs,
        safety->max_recoveries,
        safety->max_rollbacks,
        safety->check_nan,
        safety->save_retry_secs,
        stw_path_is_url(options->logdir),
    };
    const char *metric = stw_is_given(options->best_metric) ? options->best_metric : "";
    return stw_crc32c(stw_crc32c(0, numbers, sizeof numbers), metric, strlen(metric));
}

static stw_status *set_up_group(stw_loop *loop, const stw_loop_options *options) {
    if (!options->group && stw_is_given(options->logdir)) stw_warn_if_one_of_several();
    if (!loop->peers) return NULL;
    if (options->hook_count > 0)
        return stw_status_format(STW_UNIMPLEMENTED, "a loop in a group can have no hooks");
    loop->options_checksum = checksum_options(options, &loop->life.safety);
    loop->life.is_in_group = true;
    loop->retry.peers = loop->peers;
    loop->life.watchdog.group = &loop->peers->group;
    loop->peers->waits = &loop->life.watchdog.waits;
    return NULL;
}

static stw_status *note_group_size(const stw_peers *peers, stw_buffer *out) {
    Stw__Note note = STW__NOTE__INIT;
    note.has_ranks = peers != NULL;
    note.ranks = (uint32_t)stw_peers_size(peers);
    return peers ? stw_proto_pack(&note.base, out) : NULL;
}

/* ---- Saving ---- */

static stw_status *capture(void *user, int64_t step, size_t copy_limit, stw_capture *out) {
    (void)step;
    stw_loop *loop = user;
    STW_TRY(stw_loop_read_late_losses(loop));
    STW_TRY(stw_peers_agree(loop->peers, stw_buffers_list(&loop->buffers, &out->entries)));
    STW_TRY(stw_group_check_save(loop->peers, &out->entries));
    STW_TRY(stw_buffers_capture(&loop->buffers, copy_limit, out));
    loop->checkpointer.size = stw_entries_size(&out->entries); /* collections grow and shrink */
    STW_TRY(note_group_size(loop->peers, &out->note));
    return stw_hparams_pack(&loop->hparams, &out->note);
}

static stw_status *set_up_saving(stw_loop *loop, const stw_loop_options *options) {
    bool is_adaptive = options->save_steps == STW_DEFAULT && options->save_secs == STW_DEFAULT;
    double hours = options->keep_every_hours;
    const stw_save_policy policy = {
        .directory = options->logdir,
        .basename = "model.ckpt",
        .every_steps = options->save_steps,
        .every_secs = is_adaptive ? STW_LONGEST_SAVE_SECS : options->save_secs,
        .is_adaptive = is_adaptive,
        .snapshot_limit = options->snapshot_limit,
        .retention = {.keep = options->keep == STW_DEFAULT ? 5 : options->keep,
                      .keep_every_secs = hours == STW_DEFAULT ? 0 : hours * 3600,
                      .started = stw_wall_time(),
                      .best_metric = options->best_metric,
                      .higher_is_better = options->higher_is_better,
                      .keep_best = options->keep_best,
                      .is_by_age = is_adaptive,
                      .may_go_back = loop->life.safety.max_rollbacks > 1},
        .allows_nan = !loop->life.safety.check_nan,
    };
    STW_TRY(stw_checkpointer_init(&loop->checkpointer, &policy));
    const stw_save_client client = {capture,    NULL, loop, &loop->life.events, loop->output.writer,
                                    loop->peers};
    STW_TRY(stw_checkpointer_attach(&loop->checkpointer, &loop->claims, client));
    loop->saves = true;
    return NULL;
}

/* ---- The loop ---- */

static stw_status *set_up_metric(stw_loop *loop, const stw_loop_options *options) {
    if (!stw_is_given(options->best_metric)) return NULL;
    STW_TRY(stw_copy_text(options->best_metric, &loop->best_metric));
    loop->evaluates_first = options->evaluates_first;
    loop->patience =
        (stw_patience){loop->best_metric, options->higher_is_better, 0, options->patience,
                       "reports",         &loop->patience_count};
    return options->patience > 0 ? stw_patience_track(&loop->patience, loop->state) : NULL;
}

/* Only rank 0 takes the directory. For a URL, each other rank has a cache of its own. */
static stw_status *open_directory(stw_loop *loop, const char *logdir) {
    int rank = stw_peers_rank(loop->peers);
    if (rank == 0)
        STW_TRY(stw_claim_directory(&loop->claims, logdir, STW_CLAIM_CHIEF, &loop->directory));
    loop->life.uploader = stw_run_directory_uploader(loop->directory);
    STW_TRY(stw_output_path(logdir, &loop->logdir));
    if (rank == 0 || !stw_path_is_url(loop->logdir.text)) return NULL;
    STW_TRY(stw_mirror_open(logdir, (stw_mirror_options){.rank = rank}, &loop->mirror));
    loop->logdir = loop->mirror->cache.run;
    return NULL;
}

static stw_status *set_up(stw_loop *loop, const stw_loop_options *options) {
    STW_TRY(check_options(options));
    stw_lifecycle *life = &loop->life;
    life->ending.last_step = options->last_step;
    life->lasting_ends |= 1U << STW_RUN_OUT_OF_INPUT;
    loop->retry = stw_retry_start(&life->safety, STW_RECOVERABLE_CODES);
    loop->has_warm_start = options->warm_start != NULL;
    STW_TRY(STW_READ_OPTIONS(&loop->warm_start, options->warm_start));
    STW_TRY(stw_state_create(&loop->state));
    loop->buffers =
        (stw_buffers){loop->state, options->marks_updates,
                      .member = {stw_peers_rank(loop->peers), stw_peers_size(loop->peers)}};
    STW_TRY(set_up_metric(loop, options));

    STW_TRY(set_up_group(loop, options));

    bool has_logdir = stw_is_given(options->logdir), is_first = stw_peers_rank(loop->peers) == 0;
    if (has_logdir) STW_TRY(open_directory(loop, options->logdir));
    stw_loop_options output_options = *options;
    if (!is_first) output_options.logdir = STW_NONE, output_options.progress_secs = 0;
    STW_TRY(stw_loop_output_init(&loop->output, life, &output_options));
    if (has_logdir && is_saving_on(options)) STW_TRY(set_up_saving(loop, options));
    if (options->hook_count == 0 && !life->safety.on_rollback) return NULL;
    const stw_adapted adapted = {life,          loop->state,         &loop->buffers,
                                 &loop->claims, stw_loop_take_value, loop};
    return stw_adapter_create(adapted, options->hooks, options->hook_count, &loop->adapter);
}

stw_loop *stw_loop_create(const stw_loop_options *options) {
    stw_loop *loop = calloc(1, sizeof *loop);
    if (!loop) return NULL;
    loop->claims = (stw_claims)STW_CLAIMS_INIT;
    stw_loop_options whole = STW_LOOP_OPTIONS_INIT;
    stw_loop_record_error(loop, STW_READ_OPTIONS(&whole, options));
    stw_loop_record_error(loop, stw_peers_create(whole.group, &loop->peers));
    stw_loop_record_error(loop,
                          stw_lifecycle_init(&loop->life, whole.safety, whole.stop_grace_secs));
    if (!loop->error) loop->error = set_up(loop, &whole);
    return loop;
}
