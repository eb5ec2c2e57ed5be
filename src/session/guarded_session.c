/* A thread watches the steps from outside, so that a step itself only counts. */
#include <inttypes.h>
#include <stdio.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/thread.h"
#include "session/coordinator.h"
#include "session/preemption.h"
#include "session/wrappers.h"

static const double look_secs = 0.05;

typedef struct {
    stw_session base;
    stw_guard_options options;
    atomic_int steps_in_flight;
    _Atomic int64_t progress;    /* moves whenever a step begins or a run ends */
    stw_status *_Atomic verdict; /* why the session was cancelled */

    pthread_t thread;
    bool is_watching;
    pthread_mutex_t mutex;
    pthread_cond_t closing;
} guarded_session;

/* ---- The watcher ---- */

typedef struct {
    int64_t progress;
    double progress_at;
    double preempted_at;
    double cancelled_at;
    bool has_given_up;
} watch;

static stw_status *judge(const guarded_session *self, const watch *seen, double now) {
    const stw_guard_options *options = &self->options;
    bool is_late = options->safety.watchdog_secs > 0 &&
                   now - seen->progress_at >= options->safety.watchdog_secs;
    if (!is_late && now - seen->preempted_at < options->grace_secs) return NULL;

    char step[32] = "a step";
    if (*options->step >= 0) (void)snprintf(step, sizeof step, "step %" PRId64, *options->step + 1);
    if (is_late)
        return stw_status_format(STW_ABORTED, "%s has hung: it made no progress for %g s", step,
                                 options->safety.watchdog_secs);
    return stw_status_annotate(stw_preempted_status(),
                               "%s did not end within %g s, so the steps since the last checkpoint "
                               "are not saved",
                               step, options->grace_secs);
}

static void give_up(const guarded_session *self, watch *seen) {
    const stw_safety *safety = &self->options.safety;
    seen->has_given_up = true;
    stw_log(STW_LOG_WARNING, "that step cannot be cancelled; if it never ends, kill the process "
                             "and run it again");
    if (safety->on_hang) safety->on_hang(safety->user, *self->options.step);
}

static void stop_threads(const guarded_session *self) {
    stw_status_free(stw_coordinator_request_stop(self->options.coordinator, NULL));
}

static void watch_step(guarded_session *self, watch *seen, double now) {
    if (self->verdict) {
        double watchdog = self->options.safety.watchdog_secs;
        if (now - seen->cancelled_at >= (watchdog > 0 ? watchdog : self->options.grace_secs))
            give_up(self, seen);
        return;
    }
    stw_status *verdict = judge(self, seen, now);
    if (!verdict) return;
    stw_log(STW_LOG_WARNING, "%s", stw_status_message(verdict));
    if (stw_session_raw(&self->base)->can_cancel) {
        self->verdict = verdict;
        seen->cancelled_at = now;
        stop_threads(self); /* first, or they would report the cancellation as an error */
        stw_session_cancel(self->base.inner);
    } else {
        stw_status_free(verdict);
        give_up(self, seen);
    }
}

static void look(guarded_session *self, watch *seen) {
    double now = stw_now();
    bool is_preempted = stw_is_preempted(); /* first: from then on, no step begins */
    bool is_idle = self->steps_in_flight == 0;
    int64_t progress = self->progress + stw_session_raw(&self->base)->heartbeats;
    if (is_idle || progress != seen->progress) {
        seen->progress = progress;
        seen->progress_at = now;
        seen->has_given_up = false;
    }
    if (!is_preempted || is_idle) seen->preempted_at = STW_FOREVER;
    if (is_preempted && !is_idle && now < seen->preempted_at) seen->preempted_at = now;

    if (!is_idle && !seen->has_given_up) watch_step(self, seen, now);
    if (is_idle && is_preempted && self->options.stops_when_idle) stop_threads(self);
}

static void *watch_session(void *argument) {
    guarded_session *self = argument;
    watch seen = {.progress_at = stw_now(), .preempted_at = STW_FOREVER};
    pthread_mutex_lock(&self->mutex);
    while (self->is_watching) {
        look(self, &seen);
        stw_wait_until(&self->closing, &self->mutex, stw_now() + look_secs);
    }
    pthread_mutex_unlock(&self->mutex);
    return NULL;
}

/* ---- The session ---- */

/* Even a step that ended well counts as failed, since the session that holds its result is gone. */
static stw_status *overrule(const guarded_session *self, stw_status *outcome) {
    return self->verdict ? stw_status_first(stw_status_clone(self->verdict), outcome) : outcome;
}

static stw_status *begin_step(stw_session *session) {
    guarded_session *self = (guarded_session *)session;
    self->progress++;
    self->steps_in_flight++;
    return stw_is_preempted() ? stw_preempted_status() : NULL;
}

static stw_status *run_guarded(stw_session *session, stw_run *run) {
    guarded_session *self = (guarded_session *)session;
    stw_status *status = stw_session_execute(session->inner, run);
    self->progress++;
    return overrule(self, status);
}

static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    (void)again;
    guarded_session *self = (guarded_session *)session;
    self->steps_in_flight--;
    return overrule(self, outcome);
}

static bool roll_over(stw_session *session) {
    if (stw_is_preempted()) return false;
    stw_increment_alone(&((guarded_session *)session)->progress);
    return true;
}

static stw_status *check_stop(stw_session *session, bool *out_stop) {
    STW_TRY(stw_session_check_stop(session->inner, out_stop));
    *out_stop |= stw_is_preempted();
    return NULL;
}

static stw_status *close_guarded(stw_session *session, stw_status *outcome) {
    guarded_session *self = (guarded_session *)session;
    pthread_mutex_lock(&self->mutex);
    bool was_watching = self->is_watching;
    self->is_watching = false;
    pthread_cond_signal(&self->closing);
    pthread_mutex_unlock(&self->mutex);
    if (was_watching) pthread_join(self->thread, NULL);
    stw_coordinator_release(self->options.coordinator);
    return stw_session_close_with(session->inner, outcome);
}

static void destroy(stw_session *session) {
    stw_status_free(((guarded_session *)session)->verdict);
}

stw_status *stw_guarded_session_wrap(stw_session **session, const stw_guard_options *options) {
    static const stw_session_vtable vtable = {
        .run = run_guarded,
        .begin_step = begin_step,
        .end_step = end_step,
        .roll_over = roll_over,
        .check_stop = check_stop,
        .close = close_guarded,
        .destroy = destroy,
    };
    STW_TRY(stw_session_wrap(session, &vtable, sizeof(guarded_session)));
    guarded_session *self = (guarded_session *)*session;
    self->options = *options;
    stw_coordinator_retain(options->coordinator);
    self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->closing = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    self->is_watching = true;
    stw_status *status = stw_thread_spawn(watch_session, self, &self->thread);
    if (status) self->is_watching = false;
    return status;
}
