/* The batches for a computation's inputs: from files, or from a dataset that the model brings. */
#ifndef STW_CLI_TENSORFLOW_SUPPLY_H
#define STW_CLI_TENSORFLOW_SUPPLY_H

#include <jansson.h>

#include "cli/tensorflow/exported_dataset.h"

/* All of it is zero for a computation without inputs. */
typedef struct stw_supply {
    stw_dataset *files;             /* NULL if they are another supply's */
    stw_dataset *side;              /* of --eval-split, or NULL */
    const stw_dataset *rows;        /* the one of those two that it serves */
    stw_exported_dataset *exported; /* in their place */
    int64_t steps_per_epoch;        /* of all tasks together; 0 if only a pass can tell */

    /* The rest is its own. */
    const stw_computation *computation;
    size_t *places; /* of the computation's inputs among those of `rows` */
    stw_batcher *batcher;
    bool ends; /* after one epoch */
    const stw_tensor **tensors;
    stw_batch batch;
} stw_supply;

/* Close `out`, which starts as {0}, whether these fail or not. It borrows the computation.
 *
 * This one serves --data without any rows of --eval-split, or else the model's training dataset. It
 * adds the class names that it finds to `classes`. */
STW_MUST_USE stw_status *stw_supply_for_training(const stw_computation *computation,
                                                 const stw_train_flags *flags, const stw_task *task,
                                                 json_t *classes, stw_supply *out);

/* Serves --eval-data, or the rows of --eval-split, or else the model's validation dataset. Those
 * rows are part of `training`, which it borrows, or if that is NULL of --eval-data. */
STW_MUST_USE stw_status *stw_supply_for_evaluation(const stw_computation *computation,
                                                   const stw_train_flags *flags,
                                                   const stw_supply *training, json_t *classes,
                                                   stw_supply *out);
void stw_supply_close(stw_supply *self);

static inline bool stw_supply_has_data(const stw_supply *self) {
    return self->rows || self->exported;
}

/* Lends batch `index` until the next call, with a tensor for each of the computation's inputs.
 * Training's batches never end. Evaluation's do, and then this gives NULL. */
STW_MUST_USE stw_status *stw_supply_get(stw_supply *self, int64_t index, const stw_batch **out);

/* Tells the data of the computation's `input` from other data. */
uint64_t stw_supply_fingerprint(const stw_supply *self, size_t input);

#endif
