/* What datasets and batchers share. */
#ifndef STW_DATA_FEED_H
#define STW_DATA_FEED_H

#include "data/array.h"

/* One input's data. */
typedef struct stw_data_feed {
    char *name;
    stw_array array;
    stw_dtype dtype; /* these three as the model gets them */
    stw_shape shape;
    size_t row_bytes;
    int64_t fixed_batch_size; /* negative if the input takes any */
    uint64_t fingerprint;
} stw_data_feed;

#endif
