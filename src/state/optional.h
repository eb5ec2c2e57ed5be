/* Tensors and collections that a checkpoint may lack. */
#ifndef STW_STATE_OPTIONAL_H
#define STW_STATE_OPTIONAL_H

#include "state/state.h"

/* Marks all that `pattern` matches as optional. Without `fill.init`, a missing entry gets back the
 * value that it had before the first restore. */
STW_MUST_USE stw_status *stw_state_make_optional(stw_state *state, const char *pattern,
                                                 stw_fallback fill);

/* Copies those initial values, and marks all optional entries as missing until something supplies
 * them. Call it before the first restore. */
STW_MUST_USE stw_status *stw_state_keep_initial_values(stw_state *state);

/* Marks an entry as no longer missing, because a warm start has loaded it. */
void stw_state_set_supplied(stw_state *state, const char *name);

/* Gives each optional entry that `is_missing` its default, and then clears that flag. */
STW_MUST_USE stw_status *stw_state_fill_missing(stw_state *state, bool is_new_run);

#endif
