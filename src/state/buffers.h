/* Captures a state that is all in the program's own buffers, as a loop's is. */
#ifndef STW_STATE_BUFFERS_H
#define STW_STATE_BUFFERS_H

#include "state/capture.h"
#include "state/sharing.h"

/* Give it a `state`, which it borrows, and leave the rest zero. */
typedef struct stw_buffers {
    stw_state *state;
    bool may_overlap;      /* the copy may go on into the next step, until that updates the state */
    stw_membership member; /* in a group of several, which captures only this rank's part */
    stw_snapshot *snapshot;
    stw_transfer transfer;
    bool is_copying; /* in that way */
    STW_ARRAY(uint32_t) checksums;
    stw_entries watched; /* the buffers that are copied late, with checksums from before the step */
} stw_buffers;

/* No capture may be left. */
void stw_buffers_free(stw_buffers *self);

/* Gives the bytes that a capture would copy. */
STW_MUST_USE stw_status *stw_buffers_measure(const stw_buffers *self, size_t *out);

/* Readies the memory for a copy that is some time off. */
STW_MUST_USE stw_status *stw_buffers_expect_capture(stw_buffers *self, size_t copy_limit);

/* Appends what a capture starts from. In a group that is all of this rank's state. */
STW_MUST_USE stw_status *stw_buffers_list(const stw_buffers *self, stw_entries *out);

/* The entries of `out` are those of stw_buffers_list(). The capture before must have been freed. */
STW_MUST_USE stw_status *stw_buffers_capture(stw_buffers *self, size_t copy_limit,
                                             stw_capture *out);

/* A step that begins while a save is copying must finish that copy before its update. The copy is
 * written only if `result` is STW_UNCHANGED, and no buffer is seen to have changed, which is an
 * error. That check reads the start of each large buffer in host memory. Under `steward check` it
 * reads all of every large buffer, in each step. */
STW_MUST_USE stw_status *stw_buffers_begin_step(stw_buffers *self);
STW_MUST_USE stw_status *stw_buffers_finish_copy(stw_buffers *self, stw_overlap_result result);

/* Lets a hook assign to a buffer before the step's update. */
void stw_buffers_before_assign(stw_buffers *self);

/* These notice a change to a small buffer, or to the start of a large one, unless it is behind two
 * callbacks. The second lends the name of one that has changed since the first, or gives NULL. */
STW_MUST_USE stw_status *stw_buffers_remember(stw_buffers *self);
const char *stw_buffers_find_change(const stw_buffers *self);

#endif
