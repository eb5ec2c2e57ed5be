/* stw_session_step() on a monitored session. */
#include <inttypes.h>

#include "support/rig.h"
#include "support/toy_engine.h"

static double total(void) {
    return toy_fetch(rig.session, "total");
}

static stw_status *raw_then_hooked_then_stop(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    STW_TRY(stw_session_run_op(stw_session_raw(session), "inc"));
    STW_TRY(stw_session_run_op(session, "inc"));
    return stw_status_create(STW_OUT_OF_RANGE, "done");
}

TEST(a_step_function_runs_with_and_without_hooks_and_stops) {
    rig.engine = toy_counter();
    const probe *hook = rig_probe((probe){0});
    rig_open();
    stw_status *status = rig_train(raw_then_hooked_then_stop, NULL);
    assert_int_equal(rig_step(), 2);
    assert_ok(rig_finish(status));
    assert_int_equal(hook->calls[AT_BEFORE_RUN], 1);
    assert_int_equal(hook->calls[AT_END], 1);
}

static stw_status *raw_then_hooked(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    STW_TRY(rig_run_with(stw_session_raw(session), "add", 1));
    return stw_session_run_op(session, "inc");
}

TEST(a_repeated_step_gets_the_new_raw_session) {
    rig.engine = toy_counter();
    const probe *hook = rig_probe((probe){.fault = {AT_BEFORE_RUN, 1, 1, STW_ABORTED}});
    rig_open();
    assert_ok(stw_session_step(rig.session, raw_then_hooked, NULL));
    assert_int_equal(hook->calls[AT_CREATE], 2);
    assert_true(total() == 1);
}

/* ---- Steps of several runs ---- */

static stw_status *three_runs(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    const char *before = rig_saved_steps();
    STW_TRY(rig_run_with(session, "add", 1));
    STW_TRY(stw_session_run_op(session, "inc"));
    STW_TRY(rig_run_with(session, "add", 10));
    assert_string_equal(rig_saved_steps(), before);
    return NULL;
}

TEST(no_checkpoint_and_no_stop_comes_inside_a_step) {
    rig.engine = toy_counter();
    rig.training.logdir = "run";
    rig.training.save_steps = 1;
    rig.training.last_step = 3;
    const probe *hook = rig_probe((probe){0});
    rig_open_training();
    assert_ok(rig_finish(rig_train(three_runs, NULL)));
    assert_int_equal(hook->calls[AT_AFTER_RUN], 9);
    assert_int_equal(hook->calls[AT_AFTER_STEP], 3);
    assert_int_equal(logged("has not been increased"), 0);
    assert_string_equal(rig_saved_steps(), "0 1 2 3");
    rig_open_training();
    assert_true(total() == 33);
}

TEST(a_failure_in_the_last_run_repeats_the_whole_step) {
    rig.engine = toy_counter();
    rig_save_every(1);
    assert_ok(stw_stop_at_step_hook(2, STW_DEFAULT, rig_hook()));
    rig_probe((probe){.fault = {AT_AFTER_RUN, 6, 6, STW_ABORTED}});
    rig_open();
    assert_ok(rig_train(three_runs, NULL));
    assert_true(total() == 22);
}

static stw_status *hooked_then_raw(void *user, stw_session *session, int64_t step) {
    (void)user;
    note(text("%" PRId64, step));
    STW_TRY(rig_run_with(session, "add", 1));
    return stw_session_run_op(stw_session_raw(session), "inc");
}

TEST(a_raw_run_at_the_end_of_a_step_may_move_the_global_step) {
    rig.engine = toy_counter();
    rig_save_every(1);
    assert_ok(stw_stop_at_step_hook(3, STW_DEFAULT, rig_hook()));
    rig_open();
    assert_ok(rig_finish(rig_train(hooked_then_raw, NULL)));
    assert_string_equal(take_notes(), "0 1 2");
    assert_string_equal(rig_saved_steps(), "0 1 2 3");
}

static stw_status *ignore_a_failed_run(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    assert_error(stw_session_run_op(session, "inc"), STW_INTERNAL, "injected");
    return NULL;
}

TEST(a_step_that_hides_a_failed_run_is_not_saved) {
    rig.engine = toy_counter();
    rig_save_every(1);
    rig_probe((probe){.fault = {AT_AFTER_RUN, 1, 1, STW_INTERNAL}});
    rig_open();
    assert_ok(stw_session_step(rig.session, ignore_a_failed_run, NULL));
    assert_ok(rig_finish(NULL));
    assert_string_equal(rig_saved_steps(), "0");
    assert_int_equal(logged("its state is not saved"), 1);
}

RUN_TESTS(RIG_CASE(a_step_function_runs_with_and_without_hooks_and_stops),
          RIG_CASE(a_repeated_step_gets_the_new_raw_session),
          RIG_CASE(no_checkpoint_and_no_stop_comes_inside_a_step),
          RIG_CASE(a_failure_in_the_last_run_repeats_the_whole_step),
          RIG_CASE(a_raw_run_at_the_end_of_a_step_may_move_the_global_step),
          RIG_CASE(a_step_that_hides_a_failed_run_is_not_saved))
