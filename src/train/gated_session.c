#include "train/gated_session.h"

#include <stdlib.h>

#include "base/clock.h"
#include "hooks/stock.h"
#include "session/coordinator.h"
#include "session/engine.h"
#include "session/wrappers.h"

typedef struct {
    stw_session base;
    stw_gate_options options;
    pthread_t owner; /* which prepared the session */
    char *step_name;
    const stw_endpoint *loss; /* to check whenever the program fetches it */
    _Atomic int64_t step;     /* for the watchdog's message */
    pthread_mutex_t reading;  /* so that a service's slow read does not replace a newer one */

    pthread_mutex_t mutex; /* guards the rest, and the callbacks in `options` */
    pthread_cond_t changed;
    int runs;     /* in flight outside any step function */
    int brackets; /* step functions in flight, whose runs pass freely */
    int waiting_savers;
    bool is_saving;
    bool owes_save;
    bool has_run;
    bool is_in_doubt; /* the latest step failed */
    atomic_bool has_failed;
    atomic_bool uses_step_fn;
} gated_session;

static bool is_idle(const gated_session *self) {
    return self->runs + self->brackets == 0;
}

/* With the mutex held, and the gate idle. */
static stw_status *save_now(gated_session *self) {
    self->owes_save = false;
    if (!self->options.save || self->is_in_doubt) return NULL;
    self->is_saving = true;
    pthread_mutex_unlock(&self->mutex);
    stw_status *status = self->options.save(self->options.user, self->has_run);
    pthread_mutex_lock(&self->mutex);
    self->is_saving = false;
    if (!status) self->has_failed = self->has_run = false;
    pthread_cond_broadcast(&self->changed);
    return status;
}

stw_status *stw_gated_session_save(stw_session *session, double wait_secs, bool *out_is_deferred) {
    gated_session *self = (gated_session *)session;
    double deadline = stw_now() + wait_secs;
    pthread_mutex_lock(&self->mutex);
    self->waiting_savers++;
    while ((self->is_saving || !is_idle(self)) &&
           stw_wait_until(&self->changed, &self->mutex, self->is_saving ? STW_FOREVER : deadline)) {
    }
    self->waiting_savers--;
    *out_is_deferred = self->owes_save = !is_idle(self);
    stw_status *status = self->owes_save ? NULL : save_now(self);
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    return status;
}

void stw_gated_session_detach(stw_session *session) {
    gated_session *self = (gated_session *)session;
    pthread_mutex_lock(&self->mutex);
    while (self->is_saving) pthread_cond_wait(&self->changed, &self->mutex);
    self->options.save = NULL;
    self->options.before_close = NULL;
    pthread_mutex_unlock(&self->mutex);
}

bool stw_gated_session_uses_step_fn(stw_session *session) {
    return ((gated_session *)session)->uses_step_fn;
}

bool stw_gated_session_has_failed(stw_session *session) {
    return ((gated_session *)session)->has_failed;
}

/* ---- Passing the gate ---- */

/* Returns whether a step function was already in flight. A run may be part of that one, so it goes
 * before a waiting saver. Another step does not, or two threads could keep the saver out for good.
 */
static bool enter(gated_session *self, int *count) {
    bool is_step = count == &self->brackets;
    pthread_mutex_lock(&self->mutex);
    while (self->is_saving || (self->waiting_savers > 0 && (is_step || self->brackets == 0)))
        pthread_cond_wait(&self->changed, &self->mutex);
    bool is_bracketed = self->brackets > 0;
    if (is_step) self->uses_step_fn = true;
    ++*count;
    pthread_mutex_unlock(&self->mutex);
    return is_bracketed;
}

/* Takes `outcome`. A refusal after a preemption changed nothing, so it casts no doubt. */
static stw_status *leave(gated_session *self, int *count, stw_status *outcome, bool was_refused) {
    bool has_failed = outcome && !stw_status_in(outcome, STW_CLEAN_STOP_CODES);
    pthread_mutex_lock(&self->mutex);
    --*count;
    if (!was_refused) {
        self->has_run = true;
        if (has_failed) self->has_failed = true;
        /* A step function's success does not clear the doubt of its own last run. */
        self->is_in_doubt = has_failed || (count == &self->brackets && self->is_in_doubt);
    }
    if (self->owes_save && is_idle(self)) outcome = stw_status_first(outcome, save_now(self));
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    return outcome;
}

static stw_status *global_step(stw_session *session, int64_t *out_step) {
    gated_session *self = (gated_session *)session;
    if (!self->step_name) return NULL;
    stw_tensor *step = NULL;
    pthread_mutex_lock(&self->reading);
    stw_status *status = stw_session_fetch(stw_session_raw(session), self->step_name, &step);
    if (!status) status = stw_step_of(step, out_step);
    if (!status) self->step = *out_step;
    pthread_mutex_unlock(&self->reading);
    stw_tensor_destroy(step);
    return status;
}

static stw_status *run_and_check(gated_session *self, stw_run *run) {
    if (self->options.safety.watchdog_secs > 0) STW_TRY(global_step(&self->base, &(int64_t){-1}));
    STW_TRY(stw_session_execute(self->base.inner, run));
    for (size_t i = 0; self->loss && i < run->call.count; i++) {
        const stw_binding *binding = &run->call.bindings[i];
        if (binding->endpoint == self->loss && binding->output)
            STW_TRY(stw_check_loss(binding->output, -1));
    }
    return NULL;
}

/* A thread that only fills queues is a queue runner in all but name. It blocks whenever the steps
 * pause and fails at the stop, and neither may hold a checkpoint back. */
static bool is_feeder(const gated_session *self, const stw_call *call) {
    const stw_engine *engine = self->base.engine;
    if (!engine->vtable.feeds_queue || pthread_equal(pthread_self(), self->owner)) return false;
    for (size_t i = 0; i < call->count; i++)
        if (call->bindings[i].role != STW_ROLE_FEED &&
            !engine->vtable.feeds_queue(engine->self, call->bindings[i].endpoint))
            return false;
    return true;
}

static stw_status *run_gated(stw_session *session, stw_run *run) {
    gated_session *self = (gated_session *)session;
    if (is_feeder(self, &run->call)) return stw_session_execute(stw_session_raw(session), run);
    if (enter(self, &self->runs)) return leave(self, &self->runs, run_and_check(self, run), false);

    stw_status *status = stw_session_begin_step(session->inner);
    bool was_refused = status != NULL;
    if (!status) status = run_and_check(self, run);
    status = stw_session_end_step(session->inner, status, &(bool){false});
    return leave(self, &self->runs, status, was_refused);
}

static stw_status *begin_step(stw_session *session) {
    gated_session *self = (gated_session *)session;
    enter(self, &self->brackets);
    return stw_session_begin_step(session->inner);
}

/* If a preemption cancelled the step rather than refused it, the run in it has cast the doubt. */
static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    gated_session *self = (gated_session *)session;
    bool was_refused = stw_status_code(outcome) == STW_PREEMPTED;
    return leave(self, &self->brackets, stw_session_end_step(session->inner, outcome, again),
                 was_refused);
}

/* ---- The rest ---- */

static stw_status *check_stop(stw_session *session, bool *out_stop) {
    STW_TRY(stw_session_check_stop(session->inner, out_stop));
    *out_stop |= stw_coordinator_should_stop(((gated_session *)session)->options.coordinator);
    return NULL;
}

static stw_status *before_close(stw_session *session, stw_status *outcome) {
    const stw_gate_options *options = &((gated_session *)session)->options;
    return options->before_close ? options->before_close(options->user, outcome) : outcome;
}

static void destroy(stw_session *session) {
    gated_session *self = (gated_session *)session;
    stw_coordinator_release(self->options.coordinator);
    free(self->step_name);
}

stw_status *stw_gated_session_wrap(stw_session **session, const stw_gate_options *options) {
    static const stw_session_vtable vtable = {
        .run = run_gated,
        .begin_step = begin_step,
        .end_step = end_step,
        .check_stop = check_stop,
        .global_step = global_step,
        .before_close = before_close,
        .destroy = destroy,
    };
    STW_TRY(stw_session_wrap(session, &vtable, sizeof(gated_session)));
    gated_session *self = (gated_session *)*session;
    self->options.coordinator = stw_coordinator_retain(options->coordinator);
    self->owner = pthread_self();
    self->step = -1;
    self->reading = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    STW_TRY(stw_copy_text(options->step_name, &self->step_name));

    const char *loss = stw_engine_default_loss(self->base.engine);
    if (loss && options->safety.check_nan)
        STW_TRY(stw_engine_resolve(self->base.engine, loss, STW_ROLE_FETCH, &self->loss));
    const stw_guard_options guard = {options->safety, options->grace_secs, &self->step,
                                     options->coordinator, .stops_when_idle = true};
    STW_TRY(stw_guarded_session_wrap(&self->base.inner, &guard));
    self->options = *options;
    return NULL;
}
