#include "checkpoint/run_directory.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "checkpoint/commit.h"
#include "checkpoint/lock.h"

struct stw_run_directory {
    stw_path path;
    stw_lock *lock;
    /* A flag rather than a held mutex, since one thread takes a turn and another ends it. */
    bool is_busy;
    pthread_mutex_t mutex;
    pthread_cond_t idle;
};

struct stw_background_save {
    stw_run_directory *directory;
    const stw_save *save;
    pthread_t thread;
    stw_status *result;
    double secs;
    atomic_bool is_done;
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

static void take_turn(stw_run_directory *directory) {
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

static stw_status *commit(const stw_run_directory *directory, const stw_save *save) {
    return stw_status_annotate(stw_commit(directory->path.text, save), "cannot save '%s/%s'",
                               directory->path.text, save->name);
}

stw_status *stw_run_directory_save(stw_run_directory *directory, const stw_save *save) {
    take_turn(directory);
    return end_turn(directory, commit(directory, save));
}

stw_status *stw_run_directory_restore(stw_run_directory *directory, stw_load_fn *load, void *user,
                                      bool *out_found) {
    take_turn(directory);
    stw_status *status = stw_commit_settle(directory->path.text);
    if (!status) status = stw_restore_newest(directory->path.text, true, load, user, out_found);
    return end_turn(directory, status);
}

static void *save_in_background(void *argument) {
    stw_background_save *job = argument;
    double start = stw_now();
    job->result = end_turn(job->directory, commit(job->directory, job->save));
    job->secs = stw_now() - start;
    job->is_done = true;
    return NULL;
}

stw_status *stw_run_directory_start_save(stw_run_directory *directory, const stw_save *save,
                                         stw_background_save **out) {
    *out = NULL;
    stw_background_save *job = calloc(1, sizeof *job);
    if (!job) return stw_out_of_memory();
    job->directory = directory;
    job->save = save;
    take_turn(directory);
    stw_status *status = stw_thread_spawn_aside(save_in_background, job, &job->thread);
    if (status) {
        free(job);
        return end_turn(directory, status);
    }
    *out = job;
    return NULL;
}

bool stw_background_save_is_done(const stw_background_save *job) {
    return job->is_done;
}

stw_status *stw_background_save_finish(stw_background_save *job, double *out_secs) {
    pthread_join(job->thread, NULL);
    *out_secs = job->secs;
    stw_status *result = job->result;
    free(job);
    return result;
}
