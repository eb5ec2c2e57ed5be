/* The input is a record file. Its records must frame back into the same bytes, and be found again
 * by their offsets. */
#include <steward/record_reader.h>

#include "format/record.h"
#include "fuzz/fake_files.h"

static void add_record(stw_buffer *file, const void *data, size_t size) {
    uint8_t *payload;
    require_ok(stw_record_begin(file, size, &payload));
    memcpy(payload, data, size);
    stw_record_end(file, size);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    stw_buffer file = {0};
    for (size_t size = 0; size < 8; size += 3) add_record(&file, "payload", size);
    add_seed("three", file.items, file.count);
    stw_buffer_free(&file);
    keep_files_in_memory();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint32_t data_loss = STW_CODE_BIT(STW_DATA_LOSS);
    stw_record_reader *reader;
    require_ok(stw_fs_write("input", data, size));
    require_ok(stw_record_reader_open("input", &reader));

    stw_buffer copy = {0};
    const stw_record *record;
    bool whole;
    while ((whole = succeeded(stw_record_reader_next(reader, &record), data_loss)) && record) {
        require(record->offset == copy.count);
        require_ok(stw_record_reader_read_at(reader, copy.count, &record));
        add_record(&copy, record->data, record->size);
    }
    require(whole ? copy.count == size : copy.count < size);
    require(copy.count == 0 || memcmp(copy.items, data, copy.count) == 0);
    succeeded(stw_record_reader_read_at(reader, size / 2, &record), data_loss);

    stw_buffer_free(&copy);
    stw_record_reader_destroy(reader);
    return 0;
}
