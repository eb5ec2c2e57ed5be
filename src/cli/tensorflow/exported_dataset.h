/* A tf.data dataset that was exported with the model. It is a graph of its own, and always runs in
 * this process. docs/run-directory.md lists its ops. */
#ifndef STW_CLI_TENSORFLOW_EXPORTED_DATASET_H
#define STW_CLI_TENSORFLOW_EXPORTED_DATASET_H

#include "cli/tensorflow/computation.h"
#include "data/dataset.h"

typedef struct stw_exported_dataset {
    int64_t steps_per_epoch; /* 0 if it ends after one pass, as evaluation's does */
    bool is_shuffled;
    uint64_t fingerprint;

    /* The remaining fields are private. */
    int64_t batches_per_pass; /* 0 if that is unknown or endless */
    stw_batch_plan plan;
    stw_engine *engine;
    stw_session *session;
    stw_run *fetches; /* of a batch */
    const char **names;
    const stw_tensor **tensors;
    size_t count;
    stw_batch batch;
    int64_t next;     /* the batch that the iterator gives next, or -1 before it is made */
    int64_t saved_at; /* `next` as of the state saved in the model's variable */
} stw_exported_dataset;

/* Opens the graph at `path` to feed `computation`, and checks that its files exist. Only the seed
 * and the part of `plan` are used. Close `out`, which starts as {0}, whether this fails or not. */
STW_MUST_USE stw_status *stw_exported_dataset_open(const char *path,
                                                   const stw_computation *computation,
                                                   const stw_batch_plan *plan, int threads,
                                                   stw_exported_dataset *out);
void stw_exported_dataset_close(stw_exported_dataset *self);

/* Whether the graph at `path` gives sample weights. */
STW_MUST_USE stw_status *stw_exported_dataset_has_weights(const char *path, bool *out);

/* Lends batch `index` until the next call, or gives NULL past the end. A batch out of sequence is
 * slow, since its pass is read again from the start. */
STW_MUST_USE stw_status *stw_exported_dataset_get(stw_exported_dataset *self, int64_t index,
                                                  const stw_batch **out);

/* Makes the iterator part of each checkpoint of `model`, and gives the hook that restores it, which
 * the caller owns. Both borrow `self` for their life. */
STW_MUST_USE stw_status *stw_exported_dataset_hook(stw_exported_dataset *self, stw_engine *model,
                                                   stw_hook **out);

#endif
