/* The kernel finds a rename's directories first, and may then keep it waiting. So one rename of an
 * old launch can land after a new launch has removed its marker. */
#include <errno.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "checkpoint/catalog.h"
#include "checkpoint/files.h"
#include "checkpoint/run_directory.h"
#include "support/test.h"

static stw_status *save(stw_run_directory *directory, int64_t step) {
    stw_state_entry entry = {{"w", STW_INT64, 0, NULL}, sizeof step, .data = &step};
    const stw_capture capture = {.entries = {.items = &entry, .count = 1, .capacity = 1}};
    const stw_save save = {&capture,
                           .name = text("c-%d", (int)step),
                           .step = step,
                           .metric_value = NAN,
                           .state_file = STW_STATE_FILE,
                           .retention.keep = 2};
    return stw_run_directory_save(directory, &save);
}

static const char *resolve(const char *path) {
    char *parent = realpath(dirname((char *)text("%s", path)), NULL);
    assert_non_null(parent);
    const char *resolved = text("%s/%s", parent, stw_path_base(path));
    free(parent);
    return resolved;
}

static int renames_left, calls_left;
static const char *late_from, *late_to;
static int late_result;
static stw_run_directory *successor;

static void land(void) {
    late_result = rename(late_from, late_to);
    late_from = NULL;
}

static void before_call(void) {
    if (late_from && calls_left-- == 0) land();
}

static int open_in_turn(const char *path, int flags) {
    before_call();
    return stw_system_fs.open(path, flags);
}

static int unlink_in_turn(const char *path) {
    before_call();
    return stw_system_fs.unlink(path);
}

static int rename_late(const char *from, const char *to) {
    if (renames_left-- != 0) return stw_system_fs.rename(from, to);
    assert_int_equal(unlink("run/" STW_LOCK_FILE), 0);
    late_from = resolve(from);
    late_to = resolve(to);
    assert_ok(stw_run_directory_open("run", &successor));
    if (late_from) land();
    errno = ENOENT;
    return late_result;
}

/* It has the two checkpoints that it lists, and no other. */
static void check_directory(void) {
    stw_names listed = {0};
    assert_ok(stw_state_file_read("run", STW_STATE_FILE, &listed));
    const char *wanted = "";
    for (size_t i = 0; i < listed.count; i++)
        wanted =
            text("%s%s.data-00000-of-00001, %s.index, ", wanted, listed.items[i], listed.items[i]);
    assert_int_equal(listed.count, 2);
    stw_names_free(&listed);
    assert_string_equal(files_in("run"), text("%scheckpoint", wanted));
}

/* Rename number `which` of a save lands after so many `calls` of the new launch. */
static void contend(int which, int calls) {
    static stw_fs slow;
    slow = stw_system_fs;
    slow.open = open_in_turn;
    slow.unlink = unlink_in_turn;
    slow.rename = rename_late;

    stw_run_directory *old;
    assert_ok(stw_fs_make_directory("run"));
    assert_ok(stw_run_directory_open("run", &old));
    assert_ok(save(old, 1));
    assert_ok(save(old, 2));
    renames_left = which;
    calls_left = calls;
    stw_fs_replace(&slow);
    assert_error(save(old, 3), STW_FAILED_PRECONDITION, "another launch has taken");
    stw_fs_replace(&stw_system_fs);
    stw_run_directory_close(old);
    stw_run_directory_close(successor);
    check_directory();
    assert_ok(stw_fs_remove_tree("run"));
}

TEST(a_rename_that_outlasts_a_takeover_leaves_the_directory_whole) {
    enum { RENAMES = 4 }; /* the plan, the data, the index and the state file */
    for (int which = RENAMES; which-- > 0;) {
        int calls = 0;
        do contend(which, calls++);
        while (calls_left < 0);
    }
}

RUN_TESTS(CASE(a_rename_that_outlasts_a_takeover_leaves_the_directory_whole))
