/* Downloads the shards of a cached run when they are read. */
#ifndef STW_REMOTE_FETCH_H
#define STW_REMOTE_FETCH_H

#include "remote/contents.h"
#include "remote/store.h"

typedef struct stw_fetcher {
    stw_store *store;
    stw_contents *contents;
    bool ignores_kept;
    bool holds_one;  /* checkpoint at a time, where nothing else would evict the others */
    stw_names paths; /* of that one */
} stw_fetcher;

/* Puts the real files in place of the placeholders among `paths`: from the cache if it has them
 * whole, and otherwise from the store. STW_NOT_FOUND if the store no longer has one. One thread at
 * a time may call this, without the mutex of the contents. */
STW_MUST_USE stw_status *stw_fetch(stw_fetcher *self, const stw_names *paths);

#endif
