/* stw_session_step() on a monitored session. */
#include <inttypes.h>

#include "base/clock.h"
#include "support/rig.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

static void use_counter(void) {
    rig.engine = open_model("monitored/counter.meta");
}

static stw_status *train(stw_step_fn *fn, void *user) {
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(rig.session))
        status = stw_session_step(rig.session, fn, user);
    return status;
}

static stw_status *run_with(stw_session *session, const char *op, float x) {
    stw_run_clear(rig.run);
    stw_run_feed(rig.run, "x", rig_scalar(x));
    stw_run_target(rig.run, op);
    return stw_session_run(session, rig.run);
}

static double total(void) {
    return fetch_number(stw_session_raw(rig.session), "total");
}

static stw_status *raw_then_hooked_then_stop(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    STW_TRY(stw_session_run_op(stw_session_raw(session), "inc"));
    STW_TRY(stw_session_run_op(session, "inc"));
    return stw_status_create(STW_OUT_OF_RANGE, "done");
}

TEST(U50_a_step_function_runs_with_and_without_hooks_and_stops) {
    use_counter();
    const probe *hook = rig_probe((probe){0});
    rig_open();
    stw_status *status = train(raw_then_hooked_then_stop, NULL);
    assert_int_equal(rig_step(), 2);
    assert_ok(rig_finish(status));
    assert_int_equal(hook->calls[AT_BEFORE_RUN], 1);
    assert_int_equal(hook->calls[AT_END], 1);
}

static stw_status *raw_then_hooked(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    STW_TRY(run_with(stw_session_raw(session), "add", 1));
    return stw_session_run_op(session, "inc");
}

TEST(F13_a_repeated_step_gets_the_new_raw_session) {
    use_counter();
    const probe *hook = rig_probe((probe){.fault = {AT_BEFORE_RUN, 1, 1, STW_ABORTED}});
    rig_open();
    assert_ok(stw_session_step(rig.session, raw_then_hooked, NULL));
    assert_int_equal(hook->calls[AT_CREATE], 2);
    assert_true(total() == 1);
}

/* ---- Recovery ---- */

/* Each batch depends on the step and on a generator, and the total on every batch. */
static stw_status *noisy_step(void *user, stw_session *session, int64_t step) {
    uint32_t *generator = user;
    *generator = *generator * 1664525 + 1013904223;
    note(text("%" PRId64, step));
    return run_with(session, "train", (float)(*generator >> 24) * (float)(step + 1));
}

static uint32_t generator;

static probe *prepare_noisy_run(void) {
    use_counter();
    generator = 1;
    assert_ok(stw_engine_track(rig.engine, "generator", &generator, sizeof generator, false));
    assert_ok(stw_stop_at_step_hook(6, STW_DEFAULT, rig_hook()));
    rig_save_every(2);
    return rig_probe((probe){0});
}

static double uninterrupted_total(void) {
    double sum = 0;
    uint32_t state = 1;
    for (int step = 1; step <= 6; step++) {
        state = state * 1664525 + 1013904223;
        sum += (double)(state >> 24) * step;
    }
    return sum;
}

TEST(R03_two_failures_change_nothing) {
    prepare_noisy_run()->fault = (struct probe_fault){AT_AFTER_RUN, 4, 5, STW_UNAVAILABLE};
    test_clock_start();
    rig_open();
    assert_ok(train(noisy_step, &generator));
    assert_string_equal(take_notes(), "0 1 2 3 2 2 3 4 5");
    assert_true(total() == uninterrupted_total());
    assert_int_equal(logged("UNAVAILABLE: injected"), 2);
    assert_ok(rig_finish(NULL));
    assert_string_equal(rig_saved_steps(), "0 2 4 6");
}

TEST(R03_endless_failures_back_off_and_give_up_with_the_cause) {
    probe *hook = prepare_noisy_run();
    hook->fault = (struct probe_fault){AT_AFTER_RUN, 4, 1000, STW_UNAVAILABLE};
    rig.safety.max_recoveries = 5;
    rig.safety.backoff_secs = 1;
    rig.safety.max_backoff_secs = 3;
    test_clock_start();
    rig_open();
    assert_error(rig_finish(train(noisy_step, &generator)), STW_UNAVAILABLE,
                 "gave up after 5 recovery attempts that got no further: injected");
    assert_int_equal(hook->calls[AT_CREATE], 6);
    assert_float_equal(stw_now(), 0 + 1 + 2 + 3 + 3, 0.01);
    assert_string_equal(rig_saved_steps(), "0 2");
}

TEST(a_failed_step_is_not_saved_and_the_next_session_makes_up_for_it) {
    prepare_noisy_run()->fault = (struct probe_fault){AT_AFTER_RUN, 4, 4, STW_INTERNAL};
    rig_open();
    assert_error(rig_finish(train(noisy_step, &generator)), STW_INTERNAL, "injected");
    assert_string_equal(rig_saved_steps(), "0 2");
    rig_open();
    assert_ok(train(noisy_step, &generator));
    assert_true(total() == uninterrupted_total());
}

TEST(a_failure_after_the_last_save_runs_no_further_step) {
    prepare_noisy_run()->fault = (struct probe_fault){AT_REST, 7, 7, STW_ABORTED};
    rig_open();
    assert_ok(train(noisy_step, &generator));
    assert_string_equal(take_notes(), "0 1 2 3 4 5");
    assert_true(total() == uninterrupted_total());
}

TEST(a_rewind_that_a_step_function_saw_is_not_told_to_a_later_run) {
    prepare_noisy_run()->fault = (struct probe_fault){AT_AFTER_RUN, 2, 2, STW_ABORTED};
    rig_open();
    for (int i = 0; i < 2; i++) assert_ok(stw_session_step(rig.session, noisy_step, &generator));
    assert_string_equal(take_notes(), "0 1 0");
    rig_inc(1);
    assert_false(stw_run_rewound(rig.run));
}

/* ---- Steps of several runs ---- */

static stw_status *three_runs(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    const char *before = rig_saved_steps();
    STW_TRY(run_with(session, "add", 1));
    STW_TRY(stw_session_run_op(session, "inc"));
    STW_TRY(run_with(session, "add", 10));
    assert_string_equal(rig_saved_steps(), before);
    return NULL;
}

TEST(no_checkpoint_and_no_stop_comes_inside_a_step) {
    use_counter();
    rig.training.logdir = "run";
    rig.training.save_steps = 1;
    rig.training.last_step = 3;
    const probe *hook = rig_probe((probe){0});
    rig_open_training();
    assert_ok(rig_finish(train(three_runs, NULL)));
    assert_int_equal(hook->calls[AT_AFTER_RUN], 9);
    assert_int_equal(hook->calls[AT_AFTER_STEP], 3);
    assert_int_equal(logged("has not been increased"), 0);
    assert_string_equal(rig_saved_steps(), "0 1 2 3");
    rig_open_training();
    assert_true(total() == 33);
}

TEST(a_failure_in_the_last_run_repeats_the_whole_step) {
    use_counter();
    rig_save_every(1);
    assert_ok(stw_stop_at_step_hook(2, STW_DEFAULT, rig_hook()));
    rig_probe((probe){.fault = {AT_AFTER_RUN, 6, 6, STW_ABORTED}});
    rig_open();
    assert_ok(train(three_runs, NULL));
    assert_true(total() == 22);
}

static stw_status *hooked_then_raw(void *user, stw_session *session, int64_t step) {
    (void)user;
    note(text("%" PRId64, step));
    STW_TRY(run_with(session, "add", 1));
    return stw_session_run_op(stw_session_raw(session), "inc");
}

TEST(a_raw_run_at_the_end_of_a_step_may_move_the_global_step) {
    use_counter();
    rig_save_every(1);
    assert_ok(stw_stop_at_step_hook(3, STW_DEFAULT, rig_hook()));
    rig_open();
    assert_ok(rig_finish(train(hooked_then_raw, NULL)));
    assert_string_equal(take_notes(), "0 1 2");
    assert_string_equal(rig_saved_steps(), "0 1 2 3");
}

static stw_status *ignore_a_failed_run(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    assert_error(stw_session_run_op(session, "inc"), STW_INTERNAL, "injected");
    return NULL;
}

TEST(a_step_that_hides_a_failed_run_is_not_saved) {
    use_counter();
    rig_save_every(1);
    rig_probe((probe){.fault = {AT_AFTER_RUN, 1, 1, STW_INTERNAL}});
    rig_open();
    assert_ok(stw_session_step(rig.session, ignore_a_failed_run, NULL));
    assert_ok(rig_finish(NULL));
    assert_string_equal(rig_saved_steps(), "0");
    assert_int_equal(logged("its state is not saved"), 1);
}

RUN_TESTS(RIG_CASE(U50_a_step_function_runs_with_and_without_hooks_and_stops),
          RIG_CASE(F13_a_repeated_step_gets_the_new_raw_session),
          RIG_CASE(R03_two_failures_change_nothing),
          RIG_CASE(R03_endless_failures_back_off_and_give_up_with_the_cause),
          RIG_CASE(a_failed_step_is_not_saved_and_the_next_session_makes_up_for_it),
          RIG_CASE(a_failure_after_the_last_save_runs_no_further_step),
          RIG_CASE(a_rewind_that_a_step_function_saw_is_not_told_to_a_later_run),
          RIG_CASE(no_checkpoint_and_no_stop_comes_inside_a_step),
          RIG_CASE(a_failure_in_the_last_run_repeats_the_whole_step),
          RIG_CASE(a_raw_run_at_the_end_of_a_step_may_move_the_global_step),
          RIG_CASE(a_step_that_hides_a_failed_run_is_not_saved))
