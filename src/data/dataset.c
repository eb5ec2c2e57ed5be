/* A dataset is a feed for each input, and the choice of the files' rows that it serves. */
#include "data/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "data/fingerprint.h"
#include "data/room.h"
#include "data/shuffle.h"

/* Training counts its epochs from 0, so none has the order that a split uses. */
enum { SPLIT_EPOCH = -1 };

struct stw_dataset {
    stw_data_feed *feeds;
    size_t count;
    bool borrows_feeds;
    int64_t rows;
    int64_t *file_rows; /* for each row; NULL if it has all of the files' rows */
    uint64_t fingerprints[];
};

static stw_dataset *allocate(size_t count) {
    stw_dataset *dataset = calloc(1, sizeof *dataset + count * sizeof *dataset->fingerprints);
    if (dataset) dataset->count = count;
    return dataset;
}

/* Takes the dataset and `status`. On success, computes the fingerprints and sets `out`; otherwise
 * frees the dataset. */
static stw_status *complete(stw_dataset *dataset, stw_status *status, stw_dataset **out) {
    for (size_t i = 0; !status && i < dataset->count; i++)
        status = stw_take_fingerprint(&dataset->feeds[i], dataset->file_rows, dataset->rows,
                                      &dataset->fingerprints[i]);
    if (status)
        stw_dataset_destroy(dataset);
    else
        *out = dataset;
    return status;
}

/* Gives `dataset` the rows of `from` whose entry in `mask` equals `wanted`. The two may be the same
 * dataset. */
static stw_status *keep_rows(const stw_dataset *from, const bool *mask, bool wanted,
                             stw_dataset *dataset) {
    int64_t count = 0;
    for (int64_t row = 0; row < from->rows; row++) count += mask[row] == wanted;
    if (count == from->rows) return NULL;
    if (count == 0)
        return stw_bad_data("every row has a missing value, so --missing drop leaves none; leave "
                            "out the columns that are mostly empty, or give --missing nan");
    STW_TRY(stw_data_check_room((size_t)count * sizeof(int64_t)));
    int64_t *kept = calloc((size_t)count, sizeof *kept), *next = kept;
    if (!kept) return stw_out_of_memory();
    for (int64_t row = 0; row < from->rows; row++)
        if (mask[row] == wanted) *next++ = stw_dataset_file_row(from, row);
    dataset->file_rows = kept;
    dataset->rows = count;
    return NULL;
}

static stw_status *read_feeds(const stw_data_input *inputs, const stw_data_options *options,
                              stw_dataset *dataset) {
    if (!(dataset->feeds = calloc(dataset->count, sizeof *dataset->feeds)))
        return stw_out_of_memory();
    size_t mappings = 0;
    for (size_t i = 0; i < dataset->count; i++) {
        STW_TRY(stw_data_feed_read(&inputs[i], options, &mappings, &dataset->feeds[i]));
        int64_t rows = dataset->feeds[i].shape.dims[0];
        dataset->rows = stw_dataset_file_rows(dataset);
        if (rows != dataset->rows)
            return stw_bad_data("'%s'%s for input '%s' has %" PRId64 " rows, but '%s'%s for input "
                                "'%s' has %" PRId64 "; every input needs the same number",
                                inputs[i].sources[0], inputs[i].source_count > 1 ? " etc." : "",
                                inputs[i].info.name, rows, inputs[0].sources[0],
                                inputs[0].source_count > 1 ? " etc." : "", inputs[0].info.name,
                                dataset->rows);
    }
    return NULL;
}

static stw_status *finish_feeds(const stw_data_input *inputs, stw_missing missing,
                                stw_dataset *dataset) {
    bool *dropped = NULL;
    stw_status *status = NULL;
    if (missing == STW_MISSING_DROP) {
        if (!(dropped = calloc((size_t)dataset->rows, sizeof *dropped))) return stw_out_of_memory();
        for (size_t i = 0; i < dataset->count; i++)
            stw_data_feed_mark_dropped(&dataset->feeds[i], dropped);
        status = keep_rows(dataset, dropped, false, dataset);
    }
    for (size_t i = 0; !status && i < dataset->count; i++) {
        stw_data_file first = {.input = inputs[i].info.name, .source = inputs[i].sources[0]};
        status = stw_in_file(&first, stw_data_feed_finish(&dataset->feeds[i], dropped));
    }
    free(dropped);
    return status;
}

stw_status *stw_dataset_open(const stw_data_input *inputs, size_t count,
                             const stw_data_options *options, stw_dataset **out) {
    static const stw_data_options defaults = {0};
    *out = NULL;
    if (!options) options = &defaults;
    if (count == 0) return stw_bad_data("a dataset needs at least one input");
    stw_dataset *dataset = allocate(count);
    if (!dataset) return stw_out_of_memory();
    stw_status *status = read_feeds(inputs, options, dataset);
    if (!status) status = finish_feeds(inputs, options->missing, dataset);
    return complete(dataset, status, out);
}

/* Resumed runs depend on this choice, so it must never change. docs/data.md repeats it. The rows
 * are drawn from all of the files' rows, since which of those are dropped depends on the inputs
 * that are read. */
static stw_status *choose_subset(const stw_dataset *whole, double fraction, uint64_t seed,
                                 bool held_out, stw_dataset *subset) {
    int64_t all = stw_dataset_file_rows(whole), held_count = 0;
    bool *is_held = calloc((size_t)all, sizeof *is_held);
    if (!is_held) return stw_out_of_memory();
    stw_shuffle shuffle = stw_shuffle_make(all, seed, SPLIT_EPOCH, 0);
    for (int64_t i = 0; i < all && (double)i < round(fraction * (double)all); i++)
        is_held[stw_shuffle_at(&shuffle, i)] = true;
    for (int64_t row = 0; row < whole->rows; row++)
        held_count += is_held[row] = is_held[stw_dataset_file_row(whole, row)];
    stw_status *status =
        held_count > 0 && held_count < whole->rows
            ? keep_rows(whole, is_held, held_out, subset)
            : stw_bad_data("--eval-split %g of %" PRId64 " row(s) leaves none to %s; change the "
                           "fraction, or give more data",
                           fraction, whole->rows, held_count > 0 ? "train on" : "evaluate");
    free(is_held);
    return status;
}

stw_status *stw_dataset_split(const stw_dataset *whole, double fraction, uint64_t seed,
                              bool held_out, stw_dataset **out) {
    *out = NULL;
    stw_dataset *subset = allocate(whole->count);
    if (!subset) return stw_out_of_memory();
    subset->feeds = whole->feeds;
    subset->borrows_feeds = true;
    return complete(subset, choose_subset(whole, fraction, seed, held_out, subset), out);
}

void stw_dataset_destroy(stw_dataset *dataset) {
    if (!dataset) return;
    if (dataset->feeds && !dataset->borrows_feeds) {
        for (size_t i = 0; i < dataset->count; i++) stw_data_feed_free(&dataset->feeds[i]);
        free(dataset->feeds);
    }
    free(dataset->file_rows);
    free(dataset);
}

int64_t stw_dataset_rows(const stw_dataset *dataset) {
    return dataset->rows;
}

int64_t stw_dataset_file_rows(const stw_dataset *dataset) {
    return dataset->feeds[0].shape.dims[0];
}

int64_t stw_dataset_file_row(const stw_dataset *dataset, int64_t row) {
    return dataset->file_rows ? dataset->file_rows[row] : row;
}

const char *const *stw_dataset_classes(const stw_dataset *dataset, size_t input,
                                       size_t *out_count) {
    const stw_names *names = &dataset->feeds[input].classes.names;
    *out_count = names->count;
    return (const char *const *)names->items;
}

const char *const *stw_dataset_columns(const stw_dataset *dataset, size_t input,
                                       size_t *out_count) {
    const stw_names *names = &dataset->feeds[input].columns;
    *out_count = names->count;
    return (const char *const *)names->items;
}

bool stw_dataset_has_file(const stw_dataset *dataset, const char *path) {
    struct stat info;
    if (stat(path, &info) != 0) return false;
    for (size_t i = 0; i < dataset->count; i++) {
        const stw_data_feed *feed = &dataset->feeds[i];
        for (size_t j = 0; j < feed->shard_count; j++)
            if (feed->ids[j].device == info.st_dev && feed->ids[j].inode == info.st_ino)
                return true;
    }
    return false;
}

uint64_t stw_dataset_fingerprint(const stw_dataset *dataset, size_t input) {
    return dataset->fingerprints[input];
}

const stw_data_feed *stw_dataset_feeds(const stw_dataset *dataset, size_t *out_count) {
    *out_count = dataset->count;
    return dataset->feeds;
}
