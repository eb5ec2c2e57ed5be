#include "session/retry.h"

#include <math.h>

#include <steward/log.h>

#include "base/options.h"
#include "session/preemption.h"

STW_DEFINE_INIT(stw_safety, STW_SAFETY_INIT)

stw_status *stw_safety_read(const stw_safety *safety, stw_safety *out) {
    *out = (stw_safety)STW_SAFETY_INIT;
    STW_TRY(STW_READ_OPTIONS(out, safety));
    if (out->max_recoveries >= 0 && out->max_rollbacks >= 0 && out->backoff_secs >= 0 &&
        out->max_backoff_secs >= 0 && out->watchdog_secs >= 0)
        return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "the counts and times of stw_safety must be 0 or more");
}

stw_retry stw_retry_start(const stw_safety *safety, uint32_t codes) {
    return (stw_retry){.safety = *safety, .codes = codes, .furthest_step = -1};
}

void stw_retry_progress(stw_retry *retry, int64_t step) {
    if (step >= 0 && step <= retry->furthest_step) return;
    retry->furthest_step = step;
    retry->recoveries = retry->rollbacks = 0;
}

static stw_status *count_attempt(int *count, int limit, const char *kind, stw_status *failure) {
    if (limit == 0) return failure;
    if (*count == limit)
        return stw_status_annotate(failure, "gave up after %d %s attempts that got no further",
                                   limit, kind);
    stw_log(STW_LOG_WARNING, "%s: %s; %s attempt %d of %d", stw_code_name(stw_status_code(failure)),
            stw_status_message(failure), kind, ++*count, limit);
    stw_status_free(failure);
    return NULL;
}

stw_status *stw_retry_allow(stw_retry *retry, stw_status *failure, int64_t step) {
    const stw_safety *safety = &retry->safety;
    retry->pause_secs = 0;
    if (stw_status_is_nan(failure)) {
        STW_TRY(count_attempt(&retry->rollbacks, safety->max_rollbacks, "rollback", failure));
        retry->rollback_step = step;
        retry->owes_callback = safety->on_rollback != NULL;
        return NULL;
    }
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
        STW_TRY(stw_sleep_unless_preempted(fmin(left, longest_nap)));
        left -= longest_nap;
    } while (left > 0 && !retry->is_cancelled);
    if (!retry->is_cancelled) return NULL;
    return stw_status_format(STW_CANCELLED, "the session was cancelled, so it does not recover");
}

stw_status *stw_retry_resumed(stw_retry *retry, stw_session *session) {
    if (!retry->owes_callback) return NULL;
    retry->owes_callback = false;
    return retry->safety.on_rollback(retry->safety.user, stw_session_raw(session),
                                     retry->rollback_step, retry->rollbacks);
}
