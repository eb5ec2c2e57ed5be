/* A step's batch follows from the data, the batch size and the seed. A run may only resume with the
 * ones that it began with. */
#ifndef STW_CLI_TENSORFLOW_RESUME_CHECK_H
#define STW_CLI_TENSORFLOW_RESUME_CHECK_H

#include <steward/hook.h>

#include "cli/run_record.h"
#include "cli/tensorflow/training_data.h"

/* Has the engine check the computation and its constants. `accepted` may be NULL. */
STW_MUST_USE stw_status *stw_resume_check_model(stw_engine *engine,
                                                const stw_computation *computation,
                                                const char *accepted);

/* Tracks `record`, which describes this launch, and the fingerprints and class names of the data.
 * Gives a hook, which the caller owns, that fails if a restore brings others. Put it before every
 * hook that writes. The arguments are borrowed for the engine's life. */
STW_MUST_USE stw_status *stw_resume_check_hook(stw_engine *engine, const char *logdir,
                                               const stw_training_data *data,
                                               stw_run_record *record, stw_hook **out);

#endif
