/* Fills a session's variables from another run. */
#include "checkpoint/warm_start.h"

#include "session/engine.h"
#include "session/restore.h"
#include "session/saver.h"

static bool is_global_step(const stw_engine *engine, const stw_variable *variable) {
    const char *name = stw_engine_global_step(engine);
    const stw_endpoint *step = NULL;
    const stw_endpoint *candidate = NULL;
    if (name) stw_status_free(stw_engine_resolve(engine, name, STW_ROLE_FETCH, &step));
    if (step)
        stw_status_free(
            stw_engine_resolve(engine, variable->info.name, STW_ROLE_FETCH, &candidate));
    return step && step == candidate;
}

static const char *variable_at(void *session, size_t index, const char **out_key) {
    const stw_engine *engine = stw_session_engine(session);
    const stw_variable *variable = stw_engine_variable(engine, index);
    if (!variable) return NULL;
    *out_key = is_global_step(engine, variable) ? NULL : variable->key;
    return variable->info.name;
}

static stw_status *load(void *session, const stw_checkpoint *checkpoint,
                        const stw_warm_start *list) {
    stw_saver_options options = STW_SAVER_OPTIONS_INIT;
    options.variables = list->variables;
    options.keys = list->keys;
    options.variable_count = list->variable_count;
    stw_saver *saver;
    STW_TRY(stw_saver_build(stw_session_engine(session), &options, &saver));
    stw_status *status = stw_restore_variables(saver, session, checkpoint);
    stw_saver_free(saver);
    return status;
}

static stw_status *load_by_layers(void *session, const stw_checkpoint *checkpoint,
                                  const stw_warm_start *options, bool *out_is_done) {
    const stw_engine *engine = stw_session_engine(session);
    if (!engine->vtable.warm_start) return NULL;
    return engine->vtable.warm_start(engine->self, session, checkpoint->prefix.text, options,
                                     out_is_done);
}

stw_status *stw_session_warm_start(stw_session *session, const stw_warm_start *options) {
    return stw_warm_start_apply(options,
                                (stw_warm_target){variable_at, load, load_by_layers, session});
}
