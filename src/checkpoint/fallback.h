/* Restores the newest checkpoint of a directory that is whole. */
#ifndef STW_CHECKPOINT_FALLBACK_H
#define STW_CHECKPOINT_FALLBACK_H

#include "checkpoint/checkpoint.h"

/* Returns STW_DATA_LOSS to have an older checkpoint tried. Any other error ends the search. */
typedef stw_status *stw_load_fn(void *user, const stw_checkpoint *checkpoint);

/* `out_found` is false only if the directory shows no sign of ever having had a checkpoint.
 * With `repair`, for the lock's holder, damaged checkpoints are set aside and the state file is put
 * right once a good one has loaded. Otherwise nothing changes. */
STW_MUST_USE stw_status *stw_restore_newest(const char *directory, bool repair, stw_load_fn *load,
                                            void *user, bool *out_found);

#endif
