/* The TensorFlow engine's state, and the functions that the files of this folder share.
 *
 * One mutex guards the model and all changes to its graph. The vtables' methods take it. Every
 * function here expects it to be held, unless only one thread can reach the model yet. Nothing is
 * freed before the model is, so a pointer that the model has lent can be read without the mutex. */
#ifndef STW_TENSORFLOW_MODEL_H
#define STW_TENSORFLOW_MODEL_H

#include <pthread.h>
#include <stdatomic.h>
#include <steward/sys/engine.h>
#include <steward/tensorflow.h>

#include "graph.pb-c.h"
#include "meta_graph.pb-c.h"
#include "note.pb-c.h"
#include "tensorflow/graph.h"
#include "tensorflow/keras/identity.h"

typedef enum stw_tf_scope {
    STW_TF_GLOBAL,
    STW_TF_LOCAL,
    STW_TF_UNMANAGED, /* the model's file lists it as neither global nor local */
} stw_tf_scope;

typedef struct stw_tf_variable {
    stw_variable base;
    TF_Output handle;
    bool is_resource;
    stw_tf_scope scope;
    bool in_own_saver;         /* the model's own saver covers it */
    bool in_origin;            /* it starts from the SavedModel's weights */
    bool set_by_main_op;       /* as, for example, an asset's path is */
    bool counts_runs;          /* each run that fetches it last increments it */
    TF_Operation *initializer; /* one that Steward built for it, or NULL */
    const char *slice;         /* "4 3 0,2:0,3" for a part of a partitioned variable, or else "" */
    Stw__VariableDef *def;     /* from the model's file, or made for export; or NULL */
    TF_Output read;            /* these are built on first use */
    TF_Output new_value;
    TF_Operation *assign;
} stw_tf_variable;

/* A run target that takes more than one TF_SessionRun, such as initialising a SavedModel. Each part
 * is optional, and they run in this order. */
typedef struct stw_tf_procedure {
    const char *refusal;   /* if set, running it fails with this message */
    const char *bundle;    /* restored by the origin's saver */
    TF_Operation **stages; /* each gets the caller's feeds */
    size_t stage_count;
    TF_Operation *main_op; /* gets the paths of the assets */
    bool prepares_restore; /* its one feed is the checkpoint's prefix */
} stw_tf_procedure;

/* A main op that changes saved state, split into the parts that run before and after a restore. See
 * main_op.c. */
typedef struct stw_tf_split {
    const char *procedure; /* runs `load` and `early`; NULL if the main op needs no splitting */
    TF_Operation *load;    /* restores the variables that `early` uses, or is NULL */
    TF_Output filename;    /* of `load` */
    TF_Operation *early;
    TF_Operation *late;
} stw_tf_split;

/* What a name in a run resolves to: a tensor, an op, a variable, a signature or a procedure. */
typedef struct stw_tf_endpoint {
    stw_endpoint base;
    TF_Output output; /* index -1 for an op; no op for a signature or a procedure */
    stw_tf_variable *variable;
    const struct stw_tf_signature *signature;
    const stw_tf_procedure *procedure;
} stw_tf_endpoint;

typedef struct stw_tf_signature {
    stw_signature base;
    stw_tf_endpoint whole;
    stw_tf_endpoint **inputs; /* in the order of the base's */
    stw_tf_endpoint **outputs;
    TF_Operation *call; /* what to run, if it has no outputs */
} stw_tf_signature;

/* A SaverDef, and what its restore op reads. */
typedef struct stw_tf_saver {
    Stw__SaverDef def;
    TF_Output filename;
    TF_Operation *save; /* NULL if there is no saver */
    TF_Operation *restore;
    STW_ARRAY(stw_tensor_info) entries;
    stw_map keys;
    stw_map sources;   /* by key, the variable or constant saved unchanged, where known */
    bool only_assigns; /* the restore op only copies entries into variables, once each */
} stw_tf_saver;

/* The SavedModel that the model was loaded from, or that its meta graph was exported from. */
typedef struct stw_tf_origin {
    const char *directory;      /* absolute; NULL if there is none */
    const Stw__SaverDef *saver; /* which loads the starting weights; NULL if there are none */
    const char *bundle;
    stw_bundle *opened; /* that bundle, opened on first use */
    TF_Output filename;
    TF_Operation *restore;
} stw_tf_origin;

/* What this process records in its checkpoints, and compares with a checkpoint that it resumes. */
typedef struct stw_tf_launch {
    bool has_check;
    Stw__Fingerprint *fingerprint; /* NULL if resumes are not checked */
    const char *accepted;
    int threads; /* intra-op threads of the first session; -1 until there is one */
    Stw__Machine machine;
    atomic_bool has_compared_machines;
    stw_buffer record; /* the fingerprint and the machine, encoded */
} stw_tf_launch;

typedef struct stw_tf_model {
    pthread_mutex_t mutex;
    stw_engine *engine; /* which owns the model */
    TF_Graph *graph;
    stw_tf_pool pool;
    STW_ARRAY(void *) messages; /* decoded protobufs that the model points into */

    STW_ARRAY(stw_tf_variable *) variables;
    size_t ops_seen;    /* how many of the graph's ops were scanned for variables */
    size_t locals_seen; /* the same for the collection of local variables */

    stw_map endpoints;             /* by output */
    stw_map aliases;               /* endpoints by checkpoint key, and procedures by name */
    stw_map default_ops;           /* op names, by what they were built from */
    stw_map last_reads;            /* ops, by their variable and what they wait for */
    stw_map plans;                 /* by the endpoints and roles of a call's bindings */
    STW_ARRAY(uintptr_t) plan_key; /* room for one such key, so that a step allocates none */
    size_t name_suffix;

    stw_names obstacles; /* to an exact resume */
    bool has_found_obstacles;
    bool has_warned_of_obstacles;
    const struct stw_cluster *cluster; /* that the model is placed on, or NULL */
    const char *task;                  /* the task in this process's device names there */
    struct stw_trainer *chief;         /* set while the model has a chief's session */
    struct stw_tf_model *unplaced;     /* during placement: the same model, unplaced */
    const char *dropped_task; /* a device of another task, whose ops were moved to this process */
    bool was_on_server;

    stw_tf_launch launch;

    /* What came from a file. */
    const Stw__MetaGraphDef *meta;
    stw_tf_origin origin;
    stw_keras_identity keras; /* of the origin, read on first use */
    stw_tf_saver own_saver;
    stw_tf_signature *signatures;
    size_t signature_count;
    TF_Operation *main_op;
    stw_tf_split split;
    size_t main_op_tables; /* how many of the table initializers the main op covers */
    STW_ARRAY(TF_Output) asset_inputs;
    stw_names asset_paths;
} stw_tf_model;

#define STW_TF_GLOBAL_VARIABLES "variables"
#define STW_TF_QUEUE_RUNNERS "queue_runners"
#define STW_TF_SAVERS "savers"

/* TensorFlow's restore op treats a path with one of these as a glob pattern. */
#define STW_TF_GLOB_CHARACTERS "*?[\\"

/* The collection in which an exported meta graph records its origin's directory and saver. */
#define STW_TF_ORIGIN "steward_saved_model"

/* ---- engine.c ---- */

/* Takes `graph`, even on failure. The caller owns the model's engine. */
STW_MUST_USE stw_status *stw_tf_model_create(TF_Graph *graph, stw_tf_model **out);

/* Fails for another kind of engine. */
STW_MUST_USE stw_status *stw_tf_model_of(const stw_engine *engine, stw_tf_model **out);

/* Unpacks a message that lasts as long as the model into the pointer at `out`. */
STW_MUST_USE stw_status *stw_tf_unpack(stw_tf_model *model, const ProtobufCMessageDescriptor *type,
                                       ProtobufCBinaryData bytes, void **out);

/* ---- names.c ---- */

STW_MUST_USE stw_status *stw_tf_resolve(stw_tf_model *model, const char *name, stw_role role,
                                        stw_tf_endpoint **out);

/* Gives the unique endpoint of `output`. A new one gets `name`, which must last as long as the
 * model, or a default name if that is NULL. */
STW_MUST_USE stw_status *stw_tf_endpoint_of(stw_tf_model *model, TF_Output output, const char *name,
                                            stw_tf_endpoint **out);

bool stw_tf_has_signature(const stw_tf_model *model, const char *name);

/* Adds the ops that a run of the signature, op or tensor `name` asks for. */
STW_MUST_USE stw_status *stw_tf_add_roots(stw_tf_model *model, const char *name, stw_tf_ops *ops);
STW_MUST_USE stw_status *stw_tf_add_signature_roots(const stw_tf_signature *signature,
                                                    stw_tf_ops *ops);

/* ---- variables.c ---- */

/* Registers the variables that were added to the graph, or made local, since the last call. */
STW_MUST_USE stw_status *stw_tf_find_variables(stw_tf_model *model);

/* NULL if `op` is not a variable. */
stw_tf_variable *stw_tf_variable_of(const stw_tf_model *model, TF_Operation *op);

/* Fails if `name` is not a variable's. */
STW_MUST_USE stw_status *stw_tf_variable_named(stw_tf_model *model, const char *name,
                                               stw_tf_variable **out);

/* Gives the tensor with the variable's value, read after the ops `after` unless that is NULL. */
STW_MUST_USE stw_status *stw_tf_variable_read(stw_tf_model *model, stw_tf_variable *variable,
                                              const stw_tf_ops *after, TF_Output *out);

/* Builds the variable's `assign` and `new_value`. */
STW_MUST_USE stw_status *stw_tf_variable_prepare_assign(stw_tf_model *model,
                                                        stw_tf_variable *variable);

/* ---- init.c and defaults.c ---- */

/* Gives NULL if the variable has no initializer, or several candidates. */
STW_MUST_USE stw_status *
stw_tf_find_initializer(stw_tf_model *model, const stw_tf_variable *variable, TF_Operation **out);
STW_MUST_USE stw_status *stw_tf_build_init(stw_tf_model *model, stw_tf_scope scope,
                                           const char **out_name);
STW_MUST_USE stw_status *stw_tf_default_op(stw_tf_model *model, stw_default_op op,
                                           const char *subject, const char **out_name);

/* ---- collections.c, own_saver.c and saved_model.c ---- */

/* NULL if the model's file has no such collection. */
const Stw__CollectionDef *stw_tf_file_collection(const stw_tf_model *model, const char *name);

/* Whether TensorFlow stores the collection as VariableDefs. */
bool stw_tf_holds_variables(const char *collection);

/* These read the model's `meta`, in this order, and call the engine's public functions. */
STW_MUST_USE stw_status *stw_tf_load_collections(stw_tf_model *model);
STW_MUST_USE stw_status *stw_tf_load_saver(stw_tf_model *model, const Stw__GraphDef *graph);
STW_MUST_USE stw_status *stw_tf_load_saved_model(stw_tf_model *model, const Stw__GraphDef *graph);

/* ---- main_op.c ---- */

/* Fills `split`, once the saver and the main op are known. */
STW_MUST_USE stw_status *stw_tf_split_main_op(stw_tf_model *model, const Stw__GraphDef *graph);

/* ---- origin.c ---- */

/* Lends the starting weights, or gives NULL if there are none. */
STW_MUST_USE stw_status *stw_tf_origin_bundle(stw_tf_model *model, const stw_bundle **out);

/* Takes an error from reading the starting weights, and turns STW_DATA_LOSS into an error that
 * names the model. Otherwise a restore would blame the checkpoint, and fall back to an older
 * one. */
STW_MUST_USE stw_status *stw_tf_origin_error(const stw_tf_model *model, stw_status *status);

/* ---- obstacles.c ---- */

/* Fills `obstacles`, once. */
STW_MUST_USE stw_status *stw_tf_find_obstacles(stw_tf_model *model);

/* ---- export_graph.c and export_meta_graph.c ---- */

/* Gives every variable a `def`, with the ops that Python needs to import it. */
STW_MUST_USE stw_status *stw_tf_prepare_export(stw_tf_model *model);
STW_MUST_USE stw_status *stw_tf_export_graph(stw_tf_model *model, stw_buffer *out);

/* `saver` and `global_step` may be NULL. */
STW_MUST_USE stw_status *stw_tf_export_meta_graph(stw_tf_model *model, Stw__SaverDef *saver,
                                                  const char *global_step, stw_buffer *out);

/* ---- session.c and store.c: methods of the engine, which take the mutex themselves ---- */

stw_status *stw_tf_create_session(void *self, stw_engine *engine, const stw_session_config *config,
                                  stw_session **out);
stw_status *stw_tf_create_store(void *self, const stw_store_options *options,
                                const stw_store_vtable **out_vtable, void **out_self);

/* Returns NULL if the raw session is not this engine's, or has its variables in another process. */
TF_Session *stw_tf_local_handle(stw_session *raw);

#endif
