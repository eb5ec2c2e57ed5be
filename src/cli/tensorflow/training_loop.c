#include "cli/tensorflow/training_loop.h"

#include <inttypes.h>
#include <string.h>

#include <steward/log.h>

#include "session/context.h"

/* The session itself checks the loss and reports it. */
static stw_status *report_metrics(const stw_cli_trainer *self, stw_session *session) {
    const stw_computation *computation = &self->data.computation;
    stw_losses *shown = self->progress.metrics;
    for (size_t i = 0; i < computation->metric_count; i++) {
        const char *name = computation->metrics[i].info.name;
        if (strcmp(name, STW_LOSS) == 0) continue;
        double value = stw_computation_result(computation, self->run, i);
        stw_losses_add(shown++, value);
        STW_TRY(stw_session_report(session, name, value));
    }
    return NULL;
}

/* STW_OUT_OF_RANGE ends the input only for a model that reads its own. When the pipeline feeds the
 * model, it is an ordinary failure. */
static stw_status *note_end_of_input(stw_cli_trainer *self, stw_status *status, int64_t step) {
    if (stw_status_code(status) != STW_OUT_OF_RANGE) return status;
    if (!stw_pipeline_has_data(&self->data.pipeline)) {
        self->has_input_ended = !self->is_worker;
        return status;
    }
    stw_status *fault = stw_status_format(STW_FAILED_PRECONDITION, "step %" PRId64 " failed: %s",
                                          step + 1, stw_status_message(status));
    stw_status_free(status);
    return fault;
}

static stw_status *train_step(void *user, stw_session *session, int64_t step) {
    stw_cli_trainer *self = user;
    if (self->has_validation && stw_validation_is_pending(&self->validation, step))
        return NULL; /* a rollback restored a pending evaluation, which goes first */
    const stw_batch *batch;
    STW_TRY(note_end_of_input(
        self, stw_pipeline_get(&self->data.pipeline, stw_cluster_position(session), &batch), step));
    STW_TRY(stw_learning_rate_before_run(&self->rate, session, step));
    stw_computation_prepare(&self->data.computation, batch->tensors, self->run);
    STW_TRY(note_end_of_input(self, stw_session_run(session, self->run), step));
    stw_learning_rate_after_run(&self->rate, step);
    STW_TRY(report_metrics(self, session));
    return self->has_validation ? stw_validation_after_step(&self->validation, session, step)
                                : NULL;
}

static stw_status *take_steps(stw_cli_trainer *self, stw_session *session) {
    stw_status *status = NULL;
    while (!status) {
        if (self->has_validation) STW_TRY(stw_validation_run_pending(&self->validation, session));
        if (stw_session_should_stop(session)) break;
        status = stw_session_step(session, train_step, self);
    }
    if (stw_status_code(status) != STW_OUT_OF_RANGE) return status;
    /* The end is recorded only here, since a chief first waits for the workers' input to end too.
     */
    if (self->has_input_ended) stw_lifecycle_end(self->life, STW_RUN_OUT_OF_INPUT);
    stw_status_free(status);
    return NULL;
}

stw_status *stw_training_loop_run(stw_cli_trainer *self, stw_session *session) {
    self->was_finished = !stw_session_raw(session);
    if (self->was_finished) return NULL;
    int64_t first_step, step;
    STW_TRY(stw_session_global_step(session, &first_step));
    STW_TRY(take_steps(self, session));
    if (self->cluster)
        stw_log(STW_LOG_INFO, "this task has taken %" PRId64 " of the run's steps",
                stw_cluster_position(session));
    if (self->is_worker) return NULL;
    STW_TRY(stw_session_global_step(session, &step));

    stw_run_end end = self->life->ending.reason;
    if (!stw_lifecycle_is_finished(self->life)) return NULL; /* closing the session reports why */
    if (end == STW_RUN_OUT_OF_INPUT)
        stw_log(STW_LOG_INFO, "the model's input ended after step %" PRId64, step);
    else if (step == first_step && end == STW_RUN_AT_LAST_STEP)
        stw_log(STW_LOG_INFO,
                "the run is already at step %" PRId64 "; raise --steps or --epochs to go on", step);
    return self->has_validation
               ? stw_validation_finish(&self->validation, session, step > first_step)
               : NULL;
}
