/* `steward train`: opens the model and its data, makes the hooks, and runs the session. */
#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/signals.h"
#include "cli/tensorflow/columns.h"
#include "cli/tensorflow/jobs.h"
#include "cli/tensorflow/resume_check.h"
#include "cli/tensorflow/split.h"
#include "cli/tensorflow/training_session.h"
#include "cli/tensorflow/warm_start_check.h"
#include "cli/text.h"
#include "session/context.h"

/* ---- The run's record ---- */

static stw_status *choose_last_step(const stw_train_flags *flags, int64_t steps_per_epoch,
                                    int64_t *out) {
    *out = flags->steps;
    if (flags->steps != STW_DEFAULT) return NULL;
    if (steps_per_epoch == 0 && flags->epochs != STW_DEFAULT)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "--epochs needs --data, and this model reads "
                                 "its own input: give --steps, or neither");
    if (steps_per_epoch == 0) {
        stw_log(STW_LOG_INFO, "without --steps, training goes on until the model's input ends");
    } else if (flags->epochs == STW_DEFAULT) {
        stw_log(STW_LOG_INFO, "without --steps or --epochs, training takes one epoch");
        *out = steps_per_epoch;
    } else if (__builtin_mul_overflow(flags->epochs, steps_per_epoch, out)) {
        *out = INT64_MAX;
    }
    return NULL;
}

static stw_run_record record_of(const stw_train_flags *flags, const stw_training_data *data) {
    if (!stw_pipeline_has_data(&data->pipeline)) return (stw_run_record){0};
    const stw_dataset *rows = data->pipeline.rows; /* of all the parts */
    return (stw_run_record){.batch_size = rows ? flags->batch_size : 0,
                            .seed = flags->keeps_order ? STW_NO_SHUFFLE : flags->seed,
                            .rows = rows ? stw_dataset_rows(rows) : 0,
                            .input_count = (int64_t)data->computation.input_count};
}

/* ---- Hooks ---- */

static stw_status *describe_progress(void *details, stw_context *context) {
    context->life->progress_details = *(const stw_progress_details *)details;
    return NULL;
}

static stw_status *set_up_progress(stw_cli_trainer *self) {
    const stw_computation *computation = &self->data.computation;
    stw_progress_details *details = &self->progress;
    *details = (stw_progress_details){self->data.pipeline.steps_per_epoch, 0,
                                      STW_CLI_NEW(const char *, computation->metric_count),
                                      STW_CLI_NEW(stw_losses, computation->metric_count)};
    for (size_t i = 0; i < computation->metric_count; i++)
        if (strcmp(computation->metrics[i].info.name, STW_LOSS) != 0)
            details->metric_names[details->metric_count++] =
                stw_cli_escaped(computation->metrics[i].info.name);
    const stw_hook_vtable vtable = {sizeof vtable, .begin = describe_progress};
    return stw_hook_create(&vtable, details, &self->progress_hook);
}

static stw_status *after_create_session(void *user, stw_context *context) {
    stw_cli_trainer *self = user;
    self->life = context->life;
    /* This launch may ask for more steps, but a model's input that has ended stays ended. */
    bool has_ended = context->raw->restored_ending.reason == STW_RUN_OUT_OF_INPUT ||
                     self->record.ending == STW_RECORDED_INPUT_END;
    if (has_ended && !stw_pipeline_has_data(&self->data.pipeline))
        stw_lifecycle_end(self->life, STW_RUN_OUT_OF_INPUT);
    stw_learning_rate_after_restore(&self->rate, stw_context_step(context),
                                    context->raw->has_changed_model);
    return context->raw->restored_from ? NULL : stw_warm_start_check(self->flags, &self->data);
}

static stw_hook **next_hook(stw_cli_trainer *self) {
    return &self->chief_hooks[self->chief_hook_count++];
}

/* The resume check comes before the hooks that act on the restored data position and evaluation. */
static stw_status *add_chief_hooks(stw_cli_trainer *self) {
    const stw_hook_vtable vtable = {sizeof vtable, .after_create_session = after_create_session};
    STW_TRY(stw_hook_create(&vtable, self, next_hook(self)));
    STW_TRY(stw_resume_check_hook(self->engine, self->flags->logdir, &self->data, &self->record,
                                  next_hook(self)));
    if (self->data.pipeline.exported && !self->cluster)
        STW_TRY(
            stw_exported_dataset_hook(self->data.pipeline.exported, self->engine, next_hook(self)));
    return self->has_validation ? stw_validation_hook(&self->validation, next_hook(self)) : NULL;
}

/* ---- The trainer ---- */

static stw_status *set_up(stw_cli_trainer *self) {
    const stw_train_flags *flags = self->flags;
    if (self->cluster && flags->rollback_lr_factor > 0)
        return stw_status_create(STW_UNIMPLEMENTED,
                                 "--rollback-lr-factor does not work in a cluster, "
                                 "whose steps cannot be repeated");
    STW_TRY(stw_cli_open_model(flags->model, flags->tags, self->cluster, &self->engine));
    stw_engine_count_steps(self->engine); /* whatever the model does with a step variable */
    const stw_task *task = self->cluster ? stw_cluster_task(self->cluster) : &(stw_task){0};
    STW_TRY(stw_training_data_open(self->engine, flags, task, &self->data));
    self->record = record_of(flags, &self->data);
    STW_TRY(stw_columns_track(self->data.columns, self->engine));
    STW_TRY(stw_split_track(stw_split_of(&flags->reading, &self->data.pipeline), self->engine));

    stw_validation *validation = &self->validation;
    if (self->has_validation)
        STW_TRY(stw_validation_open(self->engine, flags, &self->record, &self->data, &self->rate,
                                    validation));
    STW_TRY(stw_learning_rate_open(self->engine, flags,
                                   self->has_validation ? &validation->evaluator.computation : NULL,
                                   &self->rate));
    STW_TRY(choose_last_step(flags, self->data.pipeline.steps_per_epoch, &self->record.last_step));
    for (size_t i = 0; i < flags->drop.count; i++)
        STW_TRY(stw_engine_drop(self->engine, flags->drop.items[i]));
    STW_TRY(stw_resume_check_model(self->engine, &self->data.computation, flags->accept_model));
    STW_TRY(set_up_progress(self));
    return add_chief_hooks(self);
}

/* Whether this task evaluates. A chief leaves that to the cluster's evaluator, unless it needs the
 * results itself. */
static bool evaluates(const stw_cli_trainer *self) {
    if (!stw_train_has_eval_data(self->flags) || self->is_worker) return false;
    return !self->cluster || !stw_cluster_has_evaluator(self->cluster) || self->flags->keep_best ||
           self->flags->lr_patience;
}

static stw_status *train(const stw_train_flags *flags, const stw_cluster *cluster,
                         bool *out_must_run_locally) {
    stw_cli_trainer self = {.flags = flags,
                            .cluster = cluster,
                            .is_worker =
                                cluster && stw_cluster_task(cluster)->role == STW_TASK_WORKER,
                            .run = stw_cli_require(stw_run_create())};
    self.has_validation = evaluates(&self);
    stw_status *status = set_up(&self);
    if (!status) status = stw_cli_trainer_run_session(&self);
    stw_cli_on_stop_signal(STW_STOP_NEVER);

    stw_hook_destroy(self.progress_hook);
    for (size_t i = 0; i < self.chief_hook_count; i++) stw_hook_destroy(self.chief_hooks[i]);
    stw_validation_close(&self.validation);
    stw_run_destroy(self.run);
    stw_training_data_close(&self.data);
    stw_engine_destroy(self.engine);
    *out_must_run_locally = self.was_finished && !self.is_worker;
    return status;
}

/* A finished run starts no cluster. Its chief runs once more without one, to check the flags and
 * print the result. */
stw_status *stw_cli_run_training(const stw_train_flags *flags, const stw_cluster *cluster) {
    bool must_run_locally;
    STW_TRY(train(flags, cluster, &must_run_locally));
    return must_run_locally ? train(flags, NULL, &must_run_locally) : NULL;
}
