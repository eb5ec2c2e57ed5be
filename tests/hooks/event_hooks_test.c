/* The hooks that write events. */
#include <stdio.h>

#include "support/events.h"
#include "support/rig.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

#define HEADER "version graph meta_graph START@1"

static const stw_event_options *every(int64_t steps, double secs) {
    static stw_event_options options;
    options = (stw_event_options){sizeof options, steps, secs, .directory = "run"};
    return &options;
}

static void open_counter(void) {
    rig.engine = toy_counter();
    test_clock_start();
    rig_open();
}

static const char *events_after(int steps, double secs_apart) {
    for (int i = 0; i < steps; i++) {
        rig_inc(1);
        test_clock_advance(secs_apart);
    }
    assert_ok(rig_finish(NULL));
    return events_in("run");
}

/* ---- The step counter ---- */

TEST(the_step_counter_writes_the_rate) {
    assert_ok(stw_step_counter_hook(every(10, STW_DEFAULT), rig_hook()));
    open_counter();
    assert_string_equal(events_after(30, 0.25),
                        HEADER " global_step/sec=4@11 global_step/sec=4@21");
}

TEST(the_step_counter_takes_seconds_alone) {
    assert_ok(stw_step_counter_hook(every(STW_DEFAULT, 1), rig_hook()));
    open_counter();
    assert_string_equal(events_after(5, 0.5), HEADER " global_step/sec=2@3 global_step/sec=2@5");
}

TEST(the_step_counter_warns_five_times_of_a_step_that_stands_still) {
    assert_ok(stw_step_counter_hook(NULL, rig_hook()));
    open_counter();
    rig_inc(3);
    assert_int_equal(logged("has not been increased"), 0);
    for (int i = 0; i < 10; i++) rig_fetch("zero");
    assert_int_equal(logged("has not been increased from 3"), 5);
}

/* ---- Summaries ---- */

static void open_with_summary(const stw_event_options *options, const char *op) {
    assert_ok(stw_summary_hook(options, &op, 1, rig_hook()));
    open_counter();
}

TEST(summaries_by_seconds) {
    open_with_summary(every(STW_DEFAULT, 9), "count_summary");
    assert_string_equal(events_after(8, 3.1), HEADER " count=1@1 count=2@4 count=3@7");
}

TEST(runs_that_leave_the_step_alone_add_no_second_point) {
    open_with_summary(every(1, STW_DEFAULT), "count_summary");
    rig_inc(1);
    rig_fetch("zero");
    assert_string_equal(events_after(1, 0), HEADER " count=1@1 count=3@2");
}

TEST(the_close_flushes_the_programs_writer_and_leaves_it_open) {
    stw_event_options options = {sizeof options, 1, STW_DEFAULT, NULL, NULL};
    assert_ok(stw_event_writer_create("run", NULL, &options.writer));
    open_with_summary(&options, "one_summary");
    assert_string_equal(events_after(1, 0), "version START@1 one=1@1");
    assert_ok(stw_event_writer_scalar(options.writer, "later", 2, 1));
    assert_ok(stw_event_writer_finish(options.writer));
    assert_contains(events_in("run"), "later=2@1");
}

TEST(a_tensor_that_is_no_summary_is_refused) {
    open_with_summary(every(1, STW_DEFAULT), "five");
    assert_error(stw_session_run_op(rig.session, "inc"), STW_INVALID_ARGUMENT,
                 "'five' is not a summary op");
}

/* ---- Reports ---- */

static stw_status *report_around_a_run(void *user, stw_session *session, int64_t step) {
    (void)user;
    STW_TRY(stw_session_report(session, "rate", 0.5));
    STW_TRY(stw_session_run_op(session, "inc"));
    return stw_session_report(session, "loss", (double)(10 - step));
}

static const char *events_of_reports(int64_t every_steps) {
    assert_ok(stw_scalar_hook(every(every_steps, STW_DEFAULT), rig_hook()));
    open_counter();
    for (int i = 0; i < 3; i++) assert_ok(stw_session_step(rig.session, report_around_a_run, NULL));
    assert_ok(stw_session_report(rig.session, "accuracy", 0.75));
    assert_error(stw_session_report(rig.session, "", 1), STW_INVALID_ARGUMENT, "needs a name");
    return events_after(0, 0);
}

TEST(reports_are_written_at_the_steps_done_and_only_the_loss_is_thinned_out) {
    assert_string_equal(events_of_reports(2),
                        HEADER " rate=0.5@1 rate=0.5@2 loss=9@2 rate=0.5@3 accuracy=0.75@3");
}

TEST(an_interval_of_0_leaves_the_loss_out) {
    assert_string_equal(events_of_reports(0),
                        HEADER " rate=0.5@1 rate=0.5@2 rate=0.5@3 accuracy=0.75@3");
}

/* ---- The profiler ---- */

TEST(the_profiler_traces_a_repeated_step_again) {
    assert_ok(stw_profiler_hook(every(2, STW_DEFAULT), true, true, rig_hook()));
    rig_probe((probe){.fault = {AT_BEFORE_RUN, 3, 3, STW_ABORTED}});
    open_counter();
    assert_string_equal(rig_inc(2), "1 2");
    assert_int_equal(remove("run/timeline-2.json"), 0);
    assert_string_equal(rig_inc(2), "1 2");
    assert_true(file_exists("run/timeline-2.json"));
}

RUN_TESTS(RIG_CASE(the_step_counter_writes_the_rate),
          RIG_CASE(the_step_counter_takes_seconds_alone),
          RIG_CASE(the_step_counter_warns_five_times_of_a_step_that_stands_still),
          RIG_CASE(summaries_by_seconds),
          RIG_CASE(runs_that_leave_the_step_alone_add_no_second_point),
          RIG_CASE(the_close_flushes_the_programs_writer_and_leaves_it_open),
          RIG_CASE(a_tensor_that_is_no_summary_is_refused),
          RIG_CASE(reports_are_written_at_the_steps_done_and_only_the_loss_is_thinned_out),
          RIG_CASE(an_interval_of_0_leaves_the_loss_out),
          RIG_CASE(the_profiler_traces_a_repeated_step_again))
