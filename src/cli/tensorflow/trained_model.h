/* The MODEL of `steward evaluate` and `steward predict`, with the weights that --from names. */
#ifndef STW_CLI_TENSORFLOW_TRAINED_MODEL_H
#define STW_CLI_TENSORFLOW_TRAINED_MODEL_H

#include <jansson.h>

#include <steward/scaffold.h>

#include "cli/inference.h"
#include "cli/tensorflow/split.h"

typedef struct stw_trained_model {
    const stw_inference_flags *flags;
    stw_engine *engine;
    stw_scaffold scaffold;
    stw_session *session; /* raw */
    json_t *classes;      /* as in classes.h */
    json_t *columns;      /* as in columns.h */
    stw_split split;      /* of its training */
} stw_trained_model;

/* Close `out` whether this fails or not. Closing takes `outcome`, and returns the result. */
STW_MUST_USE stw_status *stw_trained_model_open(const stw_inference_flags *flags,
                                                stw_trained_model *out);
STW_MUST_USE stw_status *stw_trained_model_close(stw_trained_model *self, stw_status *outcome);

/* Refuses columns in another order than in training, and an --eval-split other than the run's,
 * which would have rows that it trained on. */
STW_MUST_USE stw_status *stw_trained_model_check_data(const stw_trained_model *self,
                                                      const stw_pipeline *pipeline);

#endif
