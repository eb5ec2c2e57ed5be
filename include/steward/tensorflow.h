/* The TensorFlow engine, in libsteward_tensorflow. TensorFlow's own headers are not needed.
 *
 * Its names, in the order that they are tried:
 *
 *     "train"        as a target, a whole signature
 *     "train/x"      a signature's input when fed, and its output when fetched
 *     "dense/bias"   a variable, which gives its value; its checkpoint key works too
 *     "split:1"      an output of an op
 *     "loss"         an op, or its only output
 *
 * The ops that Steward adds are under "steward/". TensorFlow sizes its intra-op thread pool once,
 * from the first session of the process. */
#ifndef STEWARD_TENSORFLOW_H
#define STEWARD_TENSORFLOW_H

#include <steward/engine.h>

STW_BEGIN_DECLS

struct TF_Graph;
struct stw_cluster;

typedef struct stw_tensorflow_options {
    size_t struct_size;
    const char *tags; /* which graph of a SavedModel, as in "serve,gpu"; NULL for "serve" */
    /* Places the model on a cluster, which is borrowed for the engine's life: see cluster.h. */
    const struct stw_cluster *cluster;
} stw_tensorflow_options;

#define STW_TENSORFLOW_OPTIONS_INIT STW_INIT_EMPTY(stw_tensorflow_options)

/* The signature that clears a model's metrics. The variables that it writes are treated as metric
 * counters. */
#define STW_RESET_METRICS "reset_metrics"

/* Inputs and outputs are named by their keys, and sorted. Sparse and ragged ones are left out. */
typedef struct stw_signature {
    const char *name;
    const stw_tensor_info *inputs;
    size_t input_count;
    const stw_tensor_info *outputs;
    size_t output_count;
} stw_signature;

/* The inputs that some ops need, and the variables that they change. Each is named as a run would
 * feed or assign it. */
typedef struct stw_footprint {
    const stw_tensor_info *inputs; /* the placeholders that must be fed */
    size_t input_count;
    const stw_tensor_info *written; /* the variables that may change, if a tensor can hold them */
    size_t written_count;
} stw_footprint;

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_tensorflow_options_init(stw_tensorflow_options *options, size_t size);

/* Opens a SavedModel's directory or its saved_model.pb, a MetaGraphDef whose name ends in ".meta",
 * or a binary GraphDef, of up to 2 GiB. The caller owns the engine. Initialising a SavedModel loads
 * the weights that it was exported with, so its directory must stay. Thread-safe. */
STW_API STW_MUST_USE stw_status *
stw_tensorflow_open(const char *path, const stw_tensorflow_options *options, stw_engine **out);

/* Makes an engine, which the caller owns, of a graph. It takes `graph`, even on failure.
 *
 * A variable is global unless it is in the STW_LOCAL_VARIABLES collection. Its initializer is the
 * op "<name>/Assign", or else the one op that assigns it a value which depends on no update. Give
 * each VarHandleOp a shared_name of its own. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_from_graph(struct TF_Graph *graph,
                                                           stw_engine **out);

/* Lends the graph, to add ops and variables to, as a hook's begin may. Fails once the graph is
 * finalized. No other thread may use the engine while ops are being added. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_edit_graph(stw_engine *engine,
                                                           struct TF_Graph **out);

/* Lends signature `index`, in the order of their names, for the engine's life. NULL past the last,
 * and for another kind of engine. Thread-safe. */
STW_API const stw_signature *stw_tensorflow_signature(const stw_engine *engine, size_t index);

/* Fills the caller's `out` for a run of `count` signatures, ops or tensors. The engine lends what
 * it points to. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_footprint(const stw_engine *engine,
                                                          const char *const *names, size_t count,
                                                          stw_footprint *out);

/* Lends the graph's placeholders, also those with a default, for the engine's life. The saver's and
 * the assets' are left out. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_placeholders(const stw_engine *engine,
                                                             const stw_tensor_info **out,
                                                             size_t *out_count);

/* Gives a hash of what the signature, op or tensor `name` computes: its ops with their attributes,
 * constants and connections, the functions that they call, the contents of its tables and assets,
 * and the learning rates that a SavedModel starts with. It does not cover the names of ops,
 * devices, or the values of other variables. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_fingerprint(const stw_engine *engine,
                                                            const char *name, uint64_t *out);

/* Each checkpoint holds the fingerprint of what trains, and a run refuses to resume with another.
 * A SavedModel's signature "train" is checked without a call to stw_tensorflow_check_resumes(). */
typedef struct stw_resume_check {
    size_t struct_size;
    const char *name; /* the signature or op that trains; STW_NONE for no check */
    /* [setting_count] each as "NAME=VALUE": what else must stay the same, such as a fed rate. */
    const char *const *settings;
    size_t setting_count;
    /* The fingerprint that a refused resume printed, as the command's --accept-model takes it. The
     * run then resumes with this model, whatever it was trained with. */
    const char *accept_model;
} stw_resume_check;

#define STW_RESUME_CHECK_INIT STW_INIT(stw_resume_check, .name = "train")

/* Fills the caller's `check`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_resume_check_init(stw_resume_check *check, size_t size);

/* Computes the fingerprint, and copies what it needs of `check`. Part of setting the engine up. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_check_resumes(stw_engine *engine,
                                                              const stw_resume_check *check);

/* Fails, and says what differs, if another model trained the checkpoint `prefix`. A model that
 * lacks the signature which trained it passes. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_check_trained(const stw_engine *engine,
                                                              const char *prefix);

/* Lends, for the engine's life, the role in a Keras model of the variable with the checkpoint key
 * `key`, such as "momentum of dense/kernel". NULL if that is not known. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_variable_role(const stw_engine *engine,
                                                              const char *key, const char **out);

/* Writes the SavedModel that `engine` was opened from to `directory`, with the weights of the
 * checkpoint `prefix`, which are checked against the model and verified. The directory must be new
 * or empty. It appears whole and synced, or not at all. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_export(const stw_engine *engine, const char *prefix,
                                                       const char *directory);

/* As stw_tensorflow_export(), for the end of a run: a Keras optimizer's moving averages take the
 * place of their weights, as at the end of fit. */
STW_API STW_MUST_USE stw_status *
stw_tensorflow_export_final(const stw_engine *engine, const char *prefix, const char *directory);

/* Lends, for the engine's life, message `index` about what prevents an exact resume. Each names an
 * iterator, a queue or a random op whose state no checkpoint holds, and says how to fix that. Gives
 * NULL past the last. The first restore logs the same as warnings. The graph is examined once, so
 * call this when it is complete. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_tensorflow_resume_obstacle(const stw_engine *engine,
                                                                size_t index, const char **out);

STW_END_DECLS

#endif
