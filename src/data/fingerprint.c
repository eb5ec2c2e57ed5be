/* Checkpoints hold fingerprints, so the result must never change. */
#include "data/fingerprint.h"

#include <isa-l/crc64.h>
#include <stdlib.h>

#define FINGERPRINT_BYTES (UINT64_C(1) << 30)

typedef struct {
    const stw_data_feed *feed;
    const int64_t *rows;
    void *values; /* of one row */
} row_reader;

static uint64_t hash(uint64_t crc, const void *data, size_t size) {
    return crc64_ecma_refl(crc, data, size);
}

static const void *read_row(const row_reader *reader, int64_t row) {
    stw_data_feed_copy_row(reader->feed, reader->rows ? reader->rows[row] : row, reader->values);
    return reader->values;
}

static uint64_t hash_row(uint64_t crc, const row_reader *reader, int64_t row) {
    const stw_data_feed *feed = reader->feed;
    if (feed->dtype != STW_STRING) return hash(crc, read_row(reader, row), feed->row_bytes);
    const stw_bytes *strings = read_row(reader, row);
    for (size_t i = 0; i < feed->row_bytes / sizeof *strings; i++) {
        uint64_t size = strings[i].size;
        crc = hash(hash(crc, &size, sizeof size), strings[i].data, size);
    }
    return crc;
}

static uint64_t converted_bytes(const row_reader *reader, int64_t count) {
    const stw_data_feed *feed = reader->feed;
    if (feed->dtype != STW_STRING) return (uint64_t)count * feed->row_bytes;
    uint64_t bytes = 0;
    for (int64_t row = 0; row < count; row++) {
        const stw_bytes *strings = read_row(reader, row);
        for (size_t i = 0; i < feed->row_bytes / sizeof *strings; i++) bytes += strings[i].size;
    }
    return bytes;
}

stw_status *stw_take_fingerprint(const stw_data_feed *feed, const int64_t *rows, int64_t count,
                                 uint64_t *out) {
    row_reader reader = {feed, rows, malloc(feed->row_bytes)};
    if (!reader.values) return stw_out_of_memory();
    stw_shape shape = feed->shape;
    shape.dims[0] = count;
    int64_t dtype = feed->dtype, last = count - 1;
    uint64_t crc = hash(0, &dtype, sizeof dtype), bytes = converted_bytes(&reader, count);
    crc = hash(crc, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
    int64_t stride = bytes ? (int64_t)((bytes - 1) / FINGERPRINT_BYTES) + 1 : 1;
    for (int64_t row = 0; row < last; row += stride) crc = hash_row(crc, &reader, row);
    *out = hash_row(crc, &reader, last);
    free(reader.values);
    return NULL;
}
