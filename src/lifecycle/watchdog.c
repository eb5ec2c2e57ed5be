#include "lifecycle/watchdog.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/process_age.h"
#include "base/thread.h"
#include "lifecycle/preemption.h"

static const double poll_secs = 0.05;
static const double silent_wait_secs = 1; /* for a step to end after a preemption */

/* ---- The time limit ---- */

static double secs_left_in_slurm_job(void) {
    const char *text = getenv("SLURM_JOB_END_TIME");
    if (!text) return STW_FOREVER;
    char *end;
    double left = (double)strtoll(text, &end, 10) - stw_wall_time();
    return !*end && left > 0 ? left : STW_FOREVER;
}

static void set_deadline(stw_time_limit *limit, double limit_secs) {
    double left = STW_FOREVER;
    if (limit_secs == STW_DEFAULT) left = secs_left_in_slurm_job();
    if (limit_secs > 0) left = limit_secs - stw_process_age();
    limit->deadline = stw_now() + left;
    limit->exit_secs = fmin(fmax(left / 50, 1), 30);
    limit->period = stw_preemption_period();
    limit->is_known = true;
}

void stw_watchdog_expect_save(stw_watchdog *self, double seconds) {
    atomic_store_explicit(&self->limit.save_secs, seconds, memory_order_relaxed);
    atomic_store_explicit(&self->limit.saves, true, memory_order_relaxed);
}

double stw_watchdog_secs_to_save(const stw_watchdog *self) {
    const stw_time_limit *limit = &self->limit;
    if (!limit->is_known) return self->grace_secs;
    return fmin(self->grace_secs, limit->deadline - limit->exit_secs / 2 - stw_now());
}

/* After the request come the rest of a step, the rest of a background save, and the last save. Each
 * is allowed 1.5 times as long as it has taken so far. */
static bool is_time_to_stop(const stw_watchdog *self, double now) {
    const stw_time_limit *limit = &self->limit;
    if (self->safety->time_limit_secs == STW_DEFAULT && !limit->saves) return false;
    double margin = 1.5 * (limit->longest_step_secs + 2 * limit->save_secs) + limit->exit_secs;
    return now + margin >= limit->deadline;
}

/* Cancelling a step saves nothing, so at the time limit a step runs for as long as there is time.
 * The first step is never cancelled for that, or a run could be relaunched for ever without
 * progress. */
static bool has_grace_begun(const stw_watchdog *self, double now) {
    if (!stw_is_preempted_for_time_limit()) return true;
    const stw_time_limit *limit = &self->limit;
    return self->progress > 1 && now + self->grace_secs + limit->exit_secs >= limit->deadline;
}

/* ---- The watching thread ---- */

typedef struct {
    int64_t progress;
    double progress_at;
    int64_t steps;
    double step_began_at; /* STW_FOREVER before the first */
    double preempted_at;
    double cancelled_at;
    int64_t waits;
    double wait_began_at;
    bool has_warned_of_wait;
    bool has_warned_of_grace;
    bool has_given_up;
    char step[32]; /* as in "step 7" */
} watch;

static stw_status *reason_to_cancel(const stw_watchdog *self, const watch *seen, double now) {
    double limit = self->safety->watchdog_secs;
    if (limit > 0 && now - seen->progress_at >= limit)
        return stw_status_format(STW_ABORTED, "%s has hung: it made no progress for %g s",
                                 seen->step, limit);
    if (now - seen->preempted_at < self->grace_secs) return NULL;
    return stw_status_annotate(stw_preempted_status(),
                               "%s did not end within %g s, %s the steps since the last checkpoint "
                               "are not saved",
                               seen->step, self->grace_secs,
                               self->watched.cancel ? "so" : "and until it does");
}

static void warn_of_wait(const stw_watchdog *self, watch *seen, double now) {
    if (seen->has_warned_of_wait || now - seen->preempted_at < silent_wait_secs) return;
    seen->has_warned_of_wait = true;
    stw_log(STW_LOG_WARNING, "%s: waiting up to %g s for %s to end, to save it",
            stw_preemption_cause(), self->grace_secs, seen->step);
}

static void give_up(const stw_watchdog *self, watch *seen) {
    seen->has_given_up = true;
    const stw_group *group = self->safety->on_hang ? NULL : self->group;
    if (group && group->on_hang) {
        stw_log(STW_LOG_ERROR, "rank %d ends the job, since a rank hangs; run it again",
                group->rank);
        group->on_hang(group->user, *self->step);
        return;
    }
    stw_log(STW_LOG_WARNING, "that step cannot be cancelled; if it never ends, kill the process "
                             "and run it again");
    if (self->safety->on_hang) self->safety->on_hang(self->safety->user, *self->step);
}

/* Between two steps, another rank may rightly be busy with a save or a restore. */
static void watch_wait(const stw_watchdog *self, watch *seen, double now) {
    int64_t waits = self->waits;
    if (waits != seen->waits) seen->wait_began_at = now;
    seen->waits = waits;
    double limit = self->safety->watchdog_secs + self->wait_secs;
    if (waits % 2 == 0 || self->safety->watchdog_secs == 0 || now - seen->wait_began_at < limit)
        return;
    seen->wait_began_at = STW_FOREVER;
    stw_log(STW_LOG_WARNING, "another rank has hung: this one has waited for %.3g s", limit);
    give_up(self, seen);
}

static void watch_step(stw_watchdog *self, watch *seen, double now) {
    if (self->cancel_reason) {
        double limit = self->safety->watchdog_secs;
        if (now - seen->cancelled_at >= (limit > 0 ? limit : self->grace_secs)) give_up(self, seen);
        return;
    }
    int64_t step = *self->step;
    (void)snprintf(seen->step, sizeof seen->step, step < 0 ? "a step" : "step %" PRId64, step + 1);
    stw_status *reason = reason_to_cancel(self, seen, now);
    if (!reason) {
        warn_of_wait(self, seen, now);
    } else if (self->watched.cancel) {
        stw_log(STW_LOG_WARNING, "%s", stw_status_message(reason));
        self->cancel_reason = reason;
        seen->cancelled_at = now;
        self->watched.cancel(self->watched.user);
    } else if (self->group && !self->safety->on_hang && stw_status_code(reason) == STW_PREEMPTED) {
        /* A slow step may yet be saved, so only a hang ends the job. */
        if (!seen->has_warned_of_grace) stw_log(STW_LOG_WARNING, "%s", stw_status_message(reason));
        seen->has_warned_of_grace = true;
        stw_status_free(reason);
    } else {
        stw_status_warn(reason);
        give_up(self, seen);
    }
}

/* A step is timed until the next begins, since the program does not act on a request in between
 * either. */
static void watch_time(stw_watchdog *self, watch *seen, double now) {
    stw_time_limit *limit = &self->limit;
    if (!limit->has_begun_step) return;
    limit->longest_step_secs = fmax(limit->longest_step_secs, now - seen->step_began_at);
    int64_t steps = self->progress;
    if (steps != seen->steps) seen->step_began_at = now;
    seen->steps = steps;
    if (is_time_to_stop(self, now)) stw_preempt_for_time_limit(limit->period);
}

static void poll_once(stw_watchdog *self, watch *seen) {
    const stw_watched *watched = &self->watched;
    double now = stw_now();
    watch_time(self, seen, now);
    bool is_preempted = stw_is_preempted(); /* read first: once it is set, no step begins */
    bool is_idle = self->steps_in_flight == 0;
    int64_t progress =
        self->progress + self->runs + (watched->heartbeats ? *watched->heartbeats : 0);
    if (is_idle || progress != seen->progress) {
        seen->progress = progress;
        seen->progress_at = now;
        seen->has_given_up = false;
    }
    bool is_in_grace = is_preempted && !is_idle && has_grace_begun(self, now);
    seen->preempted_at = is_in_grace ? fmin(seen->preempted_at, now) : STW_FOREVER;

    if (!is_idle && !seen->has_given_up) watch_step(self, seen, now);
    if (is_idle) watch_wait(self, seen, now);
    if (is_idle && is_preempted && watched->on_idle_preemption)
        watched->on_idle_preemption(watched->user);
}

static void *watch_thread(void *argument) {
    stw_watchdog *self = argument;
    watch seen = {
        .progress_at = stw_now(), .step_began_at = STW_FOREVER, .preempted_at = STW_FOREVER};
    pthread_mutex_lock(&self->mutex);
    while (self->is_watching) {
        poll_once(self, &seen);
        stw_wait_until(&self->stopping, &self->mutex, stw_now() + poll_secs);
    }
    pthread_mutex_unlock(&self->mutex);
    return NULL;
}

stw_status *stw_watchdog_start(stw_watchdog *self, stw_watched watched) {
    stw_watchdog_free(self);
    if (!self->limit.is_known) set_deadline(&self->limit, self->safety->time_limit_secs);
    self->watched = watched;
    self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->stopping = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    self->is_watching = true;
    stw_status *status = stw_thread_spawn(watch_thread, self, &self->thread);
    if (status) self->is_watching = false;
    return status;
}

void stw_watchdog_stop(stw_watchdog *self) {
    if (!self->is_watching) return;
    pthread_mutex_lock(&self->mutex);
    self->is_watching = false;
    pthread_cond_signal(&self->stopping);
    pthread_mutex_unlock(&self->mutex);
    pthread_join(self->thread, NULL);
}

void stw_watchdog_free(stw_watchdog *self) {
    stw_watchdog_stop(self);
    stw_status_free(atomic_exchange(&self->cancel_reason, NULL));
}

/* ---- The steps ---- */

/* Even a step that ended well counts as failed, since the session that holds its result is gone. */
static stw_status *fail_if_cancelled(const stw_watchdog *self, stw_status *outcome) {
    return self->cancel_reason ? stw_status_first(stw_status_clone(self->cancel_reason), outcome)
                               : outcome;
}

stw_status *stw_watchdog_enter(stw_watchdog *self) {
    self->progress++;
    self->steps_in_flight++;
    if (stw_is_preempted() && !self->group) return stw_preempted_status();
    atomic_store_explicit(&self->limit.has_begun_step, true, memory_order_release);
    return NULL;
}

stw_status *stw_watchdog_after_run(stw_watchdog *self, stw_status *outcome) {
    self->runs++;
    return fail_if_cancelled(self, outcome);
}

stw_status *stw_watchdog_leave(stw_watchdog *self, stw_status *outcome) {
    self->steps_in_flight--;
    return fail_if_cancelled(self, outcome);
}
