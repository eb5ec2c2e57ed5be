/* Turns the flags of `steward train` into the options of a training session. */
#ifndef STW_CLI_TENSORFLOW_TRAINING_SESSION_H
#define STW_CLI_TENSORFLOW_TRAINING_SESSION_H

#include "cli/tensorflow/trainer.h"

/* Creates the session, which restores or initialises the model, runs the training loop in it, and
 * closes it. */
STW_MUST_USE stw_status *stw_cli_trainer_run_session(stw_cli_trainer *self);

#endif
