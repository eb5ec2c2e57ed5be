/* Whether a save on a full disk can be helped by keeping fewer checkpoints. */
#ifndef STW_CHECKPOINT_ROOM_H
#define STW_CHECKPOINT_ROOM_H

#include "checkpoint/save.h"

/* Gives how many to keep so that the oldest goes, or 0 if none is to. That takes a disk that has no
 * room for `save`, by its own count or because it `has_refused` it, and would have without all but
 * the newest two. */
STW_MUST_USE stw_status *stw_choose_fewer(const char *directory, const stw_save *save,
                                          bool has_refused, int *out_keep);

bool stw_is_disk_full(const stw_status *status);

#endif
