/* The functions behind stw_tensorflow_jobs, and the roles of a task. */
#ifndef STW_CLI_TENSORFLOW_JOBS_H
#define STW_CLI_TENSORFLOW_JOBS_H

#include "cli/command.h"
#include "cli/tensorflow/open_model.h"

stw_status *stw_cli_run_task(const struct stw_train_flags *flags);
stw_status *stw_cli_run_evaluation(const struct stw_inference_flags *flags);
stw_status *stw_cli_run_prediction(const struct stw_inference_flags *flags);
stw_status *stw_cli_run_server(const stw_cluster_options *options, int threads);
stw_status *stw_cli_describe_model(const char *model, const char *tags, struct json_t *out);
stw_status *stw_cli_export_model(const char *model, const char *tags, const char *run,
                                 const char *checkpoint, bool is_final, const char *directory);

/* Trains as a chief or a worker or, if `cluster` is NULL, on one machine. */
stw_status *stw_cli_run_training(const struct stw_train_flags *flags, const stw_cluster *cluster);
stw_status *stw_cli_run_evaluator(const struct stw_train_flags *flags, const stw_cluster *cluster,
                                  const stw_training_options *run);

#endif
