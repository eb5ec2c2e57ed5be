#include "data/feed.h"

#include <stdlib.h>
#include <string.h>

#include "data/shape.h"
#include "data/source.h"

static stw_status *check_input(const stw_data_input *input) {
    const stw_tensor_info *info = &input->info;
    char text[128];
    if (info->dtype != STW_STRING && !stw_number_supported(info->dtype))
        return stw_bad_data("the input is %s, and files can feed only bool, integers, floats of "
                            "16 to 64 bits and strings",
                            stw_dtype_name(info->dtype));
    if (info->rank == 0 || info->rank > STW_ARRAY_MAX_RANK)
        return stw_bad_data("the input is %s; expected 1 to %d axes, of which the first is the "
                            "batch",
                            stw_tensor_info_describe(info, text, sizeof text), STW_ARRAY_MAX_RANK);
    if (input->has_classes && info->dtype == STW_STRING)
        return stw_bad_data("the input takes strings as they are, so leave out --classes %s",
                            info->name);
    return NULL;
}

/* Gives the shape of all the shards together, or one with no rows. */
static stw_status *join_shards(const stw_data_files *files, stw_data_feed *feed, stw_shape *out) {
    const char *first_path = NULL;
    int64_t rows = 0;
    for (size_t i = 0; i < feed->shard_count; i++) {
        const stw_array *shard = &feed->shards[i];
        const stw_data_file *file = &files->items[i];
        feed->ids[i] = file->id;
        feed->ends[i] = rows += shard->shape.dims[0];
        if (shard->file.mapped) feed->mapped_bytes += shard->file.bytes.size;
        if (shard->shape.dims[0] == 0) continue;
        if (!first_path) {
            first_path = file->path;
            *out = shard->shape;
        }
        STW_TRY(stw_in_file(file, stw_check_same_rows(&shard->shape, out, first_path)));
    }
    out->dims[0] = rows;
    return NULL;
}

static stw_status *read_shards(const stw_data_files *files, const stw_data_target *target,
                               size_t *mappings, stw_data_feed *feed, stw_shape *out_stored) {
    feed->shards = calloc(files->count, sizeof *feed->shards);
    feed->ends = calloc(files->count, sizeof *feed->ends);
    feed->ids = calloc(files->count, sizeof *feed->ids);
    if (!feed->shards || !feed->ends || !feed->ids) return stw_out_of_memory();
    feed->shard_count = files->count;
    STW_TRY(stw_read_files(files, target, mappings, feed->shards));
    return join_shards(files, feed, out_stored);
}

/* The values in a row of the input, where an unknown axis counts as 1. */
static uint64_t row_length(const stw_tensor_info *info) {
    stw_shape known = {0};
    for (int i = 1; i < info->rank; i++)
        if (info->dims[i] >= 0) known.dims[known.rank++] = info->dims[i];
    return stw_shape_bytes(&known, 1);
}

static stw_status *fit_to_input(stw_shape stored, const stw_tensor_info *info,
                                stw_data_feed *feed) {
    if (stored.dims[0] == 0)
        return stw_bad_data(feed->shard_count == 1 ? "it has no rows" : "its files have no rows");
    feed->one_hot = feed->has_classes && row_length(info) > 1;
    if (feed->one_hot && row_length(info) > STW_MAX_CLASSES)
        return stw_bad_data("a row of the input has more values than the limit of %d classes",
                            STW_MAX_CLASSES);
    if (feed->one_hot) stored = (stw_shape){2, {stored.dims[0], (int64_t)row_length(info)}};
    STW_TRY(stw_shape_for_input(&stored, info, &feed->shape));
    stored.dims[0] = 1;
    feed->row_bytes = stw_shape_bytes(&stored, stw_dtype_size(info->dtype));
    feed->fixed_batch_size = info->rank > 0 ? info->dims[0] : -1;
    return NULL;
}

static stw_status *set_up(const stw_data_input *input, stw_data_feed *feed) {
    STW_TRY(check_input(input));
    STW_TRY(stw_copy_text(input->info.name, &feed->name));
    feed->dtype = input->info.dtype;
    feed->has_classes = input->has_classes;
    if (!input->has_classes) return NULL;
    return stw_classes_list(&feed->classes, input->classes, input->class_count);
}

stw_status *stw_data_feed_read(const stw_data_input *input, const stw_data_options *options,
                               size_t *mappings, stw_data_feed *feed) {
    const stw_tensor_info *info = &input->info;
    if (input->source_count == 0) return stw_bad_data("input '%s' has no source", info->name);
    const stw_data_file first = {.input = info->name, .source = input->sources[0]};
    STW_TRY(stw_in_file(&first, set_up(input, feed)));

    stw_data_target target = {info->name, info->dtype, *options,
                              input->has_classes ? &feed->classes : NULL, &feed->columns};
    stw_data_files files = {0};
    stw_shape stored = {0};
    stw_status *status =
        stw_data_files_find(info->name, input->sources, input->source_count, &files);
    if (!status) status = read_shards(&files, &target, mappings, feed, &stored);
    stw_data_files_free(&files);
    return status ? status : stw_in_file(&first, fit_to_input(stored, info, feed));
}

static int64_t first_row(const stw_data_feed *feed, size_t shard) {
    return shard > 0 ? feed->ends[shard - 1] : 0;
}

void stw_data_feed_mark_dropped(const stw_data_feed *feed, bool *dropped) {
    for (size_t i = 0; i < feed->shard_count; i++) {
        const stw_buffer *mask = &feed->shards[i].dropped;
        for (size_t row = 0; row < mask->count; row++)
            if (mask->items[row]) dropped[first_row(feed, i) + (int64_t)row] = true;
    }
}

/* Returns the shard that holds `*row`, and makes `*row` relative to that shard. */
static const stw_array *find_shard(const stw_data_feed *feed, int64_t *row) {
    size_t low = 0, high = feed->shard_count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (feed->ends[middle] > *row)
            high = middle;
        else
            low = middle + 1;
    }
    *row -= first_row(feed, low);
    return &feed->shards[low];
}

static int32_t *class_of(const stw_data_feed *feed, int64_t row) {
    const stw_array *shard = find_shard(feed, &row);
    return (int32_t *)shard->unpacked.items + row;
}

static stw_status *sort_classes(stw_data_feed *feed, const bool *dropped) {
    int32_t *order = calloc(feed->classes.names.count + 1, sizeof *order);
    if (!order) return stw_out_of_memory();
    int64_t rows = feed->shape.dims[0];
    for (int64_t row = 0; row < rows; row++)
        if (!dropped || !dropped[row]) order[*class_of(feed, row)] = 1;
    stw_status *status = stw_classes_sort(&feed->classes, order);
    for (int64_t row = 0; row < rows; row++) {
        int32_t *index = class_of(feed, row);
        *index = order[*index];
    }
    free(order);
    return status;
}

stw_status *stw_data_feed_finish(stw_data_feed *feed, const bool *dropped) {
    if (!feed->has_classes) return NULL;
    if (!feed->classes.listed) STW_TRY(sort_classes(feed, dropped));
    const stw_names *names = &feed->classes.names;
    size_t length = feed->row_bytes / stw_dtype_size(feed->dtype);
    if (feed->one_hot && length != names->count) {
        stw_phrase list = {0};
        for (size_t i = 0; i < names->count; i++) stw_list_name(&list, names->items[i]);
        return stw_bad_data("a one-hot row of the input has %zu values, but there are %zu classes "
                            "(%s); list all that the model has, as --classes %s=A,B,C",
                            length, names->count, list.text, feed->name);
    }
    if (!feed->one_hot && names->count - 1 > stw_number_largest_count(feed->dtype))
        return stw_bad_data("there are %zu classes, and %s cannot hold every index; give the input "
                            "a wider type",
                            names->count, stw_dtype_name(feed->dtype));
    return NULL;
}

void stw_data_feed_copy_row(const stw_data_feed *feed, int64_t row, void *out) {
    if (feed->one_hot) {
        const uint8_t one = 1;
        size_t offset = (size_t)*class_of(feed, row) * stw_dtype_size(feed->dtype);
        memset(out, 0, feed->row_bytes);
        stw_number_convert((stw_encoding){.dtype = STW_UINT8}, &one, 1, feed->dtype,
                           (char *)out + offset);
        return;
    }
    const stw_array *shard = find_shard(feed, &row);
    stw_array_copy_row(shard, row, feed->dtype, out);
}

void stw_data_feed_free(stw_data_feed *feed) {
    for (size_t i = 0; i < feed->shard_count; i++) stw_array_free(&feed->shards[i]);
    free(feed->name);
    free(feed->shards);
    free(feed->ends);
    free(feed->ids);
    stw_names_free(&feed->columns);
    stw_classes_free(&feed->classes);
}
