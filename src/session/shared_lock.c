#include "session/shared_lock.h"

#include "base/fs.h"
#include "session/engine.h"

typedef struct stw_shared_lock {
    dev_t device; /* with the inode, the same for every spelling of the path */
    ino_t inode;
    stw_run_directory *directory;
    size_t holders;
    bool has_chief;
} shared_lock;

static shared_lock *find(const stw_engine *engine, const struct stat *about) {
    for (size_t i = 0; i < engine->locks.count; i++) {
        shared_lock *lock = &engine->locks.items[i];
        if (lock->device == about->st_dev && lock->inode == about->st_ino) return lock;
    }
    return NULL;
}

static stw_status *hold(stw_engine *engine, const char *path, const struct stat *about,
                        stw_claim claim, stw_run_directory **out) {
    shared_lock *lock = find(engine, about);
    if (!lock && claim == STW_CLAIM_IF_HELD) return NULL;
    if (lock && lock->has_chief && claim == STW_CLAIM_CHIEF)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the run directory '%s' is locked by another run in this "
                                 "process: close that one first",
                                 path);
    if (!lock) {
        STW_TRY(STW_RESERVE(&engine->locks, 1));
        lock = &engine->locks.items[engine->locks.count];
        *lock = (shared_lock){.device = about->st_dev, .inode = about->st_ino};
        STW_TRY(stw_run_directory_open(path, &lock->directory));
        engine->locks.count++;
    }
    lock->holders++;
    lock->has_chief |= claim == STW_CLAIM_CHIEF;
    *out = lock->directory;
    return NULL;
}

stw_status *stw_engine_lock(stw_engine *engine, const char *path, stw_claim claim,
                            stw_run_directory **out) {
    *out = NULL;
    STW_TRY(stw_path_check_local(path));
    if (claim >= STW_CLAIM_CREATE)
        STW_TRY(stw_status_annotate(stw_fs_make_directories(path),
                                    "cannot use '%s' as a run directory", path));
    struct stat about;
    stw_status *status = stw_fs_stat(path, &about);
    if (status && claim == STW_CLAIM_IF_HELD)
        return stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND));
    if (status) return status;

    pthread_mutex_lock(&engine->mutex);
    status = hold(engine, path, &about, claim, out);
    pthread_mutex_unlock(&engine->mutex);
    return status;
}

void stw_engine_unlock(stw_engine *engine, stw_run_directory *directory, stw_claim claim) {
    pthread_mutex_lock(&engine->mutex);
    for (size_t i = 0; i < engine->locks.count; i++) {
        shared_lock *lock = &engine->locks.items[i];
        if (lock->directory != directory) continue;
        if (claim == STW_CLAIM_CHIEF) lock->has_chief = false;
        if (--lock->holders == 0) {
            stw_run_directory_close(directory);
            *lock = engine->locks.items[--engine->locks.count];
        }
        break;
    }
    pthread_mutex_unlock(&engine->mutex);
}
