/* The members of stw_tensorflow_jobs. */
#ifndef STW_CLI_TENSORFLOW_JOBS_H
#define STW_CLI_TENSORFLOW_JOBS_H

#include <steward/tensorflow.h>

#include "cli/command.h"

stw_status *stw_cli_run_training(const struct stw_train_flags *flags);
stw_status *stw_cli_describe_model(const char *model, const char *tags, struct json_t *out);

/* `tags` may be NULL. The caller owns the engine. */
STW_MUST_USE stw_status *stw_cli_open_model(const char *model, const char *tags, stw_engine **out);

#endif
