/* Restores the newest checkpoint of a directory that is whole. */
#ifndef STW_CHECKPOINT_FALLBACK_H
#define STW_CHECKPOINT_FALLBACK_H

#include "checkpoint/checkpoint.h"

/* Returns STW_DATA_LOSS to have an older checkpoint tried. Any other error ends the search. */
typedef stw_status *stw_load_fn(void *user, const stw_checkpoint *checkpoint);

typedef struct stw_search {
    stw_load_fn *load;
    void *user;
    /* For the lock's holder: once a checkpoint has loaded, those that were passed over are set
     * aside, and the state file is put right. Otherwise nothing changes. */
    bool repairs;
    /* Unless it is 0: passes over the checkpoints of this step and later, if there is an older. */
    int64_t before_step;
    /* Then the older one need not be listed. Otherwise an unlisted one, which is a best or a
     * permanent checkpoint, may be days old. */
    bool keeps_all;
} stw_search;

/* `out_found` is false only if the directory shows no sign of ever having had a checkpoint. */
STW_MUST_USE stw_status *stw_restore_newest(const char *directory, stw_search search,
                                            bool *out_found);

#endif
