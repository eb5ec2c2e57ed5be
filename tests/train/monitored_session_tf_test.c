/* A monitored session with TensorFlow's own graph, init op, restore op and queues. */
#include "support/rig.h"
#include "support/tensorflow/models.h"

static void use_counter(void) {
    rig.engine = open_model("monitored/counter.meta");
}

static stw_status *add_an_op(stw_context *context) {
    TF_Graph *graph;
    assert_null(stw_context_session(context));
    STW_TRY(stw_tensorflow_edit_graph(stw_context_engine(context), &graph));
    add_constant(graph, "added", 3);
    return NULL;
}

TEST(the_graph_is_open_in_begin_and_again_after_the_close) {
    use_counter();
    rig_probe((probe){.on[AT_BEGIN] = add_an_op});
    rig_open();
    assert_true(stw_engine_is_finalized(rig.engine));
    assert_true(rig_fetch("added") == 3);
    assert_ok(rig_finish(NULL));
    assert_false(stw_engine_is_finalized(rig.engine));
}

TEST(without_checkpoints_a_recovery_starts_over) {
    use_counter();
    const probe *hook = rig_failing(AT_BEFORE_RUN, 3, 3, STW_ABORTED);
    rig_open();
    assert_string_equal(rig_inc(4), "1 2 1 2");
    assert_ok(rig_finish(NULL));
    assert_int_equal(hook->calls[AT_BEGIN], 1);
    assert_int_equal(hook->calls[AT_CREATE], 2);
    assert_int_equal(hook->calls[AT_END], 1);
}

static void assert_no_step_is_lost_or_doubled(probe_point point, int call) {
    use_counter();
    rig_save_every(1);
    const probe *hook = rig_failing(point, call, call, STW_UNAVAILABLE);
    rig_open();
    for (int step = 1; step <= 4; step++) {
        assert_true(rig_fetch("inc") == step);
        assert_false(stw_run_rewound(rig.run));
    }
    assert_int_equal(hook->calls[AT_CREATE], 2);
}

TEST(with_checkpoints_a_recovery_goes_on) {
    assert_no_step_is_lost_or_doubled(AT_BEFORE_RUN, 3);
}

TEST(a_failure_after_the_run_doubles_no_step) {
    assert_no_step_is_lost_or_doubled(AT_AFTER_RUN, 2);
}

TEST(a_failure_after_the_save_doubles_no_step) {
    assert_no_step_is_lost_or_doubled(AT_REST, 3);
}

TEST(a_failed_attempt_leaves_no_queue_thread) {
    use_counter();
    stw_queue_runner_options options = STW_QUEUE_RUNNER_OPTIONS_INIT;
    options.queue = "queue";
    options.enqueue_ops = (const char *[]){"put"};
    options.enqueue_op_count = 1;
    stw_queue_runner *runner;
    assert_ok(stw_engine_add_queue_runner(rig.engine, &options, &runner));
    const probe *hook = rig_failing(AT_CREATE, 1, 3, STW_ABORTED);
    rig.safety.backoff_secs = 0;
    rig_open();
    assert_int_equal(hook->calls[AT_CREATE], 4);
    assert_true(rig_fetch("take") == 5);
    assert_false(stw_queue_runner_wait(runner, 0));
    assert_ok(rig_finish(NULL));
    assert_true(stw_queue_runner_wait(runner, 0));
}

TEST(the_end_of_the_input_is_saved) {
    use_counter();
    rig_save_every(100);
    rig_open();
    rig_inc(3);
    assert_ok(stw_session_run_op(stw_session_raw(rig.session), "close"));
    stw_status *status = stw_session_run_op(rig.session, "take");
    assert_int_equal(stw_status_code(status), STW_OUT_OF_RANGE);
    assert_ok(rig_finish(status));
    assert_string_equal(rig_saved_steps(), "0 3");
}

RUN_TESTS(RIG_CASE(the_graph_is_open_in_begin_and_again_after_the_close),
          RIG_CASE(without_checkpoints_a_recovery_starts_over),
          RIG_CASE(with_checkpoints_a_recovery_goes_on),
          RIG_CASE(a_failure_after_the_run_doubles_no_step),
          RIG_CASE(a_failure_after_the_save_doubles_no_step),
          RIG_CASE(a_failed_attempt_leaves_no_queue_thread),
          RIG_CASE(the_end_of_the_input_is_saved))
