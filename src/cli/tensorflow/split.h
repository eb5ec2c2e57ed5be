/* Which rows --eval-split has held out of a run. */
#ifndef STW_CLI_TENSORFLOW_SPLIT_H
#define STW_CLI_TENSORFLOW_SPLIT_H

#include "cli/tensorflow/supply.h"

/* Saved as it is. All zeros for no split. */
typedef struct stw_split {
    double fraction;
    int64_t seed;
    int64_t file_rows;
} stw_split;

stw_split stw_split_of(const stw_data_flags *flags, const stw_supply *supply);

/* Stores it with each checkpoint. */
STW_MUST_USE stw_status *stw_split_track(stw_split split, stw_engine *engine);
STW_MUST_USE stw_status *stw_split_read(const char *checkpoint, stw_split *out);

/* NULL if the two hold the same rows out. Otherwise, what `trained` did. */
const char *stw_split_compare(stw_split trained, stw_split now);

#endif
