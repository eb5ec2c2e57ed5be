#include <inttypes.h>

#include "base/clock.h"
#include "base/fs.h"
#include "format/record.h"
#include "support/events.h"
#include "support/test.h"
#include "support/test_clock.h"

/* Writes a file from a script such as "a1 b1 S1": scalars by tag and step, and STARTs. The values
 * count the script's scalars from 1. */
static void write_run(const char *script) {
    stw_event_writer *writer;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    int count = 0;
    for (const char *next = script; *next; next += next[2] ? 3 : 2) {
        int step = next[1] - '0';
        assert_ok(*next == 'S' ? stw_event_writer_session_log(writer, STW_SESSION_START, NULL, step)
                               : stw_event_writer_scalar(writer, text("%c", *next), ++count, step));
    }
    assert_ok(stw_event_writer_finish(writer));
}

static void append_point(void *line, const stw_point *point) {
    *(const char **)line = text("%s %g@%" PRId64, *(const char **)line, point->value, point->step);
}

static const char *visited_in(const stw_curves *curves) {
    const char *line = stw_curves_damage(curves) ? "damaged;" : "";
    const stw_curve *curve;
    for (size_t i = 0; (curve = stw_curves_get(curves, i)); i++) {
        line = text("%s%s:", line, curve->tag);
        assert_ok(stw_curves_visit(curves, curve, append_point, (void *)&line));
        line = text("%s;", line);
    }
    return line;
}

static void assert_summarized_alike(const stw_curves *whole, const char *line) {
    stw_curves *curves;
    assert_ok(stw_curves_summarize("run", &curves));
    assert_string_equal(visited_in(curves), line);
    assert_string_equal(visited_in(whole), line);
    const stw_curve *curve;
    for (size_t i = 0; (curve = stw_curves_get(curves, i)); i++) {
        const stw_curve *kept = stw_curves_get(whole, i);
        assert_null(curve->points);
        assert_int_equal(curve->count, kept->count);
        assert_int_equal(curve->last.step, kept->points[kept->count - 1].step);
        assert_true(curve->max_step == kept->max_step && curve->max_value == kept->max_value);
    }
    stw_curves_destroy(curves);
}

static const char *curves_in_run(void) {
    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    const char *line = stw_curves_damage(curves) ? "damaged;" : "";
    const stw_curve *curve;
    for (size_t i = 0; (curve = stw_curves_get(curves, i)); i++) {
        assert_ptr_equal(stw_curves_find(curves, curve->tag), curve);
        line = text("%s%s:", line, curve->tag);
        for (const stw_point *point = curve->points; point < curve->points + curve->count; point++)
            line = text("%s %g@%" PRId64, line, point->value, point->step);
        line = text("%s;", line);
    }
    assert_null(stw_curves_find(curves, "missing"));
    assert_summarized_alike(curves, line);
    stw_curves_destroy(curves);
    return line;
}

/* Counts from the end of the first file, in which each scalar takes 39 bytes. */
static void spoil(size_t cut, size_t flipped) {
    const char *path = event_file("run", 0);
    stw_buffer bytes = {0};
    assert_ok(stw_fs_read(path, SIZE_MAX, &bytes));
    if (flipped) bytes.items[bytes.count - flipped] ^= 1;
    assert_ok(stw_fs_replace_file(path, bytes.items, bytes.count - cut));
    stw_buffer_free(&bytes);
}

TEST(a_cut_file_is_data_loss_after_the_earlier_events) {
    write_run("a1 a2 a3");
    spoil(3, 0);
    assert_string_equal(events_in("run"), "version a=1@1 a=2@2 torn");
}

TEST(a_flipped_bit_is_data_loss_after_the_earlier_events) {
    write_run("a1 a2 a3");
    spoil(0, 6);
    assert_string_equal(events_in("run"), "version a=1@1 a=2@2 damaged");
    spoil(0, 39 + 6);
    assert_string_equal(events_in("run"), "version a=1@1 damaged");
}

TEST(an_event_has_its_time_and_its_checkpoint) {
    test_clock_start();
    stw_event_writer *writer;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    test_clock_advance(100);
    assert_ok(stw_event_writer_session_log(writer, STW_SESSION_CHECKPOINT, "caf\xe9/m-7", 7));
    assert_error(stw_event_writer_session_log(writer, 0, NULL, 7), STW_INVALID_ARGUMENT,
                 "0 is not");
    assert_ok(stw_event_writer_finish(writer));

    stw_event_reader *reader;
    const stw_event *event;
    assert_ok(stw_event_reader_open(event_file("run", 0), &reader));
    for (int i = 0; i < 2; i++) assert_ok(stw_event_reader_next(reader, &event));
    assert_int_equal(event->session_log, STW_SESSION_CHECKPOINT);
    assert_string_equal(event->checkpoint_path, "caf?/m-7");
    assert_true(event->wall_time == stw_wall_time());
    stw_event_reader_destroy(reader);
}

TEST(a_record_that_is_no_event_is_damage) {
    stw_buffer bytes = {0};
    uint8_t *payload;
    assert_ok(stw_record_begin(&bytes, 1, &payload));
    *payload = 0xff;
    stw_record_end(&bytes, 1);
    assert_ok(stw_fs_write("a.tfevents", bytes.items, bytes.count));
    stw_buffer_free(&bytes);
    assert_string_equal(events_in("."), "damaged");
}

TEST(a_start_drops_the_points_at_and_after_its_step) {
    write_run("S1 b1 a1 a2 a3 a4 c4");
    write_run("S4 a4 a5");
    assert_string_equal(curves_in_run(), "a: 2@1 3@2 4@3 1@4 2@5;b: 1@1;");
    write_run("S2 a2 a3 a4 S4 c9");
    assert_string_equal(curves_in_run(), "a: 2@1 1@2 2@3;b: 1@1;c: 4@9;");
    write_run("S0");
    assert_string_equal(curves_in_run(), "");
}

TEST(curves_go_on_after_a_torn_or_damaged_file) {
    write_run("a1 a2 a3");
    write_run("a4");
    write_text("run/events.out.tfevents.1.profile-empty", "this is not for TensorBoard");
    assert_ok(stw_fs_make_directory("run/old tfevents"));
    spoil(3, 0);
    assert_string_equal(curves_in_run(), "a: 1@1 2@2 1@4;");
    spoil(0, 39 + 3);
    assert_string_equal(curves_in_run(), "damaged;a: 1@1 1@4;");
    stw_curves *curves;
    assert_error(stw_curves_read("missing", &curves), STW_NOT_FOUND, "missing");
}

TEST(a_summary_stays_as_it_was_while_the_run_goes_on) {
    stw_event_writer *writer;
    stw_curves *curves;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    assert_ok(stw_event_writer_scalar(writer, "a", 5, 1));
    assert_ok(stw_event_writer_flush(writer));
    assert_ok(stw_curves_summarize("run", &curves));
    assert_ok(stw_event_writer_scalar(writer, "a", 6, 2));
    assert_ok(stw_event_writer_finish(writer));
    write_run("S0 a0");
    assert_string_equal(visited_in(curves), "a: 5@1;");

    assert_ok(stw_fs_remove_tree("run"));
    assert_error(stw_curves_visit(curves, stw_curves_get(curves, 0), append_point, NULL),
                 STW_NOT_FOUND, "tfevents");
    stw_curves_destroy(curves);
}

TEST(many_restarts_leave_one_point_a_step) {
    enum { STEPS = 50000 };
    stw_event_writer *writer;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    for (int step = 0; step < STEPS; step++) {
        assert_ok(stw_event_writer_scalar(writer, "loss", -1, step));
        assert_ok(stw_event_writer_session_log(writer, STW_SESSION_START, NULL, step));
        assert_ok(stw_event_writer_scalar(writer, "loss", step, step));
    }
    assert_ok(stw_event_writer_finish(writer));
    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    const stw_curve *loss = stw_curves_find(curves, "loss");
    assert_int_equal(loss->count, STEPS);
    for (int step = 0; step < STEPS; step++) assert_true(loss->points[step].value == step);
    stw_curves_destroy(curves);
}

RUN_TESTS(CASE(a_cut_file_is_data_loss_after_the_earlier_events),
          CASE(a_flipped_bit_is_data_loss_after_the_earlier_events),
          CASE(an_event_has_its_time_and_its_checkpoint), CASE(a_record_that_is_no_event_is_damage),
          CASE(a_start_drops_the_points_at_and_after_its_step),
          CASE(curves_go_on_after_a_torn_or_damaged_file),
          CASE(a_summary_stays_as_it_was_while_the_run_goes_on),
          CASE(many_restarts_leave_one_point_a_step))
