/* A monitored session among other threads, on an engine that ThreadSanitizer can see into. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "support/rig.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

static struct script {
    const char *op; /* whose calls are counted */
    int fails_every;
    atomic_int calls;
} script;

static stw_status *intercept(void *user, const char *name) {
    (void)user;
    if (strcmp(name, script.op) != 0) return NULL;
    int call = ++script.calls;
    bool fails = script.fails_every && call % script.fails_every == 0;
    return fails ? stw_status_create(STW_UNAVAILABLE, "task is down") : NULL;
}

static void use_toy(const char *op, int fails_every) {
    script = (struct script){op, fails_every, 0};
    rig.engine = toy_engine();
    rig.safety.backoff_secs = 0;
    toy_engine_intercept(rig.engine, intercept, NULL);
}

static stw_queue_runner *add_feeder(void) {
    stw_queue_runner_options options = STW_QUEUE_RUNNER_OPTIONS_INIT;
    options.queue = "queue";
    options.enqueue_ops = (const char *[]){"enqueue", "enqueue"};
    options.enqueue_op_count = 2;
    stw_queue_runner *runner;
    assert_ok(stw_engine_add_queue_runner(rig.engine, &options, &runner));
    return runner;
}

/* ---- Recovery ---- */

static stw_status *take_and_train(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    STW_TRY(stw_session_run_op(session, "dequeue"));
    return stw_session_run_op(session, "train");
}

static void assert_result_is_unchanged(void) {
    stw_queue_runner *runner = add_feeder();
    rig.safety.max_recoveries = 1000;
    rig_save_every(2);
    assert_ok(stw_stop_at_step_hook(30, STW_DEFAULT, rig_hook()));
    const probe *hook = rig_probe((probe){0});
    rig_open();
    while (!stw_session_should_stop(rig.session))
        assert_ok(stw_session_step(rig.session, take_and_train, NULL));
    assert_true(toy_fetch(rig.session, "w") == toy_weight(30));
    assert_ok(rig_finish(NULL));
    assert_true(hook->calls[AT_CREATE] > 2);
    assert_true(stw_queue_runner_wait(runner, 0));
}

TEST(failing_steps_beside_queue_threads_change_nothing) {
    use_toy("train", 7);
    assert_result_is_unchanged();
}

TEST(failing_queue_threads_change_nothing) {
    use_toy("enqueue", 11);
    assert_result_is_unchanged();
}

/* The thread's failure closes the queue, which looks like the end of the input. */
static stw_status *lose_the_feeder_once(void *coordinator, stw_session *session, int64_t step) {
    (void)step;
    if (logged("recovery attempt")) return stw_session_run_op(session, "train");
    assert_ok(stw_coordinator_request_stop(*(stw_coordinator **)coordinator,
                                           stw_status_create(STW_UNAVAILABLE, "task is down")));
    for (;;) STW_TRY(stw_session_run_op(stw_session_raw(session), "dequeue"));
}

static stw_coordinator *coordinator;

static stw_status *remember_coordinator(stw_context *context) {
    coordinator = stw_context_coordinator(context);
    return NULL;
}

TEST(a_raw_run_that_loses_its_queue_is_not_the_end_of_the_input) {
    use_toy("train", 0);
    add_feeder();
    rig_probe((probe){.on[AT_CREATE] = remember_coordinator});
    rig_open();
    assert_ok(stw_session_step(rig.session, lose_the_feeder_once, &coordinator));
    assert_int_equal(rig_step(), 1);
}

/* ---- Cancelling ---- */

static void *cancel_after_calls(void *calls) {
    for (double give_up = 0; script.calls < *(int *)calls && test_keep_waiting(&give_up);) {}
    stw_session_cancel(rig.session);
    return NULL;
}

/* Runs the script's op over and over, while another thread cancels. */
static void assert_is_cancelled_after(int calls) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_after_calls, &calls), 0);
    stw_status *status = NULL;
    while (!status) status = stw_session_run_op(rig.session, script.op);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_error(status, STW_CANCELLED, "");
    assert_error(stw_session_run_op(rig.session, "noop"), STW_CANCELLED, "");
}

static void assert_a_blocked_run_is_cancelled(void) {
    use_toy("block", 0);
    add_feeder();
    rig_save_every(100);
    rig_open();
    assert_ok(stw_session_run_op(rig.session, "train"));
    assert_is_cancelled_after(1);
    assert_error(rig_finish(stw_status_create(STW_CANCELLED, "")), STW_CANCELLED, "");
    assert_string_equal(rig_saved_steps(), "0");
}

TEST(another_thread_cancels_a_blocked_run) {
    assert_a_blocked_run_is_cancelled();
}

TEST(another_thread_cancels_a_singular_session) {
    rig.options.singular = true;
    assert_a_blocked_run_is_cancelled();
}

TEST(a_cancel_is_not_lost_among_recoveries) {
    use_toy("train", 1);
    rig.safety.max_recoveries = INT32_MAX;
    rig_open();
    assert_is_cancelled_after(20);
}

static void cancel_session(void *user) {
    (void)user;
    stw_session_cancel(rig.session);
}

TEST(a_cancel_cuts_the_pause_short_and_ends_the_attempts) {
    use_toy("train", 1);
    rig.safety.backoff_secs = 30;
    const probe *hook = rig_probe((probe){.fault = {AT_CREATE, 2, 1000, STW_UNAVAILABLE}});
    test_clock_start();
    test_clock_on_sleep(cancel_session, NULL);
    rig_open();
    assert_error(stw_session_run_op(rig.session, "train"), STW_CANCELLED, "cancelled");
    assert_int_equal(hook->calls[AT_CREATE], 2);
    assert_true(stw_now() < 1);
}

RUN_TESTS(RIG_CASE(failing_steps_beside_queue_threads_change_nothing),
          RIG_CASE(failing_queue_threads_change_nothing),
          RIG_CASE(a_raw_run_that_loses_its_queue_is_not_the_end_of_the_input),
          RIG_CASE(another_thread_cancels_a_blocked_run),
          RIG_CASE(another_thread_cancels_a_singular_session),
          RIG_CASE(a_cancel_is_not_lost_among_recoveries),
          RIG_CASE(a_cancel_cuts_the_pause_short_and_ends_the_attempts))
