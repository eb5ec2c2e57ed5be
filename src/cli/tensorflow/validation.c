#include "cli/tensorflow/validation.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/memory.h"
#include "cli/tensorflow/columns.h"
#include "cli/text.h"
#include "session/context.h"

static bool is_on_schedule(const stw_validation *self, int64_t step) {
    return self->every_steps > 0 && step % self->every_steps < self->stride;
}

/* ---- An evaluation ---- */

/* A run of 0.1.0 has a best value in its patience count, but no record of its step. */
static void note_best(stw_validation *self, double value, int64_t step) {
    double best = isnan(self->best.value) ? self->saved.count.best : self->best.value;
    if (!isnan(best) && !(self->ranking.higher_is_better ? value > best : value < best)) return;
    self->best.value = value;
    self->best.step = step;
}

static void print_best(const stw_validation *self) {
    const char *name = self->evaluator.computation.metrics[self->ranking.metric].info.name;
    bool has_step = !isnan(self->best.value);
    stw_cli_print("best %s: %.7g", name, has_step ? self->best.value : self->saved.count.best);
    if (has_step) stw_cli_print("best step: %" PRId64, self->best.step);
}

/* The evaluation at the last step may become the best, but counts towards patience only if it is on
 * schedule. Otherwise a run that is extended later would stop at another step than a straight one.
 */
static stw_status *publish(stw_validation *self, stw_session *session, int64_t step) {
    const stw_evaluator *evaluator = &self->evaluator;
    STW_TRY(stw_evaluation_publish(evaluator, self->writer, step));
    if (is_on_schedule(self, step))
        STW_TRY(stw_learning_rate_after_evaluation(self->rate, session, evaluator->results));
    if (!self->ranking.name) return NULL;
    double value = evaluator->results[self->ranking.metric];
    note_best(self, value, step);
    if (is_on_schedule(self, step))
        stw_patience_report(&self->patience, self->life, self->ranking.name, value);
    return stw_session_report(session, self->ranking.name, value);
}

/* Pauses a cluster's workers. The steps that they have in flight still finish, so this updates
 * `step`. */
static stw_status *pause_workers(stw_validation *self, stw_session *session, int64_t *step) {
    int64_t seen = *step;
    STW_TRY(stw_cluster_hold(session));
    STW_TRY(stw_session_global_step(session, step));
    self->stride += *step - seen;
    return NULL;
}

/* A stop signal does not wait for a long evaluation. The checkpoint records it as pending, and the
 * resumed run repeats it. */
static stw_status *evaluate(stw_validation *self, stw_session *session, int64_t step,
                            bool is_last) {
    bool is_complete;
    STW_TRY(pause_workers(self, session, &step));
    STW_TRY(stw_evaluator_run(&self->evaluator, session, !is_last, &is_complete));
    self->saved.pending_step = is_complete ? -1 : step;
    if (!is_complete) return NULL;
    self->measured_step = step;
    return publish(self, session, step);
}

stw_status *stw_validation_after_step(stw_validation *self, stw_session *session,
                                      int64_t step_before) {
    int64_t step, last_step = self->record->last_step;
    STW_TRY(stw_session_global_step(session, &step));
    self->stride = step - step_before;
    bool is_last = last_step != STW_DEFAULT && step >= last_step;
    return is_last || is_on_schedule(self, step) ? evaluate(self, session, step, is_last) : NULL;
}

stw_status *stw_validation_run_pending(stw_validation *self, stw_session *session) {
    int64_t step;
    STW_TRY(stw_session_global_step(session, &step));
    if (!stw_validation_is_pending(self, step)) return NULL;
    return evaluate(self, session, step, step == self->record->last_step);
}

stw_status *stw_validation_finish(stw_validation *self, stw_session *session, bool is_new) {
    int64_t step;
    STW_TRY(stw_session_global_step(session, &step));
    stw_evaluator *evaluator = &self->evaluator;
    if (step != self->measured_step)
        STW_TRY(is_new ? evaluate(self, session, step, true)
                       : stw_evaluator_run(evaluator, session, false, &(bool){false}));
    stw_evaluation_print(evaluator);
    if (self->life->ending.reason == STW_RUN_OUT_OF_PATIENCE) print_best(self);
    return NULL;
}

/* ---- Opening and closing ---- */

/* The event writer is created here and not in `begin`, since a refused resume must create no files.
 */
static stw_status *after_create_session(void *user, stw_context *context) {
    stw_validation *self = user;
    self->measured_step = -1;
    self->stride = 1;
    self->life = context->life;
    stw_patience_check(&self->patience, self->life);
    if (self->writer) return NULL;
    return stw_context_event_writer(
        context, stw_cli_format("%s/" STW_EVAL_DIRECTORY, self->flags->logdir), &self->writer);
}

static stw_status *set_up_ranking(stw_validation *self, stw_engine *engine) {
    const stw_evaluator *evaluator = &self->evaluator;
    STW_TRY(stw_status_annotate(
        stw_ranking_parse(self->flags->keep_best, &evaluator->computation, &self->ranking),
        "--keep-best"));
    self->patience = (stw_patience){
        self->ranking.name,    self->ranking.higher_is_better,           0,
        self->flags->patience, "evaluations; raise --patience to go on", &self->saved.count};
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < evaluator->computation.input_count; i++)
        fingerprint = fingerprint * 31 + stw_pipeline_fingerprint(&evaluator->pipeline, i);
    self->record->ranking_data = fingerprint;
    const char *name = stw_cli_format(STW_RUN_RECORD "/best/%s", self->ranking.name);
    return stw_engine_track(engine, name, &self->best, sizeof self->best, true);
}

stw_status *stw_validation_open(stw_engine *engine, const stw_train_flags *flags,
                                stw_run_record *record, const stw_training_data *data,
                                stw_learning_rate *rate, stw_validation *out) {
    *out = (stw_validation){
        .flags = flags,
        .record = record,
        .every_steps =
            flags->eval_steps == STW_DEFAULT ? data->pipeline.steps_per_epoch : flags->eval_steps,
        .saved = {.count.best = NAN, .pending_step = -1},
        .best.value = NAN,
        .rate = rate,
    };
    if ((flags->patience || flags->lr_patience) && out->every_steps == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "%s needs --eval-steps, since a model that reads its own input "
                                 "has no epochs",
                                 flags->patience ? "--patience" : "--lr-patience");
    STW_TRY(stw_evaluator_open(engine, flags, &data->pipeline, data->classes, &out->evaluator));
    STW_TRY(stw_status_annotate(stw_columns_check(data->columns, &out->evaluator.pipeline),
                                "--eval-data"));
    if (flags->keep_best) STW_TRY(set_up_ranking(out, engine));

    /* The tracked name includes the metric, so that patience restarts if the metric changes. */
    const char *name = stw_cli_format(STW_RUN_RECORD "/%s",
                                      out->ranking.name ? out->ranking.name : STW_EVAL_DIRECTORY);
    return stw_engine_track(engine, name, &out->saved, sizeof out->saved, true);
}

stw_status *stw_validation_hook(stw_validation *self, stw_hook **out) {
    const stw_hook_vtable vtable = {sizeof vtable, .after_create_session = after_create_session};
    return stw_hook_create(&vtable, self, out);
}

void stw_validation_close(stw_validation *self) {
    stw_evaluator_close(&self->evaluator);
}
