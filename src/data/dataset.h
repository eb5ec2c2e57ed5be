/* The command's data: files that feed a model's inputs, and batches of their rows.
 * docs/data.md has the formats, the conversion rules, the shuffle and the limits. */
#ifndef STW_DATA_DATASET_H
#define STW_DATA_DATASET_H

#include <steward/tensor.h>

#include "data/options.h"

/* It never changes once it is open, so any number of threads and batchers may share one. */
typedef struct stw_dataset stw_dataset;

/* Opens the sources of `count` inputs, at least one, and checks every value. A failure names the
 * input, the file and the row. The caller owns the dataset, which borrows nothing. Thread-safe. */
STW_MUST_USE stw_status *stw_dataset_open(const stw_data_input *inputs, size_t count,
                                          const stw_data_options *options, stw_dataset **out);

/* Gives one side of a seeded split: the `fraction` of the rows that is held out, or the others.
 * Each side keeps the files' order, and behaves as a dataset of only its rows would, fingerprints
 * included. Fails if either would be empty. The caller owns it, and it borrows `whole`. */
STW_MUST_USE stw_status *stw_dataset_split(const stw_dataset *whole, double fraction, uint64_t seed,
                                           bool held_out, stw_dataset **out);

/* Takes and frees the dataset, once its batchers are gone. */
void stw_dataset_destroy(stw_dataset *dataset);

/* Returns the number of rows, which is at least 1. */
int64_t stw_dataset_rows(const stw_dataset *dataset);

/* The first returns the number of rows in the files, dropped ones included. The second maps a row
 * of the dataset to its index among those. */
int64_t stw_dataset_file_rows(const stw_dataset *dataset);
int64_t stw_dataset_file_row(const stw_dataset *dataset, int64_t row);

/* Lends an input's class names, which are UTF-8, by their index. NULL if it has none. */
const char *const *stw_dataset_classes(const stw_dataset *dataset, size_t input, size_t *out_count);

/* Lends the header's names for the columns that an input reads. NULL without a header. */
const char *const *stw_dataset_columns(const stw_dataset *dataset, size_t input, size_t *out_count);

/* Whether `path` names one of its files, under that name or another. */
bool stw_dataset_has_file(const stw_dataset *dataset, const char *path);

/* Returns a hash of one input's data. It covers the type, the number of rows and the values as the
 * model gets them, so the file's name and format make no difference. */
uint64_t stw_dataset_fingerprint(const stw_dataset *dataset, size_t input);

/* Lends the data of each input, for batchers. */
const struct stw_data_feed *stw_dataset_feeds(const stw_dataset *dataset, size_t *out_count);

/* A batcher is for one thread at a time. */
typedef struct stw_batcher stw_batcher;

typedef struct stw_batch_plan {
    int64_t batch_size;
    uint64_t seed;
    bool shuffle; /* otherwise rows come in the files' order */
    /* It serves only rows part, part + parts, part + 2 * parts and so on. 0 parts means 1. */
    int64_t part, parts;
} stw_batch_plan;

typedef struct stw_batch {
    const stw_tensor *const *tensors; /* one for each input, in the order they were given */
    int64_t rows;                     /* the last batch of an epoch may be short */
    int64_t epoch;                    /* from 0 */
} stw_batch;

/* Fails if the part has no rows, or if an input has a fixed batch size that some batch would not
 * have. The caller owns the batcher, which borrows the dataset until it is destroyed. */
STW_MUST_USE stw_status *stw_batcher_create(const stw_dataset *dataset, const stw_batch_plan *plan,
                                            stw_batcher **out);

/* Takes and frees the batcher. */
void stw_batcher_destroy(stw_batcher *batcher);

/* The rows of this part, and the steps in which it serves each of them once. */
int64_t stw_batcher_rows(const stw_batcher *batcher);
int64_t stw_batcher_steps_per_epoch(const stw_batcher *batcher);

/* Lends the batch of `step`, counted from 0, until the next call. The batch depends only on the
 * data, the plan and the step, so steps may be asked for in any order. Consecutive steps are the
 * fastest, since a large batch is prefetched on another thread. */
STW_MUST_USE stw_status *stw_batcher_get(stw_batcher *batcher, int64_t step, const stw_batch **out);

#endif
