/* An engine is a model and the runtime that computes it. <steward/tensorflow.h> opens one.
 *
 * One thread sets an engine up, with the calls that take a non-const engine. Once a session exists,
 * the calls that take a const engine are thread-safe. What an engine lends stays valid for as long
 * as it lives. */
#ifndef STEWARD_ENGINE_H
#define STEWARD_ENGINE_H

#include <steward/tensor.h>

STW_BEGIN_DECLS

typedef struct stw_engine stw_engine;

/* Collections are named lists of ops and tensors. These names have a special meaning, as in
 * TensorFlow. */
#define STW_GLOBAL_STEP "global_step"
#define STW_INIT_OP "init_op"
#define STW_LOCAL_INIT_OP "local_init_op"
#define STW_LOCAL_VARIABLES "local_variables"
#define STW_LOSSES "losses"
#define STW_READY_FOR_LOCAL_INIT_OP "ready_for_local_init_op"
#define STW_READY_OP "ready_op"
#define STW_SUMMARIES "summaries"
#define STW_SUMMARY_OP "summary_op"
#define STW_TABLE_INITIALIZERS "table_initializer"
#define STW_TRAIN_OP "train_op"

typedef struct stw_variable {
    stw_tensor_info info; /* fetching info.name gives the value */
    const char *key;      /* its name in a checkpoint; NULL if it is not saved */
    const char *device;   /* "" if unplaced */
} stw_variable;

/* Gives up the caller's ownership. Sessions that are still open keep the engine alive.
 * Thread-safe. */
STW_API void stw_engine_destroy(stw_engine *engine);

/* Lends the type and shape of a tensor, or fails with an error that names it. */
STW_API STW_MUST_USE stw_status *stw_engine_describe(const stw_engine *engine, const char *name,
                                                     const stw_tensor_info **out);

/* Lends variable `index`, or NULL past the last. */
STW_API const stw_variable *stw_engine_variable(const stw_engine *engine, size_t index);

/* Lends entry `index` of a collection, or NULL past the last. */
STW_API const char *stw_engine_collection(const stw_engine *engine, const char *collection,
                                          size_t index);

/* Copies `name` to the end of a collection. Fails once the graph is finalized. */
STW_API STW_MUST_USE stw_status *
stw_engine_add_to_collection(stw_engine *engine, const char *collection, const char *name);

/* Lends the name of the global step: the one entry of its collection, or else an integer called
 * "global_step". NULL if there is none. */
STW_API const char *stw_engine_global_step(const stw_engine *engine);

/* Lends the name of the model's default loss: the one entry of STW_LOSSES, or else a tensor called
 * "loss", if it is floating-point. Otherwise NULL. */
STW_API const char *stw_engine_default_loss(const stw_engine *engine);

/* For a model with no step variable: makes Steward count a monitored session's runs as the global
 * step, and resume the count from the checkpoint. Call it before a session is created. */
STW_API void stw_engine_count_steps(stw_engine *engine);

/* Returns whether a scaffold or a supervisor has finalized the graph, which closes it to
 * changes. */
STW_API bool stw_engine_is_finalized(const stw_engine *engine);

/* Makes `size` bytes at `data`, such as a data position or a generator's state, part of every
 * checkpoint, and restores them with it. A checkpoint that lacks them is an error, unless they are
 * `optional`. A fresh initialisation puts back the bytes that were there at this call.
 *
 * `data` is borrowed until stw_engine_untrack() or the engine's end. Call it before a session is
 * created, or from a hook's begin. All tracked bytes together may take up to 64 MiB. */
STW_API STW_MUST_USE stw_status *stw_engine_track(stw_engine *engine, const char *name, void *data,
                                                  size_t size, bool optional);

/* Stops borrowing the bytes tracked as `name`. Must not be called while a session is open. */
STW_API void stw_engine_untrack(stw_engine *engine, const char *name);

/* Allows a resume to discard the stored variable or tracked bytes with the key or name `name`. A
 * final star matches any ending. Without this, a run that saves refuses to resume from a checkpoint
 * with state that it would no longer save. Copies `name`. Call it before a session is created. */
STW_API STW_MUST_USE stw_status *stw_engine_drop(stw_engine *engine, const char *name);

STW_END_DECLS

#endif
