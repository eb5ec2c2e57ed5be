/* What a supervisor writes: events and checkpoints. */
#include <stdlib.h>
#include <string.h>

#include "base/proto.h"
#include "meta_graph.pb-c.h"
#include "session/engine.h"
#include "supervised.h"
#include "support/events.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

#define HEADER "version graph meta_graph"
#define C " c1=1@0 c2=2@0 c3=3@0"

static void set_up_on(supervised *self, const char *graph) {
    set_up(self, open_model(text("supervision/%s.meta", graph)));
}

static stw_status *write_c(void *user, stw_session *session) {
    stw_tensor *summary;
    STW_TRY(stw_session_fetch(session, "C", &summary));
    const stw_bytes *bytes = stw_tensor_data(summary);
    stw_status *status = stw_supervisor_summary_computed(((supervised *)user)->supervisor,
                                                         bytes->data, bytes->size, STW_DEFAULT);
    stw_tensor_destroy(summary);
    return status;
}

static bool has_event(supervised *self, const char *event) {
    assert_ok(stw_event_writer_flush(stw_supervisor_writer(self->supervisor)));
    return strstr(events_in("run"), event);
}

static Stw__MetaGraphDef *logged_meta_graph(void) {
    stw_bytes bytes = event_payload("run", STW_EVENT_META_GRAPH);
    Stw__MetaGraphDef *meta = stw__meta_graph_def__unpack(NULL, bytes.size, (void *)bytes.data);
    assert_non_null(meta);
    return meta;
}

/* ---- The writer ---- */

TEST(each_managed_session_closes_its_event_file) {
    supervised self;
    set_up_on(&self, "constant");
    self.options.start_services = false;
    for (int i = 0; i < 2; i++)
        assert_ok(stw_supervisor_manage(supervisor_of(&self), write_c, &self));
    assert_string_equal(events_in("run"), HEADER C " STOP@0 | " HEADER C " STOP@0");
    tear_down(&self);
}

TEST(a_writer_that_is_kept_open_serves_both_sessions) {
    supervised self;
    set_up_on(&self, "constant");
    self.options.start_services = false;
    self.options.keep_writer_open = true;
    for (int i = 0; i < 2; i++)
        assert_ok(stw_supervisor_manage(supervisor_of(&self), write_c, &self));
    assert_ok(stw_event_writer_close(stw_supervisor_writer(self.supervisor)));
    assert_string_equal(events_in("run"), HEADER C C);
    tear_down(&self);
}

/* An op's attributes come in any order, so this compares the bytes regardless of theirs. */
static void assert_is_graph_of(stw_engine *engine, const void *data, size_t size) {
    void *graph;
    size_t graph_size;
    assert_ok(engine->vtable.graph(engine->self, &graph, &graph_size));
    assert_int_equal(size, graph_size);
    int surplus[256] = {0};
    for (size_t i = 0; i < size; i++) {
        surplus[((const uint8_t *)data)[i]]++;
        surplus[((const uint8_t *)graph)[i]]--;
    }
    assert_memory_equal(surplus, (int[256]){0}, sizeof surplus);
    assert_non_null(memmem(data, size, "_output_shapes", strlen("_output_shapes")));
    free(graph);
}

TEST(a_chief_writes_the_graph_and_its_summaries) {
    supervised self;
    set_up_on(&self, "constant");
    self.scaffold.summary_op = STW_NONE;
    assert_ok(write_c(&self, prepare(&self)));
    assert_ok(stop(&self));
    assert_string_equal(events_in("run"), HEADER C " STOP@0");

    stw_bytes graph = event_payload("run", STW_EVENT_GRAPH);
    Stw__MetaGraphDef *meta = logged_meta_graph();
    assert_is_graph_of(self.engine, graph.data, graph.size);
    assert_is_graph_of(self.engine, meta->graph.data, meta->graph.len);
    assert_true(file_exists("run/graph.pb")); /* where TensorFlow writes graph.pbtxt */
    stw_proto_free(meta);
    tear_down(&self);
}

TEST(a_worker_writes_nothing) {
    supervised self;
    set_up_on(&self, "constant");
    self.options.is_chief = false;
    assert_error(write_c(&self, prepare(&self)), STW_FAILED_PRECONDITION,
                 "requires a summary writer");
    assert_error(stw_supervisor_start_services(self.supervisor), STW_FAILED_PRECONDITION,
                 "Only chief supervisor");
    tear_down(&self);
    assert_string_equal(files_in("."), "");
}

TEST(no_logdir_means_no_writer) {
    supervised self;
    set_up_on(&self, "constant");
    self.options.logdir = "";
    assert_error(write_c(&self, prepare(&self)), STW_FAILED_PRECONDITION,
                 "requires a summary writer");
    tear_down(&self);
}

TEST(checkpoints_need_no_writer) {
    supervised self;
    set_up_on(&self, "vector");
    self.options.no_writer = true;
    prepare(&self);
    assert_true(saved_number("run/model.ckpt", "v") == 1);
    assert_error(stw_supervisor_summary_computed(self.supervisor, "", 0, 0),
                 STW_FAILED_PRECONDITION, "requires a summary writer");
    tear_down(&self);
    assert_null(event_file("run", 0));
}

TEST(a_given_writer_needs_no_logdir) {
    supervised self;
    set_up_on(&self, "constant");
    self.options.logdir = "";
    assert_ok(stw_event_writer_create("own", NULL, &self.options.writer));
    assert_ok(write_c(&self, prepare(&self)));
    assert_ok(stop(&self));
    assert_string_equal(events_in("own"), HEADER C " STOP@0");
    tear_down(&self);
    assert_ok(stw_event_writer_finish(self.options.writer));
}

static stw_status *wait_for_stop(void *user, stw_coordinator *coordinator) {
    (void)user;
    stw_coordinator_wait_for_stop(coordinator, STW_FOREVER);
    return NULL;
}

static stw_status *start_a_thread_and_fail(void *user, stw_session *session) {
    (void)session;
    STW_TRY(stw_coordinator_start(((supervised *)user)->coordinator, "idle", wait_for_stop, NULL));
    return stw_status_create(STW_INTERNAL, "the first round");
}

TEST(a_failed_round_is_cleaned_up_for_the_next) {
    supervised self;
    set_up_on(&self, "constant");
    assert_error(stw_supervisor_manage(supervisor_of(&self), start_a_thread_and_fail, &self),
                 STW_INTERNAL, "the first round");
    assert_string_equal(events_in("run"), HEADER " STOP@0");
    assert_int_equal(stw_coordinator_thread_count(self.coordinator), 0);

    assert_ok(stw_supervisor_manage(self.supervisor, write_c, &self));
    assert_string_equal(events_in("run"), HEADER " STOP@0 | " HEADER C " STOP@0");
    tear_down(&self);
}

/* ---- The standard services ---- */

static double restored_number(const char *graph, const char *prefix, const char *name) {
    stw_session *session = open_session(open_model(text("supervision/%s.meta", graph)));
    stw_saver *saver;
    assert_ok(stw_saver_create(stw_session_engine(session), NULL, &saver));
    assert_ok(stw_saver_restore(saver, session, prefix));
    double number = fetch_number(session, name);
    stw_saver_destroy(saver);
    assert_ok(stw_session_finish(session, NULL));
    return number;
}

TEST(the_services_work_without_a_global_step) {
    supervised self;
    set_up_on(&self, "summarized");
    prepare(&self);
    assert_eventually(has_event(&self, "v=1"));
    assert_ok(stop(&self));
    assert_string_equal(events_in("run"), HEADER " v=1@0 STOP@0");

    Stw__MetaGraphDef *meta = logged_meta_graph();
    assert_non_null(meta->saver);
    stw_proto_free(meta);
    tear_down(&self);
    assert_true(restored_number("summarized", "run/model.ckpt", "foo") == 1);
}

TEST(the_services_use_the_global_step) {
    supervised self;
    set_up_on(&self, "step_123");
    prepare(&self);
    assert_eventually(has_event(&self, "global_step/sec"));
    tear_down(&self);
    assert_string_equal(events_in("run"),
                        HEADER " START@123 CHECKPOINT@123 global_step/sec=0@123 STOP@0");
    assert_true(restored_number("step_123", "run/model.ckpt-123", "global_step") == 123);
}

TEST(the_services_repeat_by_the_clock) {
    test_clock_start();
    supervised self;
    set_up_on(&self, "halves");
    self.options.summary_secs = self.options.save_secs = 10;
    self.options.checkpoint_basename = "net";
    prepare(&self);
    assert_eventually(has_event(&self, "global_step/sec=0@0"));
    run_times(self.session, "train", 5);
    assert_string_equal(saved_steps(), "0");

    test_clock_advance(10);
    assert_eventually(has_event(&self, "global_step/sec=0.5@5") &&
                      has_event(&self, "CHECKPOINT@5"));
    assert_true(saved_number("run/net-5", "a") == 5);
    tear_down(&self);
}

TEST(intervals_of_zero_turn_the_services_off) {
    supervised self;
    set_up_on(&self, "halves");
    self.options.summary_secs = self.options.save_secs = 0;
    run_times(prepare(&self), "train", 2);
    assert_int_equal(stw_coordinator_thread_count(self.coordinator), 0);
    tear_down(&self);
    assert_string_equal(saved_steps(), "");
    assert_string_equal(events_in("run"), HEADER " START@0 STOP@0");
}

TEST(services_and_queue_runners_can_be_started_by_hand) {
    write_text("data.csv", "1,2,3\n");
    supervised self;
    set_up_on(&self, "one_queue");
    self.options.start_services = false;
    assert_error(stw_supervisor_start_services(supervisor_of(&self)), STW_FAILED_PRECONDITION,
                 "between a prepare and its stop");
    prepare(&self);
    assert_int_equal(stw_coordinator_thread_count(self.coordinator), 0);

    assert_ok(stw_supervisor_start_services(self.supervisor));
    assert_eventually(has_event(&self, "fraction_of_32_full"));
    assert_error(stw_supervisor_start_services(self.supervisor), STW_FAILED_PRECONDITION, "once");
    assert_ok(stw_queue_runners_start(self.session, self.coordinator, NULL));
    assert_string_equal(fetch_text(self.session, "row"), "1, 2, 3");
    assert_ok(stop(&self));
    tear_down(&self);
}

TEST(a_computed_summary_goes_to_the_global_step_or_the_given_one) {
    supervised self;
    set_up_on(&self, "step_123");
    self.options.start_services = false;
    prepare(&self);
    static const char x_is_1[] = "\x0a\x08\x0a\x01x\x15\x00\x00\x80\x3f";
    const size_t size = sizeof x_is_1 - 1;
    assert_ok(stw_supervisor_summary_computed(self.supervisor, x_is_1, size, STW_DEFAULT));
    assert_ok(stw_supervisor_summary_computed(self.supervisor, x_is_1, size, 7));
    assert_true(has_event(&self, "x=1@123 x=1@7"));
    tear_down(&self);
}

TEST(a_summary_that_needs_a_feed_does_not_stop_the_run) {
    supervised self;
    set_up_on(&self, "summary_of_a_feed");
    prepare(&self);
    assert_eventually(logged("is left out of runs that lack its feeds"));
    run_times(self.session, "train", 3);
    assert_false(stw_supervisor_should_stop(self.supervisor));
    assert_ok(stop(&self));
    assert_string_equal(saved_steps(), "0, 3");
    tear_down(&self);
}

/* ---- Blocked feeders ---- */

static void set_up_queues(supervised *self) {
    set_up_on(self, "queues");
    self->options.stop_grace_secs = 2;
}

static void train_beside_a_full_queue(supervised *self) {
    assert_eventually(fetch_number(self->session, "size") == 3);
    run_times(self->session, "train", 4);
}

/* In these the clock stands still, so the stop returns with all of its grace left. */
TEST(a_queue_runner_on_a_full_queue_is_freed_by_the_stop) {
    test_clock_start();
    supervised self;
    set_up_queues(&self);
    stw_queue_runner_options runner = STW_QUEUE_RUNNER_OPTIONS_INIT;
    runner.queue = "q0";
    runner.enqueue_ops = (const char *[]){"put"};
    runner.enqueue_op_count = 1;
    assert_ok(stw_engine_add_queue_runner(self.engine, &runner, NULL));
    prepare(&self);
    train_beside_a_full_queue(&self);
    assert_ok(stop(&self));
    assert_string_equal(saved_steps(), "0, 4");
    tear_down(&self);
}

/* The program's own feeder, on the supervisor's session. It only looks at the stop once its run
 * has ended, so it stays stuck whenever the stop comes. */
static stw_status *feed(void *session, stw_coordinator *coordinator) {
    (void)coordinator;
    stw_tensor *item;
    STW_TRY(stw_tensor_create(STW_FLOAT32, 0, NULL, &item));
    stw_run *run = stw_run_create();
    stw_run_feed(run, "item", item);
    stw_run_target(run, "put_item");
    stw_status *status = NULL;
    while (!status) status = stw_session_run(session, run);
    stw_run_destroy(run);
    stw_tensor_destroy(item);
    return stw_status_first(stw_status_create(STW_INTERNAL, "the feeder has ended"), status);
}

TEST(a_feeder_that_stays_blocked_is_named_and_costs_no_checkpoint) {
    supervised self;
    set_up_queues(&self);
    self.options.stop_grace_secs = 0.2;
    self.options.summary_secs = 0;
    prepare(&self);
    assert_ok(stw_coordinator_start(self.coordinator, "feeder", feed, self.session));
    train_beside_a_full_queue(&self);
    assert_error(stop(&self), STW_FAILED_PRECONDITION, "feeder");
    assert_string_equal(saved_steps(), "0, 4");
    tear_down(&self);
    assert_eventually(logged("the feeder has ended"));
}

static stw_status *put_until_cancelled(void *session, stw_coordinator *coordinator) {
    (void)coordinator;
    stw_status *status = NULL;
    while (!status) status = stw_session_run_op(session, "put");
    return status;
}

TEST(a_feeder_that_is_cancelled_casts_no_doubt_on_the_model) {
    test_clock_start();
    supervised self;
    set_up_queues(&self);
    prepare(&self);
    assert_ok(stw_coordinator_start(self.coordinator, "feeder", put_until_cancelled, self.session));
    train_beside_a_full_queue(&self);
    assert_ok(stw_coordinator_request_stop(self.coordinator, NULL));
    assert_ok(stw_session_run_op(stw_session_raw(self.session), "cancel"));
    assert_ok(stop(&self));
    assert_string_equal(saved_steps(), "0, 4");
    tear_down(&self);
}

RUN_TESTS(CASE(each_managed_session_closes_its_event_file),
          CASE(a_writer_that_is_kept_open_serves_both_sessions),
          CASE(a_chief_writes_the_graph_and_its_summaries), CASE(a_worker_writes_nothing),
          CASE(no_logdir_means_no_writer), CASE(checkpoints_need_no_writer),
          CASE(a_given_writer_needs_no_logdir), CASE(a_failed_round_is_cleaned_up_for_the_next),
          CASE(the_services_work_without_a_global_step), CASE(the_services_use_the_global_step),
          CASE(the_services_repeat_by_the_clock), CASE(intervals_of_zero_turn_the_services_off),
          CASE(services_and_queue_runners_can_be_started_by_hand),
          CASE(a_computed_summary_goes_to_the_global_step_or_the_given_one),
          CASE(a_summary_that_needs_a_feed_does_not_stop_the_run),
          CASE(a_queue_runner_on_a_full_queue_is_freed_by_the_stop),
          CASE(a_feeder_that_stays_blocked_is_named_and_costs_no_checkpoint),
          CASE(a_feeder_that_is_cancelled_casts_no_doubt_on_the_model))
