/* A transfer says which entry of a source checkpoint each variable of a Keras model takes its value
 * from. The source may have other keys: in a warm start, after an accepted change, or in an export.
 * A variable without a source is cold: it keeps the model's starting value. */
#ifndef STW_TENSORFLOW_KERAS_TRANSFER_H
#define STW_TENSORFLOW_KERAS_TRANSFER_H

#include "tensorflow/keras/layers.h"
#include "tensorflow/model.h"
#include "tensorflow/values.h"

typedef struct stw_keras_transfer {
    const stw_keras_identity *model; /* NULL if it is not a Keras model */
    stw_keras_identity source;
    stw_keras_pairing layers;
    const stw_keras_entry **from; /* for each of the model's entries; NULL if it stays cold */
    bool is_in_order;             /* the weights were matched by their order, and not by layer */
    stw_tf_pool pool;
} stw_keras_transfer;

static inline const stw_keras_entry **stw_keras_from(const stw_keras_transfer *self,
                                                     const stw_keras_entry *own) {
    return &self->from[own - self->model->entries];
}

/* Call the functions of this header without holding the model's mutex. This one borrows `source`.
 * Close `out` whether it fails or not. */
STW_MUST_USE stw_status *stw_keras_transfer_open(stw_tf_model *model, const stw_bundle *source,
                                                 stw_keras_transfer *out);
void stw_keras_transfer_close(stw_keras_transfer *self);

/* Gives the value of each of the model's entries, from the transfer's pool. */
STW_MUST_USE stw_status *stw_keras_values(stw_keras_transfer *self, stw_tf_value **out);

/* Makes each weight take its moving average in the source, as at the end of Keras's fit(). */
STW_MUST_USE stw_status *stw_keras_take_averages(stw_keras_transfer *self, bool *out_has_any);

/* Sets the model's variables to `values`, except those that would keep their own. */
STW_MUST_USE stw_status *stw_keras_assign(const stw_keras_transfer *self,
                                          const stw_tf_value *values, stw_session *session);

/* ---- match.c: each of these fills in some of `from` ---- */

STW_MUST_USE stw_status *stw_keras_match_weights(stw_keras_transfer *self,
                                                 const stw_warm_start *options);

/* Call it after matching the weights. An optimizer that does not fit stays cold, and `out_mismatch`
 * says why. */
STW_MUST_USE stw_status *stw_keras_match_optimizers(stw_keras_transfer *self,
                                                    const char **out_mismatch);

/* Matches seeds, metrics and other variables, where the match is unambiguous. */
void stw_keras_match_rest(stw_keras_transfer *self);

/* Whether the two have the same type and shape. */
bool stw_keras_fits(const stw_keras_transfer *self, const stw_keras_entry *own,
                    const stw_keras_entry *theirs);

/* ---- undescribed.c: matching by order. The first two return false if that is unsafe. ---- */

/* Matches the weights, if both sides have the same list of them. */
bool stw_keras_match_in_order(stw_keras_transfer *self);

/* Matches the whole state in a checkpoint that Steward 0.1.0 wrote. */
bool stw_keras_match_legacy(stw_keras_transfer *self, bool is_same_model);

/* Returns a layer that the user named and that the source has at another position, or NULL. */
const char *stw_keras_find_moved_layer(const stw_keras_transfer *self);

/* ---- report.c ---- */

typedef enum stw_keras_extent {
    STW_KERAS_WEIGHTS,
    STW_KERAS_WEIGHTS_AND_OPTIMIZERS,
    STW_KERAS_EVERYTHING,
} stw_keras_extent;

/* Lists the state within `extent` that stays cold, or gives "". */
STW_MUST_USE stw_status *stw_keras_list_cold(stw_keras_transfer *self, stw_keras_extent extent,
                                             const char **out);

/* Lists the source's layers and weights that nothing takes, or gives "". */
STW_MUST_USE stw_status *stw_keras_list_unused(stw_keras_transfer *self, const char **out);

/* Logs both lists, and the pairs whose names differ. */
STW_MUST_USE stw_status *stw_keras_report(stw_keras_transfer *self, stw_keras_extent extent);

/* ---- restore.c ---- */

typedef enum stw_keras_likeness {
    STW_KERAS_SAME_MODEL,
    STW_KERAS_UNKNOWN_MODEL,
    STW_KERAS_CHANGED_MODEL, /* and the user has accepted that */
} stw_keras_likeness;

/* Fills in `from` for the whole state. For STW_KERAS_UNKNOWN_MODEL, it fails if the source lacks
 * any of the state that is `needed`. */
STW_MUST_USE stw_status *stw_keras_match_all(stw_keras_transfer *self, stw_keras_likeness likeness,
                                             stw_keras_extent needed);

/* Restores a Keras model by matching its variables, and any other model by its keys. */
STW_MUST_USE stw_status *stw_keras_restore(stw_tf_model *model, const stw_restore *restore,
                                           const stw_bundle *source, stw_keras_likeness likeness);

/* ---- warm_start.c: the engine's method ---- */

stw_status *stw_keras_warm_start(void *self, stw_session *session, const char *prefix,
                                 const stw_warm_start *options, bool *out_is_done);

#endif
