/* Identifies each variable of a Keras model (weight, optimizer slot, seed...) from the object graph
 * in its checkpoint.
 *
 * steward_keras writes a description of each variable there. model.export() and Steward 0.1.0 leave
 * only the variables' names, from which the weights and the main optimizer's state are inferred. */
#ifndef STW_TENSORFLOW_KERAS_IDENTITY_H
#define STW_TENSORFLOW_KERAS_IDENTITY_H

#include <steward/bundle.h>

#include "format/selection.h"
#include "meta_graph.pb-c.h"
#include "tensorflow/keras/names.h"
#include "tensorflow/pool.h"

/* The object graph's key in a checkpoint. */
#define STW_TF_OBJECT_GRAPH "_CHECKPOINTABLE_OBJECT_GRAPH"

typedef enum stw_keras_role {
    STW_KERAS_WEIGHT,
    STW_KERAS_VOCABULARY, /* not a variable; known by its digest */
    STW_KERAS_SLOT,       /* an optimizer's state for one weight */
    STW_KERAS_OPTIMIZER,  /* its other state, such as its count of steps */
    STW_KERAS_SEED,
    STW_KERAS_METRIC,
    STW_KERAS_OTHER,
} stw_keras_role;

/* One variable. A string that does not apply, or is not known, is "". */
typedef struct stw_keras_entry {
    stw_keras_role role;
    const char *key;
    const char *full_name; /* the variable's own name, which depends on what the process built */
    const char *name;      /* within its layer or optimizer, as "kernel" or "momentum" */
    const char *layer;     /* the layers' names from the model down, as "base/conv1" */
    const char *optimizer; /* the attribute that holds it */
    const char *kind;      /* of that optimizer, as "Adam" */
    const char *digest;
    const struct stw_keras_entry *weight; /* of a slot */
    bool is_constant;                     /* a weight whose value the graph holds as a constant */
    bool is_copy;                         /* a slot that must start as a copy of its weight */
    bool is_final;                        /* a slot that replaces its weight at the end of fit */
} stw_keras_entry;

typedef struct stw_keras_identity {
    const stw_bundle *bundle;
    stw_keras_entry *entries; /* grouped by layer, with the layers in the model's order */
    size_t count;             /* 0 if the bundle is not a Keras model's */
    bool is_described;
    bool is_from_exporter; /* steward_keras wrote it, in any release */
    stw_names automatic;   /* the layer names that Keras generated, without their numbers */
    Stw__TrackableObjectGraph *objects;
    stw_tf_pool pool;
} stw_keras_identity;

#define STW_KERAS_FOR_EACH(entry, identity) /* NOLINTBEGIN(bugprone-macro-parentheses) */          \
    for (const stw_keras_entry *entry = (identity)->entries;                                       \
         entry < (identity)->entries + (identity)->count; entry++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Borrows `bundle`. Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_keras_identity_read(const stw_bundle *bundle, stw_keras_identity *out);
void stw_keras_identity_free(stw_keras_identity *identity);

/* Returns the entry with that checkpoint key, or NULL. */
const stw_keras_entry *stw_keras_entry_at(const stw_keras_identity *identity, const char *key);

/* Returns a name for messages, such as "momentum of dense/kernel", from `pool`; NULL without
 * memory. */
const char *stw_keras_entry_title(const stw_keras_entry *entry, stw_tf_pool *pool);

/* Gives the entry's value if it is an optimizer's step count, and otherwise 0. */
STW_MUST_USE stw_status *stw_keras_count_steps(const stw_keras_identity *identity,
                                               const stw_keras_entry *entry, double *out);

/* Gives the step count of the main optimizer, which keeps the moving averages; 0 if there is
 * none. */
STW_MUST_USE stw_status *stw_keras_count_main_steps(const stw_keras_identity *identity,
                                                    double *out);

/* The slot that replaces the weight at the end of fit, or NULL. */
const stw_keras_entry *stw_keras_average_of(const stw_keras_identity *identity,
                                            const stw_keras_entry *weight);

/* ---- infer.c ---- */

/* Completes entries that have only their keys and full names. */
STW_MUST_USE stw_status *stw_keras_infer(stw_keras_identity *identity);

/* Fills an empty identity from a safetensors bundle. After `filter`, the tensors' names must have
 * the form "LAYER/WEIGHT". */
STW_MUST_USE stw_status *stw_keras_infer_from_tensors(stw_keras_identity *identity,
                                                      stw_name_filter filter);

/* Whether the entry belongs to that list of the saved object, as "weights/3/..." does to
 * "weights". */
bool stw_keras_is_in_list(const stw_keras_entry *entry, const char *list);

#endif
