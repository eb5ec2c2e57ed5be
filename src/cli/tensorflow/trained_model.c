#include "cli/tensorflow/trained_model.h"

#include <steward/log.h>

#include "cli/choose_checkpoint.h"
#include "cli/path_kind.h"
#include "cli/tensorflow/classes.h"
#include "cli/tensorflow/columns.h"
#include "cli/tensorflow/open_model.h"
#include "tensorflow/trained.h"

typedef struct {
    stw_trained_model *model;
    const char *run;
} run_source;

/* `checkpoint` may be NULL. */
static stw_status *load(stw_trained_model *self, const char *checkpoint) {
    const stw_train_flags *flags = &self->flags->model;
    STW_TRY(stw_classes_read(flags->model, checkpoint, &self->classes));
    STW_TRY(stw_columns_read(flags->model, checkpoint, &self->columns));
    if (checkpoint) STW_TRY(stw_split_read(checkpoint, &self->split));
    return stw_cli_load_session(self->engine, &self->scaffold, checkpoint, flags->threads,
                                &self->session);
}

static stw_status *unload(stw_trained_model *self, stw_status *outcome) {
    json_decref(self->classes);
    json_decref(self->columns);
    outcome = stw_session_finish(self->session, outcome);
    self->classes = self->columns = NULL;
    self->session = NULL;
    return outcome;
}

static stw_status *load_trained(stw_trained_model *self, const char *checkpoint) {
    STW_TRY(stw_cli_check_trained(self->engine, self->flags->from, checkpoint, "use"));
    STW_TRY(load(self, checkpoint));
    return self->flags->best ? NULL : stw_tf_use_averages(self->session, checkpoint);
}

/* A live run may delete the checkpoint at any moment. That is reported as STW_NOT_FOUND, so that
 * the caller chooses again. */
static stw_status *load_from_run(void *user, const char *checkpoint) {
    const run_source *source = user;
    stw_status *status = load_trained(source->model, checkpoint);
    if (!status) return NULL;
    status = unload(source->model, status);
    if (!stw_cli_was_deleted(source->run, checkpoint, status)) return status;
    stw_status_free(status);
    return stw_status_format(STW_NOT_FOUND, "'%s' is gone", checkpoint);
}

static stw_status *load_weights(stw_trained_model *self) {
    const char *path = self->flags->from, *checkpoint;
    bool best = self->flags->best;
    if (!path) return load(self, NULL);
    stw_located place;
    STW_TRY(stw_cli_open_url(&path, STW_USE_CHECKPOINTS));
    STW_TRY(stw_cli_locate(path, &place));
    if (place.kind == STW_PATH_CHECKPOINT && !best) return load(self, place.path);
    if (place.kind != STW_PATH_RUN)
        return stw_status_format(STW_INVALID_ARGUMENT, "--from: '%s' is not a run directory%s",
                                 path, best ? "" : " or a checkpoint");
    STW_TRY(stw_cli_choose_checkpoint(place.path, best, &checkpoint));
    return stw_cli_use_checkpoint(place.path, best, &checkpoint, load_from_run,
                                  &(run_source){self, place.path});
}

stw_status *stw_trained_model_open(const stw_inference_flags *flags, stw_trained_model *out) {
    *out = (stw_trained_model){flags, .scaffold = STW_SCAFFOLD_INIT};
    STW_TRY(stw_cli_open_model(flags->model.model, flags->model.tags, NULL, &out->engine));
    STW_TRY(stw_scaffold_finalize(&out->scaffold, out->engine));
    STW_TRY(load_weights(out));
    if (!flags->from)
        stw_log(STW_LOG_INFO, "using the weights in '%s'; for a run's, add --from",
                flags->model.model);
    return stw_classes_add_flags(out->classes, &flags->model.reading.classes, true);
}

stw_status *stw_trained_model_check_data(const stw_trained_model *self,
                                         const stw_pipeline *pipeline) {
    STW_TRY(stw_columns_check(self->columns, pipeline));
    const char *run = self->flags->from;
    if (!pipeline->subset && pipeline->files && self->split.fraction > 0 && !self->flags->to &&
        self->split.file_rows == stw_dataset_file_rows(pipeline->files))
        stw_log(STW_LOG_WARNING,
                "'%s' %s. If these are those rows, it has trained on most of them; add those flags "
                "to evaluate on the others",
                run, stw_split_compare(self->split, (stw_split){0}));
    if (!run || !pipeline->subset) return NULL;
    const char *other =
        stw_split_compare(self->split, stw_split_of(&self->flags->model.reading, pipeline));
    if (!other) return NULL;
    return stw_status_format(
        STW_FAILED_PRECONDITION,
        "--eval-split: '%s' %s, so it may have trained on these rows. Give the "
        "flags and files of its training, or leave --eval-split out",
        run, other);
}

stw_status *stw_trained_model_close(stw_trained_model *self, stw_status *outcome) {
    outcome = unload(self, outcome);
    stw_engine_destroy(self->engine);
    return outcome;
}
