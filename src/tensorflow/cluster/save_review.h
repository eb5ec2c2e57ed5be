/* Keeps the effects of a worker's NaN step out of the chief's checkpoints.
 *
 * A commit refuses NaN but allows infinity, and an infinity may be the only trace of a bad step in
 * a save: the chief has not seen the worker's loss, and may have read an optimizer's moment after
 * the update and the weight before it. */
#ifndef STW_TENSORFLOW_CLUSTER_SAVE_REVIEW_H
#define STW_TENSORFLOW_CLUSTER_SAVE_REVIEW_H

#include "tensorflow/model.h"

/* Call it after the bundle at `prefix` is written, without the model's mutex. If the bundle has an
 * infinite value, this pauses the workers, and fails if one of them had a NaN loss.
 * `out_must_rewrite` is true if they were training during the save, so that it must be repeated.
 * Does nothing except on the thread that runs a chief's steps. */
STW_MUST_USE stw_status *stw_review_save(const stw_tf_model *model, const char *prefix,
                                         bool *out_must_rewrite);

#endif
