/* Which checkpoints a directory has. Reading takes no lock. */
#ifndef STW_CHECKPOINT_CATALOG_H
#define STW_CHECKPOINT_CATALOG_H

#include "base/memory.h"
#include "checkpoint/checkpoint.h"

/* What stw_state_file_read() gives for a state file that is missing, empty or garbled. */
#define STW_BAD_STATE_CODES                                                                        \
    (STW_CODE_BIT(STW_NOT_FOUND) | STW_CODE_BIT(STW_INVALID_ARGUMENT) | STW_CODE_BIT(STW_DATA_LOSS))

/* Appends the names that a state file lists to `out`, oldest first. They are names in `directory`,
 * whatever path the file gives: a copied run must not reach back into the original. */
STW_MUST_USE stw_status *stw_state_file_read(const char *directory, const char *state_file,
                                             stw_names *out);

/* Opens the last checkpoint that the state file lists. If that is damaged or there is none,
 * `out->bundle` is NULL. Close `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_open_newest_listed(const char *directory, const char *state_file,
                                                stw_checkpoint *out);

typedef struct stw_catalog {
    stw_names names;         /* the listed checkpoints and then the others, each from the newest */
    size_t listed;           /* how many of `names` the state file lists */
    stw_status *state_error; /* NULL, or an error with one of STW_BAD_STATE_CODES */
} stw_catalog;

/* A data file without an index counts as a checkpoint only if `with_fragments`, since to a reader
 * it may be a save under way. Free `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_catalog_read(const char *directory, bool with_fragments,
                                          stw_catalog *out);
void stw_catalog_free(stw_catalog *catalog);

#endif
