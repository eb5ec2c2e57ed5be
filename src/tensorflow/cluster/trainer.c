/* The session of a chief or a worker: a training session that waits for missing tasks, and ends
 * when the cluster's run does. */
#include "tensorflow/cluster/trainer.h"

#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/options.h"
#include "format/crc32c.h"
#include "lifecycle/preemption.h"
#include "monitored/training_session.h"
#include "session/engine.h"
#include "tensorflow/cluster/placement.h"

stw_status *stw_trainer_check_unfinished(const stw_trainer *self) {
    bool is_finished;
    STW_TRY(stw_finish_check(&self->finish, &is_finished));
    return is_finished ? stw_status_format(STW_OUT_OF_RANGE, "the run is finished") : NULL;
}

/* ---- Creating the raw session ----
 * Waiting for a task does not count against the limit on recoveries, so a task may take up to the
 * cluster's `wait_secs` to restart. */

static stw_status *attempt_once(stw_trainer *self, const stw_session_manager *manager,
                                stw_session **out) {
    *out = NULL;
    self->generation = 0;
    stw_session *control;
    STW_TRY(stw_session_create(self->base.engine, manager->config, &control));
    stw_status *status =
        stw_session_finish(control, self->role->attempt(self, manager, control, out));
    if (!status) return NULL;
    status = stw_session_finish(*out, status);
    *out = NULL;
    return status;
}

static stw_status *attempt(void *user, const stw_session_manager *manager, stw_session **out) {
    stw_trainer *self = user;
    double limit = self->cluster->options.wait_secs, deadline = stw_now() + limit;
    stw_status *status = NULL, *reported = NULL;
    while (!status && !(status = stw_trainer_check_unfinished(self))) {
        status = attempt_once(self, manager, out);
        if (!stw_status_in(status, STW_RECOVERABLE_CODES)) break;
        if (strcmp(stw_status_message(status), stw_status_message(reported)) != 0)
            stw_log(STW_LOG_INFO, "waiting: %s", stw_status_message(status));
        stw_status_free(reported);
        reported = status;
        status = stw_now() < deadline
                     ? stw_sleep_unless_preempted(0.2)
                     : stw_status_format(STW_DEADLINE_EXCEEDED, "gave up after waiting %g s: %s",
                                         limit, stw_status_message(reported));
    }
    stw_status_free(reported);
    return status;
}

/* ---- The session ---- */

/* Takes note of a NaN loss. If `outcome` is the end of this task's input, waits until the other
 * tasks are done too. Returns the error, if any, that interrupted the wait. */
static stw_status *wait_if_input_ended(stw_trainer *self, const stw_status *outcome) {
    if (stw_status_is_nan(outcome)) self->done_generation = self->nan_generation = self->generation;
    if (stw_status_code(outcome) != STW_OUT_OF_RANGE || !self->context->raw) return NULL;
    return self->role->on_input_end(self);
}

static stw_status *check_running(const stw_session *session) {
    return session->inner ? NULL : stw_status_format(STW_OUT_OF_RANGE, "the run is finished");
}

static stw_status *run_trainer(stw_session *session, stw_run *run) {
    stw_trainer *self = (stw_trainer *)session;
    STW_TRY(check_running(session));
    stw_status *status = stw_session_execute(session->inner, run);
    return self->depth > 0 ? status : stw_status_first(wait_if_input_ended(self, status), status);
}

static stw_status *begin_step(stw_session *session) {
    ((stw_trainer *)session)->depth++;
    STW_TRY(check_running(session));
    return stw_session_begin_step(session->inner);
}

static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    stw_trainer *self = (stw_trainer *)session;
    stw_status *interruption =
        --self->depth == 0 && session->inner ? wait_if_input_ended(self, outcome) : NULL;
    /* Keep the preemption out of the step's outcome: a failed step prevents the last save. */
    if (stw_status_code(interruption) == STW_PREEMPTED)
        return stw_status_first(interruption, stw_session_end_step(session->inner, outcome, again));
    return stw_session_end_step(session->inner, stw_status_first(interruption, outcome), again);
}

static stw_status *global_step(stw_session *session, int64_t *out_step) {
    if (stw_session_raw(session)) return stw_session_global_step(session->inner, out_step);
    return stw_finish_newest(&((stw_trainer *)session)->finish, out_step, NULL);
}

static stw_status *close_trainer(stw_session *session, stw_status *outcome) {
    stw_trainer *self = (stw_trainer *)session;
    outcome = self->role->close(self, outcome);
    stw_heartbeat_stop(self->heartbeat);
    self->heartbeat = NULL;
    return stw_status_ignore(outcome, STW_CODE_BIT(STW_OUT_OF_RANGE));
}

static void destroy(stw_session *session) {
    stw_trainer *self = (stw_trainer *)session;
    stw_heartbeat_stop(self->heartbeat); /* after a failed start */
    const int64_t **own_steps = &session->engine->own_steps;
    if (self->positions && *own_steps == &self->positions[self->cluster->task.part])
        *own_steps = NULL;
    free(self->positions);
    stw_tensor_destroy(self->training);
}

static const stw_session_vtable vtable = {
    .run = run_trainer,
    .begin_step = begin_step,
    .end_step = end_step,
    .global_step = global_step,
    .close = close_trainer,
    .destroy = destroy,
};

/* ---- Setting up ---- */

static stw_status *set_up(stw_trainer *self, const stw_cluster *cluster,
                          const stw_training_options *options) {
    self->cluster = cluster;
    self->role = cluster->task.role == STW_TASK_CHIEF ? &stw_chief_role : &stw_worker_role;
    self->last_step = options->last_step;
    STW_TRY(stw_finish_init(&self->finish, cluster, options));
    STW_TRY(stw_tf_check_shared_path(options->logdir));
    self->positions = calloc(cluster->trainer_count, sizeof *self->positions);
    if (!self->positions) return stw_out_of_memory();

    stw_engine *engine = self->base.engine;
    engine->own_steps = &self->positions[cluster->task.part];
    if (engine->counts_steps || !stw_engine_global_step(engine))
        engine->shared_step = STW_SHARED_STEP;
    engine->counts_steps = false;
    return NULL;
}

static stw_status *add_role(stw_trainer *self, stw_session *training) {
    self->context = stw_monitored_session_context(training);
    const char *goal = self->cluster->options.goal;
    if (goal) self->context->life->ending.goal = stw_crc32c(0, goal, strlen(goal));
    stw_monitored_session_delegate(training, attempt, self);
    stw_hook *hook;
    STW_TRY(stw_hook_create(&self->role->hook, self, &hook));
    return stw_context_add_hook(self->context, hook, true);
}

static stw_status *start(stw_trainer *self, stw_training_options options) {
    STW_TRY(stw_trainer_check_unfinished(self));
    options.is_chief = self->role == &stw_chief_role;
    if (options.is_chief) STW_TRY(stw_heartbeat_start(self->cluster, &self->heartbeat));
    stw_session *training;
    stw_status *status = stw_training_session_allocate(self->base.engine, &options, &training);
    if (!status) status = add_role(self, training);
    STW_TRY(stw_monitored_session_start(&training, status));
    self->base.inner = training;
    return NULL;
}

/* STW_OUT_OF_RANGE means a finished run only if the marker file agrees, since an initializer can
 * fail with that code too. */
static stw_status *start_unless_finished(stw_trainer *self, const stw_training_options *options) {
    stw_status *status = start(self, *options);
    if (stw_status_code(status) != STW_OUT_OF_RANGE) return status;
    bool is_finished = false;
    stw_status_warn(stw_finish_check(&self->finish, &is_finished));
    if (!is_finished) return status;
    stw_status_free(status);
    stw_log(STW_LOG_INFO, "the run in '%s' is already finished", options->logdir);
    return NULL;
}

stw_status *stw_cluster_session_create(stw_engine *engine, const stw_training_options *options,
                                       stw_session **out) {
    *out = NULL;
    stw_training_options whole = STW_TRAINING_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, options));
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    if (!model->cluster)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the model is not placed on a cluster: open it with the option "
                                 "`cluster`, as a chief or a worker");
    stw_session *session;
    STW_TRY(stw_session_allocate(&vtable, sizeof(stw_trainer), engine, model->cluster->self->target,
                                 &session));
    stw_status *status = set_up((stw_trainer *)session, model->cluster, &whole);
    if (!status) status = start_unless_finished((stw_trainer *)session, &whole);
    session->closed = status != NULL; /* after a failed start there is nothing to close */
    if (status) return stw_session_finish(session, status);
    session->refuses_second_close = true;
    *out = session;
    return NULL;
}

int64_t stw_cluster_position(stw_session *session) {
    const stw_trainer *self = (const stw_trainer *)session;
    if (session->vtable == &vtable) return self->positions[self->cluster->task.part];
    int64_t step;
    stw_status_warn(stw_session_global_step(session, &step));
    return step;
}

stw_status *stw_cluster_hold(stw_session *session) {
    stw_trainer *self = (stw_trainer *)session;
    bool is_chief = session->vtable == &vtable && self->role == &stw_chief_role;
    return is_chief && !session->closed && stw_session_raw(session) ? stw_chief_hold(self) : NULL;
}
