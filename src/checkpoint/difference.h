/* Compares two checkpoints, entry by entry and bit for bit. */
#ifndef STW_CHECKPOINT_DIFFERENCE_H
#define STW_CHECKPOINT_DIFFERENCE_H

#include <steward/tensor.h>

#include "base/export.h"

/* A tensor, or bytes that a session tracks, which count as an array of uint8. */
typedef struct stw_difference {
    const char *name;
    const stw_tensor_info *infos[2]; /* NULL where a checkpoint lacks it */

    /* The fields below are 0 unless both checkpoints have the entry with the same type and shape.
     * `count` is also 0 for a type that only TensorFlow can decode. */
    bool are_alike;
    size_t count;
    size_t differing;
    bool is_numeric;
    double largest;    /* the largest absolute difference; NaN if only one side is NaN */
    size_t largest_at; /* its index; if not numeric, that of the first element that differs */
} stw_difference;

typedef struct stw_comparison {
    void (*on_difference)(void *user, const stw_difference *difference);
    void *user;

    /* Results. */
    int64_t steps[2]; /* -1 if unknown */
    size_t entries;
    size_t differing;
} stw_comparison;

/* Calls `on_difference` for each entry that differs. It verifies what it reads, and holds one pair
 * of tensors at a time. Steward's own bookkeeping in the notes is left out, since it records
 * options and not results. */
STW_SHARED STW_MUST_USE stw_status *stw_checkpoints_compare(const char *const prefixes[2],
                                                            stw_comparison *comparison);

typedef stw_status *stw_checksum_fn(void *user, const char *name, uint32_t checksum);

/* Visits a checksum of each entry that stw_checkpoints_compare() compares, for a checkpoint that
 * will be gone by the time of the comparison. It reads only the index. */
STW_SHARED STW_MUST_USE stw_status *stw_checkpoint_checksums(const char *prefix,
                                                             stw_checksum_fn *visit, void *user);

#endif
