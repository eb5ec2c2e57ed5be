/* What `steward train` computes in a step, and on which data. */
#ifndef STW_CLI_TENSORFLOW_TRAINING_DATA_H
#define STW_CLI_TENSORFLOW_TRAINING_DATA_H

#include "cli/tensorflow/input_pipeline.h"

typedef struct stw_training_data {
    stw_computation computation;
    stw_pipeline pipeline;
    json_t *classes; /* as in classes.h */
    json_t *columns; /* as in columns.h */
} stw_training_data;

/* Close `out`, which starts as {0} and must stay where it is, whether this fails or not. */
STW_MUST_USE stw_status *stw_training_data_open(const stw_engine *engine,
                                                const stw_train_flags *flags, const stw_task *task,
                                                stw_training_data *out);
void stw_training_data_close(stw_training_data *self);

#endif
