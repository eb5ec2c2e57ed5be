/* `steward train`: a training session on the batches of a supply. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/signals.h"
#include "cli/tensorflow/jobs.h"
#include "cli/tensorflow/resume_check.h"
#include "cli/tensorflow/split.h"
#include "cli/tensorflow/validation.h"
#include "cli/tensorflow/warm_start_check.h"
#include "cli/text.h"
#include "session/context.h"

typedef struct {
    const stw_train_flags *flags;
    const stw_cluster *cluster; /* NULL on one machine */
    bool is_worker;             /* beside a chief, which decides when training ends */
    bool was_finished;          /* by an earlier cluster */
    stw_engine *engine;
    stw_training_data data;
    stw_learning_rate rate;
    stw_progress_details progress;
    stw_run *run;
    stw_run_record record;
    stw_lifecycle *life; /* of a chief */
    bool has_input_ended;
    stw_hook *progress_hook;
    stw_hook *chief_hooks[4];
    size_t chief_hook_count;
    bool is_validated;
    stw_validation validation;
} trainer;

/* ---- The loop ---- */

/* The session itself checks the loss and reports it. */
static stw_status *report_metrics(const trainer *self, stw_session *session) {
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

/* With data from a supply, "out of range" is a fault like any other, and no end of the input. */
static stw_status *note_end_of_input(trainer *self, stw_status *status, int64_t step) {
    if (stw_status_code(status) != STW_OUT_OF_RANGE) return status;
    if (!stw_supply_has_data(&self->data.supply)) {
        self->has_input_ended = !self->is_worker;
        return status;
    }
    stw_status *fault = stw_status_format(STW_FAILED_PRECONDITION, "step %" PRId64 " failed: %s",
                                          step + 1, stw_status_message(status));
    stw_status_free(status);
    return fault;
}

static stw_status *train_step(void *user, stw_session *session, int64_t step) {
    trainer *self = user;
    if (self->is_validated && stw_validation_is_owed(&self->validation, step))
        return NULL; /* a rollback has restored such a step, and the loop catches up first */
    const stw_batch *batch;
    STW_TRY(note_end_of_input(
        self, stw_supply_get(&self->data.supply, stw_cluster_position(session), &batch), step));
    STW_TRY(stw_learning_rate_before_run(&self->rate, session, step));
    stw_computation_prepare(&self->data.computation, batch->tensors, self->run);
    STW_TRY(note_end_of_input(self, stw_session_run(session, self->run), step));
    stw_learning_rate_after_run(&self->rate, step);
    STW_TRY(report_metrics(self, session));
    return self->is_validated ? stw_validation_after_step(&self->validation, session, step) : NULL;
}

static stw_status *take_steps(trainer *self, stw_session *session) {
    stw_status *status = NULL;
    while (!status) {
        if (self->is_validated) STW_TRY(stw_validation_catch_up(&self->validation, session));
        if (stw_session_should_stop(session)) break;
        status = stw_session_step(session, train_step, self);
    }
    if (stw_status_code(status) != STW_OUT_OF_RANGE) return status;
    /* Only now, since a chief first waits for the workers' input to end too. */
    if (self->has_input_ended) stw_lifecycle_end(self->life, STW_RUN_OUT_OF_INPUT);
    stw_status_free(status);
    return NULL;
}

static stw_status *drive(trainer *self, stw_session *session) {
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
    if (!stw_lifecycle_is_finished(self->life)) return NULL; /* closing says why */
    if (end == STW_RUN_OUT_OF_INPUT)
        stw_log(STW_LOG_INFO, "the model's input ended after step %" PRId64, step);
    else if (step == first_step && end == STW_RUN_AT_LAST_STEP)
        stw_log(STW_LOG_INFO,
                "the run is already at step %" PRId64 "; raise --steps or --epochs to go on", step);
    return self->is_validated
               ? stw_validation_conclude(&self->validation, session, step > first_step)
               : NULL;
}

/* ---- The session ---- */

static void end_hung_process(void *user, int64_t step) {
    (void)user;
    stw_log(STW_LOG_ERROR, "giving up on step %" PRId64 "; run the same command again to resume",
            step + 1);
    _Exit(stw_is_preempted() ? EX_TEMPFAIL : EXIT_FAILURE);
}

static stw_status *after_create_session(void *user, stw_context *context) {
    trainer *self = user;
    self->life = context->life;
    /* This launch may have more steps, but a model's input that has ended stays so. */
    bool has_ended = context->raw->restored_ending.reason == STW_RUN_OUT_OF_INPUT ||
                     self->record.ending == STW_RECORDED_INPUT_END;
    if (has_ended && !stw_supply_has_data(&self->data.supply))
        stw_lifecycle_end(self->life, STW_RUN_OUT_OF_INPUT);
    stw_learning_rate_after_restore(&self->rate, stw_context_step(context),
                                    context->raw->has_changed_model);
    return context->raw->restored_from ? NULL : stw_warm_start_check(self->flags, &self->data);
}

static stw_status *describe_progress(void *details, stw_context *context) {
    context->life->progress_details = *(const stw_progress_details *)details;
    return NULL;
}

static stw_warm_start warm_start_of(const stw_train_flags *flags) {
    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = flags->warm_start;
    warm_start.with_optimizer = flags->warm_optimizer;
    warm_start.skip = flags->warm_skip.items;
    warm_start.skip_count = flags->warm_skip.count;
    warm_start.rename = flags->warm_rename.items;
    warm_start.rename_count = flags->warm_rename.count;
    warm_start.include = flags->warm_include.items;
    warm_start.include_count = flags->warm_include.count;
    warm_start.exclude = flags->warm_exclude.items;
    warm_start.exclude_count = flags->warm_exclude.count;
    warm_start.strip_prefix = flags->warm_strip_prefix;
    return warm_start;
}

static stw_status *supervise(trainer *self) {
    const stw_train_flags *flags = self->flags;
    const stw_warm_start warm_start = warm_start_of(flags);
    stw_scaffold scaffold = STW_SCAFFOLD_INIT;
    scaffold.init_op = flags->init_op;
    scaffold.warm_start = flags->warm_start ? &warm_start : NULL;

    const stw_session_config config = stw_cli_session_config(flags->threads);

    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = flags->rollbacks;
    safety.watchdog_secs = flags->watchdog_secs;
    safety.time_limit_secs = self->is_worker ? 0 : flags->time_limit_secs; /* the chief saves */
    safety.save_retry_secs = flags->save_retry_secs;
    safety.on_hang = end_hung_process;
    safety.on_rollback = flags->rollback_lr_factor > 0 ? stw_learning_rate_on_rollback : NULL;
    safety.user = &self->rate;

    const stw_port *loss = stw_ports_find(self->data.computation.metrics,
                                          self->data.computation.metric_count, STW_LOSS);
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = flags->logdir;
    options.last_step = self->record.last_step;
    options.save_steps = flags->save_steps;
    options.save_secs = flags->save_secs;
    options.keep = flags->keep;
    options.snapshot_limit = flags->snapshot_limit;
    options.best_metric = self->validation.ranking.name;
    options.higher_is_better = self->validation.ranking.higher_is_better;
    options.loss = loss ? loss->tensor : NULL;
    options.hooks = &self->progress_hook;
    options.hook_count = 1;
    options.chief_only_hooks = self->chief_hooks;
    options.chief_only_hook_count = self->chief_hook_count;
    options.scaffold = &scaffold;
    options.config = &config;
    options.safety = &safety;
    options.stop_grace_secs = flags->stop_grace_secs;

    stw_session *session;
    stw_cli_on_stop_signal(STW_STOP_BY_SESSION);
    STW_TRY((self->cluster ? stw_cluster_session_create
                           : stw_training_session_create)(self->engine, &options, &session));
    return stw_session_finish(session, drive(self, session));
}

/* ---- Setting up ---- */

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
    if (!stw_supply_has_data(&data->supply)) return (stw_run_record){0};
    const stw_dataset *rows = data->supply.rows; /* of all the parts */
    return (stw_run_record){.batch_size = rows ? flags->batch_size : 0,
                            .seed = flags->keeps_order ? STW_NO_SHUFFLE : flags->seed,
                            .rows = rows ? stw_dataset_rows(rows) : 0,
                            .input_count = (int64_t)data->computation.input_count};
}

static stw_status *set_up_progress(trainer *self) {
    const stw_computation *computation = &self->data.computation;
    stw_progress_details *details = &self->progress;
    *details = (stw_progress_details){self->data.supply.steps_per_epoch, 0,
                                      STW_CLI_NEW(const char *, computation->metric_count),
                                      STW_CLI_NEW(stw_losses, computation->metric_count)};
    for (size_t i = 0; i < computation->metric_count; i++)
        if (strcmp(computation->metrics[i].info.name, STW_LOSS) != 0)
            details->metric_names[details->metric_count++] =
                stw_cli_escaped(computation->metrics[i].info.name);
    const stw_hook_vtable vtable = {sizeof vtable, .begin = describe_progress};
    return stw_hook_create(&vtable, details, &self->progress_hook);
}

static stw_hook **next_hook(trainer *self) {
    return &self->chief_hooks[self->chief_hook_count++];
}

/* The check of a resume goes before those that act on what was restored. */
static stw_status *add_chief_hooks(trainer *self) {
    const stw_hook_vtable vtable = {sizeof vtable, .after_create_session = after_create_session};
    STW_TRY(stw_hook_create(&vtable, self, next_hook(self)));
    STW_TRY(stw_resume_check_hook(self->engine, self->flags->logdir, &self->data, &self->record,
                                  next_hook(self)));
    if (self->data.supply.exported && !self->cluster)
        STW_TRY(
            stw_exported_dataset_hook(self->data.supply.exported, self->engine, next_hook(self)));
    return self->is_validated ? stw_validation_hook(&self->validation, next_hook(self)) : NULL;
}

static stw_status *set_up(trainer *self) {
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
    STW_TRY(stw_split_track(stw_split_of(&flags->reading, &self->data.supply), self->engine));

    stw_validation *validation = &self->validation;
    if (self->is_validated)
        STW_TRY(stw_validation_open(self->engine, flags, &self->record, &self->data, &self->rate,
                                    validation));
    STW_TRY(stw_learning_rate_open(self->engine, flags,
                                   self->is_validated ? &validation->evaluator.computation : NULL,
                                   &self->rate));
    STW_TRY(choose_last_step(flags, self->data.supply.steps_per_epoch, &self->record.last_step));
    for (size_t i = 0; i < flags->drop.count; i++)
        STW_TRY(stw_engine_drop(self->engine, flags->drop.items[i]));
    STW_TRY(stw_resume_check_model(self->engine, &self->data.computation, flags->accept_model));
    STW_TRY(set_up_progress(self));
    return add_chief_hooks(self);
}

/* A chief leaves that to an evaluator, unless it needs the results itself. */
static bool evaluates(const trainer *self) {
    if (!stw_train_has_eval_data(self->flags) || self->is_worker) return false;
    return !self->cluster || !stw_cluster_has_evaluator(self->cluster) || self->flags->keep_best ||
           self->flags->lr_patience;
}

static stw_status *train(const stw_train_flags *flags, const stw_cluster *cluster,
                         bool *out_is_left_over) {
    trainer self = {.flags = flags,
                    .cluster = cluster,
                    .is_worker = cluster && stw_cluster_task(cluster)->role == STW_TASK_WORKER,
                    .run = stw_cli_require(stw_run_create())};
    self.is_validated = evaluates(&self);
    stw_status *status = set_up(&self);
    if (!status) status = supervise(&self);
    stw_cli_on_stop_signal(STW_STOP_NEVER);

    stw_hook_destroy(self.progress_hook);
    for (size_t i = 0; i < self.chief_hook_count; i++) stw_hook_destroy(self.chief_hooks[i]);
    stw_validation_close(&self.validation);
    stw_run_destroy(self.run);
    stw_training_data_close(&self.data);
    stw_engine_destroy(self.engine);
    *out_is_left_over = self.was_finished && !self.is_worker;
    return status;
}

/* A finished run needs no cluster, but its chief still checks the flags and shows the result. */
stw_status *stw_cli_run_training(const stw_train_flags *flags, const stw_cluster *cluster) {
    bool is_left_over;
    STW_TRY(train(flags, cluster, &is_left_over));
    return is_left_over ? train(flags, NULL, &is_left_over) : NULL;
}
