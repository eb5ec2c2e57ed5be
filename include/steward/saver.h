/* A saver writes a session's state to checkpoints and reads it back. Supervised sessions use one by
 * themselves. Saves are durable, checked and all-or-nothing. Every call except stw_saver_destroy()
 * and stw_engine_add_saver() is thread-safe. */
#ifndef STEWARD_SAVER_H
#define STEWARD_SAVER_H

#include <steward/session.h>

STW_BEGIN_DECLS

typedef struct stw_saver stw_saver;

typedef struct stw_saver_options {
    size_t struct_size;
    const char *const *variables; /* [variable_count]; NULL for the model's whole state */
    const char *const *keys;      /* [variable_count] names in the checkpoint; NULL for the usual */
    size_t variable_count;
    int keep;                /* how many checkpoints to keep; 0 for all */
    double keep_every_hours; /* also keep one checkpoint per such interval; 0 for none */
    bool reshape;            /* accept another shape with as many elements */
    bool sharded;            /* a data file for each device */
    bool restore_sequentially;
    bool allow_empty;     /* with no variables, do nothing rather than fail */
    bool pad_step_number; /* to eight digits */
} stw_saver_options;

#define STW_SAVER_OPTIONS_INIT STW_INIT(stw_saver_options, .keep = 5)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_saver_options_init(stw_saver_options *options, size_t size);

/* Makes a saver that the caller owns, and that keeps the engine alive. */
STW_API STW_MUST_USE stw_status *
stw_saver_create(stw_engine *engine, const stw_saver_options *options, stw_saver **out);

/* Takes and frees the saver, once nothing uses it. */
STW_API void stw_saver_destroy(stw_saver *saver);

/* Makes a saver for scaffolds to find. The engine owns it, and lends it through `out`, which may be
 * NULL. Part of setting the engine up. */
STW_API STW_MUST_USE stw_status *
stw_engine_add_saver(stw_engine *engine, const stw_saver_options *options, stw_saver **out);

typedef struct stw_save_options {
    size_t struct_size;
    const char *state_file; /* its name in the checkpoint's directory */
    bool write_meta_graph;
    bool write_state; /* false leaves the checkpoint unlisted, and deletes none */
    bool allow_nan;   /* save even a NaN that the last checkpoint did not have */
} stw_save_options;

#define STW_SAVE_OPTIONS_INIT                                                                      \
    STW_INIT(stw_save_options, .state_file = "checkpoint", .write_meta_graph = true,               \
             .write_state = true)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_save_options_init(stw_save_options *options, size_t size);

/* Saves as `path`, or as `path-step` unless `step` is negative. The directory must exist, and must
 * not be locked by another engine's run. No step may be running. `out_prefix` may be NULL; the
 * caller owns what it gets, and frees it with free(). An empty saver gives NULL. */
STW_API STW_MUST_USE stw_status *stw_saver_save(stw_saver *saver, stw_session *session,
                                                const char *path, int64_t step,
                                                const stw_save_options *options, char **out_prefix);

/* Checks names, types and shapes, and then loads the checkpoint `prefix`. A saver of the whole
 * state also loads what stw_engine_track() added. After STW_DATA_LOSS, the variables' values are
 * undefined. */
STW_API STW_MUST_USE stw_status *stw_saver_restore(stw_saver *saver, stw_session *session,
                                                   const char *prefix);

/* Puts an existing checkpoint under this saver's retention. That is only needed for one that the
 * state file does not list, or whose name differs from the next save's by more than the step. */
STW_API STW_MUST_USE stw_status *stw_saver_adopt(stw_saver *saver, const char *prefix);

/* Starts some variables from another run's values. */
typedef struct stw_warm_start {
    size_t struct_size;
    const char *path; /* a checkpoint's prefix, a run directory, a SavedModel or safetensors */
    /* With NULL, a Keras model takes its weights, layer by layer. Another model takes every
     * variable that the checkpoint has, except the global step and any whose name is
     * "learning_rate" or ends in "/learning_rate". */
    const char *const *variables;
    const char *const *keys; /* their names in the checkpoint; NULL for the usual */
    size_t variable_count;

    /* For a Keras model: the command's --warm-optimizer, --warm-skip and --warm-rename. */
    bool with_optimizer;
    const char *const *skip; /* [skip_count] layers that keep their initial values */
    size_t skip_count;
    const char *const *rename; /* [rename_count] each as "LAYER=ITS NAME IN THE SOURCE" */
    size_t rename_count;

    /* Which of the source's tensors may be used, and a prefix to remove from their names, as in
     * stw_safetensors_options. A Keras model takes these only with safetensors. */
    const char *const *include; /* [include_count] */
    size_t include_count;
    const char *const *exclude; /* [exclude_count] */
    size_t exclude_count;
    const char *strip_prefix;
    const char *add_prefix; /* then prepended; the resulting names must match exactly */
} stw_warm_start;

#define STW_WARM_START_INIT STW_INIT_EMPTY(stw_warm_start)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_warm_start_init(stw_warm_start *options, size_t size);

/* Loads the values now. A scaffold's warm start does so only when there is nothing to resume. */
STW_API STW_MUST_USE stw_status *stw_session_warm_start(stw_session *session,
                                                        const stw_warm_start *options);

STW_END_DECLS

#endif
