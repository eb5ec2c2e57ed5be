/* Supervision for a hand-written training loop, with no TensorFlow.
 *
 *     stw_loop_options options = STW_LOOP_OPTIONS_INIT;
 *     options.logdir = "runs/a";
 *     options.last_step = 100000;
 *
 *     stw_loop *loop = stw_loop_create(&options);
 *     stw_loop_track(loop, "weights", STW_FLOAT32, weights, 2, (int64_t[]){784, 10});
 *     for (int64_t step; stw_loop_next(loop, &step);) stw_loop_loss(loop, train(weights, step));
 *     return stw_exit_status(stw_loop_finish(loop));
 *
 * The program registers ("tracks") the memory that its steps change. The loop saves that memory in
 * checkpoints between steps, and restores it when the program is started again. A "run" is the
 * whole of one training, over any number of launches, and lives in a run directory.
 *
 * Errors: most calls return nothing, because the loop remembers its first error. stw_loop_next()
 * then returns false, and stw_loop_finish() returns the error. Every call accepts the NULL that a
 * failed stw_loop_create() returns.
 *
 * Threads: only one thread at a time may use a loop. Every callback runs on that thread, except the
 * `on_hang` of stw_safety or stw_group and the `await_fence` of stw_device.
 *
 * Ownership: every call copies the names, shapes and logged values that it is given. "Until the
 * finish" means until stw_loop_finish() returns.
 *
 * Where a `name` may be a pattern, a final star matches any ending, as in "encoder_*". */
#ifndef STEWARD_LOOP_H
#define STEWARD_LOOP_H

#include <steward/device.h>
#include <steward/group.h>
#include <steward/hook.h>
#include <steward/safety.h>
#include <steward/saver.h>
#include <steward/state.h>

STW_BEGIN_DECLS

typedef struct stw_loop stw_loop;

typedef struct stw_loop_options {
    size_t struct_size;

    const char *logdir; /* the run directory or its URL; STW_NONE to save and log nothing */
    int64_t last_step;  /* by default, go on until stw_loop_stop() */

    int64_t save_steps;      /* steps between saves; 0 for never. Set this or `save_secs` */
    double save_secs;        /* 0 for never; by default 5 to 600, by how long a save takes */
    int keep;                /* how many checkpoints to keep; 0 for all */
    double keep_every_hours; /* also keep one checkpoint per such interval; 0 for none */
    /* A save copies the state and writes the copy in the background, if memory has room for the
     * copy and it needs at most this many bytes. Otherwise the loop waits for the write. 0 never
     * copies. */
    int64_t snapshot_limit;
    /* Promises that every step calls stw_loop_before_update(). A save can then copy the state while
     * the next step runs, up to that call. */
    bool marks_updates;

    /* A tag that the program gives to stw_loop_scalar(). Each value causes a checkpoint, and the
     * `keep_best` best of those are kept. If `patience` is set, that many values in a row without a
     * new best end the loop. */
    const char *best_metric;
    bool higher_is_better;
    int keep_best;
    int patience;

    int64_t summary_steps; /* log the loss every so many steps; 0 for never */
    double progress_secs;  /* seconds between progress lines in a log; 0 shows no progress */

    const stw_warm_start *warm_start; /* initial values, if there is nothing to resume */
    const stw_safety *safety;         /* retries, NaN, hangs and signals; NULL for the defaults */
    stw_hook *const *hooks;           /* optional; hooks read and write tracked state by its name */
    size_t hook_count;

    /* How long a step may continue after a stop signal. After that the loop logs a warning and
     * calls the `on_hang` of the safety options. */
    double stop_grace_secs;
    /* Promises that a step reports `best_metric` before it changes any tracked state. The value
     * then belongs to the state that the step began with. */
    bool evaluates_first;

    /* Optional, and copied. The processes that train together. All must create their loops with the
     * same options, and call stw_loop_next() and stw_loop_finish() collectively. */
    const stw_group *group;
} stw_loop_options;

#define STW_LOOP_OPTIONS_INIT                                                                      \
    STW_INIT(stw_loop_options, .last_step = STW_DEFAULT, .save_steps = STW_DEFAULT,                \
             .save_secs = STW_DEFAULT, .keep = 5, .snapshot_limit = STW_DEFAULT, .keep_best = 1,   \
             .summary_steps = 1, .progress_secs = 10, .stop_grace_secs = 120)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_loop_options_init(stw_loop_options *options, size_t size);

/* Locks the run directory, and returns a loop that the caller owns and must pass to
 * stw_loop_finish(). Borrows the hooks, and whatever the warm start and the safety options point
 * to, until the finish. Thread-safe. */
STW_API stw_loop *stw_loop_create(const stw_loop_options *options);

/* ---- State. Before the first step, track everything that a step changes. ---- */

/* Saves and restores the row-major array at `data`, which is borrowed until the finish. */
STW_API void stw_loop_track(stw_loop *loop, const char *name, stw_dtype dtype, void *data, int rank,
                            const int64_t *dims);

/* As stw_loop_track(), for an array that is equal on all ranks of the group. A checkpoint holds it
 * once, and any number of ranks can resume from it. State that is tracked as neither a replica nor
 * a shard is saved for each rank separately. */
STW_API void stw_loop_track_replica(stw_loop *loop, const char *name, stw_dtype dtype, void *data,
                                    int rank, const int64_t *dims);

/* As stw_loop_track(), for this rank's part of a tensor whose full shape is `whole_dims`. Along
 * each axis, the part has `dims` elements and starts at `offsets`. The ranks' parts must cover each
 * element exactly once. A part may be empty. */
STW_API void stw_loop_track_shard(stw_loop *loop, const char *name, stw_dtype dtype, void *data,
                                  int rank, const int64_t *whole_dims, const int64_t *offsets,
                                  const int64_t *dims);

/* As stw_loop_track(), for bytes that contain no pointers, such as a struct or the state of a
 * random number generator. */
STW_API void stw_loop_track_bytes(stw_loop *loop, const char *name, void *data, size_t size);

/* Declares that the `data` tracked as `name` is in the memory of `device`, such as a GPU, and that
 * only work on that device's queue changes it. `name` may be a pattern. Copies `device`. */
STW_API void stw_loop_set_device(stw_loop *loop, const char *name, const stw_device *device);

/* Copies a whole array of `size` bytes to or from `host`, and returns once the copy is complete. */
typedef stw_status *stw_copy_out_fn(void *user, void *host, size_t size);
typedef stw_status *stw_copy_in_fn(void *user, const void *host, size_t size);

/* As stw_loop_track(), for an array that only `copy_out` and `copy_in` can reach. The loop waits
 * for each copy. `user` is borrowed until the finish. */
STW_API void stw_loop_track_device(stw_loop *loop, const char *name, stw_dtype dtype, int rank,
                                   const int64_t *dims, stw_copy_out_fn *copy_out,
                                   stw_copy_in_fn *copy_in, void *user);

/* As stw_loop_track(), for an array whose address changes: the loop reads `*data` when a step ends.
 * The pointer variable is borrowed until the finish.
 *
 * If `*data` is NULL at this call, the program may allocate the array later with malloc(). A
 * restore then allocates the array, or frees it and sets `*data` to NULL, to match the checkpoint.
 * The program frees the array after the finish. */
STW_API void stw_loop_track_pointer(stw_loop *loop, const char *name, stw_dtype dtype, void **data,
                                    int rank, const int64_t *dims);

/* As stw_loop_track(), for an array whose length changes. It has `*count` elements at `*data`,
 * which is NULL or from malloc(). The three variables are borrowed until the finish, and the
 * program frees the array after that.
 *
 * If a restore needs more than `*capacity` elements, it calls realloc() and updates the variables.
 * If `capacity` is NULL, `*count` serves as the capacity. */
STW_API void stw_loop_track_resizable(stw_loop *loop, const char *name, stw_dtype dtype,
                                      void **data, size_t *count, size_t *capacity);

/* Tracks a collection: a set of arrays, named with `prefix`, that may appear, disappear, move and
 * change shape. `list` enumerates them, and `prepare` recreates them for a restore; see
 * <steward/state.h>. `prepare` may be NULL if the arrays only move. `user` is borrowed until the
 * finish.
 *
 * A buffer whose name starts with `prefix` may be tracked by itself afterwards, and is then not
 * part of the collection. */
STW_API void stw_loop_track_collection(stw_loop *loop, const char *prefix, stw_list_fn *list,
                                       stw_prepare_fn *prepare, void *user);

/* As stw_loop_track_collection(), for a collection that lists replicas, shards or portable
 * entries. */
STW_API void stw_loop_track_shared_collection(stw_loop *loop, const char *prefix, stw_list_fn *list,
                                              stw_prepare_fn *prepare, void *user);

/* During a `prepare` callback, lends the checkpoint that is being restored, until the callback
 * returns. This rank's own entries appear in it under the names that they were tracked with.
 * Returns NULL at any other time. */
STW_API const stw_bundle *stw_loop_stored(const stw_loop *loop);

/* Sets the tracked state called `name` to its initial value. `name` is lent for the call. */
typedef stw_status *stw_init_fn(void *user, const char *name);

/* Allows a checkpoint to lack the tracked state `name`, which may be a pattern. Once the other
 * state is loaded, `init` is called for each match that the checkpoint lacks. In a new run it is
 * called for each match that no warm start supplies. `user` is borrowed until the finish.
 *
 * If `init` is NULL, Steward copies the value before the first step and uses that copy instead.
 * State whose address changes needs an `init`. */
STW_API void stw_loop_optional(stw_loop *loop, const char *name, stw_init_fn *init, void *user);

/* Promises that no step changes the tracked buffer `name`, which may be a pattern. Checkpoints then
 * share one copy of it, and a save that finds it changed ends the loop with an error. Saves read
 * the buffer on another thread. If this is called after the first stw_loop_next(), the promise
 * lasts only until the next restore. */
STW_API void stw_loop_freeze(stw_loop *loop, const char *name);

/* `step` is the number of completed steps. The callback may change tracked state only if
 * `is_new_run` is true. */
typedef stw_status *stw_restore_fn(void *user, int64_t step, bool is_new_run);

/* Adds a callback that runs whenever the tracked state has been set: at the start of a new run,
 * after a restore, and after the `on_rollback` of the safety options. `user` is borrowed until the
 * finish. */
STW_API void stw_loop_on_restore(stw_loop *loop, stw_restore_fn *callback, void *user);

/* Allows a resume to discard the stored state `name`, which may be a pattern. Without this, a loop
 * that saves refuses to resume from a checkpoint that has state which it does not track. */
STW_API void stw_loop_drop(stw_loop *loop, const char *name);

/* ---- Steps ---- */

/* Ends the previous step and begins the next, or returns false if training is over. `*out_step`
 * gets the number of completed steps. The first call restores the tracked state. After a rollback,
 * both the state and `*out_step` are those of an earlier checkpoint. */
STW_API bool stw_loop_next(stw_loop *loop, int64_t *out_step);

/* With `marks_updates`, call this in every step, before the step first changes a tracked buffer of
 * more than STW_LOOP_SMALL_BUFFER bytes. Hooks must not write to those buffers directly before this
 * call.
 *
 * Waits until a save in progress has finished copying the state, so it returns at once if the step
 * has already taken long enough. For state on a device, the device's queue waits and the host does
 * not. */
STW_API void stw_loop_before_update(stw_loop *loop);

/* Call this instead of stw_loop_before_update() if the step has already changed such a buffer. A
 * save that was copying the buffer fails as it would on a disk error, and a later state is saved
 * instead. If that save was ranked by `best_metric`, the loop ends with an error. */
STW_API void stw_loop_discard_copy(stw_loop *loop);

/* Buffers of at most this many bytes are copied before the next step begins. */
#define STW_LOOP_SMALL_BUFFER 65536

/* Requests a checkpoint after the current step, if the step completes. The checkpoint is kept or
 * deleted like any other. Does nothing outside a step, or if `logdir` is STW_NONE. It is an error
 * if saving is turned off. */
STW_API void stw_loop_save(stw_loop *loop);

/* Makes the current step the last, and marks the run as finished: a later launch takes no step,
 * unless it has a higher `last_step`. Once the step is complete, either go on to stw_loop_next() or
 * `break`.
 *
 * A `break` without this call may leave a step half done, so it is an error and the state is not
 * saved. */
STW_API void stw_loop_stop(stw_loop *loop);

/* Abandons the current step, and takes `error`, whose code decides what follows. After STW_ABORTED
 * or STW_UNAVAILABLE, the loop continues from the last checkpoint. STW_OUT_OF_RANGE means that the
 * input ended before the step changed anything; it finishes the run, with or without a `break`. Any
 * other error ends the loop without saving. A NULL `error` does nothing, so a call's result can be
 * passed straight in. */
STW_API void stw_loop_fail(stw_loop *loop, stw_status *error);

/* Lends the status that stw_loop_finish() would return so far, until the next call on the loop.
 * Once stw_loop_next() has returned false, NULL means that the run is finished and saved. */
STW_API const stw_status *stw_loop_status(const stw_loop *loop);

/* Takes the loop: saves the state, waits for the disk, and frees the loop. Returns NULL if the last
 * state is on disk. STW_PREEMPTED also means that the state is on disk, but that the run is not
 * finished, so the program should be started again. */
STW_API STW_MUST_USE stw_status *stw_loop_finish(stw_loop *loop);

/* ---- Values for TensorBoard. Each is logged at the number of steps completed once the current
 * step ends. Only text and hyperparameters may come before the first step. ---- */

/* Reports the step's loss: checks it for NaN and infinity, shows it in the progress line, and logs
 * it as "loss". */
STW_API void stw_loop_loss(stw_loop *loop, double loss);

/* As stw_loop_loss(), for a float32 or float64 that the work queued so far on `device` writes to
 * the start of `buffer`. The host does not wait for the value: it is checked when the next step
 * ends, or before a save. Work that is queued later may overwrite `buffer`. Copies `device`. */
STW_API void stw_loop_loss_on_device(stw_loop *loop, stw_dtype dtype, void *buffer,
                                     const stw_device *device);

/* Logs a point of the curve `tag`. A value of `best_metric` may also be given after the loop has
 * ended. It then ranks the finished run's last checkpoint, without a new save. */
STW_API void stw_loop_scalar(stw_loop *loop, const char *tag, double value);

/* Logs the histogram of the `count` elements at `values`. */
STW_API void stw_loop_histogram(stw_loop *loop, const char *tag, stw_dtype dtype,
                                const void *values, size_t count);

/* Logs an image. `pixels` is [height, width, channels]: uint8, or floating-point from 0 to 1. */
STW_API void stw_loop_image(stw_loop *loop, const char *tag, stw_dtype dtype, const void *pixels,
                            int height, int width, int channels);

/* Logs text, which TensorBoard shows as Markdown. */
STW_API void stw_loop_text(stw_loop *loop, const char *tag, const char *markdown);

/* Logs the run's hyperparameters, which must all come in one call. Checkpoints store them too, and
 * a resume warns of each one that has changed. */
STW_API void stw_loop_hparams(stw_loop *loop, const stw_hparam *hparams, size_t count);

/* Makes it an error to resume with a different value of the hyperparameter `name`. Call both this
 * and stw_loop_hparams() before the first step. */
STW_API void stw_loop_fix_hparam(stw_loop *loop, const char *name);

STW_END_DECLS

#endif
