#include <string.h>

#include "session/engine.h"
#include "support/tensorflow/models.h"

static const char *const kinds[] = {"VarHandleOp", "VariableV2"};

static const char *default_op(stw_session *session, stw_default_op op, const char *subject) {
    const char *name;
    assert_ok(stw_engine_default_op(stw_session_engine(session), op, subject, &name));
    return name;
}

static stw_status *run_default(stw_session *session, stw_default_op op) {
    return stw_session_run_op(session, default_op(session, op, NULL));
}

static const char *not_ready(stw_session *session, stw_default_op op) {
    return fetch_text(session, default_op(session, op, NULL));
}

static stw_session *session_of(TF_Graph *graph) {
    stw_engine *engine;
    assert_ok(stw_tensorflow_from_graph(graph, &engine));
    return open_session(engine);
}

TEST(a_meta_graph_becomes_ready_in_two_steps) {
    stw_session *session = open_session(open_model("engine/classic.meta"));
    assert_contains(not_ready(session, STW_OP_READY), "ref");
    assert_ok(run_default(session, STW_OP_INIT));
    assert_string_equal(not_ready(session, STW_OP_READY_FOR_LOCAL_INIT), "");
    assert_string_equal(not_ready(session, STW_OP_READY), "local");
    assert_ok(run_default(session, STW_OP_LOCAL_INIT));
    assert_string_equal(not_ready(session, STW_OP_READY), "");

    assert_string_equal(fetch_text(session, "doubled"), "2, 4, 6");
    assert_string_equal(fetch_text(session, "guarded"), "2, 4, 6, 8, 10, 12");
    assert_string_equal(fetch_text(session, "local"), "2, 3, 4");
    assert_string_equal(fetch_text(session, "looked_up"), "5");
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_saved_model_with_assets_becomes_ready) {
    stw_session *session = open_session(open_model("engine/module"));
    assert_contains(not_ready(session, STW_OP_READY_FOR_LOCAL_INIT), "w_1");
    assert_ok(run_default(session, STW_OP_INIT));
    assert_string_equal(not_ready(session, STW_OP_READY_FOR_LOCAL_INIT), "");
    assert_ok(run_default(session, STW_OP_LOCAL_INIT));
    assert_string_equal(not_ready(session, STW_OP_READY), "");
    assert_ok(stw_session_finish(session, NULL));
}

TEST(an_empty_graph_has_nothing_to_check) {
    stw_session *session = session_of(TF_NewGraph());
    initialize(session);
    assert_null(default_op(session, STW_OP_READY, NULL));
    assert_null(default_op(session, STW_OP_SUMMARY, NULL));
    assert_ok(stw_session_finish(session, NULL));
}

TEST(initializers_run_after_the_variables_that_they_read) {
    TF_Graph *graph = TF_NewGraph();
    TF_Output value = add_placeholder(graph, "start", TF_FLOAT);
    for (int i = 0; i < 6; i++) {
        TF_Output variable = add_variable(graph, kinds[i % 2], text("v%d", i));
        add_assign(graph, text("set%d", i), variable, value);
        TF_Output read = add_read(graph, text("read%d", i), variable);
        value = add_op(graph, "AddV2", text("twice%d", i), read, read);
    }
    stw_session *session = session_of(graph);
    stw_tensor *one = new_scalar(1);
    stw_run *run = stw_run_create();
    stw_run_feed(run, "start", one);
    stw_run_target(run, default_op(session, STW_OP_INIT, NULL));
    assert_ok(stw_session_run(session, run));
    assert_int_equal(fetch_number(session, "v5"), 32);
    stw_run_destroy(run);
    stw_tensor_destroy(one);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(an_update_is_no_initializer_and_two_candidates_are_refused) {
    for (size_t i = 0; i < STW_COUNT(kinds); i++) {
        TF_Graph *graph = TF_NewGraph();
        TF_Output v = add_variable(graph, kinds[i], "v"), three = add_constant(graph, "three", 3);
        add_assign(graph, "step", v, add_op(graph, "AddV2", "sum", add_read(graph, "r", v), three));
        add_assign(graph, "start", v, three);
        stw_session *session = session_of(graph);
        initialize(session);
        assert_int_equal(fetch_number(session, "v"), 3);

        assert_ok(stw_tensorflow_edit_graph(stw_session_engine(session), &graph));
        TF_Output w = add_variable(graph, kinds[i], "w");
        add_assign(graph, "one_way", w, three);
        add_assign(graph, "another", w, three);
        assert_error(run_default(session, STW_OP_INIT), STW_FAILED_PRECONDITION, "'w/Assign'");
        assert_ok(stw_session_finish(session, NULL));
    }
}

TEST(handles_without_shared_names_are_refused) {
    TF_Graph *graph = TF_NewGraph();
    TF_Status *outcome = TF_NewStatus();
    for (int i = 0; i < 2; i++) {
        TF_OperationDescription *op = TF_NewOperation(graph, "VarHandleOp", text("v%d", i));
        TF_SetAttrType(op, "dtype", TF_FLOAT);
        TF_SetAttrShape(op, "shape", NULL, 0);
        assert_non_null(TF_FinishOperation(op, outcome));
    }
    TF_DeleteStatus(outcome);
    stw_engine *engine;
    const char *name;
    assert_ok(stw_tensorflow_from_graph(graph, &engine));
    assert_error(stw_engine_default_op(engine, STW_OP_INIT, NULL, &name), STW_INVALID_ARGUMENT,
                 "shared_name");
    stw_engine_destroy(engine);
}

TEST(variables_added_before_finalizing_are_seen) {
    stw_session *session = open_session(open_model("engine/keras"));
    stw_engine *engine = stw_session_engine(session);
    const char *first = default_op(session, STW_OP_INIT, NULL);
    assert_string_equal(default_op(session, STW_OP_INIT, NULL), first);

    TF_Graph *graph;
    assert_ok(stw_tensorflow_edit_graph(engine, &graph));
    add_initialized_variable(graph, "VarHandleOp", "added", 4);
    add_initialized_variable(graph, "VariableV2", "scratch", 5);
    assert_ok(stw_engine_add_to_collection(engine, STW_LOCAL_VARIABLES, "scratch:0"));
    engine->finalized = true;
    assert_error(stw_tensorflow_edit_graph(engine, &graph), STW_FAILED_PRECONDITION,
                 "Graph is finalized");

    assert_ok(run_default(session, STW_OP_INIT));
    assert_string_equal(not_ready(session, STW_OP_READY), "scratch");
    assert_ok(run_default(session, STW_OP_LOCAL_INIT));
    assert_int_equal(fetch_number(session, "added") + fetch_number(session, "scratch"), 9);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(summaries_are_merged) {
    stw_session *session = open_session(open_model("engine/classic.meta"));
    initialize(session);
    stw_tensor *summary;
    assert_ok(stw_session_fetch(session, default_op(session, STW_OP_SUMMARY, NULL), &summary));
    const stw_bytes *bytes = stw_tensor_data(summary);
    assert_non_null(memmem(bytes->data, bytes->size, "first", 5));
    assert_non_null(memmem(bytes->data, bytes->size, "second", 6));
    stw_tensor_destroy(summary);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_queue_can_be_closed_or_cancelled) {
    for (stw_default_op op = STW_OP_CLOSE_QUEUE; op <= STW_OP_CANCEL_QUEUE; op++) {
        stw_session *session = open_session(open_model("engine/classic.meta"));
        assert_ok(stw_session_run_op(session, default_op(session, op, "queue")));
        assert_error(stw_session_run_op(session, "take"), STW_OUT_OF_RANGE, "is closed");
        const char *name;
        assert_error(stw_engine_default_op(stw_session_engine(session), op, "v", &name),
                     STW_INVALID_ARGUMENT, "'v' is not a queue");
        assert_ok(stw_session_finish(session, NULL));
    }
}

RUN_TESTS(CASE(a_meta_graph_becomes_ready_in_two_steps),
          CASE(a_saved_model_with_assets_becomes_ready), CASE(an_empty_graph_has_nothing_to_check),
          CASE(initializers_run_after_the_variables_that_they_read),
          CASE(an_update_is_no_initializer_and_two_candidates_are_refused),
          CASE(handles_without_shared_names_are_refused),
          CASE(variables_added_before_finalizing_are_seen), CASE(summaries_are_merged),
          CASE(a_queue_can_be_closed_or_cancelled))
