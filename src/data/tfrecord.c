/* TFRecord: a string for each record. The record reader checks them once, and batches then point
 * into the mapped file. */
#include <string.h>

#include <steward/record_reader.h>

#include "data/array.h"
#include "format/crc32c.h"

enum { LENGTH_SIZE = 8, HEADER_SIZE = 12 };

/* The format has no signature, but the first record's length is followed by its masked CRC-32C. */
bool stw_is_tfrecord(stw_bytes file) {
    if (file.size < HEADER_SIZE) return false;
    uint32_t stored;
    memcpy(&stored, file.data + LENGTH_SIZE, sizeof stored);
    return stored == stw_crc32c_mask(stw_crc32c(0, file.data, LENGTH_SIZE));
}

static stw_status *index_records(stw_record_reader *reader, stw_bytes file, stw_buffer *strings) {
    for (size_t row = 1;; row++) {
        const stw_record *record;
        STW_TRY(stw_status_annotate(stw_record_reader_next(reader, &record), "row %zu", row));
        if (!record) return NULL;
        uint64_t start = record->offset + HEADER_SIZE;
        if (start + record->size > file.size) return stw_bad_data("it is still being written");
        stw_bytes string = {file.data + start, record->size};
        STW_TRY(stw_buffer_append(strings, &string, sizeof string));
    }
}

stw_status *stw_read_tfrecord(stw_bytes file, const char *path, stw_array *array) {
    stw_record_reader *reader;
    STW_TRY(stw_record_reader_open(path, &reader));
    stw_status *status = index_records(reader, file, &array->strings);
    stw_record_reader_destroy(reader);
    array->encoding.dtype = STW_STRING;
    array->shape = (stw_shape){1, {(int64_t)(array->strings.count / sizeof(stw_bytes))}};
    array->values = (char *)array->strings.items;
    return status;
}
