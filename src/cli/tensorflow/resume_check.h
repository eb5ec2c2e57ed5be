/* Refuses a resume with other data, another batch size or another seed, since together they decide
 * each step's batch. */
#ifndef STW_CLI_TENSORFLOW_RESUME_CHECK_H
#define STW_CLI_TENSORFLOW_RESUME_CHECK_H

#include <steward/hook.h>

#include "cli/run_record.h"
#include "cli/tensorflow/training_data.h"

/* Has the engine refuse a resume with another computation or other --feed constants. `accepted` is
 * --accept-model, or NULL. */
STW_MUST_USE stw_status *stw_resume_check_model(stw_engine *engine,
                                                const stw_computation *computation,
                                                const char *accepted);

/* Tracks `record`, which describes this launch, and the fingerprints and class names of the data.
 * Gives a hook, which the caller owns, that fails if the restored values differ. Put it before
 * every hook that writes. The arguments are borrowed for the engine's life. */
STW_MUST_USE stw_status *stw_resume_check_hook(stw_engine *engine, const char *logdir,
                                               const stw_training_data *data,
                                               stw_run_record *record, stw_hook **out);

#endif
