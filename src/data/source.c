#include "data/source.h"

#include <string.h>

#include "data/classes.h"
#include "data/csv.h"
#include "data/gzip.h"
#include "data/other_formats.h"

/* Linux allows a process 65,530 mappings (vm.max_map_count), which two datasets and TensorFlow must
 * share. Further files are read into memory. */
enum { MAPPING_LIMIT = 20000 };

/* An IDX header says how much to unpack. Anything else is measured before it is given memory. */
static stw_status *unpack(stw_bytes file, stw_buffer *out) {
    STW_TRY(stw_gzip_unpack(file, STW_IDX_HEADER_LIMIT, out));
    stw_bytes start = stw_buffer_bytes(out);
    size_t size = 0;
    bool is_idx = stw_is_idx(start) && !stw_is_tfrecord(start);
    STW_TRY(is_idx ? stw_idx_unpacked_size(start, file.size, &size)
                   : stw_gzip_measure(file, STW_UNPACKED_LIMIT + 1, &size));
    if (!is_idx && size > STW_UNPACKED_LIMIT)
        return stw_bad_data("it unpacks to more than the limit of 4 GiB; split it into smaller "
                            "files, gunzip it if it holds TFRecords, or export a tf.data dataset "
                            "with the model");
    return stw_gzip_unpack(file, size + 1, out); /* one more, to reach the checksum */
}

static stw_status *load(const char *path, bool may_map, stw_contents *contents) {
    STW_TRY(stw_contents_load(path, may_map, contents));
    stw_bytes file = contents->bytes;
    if (file.size == 0 && stw_ends_with(path, ".gz"))
        return stw_status_format(STW_DATA_LOSS, "it is empty, so its gzip data is truncated");
    if (!stw_starts_with(file, "\x1f\x8b") || stw_is_tfrecord(file)) return NULL;
    stw_buffer unpacked = {0};
    stw_status *status = unpack(file, &unpacked);
    stw_contents_replace(contents, &unpacked);
    return status;
}

static stw_status *check_could_be_csv(const char *path, stw_bytes file) {
    STW_TRY(stw_refuse_other_formats(file));
    bool numpy = stw_ends_with(path, ".npy") || stw_ends_with(path, ".npz");
    bool records = stw_ends_with(path, ".tfrecord") || stw_ends_with(path, ".tfrecords");
    if (!numpy && !(records && file.size > 0)) return NULL;
    return stw_bad_data("it does not start as a %s file does; is it truncated, pickled or in "
                        "another format?",
                        strrchr(path, '.'));
}

/* Reads the file unless it is CSV. */
static stw_status *read_binary(const stw_data_file *file, stw_array *array, bool *out_is_csv) {
    stw_bytes bytes = array->file.bytes;
    if (stw_is_tfrecord(bytes)) { /* first, as a record's length can look like any signature */
        STW_TRY(stw_read_tfrecord(bytes, array));
    } else if (stw_starts_with(bytes, "\x93NUMPY")) {
        STW_TRY(stw_read_npy(bytes, array));
    } else if (stw_is_idx(bytes)) {
        STW_TRY(stw_read_idx(bytes, array));
    } else if (stw_starts_with(bytes, "PK\3\4") || stw_starts_with(bytes, "PK\5\6")) {
        stw_status *status = stw_read_npz(bytes, file->selector, array);
        stw_contents_free(&array->file);
        return status;
    } else {
        *out_is_csv = true;
        return check_could_be_csv(file->path, bytes);
    }
    if (!file->selector) return NULL;
    return stw_bad_data("only an .npz or CSV file has members or columns to pick, so drop %s",
                        stw_quote(file->selector).text);
}

static stw_status *check_values(const stw_data_target *target, stw_array *array) {
    if (array->shape.rank == 0) return stw_bad_data("it holds a single value; expected rows");
    if (array->shape.dims[0] == 0) return NULL;
    if (target->classes) return stw_classes_encode(target->classes, target->options.missing, array);
    return stw_array_check(array, target);
}

static stw_status *read_file(const stw_data_file *file, stw_csv_table *table, size_t *mappings,
                             stw_array *array) {
    bool is_csv = false;
    STW_TRY(stw_in_file(file, load(file->path, *mappings < MAPPING_LIMIT, &array->file)));
    STW_TRY(stw_in_file(file, read_binary(file, array, &is_csv)));
    if (is_csv) return stw_csv_table_add(table, file, array);
    STW_TRY(stw_in_file(file, check_values(table->target, array)));
    *mappings += array->file.mapped;
    return NULL;
}

stw_status *stw_read_files(const stw_data_files *files, const stw_data_target *target,
                           size_t *mappings, stw_array *arrays) {
    stw_csv_table table = {.target = target};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < files->count; i++)
        status = read_file(&files->items[i], &table, mappings, &arrays[i]);
    if (!status) status = stw_csv_table_finish(&table);
    stw_csv_table_free(&table);
    return status;
}
