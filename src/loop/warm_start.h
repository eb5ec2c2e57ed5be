/* Fills a loop's buffers from another run. */
#ifndef STW_LOOP_WARM_START_H
#define STW_LOOP_WARM_START_H

#include <steward/saver.h>

#include "state/state.h"

/* Loads the entries that exist now, in their present shapes. `out_fingerprint` identifies the
 * source checkpoint. */
STW_MUST_USE stw_status *stw_warm_start_state(const stw_warm_start *options, stw_state *state,
                                              uint32_t *out_fingerprint);

/* The same for these entries alone, whichever others the options name. */
STW_MUST_USE stw_status *stw_warm_start_entries(const stw_warm_start *options,
                                                const stw_entries *entries);

#endif
