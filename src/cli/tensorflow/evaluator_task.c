/* A cluster's evaluator task. It evaluates each checkpoint on its own copy of the model, so
 * training never waits for it. */
#include "cli/memory.h"
#include "cli/tensorflow/classes.h"
#include "cli/tensorflow/jobs.h"
#include "cli/tensorflow/training_data.h"
#include "cli/tensorflow/validation.h"
#include "summary/writer.h"

typedef struct {
    const stw_train_flags *flags;
    stw_engine *engine;
    stw_scaffold scaffold;
    stw_training_data training; /* opened only as far as evaluation depends on it */
    stw_evaluator evaluator;
    stw_event_writer *writer; /* created at the first result, in its own folder */
} evaluator_task;

static stw_status *measure(evaluator_task *self, const char *prefix) {
    stw_session *session;
    STW_TRY(stw_cli_load_session(self->engine, &self->scaffold, prefix, self->flags->threads,
                                 &session));
    return stw_session_finish(session,
                              stw_evaluator_run(&self->evaluator, session, false, &(bool){false}));
}

static stw_status *evaluate(void *user, const char *prefix, int64_t step) {
    evaluator_task *self = user;
    STW_TRY(measure(self, prefix));
    if (!self->writer) {
        STW_TRY(stw_event_writer_create(
            stw_cli_format("%s/" STW_EVALUATOR_DIRECTORY, self->flags->logdir), NULL,
            &self->writer));
        stw_event_writer_supervise(self->writer); /* so that a full disk is only a warning */
    }
    STW_TRY(stw_evaluation_publish(&self->evaluator, self->writer, step));
    return stw_event_writer_flush(self->writer);
}

static stw_status *set_up(evaluator_task *self) {
    const stw_train_flags *flags = self->flags;
    if (!stw_train_has_eval_data(flags))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "an evaluator needs --eval-data or --eval-split");
    STW_TRY(stw_cli_open_model(flags->model, flags->tags, NULL, &self->engine));
    stw_training_data *training = &self->training;
    if (flags->reading.eval_split > 0 || flags->reading.classes.count > 0)
        STW_TRY(stw_training_data_open(self->engine, flags, &(stw_task){0}, training));
    else
        STW_TRY(stw_classes_read(flags->model, NULL, &training->classes));
    STW_TRY(stw_evaluator_open(self->engine, flags, &training->pipeline, training->classes,
                               &self->evaluator));
    return stw_scaffold_finalize(&self->scaffold, self->engine);
}

stw_status *stw_cli_run_evaluator(const stw_train_flags *flags, const stw_cluster *cluster,
                                  const stw_training_options *run) {
    evaluator_task self = {.flags = flags, .scaffold = STW_SCAFFOLD_INIT};
    stw_status *status = set_up(&self);
    if (!status) status = stw_cluster_follow(cluster, run, evaluate, &self);
    if (!status && self.writer) stw_evaluation_print(&self.evaluator);
    if (self.writer) status = stw_status_first(status, stw_event_writer_finish(self.writer));
    stw_evaluator_close(&self.evaluator);
    stw_training_data_close(&self.training);
    stw_engine_destroy(self.engine);
    return status;
}
