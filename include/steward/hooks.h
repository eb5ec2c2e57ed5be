/* The stock hooks. Each call makes a hook that the caller owns, and is thread-safe. Strings are
 * copied; savers, writers, runs and `user` pointers are borrowed for the hook's life.
 *
 * Of an `every_steps` and `every_secs` pair, give one and leave the other at STW_DEFAULT. */
#ifndef STEWARD_HOOKS_H
#define STEWARD_HOOKS_H

#include <steward/hook.h>
#include <steward/saver.h>

STW_BEGIN_DECLS

/* ---- Stopping ---- */

/* Stops at the global step `last_step`, or after `num_steps` more; give one, and STW_DEFAULT for
 * the other. An interrupted run keeps its target, and only a finished run counts `num_steps` again
 * from where it is. */
STW_API STW_MUST_USE stw_status *stw_stop_at_step_hook(int64_t last_step, int64_t num_steps,
                                                       stw_hook **out);

/* Stops when `patience` reports of `metric` in a row have not beaten the best by more than
 * `min_delta`. The count is saved with the checkpoints. */
STW_API STW_MUST_USE stw_status *stw_early_stopping_hook(const char *metric, bool higher_is_better,
                                                         int patience, double min_delta,
                                                         stw_hook **out);

/* Checks every element of `loss` in each run that feeds what it needs. NaN or infinity is an error,
 * or with `fail` false a warning and a stop; that state is not saved either way. This replaces the
 * check that a monitored session makes by itself. */
STW_API STW_MUST_USE stw_status *stw_nan_hook(const char *loss, bool fail, stw_hook **out);

/* ---- Checkpoints ---- */

/* Every callback is optional. A listener turns background saves off. */
typedef struct stw_checkpoint_listener {
    size_t struct_size;
    stw_status *(*begin)(void *user);
    stw_status *(*before_save)(void *user, stw_session *session, int64_t step);
    /* Set `out_stop` to end training. It has an effect only after a save that follows a step. */
    stw_status *(*after_save)(void *user, stw_session *session, int64_t step, bool *out_stop);
    stw_status *(*end)(void *user, stw_session *session, int64_t step);
    void *user;
} stw_checkpoint_listener;

#define STW_CHECKPOINT_LISTENER_INIT STW_INIT_EMPTY(stw_checkpoint_listener)

/* Fills the caller's `listener`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_checkpoint_listener_init(stw_checkpoint_listener *listener, size_t size);

typedef struct stw_checkpoint_options {
    size_t struct_size;
    const char *directory;
    const char *basename;
    int64_t every_steps;
    double every_secs;
    /* Treats `every_secs` as the longest interval, and saves as often as every 5 s while saving
     * stays within 1% of the run time, a tenth of the disk's time and 4 MiB a second. The `keep`
     * checkpoints are then spread out by age. */
    bool is_adaptive;
    /* A save copies the state and writes the copy in the background, if the engine can make a copy,
     * memory has room for it, and it needs at most this many bytes. 0 never copies. */
    int64_t snapshot_limit;
    stw_saver *saver;        /* by default the scaffold's */
    int keep;                /* by default the saver's */
    double keep_every_hours; /* by default the saver's */

    /* Each report of this metric causes a checkpoint, and the `keep_best` best of those are
     * kept. */
    const char *best_metric;
    bool higher_is_better;
    int keep_best;

    bool save_graph; /* graph.pb, and a .meta file with each checkpoint */
    const stw_checkpoint_listener *const *listeners; /* copied */
    size_t listener_count;
} stw_checkpoint_options;

#define STW_CHECKPOINT_OPTIONS_INIT                                                                \
    STW_INIT(stw_checkpoint_options, .basename = "model.ckpt", .every_steps = STW_DEFAULT,         \
             .every_secs = STW_DEFAULT, .keep = STW_DEFAULT, .keep_every_hours = STW_DEFAULT,      \
             .keep_best = 1, .snapshot_limit = STW_DEFAULT, .save_graph = true)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_checkpoint_options_init(stw_checkpoint_options *options, size_t size);

/* Creates and locks the directory. Saves a freshly initialised model, then at each interval, and at
 * the stop if anything has run since. */
STW_API STW_MUST_USE stw_status *stw_checkpoint_hook(const stw_checkpoint_options *options,
                                                     stw_hook **out);

/* ---- Events ---- */

/* How often a hook writes events, and where: to a directory, or to the program's own writer. */
typedef struct stw_event_options {
    size_t struct_size;
    int64_t every_steps;
    double every_secs;
    const char *directory;
    stw_event_writer *writer;
} stw_event_options;

#define STW_EVENT_OPTIONS_INIT                                                                     \
    STW_INIT(stw_event_options, .every_steps = STW_DEFAULT, .every_secs = STW_DEFAULT)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_event_options_init(stw_event_options *options, size_t size);

/* Writes the graph's summaries `ops`, or the scaffold's summary if there are none, on the first run
 * and then at the interval, at most once a step. A summary that needs a feed waits for a run that
 * has the feed. */
STW_API STW_MUST_USE stw_status *stw_summary_hook(const stw_event_options *options,
                                                  const char *const *ops, size_t op_count,
                                                  stw_hook **out);

/* Writes every reported value as a scalar. The interval, by default 1 step, applies only to "loss",
 * and 0 omits the loss. */
STW_API STW_MUST_USE stw_status *stw_scalar_hook(const stw_event_options *options, stw_hook **out);

/* Writes the number of steps per second, by default every 100 steps. With no directory or writer,
 * it logs the rate instead. */
STW_API STW_MUST_USE stw_status *stw_step_counter_hook(const stw_event_options *options,
                                                       stw_hook **out);

/* Traces a run at each interval, into `timeline-STEP.json` for chrome://tracing and into an event.
 * It needs a directory. */
STW_API STW_MUST_USE stw_status *stw_profiler_hook(const stw_event_options *options,
                                                   bool show_dataflow, bool show_memory,
                                                   stw_hook **out);

/* ---- The log ---- */

typedef struct stw_logging_options {
    size_t struct_size;
    const char *const *tensors; /* [tensor_count] */
    const char *const *labels;  /* [tensor_count], or NULL to use the names */
    size_t tensor_count;
    int64_t every_runs;
    double every_secs;
    bool at_end; /* with this, no interval is needed */
    /* Optional. Writes the line into `text`, from `results`, which are looked up by the tensors'
     * names. */
    stw_status *(*format)(void *user, const stw_run *results, char *text, size_t size);
    void *user;
} stw_logging_options;

#define STW_LOGGING_OPTIONS_INIT                                                                   \
    STW_INIT(stw_logging_options, .every_runs = STW_DEFAULT, .every_secs = STW_DEFAULT)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_logging_options_init(stw_logging_options *options, size_t size);

/* Logs "a = 1, b = 2" on the first run and at each interval. */
STW_API STW_MUST_USE stw_status *stw_logging_hook(const stw_logging_options *options,
                                                  stw_hook **out);

/* Shows the step, the rate, the reported loss and, unless `last_step` is STW_DEFAULT, the time
 * left: redrawn in place on a terminal, and otherwise as a line every `every_secs`. */
STW_API STW_MUST_USE stw_status *stw_progress_hook(int64_t last_step, double every_secs,
                                                   stw_hook **out);

/* ---- Others ---- */

/* Delays the first run until other tasks have brought the global step to `step`. */
STW_API STW_MUST_USE stw_status *stw_step_waiter_hook(int64_t step, stw_hook **out);

/* Executes `run` at a clean stop, and leaves the results in it. */
STW_API STW_MUST_USE stw_status *stw_final_ops_hook(stw_run *run, stw_hook **out);

/* Calls `fn` before each run, to add feeds to `request`. */
STW_API STW_MUST_USE stw_status *stw_feed_hook(stw_status *(*fn)(void *user, stw_run *request),
                                               void *user, stw_hook **out);

STW_END_DECLS

#endif
