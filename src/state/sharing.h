/* Which part of a group's state one rank writes.
 *
 * Replicas and shards are stored under their own names, as whole tensors or slices of them, so any
 * number of ranks can read them. All other state belongs to one rank, and is stored under
 * "steward/rank-K/". So is a portable entry, except that rank 0 stores its copy under the plain
 * name. */
#ifndef STW_STATE_SHARING_H
#define STW_STATE_SHARING_H

#include "state/state.h"

#define STW_RANK_PREFIX "steward/rank-"

/* Only rank 0 writes the note, so a rank records an empty collection as an empty tensor with this
 * prefix. */
#define STW_EMPTY_PREFIX "steward/empty/"

typedef struct stw_membership {
    int rank;
    int size; /* of the group */
} stw_membership;

/* Appends the replicas and the shards among `all`, in order of name. */
STW_MUST_USE stw_status *stw_entries_list_shared(const stw_entries *all, stw_entries *out);

/* Appends all of this rank's entries, frozen ones included, for a group's save. */
STW_MUST_USE stw_status *stw_state_list_all(const stw_state *state, stw_entries *out);

/* Reduces `all` to the entries that this rank writes, under their stored names. The ranks divide
 * the replicas evenly by size, except the frozen ones, which have a shard of their own. */
STW_MUST_USE stw_status *stw_entries_keep_part(stw_entries *all, stw_membership member);

#endif
