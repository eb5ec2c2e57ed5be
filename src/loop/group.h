/* What a loop does differently as one rank of several. Rank 0 has the run directory, the curves and
 * the progress. Every decision is the group's; group/peers.h says why. The calls are collective
 * unless they say otherwise, and pass their status through for a loop that trains alone. */
#ifndef STW_LOOP_GROUP_H
#define STW_LOOP_GROUP_H

#include "checkpoint/fallback.h"
#include "loop/parts.h"

/* Before the first restore: checks that the ranks have the same options and fitting state. Takes
 * and returns the `status` of their set-up. */
STW_MUST_USE stw_status *stw_loop_join_group(stw_loop *loop, stw_status *status);

/* Before a restore: has the watchdog look for a rank that hangs in it. */
STW_MUST_USE stw_status *stw_loop_watch_restore(stw_loop *loop);

/* Each rank finds its warm start by itself, and the source may be a live run. */
STW_MUST_USE stw_status *stw_loop_compare_warm_starts(stw_loop *loop);

/* stw_run_directory_restore(): all ranks load the checkpoint that rank 0 tries, and fall back
 * together. */
STW_MUST_USE stw_status *stw_loop_restore_together(stw_loop *loop, stw_search search,
                                                   bool *out_found);

/* The one exchange between two steps. Takes this rank's `failure`, and returns the group's. */
STW_MUST_USE stw_status *stw_loop_end_step_together(stw_loop *loop, stw_status *failure);

/* Ranks the last checkpoint by a value that came after the loop. */
STW_MUST_USE stw_status *stw_loop_finish_together(stw_loop *loop);

/* Takes this rank's `failure` to get its `values`. Replaces them with the means of the ranks that
 * have any, or returns the group's failure. It needs a group. */
STW_MUST_USE stw_status *stw_loop_pool_together(stw_loop *loop, stw_status *failure,
                                                stw_pooled *values);

#endif
