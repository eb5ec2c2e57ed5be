/* Frozen entries, which no step changes. They have a shard of their own, which checkpoints share.
 *
 * A save needs no copy of them: its thread reads them in place. Each save compares them with the
 * checksums that they had when they were frozen, so no checkpoint is committed with a stale value.
 * Only the training thread can check the entries that are on a device. */
#ifndef STW_STATE_FROZEN_H
#define STW_STATE_FROZEN_H

#include <steward/bundle.h>

#include "state/state.h"

/* The frozen entries of one save, sorted by name so that equal sets give equal shards. */
typedef struct stw_frozen {
    stw_entries entries;
    stw_frozen_shard *shard; /* borrowed from the state */
} stw_frozen;

/* ---- On the training thread ---- */

/* Freezes the tensors that `pattern` matches. They stay frozen for the whole launch, or with
 * `is_late` until stw_state_undo_late_freezes(). */
STW_MUST_USE stw_status *stw_state_freeze(stw_state *state, const char *pattern, bool is_late);
void stw_state_undo_late_freezes(stw_state *state);

/* Checksums the tensors that are frozen for the whole launch. Call it once their buffers are
 * filled. */
STW_MUST_USE stw_status *stw_state_take_frozen_checksums(stw_state *state);

STW_MUST_USE stw_status *stw_state_list_frozen(stw_state *state, stw_frozen *out);

/* Appends the tensors that `bundle` has in its frozen shard, whether they are frozen now or not. */
STW_MUST_USE stw_status *stw_state_list_stored_frozen(const stw_state *state,
                                                      const stw_bundle *bundle, stw_entries *out);

/* Loads entries from the frozen shard. A buffer that already has the stored checksum needs no
 * loading, so damage to its part of the shard is recorded, and is not an error. */
STW_MUST_USE stw_status *stw_frozen_load(const stw_frozen *self, const stw_bundle *bundle);

STW_MUST_USE stw_status *stw_frozen_take_checksums(stw_frozen *self);

/* Whether the save may have to copy from a device, and so cannot go on in the background. */
bool stw_frozen_needs_training_thread(const stw_frozen *self);

/* ---- In a save ---- */

/* These fail if an entry has changed since it was frozen. They check, in turn, the entries on a
 * device, those in host memory, and what was written to `bundle`. */
STW_MUST_USE stw_status *stw_frozen_check_devices(const stw_frozen *self);
STW_MUST_USE stw_status *stw_frozen_check_host(const stw_frozen *self);
STW_MUST_USE stw_status *stw_frozen_check_written(const stw_frozen *self, const stw_bundle *bundle);

/* Whether the frozen entries in the index of `bundle` are exactly these. `bundle` may be NULL. */
bool stw_frozen_matches(const stw_frozen *self, const stw_bundle *bundle);

/* Warns of damage to the frozen shard of `bundle`, and records it in `shard`. Without `reads_all`,
 * it finds only a missing or short file. */
STW_MUST_USE stw_status *stw_frozen_look_for_damage(stw_frozen_shard *shard,
                                                    const stw_bundle *bundle, bool reads_all);

/* Records whether the newest checkpoint has these entries. */
void stw_frozen_set_stored(const stw_frozen *self, bool is_stored);

#endif
