/* Restores the newest intact checkpoint of a directory, falling back past damaged ones. */
#ifndef STW_CHECKPOINT_FALLBACK_H
#define STW_CHECKPOINT_FALLBACK_H

#include "checkpoint/checkpoint.h"
#include "checkpoint/owner.h"

/* Returns STW_DATA_LOSS to have an older checkpoint tried. Any other error ends the search. */
typedef stw_status *stw_load_fn(void *user, const stw_checkpoint *checkpoint);

typedef struct stw_search {
    stw_load_fn *load;
    void *user;
    /* For a rollback, or else 0. The directory's owner skips the checkpoints of this step and
     * later, if there is an older one. */
    int64_t before_step;
    /* The run keeps every checkpoint, so a rollback may use one that the state file does not list.
     * In other runs an unlisted checkpoint is a best or a permanent one, and may be days old. */
    bool keeps_all;
    bool reads_part; /* `load` reads only some entries, so shards are downloaded on demand */
} stw_search;

/* `out_found` is false only if the directory shows no sign of ever having had a checkpoint. With an
 * `owner`, once a checkpoint has loaded, the damaged ones are moved aside and the state file is
 * repaired. With NULL, no file changes. */
STW_MUST_USE stw_status *stw_restore_newest(const char *directory, const stw_owner *owner,
                                            stw_search search, bool *out_found);

/* Loads the newest checkpoint before `search.before_step`, and gives its name, or "" for none. */
STW_MUST_USE stw_status *stw_restore_older(const char *directory, stw_search search,
                                           stw_path *out_name);

#endif
