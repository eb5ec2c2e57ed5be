/* `steward train`: a training session whose batch is a function of the step. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/signals.h"
#include "cli/tensorflow/jobs.h"
#include "cli/tensorflow/resume_check.h"
#include "cli/tensorflow/validation.h"
#include "session/context.h"

typedef struct {
    const stw_train_flags *flags;
    const stw_cluster *cluster; /* NULL on one machine */
    bool is_worker;             /* beside a chief, which decides when training ends */
    bool was_finished;          /* by an earlier cluster */
    stw_engine *engine;
    stw_computation computation;
    stw_supply supply;
    stw_run *run;
    stw_run_record record;
    stw_lifecycle *life; /* of a chief */
    bool has_input_ended;
    stw_hook *input_check;
    stw_hook *resume_check;
    bool is_validated;
    stw_validation validation;
} trainer;

/* ---- The loop ---- */

/* The session itself checks the loss and reports it. */
static stw_status *report_metrics(const trainer *self, stw_session *session) {
    for (size_t i = 0; i < self->computation.metric_count; i++) {
        const char *name = self->computation.metrics[i].info.name;
        if (strcmp(name, STW_LOSS) == 0) continue;
        STW_TRY(stw_session_report(session, name,
                                   stw_computation_result(&self->computation, self->run, i)));
    }
    return NULL;
}

/* With data from files, "out of range" is a fault like any other, and no end of the input. */
static stw_status *note_end_of_input(trainer *self, stw_status *status, int64_t step) {
    if (stw_status_code(status) != STW_OUT_OF_RANGE) return status;
    if (!self->supply.batcher) {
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
    const stw_batch *batch = &(stw_batch){0};
    if (self->supply.batcher)
        STW_TRY(stw_batcher_get(self->supply.batcher, stw_cluster_position(session), &batch));
    stw_computation_prepare(&self->computation, batch->tensors, self->run);
    STW_TRY(note_end_of_input(self, stw_session_run(session, self->run), step));
    STW_TRY(report_metrics(self, session));
    return self->is_validated ? stw_validation_after_step(&self->validation, session, step) : NULL;
}

static stw_status *take_steps(trainer *self, stw_session *session) {
    if (self->is_validated) STW_TRY(stw_validation_catch_up(&self->validation, session));
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, train_step, self);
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

/* This launch may have more steps, but a model's input that has ended stays so. */
static stw_status *check_input(void *user, stw_context *context) {
    trainer *self = user;
    self->life = context->life;
    bool has_ended = context->raw->restored_ending.reason == STW_RUN_OUT_OF_INPUT ||
                     self->record.ending == STW_RECORDED_INPUT_END;
    if (has_ended && !self->supply.batcher) stw_lifecycle_end(self->life, STW_RUN_OUT_OF_INPUT);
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

    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.intra_op_threads = config.inter_op_threads = flags->threads;
    config.allow_soft_placement = true; /* a model may name devices that this machine lacks */

    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = flags->rollbacks;
    safety.watchdog_secs = flags->watchdog_secs;
    safety.time_limit_secs = self->is_worker ? 0 : flags->time_limit_secs; /* the chief saves */
    safety.save_retry_secs = flags->save_retry_secs;
    safety.on_hang = end_hung_process;

    const stw_port *loss =
        stw_ports_find(self->computation.metrics, self->computation.metric_count, STW_LOSS);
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
    options.chief_only_hooks =
        (stw_hook *[]){self->input_check, self->resume_check, self->validation.hook};
    options.chief_only_hook_count = self->is_validated ? 3 : 2;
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

static stw_status *set_up(trainer *self) {
    const stw_train_flags *flags = self->flags;
    STW_TRY(stw_cli_open_model(flags->model, flags->tags, self->cluster, &self->engine));
    stw_engine_count_steps(self->engine); /* whatever the model does with a step variable */
    STW_TRY(stw_computation_for_training(self->engine, flags, &self->computation));

    const stw_task *task = self->cluster ? stw_cluster_task(self->cluster) : &(stw_task){0};
    const stw_batch_plan plan = {flags->batch_size, (uint64_t)flags->seed,
                                 .shuffle = !flags->keeps_order, .part = task->part,
                                 .parts = task->parts};
    STW_TRY(stw_supply_open(&self->computation, &flags->data, &plan, &self->supply));
    int64_t steps_per_epoch = 0;
    if (self->supply.batcher) {
        int64_t rows = stw_dataset_rows(self->supply.dataset); /* of all the parts */
        steps_per_epoch = (rows - 1) / flags->batch_size + 1;
        self->record = (stw_run_record){.batch_size = flags->batch_size,
                                        .seed = flags->keeps_order ? STW_NO_SHUFFLE : flags->seed,
                                        .rows = rows,
                                        .input_count = (int64_t)self->computation.input_count};
    }
    if (self->is_validated)
        STW_TRY(stw_validation_open(self->engine, flags, &self->record, steps_per_epoch,
                                    &self->validation));
    STW_TRY(choose_last_step(flags, steps_per_epoch, &self->record.last_step));
    for (size_t i = 0; i < flags->drop.count; i++)
        STW_TRY(stw_engine_drop(self->engine, flags->drop.items[i]));
    const stw_hook_vtable vtable = {sizeof vtable, .after_create_session = check_input};
    STW_TRY(stw_hook_create(&vtable, self, &self->input_check));
    STW_TRY(stw_resume_check_model(self->engine, &self->computation, flags->accept_model));
    return stw_resume_check_hook(self->engine, flags->logdir, &self->computation, &self->supply,
                                 &self->record, &self->resume_check);
}

/* A chief leaves that to an evaluator, unless it needs the results itself. */
static bool evaluates(const trainer *self) {
    if (self->flags->eval_data.count == 0 || self->is_worker) return false;
    return !self->cluster || !stw_cluster_has_evaluator(self->cluster) || self->flags->keep_best;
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

    stw_hook_destroy(self.input_check);
    stw_hook_destroy(self.resume_check);
    stw_validation_close(&self.validation);
    stw_run_destroy(self.run);
    stw_supply_close(&self.supply);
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
