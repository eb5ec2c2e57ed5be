/* A cluster's evaluator: measures each checkpoint on a model of its own, so nobody waits for it. */
#include <steward/session_manager.h>

#include "cli/memory.h"
#include "cli/tensorflow/jobs.h"
#include "cli/tensorflow/validation.h"

/* Apart from the chief's curves, which it may be writing too. */ #include "summary/writer.h"

    typedef struct {
    const stw_train_flags *flags;
    stw_engine *engine;
    stw_scaffold scaffold;
    stw_evaluator evaluator;
    stw_event_writer *writer; /* from the first result on */
} evaluator_task;

static stw_status *measure(evaluator_task *self, const char *prefix) {
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.intra_op_threads = config.inter_op_threads = self->flags->threads;
    config.allow_soft_placement = true;
    stw_session_manager manager = STW_SESSION_MANAGER_INIT;
    manager.config = &config;
    manager.scaffold = &self->scaffold;
    manager.checkpoint_path = prefix;
    stw_session *session;
    STW_TRY(stw_session_manager_prepare(&manager, self->engine, &session));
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
    if (flags->eval_data.count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "an evaluator needs --eval-data");
    STW_TRY(stw_cli_open_model(flags->model, flags->tags, NULL, &self->engine));
    STW_TRY(stw_evaluator_open(self->engine, flags, &self->evaluator));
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
    stw_engine_destroy(self.engine);
    return status;
}
