/* How a loop ends, what it ranks, and what it refuses to lose. */
#include <math.h>
#include <signal.h>
#include <stdatomic.h>

#include <steward/steward.h>

#include "support/events.h"
#include "support/held_disk.h"
#include "support/test.h"
#include "support/test_clock.h"

static stw_loop_options options;
static double count; /* of the steps */

static void set_options(int64_t last_step, int64_t save_steps) {
    options = (stw_loop_options)STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = last_step;
    options.save_steps = save_steps;
}

static stw_loop *counting_loop(void) {
    count = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "count", STW_FLOAT64, &count, 0, NULL);
    return loop;
}

static stw_status *count_to_the_end(stw_loop *loop) {
    while (stw_loop_next(loop, NULL)) count++;
    return stw_loop_finish(loop);
}

static double saved_count(int64_t step) {
    stw_bundle *bundle;
    double saved;
    assert_ok(stw_bundle_open(text("run/model.ckpt-%d", (int)step), &bundle));
    assert_ok(stw_bundle_read_into(bundle, "count", &saved, sizeof saved));
    stw_bundle_close(bundle);
    return saved;
}

/* As "value@step", or "" for none. */
static const char *best(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const stw_checkpoint_info *info = stw_checkpoint_list_best(list);
    const char *found = info ? text("%g@%d", info->metric_value, (int)info->step) : "";
    if (info) assert_true(saved_count(info->step) == (double)info->step);
    stw_checkpoint_list_destroy(list);
    return found;
}

/* ---- The end ---- */

static int steps_begun_until(int64_t end, bool by_input) {
    int begun = 0;
    stw_loop *loop = counting_loop();
    for (int64_t step; stw_loop_next(loop, &step); begun++) {
        if (by_input && step == end)
            stw_loop_fail(loop, stw_status_create(STW_OUT_OF_RANGE, "no more"));
        else if (++count == (double)end && !by_input)
            stw_loop_stop(loop);
    }
    assert_ok(stw_loop_finish(loop));
    return begun;
}

TEST(a_run_that_was_stopped_or_ran_out_of_input_takes_no_more_steps) {
    for (int by_input = 0; by_input <= 1; by_input++) {
        set_options(100, 5);
        options.logdir = text("run%d", by_input);
        assert_int_equal(steps_begun_until(10, by_input), 10 + by_input);
        assert_int_equal(steps_begun_until(20, by_input), 0);
        assert_true(count == 10);
        options.last_step = 101;
        assert_int_equal(steps_begun_until(20, by_input), 10 + by_input);
    }
}

TEST(the_status_can_be_asked_before_the_finish) {
    set_options(6, 100);
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) {
        assert_null(stw_loop_status(loop));
        if (++count == 3) stw_preempt();
    }
    assert_int_equal(stw_status_code(stw_loop_status(loop)), STW_PREEMPTED);
    assert_error(stw_loop_finish(loop), STW_PREEMPTED, "");

    control_the_disk();
    loop = counting_loop();
    while (stw_loop_next(loop, NULL)) count++, disk_is_full = true;
    assert_contains(stw_status_message(stw_loop_status(loop)), "cannot save");
    assert_error(stw_loop_finish(loop), STW_RESOURCE_EXHAUSTED, "model.ckpt-6");

    disk_is_full = false;
    loop = counting_loop();
    while (stw_loop_next(loop, NULL)) count++;
    assert_null(stw_loop_status(loop));
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(stw_status_code(stw_loop_status(NULL)), STW_RESOURCE_EXHAUSTED);
}

TEST(a_signal_between_the_loop_and_the_finish_stops_the_next_run) {
    set_options(3, 100);
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) count++;
    assert_int_equal(raise(SIGTERM), 0);
    assert_ok(stw_loop_finish(loop));
    options.logdir = "next";
    assert_error(count_to_the_end(counting_loop()), STW_PREEMPTED, "SIGTERM");
    assert_true(count == 0);
}

static void note_hang(void *has_hung, int64_t step) {
    (void)step;
    *(atomic_bool *)has_hung = true;
}

TEST(the_wait_for_a_step_after_a_signal_is_reported_and_limited) {
    atomic_bool has_hung = false;
    stw_safety safety = STW_SAFETY_INIT;
    safety.on_hang = note_hang;
    safety.user = &has_hung;
    set_options(10, 100);
    options.safety = &safety;
    options.stop_grace_secs = 25;
    test_clock_start();
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) {
        if (++count < 4) continue;
        assert_int_equal(raise(SIGTERM), 0);
        assert_eventually((test_clock_advance(0.05), has_hung));
    }
    assert_error(stw_loop_finish(loop), STW_PREEMPTED, "SIGTERM");
    assert_int_equal(logged("SIGTERM: waiting up to 25 s for step 4 to end"), 1);
    assert_int_equal(logged("step 4 did not end within 25 s"), 1);
    assert_true(saved_count(4) == 4);
    options.stop_grace_secs = -1;
    assert_error(count_to_the_end(counting_loop()), STW_INVALID_ARGUMENT, "stop_grace_secs");
}

/* ---- Values ---- */

static stw_status *score_afterwards(double score, int64_t preempted_at) {
    options.best_metric = "score";
    options.patience = 2;
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) {
        if (++count == 2) stw_loop_scalar(loop, "score", 5);
        if (count == (double)preempted_at) stw_preempt();
    }
    count = -1;
    stw_loop_scalar(loop, "score", score);
    return stw_loop_finish(loop);
}

TEST(a_value_after_the_loop_ranks_the_last_checkpoint_and_changes_nothing_else) {
    set_options(10, 100);
    options.keep = 1;
    for (int launch = 0; launch < 3; launch++) assert_ok(score_afterwards(7, -1));
    assert_string_equal(best(), "5@2");
    assert_true(saved_count(10) == 10);

    options.last_step = 12; /* which it reaches only if those three did not use its patience up */
    assert_ok(score_afterwards(1, -1));
    assert_string_equal(best(), "1@12");
    assert_false(file_exists("run/model.ckpt-2.index"));
}

TEST(a_value_after_a_preemption_ranks_nothing) {
    set_options(10, 100);
    assert_error(score_afterwards(1, 6), STW_PREEMPTED, "");
    assert_string_equal(best(), "5@2");
}

static stw_status *evaluate_first(int64_t failing_step) {
    static const double scores[] = {9, 4, 6, 7, 8};
    options.best_metric = "score";
    options.evaluates_first = true;
    options.patience = 2;
    stw_loop *loop = counting_loop();
    for (int64_t step; stw_loop_next(loop, &step); count++) {
        if (step % 5 == 0) stw_loop_scalar(loop, "score", scores[step / 5]);
        if (step == failing_step) stw_loop_fail(loop, stw_status_create(STW_INTERNAL, "a bug"));
    }
    return stw_loop_finish(loop);
}

TEST(a_value_before_the_update_ranks_the_state_that_was_measured) {
    set_options(24, 100);
    assert_error(evaluate_first(10), STW_INTERNAL, "a bug");
    assert_ok(evaluate_first(-1)); /* it reports the value of step 10 again, which counts once */
    assert_true(count == 16);
    assert_string_equal(best(), "4@5");
    assert_contains(events_in("run"), "score=4@5");
}

TEST(a_value_that_should_come_before_the_update_is_refused_after_it) {
    set_options(24, 100);
    options.evaluates_first = true;
    assert_error(count_to_the_end(counting_loop()), STW_INVALID_ARGUMENT, "needs a best_metric");
    options.best_metric = "score";
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) stw_loop_scalar(loop, "score", ++count);
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "had changed 'count'");
    assert_string_equal(best(), "");
}

/* ---- Saved state ---- */

TEST(state_that_is_no_longer_tracked_is_dropped_only_on_request) {
    float moments[2] = {0};
    set_options(3, 1);
    stw_loop *loop = counting_loop();
    stw_loop_track(loop, "adam/m", STW_FLOAT32, &moments[0], 0, NULL);
    stw_loop_track(loop, "adam/v", STW_FLOAT32, &moments[1], 0, NULL);
    assert_ok(count_to_the_end(loop));

    const char *before = files_in("run");
    options.last_step = 20;
    assert_error(count_to_the_end(counting_loop()), STW_FAILED_PRECONDITION, "'adam/m' and 1 more");
    loop = counting_loop();
    stw_loop_drop(loop, "adam/m");
    stw_loop_drop(loop, "adam/");
    assert_error(count_to_the_end(loop), STW_FAILED_PRECONDITION, "'adam/v', which");
    assert_string_equal(files_in("run"), before);

    options.save_steps = 0; /* so it loses nothing */
    assert_ok(count_to_the_end(counting_loop()));
    options.save_steps = 1;
    loop = counting_loop();
    stw_loop_drop(loop, "adam/*");
    assert_ok(count_to_the_end(loop));
    assert_true(saved_count(20) == 20);
}

/* ---- Failed saves ---- */

TEST(the_last_state_is_saved_after_a_failed_save) {
    control_the_disk();
    set_options(11, 10);
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) {
        if (++count == 10) wait_for_first_save(), disk_is_full = true;
        if (count < 11) continue;
        assert_eventually(saves_failed == 1);
        disk_is_full = false;
    }
    assert_error(stw_loop_finish(loop), STW_RESOURCE_EXHAUSTED, "model.ckpt-10");
    assert_true(saved_count(11) == 11);
}

static int attempts;

static stw_status *note_attempt(void *user, stw_session *session, int64_t bad_step, int attempt) {
    (void)user, (void)session;
    assert_int_equal(bad_step, 19);
    assert_int_equal(attempt, ++attempts);
    return NULL;
}

/* Each attempt gets one step further before its save has found the NaN. */
TEST(steps_beside_a_save_that_finds_nan_are_no_progress) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 3;
    safety.on_rollback = note_attempt;
    set_options(100, 10);
    options.safety = &safety;
    control_the_disk();
    stw_loop *loop = counting_loop();
    for (int64_t step; stw_loop_next(loop, &step);) {
        count = step == 15 ? NAN : count + 1;
        if (step == 19) assert_eventually(file_exists("run/model.ckpt-10.index"));
        if (step == 19) disk_is_held = true;
        if (step == 22 + attempts) disk_is_held = false;
    }
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "gave up after 3 rollback");
    assert_int_equal(attempts, 3);
}

RUN_TESTS(CASE(a_run_that_was_stopped_or_ran_out_of_input_takes_no_more_steps),
          CASE(the_status_can_be_asked_before_the_finish),
          CASE(a_signal_between_the_loop_and_the_finish_stops_the_next_run),
          CASE(the_wait_for_a_step_after_a_signal_is_reported_and_limited),
          CASE(a_value_after_the_loop_ranks_the_last_checkpoint_and_changes_nothing_else),
          CASE(a_value_after_a_preemption_ranks_nothing),
          CASE(a_value_before_the_update_ranks_the_state_that_was_measured),
          CASE(a_value_that_should_come_before_the_update_is_refused_after_it),
          CASE(state_that_is_no_longer_tracked_is_dropped_only_on_request),
          CASE(the_last_state_is_saved_after_a_failed_save),
          CASE(steps_beside_a_save_that_finds_nan_are_no_progress))
