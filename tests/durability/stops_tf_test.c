/* The ways that a run ends: cleanly, by a signal, by a failure, by NaN and by a hang. */
#include <signal.h>
#include <sysexits.h>

#include "support/tensorflow/trainer.h"

static void assert_ends_the_same(api_kind which, int64_t resumed_at) {
    assert_int_equal(RUN(0, .api = which, .last_step = 30)->resumed_at, resumed_at);
    assert_int_equal(weights_in("run"), weights_after(which, 30));
}

/* ---- Signals ---- */

static void check_preemption(job work, int signal, const char *cause) {
    work.last_step = 30;
    work.fault = PAUSE;
    work.at_step = 7;
    const report *ended = wait_for(preempt_job(start_job(work), signal));
    assert_int_equal(ended->exit_status, EX_TEMPFAIL);
    assert_contains(ended->log, text("stopped by %s", cause));
    assert_string_equal(steps_in("run"), "0 7");
    assert_int_equal(weights_in("run"), weights_after(work.api, 7));
}

TEST(sigterm_in_a_step_saves_after_it) {
    EACH_API(d) {
        check_preemption((job){.api = d}, SIGTERM, "SIGTERM");
        assert_ends_the_same(d, 7);
    }
}

TEST(sigint_saves) {
    EACH_API(d) check_preemption((job){.api = d}, SIGINT, "SIGINT");
}

TEST(sigusr1_saves) {
    EACH_API(d) check_preemption((job){.api = d}, SIGUSR1, "SIGUSR1");
}

/* The trainer itself asserts that each handler is as it was once the run has ended. */
TEST(a_programs_own_handler_stays_in_charge) {
    EACH_API(d)
    check_preemption((job){.api = d, .has_own_handler = true}, SIGTERM, "stw_preempt()");
}

TEST(a_repeated_sigint_ends_the_process_at_once) {
    EACH_API(d) {
        report *running = start_job((job){d, .last_step = 30, .fault = PAUSE, .at_step = 7});
        assert_int_equal(kill(preempt_job(running, SIGINT)->pid, SIGINT), 0);
        assert_int_equal(wait_for(running)->exit_status, -SIGINT);
        assert_string_equal(steps_in("run"), "0");
    }
}

TEST(a_blocked_step_is_cancelled_after_the_grace) {
    EACH_API(d) {
        const job work = {d, .model = "blocking", .last_step = 30, .fault = BLOCKED_RUN,
                          .at_step = 7};
        const report *ended = wait_for(preempt_job(start_job(work), SIGTERM));
        assert_contains(ended->log, "stopped by SIGTERM");
        assert_contains(ended->log, "step 7 did not end within 120 s");
        assert_int_equal(ended->exit_status, EX_TEMPFAIL);
        assert_string_equal(steps_in("run"), "0");
    }
}

/* ---- The last checkpoint ---- */

TEST(the_end_of_the_input_saves) {
    EACH_API(d) {
        RUN(0, d, .last_step = 30, .fault = END_OF_INPUT, .at_step = 8);
        assert_string_equal(steps_in("run"), "0 7");
        assert_int_equal(weights_in("run"), weights_after(d, 7));
    }
}

TEST(an_error_between_steps_or_in_an_earlier_hooks_end_saves) {
    EACH_API(d) {
        if (d == BASIC_TRAIN_LOOP) continue; /* it runs none of the program's code between steps */
        RUN(1, d, .last_step = 30, .fault = FAILURE_BETWEEN_STEPS, .at_step = 7);
        assert_string_equal(steps_in("run"), "0 7");
        if (d == SUPERVISOR) continue; /* it has no hooks */
        RUN(1, d, .last_step = 9, .fault = FAILING_END_HOOK);
        assert_string_equal(steps_in("run"), "0 7 9");
    }
}

TEST(a_failed_step_is_not_saved) {
    EACH_API(d) {
        assert_contains(RUN(1, d, .last_step = 30, .fault = FAILED_STEP, .at_step = 7)->log, "bug");
        assert_string_equal(steps_in("run"), "0");
    }
}

TEST(a_step_that_stands_still_is_saved_at_the_close) {
    EACH_API(d) {
        RUN(0, d, .last_step = 7, .step_stands_still = true);
        assert_string_equal(steps_in("run"), "0");
        assert_int_equal(weights_in("run"), weights_after(d, 7));
    }
}

TEST(a_step_that_stands_still_is_saved_by_the_interval) {
    report *running = start_job((job){
        .last_step = 30, .save_steps = 7, .step_stands_still = true, .fault = PAUSE, .at_step = 9});
    assert_eventually(running->is_paused);
    kill_job(running);
    assert_int_equal(weights_in("run"), weights_after(TRAINING_SESSION, 7));
}

/* ---- NaN ---- */

static void check_nan(job work, fault what, int64_t at_step, const char *message) {
    work.fault = what;
    work.at_step = at_step;
    assert_contains(run_job(1, work)->log, message);
    assert_string_equal(steps_in("run"), "0 20");
}

TEST(nan_is_never_saved_by_default) {
    EACH_API(d) {
        RUN(0, d, .last_step = 20);
        const job work = {d, .last_step = 30};
        check_nan(work, NAN_LOSS, 25, "NaN loss");
        check_nan(work, INFINITE_LOSS, 25, "it is inf");
        check_nan(work, NAN_UPDATE, 30, "'w' has become NaN");
    }
}

TEST(nan_between_saves_or_on_a_save_step) {
    RUN(0, .last_step = 20);
    for (api_kind d = TRAINING_SESSION; d <= MONITORED_SESSION; d++) {
        const job work = {d, .last_step = 40, .save_steps = 10};
        check_nan(work, NAN_LOSS, 25, "step 25: NaN loss");
        check_nan(work, NAN_LOSS, 30, "step 30: NaN loss");
        check_nan(work, NAN_UPDATE, 30, "'w' has become NaN");
    }
    assert_ends_the_same(TRAINING_SESSION, 20);
}

TEST(a_nan_hook_that_only_warns_saves_nothing_either) {
    RUN(0, .last_step = 20);
    const report *ended = RUN(0, MONITORED_SESSION, .last_step = 30, .save_steps = 5,
                              .only_warns_of_nan = true, .fault = NAN_LOSS, .at_step = 25);
    assert_contains(ended->log, "step 25: NaN loss");
    assert_string_equal(steps_in("run"), "0 20");
}

TEST(a_rollback_finishes_the_run_or_stops_at_its_limit) {
    EACH_API(d) {
        if (d == SUPERVISOR) continue; /* it leaves recovery to the basic train loop */
        RUN(0, d, .last_step = 20);
        job work = {d,
                    .last_step = 30,
                    .max_rollbacks = 2,
                    .fault = NAN_LOSS,
                    .at_step = 25,
                    .every_time = true};
        const report *ended = run_job(1, work);
        assert_contains(ended->log, "rollback 1 went from 24 to 20");
        assert_contains(ended->log, "rollback 2 went from 24 to 0");
        assert_contains(ended->log, "gave up after 2 rollback attempts");
        assert_string_equal(steps_in("run"), "0");
        assert_string_equal(steps_in("run/abandoned-1"), "20");

        RUN(0, d, .last_step = 20);
        work.every_time = false;
        assert_int_equal(run_job(0, work)->steps_begun, 15);
        assert_int_equal(weights_in("run"), weights_after(d, 30));
    }
}

TEST(the_callback_may_lower_the_rate) {
    RUN(0, .last_step = 30, .save_steps = 10, .max_rollbacks = 1, .fault = NAN_UPDATE,
        .at_step = 25, .every_time = true, .lowers_rate = true);
    assert_string_equal(steps_in("run"), "0 10 20 30");
    assert_int_not_equal(checksum_at("run/model.ckpt-20", "rate"),
                         checksum_at("run/model.ckpt-30", "rate"));
}

TEST(nan_from_the_last_step_is_rolled_back_too) {
    EACH_API(d) {
        if (d == SUPERVISOR) continue;
        RUN(0, d, .last_step = 7, .max_rollbacks = 1, .fault = NAN_UPDATE, .at_step = 7);
        assert_int_equal(weights_in("run"), weights_after(d, 7));
    }
}

/* ---- Recovery and hangs ---- */

TEST(recovery_ends_the_same_or_backs_off_and_gives_up) {
    EACH_API(d) {
        if (d == SUPERVISOR) continue;
        job work = {d, .last_step = 7, .fault = ABORTED_STEP, .at_step = 3, .every_time = true};
        const report *ended = run_job(1, work);
        assert_contains(ended->log, "gave up after 10 recovery attempts");
        assert_contains(ended->log, "a task is gone");
        assert_true(ended->sleeps >= 9);

        work.every_time = false;
        run_job(0, work);
        assert_int_equal(weights_in("run"), weights_after(d, 7));
    }
}

TEST(a_hung_run_is_reported_and_recovered_from) {
    EACH_API(d) {
        const report *ended = RUN(d == SUPERVISOR, d, .model = "blocking", .last_step = 30,
                                  .watchdog_secs = 2, .fault = BLOCKED_RUN, .at_step = 7);
        assert_contains(ended->log, "step 7 has hung: it made no progress for 2 s");
        if (d != SUPERVISOR) assert_int_equal(weights_in("run"), weights_after(d, 30));
    }
}

TEST(a_hang_that_cannot_be_cancelled_reaches_the_callback) {
    const report *ended =
        RUN(1, .last_step = 30, .watchdog_secs = 2, .fault = STUCK_CODE, .at_step = 7);
    assert_contains(ended->log, "step 7 has hung");
    assert_contains(ended->log, "cannot be cancelled");
    assert_ends_the_same(TRAINING_SESSION, 0);
}

RUN_TESTS(CASE(sigterm_in_a_step_saves_after_it), CASE(sigint_saves), CASE(sigusr1_saves),
          CASE(a_programs_own_handler_stays_in_charge),
          CASE(a_repeated_sigint_ends_the_process_at_once),
          CASE(a_blocked_step_is_cancelled_after_the_grace), CASE(the_end_of_the_input_saves),
          CASE(an_error_between_steps_or_in_an_earlier_hooks_end_saves),
          CASE(a_failed_step_is_not_saved), CASE(a_step_that_stands_still_is_saved_at_the_close),
          CASE(a_step_that_stands_still_is_saved_by_the_interval),
          CASE(nan_is_never_saved_by_default), CASE(nan_between_saves_or_on_a_save_step),
          CASE(a_nan_hook_that_only_warns_saves_nothing_either),
          CASE(a_rollback_finishes_the_run_or_stops_at_its_limit),
          CASE(the_callback_may_lower_the_rate), CASE(nan_from_the_last_step_is_rolled_back_too),
          CASE(recovery_ends_the_same_or_backs_off_and_gives_up),
          CASE(a_hung_run_is_reported_and_recovered_from),
          CASE(a_hang_that_cannot_be_cancelled_reaches_the_callback))
