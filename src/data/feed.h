/* One input's data: the rows of its files, one after another. Rows here are the files' rows, with
 * none dropped or held out. Once it is finished, any number of threads may read it. */
#ifndef STW_DATA_FEED_H
#define STW_DATA_FEED_H

#include "data/classes.h"
#include "data/files.h"

/* Starts as zeros. */
typedef struct stw_data_feed {
    char *name;
    stw_array *shards; /* one for each file */
    int64_t *ends;     /* for each shard, the rows in it and before it */
    stw_file_id *ids;
    size_t shard_count;
    uint64_t mapped_bytes;

    stw_names columns;
    stw_classes classes;
    bool has_classes, one_hot;

    stw_dtype dtype; /* these three as the model gets them */
    stw_shape shape;
    size_t row_bytes;
    int64_t fixed_batch_size; /* negative if the input takes any */
} stw_data_feed;

/* Reads the input's files. `mappings` counts the files that the dataset keeps mapped. */
STW_MUST_USE stw_status *stw_data_feed_read(const stw_data_input *input,
                                            const stw_data_options *options, size_t *mappings,
                                            stw_data_feed *feed);

/* Sets the entry of each row that --missing drop leaves out. */
void stw_data_feed_mark_dropped(const stw_data_feed *feed, bool *dropped);

/* Sorts and checks the classes, which depend on the rows that are kept. `dropped` may be NULL. */
STW_MUST_USE stw_status *stw_data_feed_finish(stw_data_feed *feed, const bool *dropped);

/* Writes a row as the model gets it. Strings are lent. */
void stw_data_feed_copy_row(const stw_data_feed *feed, int64_t row, void *out);

/* Call it after a failure too. */
void stw_data_feed_free(stw_data_feed *feed);

#endif
