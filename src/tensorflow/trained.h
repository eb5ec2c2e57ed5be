/* What the command takes from a checkpoint to use a trained model. */
#ifndef STW_TENSORFLOW_TRAINED_H
#define STW_TENSORFLOW_TRAINED_H

#include <steward/session.h>

#include "base/memory.h"
#include "checkpoint/checkpoint.h"

/* Returns the tracked state whose name starts with `start`, borrowed from `note`; empty if there is
 * none. */
stw_bytes stw_tf_find_state(const Stw__Note *note, const char *start);

/* Appends that state to `out`, from the checkpoint at `prefix`. */
STW_SHARED STW_MUST_USE stw_status *stw_tf_read_state(const char *prefix, const char *start,
                                                      stw_buffer *out);

struct stw_tf_model;
struct stw_keras_transfer;
struct stw_tf_value;

/* Gives the value for each entry of a Keras model, or NULL for any other model. With `is_final`,
 * moving averages replace their weights. `transfer` owns the values; close it even if this
 * fails. */
STW_MUST_USE stw_status *stw_tf_choose_weights(struct stw_tf_model *model,
                                               const stw_checkpoint *checkpoint, bool is_final,
                                               struct stw_keras_transfer *transfer,
                                               struct stw_tf_value **out);

/* For a raw session that has restored `prefix`: puts a Keras optimizer's moving averages in the
 * place of their weights, as at the end of fit. Does nothing to a model that has none. */
STW_SHARED STW_MUST_USE stw_status *stw_tf_use_averages(stw_session *session, const char *prefix);

#endif
