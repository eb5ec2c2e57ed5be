/* Which part of a checkpoint one rank reads. state/sharing.h says how a group names its entries. */
#ifndef STW_STATE_VIEW_H
#define STW_STATE_VIEW_H

#include <steward/bundle.h>

#include "state/sharing.h"

/* Renames and hides entries, so that a bundle that `stored_size` ranks wrote looks as if this rank
 * alone had written it. If the group's size has changed, per-rank state cannot be restored: it is
 * hidden if it is optional or dropped, and is an error otherwise. */
STW_MUST_USE stw_status *stw_state_select_view(const stw_state *state, stw_membership member,
                                               int stored_size, stw_bundle *bundle);

#endif
