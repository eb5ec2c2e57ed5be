/* When to try again after a failure, how long to pause first, and when to give up. */
#ifndef STW_SESSION_RETRY_H
#define STW_SESSION_RETRY_H

#include <stdatomic.h>

#include <steward/safety.h>

typedef struct stw_retry {
    stw_safety safety;
    uint32_t codes; /* the errors worth a recovery */
    int64_t furthest_step;
    int recoveries; /* these two count since that step was reached */
    int rollbacks;
    double pause_secs;     /* before the attempt that was last allowed */
    int64_t rollback_step; /* for `on_rollback`, while `owes_callback` */
    bool owes_callback;
    atomic_bool is_cancelled; /* any thread may set it, to cut the pause short with an error */
} stw_retry;

/* Checks and copies `safety`, which may be NULL. */
STW_MUST_USE stw_status *stw_safety_read(const stw_safety *safety, stw_safety *out);

stw_retry stw_retry_start(const stw_safety *safety, uint32_t codes);

/* A step succeeded and reached `step`. Without a global step, -1, every success is progress. */
void stw_retry_progress(stw_retry *retry, int64_t step);

/* Takes the `failure` of what came after `step` steps. Returns NULL to try again, or else the error
 * to end with. */
STW_MUST_USE stw_status *stw_retry_allow(stw_retry *retry, stw_status *failure, int64_t step);

/* Call these before and after making the new session. */
STW_MUST_USE stw_status *stw_retry_pause(const stw_retry *retry);
STW_MUST_USE stw_status *stw_retry_resumed(stw_retry *retry, stw_session *session);

#endif
