#include "checkpoint/run_directory.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/clock.h"
#include "checkpoint/commit.h"
#include "checkpoint/files.h"
#include "checkpoint/mend.h"
#include "checkpoint/recovery.h"
#include "checkpoint/rewind.h"
#include "checkpoint/room.h"
#include "remote/download.h"

struct stw_run_directory {
    stw_owner owner;
    stw_uploader *uploader; /* NULL for a local directory; otherwise `owner` owns its cache */
    stw_status *unwritable; /* why it could not be locked, or NULL */
    atomic_bool keeps_all;
    bool has_warned_of_room;
    bool has_logged_room_advice;
    /* A flag rather than a held mutex, since one thread takes a turn and another ends it. */
    bool is_busy;
    pthread_mutex_t mutex;
    pthread_cond_t idle;
};

/* ---- Life ---- */

/* Even an empty file or directory takes room, so this waits a little for a full disk. */
static stw_status *take_over(stw_run_directory *self, const char *path) {
    const double wait_secs = 10;
    for (double deadline = stw_now() + wait_secs;; stw_sleep(0.1)) {
        stw_status *status = stw_owner_acquire(&self->owner, path, false);
        if (stw_status_code(status) == STW_PERMISSION_DENIED) {
            self->unwritable = status;
            return stw_path_format(&self->owner.marker, "%s/.steward-owner", path); /* never made */
        }
        if (!stw_is_disk_full(status) || stw_now() >= deadline)
            return status ? status : stw_recover_all(&self->owner);
        stw_status_free(status);
        stw_owner_release(&self->owner);
        self->owner = (stw_owner){0};
    }
}

static stw_status *open_path(stw_run_directory *self, const char *path) {
    if (stw_path_is_url(path)) STW_TRY(stw_uploader_open(path, &self->uploader));
    STW_TRY(take_over(self,
                      self->uploader ? stw_uploader_mirror(self->uploader)->cache.run.text : path));
    if (self->unwritable) return NULL;
    return stw_owner_confirm(&self->owner, stw_download_unpack(self->owner.guarded.text));
}

stw_status *stw_run_directory_open(const char *path, stw_run_directory **out) {
    *out = NULL;
    stw_run_directory *directory = malloc(sizeof *directory);
    if (!directory) return stw_out_of_memory();
    *directory =
        (stw_run_directory){.mutex = PTHREAD_MUTEX_INITIALIZER, .idle = PTHREAD_COND_INITIALIZER};
    stw_status *status = open_path(directory, path);
    if (status)
        stw_run_directory_close(directory);
    else
        *out = directory;
    return status;
}

void stw_run_directory_close(stw_run_directory *directory) {
    if (!directory) return;
    if (directory->uploader) stw_status_warn(stw_uploader_submit(directory->uploader));
    stw_owner_release(&directory->owner);
    stw_uploader_close(directory->uploader);
    stw_status_free(directory->unwritable);
    free(directory);
}

stw_status *stw_run_directory_check_writable(const stw_run_directory *directory) {
    return stw_status_clone(directory->unwritable);
}

const char *stw_run_directory_path(const stw_run_directory *directory) {
    return directory->owner.directory.text;
}

stw_uploader *stw_run_directory_uploader(const stw_run_directory *directory) {
    return directory ? directory->uploader : NULL;
}

const char *stw_run_directory_marker(const stw_run_directory *directory) {
    return directory->owner.marker.text;
}

void stw_run_directory_set_keeps_all(stw_run_directory *directory, bool keeps_all) {
    directory->keeps_all = keeps_all;
}

void stw_run_directory_take_turn(stw_run_directory *directory) {
    pthread_mutex_lock(&directory->mutex);
    while (directory->is_busy) pthread_cond_wait(&directory->idle, &directory->mutex);
    directory->is_busy = true;
    pthread_mutex_unlock(&directory->mutex);
}

/* Submits an upload whatever the `outcome`, since even a change that failed may have done part of
 * its work. */
static stw_status *end_turn(stw_run_directory *directory, stw_status *outcome) {
    if (directory->uploader)
        outcome = stw_status_first(outcome, stw_uploader_submit(directory->uploader));
    pthread_mutex_lock(&directory->mutex);
    directory->is_busy = false;
    pthread_cond_signal(&directory->idle);
    pthread_mutex_unlock(&directory->mutex);
    return outcome;
}

/* ---- Saving ---- */

static stw_status *commit(const stw_run_directory *self, const stw_save *save) {
    /* A finished run on a read-only disk has no need of an amendment. */
    if (self->unwritable) return save->capture ? stw_status_clone(self->unwritable) : NULL;
    stw_commit *commit;
    stw_status *status = stw_commit_begin(&self->owner, save, &commit);
    if (!status) status = stw_commit_write_shard(commit);
    if (!status) status = stw_commit_publish(commit);
    return stw_owner_confirm(&self->owner, stw_commit_end(commit, status));
}

static stw_status *prune(const stw_run_directory *self, stw_retention retention) {
    const stw_save save = {.only_prunes = true,
                           .metric_value = NAN,
                           .state_file = STW_STATE_FILE,
                           .retention = retention};
    return commit(self, &save);
}

/* Returns whether it deleted a checkpoint. Its own errors are dropped, since the save's error is
 * the one to report. */
static bool make_room(const stw_run_directory *self, const stw_save *save, bool has_refused,
                      int *keep) {
    if (self->uploader) return false; /* older checkpoints take no room in a cache */
    stw_retention fewer = save->retention;
    fewer.is_by_age = false;
    stw_status *status =
        stw_choose_keep_for_full_disk(self->owner.directory.text, save, has_refused, &fewer.keep);
    bool is_fewer = fewer.keep > 0 && fewer.keep < *keep;
    if (!status && is_fewer) status = prune(self, fewer);
    bool has_pruned = !status && is_fewer;
    stw_status_free(status);
    if (has_pruned) *keep = fewer.keep;
    return has_pruned;
}

static void log_room_advice(stw_run_directory *self) {
    if (self->has_logged_room_advice || self->uploader) return;
    self->has_logged_room_advice = true;
    stw_log(STW_LOG_INFO,
            "a save needs room beside the newest two checkpoints and the best; to need less, keep "
            "1, and delete any abandoned-N or damaged-N in '%s'",
            self->owner.directory.text);
}

static void warn_of_fewer(stw_run_directory *self, int keep) {
    if (keep == INT_MAX || self->has_warned_of_room) return;
    self->has_warned_of_room = true;
    stw_log(STW_LOG_WARNING,
            "the disk is too full for all the checkpoints that '%s' is to keep, so the oldest go "
            "sooner",
            self->owner.directory.text);
}

void stw_run_directory_make_room(stw_run_directory *directory, const stw_save *save) {
    int keep = INT_MAX;
    stw_run_directory_take_turn(directory);
    while (make_room(directory, save, false, &keep)) {}
    warn_of_fewer(directory, keep);
    stw_status_free(end_turn(directory, NULL));
}

/* This checkpoint replaces any that still waits for its upload. It does not if a rollback may need
 * the older one, since the network's speed would then decide the run's result. */
static stw_status *commit_for_upload(const stw_run_directory *self, stw_save save) {
    STW_TRY(stw_uploader_check(self->uploader));
    if (save.capture && save.name[0] == '.')
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "in object storage, a name cannot start with a dot");
    if (save.state_file && strcmp(save.state_file, STW_STATE_FILE) != 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "in object storage, the state file is called '" STW_STATE_FILE
                                 "'");
    stw_names waiting = {0};
    bool skips = save.capture && save.retention.may_make_room && !save.retention.may_go_back;
    stw_status *status = skips ? stw_uploader_list_waiting(self->uploader, &waiting) : NULL;
    save.retention.skipped = &waiting;
    if (!status) status = commit(self, &save);
    stw_names_free(&waiting);
    return status;
}

stw_status *stw_run_directory_save_in_turn(stw_run_directory *directory, const stw_save *save) {
    int keep = INT_MAX;
    while (!save->merge && make_room(directory, save, false, &keep)) {}
    stw_status *status =
        directory->uploader ? commit_for_upload(directory, *save) : commit(directory, save);
    while (stw_is_disk_full(status) && make_room(directory, save, true, &keep)) {
        stw_status_free(status);
        status = commit(directory, save);
    }
    warn_of_fewer(directory, keep);
    if (stw_is_disk_full(status)) log_room_advice(directory);
    return stw_status_annotate(end_turn(directory, status), "cannot save '%s/%s'",
                               directory->owner.directory.text, save->name);
}

stw_status *stw_run_directory_save(stw_run_directory *directory, const stw_save *save) {
    stw_run_directory_take_turn(directory);
    return stw_run_directory_save_in_turn(directory, save);
}

stw_status *stw_run_directory_prune(stw_run_directory *directory, const stw_retention *retention) {
    stw_run_directory_take_turn(directory);
    return end_turn(directory, prune(directory, *retention));
}

stw_status *stw_run_directory_mend(stw_run_directory *directory, stw_state *state,
                                   bool verifies_first) {
    stw_run_directory_take_turn(directory);
    if (directory->unwritable) state->frozen_shard.is_damaged = false;
    const stw_owner *owner = &directory->owner;
    return end_turn(directory,
                    directory->unwritable
                        ? NULL
                        : stw_owner_confirm(owner, stw_mend_frozen(owner, state, verifies_first)));
}

/* ---- Restoring ---- */

static stw_status *restore(const stw_run_directory *self, stw_search search, bool *out_found) {
    const stw_owner *owner = &self->owner;
    if (self->unwritable) return stw_restore_newest(owner->directory.text, NULL, search, out_found);
    STW_TRY(stw_recover_all(owner));
    stw_path older = {""};
    if (search.before_step > 0) STW_TRY(stw_restore_older(owner->directory.text, search, &older));
    *out_found = older.text[0] != '\0';
    if (*out_found) return stw_rewind_to(owner, older.text);
    return stw_owner_confirm(owner,
                             stw_restore_newest(owner->directory.text, owner, search, out_found));
}

stw_status *stw_run_directory_restore(stw_run_directory *directory, stw_search search,
                                      bool *out_found) {
    search.keeps_all = directory->keeps_all;
    *out_found = false;
    stw_run_directory_take_turn(directory);
    return end_turn(directory, restore(directory, search, out_found));
}
