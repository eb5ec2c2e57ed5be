#include "checkpoint/owner.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MARKER ".steward-owner-"

static stw_status *make_marker(stw_owner *self) {
    uint64_t id;
    STW_TRY(stw_fs_unique_number(&id));
    (void)snprintf(self->id, sizeof self->id, "%016" PRIx64, id);
    STW_TRY(stw_path_format(&self->marker, "%s/" MARKER "%s", self->directory.text, self->id));
    STW_TRY(stw_path_format(&self->guarded, "%s/..", self->marker.text));
    return stw_fs_make_directory(self->marker.text);
}

/* Of two launches that do this at once, the first to remove the other's marker wins. */
static stw_status *remove_other_markers(const stw_owner *self) {
    stw_names names = {0};
    stw_status *status = stw_fs_list(self->guarded.text, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        const char *name = names.items[i];
        if (strncmp(name, MARKER, strlen(MARKER)) != 0 || strstr(name, self->id)) continue;
        stw_path path;
        status = stw_path_format(&path, "%s/%s", self->guarded.text, name);
        if (!status) status = stw_fs_remove_tree(path.text);
    }
    stw_names_free(&names);
    return status;
}

stw_status *stw_owner_acquire(stw_owner *self, const char *directory, bool refuses_if_live) {
    STW_TRY(stw_path_absolute(directory, &self->directory));
    stw_path lock_file;
    STW_TRY(stw_path_format(&lock_file, "%s/" STW_LOCK_FILE, self->directory.text));
    bool was_claimed = false, excludes;
    if (refuses_if_live) STW_TRY(stw_fs_exists(lock_file.text, &was_claimed));
    STW_TRY(stw_lock_acquire(self->directory.text, &self->lock, &excludes));
    if (was_claimed && !excludes)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "'%s' may have a live run, and its file system has no locks to "
                                 "tell: if it has none, delete '%s'",
                                 self->directory.text, lock_file.text);
    STW_TRY(make_marker(self));
    return stw_owner_confirm(self, remove_other_markers(self));
}

static stw_status *remove_files(const stw_owner *self) {
    stw_path lock_file;
    STW_TRY(stw_path_format(&lock_file, "%s/" STW_LOCK_FILE, self->guarded.text));
    /* The path leads through our marker, so this cannot remove a later launch's lock file. */
    stw_status *status = stw_fs_remove(lock_file.text);
    return stw_status_first(status, stw_fs_remove_directory(self->marker.text));
}

void stw_owner_release(stw_owner *self) {
    if (self->guarded.text[0]) stw_status_warn(remove_files(self));
    stw_lock_release(self->lock);
}

stw_status *stw_owner_confirm(const stw_owner *self, stw_status *outcome) {
    bool is_ours = true;
    stw_status *doubt = stw_fs_exists(self->marker.text, &is_ours);
    if (doubt || is_ours) {
        stw_status_omit(outcome, self->guarded.text + strlen(self->directory.text));
        return stw_status_first(outcome, doubt);
    }
    stw_status_free(outcome);
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "another launch has taken '%s' over, or it was deleted or moved, so "
                             "this one stops and writes nothing there",
                             self->directory.text);
}
