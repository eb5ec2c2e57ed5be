/* The files of --data or --eval-data, matched to a computation's inputs. */
#ifndef STW_CLI_TENSORFLOW_SUPPLY_H
#define STW_CLI_TENSORFLOW_SUPPLY_H

#include "cli/tensorflow/computation.h"
#include "data/dataset.h"

/* Both are NULL for a computation without inputs. */
typedef struct stw_supply {
    stw_dataset *dataset;
    stw_batcher *batcher; /* its tensors are in the order of the computation's inputs */
} stw_supply;

/* Close `out`, which starts as {0}, whether this fails or not. */
STW_MUST_USE stw_status *stw_supply_open(const stw_computation *computation,
                                         const stw_flag_list *sources, const stw_batch_plan *plan,
                                         stw_supply *out);
void stw_supply_close(stw_supply *supply);

#endif
