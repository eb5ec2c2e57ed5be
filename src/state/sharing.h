/* Which part of a group's state one rank writes.
 *
 * Replicas and shards are stored under their own names, as whole tensors or slices of them, so any
 * number of ranks can read them. The rest is a rank's own, and is under "steward/rank-K/". A
 * portable entry is too, except that rank 0 stores its copy under the plain name. */
#ifndef STW_STATE_SHARING_H
#define STW_STATE_SHARING_H

#include "state/state.h"

#define STW_RANK_PREFIX "steward/rank-"

/* The note is that of rank 0. So a rank records a collection with no entries as an empty tensor. */
#define STW_EMPTY_PREFIX "steward/empty/"

typedef struct stw_membership {
    int rank;
    int size; /* of the group */
} stw_membership;

/* Appends the replicas and the shards among `all`, in order of name. */
STW_MUST_USE stw_status *stw_entries_list_shared(const stw_entries *all, stw_entries *out);

/* Appends all that a rank of several has, for a save. */
STW_MUST_USE stw_status *stw_state_list_all(const stw_state *state, stw_entries *out);

/* Cuts that down to what this rank writes, under the names that it is stored by. The ranks share
 * the replicas out by their bytes, except the frozen ones, which have a shard of their own. */
STW_MUST_USE stw_status *stw_entries_keep_part(stw_entries *all, stw_membership member);

#endif
