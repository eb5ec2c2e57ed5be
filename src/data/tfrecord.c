/* TFRecord: a string for each record, which points into the file. A record is a 64-bit length, its
 * checksum, the payload and its checksum. The bytes may have been unpacked, so this cannot use the
 * record reader, which needs a file. */
#include <endian.h>
#include <string.h>

#include "data/array.h"
#include "data/room.h"
#include "format/crc32c.h"
#include "format/record.h"

enum { LENGTH_SIZE = 8, HEADER_SIZE = 12, FRAME_SIZE = 16 };

static bool matches_checksum(const char *data, size_t size) {
    uint32_t stored;
    memcpy(&stored, data + size, sizeof stored);
    return le32toh(stored) == stw_crc32c_mask(stw_crc32c(0, data, size));
}

/* The format has no signature, but the first record's length is followed by its checksum. */
bool stw_is_tfrecord(stw_bytes file) {
    return file.size >= HEADER_SIZE && matches_checksum(file.data, LENGTH_SIZE);
}

/* Returns what is wrong with the record at the start of `rest`, or NULL. */
static const char *find_payload(stw_bytes rest, stw_bytes *out) {
    static const char cut[] = "is cut short", corrupt[] = "is corrupt: it fails its checksum";
    if (rest.size < FRAME_SIZE) return cut;
    if (!stw_is_tfrecord(rest)) return corrupt;
    uint64_t size;
    memcpy(&size, rest.data, sizeof size);
    *out = (stw_bytes){rest.data + HEADER_SIZE, le64toh(size)};
    if (out->size > STW_RECORD_LIMIT) return "claims more than the 2 GiB limit";
    if (out->size > rest.size - FRAME_SIZE) return cut;
    return matches_checksum(out->data, out->size) ? NULL : corrupt;
}

stw_status *stw_read_tfrecord(stw_bytes file, stw_array *array) {
    size_t rows = 0;
    for (size_t offset = 0; offset < file.size; rows++) {
        stw_bytes payload;
        const char *fault =
            find_payload((stw_bytes){file.data + offset, file.size - offset}, &payload);
        if (fault)
            return stw_status_format(STW_DATA_LOSS, "row %zu: the record at byte %zu %s", rows + 1,
                                     offset, fault);
        STW_TRY(stw_data_check_room(sizeof payload));
        STW_TRY(stw_buffer_append(&array->strings, &payload, sizeof payload));
        offset += payload.size + FRAME_SIZE;
    }
    array->encoding.dtype = STW_STRING;
    array->shape = (stw_shape){1, {(int64_t)rows}};
    array->values = (char *)array->strings.items;
    return NULL;
}
