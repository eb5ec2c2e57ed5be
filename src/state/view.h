/* Which part of a checkpoint one rank reads. state/sharing.h says how a group names its entries. */
#ifndef STW_STATE_VIEW_H
#define STW_STATE_VIEW_H

#include <steward/bundle.h>

#include "state/sharing.h"

/* Makes a bundle that `stored_size` ranks wrote look as if this rank alone had. With another size,
 * it fails for state of a single rank that is neither optional nor dropped, and hides the rest. */
STW_MUST_USE stw_status *stw_state_select_view(const stw_state *state, stw_membership member,
                                               int stored_size, stw_bundle *bundle);

#endif
