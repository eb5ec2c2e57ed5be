#include "cli/tensorflow/jobs.h"

stw_status *stw_cli_open_model(const char *model, const char *tags, stw_engine **out) {
    stw_tensorflow_options options = STW_TENSORFLOW_OPTIONS_INIT;
    options.tags = tags;
    return stw_tensorflow_open(model, &options, out);
}

static stw_status *export_model(const char *model, const char *tags, const char *checkpoint,
                                const char *directory) {
    stw_engine *engine;
    STW_TRY(stw_cli_open_model(model, tags, &engine));
    stw_status *status = stw_tensorflow_export(engine, checkpoint, directory);
    stw_engine_destroy(engine);
    return status;
}

const stw_tensorflow_jobs *stw_cli_need_tensorflow(void) {
    static const stw_tensorflow_jobs jobs = {stw_cli_run_training, stw_cli_describe_model,
                                             export_model};
    return &jobs;
}
