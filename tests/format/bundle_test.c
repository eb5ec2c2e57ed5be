#include "format/bundle.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "format/crc32c.h"
#include "format/table.h"
#include "support/test.h"

#define DATA ".data-00000-of-00001"

static const float weights[] = {1, 2, 3, 4, 5, 6};
static const stw_bytes words[] = {{"one", 3}, {"", 0}, {"a\0b", 3}};

static stw_status *add(stw_bundle_writer *writer, const char *name, stw_dtype dtype, int64_t count,
                       const void *data) {
    stw_tensor *tensor;
    assert_ok(stw_tensor_wrap(dtype, 1, &count, (void *)data, NULL, NULL, &tensor));
    stw_status *status = stw_bundle_writer_add(writer, name, tensor);
    stw_tensor_destroy(tensor);
    return status;
}

static stw_status *save(const char *prefix, const float *values) {
    stw_bundle_writer *writer;
    STW_TRY(stw_bundle_writer_create(prefix, &writer));
    stw_status *status = add(writer, "words", STW_STRING, 3, words);
    if (!status) status = add(writer, "weights", STW_FLOAT32, 6, values);
    if (!status) status = add(writer, "empty", STW_INT8, 0, NULL);
    return stw_bundle_writer_finish(writer, status);
}

static stw_bundle *open_bundle(const char *prefix) {
    stw_bundle *bundle;
    assert_ok(stw_bundle_open(prefix, &bundle));
    return bundle;
}

/* Returns an error from reading, and fails the test on a wrong value. */
static stw_status *check_values(const stw_bundle *bundle) {
    float values[6];
    STW_TRY(stw_bundle_read_into(bundle, "weights", values, sizeof values));
    assert_memory_equal(values, weights, sizeof values);
    STW_TRY(stw_bundle_read_into(bundle, "empty", NULL, 0));

    stw_tensor *tensor;
    STW_TRY(stw_bundle_read(bundle, "words", &tensor));
    assert_int_equal(stw_tensor_count(tensor), 3);
    const stw_bytes *strings = stw_tensor_data(tensor);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(strings[i].size, words[i].size);
        assert_memory_equal(strings[i].data, words[i].data, words[i].size);
    }
    stw_tensor_destroy(tensor);
    return stw_bundle_verify(bundle, NULL);
}

static stw_status *load(const char *prefix) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    stw_status *status = check_values(bundle);
    stw_bundle_close(bundle);
    return status;
}

static void overwrite(const char *path, const void *data, size_t size) {
    assert_ok(stw_fs_remove(path));
    assert_ok(stw_fs_write(path, data, size));
}

TEST(crc32c_gives_the_standard_check_value_in_any_pieces) {
    assert_int_equal(stw_crc32c(0, "123456789", 9), 0xe3069283);
    assert_int_equal(stw_crc32c(stw_crc32c(0, "1234", 4), "56789", 5), 0xe3069283);
}

TEST(entries_are_in_order_and_outlive_their_files) {
    assert_ok(save("a[*]%s?", weights));
    stw_bundle *bundle = open_bundle("a[*]%s?");
    assert_ok(stw_fs_remove("a[*]%s?.index"));
    assert_ok(stw_fs_remove("a[*]%s?" DATA));
    assert_string_equal(stw_bundle_entry(bundle, 0)->name, "empty");
    assert_ptr_equal(stw_bundle_entry(bundle, 2), stw_bundle_find(bundle, "words"));
    assert_null(stw_bundle_entry(bundle, 3));
    assert_null(stw_bundle_find(bundle, ""));
    assert_ok(check_values(bundle));
    stw_bundle_close(bundle);
}

TEST(a_bundle_may_be_empty) {
    stw_bundle_writer *writer;
    assert_ok(stw_bundle_writer_create("a", &writer));
    assert_ok(stw_bundle_writer_finish(writer, NULL));
    stw_bundle *bundle = open_bundle("a");
    assert_null(stw_bundle_entry(bundle, 0));
    assert_null(stw_bundle_find(bundle, "x"));
    stw_bundle_close(bundle);
}

TEST(wrong_requests_say_what_is_wrong) {
    assert_ok(save("a", weights));
    stw_bundle *bundle = open_bundle("a");
    char room[48];
    assert_error(stw_bundle_verify(bundle, "x"), STW_NOT_FOUND, "no tensor 'x'");
    assert_error(stw_bundle_read_into(bundle, "weights", room, 8), STW_INVALID_ARGUMENT, "[6]");
    assert_error(stw_bundle_read_into(bundle, "words", room, 48), STW_INVALID_ARGUMENT, "strings");
    stw_bundle_close(bundle);

    assert_error(load("b"), STW_NOT_FOUND, "b.index");
    assert_error(load("a.index"), STW_NOT_FOUND, "without its '.index'");
    assert_error(save("a", weights), STW_ALREADY_EXISTS, "a.index");
    assert_ok(load("a"));
    assert_ok(stw_fs_remove("a" DATA));
    assert_error(load("a"), STW_NOT_FOUND, DATA);
}

TEST(a_failed_call_sticks_and_leaves_no_files) {
    stw_bundle_writer *writer;
    assert_ok(stw_bundle_writer_create("a", &writer));
    assert_ok(add(writer, "x", STW_FLOAT32, 6, weights));
    assert_error(add(writer, "x", STW_FLOAT32, 6, weights), STW_INVALID_ARGUMENT, "already has");
    assert_error(stw_bundle_writer_finish(writer, NULL), STW_INVALID_ARGUMENT, "already has");
    assert_string_equal(files_in("."), "");
}

TEST(every_cut_and_every_flipped_bit_is_data_loss_or_harmless) {
    assert_ok(save("a", weights));
    const char *paths[] = {"a.index", "a" DATA};
    for (size_t i = 0; i < STW_COUNT(paths); i++) {
        stw_buffer good = {0};
        assert_ok(stw_fs_read(paths[i], SIZE_MAX, &good));
        for (size_t size = 0; size < good.count; size++) {
            overwrite(paths[i], good.items, size);
            assert_error(load("a"), STW_DATA_LOSS, paths[i]);
        }
        for (size_t bit = 0; bit < 8 * good.count; bit++) {
            good.items[bit / 8] ^= (uint8_t)(1 << bit % 8);
            overwrite(paths[i], good.items, good.count);
            good.items[bit / 8] ^= (uint8_t)(1 << bit % 8);
            stw_status *status = load("a");
            if (status || i == 1) assert_error(status, STW_DATA_LOSS, paths[i]);
        }
        overwrite(paths[i], good.items, good.count);
        stw_buffer_free(&good);
    }
}

static int calls_until_fault;

static bool fault(void) {
    errno = EIO;
    return calls_until_fault-- == 0;
}

static int faulty_open(const char *path, int flags) {
    return fault() ? -1 : stw_system_fs.open(path, flags);
}

static ssize_t faulty_pread(int fd, void *data, size_t size, off_t offset) {
    return fault() ? -1 : pread(fd, data, size, offset);
}

static ssize_t faulty_write(int fd, const void *data, size_t size) {
    return fault() ? -1 : write(fd, data, size);
}

static int faulty_fstat(int fd, struct stat *out) {
    return fault() ? -1 : fstat(fd, out);
}

TEST(an_io_error_at_any_call_keeps_its_code) {
    static stw_fs faulty;
    faulty = stw_system_fs;
    faulty.open = faulty_open;
    faulty.pread = faulty_pread;
    faulty.write = faulty_write;
    faulty.fstat = faulty_fstat;
    stw_fs_replace(&faulty);

    stw_status *status;
    for (int call = 0; calls_until_fault = call, (status = save("a", weights)); call++) {
        assert_error(status, STW_UNKNOWN, strerror(EIO));
        assert_string_equal(files_in("."), "");
    }
    assert_int_equal(calls_until_fault, 0);
    for (int call = 0; calls_until_fault = call, (status = load("a")); call++)
        assert_error(status, STW_UNKNOWN, strerror(EIO));
    assert_int_equal(calls_until_fault, 0);
}

static bool equal(const char *first, const char *second) {
    stw_bundle *a = open_bundle(first);
    stw_bundle *b = open_bundle(second);
    bool same;
    assert_ok(stw_bundle_equal(a, b, &same));
    stw_bundle_close(a);
    stw_bundle_close(b);
    return same;
}

TEST(a_note_travels_in_the_index_and_does_not_count_for_equality) {
    assert_ok(save("a", weights));
    assert_ok(save("other", (float[]){1, 2, 3, 4, 5, 7}));
    stw_bundle *bundle = open_bundle("a");
    assert_int_equal(stw_bundle_note(bundle).size, 0);
    assert_error(stw_bundle_write_index(bundle, (stw_bytes){"", STW_BUNDLE_NOTE_LIMIT + 1}, "b"),
                 STW_INVALID_ARGUMENT, "limit");
    assert_ok(stw_bundle_write_index(bundle, (stw_bytes){"a\0b", 3}, "b.index"));
    stw_bundle_close(bundle);

    assert_ok(stw_fs_duplicate("a" DATA, "b" DATA));
    bundle = open_bundle("b");
    assert_int_equal(stw_bundle_note(bundle).size, 3);
    assert_memory_equal(stw_bundle_note(bundle).data, "a\0b", 3);
    stw_bundle_close(bundle);
    assert_true(equal("a", "b"));
    assert_false(equal("a", "other"));
}

TEST(nan_is_found_only_where_it_is) {
    assert_ok(save("a", (float[]){1, 2, 3, 4, 5, NAN}));
    assert_ok(save("b", (float[]){1, 2, 3, 4, 5, INFINITY}));
    stw_bundle *a = open_bundle("a");
    stw_bundle *b = open_bundle("b");
    bool found;
    assert_ok(stw_bundle_has_nan(a, "weights", &found));
    assert_true(found);
    assert_ok(stw_bundle_has_nan(a, "words", &found));
    assert_false(found);
    assert_ok(stw_bundle_has_nan(b, "weights", &found));
    assert_false(found);
    stw_bundle_close(a);
    stw_bundle_close(b);
}

TEST(copying_comparing_and_searching_notice_damage) {
    assert_ok(save("good", weights));
    assert_ok(save("bad", weights));
    overwrite("bad" DATA, (char[64]){0}, 64);
    stw_bundle *good = open_bundle("good");
    stw_bundle *bad = open_bundle("bad");
    bool answer;
    assert_error(stw_bundle_equal(good, bad, &answer), STW_DATA_LOSS, "bad" DATA);
    assert_error(stw_bundle_equal(bad, good, &answer), STW_DATA_LOSS, "bad" DATA);
    assert_error(stw_bundle_has_nan(bad, "weights", &answer), STW_DATA_LOSS, "'weights'");

    stw_bundle_writer *writer;
    assert_ok(stw_bundle_writer_create("copy", &writer));
    assert_error(stw_bundle_writer_finish(writer, stw_bundle_writer_copy(writer, bad, "weights")),
                 STW_DATA_LOSS, "'weights'");
    assert_false(file_exists("copy" DATA));
    stw_bundle_close(good);
    stw_bundle_close(bad);
}

TEST(a_row_with_the_field_number_zero_is_damage) {
    stw_table_writer *table;
    assert_ok(stw_table_writer_create("zero.index", &table));
    /* A header whose version message holds field 0, padded to two bytes. */
    assert_ok(
        stw_table_writer_add(table, (stw_bytes){"", 0}, (stw_bytes){"\x1a\x03\x80\x00\x01", 5}));
    assert_ok(stw_table_writer_finish(table, NULL));
    stw_bundle *bundle;
    assert_error(stw_bundle_open("zero", &bundle), STW_DATA_LOSS, "cannot be decoded");
}

RUN_TESTS(CASE(crc32c_gives_the_standard_check_value_in_any_pieces),
          CASE(entries_are_in_order_and_outlive_their_files), CASE(a_bundle_may_be_empty),
          CASE(a_row_with_the_field_number_zero_is_damage), CASE(wrong_requests_say_what_is_wrong),
          CASE(a_failed_call_sticks_and_leaves_no_files),
          CASE(every_cut_and_every_flipped_bit_is_data_loss_or_harmless),
          CASE(an_io_error_at_any_call_keeps_its_code),
          CASE(a_note_travels_in_the_index_and_does_not_count_for_equality),
          CASE(nan_is_found_only_where_it_is), CASE(copying_comparing_and_searching_notice_damage))
