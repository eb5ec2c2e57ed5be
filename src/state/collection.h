/* Entries that the program lists anew for each save, since they move, grow, come and go. */
#ifndef STW_STATE_COLLECTION_H
#define STW_STATE_COLLECTION_H

#include <steward/bundle.h>
#include <steward/state.h>

#include "note.pb-c.h"
#include "state/entry.h"

typedef struct stw_state_collection {
    char *name;     /* of its one entry, or the start of the names of all */
    bool is_prefix; /* the latter */
    bool is_shared; /* its entries need not be a rank's own */
    stw_list_fn *list;
    stw_prepare_fn *prepare; /* NULL if the entries only move */
    void *user;
    stw_copiers *copiers; /* the state's */
    bool owns_user;       /* which is then from malloc() */
    bool starts_cold;     /* a warm start leaves it alone */
    bool starts_empty;    /* so a checkpoint from before it was tracked loses nothing of it */
    bool is_stored_empty; /* by this rank of a group, in the checkpoint that is being restored */
    stw_fallback fill;    /* if it is optional */
} stw_state_collection;

/* Whether the name is that of its one entry, or has its prefix. */
bool stw_collection_covers(const stw_state_collection *self, const char *name);

/* Appends the entries that it has now. */
STW_MUST_USE stw_status *stw_collection_list(const stw_state_collection *self, stw_purpose purpose,
                                             stw_entries *out);

/* Has the program make room for what a checkpoint has of it, less the tensors that are tracked
 * `apart`. An optional one that the checkpoint does not know is left as it is, and marked as
 * missing. */
STW_MUST_USE stw_status *stw_collection_prepare(stw_state_collection *self, const stw_map *apart,
                                                const stw_bundle *bundle, const Stw__Note *note);

#endif
