/* A launch saves and ends before its time is up. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apis.h"
#include "base/fs.h"
#include "base/process_age.h"
#include "lifecycle/saving.h"
#include "support/test_clock.h"

enum { LIMIT = 10000, MANY = 120 };

static stw_safety safety;

/* Restarts the test clock, with `seconds` to go. */
static void allow(double seconds) {
    test_clock_start();
    safety = (stw_safety)STW_SAFETY_INIT;
    safety.time_limit_secs = stw_process_age() + seconds;
}

/* The first poll may end a look that began earlier. */
static void await_watchdog(void) {
    size_t polls = test_clock_polls();
    assert_eventually(test_clock_polls() >= polls + 2);
}

static void spend(double seconds) {
    await_watchdog();
    test_clock_advance(seconds);
    await_watchdog();
}

static void even_step(int64_t step) {
    (void)step;
    spend(100);
}

static int64_t steps_until_the_limit(api_kind api, void (*in_step)(int64_t step)) {
    assert_error(train((small_run){api, MANY, in_step, &safety}), STW_PREEMPTED, "the time limit");
    return put_run_aside();
}

TEST(a_run_uses_its_time_and_saves_before_the_end) {
    for (api_kind api = 0; api < API_COUNT; api++) {
        allow(LIMIT);
        assert_int_equal(steps_until_the_limit(api, even_step), 99);
        assert_false(stw_is_preempted());
    }
}

static void one_long_step(int64_t step) {
    spend(step == 3 ? 2000 : 100);
}

TEST(the_margin_follows_the_longest_step) {
    for (api_kind api = 0; api < API_COUNT; api++) {
        allow(LIMIT + 50);
        steps_until_the_limit(api, one_long_step);
        assert_in_range(stw_now(), LIMIT - 3000, LIMIT - 2000);
    }
}

static int rename_slowly(const char *from, const char *to) {
    test_clock_advance(150);
    return stw_system_fs.rename(from, to);
}

TEST(the_margin_follows_the_cost_of_a_save) {
    static stw_fs slow;
    slow = stw_system_fs;
    slow.rename = rename_slowly;
    stw_fs_replace(&slow);
    for (api_kind api = 0; api < API_COUNT; api++) {
        allow(LIMIT);
        steps_until_the_limit(api, even_step);
        assert_in_range(stw_now(), LIMIT / 2, LIMIT - 100);
    }
}

TEST(a_save_that_was_never_timed_is_judged_by_its_size) {
    stw_lifecycle life;
    stw_checkpointer checkpointer;
    const stw_save_policy policy = {"run", "model", .every_steps = 1, .every_secs = STW_DEFAULT,
                                    .retention.keep_best = 1};
    assert_ok(stw_lifecycle_init(&life, NULL, 0));
    assert_ok(stw_checkpointer_init(&checkpointer, &policy));
    stw_claims claims = STW_CLAIMS_INIT;
    assert_ok(
        stw_checkpointer_attach(&checkpointer, &claims, (stw_save_client){.events = &life.events}));
    assert_ok(stw_lifecycle_start_saving(&life, &checkpointer, 2000000000, &(stw_ending){0}));
    assert_true(life.watchdog.limit.save_secs == 40);
    assert_ok(stw_checkpointer_detach(&checkpointer));
    stw_checkpointer_free(&checkpointer);
    free(claims.held.items);
    assert_ok(stw_lifecycle_finish(&life, NULL));
}

static void slow_step(int64_t step) {
    (void)step;
    for (int i = 0; i < 4; i++) spend(1000);
}

TEST(a_launch_that_is_out_of_time_takes_one_step_however_long) {
    for (api_kind api = 0; api < API_COUNT; api++) {
        allow(0);
        safety.time_limit_secs = 1e-9;
        assert_int_equal(steps_until_the_limit(api, slow_step), 1);
    }
    assert_int_equal(logged("did not end"), 0);
}

TEST(a_step_may_outlast_the_grace_while_there_is_time) {
    for (api_kind api = 0; api < API_COUNT; api++) {
        allow(LIMIT);
        assert_int_equal(steps_until_the_limit(api, slow_step), 1);
        allow(LIMIT + 2000);
        assert_int_equal(steps_until_the_limit(api, slow_step), 2);
    }
    assert_int_equal(logged("did not end"), 0);
}

static void signal_after_the_request(int64_t step) {
    slow_step(step);
    assert_true(stw_is_preempted());
    assert_int_equal(raise(SIGTERM), 0);
    spend(121);
}

TEST(a_signal_after_the_request_has_its_usual_grace) {
    allow(LIMIT / 2.0);
    stw_status *status = train((small_run){BY_LOOP, MANY, signal_after_the_request, &safety});
    assert_error(status, STW_PREEMPTED, "SIGTERM");
    assert_int_equal(logged("did not end within 120 s"), 1);
}

TEST(a_supervisor_that_has_stopped_preempts_no_later_run) {
    allow(LIMIT);
    supervised self;
    set_up(&self, toy_engine());
    self.safety = safety;
    run_times(prepare(&self), "train", 1);
    assert_ok(stop(&self));
    put_run_aside();
    test_clock_advance(LIMIT);
    assert_ok(train((small_run){BY_LOOP, 20, even_step, NULL}));
    tear_down(&self);
}

static void end_slurm_job_in(double seconds) {
    allow(0);
    safety.time_limit_secs = STW_DEFAULT;
    assert_int_equal(setenv("SLURM_JOB_END_TIME", text("%.0f", stw_wall_time() + seconds), 1), 0);
}

static void takes_every_step(void) {
    assert_ok(train((small_run){BY_LOOP, 15, even_step, &safety}));
    assert_int_equal(put_run_aside(), 15);
}

TEST(the_default_is_the_end_of_the_slurm_job) {
    for (api_kind api = 0; api < API_COUNT; api++) {
        end_slurm_job_in(1000);
        assert_int_equal(steps_until_the_limit(api, even_step), 9);
    }
    end_slurm_job_in(1000);
    safety.time_limit_secs = 0;
    safety.struct_size = offsetof(stw_safety, time_limit_secs); /* as an old program has it */
    assert_int_equal(steps_until_the_limit(BY_LOOP, even_step), 9);

    end_slurm_job_in(1000);
    safety.time_limit_secs = 0;
    takes_every_step();
    end_slurm_job_in(-5);
    takes_every_step();
    end_slurm_job_in(0);
    assert_int_equal(setenv("SLURM_JOB_END_TIME", text("%.0fx", stw_wall_time() + 500), 1), 0);
    takes_every_step();
    assert_int_equal(unsetenv("SLURM_JOB_END_TIME"), 0);
}

TEST(the_default_leaves_a_run_that_saves_nothing_alone) {
    end_slurm_job_in(1000);
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = STW_NONE;
    options.last_step = 10;
    stw_loop *loop = stw_loop_create(&options);
    for (int64_t step; stw_loop_next(loop, &step);) even_step(step);
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(unsetenv("SLURM_JOB_END_TIME"), 0);
}

/* A forked process starts long after the library was loaded. The kernel counts in hundredths. */
TEST(the_time_counts_from_the_start_of_the_process) {
    assert_eventually(stw_process_age() > 0.1);
    double before = stw_now();
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        double age = stw_process_age();
        _exit(age >= 0 && age <= stw_now() - before + 0.02 ? 0 : 1);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_limit_that_is_no_time_is_refused) {
    const double limits[] = {-2, NAN};
    for (size_t i = 0; i < STW_COUNT(limits); i++) {
        allow(0);
        safety.time_limit_secs = limits[i];
        assert_error(train((small_run){BY_LOOP, 1, even_step, &safety}), STW_INVALID_ARGUMENT,
                     "0 or more");
    }
}

RUN_TESTS(CASE(a_run_uses_its_time_and_saves_before_the_end),
          CASE(the_margin_follows_the_longest_step), CASE(the_margin_follows_the_cost_of_a_save),
          CASE(a_save_that_was_never_timed_is_judged_by_its_size),
          CASE(a_launch_that_is_out_of_time_takes_one_step_however_long),
          CASE(a_step_may_outlast_the_grace_while_there_is_time),
          CASE(a_signal_after_the_request_has_its_usual_grace),
          CASE(a_supervisor_that_has_stopped_preempts_no_later_run),
          CASE(the_default_is_the_end_of_the_slurm_job),
          CASE(the_default_leaves_a_run_that_saves_nothing_alone),
          CASE(the_time_counts_from_the_start_of_the_process),
          CASE(a_limit_that_is_no_time_is_refused))
