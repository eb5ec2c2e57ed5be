/* What `steward evaluate` or `steward predict` was asked to do. */
#ifndef STW_CLI_INFERENCE_H
#define STW_CLI_INFERENCE_H

#include "cli/train.h"

typedef struct stw_inference_flags {
    /* The model and its data, as training's evaluation takes them: --data is in `eval_data`, --feed
     * in `eval_feeds`, --signature in `eval_signature`, and --metric or --output in `metrics`. */
    stw_train_flags model;
    const char *from; /* a run or a checkpoint, or NULL for the model's own weights */
    bool best;
    const char *to; /* of predict */
    bool is_csv;
} stw_inference_flags;

#endif
