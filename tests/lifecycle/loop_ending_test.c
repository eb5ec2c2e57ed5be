/* How a loop ends, what it ranks, and what it refuses to lose. */
#include <math.h>
#include <signal.h>
#include <stdatomic.h>

#include <steward/steward.h>

#include "support/held_disk.h"
#include "support/test.h"
#include "support/test_clock.h"

static stw_loop_options options;
static double count; /* of the steps */

static void set_options(int64_t last_step, int64_t save_steps) {
    static stw_safety safety = STW_SAFETY_INIT;
    safety.save_retry_secs = 0; /* tests/surroundings has the retries */
    options = (stw_loop_options)STW_LOOP_OPTIONS_INIT;
    options.safety = &safety;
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

static const char *curve(const char *tag) {
    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    const stw_curve *found = stw_curves_find(curves, tag);
    const char *points = "";
    for (size_t i = 0; found && i < found->count; i++)
        points = text("%s %g@%d", points, found->points[i].value, (int)found->points[i].step);
    stw_curves_destroy(curves);
    return points;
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
    assert_ok(score_afterwards(1, -1)); /* the checkpoint has its value */
    assert_string_equal(best(), "5@2");
    assert_true(saved_count(10) == 10);
    assert_string_equal(curve("score"), " 5@2 7@10");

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

static stw_status *evaluate_first(int64_t failing_step, stw_code code) {
    static const double scores[] = {9, 4, 6, 7, 8};
    options.best_metric = "score";
    options.evaluates_first = true;
    options.patience = 2;
    stw_loop *loop = counting_loop();
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step % 5 == 0) stw_loop_scalar(loop, "score", scores[step / 5]);
        if (step == failing_step) stw_loop_fail(loop, stw_status_create(code, "a bug"));
        count += step != failing_step;
    }
    return stw_loop_finish(loop);
}

TEST(a_value_before_the_update_ranks_the_state_that_was_measured) {
    set_options(24, 100);
    assert_error(evaluate_first(10, STW_INTERNAL), STW_INTERNAL, "a bug");
    assert_ok(
        evaluate_first(-1, STW_OK)); /* it reports the value of step 10 again, which counts once */
    assert_true(count == 16);
    assert_string_equal(best(), "4@5");
    assert_string_equal(curve("score"), " 9@0 4@5 6@10 7@15");
}

TEST(a_value_before_the_end_of_the_input_counts_once) {
    set_options(24, 100);
    assert_ok(evaluate_first(10, STW_OUT_OF_RANGE));
    options.last_step++;
    assert_ok(evaluate_first(-1, STW_OK));
    assert_true(count == 16);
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

static stw_status *fail_once(void *failures, void *host, size_t size) {
    *(double *)host = count;
    (void)size;
    bool fails = count == 3 && (*(int *)failures)++ == 0;
    return stw_status_create(fails ? STW_INTERNAL : STW_OK, "device lost");
}

static stw_status *copy_in(void *user, const void *host, size_t size) {
    (void)user, (void)host, (void)size;
    return NULL;
}

TEST(a_value_whose_save_fails_ranks_no_later_state) {
    set_options(9, 100);
    options.best_metric = "score";
    options.evaluates_first = true;
    stw_loop *loop = counting_loop();
    stw_loop_track_device(loop, "device", STW_FLOAT64, 0, NULL, fail_once, copy_in, &(int){0});
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step == 3) stw_loop_scalar(loop, "score", 1);
        count++;
    }
    assert_error(stw_loop_finish(loop), STW_INTERNAL, "device lost");
    assert_true(saved_count(4) == 4);
    assert_string_equal(best(), "");
}

TEST(a_value_after_a_stop_and_a_break_is_of_the_last_state) {
    set_options(9, 100);
    options.best_metric = "score";
    options.evaluates_first = true;
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL) && ++count < 4) {}
    stw_loop_stop(loop);
    stw_loop_scalar(loop, "score", 1);
    assert_ok(stw_loop_finish(loop));
    assert_string_equal(best(), "1@4");
}

/* ---- Hooks and callbacks ---- */

static stw_status *run_with_hook(stw_hook *hook) {
    options.hooks = &hook;
    options.hook_count = 1;
    stw_status *status = count_to_the_end(counting_loop());
    stw_hook_destroy(hook);
    return status;
}

static stw_status *run_with_callback(stw_status *(*after_create_session)(void *, stw_context *)) {
    stw_hook *hook;
    const stw_hook_vtable vtable = {sizeof vtable, .after_create_session = after_create_session};
    assert_ok(stw_hook_create(&vtable, NULL, &hook));
    return run_with_hook(hook);
}

TEST(a_hook_that_stops_later_does_not_raise_the_last_step) {
    set_options(10, 100);
    stw_hook *hook;
    assert_ok(stw_stop_at_step_hook(STW_DEFAULT, 100, &hook));
    assert_ok(run_with_hook(hook));
    assert_true(count == 10);
}

static stw_status *score_the_start(void *user, stw_context *context) {
    (void)user;
    return stw_context_report(context, "score", 0.5);
}

TEST(a_hook_may_rank_the_initial_state) {
    set_options(3, 100);
    options.best_metric = "score";
    assert_ok(run_with_callback(score_the_start));
    assert_string_equal(best(), "0.5@0");
}

static stw_status *run_out_of_range(void *user, stw_context *context) {
    (void)user, (void)context;
    return stw_status_create(STW_OUT_OF_RANGE, "a bad index");
}

TEST(a_start_that_is_out_of_range_is_no_end_of_the_input) {
    set_options(3, 100);
    assert_error(run_with_callback(run_out_of_range), STW_OUT_OF_RANGE, "a bad index");
}

static stw_status *go_back_to_2(void *user, stw_session *session, int64_t bad_step, int attempt) {
    (void)user, (void)bad_step, (void)attempt;
    stw_saver *saver;
    STW_TRY(stw_saver_create(stw_session_engine(session), NULL, &saver));
    stw_status *status = stw_saver_restore(saver, session, "run/model.ckpt-2");
    stw_saver_destroy(saver);
    return status;
}

TEST(a_checkpoint_that_a_callback_restores_brings_its_step) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 1;
    safety.on_rollback = go_back_to_2;
    set_options(10, 2);
    options.safety = &safety;
    int steps_run = 0;
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) {
        stw_loop_loss(loop, ++steps_run == 7 ? NAN : 1);
        count++;
    }
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(steps_run, 7 + 8);
    assert_true(saved_count(10) == 10);
}

TEST(a_repeated_rollback_does_not_go_back_to_an_old_best_checkpoint) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 2;
    set_options(100, 10);
    options.safety = &safety;
    options.keep = 1;
    options.best_metric = "score";
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) {
        if (++count == 5) stw_loop_scalar(loop, "score", 1);
        stw_loop_loss(loop, count == 58 ? NAN : 1);
    }
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "gave up");
    assert_int_equal(logged("model.ckpt-55"), 2);
    assert_false(file_exists("run/abandoned-1"));
}

/* The best of the first attempt is given up with its checkpoint, and the one before is back. */
TEST(a_repeated_rollback_finds_the_best_checkpoint_of_its_time) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 2;
    set_options(90, 10);
    options.safety = &safety;
    options.keep = 2;
    options.best_metric = "score";
    int failures = 0;
    stw_loop *loop = counting_loop();
    while (stw_loop_next(loop, NULL)) {
        if (++count == 10) stw_loop_scalar(loop, "score", 2);
        if (count == 50) stw_loop_scalar(loop, "score", failures == 0 ? 1 : 5);
        if (count == 80) stw_loop_scalar(loop, "score", 3);
        stw_loop_loss(loop, count == 55 && failures++ < 2 ? NAN : 1);
    }
    assert_ok(stw_loop_finish(loop));
    assert_string_equal(best(), "2@10");

    options.last_step = 120;
    loop = counting_loop();
    while (stw_loop_next(loop, NULL))
        if (++count == 100) stw_loop_scalar(loop, "score", 1);
    assert_ok(stw_loop_finish(loop));
    assert_string_equal(best(), "1@100");
    assert_false(file_exists("run/model.ckpt-10.index"));
}

TEST(an_input_that_ends_at_the_old_last_step_finishes_the_run) {
    set_options(10, 5);
    assert_ok(count_to_the_end(counting_loop()));
    options.last_step = 20;
    assert_int_equal(steps_begun_until(10, true), 1);
    assert_int_equal(steps_begun_until(15, true), 0);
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
    assert_error(count_to_the_end(counting_loop()), STW_FAILED_PRECONDITION,
                 "'adam/m', 'adam/v', which");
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
          CASE(a_value_whose_save_fails_ranks_no_later_state),
          CASE(a_value_after_a_stop_and_a_break_is_of_the_last_state),
          CASE(a_hook_that_stops_later_does_not_raise_the_last_step),
          CASE(a_hook_may_rank_the_initial_state),
          CASE(a_start_that_is_out_of_range_is_no_end_of_the_input),
          CASE(a_checkpoint_that_a_callback_restores_brings_its_step),
          CASE(a_repeated_rollback_does_not_go_back_to_an_old_best_checkpoint),
          CASE(an_input_that_ends_at_the_old_last_step_finishes_the_run),
          CASE(a_value_before_the_end_of_the_input_counts_once),
          CASE(a_repeated_rollback_finds_the_best_checkpoint_of_its_time),
          CASE(state_that_is_no_longer_tracked_is_dropped_only_on_request),
          CASE(the_last_state_is_saved_after_a_failed_save),
          CASE(steps_beside_a_save_that_finds_nan_are_no_progress))
