#include "checkpoint/run_directory.h"

#include <pthread.h>
#include <stdlib.h>

#include "checkpoint/commit.h"
#include "checkpoint/lock.h"

struct stw_run_directory {
    stw_path path;
    stw_lock *lock;
    atomic_bool keeps_all;
    /* A flag rather than a held mutex, since one thread takes a turn and another ends it. */
    bool is_busy;
    pthread_mutex_t mutex;
    pthread_cond_t idle;
};

stw_status *stw_run_directory_open(const char *path, stw_run_directory **out) {
    *out = NULL;
    stw_run_directory *directory = malloc(sizeof *directory);
    if (!directory) return stw_out_of_memory();
    *directory =
        (stw_run_directory){.mutex = PTHREAD_MUTEX_INITIALIZER, .idle = PTHREAD_COND_INITIALIZER};
    stw_status *status = stw_path_absolute(path, &directory->path);
    if (!status) status = stw_lock_acquire(directory->path.text, &directory->lock);
    if (!status) status = stw_commit_settle(directory->path.text);
    if (status)
        stw_run_directory_close(directory);
    else
        *out = directory;
    return status;
}

void stw_run_directory_close(stw_run_directory *directory) {
    if (directory) stw_lock_release(directory->lock);
    free(directory);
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

static stw_status *end_turn(stw_run_directory *directory, stw_status *outcome) {
    pthread_mutex_lock(&directory->mutex);
    directory->is_busy = false;
    pthread_cond_signal(&directory->idle);
    pthread_mutex_unlock(&directory->mutex);
    return outcome;
}

stw_status *stw_run_directory_save_in_turn(stw_run_directory *directory, const stw_save *save) {
    stw_commit *commit;
    stw_status *status = stw_commit_begin(directory->path.text, save, &commit);
    if (!status) status = stw_commit_write_shard(commit);
    if (!status) status = stw_commit_publish(commit);
    status = end_turn(directory, stw_commit_end(commit, status));
    return stw_status_annotate(status, "cannot save '%s/%s'", directory->path.text, save->name);
}

stw_status *stw_run_directory_save(stw_run_directory *directory, const stw_save *save) {
    stw_run_directory_take_turn(directory);
    return stw_run_directory_save_in_turn(directory, save);
}

stw_status *stw_run_directory_restore(stw_run_directory *directory, stw_search search,
                                      bool *out_found) {
    search.repairs = true;
    search.keeps_all = directory->keeps_all;
    stw_run_directory_take_turn(directory);
    stw_status *status = stw_commit_settle(directory->path.text);
    if (!status) status = stw_restore_newest(directory->path.text, search, out_found);
    return end_turn(directory, status);
}
