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

/* The largest copy that leaves the program enough of `room`, which a copy of `held` bytes has
 * already made smaller. */
size_t stw_snapshot_share(stw_memory_room room, size_t held, bool has_stepped);

/* The `limit` for the next snapshot of a state of `size` bytes. `cap` is the user's, or negative
 * for none. It is 0 only where a save in place needs no explaining. So many `sharers` may
 * each take as much of the same memory. Thread-safe. */
size_t stw_snapshot_limit(int64_t cap, size_t size, bool has_stepped, int sharers);

/* Whether a copy of `size` bytes is within `limit`, and has room. If not, and `limit` is not 0, it
 * gives its memory back, and logs the first such refusal in a row. */
STW_SHARED bool stw_snapshot_admit(stw_snapshot *snapshot, size_t size, size_t limit);

/* ---- Filling ---- */

/* Empties it, and makes room for `count` tensors of `size` bytes in all. False if there is none. */
STW_SHARED bool stw_snapshot_reset(stw_snapshot *snapshot, size_t count, size_t size);

/* A reset that also has the pages faulted in on another thread, ahead of the first copy. It is
 * for after the first step, and does nothing unless there is ample room. */
STW_SHARED void stw_snapshot_warm_up(stw_snapshot *snapshot, size_t count, size_t size);

/* These add a numeric tensor. The first copies it now. With the second a copy is due, and `from` is
 * borrowed until that is done. The third lends aligned room, for the caller to fill. */
STW_MUST_USE stw_status *stw_snapshot_add_now(stw_snapshot *snapshot, const stw_tensor_info *info,
                                              const void *from);
STW_SHARED STW_MUST_USE stw_status *
stw_snapshot_add_later(stw_snapshot *snapshot, const stw_tensor_info *info, const void *from);
STW_MUST_USE stw_status *stw_snapshot_add_room(stw_snapshot *snapshot, const stw_tensor_info *info,
                                               void **out_room);

/* The same, end to end, for the device of `copier` to fill. That pins all of the memory, once. */
STW_MUST_USE stw_status *stw_snapshot_add_pinned(stw_snapshot *snapshot,
                                                 const stw_tensor_info *info, stw_copier *copier,
                                                 char **out_room);

/* Adds, and takes, a tensor that is a copy already. */
STW_SHARED void stw_snapshot_adopt(stw_snapshot *snapshot, stw_tensor *tensor);

/* Lends the tensors until the next reset. */
STW_SHARED const stw_tensor *const *stw_snapshot_tensors(const stw_snapshot *snapshot);

/* ---- Copying ---- */

/* Returns once the copies that are due are done, helping with them on all cores. */
STW_SHARED void stw_snapshot_copy(stw_snapshot *snapshot);

/* The same on the calling thread alone. */
void stw_snapshot_help(stw_snapshot *snapshot);

/* What a step that ran beside the copy has done to the state until then. */
typedef enum stw_overlap_result {
    STW_UNCHANGED,
    STW_CHANGED,   /* or nobody knows, by a fault of the program's */
    STW_DISCARDED, /* changed, and a later save may take this one's place */
} stw_overlap_result;

/* Such a step must end the overlap before it changes the state. */
void stw_snapshot_begin_overlap(stw_snapshot *snapshot, bool is_device_copying);
void stw_snapshot_end_overlap(stw_snapshot *snapshot, stw_overlap_result result);

/* For the writer: waits until that step has reached its update. A change counts only if the copy
 * was still going on as the step began. */
stw_overlap_result stw_snapshot_await_update(stw_snapshot *snapshot);

#endif
