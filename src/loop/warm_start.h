/* Fills a loop's buffers from another run. */
#ifndef STW_LOOP_WARM_START_H
#define STW_LOOP_WARM_START_H

#include <steward/saver.h>

#include "state/state.h"

/* It takes the entries that exist now, in their present shapes, or only the frozen ones. */
STW_MUST_USE stw_status *stw_warm_start_state(const stw_warm_start *options, const stw_state *state,
                                              bool is_only_frozen);

#endif
