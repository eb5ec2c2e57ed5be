/* Entries that no step changes. They have a shard of their own, which checkpoints share.
 *
 * Since they do not change, a save needs no copy of them: its thread reads them where they are. It
 * compares each with the checksum that it had when it was frozen, so no checkpoint is committed
 * with a stale one. Only entries on a device must wait for a save on the training thread. */
#ifndef STW_STATE_FROZEN_H
#define STW_STATE_FROZEN_H

#include <steward/bundle.h>

#include "state/state.h"

/* ---- On the training thread ---- */

/* Freezes the tensors that `pattern` matches: for the whole launch, from stw_state_seal_frozen()
 * on, or else from now until stw_state_undo_late_freezes(). */
STW_MUST_USE stw_status *stw_state_freeze(stw_state *state, const char *pattern, bool is_late);
void stw_state_undo_late_freezes(stw_state *state);

/* Takes the checksums, once the buffers are filled. */
STW_MUST_USE stw_status *stw_state_seal_frozen(stw_state *state);

STW_MUST_USE stw_status *stw_state_list_frozen(const stw_state *state, stw_entries *out);

/* Fails if one on a device has changed, or `with_host` any other. */
STW_MUST_USE stw_status *stw_state_check_frozen(const stw_state *state, bool with_host);

/* Loads those that are not missing. A buffer that has the stored checksum is right already, and so
 * makes up for a damaged shard. */
STW_MUST_USE stw_status *stw_state_load_frozen(stw_state *state, const stw_bundle *bundle);

/* ---- In a save ---- */

typedef struct stw_frozen {
    stw_entries entries;
    stw_frozen_shard *shard; /* borrowed from the state */
} stw_frozen;

/* Whether the save has to copy from a device, and so cannot go on in the background. */
bool stw_frozen_needs_training_thread(const stw_frozen *self);

/* Whether the shard of the `newest` checkpoint, which may be NULL, can stand for the entries. Now
 * and then, and for a launch's last save, that reads the shard. */
STW_MUST_USE stw_status *stw_frozen_may_share(const stw_frozen *self, const stw_bundle *newest,
                                              bool is_last, bool *out);

/* These fail if an entry has changed: in memory, or as it was written. */
STW_MUST_USE stw_status *stw_frozen_check(const stw_frozen *self, bool with_devices);
STW_MUST_USE stw_status *stw_frozen_check_written(const stw_frozen *self, const stw_bundle *bundle);

/* Says that the save is now the newest checkpoint. */
void stw_frozen_committed(const stw_frozen *self);

#endif
