#include "data/dataset.h"

#include <inttypes.h>
#include <isa-l/crc64.h>
#include <stdlib.h>
#include <string.h>

#include "data/feed.h"
#include "data/shape.h"

#define FINGERPRINT_BYTES (UINT64_C(1) << 30)

struct stw_dataset {
    size_t count;
    stw_data_feed feeds[];
};

static uint64_t hash(uint64_t crc, const void *data, size_t size) {
    return crc64_ecma_refl(crc, data, size);
}

static uint64_t hash_row(uint64_t crc, const stw_data_feed *feed, int64_t row, void *scratch) {
    stw_array_copy_row(&feed->array, row, feed->dtype, scratch);
    if (feed->dtype != STW_STRING) return hash(crc, scratch, feed->row_bytes);
    const stw_bytes *strings = scratch;
    for (size_t i = 0; i < feed->row_bytes / sizeof *strings; i++) {
        uint64_t size = strings[i].size;
        crc = hash(hash(crc, &size, sizeof size), strings[i].data, size);
    }
    return crc;
}

static uint64_t converted_bytes(const stw_data_feed *feed) {
    if (feed->dtype != STW_STRING) return (uint64_t)feed->shape.dims[0] * feed->row_bytes;
    const stw_bytes *strings = (const stw_bytes *)feed->array.values;
    uint64_t bytes = 0, count = stw_shape_bytes(&feed->shape, 1);
    for (uint64_t i = 0; i < count; i++) bytes += strings[i].size;
    return bytes;
}

/* Checkpoints hold the result, so this must never change. */
static stw_status *take_fingerprint(stw_data_feed *feed) {
    void *scratch = malloc(feed->row_bytes);
    if (!scratch) return stw_out_of_memory();
    int64_t dtype = feed->dtype, last = feed->shape.dims[0] - 1;
    uint64_t crc = hash(0, &dtype, sizeof dtype), bytes = converted_bytes(feed);
    crc = hash(crc, feed->shape.dims, (size_t)feed->shape.rank * sizeof *feed->shape.dims);
    int64_t stride = bytes ? (int64_t)((bytes - 1) / FINGERPRINT_BYTES) + 1 : 1;
    for (int64_t row = 0; row < last; row += stride) crc = hash_row(crc, feed, row, scratch);
    feed->fingerprint = hash_row(crc, feed, last, scratch);
    free(scratch);
    return NULL;
}

static stw_status *check_input(const stw_tensor_info *info) {
    char text[128];
    if (info->dtype != STW_STRING && !stw_number_supported(info->dtype))
        return stw_bad_data("the input is %s, and files can feed only bool, integers, floats of "
                            "16 to 64 bits and strings",
                            stw_dtype_name(info->dtype));
    if (info->rank == 0 || info->rank > STW_ARRAY_MAX_RANK)
        return stw_bad_data("the input is %s; expected 1 to %d axes, of which the first is the "
                            "batch",
                            stw_tensor_info_describe(info, text, sizeof text), STW_ARRAY_MAX_RANK);
    return NULL;
}

static stw_status *open_feed(const stw_data_input *input, stw_data_feed *feed) {
    const stw_tensor_info *info = &input->info;
    STW_TRY(check_input(info));
    if (!(feed->name = strdup(info->name))) return stw_out_of_memory();
    feed->dtype = info->dtype;
    feed->fixed_batch_size = info->rank > 0 ? info->dims[0] : -1;
    STW_TRY(stw_array_open(input->source, info->dtype, &feed->array));
    STW_TRY(stw_array_check(&feed->array, info->dtype));
    STW_TRY(stw_shape_for_input(&feed->array.shape, info, &feed->shape));
    feed->row_bytes = stw_array_row_length(&feed->array) * stw_dtype_size(info->dtype);
    return take_fingerprint(feed);
}

static stw_status *open_feeds(const stw_data_input *inputs, stw_dataset *dataset) {
    for (size_t i = 0; i < dataset->count; i++) {
        STW_TRY(stw_status_annotate(open_feed(&inputs[i], &dataset->feeds[i]),
                                    "'%s' for input '%s'", inputs[i].source, inputs[i].info.name));
        int64_t rows = dataset->feeds[i].shape.dims[0];
        if (rows != stw_dataset_rows(dataset))
            return stw_bad_data("'%s' for input '%s' has %" PRId64 " rows, but '%s' for input '%s' "
                                "has %" PRId64 "; every input needs the same number",
                                inputs[i].source, inputs[i].info.name, rows, inputs[0].source,
                                inputs[0].info.name, stw_dataset_rows(dataset));
    }
    return NULL;
}

stw_status *stw_dataset_open(const stw_data_input *inputs, size_t count, stw_dataset **out) {
    *out = NULL;
    if (count == 0) return stw_bad_data("a dataset needs at least one input");
    stw_dataset *dataset = calloc(1, sizeof *dataset + count * sizeof *dataset->feeds);
    if (!dataset) return stw_out_of_memory();
    dataset->count = count;
    stw_status *status = open_feeds(inputs, dataset);
    if (status)
        stw_dataset_destroy(dataset);
    else
        *out = dataset;
    return status;
}

void stw_dataset_destroy(stw_dataset *dataset) {
    if (!dataset) return;
    for (size_t i = 0; i < dataset->count; i++) {
        free(dataset->feeds[i].name);
        stw_array_free(&dataset->feeds[i].array);
    }
    free(dataset);
}

int64_t stw_dataset_rows(const stw_dataset *dataset) {
    return dataset->feeds[0].shape.dims[0];
}

uint64_t stw_dataset_fingerprint(const stw_dataset *dataset, size_t input) {
    return dataset->feeds[input].fingerprint;
}

const stw_data_feed *stw_dataset_feeds(const stw_dataset *dataset, size_t *out_count) {
    *out_count = dataset->count;
    return dataset->feeds;
}
