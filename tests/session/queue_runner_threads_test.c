/* Queue runners on the toy engine, so that ThreadSanitizer sees everything. */
#include <stdatomic.h>
#include <string.h>

#include <steward/queue_runner.h>

#include "session/engine.h"
#include "support/test.h"
#include "support/toy_engine.h"

enum { THREADS = 4 };

typedef struct {
    stw_engine *engine;
    stw_queue_runner *runner;
    stw_session *session;
    stw_coordinator *coordinator;
    atomic_int items; /* left in the input, which then fails with `ending` */
    stw_code ending;
    atomic_int closes;
} pipeline;

static stw_status *read_input(void *user, const char *name) {
    pipeline *self = user;
    if (strcmp(name, "close") == 0) self->closes++;
    if (strcmp(name, "enqueue") != 0 || self->items-- > 0) return NULL;
    return stw_status_create(self->ending, "no more input");
}

static void set_up(pipeline *self) {
    stw_queue_runner_options options = STW_QUEUE_RUNNER_OPTIONS_INIT;
    options.queue = "queue";
    options.enqueue_ops = (const char *[THREADS]){"enqueue", "enqueue", "enqueue", "enqueue"};
    options.enqueue_op_count = THREADS;
    self->engine = toy_engine();
    toy_engine_intercept(self->engine, read_input, self);
    assert_ok(stw_engine_add_queue_runner(self->engine, &options, &self->runner));
    assert_ok(stw_session_create(self->engine, NULL, &self->session));
    assert_ok(stw_coordinator_create(STW_CLEAN_STOP_CODES, &self->coordinator));
}

static int drain(pipeline *self) {
    int count = 0;
    stw_status *status;
    while (!(status = stw_session_run_op(self->session, "dequeue"))) count++;
    assert_error(status, STW_OUT_OF_RANGE, "is closed");
    return count;
}

static stw_status *stop_and_join(pipeline *self) {
    assert_ok(stw_coordinator_request_stop(self->coordinator, NULL));
    return stw_coordinator_join(self->coordinator, 30, false);
}

/* Also checks that the threads let go of the session, and so of the engine. */
static void tear_down(pipeline *self) {
    stw_coordinator_destroy(self->coordinator);
    assert_ok(stw_session_finish(self->session, NULL));
    assert_eventually(self->engine->references == 1);
    stw_engine_destroy(self->engine);
}

TEST(every_item_arrives_before_the_last_thread_closes_the_queue) {
    pipeline self = {.items = 200, .ending = STW_OUT_OF_RANGE};
    set_up(&self);
    assert_ok(stw_queue_runners_start(self.session, self.coordinator, NULL));
    assert_int_equal(drain(&self), 200);
    assert_false(stw_coordinator_should_stop(self.coordinator));
    assert_ok(stop_and_join(&self));
    assert_int_equal(self.closes, 1);
    tear_down(&self);
}

TEST(an_error_frees_the_reader_and_the_other_threads) {
    pipeline self = {.items = 20, .ending = STW_DATA_LOSS};
    set_up(&self);
    assert_ok(stw_queue_runners_start(self.session, self.coordinator, NULL));
    assert_true(drain(&self) <= 20);
    assert_error(stop_and_join(&self), STW_DATA_LOSS, "no more input");
    tear_down(&self);
}

TEST(the_stop_frees_every_blocked_thread) {
    pipeline self = {.items = 2 + THREADS};
    set_up(&self);
    assert_ok(stw_queue_runners_start(self.session, self.coordinator, NULL));
    assert_eventually(self.items == 0);
    assert_ok(stop_and_join(&self));
    tear_down(&self);
}

TEST(with_no_coordinator_closing_the_session_ends_the_threads) {
    pipeline self = {.items = 2 + THREADS};
    set_up(&self);
    assert_ok(stw_queue_runners_start(self.session, NULL, NULL));
    assert_eventually(self.items == 0);
    assert_ok(stw_session_close(self.session));
    assert_true(stw_queue_runner_wait(self.runner, 30));
    assert_error(stw_queue_runner_error(self.runner, THREADS - 1), STW_CANCELLED, "closed");
    tear_down(&self);
}

RUN_TESTS(CASE(every_item_arrives_before_the_last_thread_closes_the_queue),
          CASE(an_error_frees_the_reader_and_the_other_threads),
          CASE(the_stop_frees_every_blocked_thread),
          CASE(with_no_coordinator_closing_the_session_ends_the_threads))
