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
 * 5. Settle. Bring back a replaced checkpoint if its successor did not arrive, delete the garbage
 *    that the state file does not need, and remove the staging directory.
 *
 * Settling goes by the files alone and may be repeated. So it is the last step of a good save, the
 * clean-up of a failed one, and the recovery after a crash. */
#include "checkpoint/commit.h"

#include <math.h>
#include <string.h>

#include "base/fs.h"
#include "base/proto.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"
#include "checkpoint/retention.h"
#include "format/state_file.h"

#define STAGING ".steward-staging"
#define STAGED_NAME "new"

typedef struct {
    const char *directory;
    stw_path staging;
    stw_path plan;
    stw_path prefix; /* of the staged bundle */
    stw_path index;  /* its index with the note, which is the one to publish */
    stw_path meta_graph;
    stw_path state;
} layout;

static stw_status *lay_out(const char *directory, layout *paths) {
    paths->directory = directory;
    STW_TRY(stw_path_format(&paths->staging, "%s/" STAGING, directory));
    const char *staging = paths->staging.text;
    STW_TRY(stw_path_format(&paths->plan, "%s/plan", staging));
    STW_TRY(stw_path_format(&paths->prefix, "%s/" STAGED_NAME, staging));
    STW_TRY(stw_path_format(&paths->index, "%s/index", staging));
    STW_TRY(stw_path_format(&paths->meta_graph, "%s/" STAGED_NAME ".meta", staging));
    return stw_path_format(&paths->state, "%s/state", staging);
}

/* ---- 5. Settle ---- */

static stw_status *bring_back(const char *directory, const char *previous, const char *name) {
    stw_path prefix;
    STW_TRY(stw_path_format(&prefix, "%s/%s", directory, name));
    STW_TRY(
        stw_checkpoint_transfer(directory, previous, STW_PART_REST, prefix.text, stw_fs_duplicate));
    STW_TRY(stw_fs_sync(directory));
    STW_TRY(stw_checkpoint_transfer(directory, previous, STW_PART_INDEX, prefix.text,
                                    stw_fs_duplicate));
    return stw_fs_sync(directory);
}

static stw_status *settle_name(const char *directory, const char *name) {
    stw_path previous;
    STW_TRY(stw_path_format(&previous, "%s" STW_PREVIOUS, name));
    bool arrived = false;
    bool has_previous = false;
    STW_TRY(stw_checkpoint_exists(directory, name, &arrived));
    if (!arrived) {
        STW_TRY(stw_checkpoint_remove(directory, name));
        STW_TRY(stw_checkpoint_exists(directory, previous.text, &has_previous));
    }
    if (has_previous) STW_TRY(bring_back(directory, previous.text, name));
    STW_TRY(stw_fs_remove_partial_copy(directory));
    return stw_checkpoint_remove(directory, previous.text);
}

/* If it is not clear what is needed, everything stays. */
static stw_status *delete_garbage(const char *directory, const Stw__CommitPlan *plan) {
    if (plan->n_garbage == 0) return NULL;
    stw_names listed = {0};
    stw_checkpoint newest = {0};
    stw_status *doubt = stw_state_read(directory, stw_path_base(plan->state_file), &listed);
    if (!doubt) doubt = stw_checkpoint_open_in(directory, listed.items[listed.count - 1], &newest);

    stw_status *status = NULL;
    for (size_t i = 0; !doubt && !status && i < plan->n_garbage; i++) {
        const char *name = stw_path_base(plan->garbage[i]);
        if (!stw_names_contain(&listed, name) && !stw_note_find_best(newest.note, name))
            status = stw_checkpoint_remove(directory, name);
    }
    stw_checkpoint_close(&newest);
    stw_names_free(&listed);
    return doubt ? stw_status_ignore(doubt, STW_BAD_STATE_CODES) : status;
}

static stw_status *follow_plan(const char *directory, const Stw__CommitPlan *plan, bool is_synced) {
    if (!is_synced) STW_TRY(stw_fs_sync(directory)); /* what we are about to go by must last */
    STW_TRY(settle_name(directory, stw_path_base(plan->checkpoint)));
    STW_TRY(delete_garbage(directory, plan));
    return stw_fs_sync(directory); /* before the plan that would repeat it goes */
}

static stw_status *settle(const layout *paths, bool is_synced) {
    stw_buffer bytes = {0};
    stw_status *status = stw_fs_read(paths->plan.text, STW_STATE_FILE_LIMIT, &bytes);
    Stw__CommitPlan *plan =
        status ? NULL : stw__commit_plan__unpack(NULL, bytes.count, bytes.items);
    status = plan ? follow_plan(paths->directory, plan, is_synced)
                  : stw_status_ignore(status, STW_DAMAGE_CODES);
    stw_proto_free(plan);
    stw_buffer_free(&bytes);
    return status ? status : stw_fs_remove_tree(paths->staging.text);
}

stw_status *stw_commit_settle(const char *directory) {
    layout paths;
    STW_TRY(lay_out(directory, &paths));
    return settle(&paths, false);
}

/* ---- 1. Stage ---- */

/* A NaN that the checkpoint before had too goes back to the initial values, so it is meant. */
static stw_status *refuse_new_nan(const stw_save *save, const stw_bundle *staged,
                                  const stw_bundle *before) {
    const stw_tensor_info *entry;
    for (size_t i = 0; (entry = stw_bundle_entry(staged, i)); i++) {
        bool has_nan = save->nan_entries && stw_names_contain(save->nan_entries, entry->name);
        bool had_nan = false;
        if (!save->nan_entries) STW_TRY(stw_bundle_has_nan(staged, entry->name, &has_nan));
        if (has_nan && before && stw_bundle_find(before, entry->name))
            STW_TRY(stw_bundle_has_nan(before, entry->name, &had_nan));
        if (has_nan && !had_nan)
            return stw_status_mark_nan(stw_status_format(
                STW_FAILED_PRECONDITION,
                "'%s' has become NaN: lower the learning rate, check the data, or turn rollback on",
                entry->name));
    }
    return NULL;
}

/* Whether the current checkpoint already is what this save would commit. */
static stw_status *is_repeat(const stw_save *save, const stw_bundle *staged,
                             const stw_checkpoint *newest, bool *out) {
    *out = false;
    if (!newest->bundle || !isnan(save->metric_value)) return NULL;
    if (strcmp(stw_path_base(newest->prefix.text), save->name) != 0) return NULL;
    stw_bytes note = stw_bundle_note(newest->bundle);
    stw_bytes extra = save->tracked_state; /* a note starts with it */
    if (extra.size > note.size || (extra.size && memcmp(note.data, extra.data, extra.size) != 0))
        return NULL;

    stw_path meta_graph;
    bool is_complete = true;
    STW_TRY(stw_path_format(&meta_graph, "%s.meta", newest->prefix.text));
    if (save->meta_graph.size) STW_TRY(stw_fs_exists(meta_graph.text, &is_complete));
    if (!is_complete) return NULL;
    return stw_status_ignore(stw_bundle_equal(staged, newest->bundle, out), STW_DAMAGE_CODES);
}

static stw_status *stage_state(const layout *paths, const stw_names *listed) {
    stw_buffer text = {0};
    stw_status *status = stw_state_file_format(listed, &text);
    if (!status) status = stw_fs_write(paths->state.text, text.items, text.count);
    stw_buffer_free(&text);
    return status ? status : stw_fs_sync(paths->state.text);
}

static stw_status *stage_the_rest(const layout *paths, const stw_save *save,
                                  const stw_bundle *staged, const stw_retention_plan *retention) {
    stw_bytes note = {(const char *)retention->note.items, retention->note.count};
    STW_TRY(stw_bundle_write_index(staged, note, paths->index.text));
    STW_TRY(stw_fs_sync(paths->index.text));
    if (save->meta_graph.size)
        STW_TRY(stw_fs_write(paths->meta_graph.text, save->meta_graph.data, save->meta_graph.size));
    STW_TRY(stw_checkpoint_each_file(paths->staging.text, STAGED_NAME, STW_PART_REST, stw_fs_sync));
    return save->state_file ? stage_state(paths, &retention->listed) : NULL;
}

/* ---- 2. Plan ---- */

static stw_status *record_plan(const layout *paths, const stw_save *save, stw_names *garbage) {
    Stw__CommitPlan plan = STW__COMMIT_PLAN__INIT;
    plan.checkpoint = (char *)save->name;
    plan.state_file = (char *)(save->state_file ? save->state_file : STW_STATE_FILE);
    plan.garbage = garbage->items;
    plan.n_garbage = garbage->count;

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

/* Whoever made the directory, a script or a run that was then killed, may not have synced the way
 * to it. An ancestor that we cannot read or sync is not one that was just made. */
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

static stw_status *publish(const layout *paths, const stw_save *save) {
    stw_path prefix;
    STW_TRY(stw_path_format(&prefix, "%s/%s", paths->directory, save->name));
    STW_TRY(stw_checkpoint_remove(paths->directory, save->name));
    STW_TRY(stw_checkpoint_transfer(paths->staging.text, STAGED_NAME, STW_PART_REST, prefix.text,
                                    stw_fs_rename));
    STW_TRY(stw_fs_sync(paths->directory));
    STW_TRY(rename_durably(paths, &paths->index, save->name, ".index"));
    return save->state_file ? rename_durably(paths, &paths->state, save->state_file, "") : NULL;
}

/* ---- The whole ---- */

static stw_status *commit_staged(const layout *paths, const stw_save *save,
                                 const stw_bundle *staged, stw_retention_plan *retention) {
    bool repeats = false;
    STW_TRY(is_repeat(save, staged, &retention->newest, &repeats));
    if (!repeats && !save->allow_nan)
        STW_TRY(refuse_new_nan(save, staged, retention->newest.bundle));
    if (save->before_commit) STW_TRY(save->before_commit(save->user));
    if (repeats) return NULL;
    STW_TRY(stage_the_rest(paths, save, staged, retention));

    bool replaces = false;
    STW_TRY(stw_checkpoint_exists(paths->directory, save->name, &replaces));
    /* Were it published but never listed, retention would not know of it. */
    if (!replaces && save->state_file) STW_TRY(stw_names_add(&retention->evicted, save->name));
    STW_TRY(record_plan(paths, save, &retention->evicted));
    if (!retention->newest.bundle) STW_TRY(sync_ancestors(paths->directory));
    if (replaces) STW_TRY(set_previous_aside(paths->directory, save->name));
    return publish(paths, save);
}

stw_status *stw_commit(const char *directory, const stw_save *save) {
    layout paths;
    STW_TRY(lay_out(directory, &paths));
    STW_TRY(settle(&paths, false));

    stw_bundle *staged = NULL;
    stw_retention_plan retention = {0};
    stw_status *status = stw_fs_make_directory(paths.staging.text);
    if (!status) status = save->write(save->user, paths.prefix.text);
    if (!status) status = stw_bundle_open(paths.prefix.text, &staged);
    if (!status) status = stw_retention_plan_make(directory, save, &retention);
    if (!status) status = commit_staged(&paths, save, staged, &retention);
    stw_retention_plan_free(&retention);
    stw_bundle_close(staged);

    /* The next save or start settles again, so this failure loses nothing. */
    stw_status_warn(stw_status_annotate(settle(&paths, !status), "cleaning up after a save"));
    return status;
}
