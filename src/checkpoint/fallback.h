/* Restores the newest checkpoint of a directory that is whole. */
#ifndef STW_CHECKPOINT_FALLBACK_H
#define STW_CHECKPOINT_FALLBACK_H

#include "checkpoint/checkpoint.h"
#include "checkpoint/owner.h"

/* Returns STW_DATA_LOSS to have an older checkpoint tried. Any other error ends the search. */
typedef stw_status *stw_load_fn(void *user, const stw_checkpoint *checkpoint);

typedef struct stw_search {
    stw_load_fn *load;
    void *user;
    /* Unless it is 0, the owner passes over the checkpoints of this step and later, if there is an
     * older. */
    int64_t before_step;
    /* Then the older one need not be listed. Otherwise an unlisted one, which is a best or a
     * permanent checkpoint, may be days old. */
    bool keeps_all;
    bool reads_part; /* of a checkpoint, so it downloads only the shards that it reads */
} stw_search;

/* `out_found` is false only if the directory shows no sign of ever having had a checkpoint.
 * With an `owner`, once a checkpoint has loaded, the damaged ones are set aside and the state file
 * is put right. With NULL nothing changes. */
STW_MUST_USE stw_status *stw_restore_newest(const char *directory, const stw_owner *owner,
                                            stw_search search, bool *out_found);

/* Loads the newest checkpoint before `search.before_step`, and gives its name, or "" for none. */
STW_MUST_USE stw_status *stw_restore_older(const char *directory, stw_search search,
                                           stw_path *out_name);

#endif
