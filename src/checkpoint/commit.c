/* The commit protocol.
 *
 * Failure model. The process may die, the power may fail, and any call may return an error, between
 * any two operations. After a power cut, data that was not synced may be missing or garbage, and
 * each change to a directory since its last sync may be there or not, in any combination. A rename
 * happens whole or not at all. Synced data stays as it is; if it rots, checksums tell on restore.
 *
 * A checkpoint exists when its index does, and is current when the state file lists it last.
 *
 * 1. Stage. Write the bundle, the meta graph and the next state file into the staging directory,
 *    and sync each. Nothing else has changed yet.
 * 2. Plan. Durably record which checkpoints this commit may turn into garbage.
 * 3. Make room. A checkpoint of the same name cannot be swapped in one rename, so it gets a second
 *    name, and only then loses its first.
 * 4. Publish. Rename the data, then the index, then the state file, and sync the directory after
 *    each, so that nothing durable points at something that is not.
 * 5. Recover. Bring back a replaced checkpoint if its successor did not arrive, delete the garbage
 *    that the state file does not need, and remove the staging directory.
 *
 * The last step, in recovery.c, goes by the files alone and may be repeated. So it also cleans up
 * after a failed save, a crash and a takeover.
 *
 * An amendment changes only a checkpoint's note. It stages an index for the data that is there, and
 * one rename puts that in place, so it has no room to make. A rewind is an amendment whose state
 * file ends sooner, and whose plan names the checkpoints to set aside. */
#include "checkpoint/commit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/fs.h"
#include "base/proto.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"
#include "checkpoint/recovery.h"
#include "checkpoint/retention.h"
#include "checkpoint/rewind_plan.h"
#include "format/state_file.h"

#define STAGED_NAME "new"

typedef struct {
    const stw_owner *owner;
    const char *directory; /* this and the paths below lead through the owner's marker */
    stw_path staging;
    stw_path plan;
    /* Of the staged bundle. It alone bypasses the marker, since TensorFlow's save op creates
     * missing directories, and would recreate a marker that another launch has removed. */
    stw_path prefix;
    stw_path index; /* the staged index with the note added; this is the one to publish */
    stw_path meta_graph;
    stw_path state;
} layout;

struct stw_commit {
    layout paths;
    stw_save save;
    /* Entries with a NaN; not filled if an engine's save op wrote the shard. */
    stw_names nan_entries;
    stw_bundle *staged;
    stw_names listed; /* the state file's names; the last is the checkpoint to amend */
    stw_retention_plan retention;
};

static stw_status *lay_out(const stw_owner *owner, layout *paths) {
    paths->owner = owner;
    paths->directory = owner->guarded.text;
    STW_TRY(stw_path_format(&paths->staging, "%s/" STW_STAGING "-%s", paths->directory, owner->id));
    const char *staging = paths->staging.text;
    STW_TRY(stw_path_format(&paths->plan, "%s/" STW_PLAN_FILE, staging));
    STW_TRY(stw_path_format(&paths->prefix, "%s/%s/" STAGED_NAME, owner->directory.text,
                            stw_path_base(staging)));
    STW_TRY(stw_path_format(&paths->index, "%s/index", staging));
    STW_TRY(stw_path_format(&paths->meta_graph, "%s/" STAGED_NAME ".meta", staging));
    return stw_path_format(&paths->state, "%s/state", staging);
}

static stw_status *recover(const layout *paths, bool is_synced) {
    return stw_recover_commit(paths->owner, stw_path_base(paths->staging.text), is_synced);
}

/* ---- 1. Stage ---- */

static stw_status *write_bundle(stw_commit *commit, const stw_bundle *shared) {
    const char *prefix = commit->paths.prefix.text;
    const stw_save *save = &commit->save;
    STW_TRY(save->merge ? save->merge(save->merge_user, prefix, shared, &commit->nan_entries)
                        : stw_capture_write(save->capture, prefix, shared, &commit->nan_entries));
    STW_TRY(stw_bundle_open_leniently(prefix, &commit->staged));
    return stw_status_clone(stw_bundle_frozen_damage(commit->staged));
}

/* Shares the frozen shard of `newest` if it still matches. A shared shard is verified every few
 * saves, so that damage is found while the values are still in memory to replace it. */
static stw_status *write_with_frozen(stw_commit *commit, const stw_bundle *newest) {
    enum { SAVES_PER_READ = 10 };
    const stw_frozen *frozen = &commit->save.capture->frozen;
    stw_frozen_shard *shard = frozen->shard;
    bool matches = stw_frozen_matches(frozen, newest);
    if (matches)
        STW_TRY(
            stw_frozen_look_for_damage(shard, newest, ++shard->times_shared % SAVES_PER_READ == 0));
    bool shares = matches && !shard->is_damaged;
    stw_frozen_set_stored(frozen, shares);
    if (commit->save.is_in_background && stw_frozen_needs_training_thread(frozen))
        return stw_status_format(STW_UNKNOWN,
                                 "the frozen tensors must be copied from their device");
    STW_TRY(write_bundle(commit, shares ? newest : NULL));
    return shares ? stw_frozen_check_host(frozen)
                  : stw_frozen_check_written(frozen, commit->staged);
}

/* Whether `before` also has a NaN in the tensor `name`. Equal checksums answer that without reading
 * the tensor, whose shard may be damaged. */
static stw_status *has_nan_too(const stw_bundle *before, const stw_bundle *staged, const char *name,
                               bool *out) {
    uint32_t checksums[2];
    STW_TRY(stw_bundle_entry_checksum(before, name, &checksums[0]));
    STW_TRY(stw_bundle_entry_checksum(staged, name, &checksums[1]));
    *out = checksums[0] == checksums[1];
    return *out ? NULL : stw_bundle_has_nan(before, name, out);
}

/* A NaN that the previous checkpoint had too goes back to the initial values, so it is intended. */
static stw_status *refuse_new_nan(const stw_commit *commit) {
    const stw_bundle *before = commit->retention.newest.bundle;
    const stw_tensor_info *entry;
    for (size_t i = 0; (entry = stw_bundle_entry(commit->staged, i)); i++) {
        bool has_nan = stw_names_contain(&commit->nan_entries, entry->name);
        bool had_nan = false;
        if (commit->save.capture->save_op)
            STW_TRY(stw_bundle_has_nan(commit->staged, entry->name, &has_nan));
        if (has_nan && before && stw_bundle_find(before, entry->name))
            STW_TRY(has_nan_too(before, commit->staged, entry->name, &had_nan));
        if (has_nan && !had_nan) return stw_nan_error("'%s' has become NaN", entry->name);
    }
    return NULL;
}

static bool is_newest(const stw_commit *commit) {
    const stw_checkpoint *newest = &commit->retention.newest;
    return newest->bundle && strcmp(stw_path_base(newest->prefix.text), commit->save.name) == 0;
}

static bool note_starts_with(const stw_checkpoint *checkpoint, const stw_buffer *fields) {
    stw_bytes note = stw_bundle_note(checkpoint->bundle);
    return fields->count <= note.size &&
           (fields->count == 0 || memcmp(note.data, fields->items, fields->count) == 0);
}

/* Whether `now` should replace the `stored` ending. A finished run's checkpoint is not written
 * again just because another program, such as a supervisor after a session, has a different reason
 * to take no step. */
static bool adds_ending(stw_ending stored, stw_ending now) {
    if (!now.is_lasting) return now.reason != stored.reason && stored.reason <= STW_RUN_PREEMPTED;
    return now.reason != stored.reason || now.last_step != stored.last_step ||
           now.goal != stored.goal;
}

/* Whether the current checkpoint already is what this save would commit. */
static stw_status *is_repeat(const stw_commit *commit, bool *out) {
    const stw_save *save = &commit->save;
    const stw_checkpoint *newest = &commit->retention.newest;
    *out = false;
    if (!is_newest(commit) || !isnan(save->metric_value)) return NULL;
    if (adds_ending(newest->ending, save->ending)) return NULL;
    if (!note_starts_with(newest, &save->capture->note)) return NULL;

    stw_path meta_graph;
    bool is_complete = true;
    STW_TRY(stw_path_format(&meta_graph, "%s.meta", newest->prefix.text));
    if (save->capture->meta_graph.count) STW_TRY(stw_fs_exists(meta_graph.text, &is_complete));
    if (!is_complete) return NULL;
    return stw_status_ignore(stw_bundle_equal(commit->staged, newest->bundle, out),
                             STW_DAMAGE_CODES);
}

static stw_status *stage_state(const layout *paths, const stw_names *listed) {
    stw_buffer text = {0};
    stw_status *status = stw_state_file_format(listed, &text);
    if (!status) status = stw_fs_write(paths->state.text, text.items, text.count);
    stw_buffer_free(&text);
    return status ? status : stw_fs_sync(paths->state.text);
}

static stw_status *stage_the_rest(const stw_commit *commit, const stw_bundle *bundle) {
    const layout *paths = &commit->paths;
    const stw_capture *capture = commit->save.capture;
    STW_TRY(stw_bundle_write_index(bundle, stw_buffer_bytes(&commit->retention.note),
                                   paths->index.text));
    STW_TRY(stw_fs_sync(paths->index.text));
    if (capture && capture->meta_graph.count)
        STW_TRY(stw_fs_write(paths->meta_graph.text, capture->meta_graph.items,
                             capture->meta_graph.count));
    STW_TRY(stw_checkpoint_each_file(paths->staging.text, STAGED_NAME, STW_PART_REST, stw_fs_sync));
    return commit->save.state_file ? stage_state(paths, &commit->retention.listed) : NULL;
}

/* ---- 2. Plan ---- */

static stw_status *record_plan(const stw_commit *commit) {
    const layout *paths = &commit->paths;
    const stw_save *save = &commit->save;
    const stw_retention_plan *retention = &commit->retention;
    Stw__CommitPlan plan = STW__COMMIT_PLAN__INIT;
    plan.checkpoint = (char *)save->name;
    plan.state_file = (char *)(save->state_file ? save->state_file : STW_STATE_FILE);
    plan.garbage = retention->evicted.items;
    plan.n_garbage = retention->evicted.count;
    plan.abandoned = retention->abandoned.items;
    plan.n_abandoned = retention->abandoned.count;
    plan.folder = plan.n_abandoned > 0 ? (char *)retention->folder : NULL;

    stw_buffer bytes = {0};
    stw_status *status = stw_proto_pack(&plan.base, &bytes);
    if (!status) status = stw_fs_replace_file(paths->plan.text, bytes.items, bytes.count);
    stw_buffer_free(&bytes);
    return status ? status : stw_fs_sync(paths->directory);
}

/* ---- 3. Make room ---- */

static stw_status *set_previous_aside(const char *directory, const char *name) {
    stw_path previous;
    STW_TRY(stw_path_format(&previous, "%s/%s" STW_PREVIOUS, directory, name));
    STW_TRY(stw_checkpoint_remove(directory, stw_path_base(previous.text)));
    STW_TRY(
        stw_checkpoint_transfer(directory, name, STW_PART_ALL, previous.text, stw_fs_duplicate));
    STW_TRY(stw_fs_sync(directory));
    STW_TRY(stw_checkpoint_each_file(directory, name, STW_PART_INDEX, stw_fs_remove));
    return stw_fs_sync(directory);
}

/* ---- 4. Publish ---- */

/* Whoever made the directory, a script or a run that was then killed, may not have synced its
 * ancestors. An ancestor that we cannot read or sync cannot be one that was just made. */
static stw_status *sync_ancestors(const char *directory) {
    const uint32_t not_ours = STW_CODE_BIT(STW_PERMISSION_DENIED) |
                              STW_CODE_BIT(STW_INVALID_ARGUMENT) | STW_CODE_BIT(STW_UNIMPLEMENTED);
    for (const char *slash = directory; (slash = strchr(slash, '/')); slash++) {
        stw_path ancestor;
        STW_TRY(stw_path_format(&ancestor, "%.*s/", (int)(slash - directory), directory));
        STW_TRY(stw_status_ignore(stw_fs_sync(ancestor.text), not_ours));
    }
    return NULL;
}

static stw_status *rename_durably(const layout *paths, const stw_path *staged, const char *name,
                                  const char *suffix) {
    stw_path final;
    STW_TRY(stw_path_format(&final, "%s/%s%s", paths->directory, name, suffix));
    STW_TRY(stw_fs_rename(staged->text, final.text));
    return stw_fs_sync(paths->directory);
}

static stw_status *publish_data(const layout *paths, const stw_save *save, bool replaces) {
    stw_path prefix;
    STW_TRY(stw_path_format(&prefix, "%s/%s", paths->directory, save->name));
    bool has_leftovers = replaces;
    if (!replaces)
        STW_TRY(stw_checkpoint_has_leftovers(paths->directory, save->name, &has_leftovers));
    if (has_leftovers) STW_TRY(stw_checkpoint_remove(paths->directory, save->name));
    STW_TRY(stw_checkpoint_transfer(paths->staging.text, STAGED_NAME, STW_PART_REST, prefix.text,
                                    stw_fs_rename));
    return stw_fs_sync(paths->directory);
}

static stw_status *publish_index(const layout *paths, const stw_save *save) {
    STW_TRY(rename_durably(paths, &paths->index, save->name, ".index"));
    return save->state_file ? rename_durably(paths, &paths->state, save->state_file, "") : NULL;
}

/* ---- The transaction ---- */

stw_status *stw_commit_begin(const stw_owner *owner, const stw_save *save, stw_commit **out) {
    layout paths;
    *out = NULL;
    STW_TRY(lay_out(owner, &paths));
    STW_TRY(recover(&paths, false));
    *out = malloc(sizeof **out);
    if (!*out) return stw_out_of_memory();
    **out = (stw_commit){.paths = paths, .save = *save};
    return stw_fs_make_directory(paths.staging.text);
}

const char *stw_commit_staging(const stw_commit *commit) {
    return commit->paths.staging.text;
}

stw_status *stw_commit_write_shard(stw_commit *commit) {
    if (!commit->save.capture) return NULL;
    if (commit->save.capture->frozen.entries.count == 0) return write_bundle(commit, NULL);
    stw_checkpoint newest;
    stw_status *status = stw_open_newest_listed(commit->paths.owner->directory.text,
                                                commit->save.state_file, &newest);
    if (!status) status = write_with_frozen(commit, newest.bundle);
    stw_checkpoint_close(&newest);
    return status;
}

static stw_status *publish_new(stw_commit *commit) {
    const layout *paths = &commit->paths;
    const stw_save *save = &commit->save;
    stw_retention_plan *retention = &commit->retention;
    STW_TRY(stw_retention_plan_make(paths->directory, save, retention));
    bool repeats = false;
    STW_TRY(is_repeat(commit, &repeats));
    if (!repeats && !save->allow_nan) STW_TRY(refuse_new_nan(commit));
    if (save->events) STW_TRY(stw_event_logs_sync(save->events));
    if (repeats) return NULL;
    STW_TRY(stage_the_rest(commit, commit->staged));

    bool replaces = false;
    STW_TRY(stw_checkpoint_exists(paths->directory, save->name, &replaces));
    /* If a kill left the new checkpoint published but not listed, retention would never delete it.
     * So the plan names it as garbage too. */
    if (!replaces && save->state_file) STW_TRY(stw_names_add(&retention->evicted, save->name));
    STW_TRY(record_plan(commit));
    if (!retention->newest.bundle) STW_TRY(sync_ancestors(paths->owner->directory.text));
    if (replaces) STW_TRY(set_previous_aside(paths->directory, save->name));
    STW_TRY(publish_data(paths, save, replaces));
    return publish_index(paths, save);
}

static bool changes_nothing(const stw_commit *commit) {
    const stw_retention_plan *retention = &commit->retention;
    if (commit->save.only_prunes) return retention->listed.count >= commit->listed.count;
    if (retention->newest.step != commit->save.step) return true;
    return stw_bundle_note(retention->newest.bundle).size == retention->note.count &&
           note_starts_with(&retention->newest, &retention->note);
}

static stw_status *publish_amendment(stw_commit *commit) {
    const layout *paths = &commit->paths;
    stw_save *save = &commit->save;
    stw_retention_plan *retention = &commit->retention;
    STW_TRY(stw_state_file_read(paths->directory, save->state_file, &commit->listed));
    save->name = commit->listed.items[commit->listed.count - 1];
    STW_TRY(stw_retention_plan_make(paths->directory, save, retention));
    if (!is_newest(commit) || changes_nothing(commit)) return NULL;

    if (save->events) STW_TRY(stw_event_logs_sync(save->events));
    STW_TRY(stage_the_rest(commit, retention->newest.bundle));
    STW_TRY(record_plan(commit));
    return publish_index(paths, save);
}

stw_status *stw_commit_publish(stw_commit *commit) {
    if (!commit->save.capture) return publish_amendment(commit);
    STW_TRY(publish_new(commit));
    stw_frozen_set_stored(&commit->save.capture->frozen, true);
    return NULL;
}

/* The index is replaced before the plan is recorded. If the state file already ends with this
 * checkpoint, recovery would follow the plan at once. */
stw_status *stw_commit_rewind(stw_commit *commit) {
    const layout *paths = &commit->paths;
    const stw_save *save = &commit->save;
    STW_TRY(stw_rewind_plan_make(paths->directory, save->name, &commit->retention));
    STW_TRY(stage_the_rest(commit, commit->retention.newest.bundle));
    STW_TRY(rename_durably(paths, &paths->index, save->name, ".index"));
    STW_TRY(record_plan(commit));
    STW_TRY(rename_durably(paths, &paths->state, save->state_file, ""));
    if (commit->retention.abandoned.count > 0)
        stw_log(STW_LOG_WARNING, "keeping the checkpoints after %s in '%s/%s'", save->name,
                paths->owner->directory.text, commit->retention.folder);
    return NULL;
}

stw_status *stw_commit_end(stw_commit *commit, stw_status *outcome) {
    if (!commit) return outcome;
    stw_retention_plan_free(&commit->retention);
    stw_bundle_close(commit->staged);
    stw_names_free(&commit->nan_entries);
    stw_names_free(&commit->listed);
    /* The next save or launch cleans up again, so a failure here loses nothing. */
    stw_status *untidy = recover(&commit->paths, !outcome);
    if (untidy && !outcome)
        stw_status_warn(stw_status_annotate(stw_owner_confirm(commit->paths.owner, untidy),
                                            "cleaning up after a save"));
    else
        stw_status_free(untidy);
    free(commit);
    return outcome;
}
