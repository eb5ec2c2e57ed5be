#include "checkpoint/rewind.h"

#include <inttypes.h>

#include <steward/event_reader.h>

#include "base/log.h"
#include "checkpoint/commit.h"
#include "checkpoint/files.h"
#include "checkpoint/recovery.h"
#include "remote/download.h"
#include "remote/uploader.h"

stw_status *stw_rewind_to(const stw_owner *owner, const char *name) {
    stw_commit *commit;
    const stw_save save = {.name = name, .state_file = STW_STATE_FILE};
    stw_status *status = stw_commit_begin(owner, &save, &commit);
    if (!status) status = stw_commit_rewind(commit);
    return stw_owner_confirm(owner, stw_commit_end(commit, status));
}

/* ---- The checkpoint ---- */

/* Fails if the checkpoint of `step` is damaged, or if any has an I/O error: that one may be the
 * target, or may hold the list of the best. */
static stw_status *check_readable(const stw_checkpoint_list *list, int64_t step) {
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++) {
        bool is_meant = stw_checkpoint_name_step(stw_path_base(info->prefix)) == step;
        if (info->damage && (is_meant || !stw_status_in(info->damage, STW_DAMAGE_CODES)))
            return stw_status_clone(info->damage);
    }
    return NULL;
}

/* The intact checkpoint with the lowest step that is at least `step`, or NULL. */
static const stw_checkpoint_info *first_from(const stw_checkpoint_list *list, int64_t step) {
    const stw_checkpoint_info *first = NULL, *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        if (!info->damage && info->step >= step && (!first || info->step < first->step))
            first = info;
    return first;
}

static stw_line name_steps(const stw_checkpoint_list *list) {
    enum { MOST_NAMED = 20 };
    stw_line steps = {""};
    const stw_checkpoint_info *info = first_from(list, 0);
    for (int i = 0; info && i < MOST_NAMED; i++) {
        stw_line_append(&steps, "%s%" PRId64, i ? ", " : "", info->step);
        info = info->step < INT64_MAX ? first_from(list, info->step + 1) : NULL;
    }
    if (info) stw_line_append(&steps, " and others");
    return steps;
}

static stw_status *find_target(const stw_checkpoint_list *list, int64_t step,
                               const stw_checkpoint_info **out) {
    *out = step == STW_BEST_STEP ? stw_checkpoint_list_best(list) : first_from(list, step);
    if (*out && (step == STW_BEST_STEP || (step >= 0 && (*out)->step == step))) return NULL;
    stw_line steps = name_steps(list);
    if (!*steps.text) return stw_status_format(STW_NOT_FOUND, "it has no checkpoint");
    if (step == STW_BEST_STEP)
        return stw_status_format(STW_NOT_FOUND, "none of its checkpoints is ranked; it has %s",
                                 steps.text);
    return stw_status_format(STW_NOT_FOUND, "it has no checkpoint of step %" PRId64 ", but of %s",
                             step, steps.text);
}

static stw_status *verify(const char *prefix) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    stw_status *status = stw_bundle_verify(bundle, NULL);
    stw_bundle_close(bundle);
    return status;
}

/* ---- The curves ---- */

static stw_status *log_restart(const char *directory, const stw_names *files, int64_t step) {
    bool has_events = false;
    for (size_t i = 0; i < files->count; i++) has_events |= stw_is_event_file(files->items[i]);
    if (!has_events) return NULL;
    stw_event_writer *writer;
    STW_TRY(stw_event_writer_create(directory, NULL, &writer));
    stw_status *status = stw_event_writer_session_log(writer, STW_SESSION_START, NULL, step + 1);
    return stw_status_first(status, stw_event_writer_finish(writer));
}

/* Logs a restart, so that TensorBoard hides the events after `step`, also in the evaluations'
 * folders. A kill before this loses nothing, since each launch logs a restart too.
 * NOLINTNEXTLINE(misc-no-recursion): one level */
static stw_status *cut_curves(const char *directory, int64_t step, bool with_folders) {
    stw_names files = {0};
    stw_status *status = stw_fs_list(directory, &files);
    if (!status) status = log_restart(directory, &files, step);
    for (size_t i = 0; !status && with_folders && i < files.count; i++) {
        stw_path path;
        struct stat about = {0};
        status = stw_path_format(&path, "%s/%s", directory, files.items[i]);
        if (!status) stw_status_free(stw_fs_stat(path.text, &about));
        if (S_ISDIR(about.st_mode)) status = cut_curves(path.text, step, false);
    }
    stw_names_free(&files);
    return status;
}

/* ---- The rewind ---- */

static stw_status *rewind_to(const stw_owner *owner, const stw_checkpoint_info *target) {
    STW_TRY(verify(target->prefix));
    stw_path finished;
    STW_TRY(stw_path_format(&finished, "%s/" STW_FINISHED_FILE, owner->guarded.text));
    STW_TRY(stw_fs_remove(finished.text));
    STW_TRY(stw_rewind_to(owner, stw_path_base(target->prefix)));
    return cut_curves(owner->directory.text, target->step, true);
}

static stw_status *find_and_rewind(const stw_owner *owner, int64_t step, int64_t *out_step) {
    STW_TRY(stw_recover_all(owner));
    STW_TRY(stw_download_unpack(owner->guarded.text));
    stw_checkpoint_list *list;
    STW_TRY(stw_checkpoint_list_read(owner->directory.text, &list));
    const stw_checkpoint_info *target;
    stw_status *status = check_readable(list, step);
    if (!status) status = find_target(list, step, &target);
    if (!status) status = rewind_to(owner, target);
    if (!status && out_step) *out_step = target->step;
    stw_checkpoint_list_destroy(list);
    return status;
}

static stw_status *rewind_local(const char *directory, int64_t step, int64_t *out_step) {
    stw_owner owner = {0};
    stw_status *status = stw_fs_stat(directory, &(struct stat){0});
    if (!status) status = stw_owner_acquire(&owner, directory, true);
    if (!status) status = find_and_rewind(&owner, step, out_step);
    stw_owner_release(&owner);
    return status;
}

/* Checks the step before the run is taken over, so that a mistyped step does not stop a live
 * run. */
static stw_status *check_target(const char *url, int64_t step) {
    stw_checkpoint_list *list;
    STW_TRY(stw_checkpoint_list_read(url, &list));
    stw_status *status = check_readable(list, step);
    if (!status) status = find_target(list, step, &(const stw_checkpoint_info *){NULL});
    stw_checkpoint_list_destroy(list);
    return status;
}

/* A store cannot tell a live run from a killed one, so this takes the run over like a launch. */
static stw_status *rewind_remote(const char *url, int64_t step, int64_t *out_step) {
    stw_uploader *uploader;
    STW_TRY(check_target(url, step));
    STW_TRY(stw_uploader_open(url, &uploader));
    stw_status *status =
        rewind_local(stw_uploader_mirror(uploader)->cache.run.text, step, out_step);
    if (!status) status = stw_uploader_submit(uploader);
    if (!status) status = stw_uploader_flush(uploader, NULL, NULL);
    stw_uploader_close(uploader);
    return status;
}

stw_status *stw_run_rewind(const char *directory, int64_t step, int64_t *out_step) {
    STW_TRY(stw_path_check_given(directory));
    stw_status *status = stw_path_is_url(directory) ? rewind_remote(directory, step, out_step)
                                                    : rewind_local(directory, step, out_step);
    return stw_status_annotate(status, "cannot rewind '%s'", directory);
}
