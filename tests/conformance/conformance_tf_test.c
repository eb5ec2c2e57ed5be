#include "conformance/suite.h"
#include "support/tensorflow/models.h"

static stw_engine *build_model(void) {
    TF_Graph *graph = TF_NewGraph();
    TF_Output w = add_initialized_variable(graph, "VarHandleOp", "w", 1);
    TF_Output half = add_op(graph, "Mul", "half", add_read(graph, "read", w),
                            add_constant(graph, "factor", 0.5F));
    add_assign(graph, "train", w,
               add_op(graph, "AddV2", "next", half, add_placeholder(graph, "input", TF_FLOAT)));
    stw_engine *engine;
    assert_ok(stw_tensorflow_from_graph(graph, &engine));
    stw_engine_count_steps(engine);
    return engine;
}

static stw_status *train_step(void *user, stw_session *session, int64_t step) {
    step_plan plan = plan_step(user, step);
    stw_tensor *input = new_scalar(plan.input);
    stw_run *run = stw_run_create();
    stw_run_feed(run, "input", input);
    stw_run_target(run, "train");
    stw_status *status = stw_session_run(session, run);
    stw_run_destroy(run);
    stw_tensor_destroy(input);
    STW_TRY(stw_status_first(status, stw_status_create(plan.failure, "planned")));
    STW_TRY(stw_session_report(session, "loss", plan.loss));
    return plan.score != 0 ? stw_session_report(session, "score", plan.score) : NULL;
}

static stw_status *train(scenario *self) {
    stw_scaffold scaffold = STW_SCAFFOLD_INIT;
    scaffold.warm_start = self->warm_start;
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    APPLY_SCENARIO(options, self);
    options.scaffold = &scaffold;

    stw_engine *engine = build_model();
    stw_session *session;
    stw_status *status = stw_training_session_create(engine, &options, &session);
    stw_engine_destroy(engine);
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, train_step, self);
    if (!status) self->w = (float)fetch_number(stw_session_raw(session), "w");
    return stw_session_finish(session, status);
}
