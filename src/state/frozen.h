/* Entries that no step changes. They have a shard of their own, which checkpoints share.
 *
 * Since they do not change, a save needs no copy of them: its thread reads them where they are.
 * Each save compares them with the checksums that they had when they were frozen, so no checkpoint
 * is committed with a stale one. Only the training thread can do that for those on a device. */
#ifndef STW_STATE_FROZEN_H
#define STW_STATE_FROZEN_H

#include <steward/bundle.h>

#include "state/state.h"

/* The frozen entries of one save, in order of name. So equal sets give equal shards. */
typedef struct stw_frozen {
    stw_entries entries;
    stw_frozen_shard *shard; /* borrowed from the state */
} stw_frozen;

/* ---- On the training thread ---- */

/* Freezes the tensors that `pattern` matches: for the whole launch, or if it `is_late` from now
 * until stw_state_undo_late_freezes(). */
STW_MUST_USE stw_status *stw_state_freeze(stw_state *state, const char *pattern, bool is_late);
void stw_state_undo_late_freezes(stw_state *state);

/* For those that are frozen for the whole launch, once their buffers are filled. */
STW_MUST_USE stw_status *stw_state_take_frozen_checksums(stw_state *state);

STW_MUST_USE stw_status *stw_state_list_frozen(stw_state *state, stw_frozen *out);

/* Appends the tensors that `bundle` has in its frozen shard, whether they are frozen now or not. */
STW_MUST_USE stw_status *stw_state_list_stored_frozen(const stw_state *state,
                                                      const stw_bundle *bundle, stw_entries *out);

/* Loads such entries. A buffer that already has the stored checksum needs no loading, so damage to
 * its part of the shard is only noted. */
STW_MUST_USE stw_status *stw_frozen_load(const stw_frozen *self, const stw_bundle *bundle);

STW_MUST_USE stw_status *stw_frozen_take_checksums(stw_frozen *self);

/* Whether the save may have to copy from a device, and so cannot go on in the background. */
bool stw_frozen_needs_training_thread(const stw_frozen *self);

/* ---- In a save ---- */

/* These fail if an entry has changed: one on a device, one in host memory, or one as written. */
STW_MUST_USE stw_status *stw_frozen_check_devices(const stw_frozen *self);
STW_MUST_USE stw_status *stw_frozen_check_host(const stw_frozen *self);
STW_MUST_USE stw_status *stw_frozen_check_written(const stw_frozen *self, const stw_bundle *bundle);

/* Whether the index of `bundle`, which may be NULL, has just these entries as its frozen ones. */
bool stw_frozen_matches(const stw_frozen *self, const stw_bundle *bundle);

/* Warns of damage to the frozen shard of `bundle`, and notes it. Without `reads_all`, only a
 * missing or short file shows. */
STW_MUST_USE stw_status *stw_frozen_look_for_damage(stw_frozen_shard *shard,
                                                    const stw_bundle *bundle, bool reads_all);

/* Notes whether the newest checkpoint has these entries. */
void stw_frozen_set_stored(const stw_frozen *self, bool is_stored);

#endif
