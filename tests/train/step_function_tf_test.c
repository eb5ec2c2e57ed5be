/* stw_session_step() through failures, with TensorFlow's own saves and restores. */
#include <inttypes.h>

#include "base/clock.h"
#include "support/rig.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

static double total(void) {
    return fetch_number(stw_session_raw(rig.session), "total");
}

/* Each batch depends on the step and on a generator, and the total on every batch. */
static stw_status *noisy_step(void *user, stw_session *session, int64_t step) {
    uint32_t *generator = user;
    *generator = *generator * 1664525 + 1013904223;
    note(text("%" PRId64, step));
    return rig_run_with(session, "train", (float)(*generator >> 24) * (float)(step + 1));
}

static uint32_t generator;

static probe *prepare_noisy_run(void) {
    rig.engine = open_model("monitored/counter.meta");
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

TEST(two_failures_change_nothing) {
    prepare_noisy_run()->fault = (struct probe_fault){AT_AFTER_RUN, 4, 5, STW_UNAVAILABLE};
    test_clock_start();
    rig_open();
    assert_ok(rig_train(noisy_step, &generator));
    assert_string_equal(take_notes(), "0 1 2 3 2 2 3 4 5");
    assert_true(total() == uninterrupted_total());
    assert_int_equal(logged("UNAVAILABLE: injected"), 2);
    assert_ok(rig_finish(NULL));
    assert_string_equal(rig_saved_steps(), "0 2 4 6");
}

TEST(endless_failures_back_off_and_give_up_with_the_cause) {
    probe *hook = prepare_noisy_run();
    hook->fault = (struct probe_fault){AT_AFTER_RUN, 4, 1000, STW_UNAVAILABLE};
    rig.safety.max_recoveries = 5;
    rig.safety.backoff_secs = 1;
    rig.safety.max_backoff_secs = 3;
    test_clock_start();
    rig_open();
    assert_error(rig_finish(rig_train(noisy_step, &generator)), STW_UNAVAILABLE,
                 "gave up after 5 recovery attempts that got no further: injected");
    assert_int_equal(hook->calls[AT_CREATE], 6);
    assert_float_equal(stw_now(), 0 + 1 + 2 + 3 + 3, 0.01);
    assert_string_equal(rig_saved_steps(), "0 2");
}

TEST(a_failed_step_is_not_saved_and_the_next_session_makes_up_for_it) {
    prepare_noisy_run()->fault = (struct probe_fault){AT_AFTER_RUN, 4, 4, STW_INTERNAL};
    rig_open();
    assert_error(rig_finish(rig_train(noisy_step, &generator)), STW_INTERNAL, "injected");
    assert_string_equal(rig_saved_steps(), "0 2");
    rig_open();
    assert_ok(rig_train(noisy_step, &generator));
    assert_true(total() == uninterrupted_total());
}

TEST(a_failure_after_the_last_save_runs_no_further_step) {
    prepare_noisy_run()->fault = (struct probe_fault){AT_REST, 7, 7, STW_ABORTED};
    rig_open();
    assert_ok(rig_train(noisy_step, &generator));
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

RUN_TESTS(RIG_CASE(two_failures_change_nothing),
          RIG_CASE(endless_failures_back_off_and_give_up_with_the_cause),
          RIG_CASE(a_failed_step_is_not_saved_and_the_next_session_makes_up_for_it),
          RIG_CASE(a_failure_after_the_last_save_runs_no_further_step),
          RIG_CASE(a_rewind_that_a_step_function_saw_is_not_told_to_a_later_run))
