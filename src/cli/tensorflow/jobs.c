/* In `steward-tensorflow`, the jobs that need TensorFlow are linked in. Compare cli/hand_over.c. */
#include "cli/tensorflow/jobs.h"

const stw_tensorflow_jobs *stw_cli_need_tensorflow(void) {
    static const stw_tensorflow_jobs jobs = {stw_cli_run_task,       stw_cli_run_evaluation,
                                             stw_cli_run_prediction, stw_cli_describe_model,
                                             stw_cli_export_model,   stw_cli_run_server};
    return &jobs;
}
