/* When to try again after a failure, from which checkpoint, and when to give up. */
#ifndef STW_LIFECYCLE_RETRY_H
#define STW_LIFECYCLE_RETRY_H

#include <stdatomic.h>

#include <steward/safety.h>

#include "group/peers.h"

/* The errors that starting again from a checkpoint may cure. */
#define STW_RECOVERABLE_CODES (STW_CODE_BIT(STW_ABORTED) | STW_CODE_BIT(STW_UNAVAILABLE))

typedef struct stw_retry {
    stw_safety safety;
    uint32_t codes;   /* the errors worth a recovery */
    stw_peers *peers; /* in a group, which pauses together */
    int64_t reached;  /* the step that the latest successful step reached */

    int recoveries; /* since the run last got past `furthest_step` */
    int64_t furthest_step;
    double pause_secs;        /* before the attempt that was last allowed */
    atomic_bool is_cancelled; /* any thread may set it, to cut the pause short with an error */

    /* `rollbacks` restarts from 0 when NaN comes later than it ever has. If a save finds the NaN,
     * earlier steps may already have had it, so progress is then measured by the newest good
     * checkpoint. */
    int rollbacks;
    int64_t furthest_before_nan;
    int64_t furthest_good_checkpoint;
    bool is_rolling_back;
    int64_t bad_step;
    int64_t rolled_back_to;
} stw_retry;

/* Checks and copies `safety`, which may be NULL. */
STW_MUST_USE stw_status *stw_safety_read(const stw_safety *safety, stw_safety *out);

stw_retry stw_retry_start(const stw_safety *safety, uint32_t codes);

/* A step succeeded and reached `step`. Without a global step, -1, every success is progress. */
void stw_retry_progress(stw_retry *retry, int64_t step);

/* Takes the `failure` of what came after `step` steps. Returns NULL to try again, or else the error
 * to end with. */
STW_MUST_USE stw_status *stw_retry_allow(stw_retry *retry, stw_status *failure, int64_t step);

STW_MUST_USE stw_status *stw_retry_pause(const stw_retry *retry);

/* Returns the `before_step` for the restore's stw_search. */
int64_t stw_retry_before_step(const stw_retry *retry);

/* Calls `restore`, and again after each failure that a recovery may cure. */
STW_MUST_USE stw_status *stw_retry_restore(stw_retry *retry, stw_status *(*restore)(void *user),
                                           void *user);

/* The run is back at `step`. After NaN this calls `on_rollback` with `raw_session`. */
STW_MUST_USE stw_status *stw_retry_resumed(stw_retry *retry, stw_session *raw_session,
                                           int64_t step);

#endif
