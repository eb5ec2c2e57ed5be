/* Reads and verifies the table that table.h describes. */
#include <inttypes.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <string.h>

#include "format/crc32c.h"
#include "format/table.h"
#include "format/varint.h"

enum { UNCOMPRESSED, SNAPPY };

/* Snappy expands at most 22 times, and keys, of which every 16th is whole, at most 16 times. So a
 * block that claims more than this is damaged. */
#define MOST_EXPANSION 32

typedef struct {
    const stw_file *file;
    uint64_t unread;     /* where the next data block may start, so that none is read twice */
    uint64_t footer;     /* its offset */
    stw_buffer data_key; /* the last one visited */
    bool visited;
    stw_table_visitor *visit;
    void *user;
} reader;

typedef struct {
    uint64_t offset;
    uint64_t size;
} handle;

/* ---- Blocks ---- */

static stw_status *take_handle(const reader *table, stw_bytes *input, handle *out) {
    if (!stw_varint_take(input, &out->offset) || !stw_varint_take(input, &out->size) ||
        out->size > STW_TABLE_BLOCK_LIMIT || out->offset > table->footer ||
        out->size + STW_TABLE_TRAILER_SIZE > table->footer - out->offset)
        return stw_damaged(table->file, "a block has an impossible place or size");
    return NULL;
}

static stw_status *uncompress_block(const stw_file *file, stw_buffer *block) {
    stw_bytes packed = stw_buffer_bytes(block);
    size_t size = 0;
    if (snappy_uncompressed_length(packed.data, packed.size, &size) != SNAPPY_OK ||
        size > packed.size * MOST_EXPANSION || size > STW_TABLE_BLOCK_LIMIT)
        return stw_damaged(file, "a compressed block claims an impossible size");

    stw_buffer plain = {0};
    STW_TRY(STW_RESERVE(&plain, size + 1));
    snappy_status result = snappy_uncompress(packed.data, packed.size, (char *)plain.items, &size);
    plain.count = size;
    stw_buffer_free(block);
    *block = plain;
    return result == SNAPPY_OK ? NULL : stw_damaged(file, "a block cannot be uncompressed");
}

static stw_status *read_block(const stw_file *file, handle place, stw_buffer *out) {
    size_t size = (size_t)place.size;
    STW_TRY(STW_RESERVE(out, size + STW_TABLE_TRAILER_SIZE));
    STW_TRY(stw_file_read(file, place.offset, out->items, size + STW_TABLE_TRAILER_SIZE));
    out->count = size;

    uint32_t checksum;
    memcpy(&checksum, out->items + size + 1, sizeof checksum);
    if (checksum != stw_crc32c_mask(stw_crc32c(0, out->items, size + 1)))
        return stw_damaged(file, "the block at byte %" PRIu64 " fails its checksum", place.offset);
    switch (out->items[size]) {
    case UNCOMPRESSED: return NULL;
    case SNAPPY: return uncompress_block(file, out);
    default: return stw_damaged(file, "a block has the unknown compression %d", out->items[size]);
    }
}

/* Leaves only the rows; reading in order has no use for the offsets after them. */
static bool drop_offsets(stw_bytes *contents) {
    uint32_t count;
    if (contents->size < sizeof count) return false;
    memcpy(&count, contents->data + contents->size - sizeof count, sizeof count);
    if (count >= contents->size / sizeof count) return false;
    contents->size -= ((size_t)count + 1) * sizeof count;
    return true;
}

static stw_status *visit_rows(reader *table, stw_bytes rows, stw_buffer *key,
                              stw_table_visitor *visit) {
    if (!drop_offsets(&rows)) return stw_damaged(table->file, "a block is malformed");
    for (size_t allowance = rows.size * MOST_EXPANSION; rows.size > 0; allowance -= key->count) {
        uint64_t shared;
        uint64_t added;
        uint64_t value_size;
        if (!stw_varint_take(&rows, &shared) || !stw_varint_take(&rows, &added) ||
            !stw_varint_take(&rows, &value_size) || shared > key->count || added > rows.size ||
            value_size > rows.size - added || shared + added > allowance)
            return stw_damaged(table->file, "a row is malformed");
        key->count = shared;
        STW_TRY(stw_buffer_append(key, rows.data, added));
        STW_TRY(visit(table, stw_buffer_bytes(key), (stw_bytes){rows.data + added, value_size}));
        rows = (stw_bytes){rows.data + added + value_size, rows.size - added - value_size};
    }
    return NULL;
}

static stw_status *visit_block(reader *table, handle place, stw_table_visitor *visit) {
    stw_buffer block = {0};
    stw_buffer key = {0};
    stw_status *status = read_block(table->file, place, &block);
    if (!status) status = visit_rows(table, stw_buffer_bytes(&block), &key, visit);
    stw_buffer_free(&block);
    stw_buffer_free(&key);
    return status;
}

/* ---- The table ---- */

static stw_status *visit_data_row(void *user, stw_bytes key, stw_bytes value) {
    reader *table = user;
    if (table->visited && stw_key_compare(stw_buffer_bytes(&table->data_key), key) >= 0)
        return stw_damaged(table->file, "its keys are out of order");
    table->visited = true;
    table->data_key.count = 0;
    STW_TRY(stw_buffer_append(&table->data_key, key.data, key.size));
    return table->visit(table->user, key, value);
}

static stw_status *visit_index_row(void *user, stw_bytes key, stw_bytes value) {
    (void)key;
    reader *table = user;
    handle place = {0};
    STW_TRY(take_handle(table, &value, &place));
    if (place.offset < table->unread) return stw_damaged(table->file, "its blocks overlap");
    table->unread = place.offset + place.size + STW_TABLE_TRAILER_SIZE;
    return visit_block(table, place, visit_data_row);
}

typedef struct {
    char handles[STW_TABLE_FOOTER_SIZE - sizeof(uint64_t)];
    uint64_t magic;
} footer;

/* Leaves `out` alone if the file is too short. */
static stw_status *read_footer(const stw_file *file, uint64_t *out_offset, footer *out) {
    struct stat about;
    STW_TRY(stw_file_stat(file, &about));
    if (about.st_size < STW_TABLE_FOOTER_SIZE) return NULL;
    *out_offset = (uint64_t)about.st_size - sizeof *out;
    return stw_file_read(file, *out_offset, out, sizeof *out);
}

stw_status *stw_table_recognise(const stw_file *file, bool *out) {
    uint64_t offset;
    footer end = {0};
    stw_status *status = read_footer(file, &offset, &end);
    *out = end.magic == STW_TABLE_MAGIC;
    return status;
}

stw_status *stw_table_read(const stw_file *file, stw_table_visitor *visit, void *user) {
    reader table = {.file = file, .visit = visit, .user = user};
    footer end = {0};
    STW_TRY(read_footer(file, &table.footer, &end));
    if (end.magic != STW_TABLE_MAGIC)
        return stw_damaged(file, "it is truncated, or is not a checkpoint's index");

    stw_bytes handles = {end.handles, sizeof end.handles};
    handle meta;
    handle index = {0};
    STW_TRY(take_handle(&table, &handles, &meta));
    STW_TRY(take_handle(&table, &handles, &index));
    stw_status *status = visit_block(&table, index, visit_index_row);
    stw_buffer_free(&table.data_key);
    return status;
}
