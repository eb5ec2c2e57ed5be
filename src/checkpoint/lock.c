#include "checkpoint/lock.h"

#include <fcntl.h>

#include "base/path.h"

/* A holder removes the file before it lets go, so a lock won on a removed file is worth nothing. */
static stw_status *is_still_in_place(const stw_file *file, bool *out) {
    struct stat opened;
    struct stat named = {0};
    STW_TRY(stw_file_stat(file, &opened));
    STW_TRY(
        stw_status_ignore(stw_fs_stat(stw_file_path(file), &named), STW_CODE_BIT(STW_NOT_FOUND)));
    *out = opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
    return NULL;
}

static stw_status *try_lock(const char *directory, stw_file *file, bool *out_held) {
    bool locked;
    STW_TRY(stw_file_try_lock(file, &locked));
    if (locked) return is_still_in_place(file, out_held);
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the run directory '%s' is locked by another run: stop that one, or "
                             "use another directory",
                             directory);
}

/* A file rather than the directory itself, because NFS locks only what is open for writing. */
stw_status *stw_lock_acquire(const char *directory, stw_file **out) {
    *out = NULL;
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/" STW_LOCK_FILE, directory));
    while (!*out) {
        stw_file *file;
        STW_TRY(stw_file_open(path.text, O_RDWR | O_CREAT, &file));
        bool held = false;
        stw_status *status = try_lock(directory, file, &held);
        if (held)
            *out = file;
        else
            STW_TRY(stw_file_close(file, status));
    }
    return NULL;
}

void stw_lock_release(stw_file *lock) {
    if (lock) stw_status_warn(stw_file_close(lock, stw_fs_remove(stw_file_path(lock))));
}
