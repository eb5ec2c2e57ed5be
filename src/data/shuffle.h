/* A seeded permutation that needs no table, so that any step of any epoch is as quick to find as
 * the next. Resumed runs depend on it: it must never change. docs/data.md repeats it in Python. */
#ifndef STW_DATA_SHUFFLE_H
#define STW_DATA_SHUFFLE_H

#include <stdint.h>

#define STW_SHUFFLE_ROUNDS 8

typedef struct stw_shuffle {
    uint64_t count;
    int half_bits;
    uint64_t keys[STW_SHUFFLE_ROUNDS];
} stw_shuffle;

/* A permutation of 0 to count - 1. Thread-safe. */
stw_shuffle stw_shuffle_make(int64_t count, uint64_t seed, int64_t epoch, int64_t part);

/* Returns the permutation's value at `position`, which is below the count. Thread-safe. */
int64_t stw_shuffle_at(const stw_shuffle *shuffle, int64_t position);

#endif
