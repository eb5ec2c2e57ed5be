#include "format/state_file.h"

#include <stdlib.h>
#include <string.h>

#include "support/test.h"

#define LATEST "model_checkpoint_path: "
#define ALL "all_model_checkpoint_paths: "

static void assert_paths(const char *state, const char *expected) {
    stw_names paths = {0};
    char *joined;
    assert_ok(stw_state_file_parse(state, strlen(state), &paths));
    assert_ok(stw_names_join(&paths, &joined));
    assert_string_equal(joined, expected);
    free(joined);
    stw_names_free(&paths);
}

static void assert_refused(const char *state, stw_code code, const char *cause) {
    stw_names paths = {0};
    assert_error(stw_state_file_parse(state, strlen(state), &paths), code, cause);
    assert_int_equal(paths.count, 0);
}

TEST(paths_come_once_each_with_the_latest_last) {
    assert_paths(LATEST "'b'\n" ALL "'a'\n" ALL "'b'\n" ALL "'c'\n" ALL "'a'\n", "c, a, b");
    assert_paths(LATEST "'a'", "a");
    assert_paths(LATEST "'a'" LATEST "'b'" ALL "''", "b");
}

TEST(what_a_person_may_type_is_read) {
    assert_paths("\xef\xbb\xbf# mine\r\n" LATEST "\"a#b\" # best\r\n\r\n", "a#b");
    assert_paths("model_checkpoint_path\t:\n'a' \"b\";" ALL "['x', 'y'], " ALL "[]", "x, y, ab");
    assert_paths(LATEST "'\\303\\251\\xc3\\xa9\\u00e9é\\u65e5\\U0001F600'", "éééé日😀");
    assert_paths(LATEST "'\\'\\\"\\\\\\t\\1011'", "'\"\\\tA1");
    assert_paths(LATEST "'C:\\models'", "C:\\models");
}

TEST(garbled_text_is_data_loss_and_names_the_line) {
    assert_refused(ALL "'a'\n" LATEST "'b", STW_DATA_LOSS, "line 2");
    assert_refused(LATEST "'a\\", STW_DATA_LOSS, "closing quote");
    assert_refused(LATEST "model.ckpt-5", STW_DATA_LOSS, "in quotes");
    assert_refused(LATEST "'a'\nall_model_check", STW_DATA_LOSS, "a field");
    assert_refused(LATEST "'a\\0b'", STW_DATA_LOSS, "escape");
    assert_refused(LATEST "'\\777'", STW_DATA_LOSS, "escape");
    assert_refused(LATEST "'\\ud800'", STW_DATA_LOSS, "Unicode");
    assert_refused(ALL "['a' " LATEST "'b'", STW_DATA_LOSS, "bracket");
    assert_refused(LATEST "'a' last_preserved_timestamp:", STW_DATA_LOSS, "number");

    stw_names paths = {0};
    const char zeros[64] = LATEST "'a'\n";
    assert_error(stw_state_file_parse(zeros, sizeof zeros, &paths), STW_DATA_LOSS, "zero byte");
}

TEST(a_state_without_a_latest_path_is_invalid) {
    assert_refused("", STW_INVALID_ARGUMENT, "Invalid checkpoint state");
    assert_refused(LATEST "''" ALL "'a'", STW_INVALID_ARGUMENT, "Invalid checkpoint state");
}

TEST(every_byte_survives_writing_and_reading) {
    char name[256] = {0};
    for (int i = 1; i < 256; i++) name[i - 1] = (char)i;
    stw_buffer written = {0};
    assert_ok(stw_state_file_format(&(stw_names){(char *[]){"old", name}, 2, 2}, &written));
    assert_ok(stw_buffer_append(&written, "", 1));
    assert_paths((const char *)written.items, text("old, %s", name));
    stw_buffer_free(&written);
}

RUN_TESTS(CASE(paths_come_once_each_with_the_latest_last), CASE(what_a_person_may_type_is_read),
          CASE(garbled_text_is_data_loss_and_names_the_line),
          CASE(a_state_without_a_latest_path_is_invalid),
          CASE(every_byte_survives_writing_and_reading))
