/* A monitored session's life: creation, recovery and the ways that it ends. */
#include "base/clock.h"
#include "support/events.h"
#include "support/rig.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

/* ---- Creation ---- */

TEST(a_failed_begin_closes_only_the_hooks_before_it) {
    rig.engine = toy_counter();
    rig_probe((probe){.name = "a"});
    rig_probe((probe){"b", .fault = {AT_BEGIN, 1, 1, STW_OUT_OF_RANGE}});
    rig_probe((probe){.name = "c"});
    assert_error(rig_try_open(), STW_OUT_OF_RANGE, "injected");
    assert_null(rig.session);
    assert_string_equal(take_notes(), "a.begin b.begin a.close");
}

static int attempts;

static stw_status *create_on_attempt(void *first_good, stw_engine *engine, stw_session **out) {
    if (++attempts < *(int *)first_good) return stw_status_create(STW_ABORTED, "task is down");
    STW_TRY(stw_session_create(engine, NULL, out));
    assert_ok(stw_session_run_op(*out, "init"));
    return NULL;
}

static stw_status *open_on_attempt(int first_good) {
    static int setting;
    setting = first_good;
    attempts = 0;
    rig.engine = toy_counter();
    rig.options.create_session = create_on_attempt;
    rig.options.user = &setting;
    return rig_try_open();
}

TEST(an_aborted_creation_is_tried_again) {
    assert_ok(open_on_attempt(2));
    assert_int_equal(attempts, 2);
    assert_string_equal(rig_inc(1), "1");
}

TEST(creation_backs_off_and_gives_up) {
    test_clock_start();
    assert_error(open_on_attempt(1000), STW_ABORTED, "gave up after 10 recovery attempts");
    assert_int_equal(attempts, 11);
    assert_float_equal(stw_now(), 51.1, 0.01); /* 0, then 0.1 doubled up to 25.6 */
}

/* ---- Recovery ---- */

TEST(a_run_tells_once_that_it_was_rewound) {
    rig.engine = toy_counter();
    rig_save_every(2);
    rig_failing(AT_BEFORE_RUN, 4, 4, STW_ABORTED);
    rig_open();
    assert_string_equal(rig_inc(3), "1 2 3");
    assert_false(stw_run_rewound(rig.run));
    assert_string_equal(rig_inc(1), "3");
    assert_true(stw_run_rewound(rig.run));
    assert_string_equal(rig_inc(1), "4");
    assert_false(stw_run_rewound(rig.run));
}

TEST(a_recovery_neither_saves_nor_logs_the_graph_again) {
    rig.engine = toy_counter();
    rig_save_every(100);
    rig_failing(AT_BEFORE_RUN, 1, 2, STW_UNAVAILABLE);
    test_clock_start();
    rig_open();
    rig_inc(1);
    assert_ok(rig_finish(NULL));
    assert_string_equal(events_in("run"), "version graph meta_graph CHECKPOINT@0 START@1 START@1 "
                                          "START@1 CHECKPOINT@1");
}

TEST(progress_resets_the_count_of_recoveries) {
    rig.engine = toy_counter();
    rig_save_every(1);
    rig.safety.max_recoveries = 1;
    probe *hook = rig_probe((probe){0});
    rig_open();
    for (int step = 1; step <= 3; step++) {
        int next = hook->calls[AT_BEFORE_RUN] + 1;
        hook->fault = (struct probe_fault){AT_BEFORE_RUN, next, next, STW_ABORTED};
        assert_true(rig_fetch("inc") == step);
    }
    assert_int_equal(hook->calls[AT_CREATE], 4);
}

static stw_coordinator *coordinator;

static stw_status *remember_coordinator(stw_context *context) {
    coordinator = stw_context_coordinator(context);
    return NULL;
}

static stw_status *fail_with(void *code, stw_coordinator *unused) {
    (void)unused;
    return stw_status_create(*(stw_code *)code, "in a thread");
}

static const probe *open_with_failed_thread(stw_code code) {
    rig.engine = toy_counter();
    const probe *hook = rig_probe((probe){.on[AT_CREATE] = remember_coordinator});
    rig_open();
    assert_ok(stw_coordinator_start(coordinator, "failing", fail_with, &code));
    assert_true(stw_coordinator_wait_for_stop(coordinator, 30));
    return hook;
}

TEST(the_stop_check_recovers_from_a_threads_preemption) {
    const probe *hook = open_with_failed_thread(STW_ABORTED);
    assert_false(stw_session_should_stop(rig.session));
    assert_int_equal(hook->calls[AT_CREATE], 2);
    assert_string_equal(rig_inc(1), "1");
    assert_ok(rig_finish(NULL));
}

TEST(a_threads_error_stops_training_and_comes_from_the_close) {
    const probe *hook = open_with_failed_thread(STW_INTERNAL);
    assert_true(stw_session_should_stop(rig.session));
    assert_string_equal(rig_inc(1), "1");
    assert_error(rig_finish(NULL), STW_INTERNAL, "in a thread");
    assert_int_equal(hook->calls[AT_END], 1);
}

/* ---- The singular form ---- */

TEST(a_singular_session_does_not_recover) {
    rig.engine = toy_counter();
    const probe *hook = rig_failing(AT_BEFORE_RUN, 2, 2, STW_ABORTED);
    rig.options.singular = true;
    rig_open();
    rig_inc(1);
    assert_error(stw_session_run_op(rig.session, "inc"), STW_ABORTED, "injected");
    assert_int_equal(hook->calls[AT_CREATE], 1);
    assert_true(toy_fetch(rig.session, "global_step") == 1);
}

TEST(a_singular_sessions_stop_check_returns_a_threads_error) {
    rig.options.singular = true;
    const probe *hook = open_with_failed_thread(STW_ABORTED);
    bool stop;
    assert_error(stw_session_check_stop(rig.session, &stop), STW_ABORTED, "in a thread");
    assert_true(stop);
    assert_int_equal(hook->calls[AT_CREATE], 1);
}

/* ---- Endings ---- */

TEST(only_a_clean_ending_calls_end) {
    rig.engine = toy_counter();
    const probe *hook = rig_probe((probe){0});
    rig_open();
    assert_ok(rig_finish(stw_status_create(STW_OUT_OF_RANGE, "no more input")));
    assert_int_equal(hook->calls[AT_END], 1);
    rig_open();
    assert_error(rig_finish(stw_status_create(STW_INTERNAL, "failed")), STW_INTERNAL, "failed");
    assert_int_equal(hook->calls[AT_END], 1);
    assert_int_equal(hook->calls[AT_CLOSE], 2);
}

static void assert_is_a_clean_stop_of_a_step(stw_code code) {
    rig.engine = toy_counter();
    rig_save_every(100);
    const probe *hook = rig_failing(AT_BEFORE_RUN, 3, 3, code);
    rig.options.clean_stop_codes = STW_CODE_BIT(code);
    rig_open();
    rig_inc(2);
    stw_status *status = stw_session_run_op(rig.session, "inc");
    assert_int_equal(stw_status_code(status), code);
    assert_ok(rig_finish(status));
    assert_int_equal(hook->calls[AT_END], 1);
    assert_string_equal(rig_saved_steps(), "0 2");
}

TEST(a_steps_clean_stop_code_ends_training_cleanly) {
    assert_is_a_clean_stop_of_a_step(STW_NOT_FOUND);
}

TEST(a_clean_stop_code_is_not_recovered_from) {
    assert_is_a_clean_stop_of_a_step(STW_UNAVAILABLE);
}

TEST(a_threads_clean_stop_code_ends_training_cleanly) {
    rig.options.clean_stop_codes = STW_CODE_BIT(STW_NOT_FOUND);
    open_with_failed_thread(STW_NOT_FOUND);
    assert_true(stw_session_should_stop(rig.session));
    assert_ok(rig_finish(NULL));
}

TEST(by_default_a_thread_has_no_clean_stop_code) {
    open_with_failed_thread(STW_OUT_OF_RANGE);
    assert_error(rig_finish(NULL), STW_OUT_OF_RANGE, "in a thread");
}

TEST(a_failed_end_skips_the_others_but_not_the_save) {
    rig.engine = toy_counter();
    rig_failing(AT_END, 1, 1, STW_INTERNAL);
    rig_save_every(100);
    const probe *last = rig_probe((probe){0});
    rig_open();
    rig_inc(2);
    assert_error(rig_finish(NULL), STW_INTERNAL, "injected");
    assert_int_equal(last->calls[AT_END], 0);
    assert_int_equal(last->calls[AT_CLOSE], 1);
    assert_string_equal(rig_saved_steps(), "0 2");
}

TEST(a_second_close_calls_no_hook) {
    rig.engine = toy_counter();
    rig_probe((probe){.name = "a"});
    rig_open();
    assert_ok(stw_session_close(rig.session));
    take_notes();
    assert_error(stw_session_close(rig.session), STW_FAILED_PRECONDITION, "already closed");
    assert_error(stw_session_run_op(rig.session, "inc"), STW_FAILED_PRECONDITION, "already closed");
    assert_true(stw_session_should_stop(rig.session));
    assert_ok(rig_finish(NULL));
    assert_string_equal(take_notes(), "");
}

RUN_TESTS(RIG_CASE(a_failed_begin_closes_only_the_hooks_before_it),
          RIG_CASE(an_aborted_creation_is_tried_again), RIG_CASE(creation_backs_off_and_gives_up),
          RIG_CASE(a_run_tells_once_that_it_was_rewound),
          RIG_CASE(a_recovery_neither_saves_nor_logs_the_graph_again),
          RIG_CASE(progress_resets_the_count_of_recoveries),
          RIG_CASE(the_stop_check_recovers_from_a_threads_preemption),
          RIG_CASE(a_threads_error_stops_training_and_comes_from_the_close),
          RIG_CASE(a_singular_session_does_not_recover),
          RIG_CASE(a_singular_sessions_stop_check_returns_a_threads_error),
          RIG_CASE(only_a_clean_ending_calls_end),
          RIG_CASE(a_steps_clean_stop_code_ends_training_cleanly),
          RIG_CASE(a_clean_stop_code_is_not_recovered_from),
          RIG_CASE(a_threads_clean_stop_code_ends_training_cleanly),
          RIG_CASE(by_default_a_thread_has_no_clean_stop_code),
          RIG_CASE(a_failed_end_skips_the_others_but_not_the_save),
          RIG_CASE(a_second_close_calls_no_hook))
