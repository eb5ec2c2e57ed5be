#include "base/lock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/path.h"

/* A killed process keeps its lock while the kernel frees its memory and ends its writes. */
static const double holder_wait_secs = 10;

struct stw_lock {
    stw_file *file; /* NULL in a forked child */
    struct stat about;
    LIST_ENTRY(stw_lock) link;
};

/* ---- Forks ---- */

/* A child's copy of the descriptor would hold the lock too, so a data loader's worker that outlived
 * a killed run would keep the next run out. */
static LIST_HEAD(, stw_lock) locks;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void enter_lock_list(void) {
    pthread_mutex_lock(&mutex);
}

static void leave_lock_list(void) {
    pthread_mutex_unlock(&mutex);
}

static void close_locks_in_child(void) {
    for (stw_lock *lock = LIST_FIRST(&locks); lock; lock = LIST_NEXT(lock, link)) {
        stw_status_free(stw_file_close(lock->file, NULL));
        lock->file = NULL;
    }
    leave_lock_list();
}

static stw_status *watch_forks(void) {
    static bool is_watching;
    if (!is_watching)
        is_watching = pthread_atfork(enter_lock_list, leave_lock_list, close_locks_in_child) == 0;
    return is_watching ? NULL : stw_out_of_memory();
}

/* ---- Locking ---- */

typedef enum { HELD, NO_LOCKS, BUSY, BUSY_HERE, GONE } lock_result;

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A holder removes the file before it unlocks, so a lock on a file that has been removed excludes
 * nobody. That case is GONE. */
static stw_status *try_lock(stw_lock *lock, const char *path, lock_result *out) {
    STW_TRY(stw_file_stat(lock->file, &lock->about));
    bool is_locked;
    stw_status *status = stw_file_try_lock(lock->file, &is_locked);
    *out = status ? NO_LOCKS : BUSY;
    if (status) return stw_status_ignore(status, STW_CODE_BIT(STW_UNIMPLEMENTED));
    for (const stw_lock *other = LIST_FIRST(&locks); other; other = LIST_NEXT(other, link))
        if (other->file && is_same_file(&other->about, &lock->about)) *out = BUSY_HERE;
    if (!is_locked) return NULL;
    struct stat named = {0};
    STW_TRY(stw_status_ignore(stw_fs_stat(path, &named), STW_CODE_BIT(STW_NOT_FOUND)));
    *out = is_same_file(&lock->about, &named) ? HELD : GONE;
    return NULL;
}

/* Locks a file rather than the directory itself, because NFS locks only what is open for
 * writing. */
static stw_status *open_and_lock(stw_lock *lock, const char *path, lock_result *out) {
    enter_lock_list();
    stw_status *status = watch_forks();
    if (!status) status = stw_file_open(path, O_RDWR | O_CREAT, &lock->file);
    if (!status) status = try_lock(lock, path, out);
    if (!status && *out <= NO_LOCKS) {
        LIST_INSERT_HEAD(&locks, lock, link);
    } else {
        status = stw_file_close(lock->file, status);
        lock->file = NULL;
    }
    leave_lock_list();
    return status;
}

static stw_status *wait_for_lock(stw_lock *lock, const char *directory, double wait_secs,
                                 bool logs_wait, lock_result *out) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/" STW_LOCK_FILE, directory));
    for (double deadline = stw_now() + wait_secs;; logs_wait = false) {
        STW_TRY(open_and_lock(lock, path.text, out));
        if (*out == GONE) continue;
        if (*out != BUSY || stw_now() >= deadline) return NULL;
        if (logs_wait)
            stw_log(STW_LOG_INFO, "waiting up to %g s for another process to leave '%s'", wait_secs,
                    directory);
        stw_sleep(0.02);
    }
}

static stw_status *acquire(const char *directory, double wait_secs, bool logs_wait, stw_lock **out,
                           bool *out_excludes) {
    *out = NULL;
    stw_lock *lock = calloc(1, sizeof *lock);
    if (!lock) return stw_out_of_memory();
    lock_result result = GONE;
    stw_status *status = wait_for_lock(lock, directory, wait_secs, logs_wait, &result);
    *out_excludes = result == HELD;
    if (lock->file)
        *out = lock;
    else
        free(lock);
    return status;
}

stw_status *stw_lock_try(const char *directory, double wait_secs, stw_lock **out,
                         bool *out_excludes) {
    return acquire(directory, wait_secs, false, out, out_excludes);
}

stw_status *stw_lock_acquire(const char *directory, stw_lock **out, bool *out_excludes) {
    STW_TRY(acquire(directory, holder_wait_secs, true, out, out_excludes));
    if (*out) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the run directory '%s' is locked by another run: stop that one, or "
                             "use another directory",
                             directory);
}

void stw_lock_release(stw_lock *lock) {
    if (!lock) return;
    enter_lock_list();
    LIST_REMOVE(lock, link);
    stw_status *status = stw_file_close(lock->file, NULL);
    leave_lock_list();
    stw_status_warn(status);
    free(lock);
}
