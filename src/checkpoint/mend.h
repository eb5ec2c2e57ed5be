/* Replaces a damaged shard of frozen entries, in each checkpoint that has it, from the program's
 * own buffers. No index changes, so a kill leaves each checkpoint as it was, or mended. */
#ifndef STW_CHECKPOINT_MEND_H
#define STW_CHECKPOINT_MEND_H

#include "checkpoint/owner.h"
#include "state/state.h"

/* For the training thread. It does nothing unless damage has been noted, or is found because it
 * `reads_first`. */
STW_MUST_USE stw_status *stw_mend_frozen(const stw_owner *owner, stw_state *state,
                                         bool reads_first);

#endif
