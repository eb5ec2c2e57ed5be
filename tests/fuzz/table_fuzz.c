/* The input is a table. Whatever is read from it must survive being rewritten. */
#include <snappy-c.h>

#include "format/table.h"
#include "format/varint.h"
#include "fuzz/fake_files.h"

/* Appends a block, and gives its handle. */
static size_t add_block(stw_buffer *table, stw_bytes contents, bool compressed, uint8_t *handle) {
    char packed[256];
    size_t size = sizeof packed;
    require(snappy_compress(contents.data, contents.size, packed, &size) == SNAPPY_OK);
    if (compressed) contents = (stw_bytes){packed, size};
    size_t used = stw_varint_put(handle, table->count);
    require_ok(stw_buffer_append(table, contents.data, contents.size));
    require_ok(stw_buffer_append(table, (char[STW_TABLE_TRAILER_SIZE]){(char)compressed},
                                 STW_TABLE_TRAILER_SIZE));
    return used + stw_varint_put(handle + used, contents.size);
}

static void add_table_seed(const char *name, bool compressed) {
    static const char first[] = "\0\0\1h"
                                "\0\3\10keyvvvvvvvv"
                                "\3\1\0s"
                                "\0\0\0\0\1\0\0\0";
    static const char second[] = "\0\1\1zv"
                                 "\0\0\0\0\1\0\0\0";
    uint8_t index[] = "\0\1\2l.."
                      "\0\1\2z.."
                      "\0\0\0\0\1\0\0\0";
    uint8_t handles[STW_TABLE_FOOTER_SIZE - sizeof(uint64_t)] = {0};

    stw_buffer table = {0};
    add_block(&table, (stw_bytes){first, sizeof first - 1}, compressed, index + 4);
    add_block(&table, (stw_bytes){second, sizeof second - 1}, compressed, index + 10);
    add_block(&table, (stw_bytes){(char *)index, sizeof index - 1}, compressed, handles + 2);
    require_ok(stw_buffer_append(&table, handles, sizeof handles));
    require_ok(stw_buffer_append(&table, &(uint64_t){STW_TABLE_MAGIC}, sizeof(uint64_t)));
    add_seed(name, table.items, table.count);
    stw_buffer_free(&table);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    add_table_seed("plain", false);
    add_table_seed("snappy", true);
    keep_files_in_memory();
    return 0;
}

typedef struct {
    stw_buffer seen;
    stw_table_writer *copy; /* or NULL */
} transcript;

static stw_status *record_row(void *user, stw_bytes key, stw_bytes value) {
    transcript *to = user;
    STW_TRY(stw_buffer_append(&to->seen, (size_t[]){key.size, value.size}, 2 * sizeof(size_t)));
    STW_TRY(stw_buffer_append(&to->seen, key.data, key.size));
    STW_TRY(stw_buffer_append(&to->seen, value.data, value.size));
    return to->copy ? stw_table_writer_add(to->copy, key, value) : NULL;
}

static stw_status *read_table(const char *path, transcript *out) {
    stw_file *file;
    STW_TRY(stw_file_open(path, O_RDONLY, &file));
    return stw_file_close(file, stw_table_read(file, record_row, out));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    transcript first = {0};
    transcript second = {0};
    require_ok(stw_fs_write("input", data, size));
    require_ok(stw_table_writer_create("copy.index", &first.copy));
    succeeded(read_table("input", &first), STW_CODE_BIT(STW_DATA_LOSS));
    require_ok(stw_table_writer_finish(first.copy, NULL));

    require_ok(read_table("copy.index", &second));
    require(stw_key_compare(stw_buffer_bytes(&first.seen), stw_buffer_bytes(&second.seen)) == 0);
    stw_buffer_free(&first.seen);
    stw_buffer_free(&second.seen);
    return 0;
}
