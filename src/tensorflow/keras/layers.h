/* Pairs a model's layers with those of its source, the model that it takes weights from.
 *
 * Two layers pair if their paths are equal, or one ends in the other, as when a base model has been
 * put inside a larger one. The number in a generated name, such as "dense_3", tells only how many
 * layers the process had built. So layers with generated names are paired by order, and only if
 * both sides have the same number of them and created them in that order. */
#ifndef STW_TENSORFLOW_KERAS_LAYERS_H
#define STW_TENSORFLOW_KERAS_LAYERS_H

#include <steward/saver.h>

#include "tensorflow/keras/identity.h"

/* A layer that has weights or a vocabulary. */
typedef struct stw_keras_layer {
    const char *path;
    const stw_keras_entry *entries;
    size_t count;
    const struct stw_keras_layer *source; /* NULL if it has none */
    bool has_exact_names;
    bool is_skipped;
    bool is_renamed;
} stw_keras_layer;

typedef struct stw_keras_layers {
    stw_keras_layer *items;
    size_t count;
} stw_keras_layers;

typedef struct stw_keras_pairing {
    stw_keras_layers model, source;
} stw_keras_pairing;

/* Fills `out` with memory from `pool`, and marks the layers that the options `skip`. */
STW_MUST_USE stw_status *stw_keras_list_layers(const stw_keras_identity *model,
                                               const stw_keras_identity *source,
                                               const stw_warm_start *options, stw_tf_pool *pool,
                                               stw_keras_pairing *out);

/* Sets the `source` of the listed layers, honouring the options' `rename`. */
STW_MUST_USE stw_status *stw_keras_pair_layers(const stw_keras_identity *model,
                                               const stw_keras_identity *source,
                                               const stw_warm_start *options, stw_tf_pool *pool,
                                               stw_keras_pairing *out);

/* The layer's entry with the role and the name of `like`, or NULL. */
const stw_keras_entry *stw_keras_layer_find(const stw_keras_layer *layer,
                                            const stw_keras_entry *like);

/* Returns a hint to append to an error if the source records only its variables' names, or "". */
const char *stw_keras_source_hint(const stw_keras_identity *source);

#endif
