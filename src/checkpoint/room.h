/* Whether a save on a full disk can be helped by keeping fewer checkpoints. */
#ifndef STW_CHECKPOINT_ROOM_H
#define STW_CHECKPOINT_ROOM_H

#include "checkpoint/save.h"

/* Gives the `keep` that deletes the oldest checkpoint, or 0 if none should be deleted. It chooses
 * one only if the disk has no room for `save`, and would have room with just the newest two
 * checkpoints. `has_refused` says that a write has failed on a full disk, whatever free space the
 * disk reports. */
STW_MUST_USE stw_status *stw_choose_keep_for_full_disk(const char *directory, const stw_save *save,
                                                       bool has_refused, int *out_keep);

bool stw_is_disk_full(const stw_status *status);

#endif
