/* The hooks that end training, or hold it back. */
#include <math.h>

#include "support/rig.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

static stw_status *set_step(void *step, stw_session *session) {
    stw_tensor *value;
    STW_TRY(stw_tensor_wrap(STW_INT64, 0, NULL, step, NULL, NULL, &value));
    stw_run *run = stw_run_create();
    stw_run_assign(run, "global_step", value);
    stw_status *status = stw_session_run(stw_session_raw(session), run);
    stw_run_destroy(run);
    stw_tensor_destroy(value);
    return status;
}

static bool stops_after_a_run_at(int64_t step) {
    assert_ok(set_step(&step, rig.session));
    rig_fetch("zero");
    return stw_session_should_stop(rig.session);
}

static const char *train_to_the_stop(void) {
    rig_open();
    while (!stw_session_should_stop(rig.session)) note(rig_inc(1));
    assert_ok(rig_finish(NULL));
    return take_notes();
}

/* ---- At a step ---- */

TEST(it_stops_at_the_last_step) {
    rig.engine = toy_counter();
    assert_ok(stw_stop_at_step_hook(10, STW_DEFAULT, rig_hook()));
    rig_open();
    assert_false(stops_after_a_run_at(5));
    assert_false(stops_after_a_run_at(9));
    assert_true(stops_after_a_run_at(10));
}

TEST(it_stops_after_a_number_of_steps) {
    static int64_t initial_step = 5;
    rig.engine = toy_counter();
    rig.scaffold.init_fn = set_step;
    rig.scaffold.user = &initial_step;
    assert_ok(stw_stop_at_step_hook(STW_DEFAULT, 10, rig_hook()));
    rig_open();
    assert_false(stops_after_a_run_at(13));
    assert_false(stops_after_a_run_at(14));
    assert_true(stops_after_a_run_at(15));
}

TEST(the_result_is_num_steps_on_after_a_recovery_and_after_reuse) {
    rig.engine = toy_counter();
    rig_save_every(2);
    assert_ok(stw_stop_at_step_hook(STW_DEFAULT, 5, rig_hook()));
    rig_probe((probe){.fault = {AT_BEFORE_RUN, 4, 4, STW_ABORTED}});
    assert_string_equal(train_to_the_stop(), "1 2 3 3 4 5");
    assert_string_equal(train_to_the_stop(), "6 7 8 9 10");
}

TEST(an_interrupted_run_keeps_its_target_and_a_finished_one_counts_anew) {
    rig.engine = toy_counter();
    rig_save_every(100);
    assert_ok(stw_stop_at_step_hook(STW_DEFAULT, 3, rig_hook()));
    assert_string_equal(train_to_the_stop(), "1 2 3");
    rig_open();
    rig_inc(1);
    stw_preempt();
    assert_error(rig_finish(NULL), STW_PREEMPTED, "run it again");
    assert_string_equal(train_to_the_stop(), "5 6");
    assert_string_equal(train_to_the_stop(), "7 8 9");
}

/* ---- Early ---- */

static bool stops_at_report(double value) {
    rig_inc(1);
    assert_ok(stw_session_report(rig.session, "other", -value));
    assert_ok(stw_session_report(rig.session, "accuracy", value));
    return stw_session_should_stop(rig.session);
}

TEST(early_stopping_counts_the_reports_that_are_not_better_by_enough) {
    rig.engine = toy_counter();
    assert_ok(stw_early_stopping_hook("accuracy", true, 2, 0.1, rig_hook()));
    rig_open();
    assert_false(stops_at_report(0.5));
    assert_false(stops_at_report(0.55));
    assert_false(stops_at_report(0.7));
    assert_false(stops_at_report(NAN));
    assert_true(stops_at_report(0.75));
    assert_int_equal(logged("accuracy has not improved on 0.7 in 2 reports"), 1);
}

TEST(a_run_that_stopped_early_just_after_a_save_stays_stopped) {
    rig.engine = toy_counter();
    rig_save_every(1);
    assert_ok(stw_early_stopping_hook("accuracy", true, 1, 0, rig_hook()));
    rig_open();
    assert_false(stops_at_report(0.5));
    assert_true(stops_at_report(0.4));
    assert_ok(rig_finish(NULL));
    rig_open();
    assert_true(stw_session_should_stop(rig.session));
}

TEST(a_recovery_takes_the_patience_back_with_the_step) {
    rig.engine = toy_counter();
    rig_save_every(2);
    assert_ok(stw_early_stopping_hook("accuracy", true, 2, 0, rig_hook()));
    rig_probe((probe){.fault = {AT_BEFORE_RUN, 4, 4, STW_ABORTED}});
    rig_open();
    assert_false(stops_at_report(0.5));
    rig_inc(1);
    assert_false(stops_at_report(0.4));
    assert_false(stops_at_report(0.4)); /* step 3 again */
    assert_true(stops_at_report(0.4));
}

/* ---- At NaN ---- */

TEST(a_nan_loss_is_an_error) {
    rig.engine = toy_counter();
    assert_ok(stw_nan_hook("nan", true, rig_hook()));
    rig_open();
    assert_error(stw_session_run_op(rig.session, "inc"), STW_FAILED_PRECONDITION,
                 "NaN loss during training");
}

TEST(a_nan_loss_may_be_a_warning_and_a_stop) {
    rig.engine = toy_counter();
    assert_ok(stw_nan_hook("nan", false, rig_hook()));
    assert_string_equal(train_to_the_stop(), "1");
    assert_int_equal(logged("NaN loss during training"), 1);
}

/* ---- Waiting for a step ---- */

static void advance_elsewhere(void *user) {
    (void)user;
    assert_ok(set_step(&(int64_t){test_clock_sleeps() == 1 ? 500 : 1100}, rig.session));
}

TEST(the_waiter_holds_back_the_first_run) {
    rig.engine = toy_counter();
    assert_ok(stw_step_waiter_hook(1000, rig_hook()));
    test_clock_start();
    test_clock_on_sleep(advance_elsewhere, NULL);
    rig_open();
    assert_string_equal(rig_inc(2), "1101 1102");
    assert_int_equal(test_clock_sleeps(), 2);
}

static void stop_threads(void *coordinator) {
    assert_ok(stw_coordinator_request_stop(coordinator, NULL));
}

static stw_status *stop_after_a_sleep(stw_context *context) {
    test_clock_on_sleep(stop_threads, stw_context_coordinator(context));
    return NULL;
}

TEST(the_waiter_obeys_a_stop) {
    rig.engine = toy_counter();
    assert_ok(stw_step_waiter_hook(1000, rig_hook()));
    rig_probe((probe){.on[AT_CREATE] = stop_after_a_sleep});
    test_clock_start();
    rig_open();
    assert_error(stw_session_run_op(rig.session, "inc"), STW_OUT_OF_RANGE, "waiting for step 1000");
    assert_int_equal(test_clock_sleeps(), 1);
    assert_int_equal(rig_step(), 0);
}

/* ---- At the end ---- */

TEST(final_ops_run_at_the_end) {
    rig.engine = toy_counter();
    float values[] = {4, -3};
    stw_tensor *x;
    assert_ok(stw_tensor_wrap(STW_FLOAT32, 1, (int64_t[]){2}, values, NULL, NULL, &x));
    stw_run_feed(rig.run, "x", x);
    stw_run_fetch(rig.run, "echo");
    assert_ok(stw_final_ops_hook(rig.run, rig_hook()));
    rig_open();
    assert_null(stw_run_result(rig.run, "echo"));
    assert_ok(rig_finish(NULL));
    const stw_tensor *echo = stw_run_result(rig.run, "echo");
    assert_non_null(echo);
    assert_int_equal(stw_tensor_count(echo), 2);
    assert_true(stw_tensor_number(echo, 0) == 4 && stw_tensor_number(echo, 1) == -3);
    stw_tensor_destroy(x);
}

TEST(final_ops_on_exhausted_input_fail_the_close) {
    rig.engine = toy_counter();
    stw_run_fetch(rig.run, "take");
    assert_ok(stw_final_ops_hook(rig.run, rig_hook()));
    rig_open();
    assert_ok(stw_session_run_op(rig.session, "close"));
    assert_error(rig_finish(NULL), STW_OUT_OF_RANGE, "is closed");
}

RUN_TESTS(RIG_CASE(it_stops_at_the_last_step), RIG_CASE(it_stops_after_a_number_of_steps),
          RIG_CASE(the_result_is_num_steps_on_after_a_recovery_and_after_reuse),
          RIG_CASE(an_interrupted_run_keeps_its_target_and_a_finished_one_counts_anew),
          RIG_CASE(early_stopping_counts_the_reports_that_are_not_better_by_enough),
          RIG_CASE(a_run_that_stopped_early_just_after_a_save_stays_stopped),
          RIG_CASE(a_recovery_takes_the_patience_back_with_the_step),
          RIG_CASE(a_nan_loss_is_an_error), RIG_CASE(a_nan_loss_may_be_a_warning_and_a_stop),
          RIG_CASE(the_waiter_holds_back_the_first_run), RIG_CASE(the_waiter_obeys_a_stop),
          RIG_CASE(final_ops_run_at_the_end), RIG_CASE(final_ops_on_exhausted_input_fail_the_close))
