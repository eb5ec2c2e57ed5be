/* Checks that the ranks' replicas and shards make one state. The calls are collective. */
#ifndef STW_GROUP_ENTRIES_H
#define STW_GROUP_ENTRIES_H

#include "group/peers.h"
#include "state/state.h"

/* All ranks must have the same names, types and whole shapes, and the shards must cover each
 * tensor once. This is for the buffers that stay in one place, before the first restore. */
STW_MUST_USE stw_status *stw_group_check_layout(stw_peers *peers, const stw_state *state);

/* Checks `all`, this rank's entries for a save. Repeats the check of the layout if any entry may
 * have changed shape, and compares the checksums of the replicas. */
STW_MUST_USE stw_status *stw_group_check_save(stw_peers *peers, const stw_entries *all);

#endif
