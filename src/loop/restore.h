/* Fills a loop's buffers: from its newest good checkpoint, or else from its warm start. */
#ifndef STW_LOOP_RESTORE_H
#define STW_LOOP_RESTORE_H

#include <steward/loop.h>

#include "checkpoint/checkpoint.h"

typedef struct stw_loop_origin {
    bool is_checkpoint; /* it came from the loop's own directory */
    int64_t step;
    stw_ending ending;
    bool has_value; /* it has the best metric, which is then in the events too */
} stw_loop_origin;

STW_MUST_USE stw_status *stw_loop_fill_buffers(stw_loop *loop, stw_loop_origin *out);

STW_MUST_USE stw_status *stw_loop_call_on_restore(const stw_loop *loop, int64_t step,
                                                  bool is_new_run);

/* Writes the frozen shard again if a restore or a save has found it damaged. A failure is only
 * warned of, since a later save finds the damage again. */
void stw_loop_mend_if_damaged(stw_loop *loop);

#endif
