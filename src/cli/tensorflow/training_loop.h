/* The loop of `steward train`: a batch, a step, its metrics, and any evaluation that is due. */
#ifndef STW_CLI_TENSORFLOW_TRAINING_LOOP_H
#define STW_CLI_TENSORFLOW_TRAINING_LOOP_H

#include "cli/tensorflow/trainer.h"

/* Trains until the session stops. Then, if the run is finished, prints its last evaluation. */
STW_MUST_USE stw_status *stw_training_loop_run(stw_cli_trainer *self, stw_session *session);

#endif
