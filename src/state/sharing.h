/* Which part of a group's state one rank writes, and which it reads.
 *
 * Replicas and shards are stored under their own names, as whole tensors or slices of them, so any
 * number of ranks can read them. The rest is a rank's own, and is under "steward/rank-K/". */
#ifndef STW_STATE_SHARING_H
#define STW_STATE_SHARING_H

#include <steward/bundle.h>

#include "state/state.h"

typedef struct stw_membership {
    int rank;
    int size; /* of the group */
} stw_membership;

/* Appends the replicas and the shards, in order of name. */
STW_MUST_USE stw_status *stw_state_list_shared(const stw_state *state, stw_entries *out);

/* Appends what this rank of several writes, under the names that it is stored by. The ranks share
 * the replicas out by their bytes. */
STW_MUST_USE stw_status *stw_state_list_part(const stw_state *state, stw_membership member,
                                             stw_entries *out);

/* Makes a bundle that `stored_size` ranks wrote look as if this rank alone had. With another size,
 * it fails for state of a single rank that is neither optional nor dropped, and hides the rest. */
STW_MUST_USE stw_status *stw_state_select_view(const stw_state *state, stw_membership member,
                                               int stored_size, stw_bundle *bundle);

#endif
