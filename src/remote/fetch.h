/* Downloads the shards of a cached run when they are read. */
#ifndef STW_REMOTE_FETCH_H
#define STW_REMOTE_FETCH_H

#include "remote/contents.h"
#include "remote/store.h"

typedef struct stw_fetcher {
    stw_store *store;
    stw_contents *contents;
    bool ignores_kept;
    bool keeps_one_checkpoint; /* keeps one checkpoint at a time; for readers, which evict no other
                                  way */
    stw_names paths;           /* the downloaded files of that checkpoint */
} stw_fetcher;

/* Replaces the placeholders among `paths` with the real files: from the cache if it has them
 * intact, and otherwise from the store. Returns STW_NOT_FOUND if the store no longer has one. One
 * thread at a time may call this, and it must not hold the mutex of the contents. */
STW_MUST_USE stw_status *stw_fetch(stw_fetcher *self, const stw_names *paths);

#endif
