#include "supervisor/gated_session.h"

#include <stdlib.h>

#include "base/check_mode.h"
#include "base/clock.h"
#include "hooks/stock.h"
#include "session/coordinator.h"
#include "session/engine.h"

typedef struct {
    stw_session base;
    stw_gate_options options;
    pthread_t owner; /* the thread that prepared the session */
    char *step_name;
    const stw_endpoint *loss; /* to check whenever the program fetches it */
    _Atomic int64_t step;     /* as last read, for the watchdog's message */
    pthread_mutex_t reading;  /* so that a slow read of the step cannot overwrite a newer one */

    pthread_mutex_t mutex; /* guards the rest, and the callbacks in `options` */
    pthread_cond_t changed;
    int runs;     /* in flight outside any step function */
    int step_fns; /* step functions in flight, whose runs pass freely */
    int waiting_savers;
    bool is_saving;
    bool has_deferred_save;
    stw_lifecycle life; /* told of a run only at its end, since runs may overlap */
    bool has_failed;    /* some run since the last save has failed */
    bool uses_step_fn;
} gated_session;

static bool is_idle(const gated_session *self) {
    return self->runs + self->step_fns == 0;
}

/* Whether a save should wait for the runs in flight. No run can make an invalid state fit to
 * save. */
static bool is_worth_waiting(const gated_session *self) {
    return !is_idle(self) && self->life.phase != STW_INVALID;
}

/* Called with the mutex held, once there is no run to wait for. */
static stw_status *save_now(gated_session *self) {
    self->has_deferred_save = false;
    if (!self->options.save || !stw_lifecycle_may_save(&self->life)) return NULL;
    self->is_saving = true;
    pthread_mutex_unlock(&self->mutex);
    stw_status *status = self->options.save(self->options.user, &self->life);
    pthread_mutex_lock(&self->mutex);
    self->is_saving = false;
    if (!status) self->has_failed = false;
    pthread_cond_broadcast(&self->changed);
    return status;
}

stw_status *stw_gated_session_save(stw_session *session, double wait_secs, bool *out_is_deferred) {
    gated_session *self = (gated_session *)session;
    double deadline = stw_now() + wait_secs;
    pthread_mutex_lock(&self->mutex);
    self->waiting_savers++;
    while ((self->is_saving || is_worth_waiting(self)) &&
           stw_wait_until(&self->changed, &self->mutex, self->is_saving ? STW_FOREVER : deadline)) {
    }
    self->waiting_savers--;
    *out_is_deferred = self->has_deferred_save = is_worth_waiting(self);
    stw_status *status = self->has_deferred_save ? NULL : save_now(self);
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    return status;
}

/* ---- The end ---- */

static void lock_between_saves(gated_session *self) {
    pthread_mutex_lock(&self->mutex);
    while (self->is_saving) pthread_cond_wait(&self->changed, &self->mutex);
}

stw_lifecycle *stw_gated_session_lifecycle(stw_session *session) {
    return &((gated_session *)session)->life;
}

stw_status *stw_gated_session_end_training(stw_session *session, stw_status *outcome) {
    gated_session *self = (gated_session *)session;
    stw_status *reported = stw_coordinator_error(self->options.coordinator);
    lock_between_saves(self);
    bool may_be_ahead = !self->uses_step_fn && stw_state_has_required(session->engine->state);
    stw_status *error = stw_lifecycle_close(&self->life, outcome, may_be_ahead);
    /* A good run after a failed one makes the state fit to save only if training then ends well. */
    if (self->has_failed && (error || reported)) stw_lifecycle_move(&self->life, STW_REJECT);
    pthread_mutex_unlock(&self->mutex);
    stw_status_free(reported);
    return error;
}

stw_status *stw_gated_session_detach(stw_session *session, stw_status *status) {
    gated_session *self = (gated_session *)session;
    lock_between_saves(self);
    self->options.save = NULL;
    self->options.before_close = NULL;
    pthread_mutex_unlock(&self->mutex);
    return stw_lifecycle_finish(&self->life, status);
}

/* ---- Passing the gate ---- */

/* Waits at the gate, and increments `count`. Returns whether a step function was already in flight.
 * A run may be part of that step, so it goes ahead of a waiting saver. A new step does not, or two
 * threads could starve the saver. */
static bool enter(gated_session *self, int *count) {
    bool is_step = count == &self->step_fns;
    pthread_mutex_lock(&self->mutex);
    while (self->is_saving || (self->waiting_savers > 0 && (is_step || self->step_fns == 0)))
        pthread_cond_wait(&self->changed, &self->mutex);
    bool is_in_step_fn = self->step_fns > 0;
    if (is_step) self->uses_step_fn = true;
    ++*count;
    pthread_mutex_unlock(&self->mutex);
    return is_in_step_fn;
}

/* If a step function's last run failed, the state stays suspect even if the function succeeds. */
static void update_lifecycle(gated_session *self, bool is_step_fn, const stw_status *outcome) {
    stw_lifecycle *life = &self->life;
    bool stays_suspect = is_step_fn && life->phase == STW_SUSPECT;
    life->changes++;
    stw_lifecycle_move(life, STW_BEGIN_STEP);
    if (stays_suspect) stw_lifecycle_move(life, STW_RUN_FAILS);
    stw_lifecycle_end_step(life, outcome);
    self->has_failed |= life->phase == STW_SUSPECT;
}

/* Decrements `count`, and makes a deferred save if this was the last run in flight. Takes and
 * returns `outcome`. A run that `was_refused` after a preemption has changed nothing. */
static stw_status *leave(gated_session *self, int *count, stw_status *outcome, bool was_refused) {
    pthread_mutex_lock(&self->mutex);
    --*count;
    if (!was_refused) update_lifecycle(self, count == &self->step_fns, outcome);
    if (!outcome && stw_is_in_check_mode()) {
        outcome = stw_check_mode_report(&self->life, STW_CHECK_STEP, 0, "");
        self->has_deferred_save = true;
    }
    if (self->has_deferred_save && is_idle(self))
        outcome = stw_status_first(outcome, save_now(self));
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
    if (self->life.safety.watchdog_secs > 0) STW_TRY(global_step(&self->base, &(int64_t){-1}));
    STW_TRY(
        stw_watchdog_after_run(&self->life.watchdog, stw_session_execute(self->base.inner, run)));
    for (size_t i = 0; self->loss && i < run->call.count; i++) {
        const stw_binding *binding = &run->call.bindings[i];
        if (binding->endpoint != self->loss || !binding->output) continue;
        double loss = stw_mean_of(binding->output);
        STW_TRY(stw_check_loss(loss, -1));
        STW_TRY(stw_check_mode_report_value(&self->life, "loss", loss));
    }
    return NULL;
}

/* Whether the call only fills a queue, from a thread other than the owner. Such a thread acts as a
 * queue runner: it blocks whenever the steps pause and fails at the stop, and neither may hold a
 * checkpoint back. */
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

    stw_status *status = stw_watchdog_enter(&self->life.watchdog);
    bool was_refused = status != NULL;
    if (!status) status = run_and_check(self, run);
    status = stw_watchdog_leave(&self->life.watchdog, status);
    return leave(self, &self->runs, status, was_refused);
}

static stw_status *begin_step(stw_session *session) {
    gated_session *self = (gated_session *)session;
    enter(self, &self->step_fns);
    return stw_watchdog_enter(&self->life.watchdog);
}

/* If a preemption cancelled the step rather than refused it, the cancelled run has already made the
 * state suspect. */
static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    (void)again;
    gated_session *self = (gated_session *)session;
    bool was_refused = stw_status_code(outcome) == STW_PREEMPTED;
    return leave(self, &self->step_fns, stw_watchdog_leave(&self->life.watchdog, outcome),
                 was_refused);
}

/* ---- The rest ---- */

static stw_status *check_stop(stw_session *session, bool *out_stop) {
    STW_TRY(stw_session_check_stop(session->inner, out_stop));
    *out_stop |= stw_coordinator_should_stop(((gated_session *)session)->options.coordinator) ||
                 stw_is_preempted();
    return NULL;
}

static stw_status *before_close(stw_session *session, stw_status *outcome) {
    const stw_gate_options *options = &((gated_session *)session)->options;
    return options->before_close ? options->before_close(options->user, outcome) : outcome;
}

static void stop_threads(void *user) {
    stw_status_free(
        stw_coordinator_request_stop(((gated_session *)user)->options.coordinator, NULL));
}

/* The threads are stopped first, or they would report the cancellation as an error. */
static void cancel_step(void *user) {
    stop_threads(user);
    stw_session_cancel(((stw_session *)user)->inner);
}

static stw_status *close_gated(stw_session *session, stw_status *outcome) {
    stw_watchdog_stop(&((gated_session *)session)->life.watchdog);
    return stw_session_close_with(session->inner, outcome);
}

static void destroy(stw_session *session) {
    gated_session *self = (gated_session *)session;
    stw_watchdog_free(&self->life.watchdog);
    stw_coordinator_release(self->options.coordinator);
    free(self->step_name);
}

static stw_status *set_up(gated_session *self, const stw_gate_options *options) {
    STW_TRY(stw_lifecycle_init(&self->life, options->safety, options->grace_secs));
    self->life.lasting_ends = 0; /* only the program says when a supervisor's run is over */
    self->life.watchdog.step = &self->step;
    stw_lifecycle_loaded(&self->life, -1);
    STW_TRY(stw_copy_text(options->step_name, &self->step_name));

    const char *loss = stw_engine_default_loss(self->base.engine);
    if (loss && options->safety->check_nan)
        STW_TRY(stw_engine_resolve(self->base.engine, loss, STW_ROLE_FETCH, &self->loss));
    const stw_session *raw = stw_session_raw(&self->base);
    const stw_watched watched = {&raw->heartbeats, raw->can_cancel ? cancel_step : NULL,
                                 stop_threads, self};
    return stw_watchdog_start(&self->life.watchdog, watched);
}

stw_status *stw_gated_session_wrap(stw_session **session, const stw_gate_options *options) {
    static const stw_session_vtable vtable = {
        .run = run_gated,
        .begin_step = begin_step,
        .end_step = end_step,
        .check_stop = check_stop,
        .global_step = global_step,
        .before_close = before_close,
        .close = close_gated,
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
    stw_status *status = set_up(self, options);
    if (status) return stw_lifecycle_finish(&self->life, status);
    self->options.save = options->save;
    self->options.before_close = options->before_close;
    self->options.user = options->user;
    return NULL;
}
