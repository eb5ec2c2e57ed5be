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
 * An error sticks: stw_loop_next() returns false, and stw_loop_finish() returns the error. So every
 * call accepts the NULL of a failed stw_loop_create(). One thread at a time uses a loop, and every
 * callback but `on_hang` and `await_fence` comes on that thread. Names, shapes and logged values
 * are copied. */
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

    int64_t save_steps;      /* set at most one of these two; 0 for never */
    double save_secs;        /* by default 5 to 600, as the cost of a save allows */
    int keep;                /* how many checkpoints; 0 for all */
    double keep_every_hours; /* besides those, one for each such interval; 0 for none */
    /* Saves go on in the background from one copy of the state, if memory has room for it and it
     * takes no more bytes than this. Otherwise the loop waits. 0 never copies. */
    int64_t snapshot_limit;
    /* Every step calls stw_loop_before_update(), so that the copy can go on beside the step. */
    bool marks_updates;

    /* A name given to stw_loop_scalar(). Each value cuts a checkpoint, the `keep_best` best of
     * which stay. With `patience`, that many values in a row without a new best end the loop. */
    const char *best_metric;
    bool higher_is_better;
    int keep_best;
    int patience;

    int64_t summary_steps; /* how often the loss is logged; 0 for never */
    double progress_secs;  /* between progress lines in a log; 0 for no progress at all */

    const stw_warm_start *warm_start; /* for when there is nothing to resume */
    const stw_safety *safety;
    stw_hook *const *hooks; /* they fetch and assign tracked state by its name */
    size_t hook_count;

    /* How long a step may go on after a signal, before a warning and `on_hang`. */
    double stop_grace_secs;
    /* A step reports `best_metric` before it changes any tracked state, so the value belongs to the
     * state that the step began with. */
    bool evaluates_first;

    /* The processes that train together, which is copied. All make their loops with the same
     * options, and call stw_loop_next() and stw_loop_finish() together. */
    const stw_group *group;
} stw_loop_options;

#define STW_LOOP_OPTIONS_INIT                                                                      \
    STW_INIT(stw_loop_options, .last_step = STW_DEFAULT, .save_steps = STW_DEFAULT,                \
             .save_secs = STW_DEFAULT, .keep = 5, .snapshot_limit = STW_DEFAULT, .keep_best = 1,   \
             .summary_steps = 1, .progress_secs = 10, .stop_grace_secs = 120)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_loop_options_init(stw_loop_options *options, size_t size);

/* Locks the run directory, and returns a loop that the caller owns. It borrows the hooks, and what
 * the warm start and the safety options point to, until the finish. Thread-safe. */
STW_API stw_loop *stw_loop_create(const stw_loop_options *options);

/* ---- State. Track all that a step changes, before the first step. ---- */

/* Saves and restores the row-major array at `data`, which is borrowed until the finish. */
STW_API void stw_loop_track(stw_loop *loop, const char *name, stw_dtype dtype, void *data, int rank,
                            const int64_t *dims);

/* The same for an array that is equal on all ranks of the group. They write it once, and any number
 * of ranks can resume from it. State that is tracked in another way is each rank's own. */
STW_API void stw_loop_track_replica(stw_loop *loop, const char *name, stw_dtype dtype, void *data,
                                    int rank, const int64_t *dims);

/* The same for this rank's box of a tensor: `dims` elements from `offsets` on, along each axis of
 * `whole_dims`. The ranks' boxes must hold each element once, and may be empty. */
STW_API void stw_loop_track_shard(stw_loop *loop, const char *name, stw_dtype dtype, void *data,
                                  int rank, const int64_t *whole_dims, const int64_t *offsets,
                                  const int64_t *dims);

/* The same for bytes with no pointers in them, such as a struct or a generator's state. */
STW_API void stw_loop_track_bytes(stw_loop *loop, const char *name, void *data, size_t size);

/* Says that the `data` of the tracked `name`, which may end in a star, is a buffer of `device`, and
 * that only work on that device's queue changes it. `device` is copied. */
STW_API void stw_loop_set_device(stw_loop *loop, const char *name, const stw_device *device);

/* Copies a whole array of `size` bytes to or from `host`, and returns once the copy is complete. */
typedef stw_status *stw_copy_out_fn(void *user, void *host, size_t size);
typedef stw_status *stw_copy_in_fn(void *user, const void *host, size_t size);

/* As stw_loop_track(), for an array that only these two calls can reach. The loop waits for each.
 * `user` is borrowed until the finish. */
STW_API void stw_loop_track_device(stw_loop *loop, const char *name, stw_dtype dtype, int rank,
                                   const int64_t *dims, stw_copy_out_fn *copy_out,
                                   stw_copy_in_fn *copy_in, void *user);

/* The same for an array that moves: it is wherever `*data` points when a step ends. If that is NULL
 * now, the program makes the array later with malloc(). A restore then allocates it, or frees it
 * and sets NULL, to match the checkpoint. The program frees it after the finish. */
STW_API void stw_loop_track_pointer(stw_loop *loop, const char *name, stw_dtype dtype, void **data,
                                    int rank, const int64_t *dims);

/* The same for `*count` elements, a number that changes, at `*data`, which is NULL or from
 * malloc(). A restore that needs more than `*capacity`, or than `*count` if `capacity` is NULL,
 * calls realloc() and updates them. The program frees the array after the finish. */
STW_API void stw_loop_track_resizable(stw_loop *loop, const char *name, stw_dtype dtype,
                                      void **data, size_t *count, size_t *capacity);

/* The same for all entries whose names start with `prefix`, which may come, go, move and change
 * their shapes. `prepare` may be NULL if they only move. `user` is borrowed until the finish. A
 * buffer with that prefix may be tracked by itself afterwards, and is then no part of them. */
STW_API void stw_loop_track_collection(stw_loop *loop, const char *prefix, stw_list_fn *list,
                                       stw_prepare_fn *prepare, void *user);

/* The same for a collection that lists replicas, shards or portable entries. */
STW_API void stw_loop_track_shared_collection(stw_loop *loop, const char *prefix, stw_list_fn *list,
                                              stw_prepare_fn *prepare, void *user);

/* For the length of a `prepare` callback, lends the checkpoint that is being restored, in which
 * this rank's own entries have their plain names. Otherwise NULL. */
STW_API const stw_bundle *stw_loop_stored(const stw_loop *loop);

/* Gives the tracked state called `name`, which it borrows, its first value. */
typedef stw_status *stw_init_fn(void *user, const char *name);

/* Lets a checkpoint lack the tracked state called `name`, or any whose name starts so if `name`
 * ends in a star. `init` is called for each that the checkpoint lacks, or in a new run that no
 * warm start gives it to, once the rest is loaded. With NULL, which state that moves cannot have,
 * Steward keeps a copy of the value from before the first step instead. `user` is borrowed until
 * the finish. */
STW_API void stw_loop_optional(stw_loop *loop, const char *name, stw_init_fn *init, void *user);

/* Promises that no step changes the tracked buffer `name`, which may end in a star. Checkpoints
 * then share one copy, and a save that finds a change ends the loop with an error. Saves read the
 * buffer on another thread. A call after the first stw_loop_next() holds from then until the next
 * restore. */
STW_API void stw_loop_freeze(stw_loop *loop, const char *name);

/* `step` is the number of steps that are done. Only if it `is_new_run` may it change tracked state.
 */
typedef stw_status *stw_restore_fn(void *user, int64_t step, bool is_new_run);

/* Adds a callback for each time that the tracked state has been set: at the start of a new run, by
 * a restore, and by `on_rollback` after that. `user` is borrowed until the finish. */
STW_API void stw_loop_on_restore(stw_loop *loop, stw_restore_fn *callback, void *user);

/* A loop that saves refuses to resume from a checkpoint with state that it does not track. This
 * lets go of the state called `name`, or of all whose names start so if `name` ends in a star. */
STW_API void stw_loop_drop(stw_loop *loop, const char *name);

/* ---- Steps ---- */

/* Ends the step before, and begins the next unless it returns false. `out_step` is the number of
 * steps that are done. The first call restores the tracked state, and a rollback takes both back.
 */
STW_API bool stw_loop_next(stw_loop *loop, int64_t *out_step);

/* With `marks_updates`, call this in every step, before it first changes a tracked buffer of more
 * than STW_LOOP_SMALL_BUFFER bytes. Hooks must not write to those buffers directly before that. It
 * waits for what is left of a save's copy, which is nothing if the step has taken long enough. For
 * a device, its queue waits and the host does not. */
STW_API void stw_loop_before_update(stw_loop *loop);

/* In place of that, for a step that finds it has changed such a buffer already. A save that was
 * copying it fails as if the disk had, so a later state is saved instead. If the best metric has
 * ranked that save, the loop ends with an error. */
STW_API void stw_loop_discard_copy(stw_loop *loop);

#define STW_LOOP_SMALL_BUFFER 65536

/* Asks for a checkpoint after the current step, if that completes. Retention treats it like any
 * other. Outside a step, or with STW_NONE as the logdir, it does nothing. It is an error if saving
 * is turned off. */
STW_API void stw_loop_save(stw_loop *loop);

/* Makes the current step the last, and finishes the run: a later launch takes no step, unless it
 * has a higher `last_step`. Once the step is complete, go on to stw_loop_next() or `break`. A step
 * that is left without this call may be half done, so it is an error and is not saved. */
STW_API void stw_loop_stop(stw_loop *loop);

/* Gives the current step up, and takes `error`. After STW_ABORTED or STW_UNAVAILABLE the loop goes
 * on from the last checkpoint. STW_OUT_OF_RANGE says that the input ended before the step changed
 * anything, which finishes the run too, with or without a `break`. Any other error ends the loop
 * without saving. */
STW_API void stw_loop_fail(stw_loop *loop, stw_status *error);

/* Lends what stw_loop_finish() would return so far, until the next call on the loop. Once
 * stw_loop_next() has returned false, NULL means that the run is finished and saved. */
STW_API const stw_status *stw_loop_status(const stw_loop *loop);

/* Takes the loop: saves, waits for the disk, and frees it. NULL means that the last state is on
 * disk. STW_PREEMPTED means that too, and that there is more to do. */
STW_API STW_MUST_USE stw_status *stw_loop_finish(stw_loop *loop);

/* ---- Values for TensorBoard, each logged at the count of steps done after the current one. Only
 * text and hyperparameters may come before the first step. ---- */

/* Checks the step's loss for NaN and infinity, shows it, and logs it as "loss". */
STW_API void stw_loop_loss(stw_loop *loop, double loss);

/* The same for a float32 or a float64 that the work queued so far leaves at the start of `buffer`.
 * It is read when the next step ends, or before a save, so the host does not wait. Work that is
 * queued later may overwrite it. `device` is copied. */
STW_API void stw_loop_loss_on_device(stw_loop *loop, stw_dtype dtype, void *buffer,
                                     const stw_device *device);

/* After the loop, a value of `best_metric` ranks a finished run's last checkpoint as it is. */
STW_API void stw_loop_scalar(stw_loop *loop, const char *tag, double value);

STW_API void stw_loop_histogram(stw_loop *loop, const char *tag, stw_dtype dtype,
                                const void *values, size_t count);

/* `pixels` is [height, width, channels]: uint8, or floating-point from 0 to 1. */
STW_API void stw_loop_image(stw_loop *loop, const char *tag, stw_dtype dtype, const void *pixels,
                            int height, int width, int channels);

STW_API void stw_loop_text(stw_loop *loop, const char *tag, const char *markdown);

/* Give all of the run's hyperparameters in one call. Checkpoints store them too, and a resume warns
 * of each that has changed. */
STW_API void stw_loop_hparams(stw_loop *loop, const stw_hparam *hparams, size_t count);

/* Makes a resume with another value of this hyperparameter an error. Call both this and
 * stw_loop_hparams() before the first step. */
STW_API void stw_loop_fix_hparam(stw_loop *loop, const char *name);

STW_END_DECLS

#endif
