/* What a loop does differently as one rank of a group. Rank 0 owns the run directory, the curves
 * and the progress line. Every decision is made by the whole group; group/peers.h says why. The
 * calls are collective unless they say otherwise. For a loop that trains alone, they pass their
 * status through. */
#ifndef STW_LOOP_GROUP_H
#define STW_LOOP_GROUP_H

#include "checkpoint/fallback.h"
#include "loop/parts.h"

/* Before the first restore: checks that the ranks have the same options and compatible state. Takes
 * the `status` of this rank's set-up, and returns the group's. */
STW_MUST_USE stw_status *stw_loop_join_group(stw_loop *loop, stw_status *status);

/* Before a restore: has the watchdog look for a rank that hangs in it. */
STW_MUST_USE stw_status *stw_loop_watch_restore(stw_loop *loop);

/* Fails unless all ranks warm-started from the same weights. Each rank finds the source by itself,
 * and a live run may save in between. */
STW_MUST_USE stw_status *stw_loop_compare_warm_starts(stw_loop *loop);

/* stw_run_directory_restore(): all ranks load the checkpoint that rank 0 tries, and fall back
 * together. */
STW_MUST_USE stw_status *stw_loop_restore_together(stw_loop *loop, stw_search search,
                                                   bool *out_found);

/* The one exchange between two steps. Takes this rank's `failure`, and returns the group's. */
STW_MUST_USE stw_status *stw_loop_end_step_together(stw_loop *loop, stw_status *failure);

/* Ranks the last checkpoint by a metric that was reported after the loop. */
STW_MUST_USE stw_status *stw_loop_finish_together(stw_loop *loop);

/* Replaces `values` with the sum and the count of the ranks' means, leaving out ranks with no
 * value. Takes this rank's `failure` to read its values, and returns the group's. The loop must be
 * in a group. */
STW_MUST_USE stw_status *stw_loop_average_together(stw_loop *loop, stw_status *failure,
                                                   stw_value_sum *values);

#endif
