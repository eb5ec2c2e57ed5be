/* The hash by which a resume recognises its data. */
#ifndef STW_DATA_FINGERPRINT_H
#define STW_DATA_FINGERPRINT_H

#include "data/feed.h"

/* Hashes `count` rows of the feed: those in `rows`, or all if that is NULL. Thread-safe. */
STW_MUST_USE stw_status *stw_take_fingerprint(const stw_data_feed *feed, const int64_t *rows,
                                              int64_t count, uint64_t *out);

#endif
