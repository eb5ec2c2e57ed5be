/* Replaces a damaged shard of frozen entries, in each checkpoint that has it, from the program's
 * own buffers. No index changes, so a kill leaves each checkpoint as it was, or mended. */
#ifndef STW_CHECKPOINT_MEND_H
#define STW_CHECKPOINT_MEND_H

#include "checkpoint/owner.h"
#include "state/state.h"

/* Call it on the training thread. It does nothing unless the shard is known to be damaged. With
 * `verifies_first`, it first reads the shard to find out. */
STW_MUST_USE stw_status *stw_mend_frozen(const stw_owner *owner, stw_state *state,
                                         bool verifies_first);

#endif
