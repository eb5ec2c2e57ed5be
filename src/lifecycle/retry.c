#include "lifecycle/retry.h"

#include <math.h>
#include <string.h>

#include <steward/log.h>

#include "base/options.h"
#include "lifecycle/preemption.h"

STW_DEFINE_INIT(stw_safety, STW_SAFETY_INIT)

stw_status *stw_safety_read(const stw_safety *safety, stw_safety *out) {
    *out = (stw_safety)STW_SAFETY_INIT;
    STW_TRY(STW_READ_OPTIONS(out, safety));
    if (out->max_recoveries >= 0 && out->max_rollbacks >= 0 && out->backoff_secs >= 0 &&
        out->max_backoff_secs >= 0 && out->watchdog_secs >= 0 && out->save_retry_secs >= 0 &&
        (out->time_limit_secs >= 0 || out->time_limit_secs == STW_DEFAULT))
        return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "the counts and times of stw_safety must be 0 or more");
}

stw_retry stw_retry_start(const stw_safety *safety, uint32_t codes) {
    return (stw_retry){.safety = *safety, .codes = codes, .reached = -1, .furthest_step = -1};
}

static bool raises(int64_t *furthest, int64_t step) {
    if (step <= *furthest) return false;
    *furthest = step;
    return true;
}

void stw_retry_progress(stw_retry *retry, int64_t step) {
    retry->reached = step < 0 ? retry->reached + 1 : step;
    if (raises(&retry->furthest_step, retry->reached)) retry->recoveries = 0;
}

/* Takes `failure`. Logs it and returns NULL if an attempt is left, and otherwise returns the final
 * error. The message's advice to turn rollback on is dropped, since rollback is on. */
static stw_status *count_attempt(int *count, int limit, const char *kind, stw_status *failure) {
    if (limit == 0) return failure;
    const char *message = stw_status_message(failure);
    const char *advice = strstr(message, STW_NAN_ADVICE);
    int length = (int)(advice ? (size_t)(advice - message) : strlen(message));
    stw_code code = stw_status_code(failure);
    stw_status *last = NULL;
    if (*count == limit)
        last = stw_status_format(code, "gave up after %d %s attempts that got no further: %.*s%s",
                                 limit, kind, length, message,
                                 advice ? ": lower the learning rate, or check the data" : "");
    else
        stw_log(STW_LOG_WARNING, "%s: %.*s; %s attempt %d of %d", stw_code_name(code), length,
                message, kind, ++*count, limit);
    stw_status_free(failure);
    return last;
}

static stw_status *allow_rollback(stw_retry *retry, stw_status *failure, int64_t step) {
    stw_refused_save save = stw_status_refused_save(failure);
    if (save.step < 0 ? raises(&retry->furthest_before_nan, retry->reached)
                      : raises(&retry->furthest_good_checkpoint, save.good_step))
        retry->rollbacks = 0;
    STW_TRY(count_attempt(&retry->rollbacks, retry->safety.max_rollbacks, "rollback", failure));
    retry->bad_step = save.step < 0 ? step : save.step - 1;
    retry->is_rolling_back = true;
    return NULL;
}

stw_status *stw_retry_allow(stw_retry *retry, stw_status *failure, int64_t step) {
    const stw_safety *safety = &retry->safety;
    retry->pause_secs = 0;
    if (stw_status_is_nan(failure)) return allow_rollback(retry, failure, step);
    if (!stw_status_in(failure, retry->codes)) return failure;
    STW_TRY(count_attempt(&retry->recoveries, safety->max_recoveries, "recovery", failure));
    if (retry->recoveries > 1)
        retry->pause_secs =
            fmin(ldexp(safety->backoff_secs, retry->recoveries - 2), safety->max_backoff_secs);
    return NULL;
}

stw_status *stw_retry_pause(const stw_retry *retry) {
    const double longest_nap = 0.5;
    double left = retry->pause_secs;
    do {
        STW_TRY(stw_peers_agree(retry->peers, stw_sleep_unless_preempted(fmin(left, longest_nap))));
        left -= longest_nap;
    } while (left > 0 && !retry->is_cancelled);
    if (!retry->is_cancelled) return NULL;
    return stw_status_format(STW_CANCELLED, "the session was cancelled, so it does not recover");
}

/* A second rollback goes further back, since the checkpoint that led to NaN again may hold the
 * cause, such as an infinite weight. */
int64_t stw_retry_before_step(const stw_retry *retry) {
    return retry->is_rolling_back && retry->rollbacks > 1 ? retry->rolled_back_to : 0;
}

stw_status *stw_retry_restore(stw_retry *retry, stw_status *(*restore)(void *user), void *user) {
    for (;;) {
        stw_status *status = restore(user);
        if (!stw_status_in(status, retry->codes)) return status;
        STW_TRY(stw_retry_allow(retry, status, -1));
        STW_TRY(stw_retry_pause(retry));
    }
}

stw_status *stw_retry_resumed(stw_retry *retry, stw_session *raw_session, int64_t step) {
    if (!retry->is_rolling_back) return NULL;
    retry->is_rolling_back = false;
    retry->rolled_back_to = step;
    const stw_safety *safety = &retry->safety;
    if (!safety->on_rollback) return NULL;
    return safety->on_rollback(safety->user, raw_session, retry->bad_step, retry->rollbacks);
}
