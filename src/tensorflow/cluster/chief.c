/* The chief restores, saves and ends the run. It pauses the workers whenever the model must not
 * change. For example, a stale update on top of restored values can make Adam's variance
 * negative. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <steward/log.h>

#include "base/clock.h"
#include "lifecycle/preemption.h"
#include "session/engine.h"
#include "tensorflow/cluster/contact.h"
#include "tensorflow/cluster/trainer.h"

enum { UNKNOWN = -1, TIMEOUTS_FOR_A_STEP = 6 };

/* ---- Waiting for the workers ---- */

typedef bool state_test(const stw_trainer *self, int64_t state);

static bool is_idle(const stw_trainer *self, int64_t state) {
    (void)self;
    return state != STW_TRAINING;
}

static bool is_done(const stw_trainer *self, int64_t state) {
    return llabs(state) == self->generation;
}

/* After a preemption the servers stay up for one timeout, and the save needs most of that. So the
 * wait for all workers together gets a quarter of it. `deadline` starts as STW_FOREVER. */
static bool is_time_to_save(const stw_cluster *cluster, double *deadline) {
    *deadline = fmin(*deadline, stw_now() + cluster->options.timeout_secs / 4);
    return stw_now() >= *deadline;
}

/* Waits until the worker's state passes `is_awaited`. Gives up, and sets `out_is_lost`, if its
 * server does not answer, it takes no steps, or a preemption leaves no time. */
static stw_status *await_worker(const stw_trainer *self, stw_session *raw, size_t part,
                                state_test *is_awaited, double *deadline, bool *out_is_lost) {
    const stw_cluster *cluster = self->cluster;
    double moved_at = stw_now(), probed_at = moved_at;
    for (int64_t last_position = UNKNOWN;; stw_sleep(0.01)) {
        int64_t state, position;
        STW_TRY(stw_control_read(raw, stw_control_state(part).text, &state));
        if (is_awaited(self, state)) return NULL;
        stw_session_heartbeat(raw);
        if (stw_is_preempted()) { /* no probing, which may take a whole timeout */
            *out_is_lost = is_awaited == is_done || is_time_to_save(cluster, deadline);
            if (*out_is_lost) return NULL;
            continue;
        }
        if (stw_now() - probed_at < 0.25) continue;

        STW_TRY(stw_control_read(raw, stw_control_position(part).text, &position));
        if (position != last_position) moved_at = stw_now();
        last_position = position;
        *out_is_lost = stw_now() - moved_at > TIMEOUTS_FOR_A_STEP * cluster->options.timeout_secs ||
                       !stw_answers(cluster, &cluster->members[part]);
        if (*out_is_lost) return NULL;
        probed_at = stw_now();
    }
}

static stw_status *await_workers(const stw_trainer *self, stw_session *raw,
                                 state_test *is_awaited) {
    double deadline = STW_FOREVER;
    for (size_t part = 1; part < self->cluster->trainer_count; part++) {
        bool is_lost = false;
        STW_TRY(await_worker(self, raw, part, is_awaited, &deadline, &is_lost));
        if (!is_lost) continue;
        int64_t state; /* the worker may have set its state and exited during the probe */
        STW_TRY(stw_control_read(raw, stw_control_state(part).text, &state));
        if (is_awaited(self, state)) continue;
        if (is_awaited == is_done) STW_TRY(stw_sleep_unless_preempted(0)); /* it has input left */
        stw_log(STW_LOG_WARNING, "going on without %s, which is silent",
                self->cluster->members[part].title);
        STW_TRY(stw_control_write(raw, stw_control_state(part).text, STW_IDLE));
    }
    return NULL;
}

static stw_status *close_gate(stw_trainer *self, stw_session *raw) {
    STW_TRY(stw_control_write(raw, STW_GATE, -self->generation));
    self->is_gate_closed = true;
    return await_workers(self, raw, is_idle);
}

static stw_status *open_gate(stw_trainer *self, stw_session *raw) {
    if (self->is_gate_closed) STW_TRY(stw_control_write(raw, STW_GATE, self->generation));
    self->is_gate_closed = false;
    return NULL;
}

stw_status *stw_chief_hold(stw_trainer *self) {
    if (self->is_gate_closed) return NULL;
    stw_session *raw = stw_context_session(self->context);
    STW_TRY(close_gate(self, raw));
    for (size_t part = 0; part < self->cluster->trainer_count; part++)
        STW_TRY(stw_control_read(raw, stw_control_position(part).text, &self->positions[part]));
    int64_t step;
    STW_TRY(stw_session_global_step(raw, &step));
    self->context->life->step = step;
    return NULL;
}

/* ---- Restoring ---- */

/* Writes the restored step and positions to the control variables. A checkpoint from one machine,
 * or from a cluster of another size, has no positions, so the steps are divided evenly. */
static stw_status *publish_progress(stw_trainer *self, stw_session *raw) {
    const stw_engine *engine = self->base.engine;
    if (engine->shared_step)
        STW_TRY(stw_control_write(raw, STW_SHARED_STEP, engine->counted_steps));
    int64_t parts = self->cluster->task.parts;
    for (size_t part = 0; part < (size_t)parts; part++) {
        int64_t *position = &self->positions[part];
        if (*position == UNKNOWN) *position = engine->counted_steps / parts;
        STW_TRY(stw_control_write(raw, stw_control_position(part).text, *position));
    }
    return NULL;
}

/* The gate stays closed until the first step, so that every hook can check the model first. */
static stw_status *attempt(stw_trainer *self, const stw_session_manager *manager,
                           stw_session *control, stw_session **out) {
    self->generation = llround(stw_wall_time() * 1e6); /* which no earlier chief has used */
    STW_TRY(close_gate(self, control));
    STW_TRY(stw_session_manager_prepare(manager, self->base.engine, out));
    return publish_progress(self, *out);
}

/* ---- The hook ---- */

/* Registers the chief for stw_review_save(). NULL unregisters it. */
static stw_status *set_chief(const stw_context *context, stw_trainer *chief) {
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(context->engine, &model));
    model->chief = chief;
    return NULL;
}

static stw_status *begin(void *user, stw_context *context) {
    stw_trainer *self = user;
    size_t parts = self->cluster->trainer_count;
    for (size_t part = 0; part < parts; part++) self->positions[part] = UNKNOWN;
    (void)snprintf(self->tracked_as.text, sizeof self->tracked_as.text,
                   "steward/cluster/positions_of_%zu", parts);
    STW_TRY(stw_engine_track(context->engine, self->tracked_as.text, self->positions,
                             parts * sizeof *self->positions, true));
    return set_chief(context, self);
}

static stw_status *after_create_session(void *user, stw_context *context) {
    (void)context;
    return stw_finish_unmark(&((stw_trainer *)user)->finish);
}

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    stw_trainer *self = user;
    self->step_thread = pthread_self();
    for (size_t part = 0; part < self->cluster->trainer_count; part++)
        stw_run_fetch_last(request, stw_control_position(part).text);
    return open_gate(self, stw_context_session(context));
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    (void)context;
    stw_trainer *self = user;
    for (size_t part = 0; part < self->cluster->trainer_count; part++)
        self->positions[part] = stw_control_result(request, stw_control_position(part).text);
    return NULL;
}

/* The last checkpoint is saved right after this, so the workers must stop first. */
static stw_status *after_step(void *user, stw_context *context) {
    return stw_context_is_stopping(context) ? stw_chief_hold(user) : NULL;
}

static stw_status *after_close(void *user, stw_context *context) {
    stw_engine_untrack(context->engine, ((stw_trainer *)user)->tracked_as.text);
    return set_chief(context, NULL);
}

/* ---- The end ---- */

static stw_status *on_input_end(stw_trainer *self) {
    stw_session *raw = stw_context_session(self->context);
    STW_TRY(open_gate(self, raw));
    if (self->cluster->trainer_count > 1)
        stw_log(STW_LOG_INFO, "out of input, and waiting for the workers to run out too");
    STW_TRY(await_workers(self, raw, is_done));
    return stw_chief_hold(self);
}

/* Releases the chief's own server last, or the other servers might take the chief for lost. */
static void release_servers(const stw_cluster *cluster, double deadline) {
    for (size_t i = cluster->count; i-- > 0;) stw_release(cluster, &cluster->members[i], deadline);
}

static stw_status *close_chief(stw_trainer *self, stw_status *outcome) {
    const stw_cluster *cluster = self->cluster;
    outcome = stw_status_ignore(outcome, STW_CODE_BIT(STW_OUT_OF_RANGE));
    if (!self->base.inner) { /* the run was already finished; servers may still be starting */
        release_servers(cluster, stw_now() + cluster->options.timeout_secs);
        return outcome;
    }
    const stw_lifecycle *life = self->context->life;
    bool will_save = !outcome || stw_status_code(outcome) == STW_PREEMPTED;
    if (will_save && stw_lifecycle_may_save(life))
        outcome = stw_status_first(outcome, stw_chief_hold(self));
    bool has_failed = !stw_lifecycle_may_save(life);
    STW_TRY(stw_session_close_with(self->base.inner, outcome));
    if (has_failed) return NULL; /* the last state was not saved, so the run is not finished */
    STW_TRY(stw_finish_mark(&self->finish));
    release_servers(cluster, 0);
    return NULL;
}

const stw_trainer_role stw_chief_role = {
    .attempt = attempt,
    .hook = {.struct_size = sizeof(stw_hook_vtable),
             .begin = begin,
             .after_create_session = after_create_session,
             .before_run = before_run,
             .after_run = after_run,
             .after_step = after_step,
             .after_close = after_close},
    .on_input_end = on_input_end,
    .close = close_chief,
};
