#include "cli/tensorflow/open_model.h"

#include <steward/session_manager.h>

stw_status *stw_cli_open_model(const char *model, const char *tags, const stw_cluster *cluster,
                               stw_engine **out) {
    stw_tensorflow_options options = STW_TENSORFLOW_OPTIONS_INIT;
    options.tags = tags;
    options.cluster = cluster;
    return stw_tensorflow_open(model, &options, out);
}

stw_status *stw_cli_check_trained(const stw_engine *engine, const char *run, const char *checkpoint,
                                  const char *verb) {
    stw_status *status = stw_tensorflow_check_trained(engine, checkpoint);
    if (stw_status_code(status) != STW_INVALID_ARGUMENT) return status;
    stw_status *refusal = stw_status_format(
        STW_INVALID_ARGUMENT,
        "cannot %s '%s': %s. Name the model that it trained, or name the checkpoint '%s' to "
        "%s it all the same",
        verb, run, stw_status_message(status), checkpoint, verb);
    stw_status_free(status);
    return refusal;
}

stw_session_config stw_cli_session_config(int threads) {
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.intra_op_threads = config.inter_op_threads = threads;
    config.allow_soft_placement = true; /* a model may name devices that this machine lacks */
    return config;
}

stw_status *stw_cli_load_session(stw_engine *engine, const stw_scaffold *scaffold,
                                 const char *checkpoint, int threads, stw_session **out) {
    const stw_session_config config = stw_cli_session_config(threads);
    stw_session_manager manager = STW_SESSION_MANAGER_INIT;
    manager.config = &config;
    manager.scaffold = scaffold;
    manager.checkpoint_path = checkpoint;
    return stw_session_manager_prepare(&manager, engine, out);
}
