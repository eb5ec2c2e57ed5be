/* Spreads a few checkpoints over time, however often they are saved, so that there is one to go
 * back to after a loss spike. */
#ifndef STW_CHECKPOINT_AGES_H
#define STW_CHECKPOINT_AGES_H

#include <stddef.h>

/* Returns the index of the checkpoint to delete. `secs` has the time at which each was saved,
 * oldest first. */
size_t stw_choose_by_age(const double *secs, size_t count);

#endif
