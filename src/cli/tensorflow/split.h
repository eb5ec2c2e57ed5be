/* Which rows --eval-split has held out of a run. */
#ifndef STW_CLI_TENSORFLOW_SPLIT_H
#define STW_CLI_TENSORFLOW_SPLIT_H

#include "cli/tensorflow/input_pipeline.h"

/* Checkpoints store the struct's bytes. All zeros means no split. */
typedef struct stw_split {
    double fraction;
    int64_t seed;
    int64_t file_rows;
} stw_split;

stw_split stw_split_of(const stw_data_flags *flags, const stw_pipeline *pipeline);

/* Stores the split with each checkpoint. */
STW_MUST_USE stw_status *stw_split_track(stw_split split, stw_engine *engine);
STW_MUST_USE stw_status *stw_split_read(const char *checkpoint, stw_split *out);

/* Returns NULL if both hold out the same rows, or else a phrase that describes `trained`. */
const char *stw_split_compare(stw_split trained, stw_split now);

#endif
