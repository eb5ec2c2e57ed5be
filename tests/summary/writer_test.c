#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/thread.h"
#include "support/events.h"
#include "support/test.h"
#include "support/test_clock.h"

static stw_event_writer *writer_with(double flush_secs, const char *suffix) {
    stw_event_writer_options options = STW_EVENT_WRITER_OPTIONS_INIT;
    options.flush_secs = flush_secs;
    options.filename_suffix = suffix;
    stw_event_writer *writer;
    assert_ok(stw_event_writer_create("run", &options, &writer));
    return writer;
}

static stw_event_writer *idle_writer(void) {
    return writer_with(STW_FOREVER, NULL);
}

static void add(stw_event_writer *writer, int64_t step) {
    assert_ok(stw_event_writer_scalar(writer, "c", (double)step, step));
}

static void start_at(stw_event_writer *writer, int64_t step) {
    assert_ok(stw_event_writer_session_log(writer, STW_SESSION_START, NULL, step));
}

/* A letter for each summary value of a file: M with metadata, - without. */
static const char *metadata_in(size_t file) {
    const char *marks = "";
    stw_event_reader *reader;
    assert_ok(stw_event_reader_open(event_file("run", file), &reader));
    const stw_event *event;
    do {
        assert_ok(stw_event_reader_next(reader, &event));
        for (size_t i = 0; event && i < event->value_count; i++)
            marks = text("%s%c", marks, event->values[i].has_metadata ? 'M' : '-');
    } while (event);
    stw_event_reader_destroy(reader);
    return marks;
}

/* ---- A file system that fails or stalls on demand ---- */

static atomic_long bytes_left;
static atomic_bool failing_syncs, stalling_syncs, stalling_writes, stalled;
static atomic_int file_syncs, directory_syncs;

static void stall_while(const atomic_bool *flag) {
    for (; *flag; stalled = true) stw_system_clock.sleep(0.0005);
}

static ssize_t faulty_write(int fd, const void *data, size_t size) {
    stall_while(&stalling_writes);
    if (bytes_left == 0) return errno = ENOSPC, -1;
    if ((long)size > bytes_left) size = (size_t)bytes_left;
    bytes_left -= (long)size;
    return write(fd, data, size);
}

static int faulty_fsync(int fd) {
    stall_while(&stalling_syncs);
    struct stat about;
    if (failing_syncs || fstat(fd, &about) != 0) return errno = EIO, -1;
    ++*(S_ISDIR(about.st_mode) ? &directory_syncs : &file_syncs);
    return 0;
}

static void use_faulty_fs(void) {
    static stw_fs table;
    table = stw_system_fs;
    table.write = faulty_write;
    table.fsync = faulty_fsync;
    bytes_left = INT32_MAX;
    failing_syncs = stalled = false;
    file_syncs = directory_syncs = 0;
    stw_fs_replace(&table);
}

/* ---- Tests ---- */

TEST(a_reopened_writer_starts_a_new_file) {
    stw_event_writer *writer = idle_writer();
    start_at(writer, 1);
    assert_ok(stw_event_writer_reopen(writer));
    assert_ok(stw_event_writer_close(writer));
    assert_ok(stw_event_writer_close(writer));
    assert_ok(stw_event_writer_reopen(writer));
    start_at(writer, 2);
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(events_in("run"), "version START@1 | version START@2");
}

TEST(events_keep_their_order) {
    stw_event_writer *writer = idle_writer();
    start_at(writer, 1);
    assert_ok(stw_event_writer_scalar(writer, "mee", 10, 10));
    assert_ok(stw_event_writer_scalar(writer, "boo", 20, 20));
    assert_ok(stw_event_writer_graph(writer, "a\0b", 3, 30));
    assert_ok(stw_event_writer_meta_graph(writer, NULL, 0, 0));
    assert_ok(stw_event_writer_run_metadata(writer, "run", "stats", 5, 40));
    assert_error(stw_event_writer_run_metadata(writer, "run", "", 0, 41), STW_INVALID_ARGUMENT,
                 "'run' was already used");
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(
        events_in("run"),
        "version START@1 mee=10@10 boo=20@20 graph@30 meta_graph run_metadata:run@40");
    assert_string_equal(event_payload("run", STW_EVENT_VERSION).data, "brain.Event:2");
    assert_string_equal(event_payload("run", STW_EVENT_RUN_METADATA).data, "stats");
    assert_memory_equal(event_payload("run", STW_EVENT_GRAPH).data, "a\0b", 4);
}

TEST(metadata_is_written_once_a_file_and_a_closed_writer_drops_events) {
    static const char summary[] = "\x0a\x0d\x0a\x01t\x15\0\0\x80\x3f\x4a\x03\x12\x01T";
    stw_event_writer *writer = idle_writer();
    for (int step = 1; step <= 5; step++) {
        if (step == 3) assert_ok(stw_event_writer_close(writer));
        if (step == 5) assert_ok(stw_event_writer_reopen(writer));
        assert_ok(stw_event_writer_summary(writer, summary, sizeof summary - 1, step));
    }
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(events_in("run"), "version t=1@1 t=1@2 | version t=1@5");
    assert_string_equal(metadata_in(0), "M-");
    assert_string_equal(metadata_in(1), "M");
    assert_int_equal(logged("is closed, so events are dropped"), 1);
}

TEST(writers_in_one_second_keep_their_own_files) {
    test_clock_start();
    stw_event_writer *writers[] = {idle_writer(), idle_writer(), idle_writer()};
    for (int i = 0; i < 3; i++) add(writers[2 - i], i);
    for (int i = 0; i < 3; i++) assert_ok(stw_event_writer_finish(writers[i]));
    assert_string_equal(events_in("run"), "version c=0@0 | version c=1@1 | version c=2@2");
}

TEST(a_new_file_sorts_last_whatever_the_clock_or_host) {
    static const char *const earlier[] = {"4000000000.zzz", "5000000000123.zzz.v2", "99.zzz"};
    assert_ok(stw_fs_make_directories("run"));
    for (size_t i = 0; i < STW_COUNT(earlier); i++) {
        write_text(text("run/events.out.tfevents.%s", earlier[i]), "");
        assert_ok(stw_event_writer_finish(writer_with(2, ".ours")));
        assert_contains(event_file("run", 2 * i + 1), ".ours");
    }
}

TEST(an_idle_writer_flushes_in_time) {
    test_clock_start();
    stw_event_writer *writer = writer_with(0.2, NULL);
    add(writer, 1);
    assert_string_equal(events_in("run"), "version");
    test_clock_advance(0.2);
    assert_eventually(strcmp(events_in("run"), "version c=1@1") == 0);
    add(writer, 2);
    test_clock_advance(0.21);
    assert_eventually(strcmp(events_in("run"), "version c=1@1 c=2@2") == 0);
    assert_ok(stw_event_writer_finish(writer));
}

TEST(no_flush_secs_writes_every_event_at_once) {
    test_clock_start();
    stw_event_writer *writer = writer_with(0, NULL);
    add(writer, 1);
    assert_eventually(strcmp(events_in("run"), "version c=1@1") == 0);
    assert_ok(stw_event_writer_finish(writer));
}

TEST(the_file_waits_for_an_event_unless_it_has_a_suffix) {
    stw_event_writer *writer = idle_writer();
    assert_ok(stw_event_writer_sync(writer));
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(files_in("run"), "");
    writer = writer_with(2, ".eval");
    assert_string_equal(events_in("run"), "version");
    assert_ok(stw_event_writer_finish(writer));
}

TEST(a_later_chdir_does_not_move_the_files) {
    stw_event_writer *writer = idle_writer();
    assert_int_equal(chdir("run"), 0);
    add(writer, 1);
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(events_in("."), "version c=1@1");
}

TEST(bad_options_are_refused) {
    stw_event_writer *writer;
    stw_event_writer_options options = STW_EVENT_WRITER_OPTIONS_INIT;
    assert_error(stw_event_writer_create("gs://b/run", NULL, &writer), STW_INVALID_ARGUMENT, "URL");
    assert_error(stw_event_writer_create(NULL, NULL, &writer), STW_INVALID_ARGUMENT, "empty");
    options.filename_suffix = "a/b";
    assert_error(stw_event_writer_create("run", &options, &writer), STW_INVALID_ARGUMENT, "slash");
    options.flush_secs = NAN;
    assert_error(stw_event_writer_create("run", &options, &writer), STW_INVALID_ARGUMENT, "flush");
    assert_null(writer);
    assert_string_equal(files_in("."), "");
}

TEST(tags_that_tensorboard_cannot_parse_are_refused) {
    static const char *const malformed[] = {
        "caf\xe9", "\x80", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\xff"};
    stw_event_writer *writer = idle_writer();
    for (size_t i = 0; i < STW_COUNT(malformed); i++)
        assert_error(stw_event_writer_scalar(writer, malformed[i], 1, 1), STW_INVALID_ARGUMENT,
                     "UTF-8");
    assert_error(stw_event_writer_scalar(writer, "", 1, 1), STW_INVALID_ARGUMENT, "empty");
    assert_error(stw_event_writer_scalar(writer, NULL, 1, 1), STW_INVALID_ARGUMENT, "empty");
    assert_error(stw_event_writer_summary(writer, "\x0a\x03\x0a\x01\xff", 5, 1),
                 STW_INVALID_ARGUMENT, "UTF-8");
    assert_error(stw_event_writer_summary(writer, "\x0a\x7f", 2, 1), STW_INVALID_ARGUMENT,
                 "not a Summary");
    const char *longest = text("%020000d", 7);
    assert_ok(stw_event_writer_scalar(writer, "é€😀", -INFINITY, INT64_MIN));
    assert_ok(stw_event_writer_scalar(writer, longest, 1, 1));
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(events_in("run"),
                        text("version é€😀=-inf@-9223372036854775808 %s=1@1", longest));
}

TEST(a_sync_covers_the_directory_entry_once_a_file) {
    stw_event_writer *writer = idle_writer();
    use_faulty_fs();
    for (int i = 1; i <= 2; i++) {
        add(writer, i);
        assert_ok(stw_event_writer_sync(writer));
        assert_int_equal(file_syncs, i);
        assert_int_equal(directory_syncs, 1);
    }
    assert_string_equal(events_in("run"), "version c=1@1 c=2@2");
    assert_ok(stw_event_writer_close(writer));
    assert_ok(stw_event_writer_reopen(writer));
    add(writer, 3);
    assert_ok(stw_event_writer_finish(writer));
    assert_int_equal(file_syncs, 4);
    assert_int_equal(directory_syncs, 2);
}

TEST(nothing_is_written_behind_a_torn_record) {
    use_faulty_fs();
    stw_event_writer *writer = idle_writer();
    add(writer, 1);
    assert_ok(stw_event_writer_flush(writer));
    bytes_left = 20;
    assert_ok(stw_event_writer_text(writer, "note", "lost", 2));
    assert_error(stw_event_writer_flush(writer), STW_RESOURCE_EXHAUSTED, "No space left");
    assert_int_equal(file_syncs, 1); /* no later sync will reach this file */
    for (int i = 0; i < 3; i++)
        assert_error(stw_event_writer_scalar(writer, "c", 3, 3), STW_RESOURCE_EXHAUSTED,
                     "tfevents");
    bytes_left = INT32_MAX;
    assert_ok(stw_event_writer_text(writer, "note", "kept", 4));
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(events_in("run"), "version c=1@1 torn | version text:note@4");
}

TEST(a_background_failure_is_reported_once_by_the_next_call) {
    use_faulty_fs();
    test_clock_start();
    stw_event_writer *writer = writer_with(1, NULL);
    add(writer, 1);
    bytes_left = 5;
    test_clock_advance(1);
    assert_eventually(file_syncs == 1);
    bytes_left = INT32_MAX;
    assert_error(stw_event_writer_sync(writer), STW_RESOURCE_EXHAUSTED, "No space left");
    add(writer, 2);
    bytes_left = 5;
    test_clock_advance(1);
    stw_status *status;
    assert_eventually((status = stw_event_writer_scalar(writer, "c", 3, 3)));
    assert_error(status, STW_RESOURCE_EXHAUSTED, "No space left");
    bytes_left = INT32_MAX;
    add(writer, 4);
    assert_ok(stw_event_writer_finish(writer));
    assert_string_equal(events_in("run"), "version torn | version torn | version c=4@4");
}

TEST(a_failed_sync_gives_up_the_file) {
    use_faulty_fs();
    stw_event_writer *writer = idle_writer();
    add(writer, 1);
    failing_syncs = true;
    assert_error(stw_event_writer_sync(writer), STW_UNKNOWN, "cannot sync");
    add(writer, 2);
    assert_error(stw_event_writer_finish(writer), STW_UNKNOWN, "cannot sync");
    assert_string_equal(events_in("run"), "version c=1@1 | version c=2@2");
}

enum { SEVERAL_BUFFERS = 100000 };

static atomic_int added;

static void *add_many(void *writer) {
    const char *tag = text("thread %p", (void *)&writer);
    for (int i = 0; i < SEVERAL_BUFFERS; i++, added++)
        STW_TRY(stw_event_writer_scalar(writer, tag, i, i));
    return NULL;
}

static void *sync_once(void *writer) {
    return stw_event_writer_sync(writer);
}

static pthread_t spawn(void *(*fn)(void *), stw_event_writer *writer) {
    pthread_t thread;
    assert_ok(stw_thread_spawn(fn, writer, &thread));
    return thread;
}

static void join(pthread_t thread) {
    void *status;
    assert_int_equal(pthread_join(thread, &status), 0);
    assert_ok(status);
}

static void finish_with_whole_curves(stw_event_writer *writer, size_t count) {
    assert_ok(stw_event_writer_finish(writer));
    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    assert_int_equal(stw_curves_count(curves), count);
    for (size_t i = 0; i < count; i++) {
        const stw_curve *curve = stw_curves_get(curves, i);
        assert_int_equal(curve->count, SEVERAL_BUFFERS);
        for (int step = 0; step < SEVERAL_BUFFERS; step++)
            assert_int_equal(curve->points[step].step, step);
    }
    stw_curves_destroy(curves);
}

TEST(stalled_syncs_do_not_hold_up_scalars) {
    use_faulty_fs();
    stw_event_writer *writer = writer_with(2, ".now");
    stalling_syncs = true;
    pthread_t syncers[] = {spawn(sync_once, writer), spawn(sync_once, writer)};
    assert_eventually(stalled);
    added = 0;
    pthread_t adder = spawn(add_many, writer);
    assert_eventually(added == SEVERAL_BUFFERS);
    stalling_syncs = false;
    join(adder), join(syncers[0]), join(syncers[1]);
    finish_with_whole_curves(writer, 1);
}

static bool adder_is_waiting(void) {
    static int before, looks_unchanged;
    looks_unchanged = added == before ? looks_unchanged + 1 : 0;
    before = added;
    return looks_unchanged >= 20;
}

TEST(a_stalled_disk_makes_callers_wait_and_loses_nothing) {
    use_faulty_fs();
    stw_event_writer *writer = writer_with(STW_FOREVER, ".now");
    stalling_writes = true;
    added = 0;
    pthread_t adder = spawn(add_many, writer);
    assert_eventually(stalled && added > 15000);
    assert_eventually(adder_is_waiting());
    assert_true(added < SEVERAL_BUFFERS / 2);
    stalling_writes = false;
    join(adder);
    finish_with_whole_curves(writer, 1);
}

TEST(threads_add_sync_and_read_at_once) {
    use_faulty_fs();
    stw_event_writer *writer = writer_with(0.001, NULL);
    added = 0;
    pthread_t adders[] = {spawn(add_many, writer), spawn(add_many, writer)};
    for (int i = 1; i <= 4; i++) {
        assert_eventually(added >= i * SEVERAL_BUFFERS / 10);
        assert_ok(stw_event_writer_sync(writer));
        stw_curves *live;
        assert_ok(stw_curves_read("run", &live));
        assert_null(stw_curves_damage(live));
        assert_true(stw_curves_count(live) > 0);
        stw_curves_destroy(live);
    }
    join(adders[0]), join(adders[1]);
    finish_with_whole_curves(writer, 2);
}

TEST(closing_under_a_busy_thread_leaves_whole_files) {
    use_faulty_fs();
    stw_event_writer *writer = idle_writer();
    pthread_t adder = spawn(add_many, writer);
    for (int i = 0; i < 20; i++) {
        start_at(writer, i);
        assert_ok(stw_event_writer_close(writer));
        assert_ok(stw_event_writer_reopen(writer));
    }
    join(adder);
    assert_ok(stw_event_writer_finish(writer));
    const char *events = event_tags_in("run");
    for (int i = 0; i < 20; i++) assert_contains(events, text("START@%d", i));
    assert_null(strstr(events, "torn"));
    assert_null(strstr(events, "damaged"));
}

RUN_TESTS(CASE(a_reopened_writer_starts_a_new_file), CASE(events_keep_their_order),
          CASE(metadata_is_written_once_a_file_and_a_closed_writer_drops_events),
          CASE(writers_in_one_second_keep_their_own_files),
          CASE(a_new_file_sorts_last_whatever_the_clock_or_host),
          CASE(an_idle_writer_flushes_in_time), CASE(no_flush_secs_writes_every_event_at_once),
          CASE(the_file_waits_for_an_event_unless_it_has_a_suffix),
          CASE(a_later_chdir_does_not_move_the_files), CASE(bad_options_are_refused),
          CASE(tags_that_tensorboard_cannot_parse_are_refused),
          CASE(a_sync_covers_the_directory_entry_once_a_file),
          CASE(nothing_is_written_behind_a_torn_record),
          CASE(a_background_failure_is_reported_once_by_the_next_call),
          CASE(a_failed_sync_gives_up_the_file), CASE(stalled_syncs_do_not_hold_up_scalars),
          CASE(a_stalled_disk_makes_callers_wait_and_loses_nothing),
          CASE(threads_add_sync_and_read_at_once),
          CASE(closing_under_a_busy_thread_leaves_whole_files))
