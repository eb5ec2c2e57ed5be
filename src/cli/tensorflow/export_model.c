/* `steward export`, once it has chosen a checkpoint. */
#include <string.h>

#include <steward/run_directory.h>

#include "cli/run_record.h"
#include "cli/tensorflow/computation.h"
#include "cli/tensorflow/jobs.h"

/* A model that lacks the signature that was trained, such as one for serving alone, passes. */
static stw_status *check_trained_by(const stw_engine *engine, const stw_checkpoint_list *list) {
    const char *name;
    stw_bytes trained;
    for (size_t i = 0; (name = stw_checkpoint_list_tracked(list, i, &trained)); i++) {
        if (strncmp(name, STW_MODEL_RECORD, strlen(STW_MODEL_RECORD)) != 0) continue;
        const char *signature = name + strlen(STW_MODEL_RECORD);
        if (!stw_cli_find_signature(engine, signature)) continue;
        uint64_t given;
        STW_TRY(stw_tensorflow_fingerprint(engine, signature, &given));
        if (trained.size != sizeof given || memcmp(trained.data, &given, sizeof given) != 0)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "it trained another model, with other ops, constants or "
                                     "learning rate. Name that model, or name one of the run's "
                                     "checkpoints to export it all the same");
    }
    return NULL;
}

static stw_status *check_run(const stw_engine *engine, const char *run) {
    stw_checkpoint_list *list;
    STW_TRY(stw_checkpoint_list_read(run, &list));
    stw_status *status = check_trained_by(engine, list);
    stw_checkpoint_list_destroy(list);
    return stw_status_annotate(status, "cannot export '%s'", run);
}

stw_status *stw_cli_export_model(const char *model, const char *tags, const char *run,
                                 const char *checkpoint, const char *directory) {
    stw_engine *engine;
    STW_TRY(stw_cli_open_model(model, tags, NULL, &engine));
    stw_status *status = run ? check_run(engine, run) : NULL;
    if (!status) status = stw_tensorflow_export(engine, checkpoint, directory);
    stw_engine_destroy(engine);
    return status;
}
