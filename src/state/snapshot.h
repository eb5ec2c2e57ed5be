/* One copy of a model's state, for another thread to write out while training goes on.
 *
 * The memory is kept from one snapshot to the next, since fresh pages cost far more than the copy.
 * Tensors lie end to end, as in a bundle, so that the disk can take them from where they are; they
 * need not be aligned. One thread fills it. The calls under "Copying" may then come from any. */
#ifndef STW_STATE_SNAPSHOT_H
#define STW_STATE_SNAPSHOT_H

#include <steward/tensor.h>

#include "base/export.h"
#include "base/memory_room.h"
#include "state/copier.h"

typedef struct stw_snapshot stw_snapshot;

STW_SHARED STW_MUST_USE stw_status *stw_snapshot_create(stw_snapshot **out);
STW_SHARED void stw_snapshot_destroy(stw_snapshot *snapshot);

/* ---- Whether to copy ---- */

/* Returns the size of the largest copy that leaves the program enough of `room`. `held` is the size
 * of an existing copy, which is not part of `room` but can be reused. */
size_t stw_snapshot_budget(stw_memory_room room, size_t held, bool has_stepped);

/* Returns the `limit` for the next snapshot of a state of `size` bytes. `cap` is the user's limit,
 * or negative for none. `sharers` is the number of processes that share the memory equally. A
 * result of 0 means to save in place, without logging why. Thread-safe. */
size_t stw_snapshot_limit(int64_t cap, size_t size, bool has_stepped, int sharers);

/* Whether a copy of `size` bytes fits within `limit` and the available memory. If not, and `limit`
 * is not 0, the snapshot frees its memory, and logs the first of a series of refusals. */
STW_SHARED bool stw_snapshot_admit(stw_snapshot *snapshot, size_t size, size_t limit);

/* ---- Filling ---- */

/* Empties the snapshot, and reserves room for `count` tensors of `size` bytes in all. Returns false
 * if memory is short. */
STW_SHARED bool stw_snapshot_reset(stw_snapshot *snapshot, size_t count, size_t size);

/* A reset that also faults the pages in on another thread, ahead of the first copy. Call it after
 * the first step. It does nothing unless memory is ample. */
STW_SHARED void stw_snapshot_warm_up(stw_snapshot *snapshot, size_t count, size_t size);

/* These add a numeric tensor. The first copies it now. The second leaves the copy pending, and
 * borrows `from` until it is done. The third lends aligned memory for the caller to fill. */
STW_MUST_USE stw_status *stw_snapshot_add_now(stw_snapshot *snapshot, const stw_tensor_info *info,
                                              const void *from);
STW_SHARED STW_MUST_USE stw_status *
stw_snapshot_add_later(stw_snapshot *snapshot, const stw_tensor_info *info, const void *from);
STW_MUST_USE stw_status *stw_snapshot_add_room(stw_snapshot *snapshot, const stw_tensor_info *info,
                                               void **out_room);

/* Lends memory, with no padding before it, for the device of `copier` to fill. The first call for a
 * copier pins all of the snapshot's memory. */
STW_MUST_USE stw_status *stw_snapshot_add_pinned(stw_snapshot *snapshot,
                                                 const stw_tensor_info *info, stw_copier *copier,
                                                 char **out_room);

/* Adds a tensor that is already a copy, and takes ownership of it. */
STW_SHARED void stw_snapshot_adopt(stw_snapshot *snapshot, stw_tensor *tensor);

/* Lends the tensors until the next reset. */
STW_SHARED const stw_tensor *const *stw_snapshot_tensors(const stw_snapshot *snapshot);

/* ---- Copying ---- */

/* Works on the pending copies on all cores, and returns once they are done. */
STW_SHARED void stw_snapshot_copy(stw_snapshot *snapshot);

/* The same on the calling thread alone. */
void stw_snapshot_copy_on_this_thread(stw_snapshot *snapshot);

/* What a step that overlapped the copy did to the state before the overlap ended. */
typedef enum stw_overlap_result {
    STW_UNCHANGED,
    STW_CHANGED,   /* or unknown, because the program did not mark its update */
    STW_DISCARDED, /* changed, and a later save may take this one's place */
} stw_overlap_result;

/* An overlapping step must end the overlap before it changes the state. */
void stw_snapshot_begin_overlap(stw_snapshot *snapshot, bool is_device_copying);
void stw_snapshot_end_overlap(stw_snapshot *snapshot, stw_overlap_result result);

/* For the writing thread: waits until the overlapping step has reached its update. A change counts
 * only if the copy was still in progress when the step began. */
stw_overlap_result stw_snapshot_await_update(stw_snapshot *snapshot);

#endif
