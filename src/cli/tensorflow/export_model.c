/* `steward export` to a SavedModel, once export.c has chosen a checkpoint. */
#include <steward/log.h>

#include "cli/choose_checkpoint.h"
#include "cli/tensorflow/jobs.h"

typedef struct {
    stw_engine *engine;
    const char *run;
    bool is_final;
    const char *directory;
} export_job;

static stw_status *check_run(void *user, const char *checkpoint) {
    const export_job *job = user;
    return stw_cli_check_trained(job->engine, job->run, checkpoint, "export");
}

static stw_status *write_model(void *user, const char *checkpoint) {
    const export_job *job = user;
    STW_TRY((job->is_final ? stw_tensorflow_export_final
                           : stw_tensorflow_export)(job->engine, checkpoint, job->directory));
    stw_log(STW_LOG_INFO, "exported %s to %s", checkpoint, job->directory);
    return NULL;
}

/* A live run may delete the checkpoint while the model is loaded, and again while it is checked. So
 * the check and the export retry separately, and no finished part is repeated. */
static stw_status *export_from_run(export_job *job, const char *checkpoint) {
    STW_TRY(stw_cli_use_checkpoint(job->run, !job->is_final, &checkpoint, check_run, job));
    return stw_cli_use_checkpoint(job->run, !job->is_final, &checkpoint, write_model, job);
}

stw_status *stw_cli_export_model(const char *model, const char *tags, const char *run,
                                 const char *checkpoint, bool is_final, const char *directory) {
    export_job job = {NULL, run, is_final, directory};
    STW_TRY(stw_cli_open_model(model, tags, NULL, &job.engine));
    stw_status *status = run ? export_from_run(&job, checkpoint) : write_model(&job, checkpoint);
    stw_engine_destroy(job.engine);
    return status;
}
