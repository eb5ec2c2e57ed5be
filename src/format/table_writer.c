/* Writes the table that table.h describes. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "format/crc32c.h"
#include "format/table.h"
#include "format/varint.h"

/* TensorFlow reads a whole block to look up one key. */
#define BLOCK_SIZE ((size_t)32 << 10)
#define ROWS_PER_WHOLE_KEY 16

typedef struct {
    stw_buffer rows;
    stw_buffer offsets;
    stw_buffer last_key;
    size_t row_count;
} block;

typedef struct {
    uint8_t bytes[2 * STW_VARINT_LIMIT];
    size_t size;
} handle;

struct stw_table_writer {
    stw_path path;
    stw_file *file;
    uint64_t written;
    block data;
    block index;
};

static stw_status *append_uint32(stw_buffer *buffer, size_t value) {
    return stw_buffer_append(buffer, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static size_t common_prefix(stw_bytes a, stw_bytes b) {
    size_t size = 0;
    while (size < a.size && size < b.size && a.data[size] == b.data[size]) size++;
    return size;
}

static stw_status *add_row(block *to, stw_bytes key, stw_bytes value) {
    size_t shared = 0;
    if (to->row_count++ % ROWS_PER_WHOLE_KEY == 0)
        STW_TRY(append_uint32(&to->offsets, to->rows.count));
    else
        shared = common_prefix(stw_buffer_bytes(&to->last_key), key);
    to->last_key.count = shared;
    if (key.size > shared)
        STW_TRY(stw_buffer_append(&to->last_key, key.data + shared, key.size - shared));

    uint8_t sizes[3 * STW_VARINT_LIMIT];
    size_t used = stw_varint_put(sizes, shared);
    used += stw_varint_put(sizes + used, key.size - shared);
    used += stw_varint_put(sizes + used, value.size);
    /* With room for the block's end, so that a large value is not moved again. */
    STW_TRY(STW_RESERVE(&to->rows, used + key.size + value.size + to->offsets.count + 16));
    STW_TRY(stw_buffer_append(&to->rows, sizes, used));
    if (key.size > shared)
        STW_TRY(stw_buffer_append(&to->rows, key.data + shared, key.size - shared));
    return stw_buffer_append(&to->rows, value.data, value.size);
}

/* Writes the block and empties it. */
static stw_status *write_block(stw_table_writer *writer, block *from, handle *out) {
    stw_buffer *bytes = &from->rows;
    if (from->row_count == 0) STW_TRY(append_uint32(&from->offsets, 0));
    STW_TRY(stw_buffer_append(bytes, from->offsets.items, from->offsets.count));
    STW_TRY(append_uint32(bytes, from->offsets.count / sizeof(uint32_t)));
    if (bytes->count > STW_TABLE_BLOCK_LIMIT)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%s' needs a block of %zu bytes, and the limit is %zu",
                                 writer->path.text, bytes->count, STW_TABLE_BLOCK_LIMIT);
    out->size = stw_varint_put(out->bytes, writer->written);
    out->size += stw_varint_put(out->bytes + out->size, bytes->count);

    STW_TRY(stw_buffer_append(bytes, "", 1)); /* not compressed */
    STW_TRY(append_uint32(bytes, stw_crc32c_mask(stw_crc32c(0, bytes->items, bytes->count))));
    STW_TRY(stw_file_write(writer->file, bytes->items, bytes->count));
    writer->written += bytes->count;
    bytes->count = from->offsets.count = from->row_count = 0;
    return NULL;
}

static stw_status *write_data_block(stw_table_writer *writer) {
    handle place = {0};
    STW_TRY(write_block(writer, &writer->data, &place));
    return add_row(&writer->index, stw_buffer_bytes(&writer->data.last_key),
                   (stw_bytes){(const char *)place.bytes, place.size});
}

static stw_status *write_end(stw_table_writer *writer) {
    if (writer->data.row_count > 0) STW_TRY(write_data_block(writer));
    handle meta = {0};
    handle index = {0};
    STW_TRY(write_block(writer, &writer->data, &meta)); /* empty by now */
    STW_TRY(write_block(writer, &writer->index, &index));

    uint8_t footer[STW_TABLE_FOOTER_SIZE] = {0};
    uint64_t magic = STW_TABLE_MAGIC;
    memcpy(footer, meta.bytes, meta.size);
    memcpy(footer + meta.size, index.bytes, index.size);
    memcpy(footer + sizeof footer - sizeof magic, &magic, sizeof magic);
    return stw_file_write(writer->file, footer, sizeof footer);
}

static void free_block(block *unused) {
    stw_buffer_free(&unused->rows);
    stw_buffer_free(&unused->offsets);
    stw_buffer_free(&unused->last_key);
}

stw_status *stw_table_writer_create(const char *path, stw_table_writer **out) {
    *out = NULL;
    stw_table_writer *writer = calloc(1, sizeof *writer);
    if (!writer) return stw_out_of_memory();
    stw_status *status = stw_path_format(&writer->path, "%s", path);
    if (!status) status = stw_file_create(path, &writer->file);
    if (status)
        free(writer);
    else
        *out = writer;
    return status;
}

stw_status *stw_table_writer_add(stw_table_writer *writer, stw_bytes key, stw_bytes value) {
    STW_TRY(add_row(&writer->data, key, value));
    return writer->data.rows.count < BLOCK_SIZE ? NULL : write_data_block(writer);
}

stw_status *stw_table_writer_finish(stw_table_writer *writer, stw_status *outcome) {
    if (!writer) return outcome;
    stw_status *status = stw_file_close(writer->file, outcome ? outcome : write_end(writer));
    if (status) status = stw_status_first(status, stw_fs_remove(writer->path.text));
    free_block(&writer->data);
    free_block(&writer->index);
    free(writer);
    return status;
}
