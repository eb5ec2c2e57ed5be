/* The input pipeline: batches for a computation's inputs, from data files or from a tf.data dataset
 * that was exported with the model. */
#ifndef STW_CLI_TENSORFLOW_INPUT_PIPELINE_H
#define STW_CLI_TENSORFLOW_INPUT_PIPELINE_H

#include <jansson.h>

#include "cli/tensorflow/exported_dataset.h"

/* For a computation without inputs, it has neither rows nor an exported dataset. */
typedef struct stw_pipeline {
    stw_dataset *files;             /* NULL if another pipeline owns them */
    stw_dataset *subset;            /* its side of --eval-split, or NULL */
    const stw_dataset *rows;        /* `subset`, or else `files` */
    stw_exported_dataset *exported; /* used in place of the three above */
    int64_t steps_per_epoch;        /* of all tasks together; 0 if only a pass can tell */

    /* The remaining fields are private. */
    const stw_computation *computation;
    size_t *input_indices; /* where `rows` has each of the computation's inputs */
    stw_batcher *batcher;
    bool is_single_pass; /* it ends after one epoch */
    const stw_tensor **tensors;
    stw_batch batch;
} stw_pipeline;

/* Serves --data without the rows of --eval-split, or else the model's training dataset. Adds the
 * class names that it finds to `classes`.
 *
 * Here and below, `out` starts as {0}, borrows the computation, and must be closed even after a
 * failure. */
STW_MUST_USE stw_status *stw_pipeline_for_training(const stw_computation *computation,
                                                   const stw_train_flags *flags,
                                                   const stw_task *task, json_t *classes,
                                                   stw_pipeline *out);

/* Serves --eval-data, or the rows of --eval-split, or else the model's validation dataset. The
 * split is taken from the files of `training`, which it borrows, or from --eval-data if `training`
 * is NULL. */
STW_MUST_USE stw_status *stw_pipeline_for_evaluation(const stw_computation *computation,
                                                     const stw_train_flags *flags,
                                                     const stw_pipeline *training, json_t *classes,
                                                     stw_pipeline *out);
void stw_pipeline_close(stw_pipeline *self);

static inline bool stw_pipeline_has_data(const stw_pipeline *self) {
    return self->rows || self->exported;
}

/* Lends batch `index` until the next call, with a tensor for each of the computation's inputs.
 * Training's batches never end. Evaluation's do, and then this gives NULL. */
STW_MUST_USE stw_status *stw_pipeline_get(stw_pipeline *self, int64_t index, const stw_batch **out);

/* Returns a hash of the data that the computation's `input` gets. */
uint64_t stw_pipeline_fingerprint(const stw_pipeline *self, size_t input);

#endif
