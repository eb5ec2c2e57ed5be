/* Captures a loop's state, all of which lies in the program's own buffers. */
#ifndef STW_STATE_BUFFERS_H
#define STW_STATE_BUFFERS_H

#include "state/capture.h"
#include "state/sharing.h"

/* Set `state`, which is borrowed, `may_overlap` and `member`. Leave the other fields zero. */
typedef struct stw_buffers {
    stw_state *state;
    bool may_overlap;      /* a copy may run during the next step, up to its update */
    stw_membership member; /* in a group, only this rank's part is captured */
    stw_snapshot *snapshot;
    stw_transfer transfer;
    bool is_copying; /* such an overlapping copy is in progress */
    STW_ARRAY(uint32_t) checksums;
    stw_entries watched; /* the buffers that are copied late, with checksums from before the step */
} stw_buffers;

/* Free every capture first. */
void stw_buffers_free(stw_buffers *self);

/* Sets `out` to the number of bytes that a capture would copy. */
STW_MUST_USE stw_status *stw_buffers_measure(const stw_buffers *self, size_t *out);

/* Faults the snapshot's memory in, well ahead of the first capture. */
STW_MUST_USE stw_status *stw_buffers_expect_capture(stw_buffers *self, size_t copy_limit);

/* Appends the entries to pass to stw_buffers_capture(): the ones that are not frozen, or in a group
 * all of this rank's. */
STW_MUST_USE stw_status *stw_buffers_list(const stw_buffers *self, stw_entries *out);

/* Captures `out->entries`, which stw_buffers_list() has filled. They are copied if they fit in
 * `copy_limit` bytes. The previous capture must have been freed. */
STW_MUST_USE stw_status *stw_buffers_capture(stw_buffers *self, size_t copy_limit,
                                             stw_capture *out);

/* A step that begins while a save is copying must finish the copy before its update. The copy is
 * written only if `result` is STW_UNCHANGED and no buffer is seen to have changed; a change that is
 * seen is an error. The check reads the start of each large buffer in host memory. Under `steward
 * check` it reads all of every large buffer, in every step. */
STW_MUST_USE stw_status *stw_buffers_begin_step(stw_buffers *self);
STW_MUST_USE stw_status *stw_buffers_finish_copy(stw_buffers *self, stw_overlap_result result);

/* Lets a hook assign to a buffer before the step's update. */
void stw_buffers_before_assign(stw_buffers *self);

/* The first records a checksum of each small buffer, and of the start of each large one. The second
 * returns the borrowed name of a buffer that has changed since then, or NULL. Buffers that are
 * reached through copy callbacks are not read. */
STW_MUST_USE stw_status *stw_buffers_take_checksums(stw_buffers *self);
const char *stw_buffers_find_change(const stw_buffers *self);

#endif
