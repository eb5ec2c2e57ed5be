#include <steward/queue_runner.h>

#include "support/tensorflow/models.h"

typedef struct {
    stw_queue_runner *runner;
    stw_session *session;
    stw_coordinator *coordinator;
} pipeline;

static stw_queue_runner_options options_for(const char *queue, const char *const *ops,
                                            size_t count) {
    stw_queue_runner_options options = STW_QUEUE_RUNNER_OPTIONS_INIT;
    options.queue = queue;
    options.enqueue_ops = ops;
    options.enqueue_op_count = count;
    return options;
}

static pipeline open_with(stw_queue_runner_options options) {
    pipeline self;
    stw_engine *engine = open_model("supervision/queues.meta");
    assert_ok(stw_engine_add_queue_runner(engine, &options, &self.runner));
    self.session = open_session(engine);
    const char *const initializers[] = {"counter_3/Assign", "counter_30/Assign"};
    for (size_t i = 0; i < STW_COUNT(initializers); i++)
        assert_ok(stw_session_run_op(self.session, initializers[i]));
    assert_ok(stw_coordinator_create(STW_CLEAN_STOP_CODES, &self.coordinator));
    return self;
}

static size_t start(pipeline *self, stw_coordinator *coordinator) {
    size_t count;
    assert_ok(stw_queue_runner_start(self->runner, self->session, coordinator, &count));
    return count;
}

static void run_alone(pipeline *self) {
    start(self, NULL);
    assert_true(stw_queue_runner_wait(self->runner, 30));
}

static stw_status *finish(pipeline *self) {
    assert_ok(stw_coordinator_request_stop(self->coordinator, NULL));
    stw_status *status = stw_coordinator_join(self->coordinator, 30, false);
    stw_coordinator_destroy(self->coordinator);
    return stw_session_finish(self->session, status);
}

TEST(each_op_repeats_until_its_input_ends) {
    pipeline self = open_with(options_for("q0", (const char *[]){"count_to_3", "count_to_30"}, 2));
    run_alone(&self);
    assert_ok(stw_queue_runner_error(self.runner, 0));
    assert_true(fetch_number(self.session, "counter_3") == 3);
    assert_true(fetch_number(self.session, "counter_30") == 30);
    assert_error(stw_session_run_op(self.session, "put"), STW_CANCELLED, "is closed");
    assert_ok(finish(&self));
}

TEST(errors_go_to_the_coordinator_or_else_to_a_list) {
    pipeline self = open_with(options_for("q0", (const char *[]){"fail", "fail"}, 2));
    run_alone(&self);
    assert_error(stw_queue_runner_error(self.runner, 0), STW_INVALID_ARGUMENT, "it failed");
    assert_error(stw_queue_runner_error(self.runner, 1), STW_INVALID_ARGUMENT, "it failed");
    assert_ok(stw_queue_runner_error(self.runner, 2));

    start(&self, self.coordinator);
    assert_true(stw_coordinator_wait_for_stop(self.coordinator, 30));
    assert_ok(stw_queue_runner_error(self.runner, 0));
    assert_error(finish(&self), STW_INVALID_ARGUMENT, "it failed");
}

TEST(the_end_of_one_queue_closes_the_next) {
    pipeline self = open_with(options_for("q1", (const char *[]){"move"}, 1));
    start(&self, NULL);
    assert_ok(stw_session_run_op(self.session, "put"));
    assert_ok(stw_session_run_op(self.session, "put"));
    assert_ok(stw_session_run_op(self.session, "close"));
    assert_true(fetch_number(self.session, "take") == 10);
    assert_true(fetch_number(self.session, "take") == 10);
    assert_error(stw_session_run_op(self.session, "take"), STW_OUT_OF_RANGE, "is closed");
    assert_true(stw_queue_runner_wait(self.runner, 30));
    assert_ok(stw_queue_runner_error(self.runner, 0));
    assert_ok(finish(&self));
}

TEST(a_runner_that_starts_after_the_stop_runs_nothing) {
    pipeline self = open_with(options_for("q0", (const char *[]){"count_to_3"}, 1));
    assert_ok(stw_coordinator_request_stop(self.coordinator, NULL));
    start(&self, self.coordinator);
    assert_ok(stw_coordinator_join(self.coordinator, 30, false));
    assert_true(fetch_number(self.session, "counter_3") == 0);
    assert_ok(stw_queue_runner_error(self.runner, 0));
    assert_ok(finish(&self));
}

TEST(the_stop_frees_an_enqueue_on_a_full_queue) {
    pipeline self = open_with(options_for("q0", (const char *[]){"put"}, 1));
    start(&self, self.coordinator);
    assert_eventually(fetch_number(self.session, "size") == 3);
    assert_false(stw_queue_runner_wait(self.runner, 0.01));
    assert_ok(finish(&self));
}

TEST(a_runner_starts_once_on_each_session) {
    pipeline self = open_with(options_for("q0", (const char *[]){"put"}, 1));
    assert_int_equal(start(&self, self.coordinator), 2);
    assert_int_equal(start(&self, self.coordinator), 0);

    pipeline other = self;
    assert_ok(stw_session_create(stw_session_engine(self.session), NULL, &other.session));
    assert_int_equal(start(&other, self.coordinator), 2);
    assert_int_equal(stw_coordinator_thread_count(self.coordinator), 4);
    assert_ok(finish(&self));
    assert_ok(stw_session_finish(other.session, NULL));
}

TEST(the_closed_codes_and_the_close_op_can_be_chosen) {
    stw_queue_runner_options options = options_for("q0", (const char *[]){"fail", "fail"}, 2);
    options.closed_codes = STW_CODE_BIT(STW_INVALID_ARGUMENT);
    options.close_op = "count_to_30";
    pipeline self = open_with(options);
    run_alone(&self);
    assert_ok(stw_queue_runner_error(self.runner, 0));
    assert_true(fetch_number(self.session, "counter_30") == 1); /* only the last thread closes */
    assert_ok(finish(&self));
}

TEST(failures_of_the_close_and_cancel_ops_are_ignored) {
    stw_queue_runner_options options = options_for("q0", (const char *[]){"count_to_3"}, 1);
    options.close_op = options.cancel_op = "fail";
    pipeline self = open_with(options);
    start(&self, self.coordinator);
    assert_true(stw_queue_runner_wait(self.runner, 30));
    assert_ok(finish(&self));
}

TEST(a_meta_graph_brings_its_runners) {
    write_text("data.csv", "1,2,3\n");
    pipeline self = {.session = open_session(open_model("supervision/two_queues.meta"))};
    stw_engine *engine = stw_session_engine(self.session);
    assert_contains(stw_queue_runner_settings(stw_engine_queue_runner(engine, 0))->queue,
                    "input_producer");
    assert_contains(stw_queue_runner_settings(stw_engine_queue_runner(engine, 1))->queue,
                    "shuffle_batch");
    assert_null(stw_engine_queue_runner(engine, 2));

    assert_ok(stw_session_run_op(self.session, "input_producer/limit_epochs/epochs/Assign"));
    assert_ok(stw_coordinator_create(STW_CLEAN_STOP_CODES, &self.coordinator));
    size_t count;
    assert_ok(stw_queue_runners_start(self.session, self.coordinator, &count));
    assert_int_equal(count, 4);
    for (int i = 0; i < 3; i++) assert_string_equal(fetch_text(self.session, "row"), "1, 2, 3");
    assert_error(stw_session_run_op(self.session, "row"), STW_OUT_OF_RANGE, "is closed");
    assert_ok(finish(&self));
}

TEST(a_runner_is_checked_when_it_is_added) {
    stw_engine *engine = open_model("supervision/queues.meta");
    stw_queue_runner_options options = options_for("q0", (const char *[]){"nowhere"}, 0);
    assert_error(stw_engine_add_queue_runner(engine, &options, NULL), STW_INVALID_ARGUMENT,
                 "at least one enqueue op");
    options.enqueue_op_count = 1;
    assert_error(stw_engine_add_queue_runner(engine, &options, NULL), STW_NOT_FOUND, "nowhere");
    options = options_for("size", (const char *[]){"put"}, 1);
    assert_error(stw_engine_add_queue_runner(engine, &options, NULL), STW_INVALID_ARGUMENT,
                 "'size' is not a queue");
    assert_null(stw_engine_queue_runner(engine, 0));
    stw_engine_destroy(engine);
}

/* Its threads keep their session's engine alive, and so the runner only if it is that engine's. */
TEST(a_runner_refuses_a_session_of_another_engine) {
    pipeline self = open_with(options_for("q0", (const char *[]){"put"}, 1));
    stw_session *foreign = open_session(open_model("supervision/queues.meta"));
    assert_error(stw_queue_runner_start(self.runner, foreign, self.coordinator, NULL),
                 STW_INVALID_ARGUMENT, "session of its engine");
    assert_ok(finish(&self));
    assert_ok(stw_session_finish(foreign, NULL));
}

RUN_TESTS(CASE(each_op_repeats_until_its_input_ends),
          CASE(errors_go_to_the_coordinator_or_else_to_a_list),
          CASE(the_end_of_one_queue_closes_the_next),
          CASE(a_runner_that_starts_after_the_stop_runs_nothing),
          CASE(the_stop_frees_an_enqueue_on_a_full_queue),
          CASE(a_runner_starts_once_on_each_session),
          CASE(the_closed_codes_and_the_close_op_can_be_chosen),
          CASE(failures_of_the_close_and_cancel_ops_are_ignored),
          CASE(a_meta_graph_brings_its_runners), CASE(a_runner_is_checked_when_it_is_added),
          CASE(a_runner_refuses_a_session_of_another_engine))
