/* Entries that the program lists anew for each save, since they move, grow, come and go. */
#ifndef STW_STATE_COLLECTION_H
#define STW_STATE_COLLECTION_H

#include <steward/bundle.h>
#include <steward/state.h>

#include "note.pb-c.h"
#include "state/entry.h"

typedef struct stw_state_collection {
    char *name;     /* its single entry's name, or its entries' common prefix */
    bool is_prefix; /* `name` is a prefix */
    bool is_shared; /* its entries may be portable, replicas or shards */
    stw_list_fn *list;
    stw_prepare_fn *prepare; /* NULL if the entries only move */
    void *user;
    stw_copiers *copiers; /* borrowed from the state */
    bool owns_user;       /* `user` is from malloc(), and is freed with the state */
    bool starts_cold;     /* a warm start leaves it alone */
    bool starts_empty;    /* it had no entries at first, so a checkpoint may lack it */
    bool is_stored_empty; /* this rank saved it empty in the checkpoint being restored */
    stw_fallback fill;    /* set if the collection is optional */
} stw_state_collection;

/* Whether an entry called `name` would belong to the collection. */
bool stw_collection_covers(const stw_state_collection *self, const char *name);

/* Appends the collection's current entries. */
STW_MUST_USE stw_status *stw_collection_list(const stw_state_collection *self, stw_purpose purpose,
                                             stw_entries *out);

/* Calls the program's `prepare` with the collection's entries in the checkpoint, except those in
 * `tracked_tensors`, so that it can allocate them. An optional collection that the checkpoint lacks
 * is left as it is, and marked as missing. */
STW_MUST_USE stw_status *stw_collection_prepare(stw_state_collection *self,
                                                const stw_map *tracked_tensors,
                                                const stw_bundle *bundle, const Stw__Note *note);

#endif
