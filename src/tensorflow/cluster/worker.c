/* A worker trains while the gate is open. When it has nothing left to do, it still waits for the
 * chief to finish, since the chief may restore a checkpoint and steps must then be repeated. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <steward/log.h>

#include "base/clock.h"
#include "lifecycle/preemption.h"
#include "tensorflow/cluster/contact.h"
#include "tensorflow/cluster/trainer.h"

static stw_control_name own_state(const stw_trainer *self) {
    return stw_control_state((size_t)self->cluster->task.part);
}

static stw_control_name own_position(const stw_trainer *self) {
    return stw_control_position((size_t)self->cluster->task.part);
}

/* ---- Waiting at the gate ---- */

/* Returns the state of a worker that has no more to do in `generation`, or STW_IDLE if that is
 * 0. */
static int64_t done_state(const stw_trainer *self, int64_t generation) {
    return generation == self->nan_generation ? generation : -generation;
}

/* Reads the gate into `gate`, and sets `out_may_train` if this worker may train. */
static stw_status *try_gate(stw_trainer *self, stw_session *raw, int64_t *gate,
                            bool *out_may_train) {
    STW_TRY(stw_control_read(raw, STW_GATE, gate));
    if (self->generation && llabs(*gate) != self->generation)
        return stw_status_format(STW_ABORTED, "the chief has gone back to its last checkpoint");
    if (*gate <= 0 || *gate == self->done_generation) return NULL;

    int64_t again;
    STW_TRY(stw_control_write(raw, own_state(self).text, STW_TRAINING));
    STW_TRY(stw_control_read(raw, STW_GATE, &again));
    *out_may_train = again == *gate;
    return *out_may_train ? NULL : stw_control_write(raw, own_state(self).text, STW_IDLE);
}

static stw_status *await_gate(stw_trainer *self, stw_session *raw, const char *awaited) {
    const stw_cluster *cluster = self->cluster;
    const char *chief = stw_cluster_chief(cluster)->title;
    STW_TRY(stw_control_write(raw, own_state(self).text, done_state(self, self->done_generation)));
    bool has_logged = false;
    for (double since = stw_now();;) {
        int64_t gate;
        bool may_train = false;
        STW_TRY(stw_trainer_check_unfinished(self));
        STW_TRY(try_gate(self, raw, &gate, &may_train));
        if (may_train) self->generation = gate;
        if (may_train) return NULL;

        double waited = stw_now() - since;
        if (waited >= cluster->options.wait_secs)
            return stw_status_format(STW_DEADLINE_EXCEEDED,
                                     "gave up after waiting %g s for the chief, %s, %s",
                                     cluster->options.wait_secs, chief, awaited);
        if (!has_logged && (has_logged = waited >= 1 || !self->generation))
            stw_log(STW_LOG_INFO, "waiting for the chief, %s, %s", chief, awaited);
        stw_session_heartbeat(raw);
        STW_TRY(stw_sleep_unless_preempted(fmin(0.01 + waited / 10, 0.1)));
    }
}

/* Returns NULL when the worker may train again, and STW_OUT_OF_RANGE when the run is finished.
 * `awaited` completes the message "waiting for the chief". */
static stw_status *pause_at_gate(stw_trainer *self, stw_session *raw, const char *awaited) {
    stw_status *status = await_gate(self, raw, awaited);
    /* At the end of a run, the servers may exit before this worker has seen the marker file. */
    return status ? stw_status_first(stw_trainer_check_unfinished(self), status) : NULL;
}

static stw_status *await_end(stw_trainer *self) {
    self->done_generation = self->generation;
    return stw_status_ignore(pause_at_gate(self, stw_context_session(self->context), "to finish"),
                             STW_CODE_BIT(STW_OUT_OF_RANGE));
}

/* ---- Joining ---- */

static stw_status *attempt(stw_trainer *self, const stw_session_manager *manager,
                           stw_session *control, stw_session **out) {
    STW_TRY(pause_at_gate(self, control, "to make the model ready"));
    stw_session_manager once = *manager;
    once.max_wait_secs = 0;
    stw_status *status = stw_session_manager_wait(&once, self->base.engine, out);
    if (stw_status_code(status) == STW_DEADLINE_EXCEEDED) {
        stw_status_free(status);
        return stw_status_format(STW_UNAVAILABLE,
                                 "some variables are missing, until the chief, %s, restores them; "
                                 "check that it has the same model",
                                 stw_cluster_chief(self->cluster)->title);
    }
    if (status) return status;
    return stw_control_read(*out, own_position(self).text,
                            &self->positions[self->cluster->task.part]);
}

/* ---- The hook ---- */

static stw_status *begin(void *user, stw_context *context) {
    (void)context;
    stw_trainer *self = user;
    STW_TRY(stw_tensor_create(STW_INT64, 0, NULL, &self->training));
    *(int64_t *)stw_tensor_mutable_data(self->training) = STW_TRAINING;
    return NULL;
}

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    (void)context;
    const stw_trainer *self = user;
    /* Set the state again, in case the chief took this worker for lost and reset it. */
    stw_run_assign(request, own_state(self).text, self->training);
    stw_run_fetch_last(request, own_position(self).text);
    stw_run_fetch_last(request, STW_GATE);
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    (void)context;
    stw_trainer *self = user;
    self->positions[self->cluster->task.part] =
        stw_control_result(request, own_position(self).text);
    self->is_gate_closed = stw_control_result(request, STW_GATE) != self->generation;
    return NULL;
}

static bool has_reached_last_step(const stw_trainer *self) {
    return self->last_step != STW_DEFAULT && self->context->life->step >= self->last_step;
}

static stw_status *after_step(void *user, stw_context *context) {
    stw_trainer *self = user;
    if (has_reached_last_step(self)) return await_end(self);
    if (!self->is_gate_closed) return NULL;
    self->is_gate_closed = false;
    stw_status *status = pause_at_gate(self, stw_context_session(context), "to go on");
    if (stw_status_code(status) == STW_OUT_OF_RANGE) stw_context_request_stop(context);
    return stw_status_ignore(status, STW_CODE_BIT(STW_OUT_OF_RANGE));
}

static stw_status *after_create_session(void *user, stw_context *context) {
    stw_trainer *self = user;
    stw_log(STW_LOG_INFO, "joined at step %" PRId64, stw_context_step(context));
    return has_reached_last_step(self) ? await_end(self) : NULL;
}

/* ---- The end ---- */

static stw_status *close_worker(stw_trainer *self, stw_status *outcome) {
    const stw_cluster *cluster = self->cluster;
    bool is_finished = false, is_late = !self->base.inner;
    stw_status_warn(stw_finish_check(&self->finish, &is_finished));
    stw_session *raw = stw_session_raw(self->base.inner);
    /* A preempted worker may have input left, so do not report it as done. */
    int64_t done_in = stw_is_preempted() ? self->done_generation : self->generation;
    if (raw && !is_finished) /* if this fails, the chief finds out by probing */
        stw_status_free(stw_control_write(raw, own_state(self).text, done_state(self, done_in)));
    outcome = stw_session_close_with(self->base.inner, outcome);
    /* The chief released only the servers that were up at the time, so release this task's own. */
    if (is_late) stw_release(cluster, cluster->self, stw_now() + cluster->options.timeout_secs);
    return outcome;
}

const stw_trainer_role stw_worker_role = {
    .attempt = attempt,
    .hook = {.struct_size = sizeof(stw_hook_vtable),
             .begin = begin,
             .after_create_session = after_create_session,
             .before_run = before_run,
             .after_run = after_run,
             .after_step = after_step},
    .on_input_end = await_end,
    .close = close_worker,
};
