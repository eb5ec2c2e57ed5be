/* A supervisor beside other threads, on the toy engine so that ThreadSanitizer sees everything. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "session/engine.h"
#include "session/session.h"
#include "supervised.h"
#include "support/events.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

static void set_up_toy(supervised *self) {
    set_up(self, toy_engine());
    self->options.summary_secs = 0;
}

static stw_status *train_once(void *user, stw_session *session, int64_t step) {
    (void)user, (void)step;
    return stw_session_run_op(session, "train");
}

static stw_status *train_twice(void *user, stw_session *session, int64_t step) {
    STW_TRY(train_once(user, session, step));
    return train_once(user, session, step);
}

static stw_status *run_until_stop(void *session, stw_coordinator *coordinator) {
    while (!stw_coordinator_should_stop(coordinator)) STW_TRY(stw_session_run_op(session, "train"));
    return NULL;
}

static stw_status *step_until_stop(void *session, stw_coordinator *coordinator) {
    while (!stw_coordinator_should_stop(coordinator))
        STW_TRY(stw_session_step(session, train_twice, NULL));
    return NULL;
}

/* Holds one run of `name` up inside the engine, where not even closing the session reaches it. */
typedef struct {
    const char *name;
    atomic_bool is_armed, has_caught, is_open;
} trap;

static stw_status *spring(void *user, const char *name) {
    trap *self = user;
    if (strcmp(name, self->name) != 0 || !atomic_exchange(&self->is_armed, false)) return NULL;
    self->has_caught = true;
    for (double give_up = 0; !self->is_open && test_keep_waiting(&give_up);) {}
    return NULL;
}

/* ---- Checkpoints between steps ---- */

static void save_beside_two_trainers(stw_thread_fn *trainer, int runs_in_a_step) {
    supervised self;
    set_up_toy(&self);
    stw_saver_options options = STW_SAVER_OPTIONS_INIT;
    options.keep = 1000000;
    assert_ok(stw_engine_add_saver(self.engine, &options, NULL));
    self.options.save_secs = 0.002;
    prepare(&self);
    for (int i = 0; i < 2; i++)
        assert_ok(stw_coordinator_start(self.coordinator, "trainer", trainer, self.session));
    assert_eventually(strlen(saved_steps()) > 30);
    assert_ok(stop(&self));

    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    assert_int_equal(stw_checkpoint_list_latest(list)->step, step_of(self.session));
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++) {
        assert_int_equal(info->step % runs_in_a_step, 0);
        assert_int_equal(saved_number(info->prefix, "global_step"), info->step);
        assert_true(saved_number(info->prefix, "w") == toy_weight(info->step));
    }
    stw_checkpoint_list_destroy(list);
    tear_down(&self);
}

TEST(a_checkpoint_never_mixes_two_runs) {
    save_beside_two_trainers(run_until_stop, 1);
}

TEST(a_checkpoint_never_splits_a_step_of_two_runs) {
    save_beside_two_trainers(step_until_stop, 2);
}

static bool has_saved_after_a_while(const char *steps) {
    test_clock_advance(600);
    return strcmp(saved_steps(), steps) == 0;
}

static stw_status *outlast_the_saver(void *user, stw_session *session, int64_t step) {
    STW_TRY(train_once(user, session, step));
    double give_up = 0;
    for (int i = 0; i < 20 && test_keep_waiting(&give_up); i++)
        assert_true(has_saved_after_a_while("0"));
    return train_once(user, session, step);
}

TEST(a_step_that_outlasts_the_saver_s_wait_is_saved_whole) {
    test_clock_start();
    supervised self;
    set_up_toy(&self);
    assert_ok(stw_session_step(prepare(&self), outlast_the_saver, NULL));
    assert_eventually(has_saved_after_a_while("0, 2"));
    tear_down(&self);
}

static stw_status *enqueue_forever(void *session, stw_coordinator *coordinator) {
    (void)coordinator;
    for (;;) STW_TRY(stw_session_run_op(session, "enqueue"));
}

TEST(the_saver_waits_for_no_feeder) {
    test_clock_start();
    supervised self;
    set_up_toy(&self);
    const stw_queue_runner_options runner = {sizeof runner, "queue", (const char *[]){"enqueue"},
                                             .enqueue_op_count = 1};
    assert_ok(stw_engine_add_queue_runner(self.engine, &runner, NULL));
    prepare(&self);
    assert_ok(stw_coordinator_start(self.coordinator, "feeder", enqueue_forever, self.session));
    run_times(self.session, "dequeue", 5);
    run_times(self.session, "train", 3);
    assert_eventually(has_saved_after_a_while("0, 3"));

    run_times(self.session, "train", 1);
    assert_ok(stop(&self));
    assert_string_equal(saved_steps(), "0, 3, 4");
    tear_down(&self);
}

/* ---- The last checkpoint ---- */

TEST(the_last_checkpoint_comes_at_the_first_of_close_and_stop) {
    supervised self;
    set_up_toy(&self);
    run_times(prepare(&self), "train", 2);
    assert_ok(stw_session_close(self.session));
    assert_string_equal(saved_steps(), "0, 2");
    assert_ok(stop(&self));

    run_times(prepare(&self), "train", 3);
    assert_ok(stop(&self));
    run_times(self.session, "train", 1);
    assert_ok(stw_session_close(self.session));
    assert_string_equal(saved_steps(), "0, 2, 5");

    assert_true(toy_fetch(prepare(&self), "w") == toy_weight(5));
    tear_down(&self);
    assert_string_equal(events_in("run"), "version START@0 CHECKPOINT@0 CHECKPOINT@2 STOP@0 | "
                                          "version START@2 CHECKPOINT@5 STOP@0 | "
                                          "version START@5 STOP@0");
}

static stw_status *train_after_the_stop(void *session, stw_coordinator *coordinator) {
    stw_coordinator_wait_for_stop(coordinator, STW_FOREVER);
    return stw_session_step(session, train_twice, NULL);
}

TEST(a_close_lets_the_threads_finish_their_steps) {
    supervised self;
    set_up_toy(&self);
    prepare(&self);
    assert_ok(stw_coordinator_start(self.coordinator, "late", train_after_the_stop, self.session));
    assert_ok(stw_session_close(self.session));
    assert_string_equal(saved_steps(), "0, 2");
    assert_error(stw_session_run_op(self.session, "train"), STW_FAILED_PRECONDITION, "closed");
    tear_down(&self);
}

static stw_status *fail_half_way(void *user, stw_session *session, int64_t step) {
    STW_TRY(train_once(user, session, step));
    return stw_status_create(STW_INTERNAL, "half way");
}

TEST(a_failed_step_is_not_saved_even_after_a_look_at_the_model) {
    supervised self;
    set_up_toy(&self);
    stw_status *failure = stw_session_step(prepare(&self), fail_half_way, NULL);
    run_times(self.session, "noop", 1);
    assert_error(stw_supervisor_stop(self.supervisor, failure), STW_INTERNAL, "half way");
    assert_string_equal(saved_steps(), "0");
    tear_down(&self);
}

TEST(a_failure_between_steps_loses_none) {
    supervised self;
    set_up_toy(&self);
    run_times(prepare(&self), "train", 7);
    assert_error(stw_supervisor_stop(self.supervisor, stw_status_create(STW_INTERNAL, "no data")),
                 STW_INTERNAL, "no data");
    assert_string_equal(saved_steps(), "0, 7");
    tear_down(&self);
}

TEST(a_second_chief_is_refused_until_the_stop) {
    supervised first, second;
    set_up_toy(&first);
    set_up_toy(&second);
    run_times(prepare(&first), "train", 2);
    assert_error(stw_supervisor_prepare(supervisor_of(&second), &second.session),
                 STW_FAILED_PRECONDITION, "locked");
    assert_ok(stop(&first));
    assert_int_equal(step_of(prepare(&second)), 2);
    tear_down(&first);
    tear_down(&second);
}

/* ---- Preemption ---- */

static stw_status *preempt_within_the_third(void *user, stw_session *session, int64_t step) {
    STW_TRY(train_once(user, session, step));
    if (step == 4) stw_preempt();
    return train_once(user, session, step);
}

TEST(a_preemption_finishes_the_step_and_saves_it) {
    supervised self;
    set_up_toy(&self);
    assert_error(stw_basic_train_loop(supervisor_of(&self), preempt_within_the_third, NULL),
                 STW_PREEMPTED, "stw_preempt()");
    assert_string_equal(saved_steps(), "0, 6");
    assert_true(toy_fetch(prepare(&self), "w") == toy_weight(6));
    assert_false(stw_supervisor_should_stop(self.supervisor));
    tear_down(&self);
}

TEST(a_preemption_refuses_further_runs_and_wakes_those_who_wait) {
    supervised self;
    set_up_toy(&self);
    run_times(prepare(&self), "train", 3);
    stw_preempt();
    stw_status *refusal = stw_session_run_op(self.session, "train");
    assert_true(stw_coordinator_wait_for_stop(self.coordinator, 30));
    assert_error(stw_supervisor_stop(self.supervisor, refusal), STW_PREEMPTED, "run it again");
    assert_string_equal(saved_steps(), "0, 3");
    tear_down(&self);
}

/* ---- Threads that outlast everything ---- */

/* The engine ends with its last session, so this tells when the last thread has let go. */
static void release_and_wait(trap *held, stw_engine *engine) {
    assert_true(engine->references > 1);
    held->is_open = true;
    assert_eventually(engine->references == 1);
    stw_engine_destroy(engine);
}

static stw_status *train_and_look_around(void *session, stw_coordinator *coordinator) {
    stw_status *status = stw_session_run_op(session, "train");
    bool has_stopped = stw_session_should_stop(session) && stw_coordinator_should_stop(coordinator);
    return has_stopped ? status
                       : stw_status_first(status, stw_status_create(STW_INTERNAL, "no stop"));
}

TEST(a_stuck_thread_outlives_the_supervisor_and_the_session) {
    supervised self;
    set_up_toy(&self);
    trap held = {"train", .is_armed = true};
    toy_engine_intercept(self.engine, spring, &held);
    self.options.stop_grace_secs = 0.02;
    prepare(&self);
    assert_ok(
        stw_coordinator_start(self.coordinator, "stuck", train_and_look_around, self.session));
    assert_eventually(held.has_caught);
    assert_error(stop(&self), STW_FAILED_PRECONDITION, "stuck");

    stw_engine_retain(self.engine);
    tear_down(&self);
    release_and_wait(&held, self.engine);
    assert_int_equal(logged("failed after the join"), 0);
    assert_string_equal(saved_steps(), "0");
}

TEST(a_stuck_service_leaves_the_program_s_writer_alone) {
    supervised self;
    set_up_toy(&self);
    trap held = {.name = "global_step"};
    toy_engine_intercept(self.engine, spring, &held);
    assert_ok(stw_event_writer_create("own", NULL, &self.options.writer));
    self.options.summary_secs = 0.001;
    self.options.save_secs = 0;
    self.options.stop_grace_secs = 0;
    self.options.ignore_live_threads = true;
    prepare(&self);
    held.is_armed = true;
    assert_eventually(held.has_caught);

    stw_supervisor_destroy(self.supervisor);
    assert_int_equal(logged("threads still running: step counter"), 1);
    assert_ok(stw_event_writer_finish(self.options.writer));
    held.is_open = true; /* with the session open, so that the service gets its value */
    assert_eventually(self.session->references == 1);
    self.supervisor = NULL;
    tear_down(&self);
}

typedef struct {
    stw_supervisor *supervisor;
    atomic_int summaries;
    atomic_bool is_done;
} summarist;

static void *write_summaries(void *user) {
    summarist *self = user;
    for (; !self->is_done; self->summaries++) /* it fails while the session is closed */
        stw_status_free(stw_supervisor_summary_computed(self->supervisor, "", 0, STW_DEFAULT));
    return NULL;
}

TEST(summaries_may_be_computed_while_rounds_begin_and_end) {
    supervised self;
    set_up_toy(&self);
    self.options.save_secs = 0;
    summarist other = {.supervisor = supervisor_of(&self)};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, write_summaries, &other), 0);
    for (int round = 0; round < 3; round++) {
        prepare(&self);
        int before = other.summaries;
        assert_eventually(other.summaries > before);
        assert_ok(stop(&self));
    }
    other.is_done = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    tear_down(&self);
}

RUN_TESTS(CASE(a_checkpoint_never_mixes_two_runs),
          CASE(a_checkpoint_never_splits_a_step_of_two_runs),
          CASE(a_step_that_outlasts_the_saver_s_wait_is_saved_whole),
          CASE(the_saver_waits_for_no_feeder),
          CASE(the_last_checkpoint_comes_at_the_first_of_close_and_stop),
          CASE(a_close_lets_the_threads_finish_their_steps),
          CASE(a_failed_step_is_not_saved_even_after_a_look_at_the_model),
          CASE(a_failure_between_steps_loses_none), CASE(a_second_chief_is_refused_until_the_stop),
          CASE(a_preemption_finishes_the_step_and_saves_it),
          CASE(a_preemption_refuses_further_runs_and_wakes_those_who_wait),
          CASE(a_stuck_thread_outlives_the_supervisor_and_the_session),
          CASE(a_stuck_service_leaves_the_program_s_writer_alone),
          CASE(summaries_may_be_computed_while_rounds_begin_and_end))
