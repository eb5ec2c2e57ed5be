/* `steward export` to safetensors, once it has chosen a checkpoint. It needs no TensorFlow. */
#ifndef STW_CLI_EXPORT_SAFETENSORS_H
#define STW_CLI_EXPORT_SAFETENSORS_H

#include <steward/safetensors.h>

#include "cli/choose_checkpoint.h"

typedef struct stw_safetensors_job {
    const char *to;
    stw_safetensors_options options;
    bool keeps_keys; /* takes all of a Keras checkpoint as it is, and not its weights by layer */
    bool is_final;   /* the checkpoint is a run's latest, so moving averages replace the weights */
} stw_safetensors_job;

/* `user` is a stw_safetensors_job. */
stw_cli_checkpoint_fn stw_cli_export_safetensors;

#endif
