#include "checkpoint/lock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/path.h"

struct stw_lock {
    stw_file *file; /* NULL in a forked child */
    LIST_ENTRY(stw_lock) link;
};

/* ---- Forks ---- */

/* A child's copy of the descriptor would hold the lock too, so a data loader's worker that outlived
 * a killed run would keep the next run out. */
static LIST_HEAD(, stw_lock) locks;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void freeze_locks(void) {
    pthread_mutex_lock(&mutex);
}

static void thaw_locks(void) {
    pthread_mutex_unlock(&mutex);
}

static void disown_locks(void) {
    for (stw_lock *lock = LIST_FIRST(&locks); lock; lock = LIST_NEXT(lock, link)) {
        stw_status_free(stw_file_close(lock->file, NULL));
        lock->file = NULL;
    }
    thaw_locks();
}

static stw_status *watch_forks(void) {
    static bool is_watching;
    if (!is_watching) is_watching = pthread_atfork(freeze_locks, thaw_locks, disown_locks) == 0;
    return is_watching ? NULL : stw_out_of_memory();
}

/* ---- Locking ---- */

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
static stw_status *open_locked(const char *directory, stw_file **out) {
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

stw_status *stw_lock_acquire(const char *directory, stw_lock **out) {
    *out = NULL;
    stw_lock *lock = calloc(1, sizeof *lock);
    if (!lock) return stw_out_of_memory();
    freeze_locks();
    stw_status *status = watch_forks();
    if (!status) status = open_locked(directory, &lock->file);
    if (!status) LIST_INSERT_HEAD(&locks, lock, link);
    thaw_locks();
    if (status)
        free(lock);
    else
        *out = lock;
    return status;
}

void stw_lock_release(stw_lock *lock) {
    if (!lock) return;
    stw_status *status = lock->file ? stw_fs_remove(stw_file_path(lock->file)) : NULL;
    freeze_locks();
    LIST_REMOVE(lock, link);
    status = stw_file_close(lock->file, status);
    thaw_locks();
    stw_status_warn(status);
    free(lock);
}
