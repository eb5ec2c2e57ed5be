#include "format/data_writer.h"

#include <stdlib.h>
#include <string.h>

#include "format/crc32c.h"

enum { WRITE_SIZE = 8 << 20 };

stw_status *stw_data_writer_open(stw_data_writer *writer, const char *path) {
    writer->pending = writer->buffer = aligned_alloc(STW_HUGE_PAGE_SIZE, WRITE_SIZE);
    if (!writer->buffer) return stw_out_of_memory();
    /* A direct write from huge pages has few segments, which a disk may take twice as fast. The
     * buffer's first 2 MiB keep small pages, so that a small bundle takes little memory. */
    stw_prefer_huge_pages(writer->buffer + STW_HUGE_PAGE_SIZE, WRITE_SIZE - STW_HUGE_PAGE_SIZE);
    stw_status *status = stw_file_create(path, &writer->file);
    if (status) free(writer->buffer);
    return status;
}

static stw_status *flush(stw_data_writer *writer) {
    size_t size = writer->pending_size;
    writer->pending_size = 0;
    stw_file_set_direct(writer->file, writer->bypasses_cache && size == WRITE_SIZE);
    STW_TRY(stw_file_write(writer->file, writer->pending, size));
    if (size == WRITE_SIZE) stw_file_start_writeback(writer->file);
    return NULL;
}

static void copy_to_buffer(stw_data_writer *writer, const char *data, size_t size) {
    if (writer->pending != writer->buffer)
        writer->pending = memcpy(writer->buffer, writer->pending, writer->pending_size);
    memcpy(writer->buffer + writer->pending_size, data, size);
}

static stw_status *append(stw_data_writer *writer, const char *data, size_t size, bool is_lent,
                          uint32_t *crc) {
    for (size_t count; size > 0; data += count, size -= count) {
        size_t room = WRITE_SIZE - writer->pending_size;
        count = size < room ? size : room;
        if (is_lent && writer->pending_size == 0 && (uintptr_t)data % STW_DIRECT_ALIGNMENT == 0)
            writer->pending = data;
        bool is_in_place = is_lent && writer->pending != writer->buffer &&
                           writer->pending + writer->pending_size == data;
        if (!is_in_place) copy_to_buffer(writer, data, count);
        if (crc) *crc = stw_crc32c(*crc, writer->pending + writer->pending_size, count);
        writer->pending_size += count;
        writer->size += count;
        if (count == room) STW_TRY(flush(writer));
    }
    return NULL;
}

stw_status *stw_data_writer_put(stw_data_writer *writer, const void *data, size_t size,
                                uint32_t *crc) {
    return append(writer, data, size, false, crc);
}

stw_status *stw_data_writer_lend(stw_data_writer *writer, const void *data, size_t size,
                                 uint32_t *crc) {
    return append(writer, data, size, true, crc);
}

stw_status *stw_data_writer_put_chunk(void *writer, uint64_t at, const char *data, size_t size) {
    (void)at;
    return stw_data_writer_put(writer, data, size, NULL);
}

stw_status *stw_data_writer_close(stw_data_writer *writer, stw_status *outcome) {
    stw_status *status = stw_file_close(writer->file, outcome ? outcome : flush(writer));
    free(writer->buffer);
    return status;
}
