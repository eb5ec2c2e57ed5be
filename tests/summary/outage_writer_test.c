/* The writers of a supervised run, on a disk that fails. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/thread.h"
#include "summary/event_logs.h"
#include "summary/outage.h"
#include "support/disk.h"
#include "support/events.h"
#include "support/test.h"
#include "support/test_clock.h"

#define WAITS "its events wait in memory"
#define WORKS "again, after"

static stw_event_logs logs;
static stw_event_writer *writer;
static int steps;

static void open_in(const char *directory) {
    logs = (stw_event_logs)STW_EVENT_LOGS_INIT;
    steps = 0;
    assert_ok(stw_event_logs_open(&logs, directory, &writer));
}

static void add(int count) {
    for (int i = 0; i < count; i++) assert_ok(stw_event_writer_scalar(writer, "c", 0, ++steps));
}

static void add_and_sync(int count) {
    add(count);
    assert_ok(stw_event_logs_sync(&logs));
}

/* How many points the curve has. They must be those of the first steps, once each and in order. */
static int points_in(const char *directory) {
    stw_curves *curves;
    assert_ok(stw_curves_read(directory, &curves));
    assert_null(stw_curves_damage(curves));
    const stw_curve *curve = stw_curves_find(curves, "c");
    size_t count = curve ? curve->count : 0;
    for (size_t i = 0; i < count; i++) assert_int_equal(curve->points[i].step, i + 1);
    stw_curves_destroy(curves);
    return (int)count;
}

/* ---- A file system that fails on demand ---- */

static atomic_long room;
static atomic_int calls, failing_syncs;
static atomic_bool is_read_only, refuses_renames, is_stalled;

static int faulty_open(const char *path, int flags) {
    calls++;
    while (is_stalled) stw_system_clock.sleep(0.0005);
    return is_read_only && flags & O_CREAT ? (errno = EROFS, -1) : stw_system_fs.open(path, flags);
}

static int faulty_mkdir(const char *path, mode_t mode) {
    return is_read_only ? (errno = EROFS, -1) : mkdir(path, mode);
}

static int faulty_rename(const char *from, const char *to) {
    return refuses_renames ? (errno = EIO, -1) : stw_system_fs.rename(from, to);
}

static int counted_stat(const char *path, struct stat *out) {
    calls++;
    return stat(path, out);
}

static ssize_t faulty_write(int fd, const void *data, size_t size) {
    long left = room;
    if (left <= 0) return errno = ENOSPC, -1;
    if ((long)size > left) size = (size_t)left;
    room -= (long)size;
    return write(fd, data, size);
}

static int faulty_fsync(int fd) {
    (void)fd;
    if (failing_syncs == 0) return 0;
    failing_syncs--;
    return errno = EIO, -1;
}

static void use_faulty_fs(void) {
    static stw_fs table;
    table = stw_system_fs;
    table.open = faulty_open;
    table.mkdir = faulty_mkdir;
    table.rename = faulty_rename;
    table.stat = counted_stat;
    table.write = faulty_write;
    table.fsync = faulty_fsync;
    room = INT32_MAX;
    failing_syncs = 0;
    is_read_only = refuses_renames = is_stalled = false;
    stw_fs_replace(&table);
    test_clock_start();
}

static void start(void) {
    use_faulty_fs();
    open_in("run");
    add_and_sync(1);
}

static void wait_for_flusher_to_log(const char *part) {
    assert_eventually((test_clock_advance(2), logged(part) > 0));
}

/* ---- Outages ---- */

TEST(a_disk_that_fills_at_any_byte_loses_no_point) {
    use_faulty_fs();
    for (long bytes = 0; bytes < 200; bytes++) {
        const char *directory = text("%ld", bytes);
        open_in(directory);
        room = bytes;
        add_and_sync(4);
        add_and_sync(1);
        room = INT32_MAX;
        assert_ok(stw_event_logs_close(&logs));
        assert_int_equal(points_in(directory), 5);
    }
    assert_int_equal(logged(WAITS), 200);
    assert_int_equal(logged(WORKS), 200);
}

TEST(a_long_outage_is_warned_of_once_and_leaves_no_files) {
    start();
    room = 0;
    add(1);
    wait_for_flusher_to_log(WAITS);
    for (int i = 0; i < 20; i++) {
        room = i % 2 ? 0 : 50; /* for a file's first record, and no event */
        add_and_sync(1);
    }
    assert_error(stw_event_writer_scalar(writer, "", 0, 0), STW_INVALID_ARGUMENT, "empty");
    assert_string_equal(event_tags_in("run"), "version c@1");
    room = INT32_MAX;
    wait_for_flusher_to_log(WORKS);
    assert_int_equal(points_in("run"), steps);
    assert_null(event_file("run", 2));
    assert_int_equal(logged(WAITS), 1);
    assert_ok(stw_event_logs_close(&logs));
}

TEST(adding_and_flushing_leave_the_disk_alone_between_retries) {
    start();
    room = 0;
    add_and_sync(1);
    int before = calls;
    add(30000);
    assert_ok(stw_event_writer_flush(writer));
    assert_int_equal(calls, before);
    assert_ok(stw_event_logs_close(&logs));
    assert_int_equal(logged("last events may be lost"), 1);
    assert_string_equal(event_tags_in("run"), "version c@1");
}

TEST(events_past_the_bound_are_dropped_without_waiting_but_a_restart_is_kept) {
    enum { SIZE = 1 << 20, KEPT = STW_OUTAGE_BYTES / SIZE };
    static const char graph[SIZE];
    start();
    room = 0;
    add_and_sync(1);
    is_stalled = true;
    test_clock_advance(2);
    for (int i = 0; i < KEPT + 3; i++) assert_ok(stw_event_writer_graph(writer, graph, SIZE, 0));
    add(2);
    assert_ok(stw_event_logs_restart(&logs, 3));
    assert_int_equal(logged("later ones are dropped"), 1);
    room = INT32_MAX;
    is_stalled = false;
    add_and_sync(0);
    add(1);
    assert_ok(stw_event_logs_close(&logs));
    const char *expected = "version c@1 | version c@2";
    for (int i = 0; i < KEPT; i++) expected = text("%s graph", expected);
    assert_string_equal(event_tags_in("run"), text("%s START@3 c@5", expected));
}

TEST(a_disk_may_be_read_only_from_the_start) {
    use_faulty_fs();
    is_read_only = true;
    open_in("run/eval");
    stw_event_writer *same;
    assert_ok(stw_event_logs_open(&logs, "run/eval", &same));
    assert_ptr_equal(same, writer);
    add_and_sync(2);
    assert_int_equal(logged("Read-only file system"), 1);
    is_read_only = false;
    assert_ok(stw_event_logs_close(&logs));
    assert_string_equal(event_tags_in("run/eval"), "version c@1 c@2");
}

TEST(a_path_that_can_be_no_directory_is_still_refused) {
    open_in("run");
    write_text("file", "");
    assert_error(stw_event_logs_open(&logs, "file", &writer), STW_FAILED_PRECONDITION, "directory");
    assert_error(stw_event_logs_open(&logs, "gs://b/run", &writer), STW_INVALID_ARGUMENT, "URL");
    assert_ok(stw_event_logs_close(&logs));
}

TEST(what_a_failed_sync_lost_is_written_again) {
    start();
    const char *path = event_file("run", 0);
    struct stat synced;
    assert_ok(stw_fs_stat(path, &synced));
    add(2);
    assert_ok(stw_event_writer_flush(writer));
    assert_int_equal(truncate(path, synced.st_size), 0);
    failing_syncs = INT32_MAX;
    for (int i = 0; i < 5; i++) add_and_sync(i == 4);
    failing_syncs = 0;
    assert_ok(stw_event_logs_close(&logs));
    assert_string_equal(event_tags_in("run"), "version c@1 c@2 c@3 | version c@4");
    assert_null(strstr(files_in("run"), "partial"));
    assert_int_equal(logged(WAITS), 1);
}

TEST(a_file_that_cannot_be_rewritten_does_not_hold_up_later_events) {
    start();
    refuses_renames = true;
    failing_syncs = 1;
    for (int i = 0; i < 3; i++) add_and_sync(1);
    assert_string_equal(event_tags_in("run"), "version c@1 c@2 | version c@3 c@4");
    assert_null(strstr(files_in("run"), "partial"));
    assert_int_equal(logged("may be lost"), 1);
    assert_ok(stw_event_logs_close(&logs));
}

TEST(the_programs_writer_returns_errors_only_outside_a_run) {
    use_faulty_fs();
    logs = (stw_event_logs)STW_EVENT_LOGS_INIT;
    steps = 0;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    assert_ok(stw_event_logs_include(&logs, writer));
    room = 0;
    add_and_sync(2);
    room = INT32_MAX;
    assert_ok(stw_event_logs_close(&logs));
    assert_int_equal(points_in("run"), 2);
    room = 0;
    add(1);
    assert_error(stw_event_writer_finish(writer), STW_RESOURCE_EXHAUSTED, "No space left");
}

static atomic_bool has_added_all;

static void *add_many(void *unused) {
    (void)unused;
    stw_status *status = NULL;
    while (!status && steps < 100000) status = stw_event_writer_scalar(writer, "c", 0, ++steps);
    has_added_all = true;
    return status;
}

TEST(outages_under_a_busy_thread_lose_no_point) {
    start();
    pthread_t adder;
    has_added_all = false;
    assert_ok(stw_thread_spawn(add_many, NULL, &adder));
    for (int round = 0; !has_added_all && round < 60; round++) {
        room = round % 3 == 0 ? round * 97 : INT32_MAX;
        failing_syncs = round % 3 == 1;
        assert_ok(stw_event_logs_sync(&logs));
    }
    room = INT32_MAX;
    failing_syncs = 0;
    void *status;
    assert_int_equal(pthread_join(adder, &status), 0);
    assert_ok(status);
    assert_ok(stw_event_logs_close(&logs));
    assert_int_equal(points_in("run"), steps);
}

/* ---- Each call in turn, on the simulated disk ---- */

static bool has_promised_points(void *unused, disk *left) {
    (void)unused;
    disk_mount(left, (disk_faults){0}, NULL);
    if (left->promise > 0) assert_true(points_in("/run") >= left->promise);
    return true;
}

/* Returns false if the run ended before the failing call. */
static bool survives(disk_faults faults) {
    disk scene = disk_empty();
    disk_history history = {0};
    disk_mount(&scene, faults, &history);
    open_in("/run");
    for (int i = 0; i < 3; i++) {
        add_and_sync(2);
        if (!faults.keeps_failing) disk_promise(steps);
    }
    bool was_reached = disk_calls() >= faults.failing_call;
    if (faults.keeps_failing) disk_mount(&scene, (disk_faults){0}, &history);
    add(1);
    assert_ok(stw_event_logs_close(&logs));
    was_reached |= !faults.keeps_failing && disk_calls() >= faults.failing_call;
    disk_mount(&scene, (disk_faults){0}, &history);
    disk_promise(steps);
    for (size_t i = 0; i < history.count; i++)
        assert_true(disk_each_power_cut(&history.items[i], 3, has_promised_points, NULL));
    free(history.items);
    disk_free_all();
    return was_reached;
}

TEST(each_call_may_fail_once_or_for_a_while) {
    test_clock_start();
    for (int lasts = 0; lasts <= 1; lasts++) {
        int call = 1;
        while (survives((disk_faults){call, lasts, .error = EIO})) call++;
        assert_true(call > 15);
    }
}

/* ---- Deleted files ---- */

TEST(a_deleted_file_is_noticed_at_a_sync_and_by_the_flusher) {
    start();
    assert_ok(stw_fs_remove(event_file("run", 0)));
    add_and_sync(1);
    assert_int_equal(logged("was deleted"), 1);
    assert_string_equal(event_tags_in("run"), "version c@2");
    assert_ok(stw_fs_remove(event_file("run", 0)));
    assert_eventually((test_clock_advance(2), logged("was deleted") == 2));
    add(1);
    assert_ok(stw_event_logs_close(&logs));
    assert_string_equal(event_tags_in("run"), "version c@3");
}

TEST(a_deleted_directory_comes_back_only_inside_a_run_that_has_its_marker) {
    start();
    assert_ok(stw_fs_remove_tree("run"));
    add_and_sync(1);
    assert_false(file_exists("run"));
    write_text("marker", "");
    assert_ok(stw_event_logs_set_marker(&logs, "marker"));
    assert_ok(stw_event_logs_close(&logs));
    assert_string_equal(event_tags_in("run"), "version c@2");
}

TEST(without_its_marker_a_run_writes_nothing_and_says_nothing) {
    start();
    stw_event_writer *handed_over, *later;
    assert_ok(stw_event_logs_create(&logs, "run", &handed_over));
    write_text("run/marker", "");
    assert_ok(stw_event_logs_set_marker(&logs, "run/marker"));
    add_and_sync(1);
    assert_int_equal(points_in("run"), 2);

    assert_ok(stw_fs_remove_tree("run"));
    assert_ok(stw_event_logs_open(&logs, "run/eval", &later));
    add(50000);
    assert_ok(stw_event_logs_restart(&logs, 1));
    add_and_sync(1);
    assert_false(file_exists("run"));
    assert_ok(stw_fs_make_directory("run"));
    assert_ok(stw_event_logs_restart(&logs, 1));
    assert_ok(stw_event_logs_close(&logs));
    assert_ok(stw_event_writer_finish(handed_over));
    assert_string_equal(files_in("run"), "");
    assert_int_equal(logged(""), 0);
}

TEST(a_run_that_was_taken_over_leaves_its_file_as_it_is) {
    start();
    assert_ok(stw_event_logs_set_marker(&logs, "run/gone"));
    add(1);
    assert_ok(stw_event_logs_close(&logs));
    assert_string_equal(event_tags_in("run"), "version c@1");
}

RUN_TESTS(CASE(a_disk_that_fills_at_any_byte_loses_no_point),
          CASE(a_long_outage_is_warned_of_once_and_leaves_no_files),
          CASE(adding_and_flushing_leave_the_disk_alone_between_retries),
          CASE(events_past_the_bound_are_dropped_without_waiting_but_a_restart_is_kept),
          CASE(a_disk_may_be_read_only_from_the_start),
          CASE(a_path_that_can_be_no_directory_is_still_refused),
          CASE(what_a_failed_sync_lost_is_written_again),
          CASE(a_file_that_cannot_be_rewritten_does_not_hold_up_later_events),
          CASE(the_programs_writer_returns_errors_only_outside_a_run),
          CASE(outages_under_a_busy_thread_lose_no_point),
          CASE(each_call_may_fail_once_or_for_a_while),
          CASE(a_deleted_file_is_noticed_at_a_sync_and_by_the_flusher),
          CASE(a_deleted_directory_comes_back_only_inside_a_run_that_has_its_marker),
          CASE(without_its_marker_a_run_writes_nothing_and_says_nothing),
          CASE(a_run_that_was_taken_over_leaves_its_file_as_it_is))
