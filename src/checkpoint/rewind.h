/* Takes a run back to one of its checkpoints. */
#ifndef STW_CHECKPOINT_REWIND_H
#define STW_CHECKPOINT_REWIND_H

#include "checkpoint/owner.h"

/* The part of stw_run_rewind() that changes the checkpoints, for a caller that owns the directory
 * already. */
STW_MUST_USE stw_status *stw_rewind_to(const stw_owner *owner, const char *name);

#endif
