#include "format/record.h"

#include <fcntl.h>
#include <string.h>

#include <steward/record_reader.h>

#include "base/fs.h"
#include "format/crc32c.h"
#include "support/test.h"

static stw_buffer bytes;
static stw_record_reader *reader;

static void add(const char *payload) {
    uint8_t *room;
    size_t size = strlen(payload);
    assert_ok(stw_record_begin(&bytes, size + 1, &room));
    memcpy(room, payload, size + 1);
    stw_record_end(&bytes, size);
}

/* Records at bytes 0, 21 and 43, up to byte 64. */
static void add_three(void) {
    add("first"), add("second"), add("third");
}

static void open_first(size_t size) {
    stw_record_reader_destroy(reader);
    assert_ok(stw_fs_remove("data"));
    assert_ok(stw_fs_write("data", bytes.items, size));
    assert_ok(stw_record_reader_open("data", &reader));
}

static void clean_up(void) {
    stw_record_reader_destroy(reader);
    reader = NULL;
    stw_buffer_free(&bytes);
}

/* The rest of the file, such as "first second torn". */
static const char *rest(void) {
    const char *line = "";
    const stw_record *record;
    stw_status *status;
    while (!(status = stw_record_reader_next(reader, &record)) && record)
        line = text("%s%.*s ", line, (int)record->size, (const char *)record->data);
    assert_null(record);
    if (!status) return text("%send", line);
    assert_error(status, STW_DATA_LOSS, "'data'");
    return text("%s%s", line, stw_record_reader_torn(reader) ? "torn" : "damaged");
}

static const char *records_before(size_t offset) {
    return offset < 21 ? "" : offset < 43 ? "first " : "first second ";
}

TEST(every_cut_is_a_torn_tail) {
    add_three();
    for (size_t size = 0; size < bytes.count; size++) {
        open_first(size);
        bool whole = size == 0 || size == 21 || size == 43;
        assert_string_equal(rest(), text("%s%s", records_before(size), whole ? "end" : "torn"));
    }
    clean_up();
}

TEST(every_flipped_bit_is_damage) {
    add_three();
    for (size_t bit = 0; bit < bytes.count * 8; bit++) {
        bytes.items[bit / 8] ^= (uint8_t)(1 << bit % 8);
        open_first(bytes.count);
        assert_string_equal(rest(), text("%sdamaged", records_before(bit / 8)));
        bytes.items[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    clean_up();
}

TEST(zeros_are_a_torn_tail_only_up_to_the_end) {
    add_three();
    for (size_t from = 43; from-- > 0;) {
        memset(bytes.items + from, 0, bytes.count - from);
        open_first(bytes.count);
        assert_string_equal(rest(), text("%storn", records_before(from)));
    }
    add("behind");
    open_first(bytes.count);
    assert_string_equal(rest(), "damaged");
    clean_up();
}

TEST(a_reader_follows_a_growing_file) {
    add_three();
    open_first(30);
    assert_string_equal(rest(), "first torn");
    stw_file *file;
    assert_ok(stw_file_open("data", O_WRONLY | O_APPEND, &file));
    assert_ok(stw_file_write(file, bytes.items + 30, 13));
    assert_string_equal(rest(), "second end");
    assert_ok(stw_file_close(file, stw_file_write(file, bytes.items + 43, 21)));
    assert_string_equal(rest(), "third end");
    clean_up();
}

TEST(records_are_read_again_by_offset) {
    enum { COUNT = 101 };
    uint64_t offsets[COUNT];
    const char *payloads[COUNT];
    for (int i = 0; i < COUNT; i++) add(payloads[i] = text("%.*d", i % 50 ? i * 99 : i * 6000, i));
    open_first(bytes.count);
    const stw_record *record;
    for (int i = 0; i < COUNT; i++) {
        assert_ok(stw_record_reader_next(reader, &record));
        offsets[i] = record->offset;
    }
    for (int turn = 0; turn < COUNT; turn++) {
        int i = turn * 37 % COUNT;
        assert_ok(stw_record_reader_read_at(reader, offsets[i], &record));
        assert_int_equal(record->size, strlen(payloads[i]));
        assert_memory_equal(record->data, payloads[i], record->size);
    }
    const uint64_t wrong[] = {1, bytes.count, UINT64_MAX};
    for (size_t i = 0; i < STW_COUNT(wrong); i++)
        assert_error(stw_record_reader_read_at(reader, wrong[i], &record), STW_DATA_LOSS, "data");
    clean_up();
}

static void claim(uint64_t length) {
    uint32_t sum = stw_crc32c_mask(stw_crc32c(0, &length, sizeof length));
    memcpy(bytes.items, &length, sizeof length);
    memcpy(bytes.items + sizeof length, &sum, sizeof sum);
    open_first(bytes.count);
}

TEST(huge_lengths_are_refused) {
    add_three();
    claim(STW_RECORD_LIMIT);
    assert_string_equal(rest(), "torn");
    claim(UINT64_MAX - 8);
    assert_string_equal(rest(), "damaged");
    uint8_t *room;
    assert_error(stw_record_begin(&bytes, STW_RECORD_LIMIT + 1, &room), STW_INVALID_ARGUMENT,
                 "2 GiB");
    clean_up();
}

TEST(other_files_are_refused_clearly) {
    const stw_record *record;
    assert_error(stw_record_reader_open("missing", &reader), STW_NOT_FOUND, "missing");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_error(stw_record_reader_open("pipe", &reader), STW_INVALID_ARGUMENT, "regular file");
    write_text("data.csv", "label,pixel\n1,2\n");
    assert_ok(stw_record_reader_open("data.csv", &reader));
    assert_error(stw_record_reader_next(reader, &record), STW_DATA_LOSS, "is this a TFRecord");
    clean_up();
}

RUN_TESTS(CASE(every_cut_is_a_torn_tail), CASE(every_flipped_bit_is_damage),
          CASE(zeros_are_a_torn_tail_only_up_to_the_end), CASE(a_reader_follows_a_growing_file),
          CASE(records_are_read_again_by_offset), CASE(huge_lengths_are_refused),
          CASE(other_files_are_refused_clearly))
