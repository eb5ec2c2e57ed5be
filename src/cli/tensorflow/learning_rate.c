/* Which checkpoints a run has depends on timing and on kills. So after NaN the rate is not lowered
 * at the checkpoint that the rollback restores, but at a step computed from the failing step alone.
 * The run restores any checkpoint up to that step, and repeats the steps from there unchanged. */
#include "cli/tensorflow/learning_rate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/run_record.h"
#include "data/number.h"
#include "session/engine.h"

enum { ROLLBACK_STEPS = 100 };
static const double least_improvement = 1e-4; /* as in Keras's ReduceLROnPlateau */

/* ---- The variables ---- */

/* Mixed precision wraps the optimizer in a loss-scaling one, whose own rate is not used. */
static bool is_rate(const stw_variable *variable) {
    const stw_tensor_info *info = &variable->info;
    return variable->key && strcmp(stw_path_base(info->name), "learning_rate") == 0 &&
           !strstr(info->name, "loss_scale") && info->rank == 0 &&
           stw_number_supported(info->dtype) && !stw_number_is_integer(info->dtype);
}

static stw_status *find_variables(stw_learning_rate *self) {
    size_t all = 0;
    while (stw_engine_variable(self->engine, all)) all++;
    self->variables = STW_CLI_NEW(const char *, all);
    for (size_t i = 0; i < all; i++)
        if (is_rate(stw_engine_variable(self->engine, i)))
            self->variables[self->count++] = stw_engine_variable(self->engine, i)->key;
    if (self->count > 0) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "%s needs a variable called learning_rate, and the model has none. "
                             "Compile a Keras model with a fixed rate in place of a schedule",
                             self->flags->lr_patience ? "--lr-patience" : "--rollback-lr-factor");
}

static stw_status *assign(stw_session *raw, const char *variable, stw_dtype dtype, double rate) {
    stw_tensor *value;
    STW_TRY(stw_tensor_create(dtype, 0, NULL, &value));
    stw_number_convert((stw_encoding){.dtype = STW_FLOAT64}, &rate, 1, dtype,
                       stw_tensor_mutable_data(value));
    stw_run *run = stw_run_create();
    stw_run_assign(run, variable, value);
    stw_status *status = stw_session_run(raw, run);
    stw_run_destroy(run);
    stw_tensor_destroy(value);
    return status;
}

static stw_status *read_rate(stw_session *raw, const char *variable, double *out,
                             stw_dtype *out_dtype) {
    stw_tensor *value;
    STW_TRY(stw_session_fetch(raw, variable, &value));
    *out = stw_tensor_number(value, 0);
    *out_dtype = stw_tensor_dtype(value);
    stw_tensor_destroy(value);
    return NULL;
}

static stw_status *lower(const stw_learning_rate *self, stw_session *session, double factor,
                         const char *reason) {
    int64_t step;
    STW_TRY(stw_session_global_step(session, &step));
    for (size_t i = 0; i < self->count; i++) {
        double rate;
        stw_dtype dtype;
        STW_TRY(read_rate(stw_session_raw(session), self->variables[i], &rate, &dtype));
        if ((float)rate <= (float)self->flags->min_lr) continue;
        double lowered = fmax(rate * factor, self->flags->min_lr);
        STW_TRY(assign(stw_session_raw(session), self->variables[i], dtype, lowered));
        stw_log(STW_LOG_INFO,
                "lowering the learning rate from %.4g to %.4g after step %" PRId64 ": %s", rate,
                lowered, step, reason);
    }
    return NULL;
}

/* ---- On a plateau ---- */

stw_status *stw_learning_rate_after_evaluation(stw_learning_rate *self, stw_session *session,
                                               const double *results) {
    if (!self->watched.name) return NULL;
    stw_patience_count_value(&self->plateau, results[self->watched.metric],
                             self->watched.higher_is_better, least_improvement);
    if (self->plateau.values_since >= self->flags->lr_patience) {
        self->plateau.values_since = 0;
        STW_TRY(
            lower(self, session, self->flags->lr_factor, "the evaluation has stopped improving"));
    }
    double rate;
    STW_TRY(read_rate(stw_session_raw(session), self->variables[0], &rate, &(stw_dtype){0}));
    return stw_session_report(session, "learning_rate", rate);
}

/* ---- After NaN ---- */

void stw_learning_rate_after_restore(stw_learning_rate *self, int64_t step, bool has_changed) {
    if (has_changed) self->cuts.changed_at = step;
    self->engine->rollback.earliest = self->cuts.changed_at;
}

/* Sets the step at which a rollback would lower the rate. It is never before the last cut, since
 * earlier checkpoints are no longer kept, nor before a change of the model, since the old model's
 * steps cannot be repeated. */
static void set_rollback_target(stw_learning_rate *self, int64_t steps_done) {
    const stw_rate_cuts *cuts = &self->cuts;
    int64_t earliest = cuts->count > 0 ? cuts->steps[cuts->count - 1] : 0;
    self->engine->rollback.target =
        MAX(steps_done - ROLLBACK_STEPS, MAX(earliest, cuts->changed_at));
    self->cuts_before_restore = *cuts;
}

stw_status *stw_learning_rate_before_run(stw_learning_rate *self, stw_session *session,
                                         int64_t step) {
    double factor = self->flags->rollback_lr_factor;
    if (factor == 0) return NULL;
    set_rollback_target(self, step);
    for (int64_t i = 0; i < self->cuts.count; i++)
        if (self->cuts.steps[i] == step)
            STW_TRY(lower(self, session, factor, "the higher one led to NaN"));
    return NULL;
}

/* The save after this step may find the NaN that the next step's loss would show. Both must lead to
 * the same cut, so the target moves on now. */
void stw_learning_rate_after_run(stw_learning_rate *self, int64_t step) {
    if (self->flags->rollback_lr_factor > 0) set_rollback_target(self, step + 1);
}

stw_status *stw_learning_rate_on_rollback(void *user, stw_session *session, int64_t bad_step,
                                          int attempt) {
    (void)session, (void)bad_step, (void)attempt;
    stw_learning_rate *self = user;
    stw_rate_cuts *cuts = &self->cuts;
    *cuts = self->cuts_before_restore;
    if (cuts->count == STW_MOST_RATE_CUTS)
        memmove(cuts->steps, cuts->steps + 1, (size_t)--cuts->count * sizeof *cuts->steps);
    int64_t target = self->engine->rollback.target, restored = self->engine->counted_steps;
    if (restored > target)
        stw_log(STW_LOG_WARNING,
                "no checkpoint is as old as step %" PRId64
                ", so the rate is lowered at step %" PRId64
                ", and the result depends on when the run saved",
                target, restored);
    cuts->steps[cuts->count++] = MAX(target, restored);
    return NULL;
}

/* ---- Setting up ---- */

stw_status *stw_learning_rate_open(stw_engine *engine, const stw_train_flags *flags,
                                   const stw_computation *evaluation, stw_learning_rate *out) {
    *out = (stw_learning_rate){flags, engine, .plateau.best = NAN};
    if (flags->lr_patience || flags->rollback_lr_factor > 0) STW_TRY(find_variables(out));
    if (flags->rollback_lr_factor > 0) {
        engine->rollback.reach = ROLLBACK_STEPS;
        STW_TRY(stw_engine_track(engine, STW_RUN_RECORD "/rate_cuts", &out->cuts, sizeof out->cuts,
                                 true));
    }
    if (!flags->lr_patience || !evaluation) return NULL;
    STW_TRY(stw_status_annotate(stw_ranking_parse(flags->lr_metric, evaluation, &out->watched),
                                "--lr-metric"));
    const char *name = stw_cli_format(STW_RUN_RECORD "/plateau/%s", out->watched.name);
    return stw_engine_track(engine, name, &out->plateau, sizeof out->plateau, true);
}
