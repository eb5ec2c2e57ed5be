#include <steward/hooks.h>

#include "support/test.h"
#include "support/test_clock.h"

TEST(a_timer_of_steps) {
    stw_timer *timer;
    int64_t steps;
    assert_ok(stw_timer_create(3, STW_DEFAULT, &timer));
    assert_true(stw_timer_is_due(timer, 1));
    assert_false(stw_timer_mark(timer, 1, &steps, NULL));
    for (int step = 1; step <= 4; step++)
        assert_int_equal(stw_timer_is_due(timer, step), step == 4);
    assert_true(stw_timer_mark(timer, 5, &steps, NULL));
    assert_int_equal(steps, 4);
    assert_true(stw_timer_mark(timer, 7, &steps, NULL));
    assert_int_equal(steps, 2);
    stw_timer_reset(timer);
    assert_true(stw_timer_is_due(timer, 7));
    stw_timer_destroy(timer);
}

TEST(a_timer_of_seconds) {
    stw_timer *timer;
    double secs;
    test_clock_start();
    assert_ok(stw_timer_create(STW_DEFAULT, 1, &timer));
    stw_timer_mark(timer, 1, NULL, NULL);
    assert_false(stw_timer_is_due(timer, 2));
    test_clock_advance(1);
    assert_false(stw_timer_is_due(timer, 1));
    assert_true(stw_timer_is_due(timer, 2));
    assert_true(stw_timer_mark(timer, 2, NULL, &secs));
    assert_true(secs == 1);
    stw_timer_destroy(timer);
}

static void assert_pair_is_refused(int value) {
    stw_timer *timer;
    stw_hook *hook;
    stw_checkpoint_options checkpoints = STW_CHECKPOINT_OPTIONS_INIT;
    stw_event_options events = STW_EVENT_OPTIONS_INIT;
    stw_logging_options logging = STW_LOGGING_OPTIONS_INIT;
    checkpoints.directory = events.directory = "run";
    checkpoints.every_steps = events.every_steps = logging.every_runs = value;
    checkpoints.every_secs = events.every_secs = logging.every_secs = value;
    const char *why = "exactly one";
    assert_error(stw_timer_create(value, value, &timer), STW_INVALID_ARGUMENT, why);
    assert_error(stw_stop_at_step_hook(value, value, &hook), STW_INVALID_ARGUMENT, why);
    assert_error(stw_checkpoint_hook(&checkpoints, &hook), STW_INVALID_ARGUMENT, why);
    assert_error(stw_summary_hook(&events, NULL, 0, &hook), STW_INVALID_ARGUMENT, why);
    assert_error(stw_profiler_hook(&events, true, false, &hook), STW_INVALID_ARGUMENT, why);
    assert_error(stw_logging_hook(&logging, &hook), STW_INVALID_ARGUMENT, why);
}

TEST(both_or_neither_of_a_pair_is_refused) {
    assert_pair_is_refused(2);
    assert_pair_is_refused(STW_DEFAULT);
}

RUN_TESTS(CASE(a_timer_of_steps), CASE(a_timer_of_seconds),
          CASE(both_or_neither_of_a_pair_is_refused))
