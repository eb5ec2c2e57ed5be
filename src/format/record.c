#include "format/record.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/path.h"
#include "format/crc32c.h"

enum {
    LENGTH_SIZE = 8,
    CHECKSUM_SIZE = 4,
    HEADER_SIZE = LENGTH_SIZE + CHECKSUM_SIZE,
    FRAME_SIZE = HEADER_SIZE + CHECKSUM_SIZE,
    READ_AHEAD_IN_ORDER = 1 << 18,
    READ_AHEAD_AT_RANDOM = 1 << 12,
};

static uint32_t checksum(const uint8_t *data, size_t size) {
    return htole32(stw_crc32c_mask(stw_crc32c(0, data, size)));
}

static void put_checksum_after(uint8_t *data, size_t size) {
    uint32_t sum = checksum(data, size);
    memcpy(data + size, &sum, CHECKSUM_SIZE);
}

static bool has_checksum_after(const uint8_t *data, size_t size) {
    uint32_t sum = checksum(data, size);
    return memcmp(data + size, &sum, CHECKSUM_SIZE) == 0;
}

/* ---- Writing ---- */

stw_status *stw_record_begin(stw_buffer *buffer, size_t size, uint8_t **out_payload) {
    if (size > STW_RECORD_LIMIT)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a record of %zu bytes is past the limit of 2 GiB", size);
    STW_TRY(STW_RESERVE(buffer, size + FRAME_SIZE));
    *out_payload = buffer->items + buffer->count + HEADER_SIZE;
    return NULL;
}

void stw_record_end(stw_buffer *buffer, size_t size) {
    uint8_t *header = buffer->items + buffer->count;
    uint64_t length = htole64(size);
    memcpy(header, &length, LENGTH_SIZE);
    put_checksum_after(header, LENGTH_SIZE);
    put_checksum_after(header + HEADER_SIZE, size);
    buffer->count += size + FRAME_SIZE;
}

/* ---- Reading ---- */

struct stw_record_reader {
    stw_file *file;
    uint64_t file_size; /* when last asked */
    stw_buffer window;  /* the file's bytes from window_start */
    uint64_t window_start;
    size_t read_ahead;
    uint64_t next_offset;
    stw_record record;
    bool torn;
};

static stw_status *update_file_size(stw_record_reader *reader) {
    struct stat about;
    STW_TRY(stw_file_stat(reader->file, &about));
    if (!S_ISREG(about.st_mode))
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is not a regular file",
                                 stw_file_path(reader->file));
    reader->file_size = (uint64_t)about.st_size;
    return NULL;
}

stw_status *stw_record_reader_open(const char *path, stw_record_reader **out) {
    *out = NULL;
    STW_TRY(stw_path_check_local(path));
    stw_record_reader *reader = calloc(1, sizeof *reader);
    if (!reader) return stw_out_of_memory();
    /* Without O_NONBLOCK, opening a pipe would hang before it could be refused. */
    stw_status *status = stw_file_open(path, O_RDONLY | O_NONBLOCK, &reader->file);
    if (!status) status = update_file_size(reader);
    if (status)
        stw_record_reader_destroy(reader);
    else
        *out = reader;
    return status;
}

void stw_record_reader_destroy(stw_record_reader *reader) {
    if (!reader) return;
    stw_status_warn(stw_file_close(reader->file, NULL));
    stw_buffer_free(&reader->window);
    free(reader);
}

static bool spans(uint64_t total, uint64_t offset, size_t size) {
    return offset <= total && size <= total - offset;
}

/* Lends `size` bytes of the file. If the file ends before them, gives NULL and allocates
 * nothing. */
static stw_status *view(stw_record_reader *reader, uint64_t offset, size_t size,
                        const uint8_t **out) {
    *out = NULL;
    stw_buffer *window = &reader->window;
    if (offset < reader->window_start ||
        !spans(window->count, offset - reader->window_start, size)) {
        if (!spans(reader->file_size, offset, size)) STW_TRY(update_file_size(reader));
        if (!spans(reader->file_size, offset, size)) return NULL;
        size_t count = MIN(MAX(size, reader->read_ahead), reader->file_size - offset);
        window->count = 0;
        STW_TRY(STW_RESERVE(window, count));
        STW_TRY(stw_file_read(reader->file, offset, window->items, count));
        window->count = count;
        reader->window_start = offset;
    }
    *out = window->items + (offset - reader->window_start);
    return NULL;
}

static stw_status *data_loss(const stw_record_reader *reader, uint64_t offset, const char *cause) {
    return stw_status_format(STW_DATA_LOSS, "the record at byte %" PRIu64 " of '%s' %s", offset,
                             stw_file_path(reader->file), cause);
}

static stw_status *cut_short(stw_record_reader *reader, uint64_t offset) {
    reader->torn = true;
    return data_loss(reader, offset, "is cut short");
}

/* A power cut can leave a file with its new size but without its last blocks, which then read as
 * zeros. So a record that ends in zeros up to the end of the file is torn, and not corrupt. */
static stw_status *explain_bad_checksum(stw_record_reader *reader, uint64_t offset,
                                        size_t bytes_checked) {
    const uint8_t *byte;
    /* Start at the checksum's last byte, or earlier, so that at least four zeros are needed. */
    uint64_t next = MIN(offset + bytes_checked - 1, reader->file_size - CHECKSUM_SIZE);
    do {
        STW_TRY(view(reader, next++, 1, &byte));
    } while (byte && *byte == 0);
    if (!byte) return cut_short(reader, offset);
    return data_loss(
        reader, offset,
        offset == 0 && bytes_checked == HEADER_SIZE
            ? "fails its checksum: is this a TFRecord or event file, and not compressed?"
            : "is corrupt: it fails its checksum");
}

static stw_status *read_record(stw_record_reader *reader, uint64_t offset, const stw_record **out) {
    const uint8_t *frame;
    *out = NULL;
    reader->torn = false;
    STW_TRY(view(reader, offset, HEADER_SIZE, &frame));
    if (!frame) return offset == reader->file_size ? NULL : cut_short(reader, offset);
    if (!has_checksum_after(frame, LENGTH_SIZE))
        return explain_bad_checksum(reader, offset, HEADER_SIZE);

    uint64_t size;
    memcpy(&size, frame, LENGTH_SIZE);
    size = le64toh(size);
    if (size > STW_RECORD_LIMIT)
        return data_loss(reader, offset, "claims more than the 2 GiB limit");
    STW_TRY(view(reader, offset, size + FRAME_SIZE, &frame));
    if (!frame) return cut_short(reader, offset);
    if (!has_checksum_after(frame + HEADER_SIZE, size))
        return explain_bad_checksum(reader, offset, size + FRAME_SIZE);

    reader->record = (stw_record){frame + HEADER_SIZE, size, offset};
    reader->next_offset = offset + size + FRAME_SIZE;
    *out = &reader->record;
    return NULL;
}

stw_status *stw_record_reader_next(stw_record_reader *reader, const stw_record **out) {
    reader->read_ahead = READ_AHEAD_IN_ORDER;
    return read_record(reader, reader->next_offset, out);
}

stw_status *stw_record_reader_read_at(stw_record_reader *reader, uint64_t offset,
                                      const stw_record **out) {
    reader->read_ahead = READ_AHEAD_AT_RANDOM;
    STW_TRY(read_record(reader, offset, out));
    return *out ? NULL : cut_short(reader, offset);
}

bool stw_record_reader_seek(stw_record_reader *reader, uint64_t offset, size_t within) {
    reader->read_ahead = READ_AHEAD_IN_ORDER;
    for (uint64_t end = offset + within; offset < end; offset++) {
        const uint8_t *header;
        stw_status_free(view(reader, offset, HEADER_SIZE, &header));
        if (!header) return false;
        reader->next_offset = offset;
        if (has_checksum_after(header, LENGTH_SIZE)) return true;
    }
    return false;
}

bool stw_record_reader_torn(const stw_record_reader *reader) {
    return reader->torn;
}
