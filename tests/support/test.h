/* What every C test includes. */
#ifndef STW_TEST_H
#define STW_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"

/* Tells the static analyser that a failed assertion does not return. */
#ifdef __clang_analyzer__
#include <stdlib.h>
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true(pointer)
#endif

/* Each test runs in an empty current directory of its own, with the system's clock and files, and
 * with the log captured. */
#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, test_set_up, test_tear_down)

/* Defines main(). A first argument such as "*nan*" picks tests by name. */
#define RUN_TESTS(...)                                                                             \
    int main(int argc, char **argv) {                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        if (argc > 1) cmocka_set_test_filter(argv[1]);                                             \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0;                                     \
    }

/* These take the status. */
#define assert_ok(status) assert_true(test_status_is((status), STW_OK, ""))
#define assert_error(status, code, text) assert_true(test_status_is((status), (code), (text)))

#define assert_contains(text, part) assert_true(test_text_contains((text), (part)))

/* Waits for another thread to make `condition` true, and fails after 30 s of real time. */
#define assert_eventually(condition)                                                               \
    for (double give_up = 0; !(condition);) assert_true(test_keep_waiting(&give_up))

/* How many logged messages contain `part`. Set STEWARD_TEST_LOG=1 to see them all. */
size_t logged(const char *part);

/* A path under the folder that the scripts of tests/fixtures write to, until the test ends. */
const char *fixture(const char *path);

/* Formats a text that lasts until the test ends. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));

bool file_exists(const char *path);

/* Whether a save is under way in the run directory, or was when its run was killed. */
bool is_staging(const char *directory);

/* The directory's entries as "a, b, c" in order, until the test ends. */
const char *files_in(const char *directory);

/* The file's contents, until the test ends. */
const char *read_text(const char *path);
void write_text(const char *path, const char *contents);

int test_set_up(void **state);
int test_tear_down(void **state);
bool test_status_is(stw_status *status, stw_code code, const char *part);
bool test_text_contains(const char *whole, const char *part);
bool test_keep_waiting(double *give_up);

#endif
