#include "cli/tensorflow/jobs.h"

stw_status *stw_cli_open_model(const char *model, const char *tags, const stw_cluster *cluster,
                               stw_engine **out) {
    stw_tensorflow_options options = STW_TENSORFLOW_OPTIONS_INIT;
    options.tags = tags;
    options.cluster = cluster;
    return stw_tensorflow_open(model, &options, out);
}

const stw_tensorflow_jobs *stw_cli_need_tensorflow(void) {
    static const stw_tensorflow_jobs jobs = {stw_cli_run_task, stw_cli_describe_model,
                                             stw_cli_export_model, stw_cli_run_server};
    return &jobs;
}
