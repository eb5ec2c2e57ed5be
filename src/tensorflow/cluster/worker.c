/* A worker trains while the gate is open. With nothing left to do it stays until the chief has
 * finished, since a restore may yet bring steps back. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <steward/log.h>

#include "base/clock.h"
#include "lifecycle/preemption.h"
#include "tensorflow/cluster/contact.h"
#include "tensorflow/cluster/trainer.h"

static stw_board_name own_state(const stw_trainer *self) {
    return stw_board_state((size_t)self->cluster->task.part);
}

static stw_board_name own_position(const stw_trainer *self) {
    return stw_board_position((size_t)self->cluster->task.part);
}

/* ---- Resting ---- */

/* The state of a worker that has no more to do in `generation`, or STW_RESTING for 0. */
static int64_t spent_state(const stw_trainer *self, int64_t generation) {
    return generation == self->nan_generation ? generation : -generation;
}

/* Leaves the gate's value in `gate`, and returns through `out_is_in` whether it may train. */
static stw_status *try_gate(stw_trainer *self, stw_session *raw, int64_t *gate, bool *out_is_in) {
    STW_TRY(stw_board_read(raw, STW_GATE, gate));
    if (self->generation && llabs(*gate) != self->generation)
        return stw_status_format(STW_ABORTED, "the chief has gone back to its last checkpoint");
    if (*gate <= 0 || *gate == self->spent_generation) return NULL;

    int64_t again;
    STW_TRY(stw_board_write(raw, own_state(self).text, STW_TRAINING));
    STW_TRY(stw_board_read(raw, STW_GATE, &again));
    *out_is_in = again == *gate;
    return *out_is_in ? NULL : stw_board_write(raw, own_state(self).text, STW_RESTING);
}

static stw_status *await_gate(stw_trainer *self, stw_session *raw, const char *awaited) {
    const stw_cluster *cluster = self->cluster;
    const char *chief = stw_cluster_chief(cluster)->title;
    STW_TRY(stw_board_write(raw, own_state(self).text, spent_state(self, self->spent_generation)));
    bool has_said_so = false;
    for (double since = stw_now();;) {
        int64_t gate;
        bool is_in = false;
        STW_TRY(stw_trainer_check_unfinished(self));
        STW_TRY(try_gate(self, raw, &gate, &is_in));
        if (is_in) self->generation = gate;
        if (is_in) return NULL;

        double waited = stw_now() - since;
        if (waited >= cluster->options.wait_secs)
            return stw_status_format(STW_DEADLINE_EXCEEDED,
                                     "gave up after waiting %g s for the chief, %s, %s",
                                     cluster->options.wait_secs, chief, awaited);
        if (!has_said_so && (has_said_so = waited >= 1 || !self->generation))
            stw_log(STW_LOG_INFO, "waiting for the chief, %s, %s", chief, awaited);
        stw_session_heartbeat(raw);
        STW_TRY(stw_sleep_unless_preempted(fmin(0.01 + waited / 10, 0.1)));
    }
}

/* Returns NULL when it may train again, and STW_OUT_OF_RANGE when the run is finished. */
static stw_status *rest(stw_trainer *self, stw_session *raw, const char *awaited) {
    stw_status *status = await_gate(self, raw, awaited);
    /* At the end, the servers may go before this has seen why. */
    return status ? stw_status_first(stw_trainer_check_unfinished(self), status) : NULL;
}

static stw_status *await_end(stw_trainer *self) {
    self->spent_generation = self->generation;
    return stw_status_ignore(rest(self, stw_context_session(self->context), "to finish"),
                             STW_CODE_BIT(STW_OUT_OF_RANGE));
}

/* ---- Joining ---- */

static stw_status *attempt(stw_trainer *self, const stw_session_manager *manager,
                           stw_session *scout, stw_session **out) {
    STW_TRY(rest(self, scout, "to make the model ready"));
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
    return stw_board_read(*out, own_position(self).text,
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
    /* In case the chief took it for lost. */
    stw_run_assign(request, own_state(self).text, self->training);
    stw_run_fetch_last(request, own_position(self).text);
    stw_run_fetch_last(request, STW_GATE);
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    (void)context;
    stw_trainer *self = user;
    self->positions[self->cluster->task.part] = stw_board_result(request, own_position(self).text);
    self->is_holding = stw_board_result(request, STW_GATE) != self->generation;
    return NULL;
}

static bool has_reached_last_step(const stw_trainer *self) {
    return self->last_step != STW_DEFAULT && self->context->life->step >= self->last_step;
}

static stw_status *after_step(void *user, stw_context *context) {
    stw_trainer *self = user;
    if (has_reached_last_step(self)) return await_end(self);
    if (!self->is_holding) return NULL;
    self->is_holding = false;
    stw_status *status = rest(self, stw_context_session(context), "to go on");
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
    /* One that is preempted may have input left. */
    int64_t spent_in = stw_is_preempted() ? self->spent_generation : self->generation;
    if (raw && !is_finished) /* or else the chief finds out by probing */
        stw_status_free(stw_board_write(raw, own_state(self).text, spent_state(self, spent_in)));
    outcome = stw_session_close_with(self->base.inner, outcome);
    /* The chief has told every server that was there. */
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
    .outlast_input = await_end,
    .close = close_worker,
};
