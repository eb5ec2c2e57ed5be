/* How a session or a supervisor ends, what it ranks, and what it refuses to lose. */
#include "support/rig.h"
#include "support/toy_engine.h"

static stw_status *train_to(int64_t last_step) {
    rig.training.logdir = "run";
    rig.training.last_step = last_step;
    STW_TRY(stw_training_session_create(rig.engine, &rig.training, &rig.session));
    while (!stw_session_should_stop(rig.session))
        assert_ok(stw_session_run_op(rig.session, "train"));
    return NULL;
}

static stw_checkpoint_info latest(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    stw_checkpoint_info info = *stw_checkpoint_list_latest(list);
    stw_checkpoint_list_destroy(list);
    return info;
}

TEST(a_value_after_the_last_step_ranks_the_checkpoint_and_changes_no_variable) {
    rig.engine = toy_engine();
    rig.training.best_metric = "score";
    assert_ok(train_to(5));
    stw_tensor *zero;
    assert_ok(stw_tensor_create(STW_FLOAT64, 0, NULL, &zero));
    stw_run_assign(rig.run, "w", zero);
    assert_ok(stw_session_run(stw_session_raw(rig.session), rig.run));
    stw_tensor_destroy(zero);
    assert_ok(rig_finish(stw_session_report(rig.session, "score", 3)));
    assert_true(latest().metric_value == 3);

    assert_ok(train_to(5));
    assert_true(toy_fetch(rig.session, "w") == toy_weight(5));
}

TEST(a_value_after_the_program_has_seen_a_preemption_neither_ranks_nor_counts) {
    rig.engine = toy_engine();
    rig.training.logdir = "run";
    rig.training.best_metric = "score";
    rig.training.patience = 1;
    rig_open_training();
    assert_ok(stw_session_run_op(rig.session, "train"));
    stw_preempt();
    assert_ok(stw_session_report(rig.session, "score", 2)); /* still in its loop */
    assert_true(stw_session_should_stop(rig.session));
    assert_ok(stw_session_report(rig.session, "score", 3));
    assert_error(rig_finish(NULL), STW_PREEMPTED, "");
    assert_true(latest().metric_value == 2);
    assert_int_equal(latest().end, STW_RUN_PREEMPTED);
    assert_ok(rig_finish(train_to(4)));
    assert_int_equal(latest().step, 4);
}

TEST(tracked_bytes_are_dropped_only_on_request) {
    int position = 0;
    rig.engine = toy_engine();
    assert_ok(stw_engine_track(rig.engine, "position", &position, sizeof position, false));
    rig.training.best_metric = "score";
    rig.training.patience = 2;
    assert_ok(rig_finish(train_to(3)));
    stw_engine_untrack(rig.engine, "position");
    rig.training.patience = 0; /* Steward's own count may go */
    assert_error(train_to(6), STW_FAILED_PRECONDITION, "'position', which this run does not save");
    assert_ok(stw_engine_drop(rig.engine, "position"));
    assert_ok(rig_finish(train_to(6)));
    assert_int_equal(latest().step, 6);
}

/* With all that the toy saves, and a moment. */
static void save_with_a_moment(void) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = 0;
    double weight = toy_weight(0);
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "global_step", STW_INT64, &(int64_t){0}, 0, NULL);
    stw_loop_track(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    stw_loop_track(loop, "w/moment", STW_FLOAT64, &(double){1}, 0, NULL);
    assert_false(stw_loop_next(loop, NULL));
    assert_ok(stw_loop_finish(loop));
}

static stw_status *prepare_supervisor(double save_secs) {
    stw_supervisor_options options = STW_SUPERVISOR_OPTIONS_INIT;
    options.logdir = "run";
    options.save_secs = save_secs;
    stw_supervisor *supervisor;
    stw_session *session;
    assert_ok(stw_supervisor_create(rig.engine, &options, &supervisor));
    stw_status *status = stw_supervisor_prepare(supervisor, &session);
    status = stw_session_finish(session, status);
    stw_supervisor_destroy(supervisor);
    return status;
}

TEST(a_variable_is_dropped_only_on_request) {
    save_with_a_moment();
    rig.engine = toy_engine();
    assert_error(train_to(3), STW_FAILED_PRECONDITION, "'w/moment', which this run does not save");
    assert_error(prepare_supervisor(60), STW_FAILED_PRECONDITION, "'w/moment'");
    assert_ok(prepare_supervisor(0));
    assert_ok(stw_engine_drop(rig.engine, "w/moment"));
    assert_ok(rig_finish(train_to(3)));
    assert_int_equal(latest().step, 3);
}

static stw_status *take_three_steps(void *outcome, stw_session *session) {
    for (int i = 0; i < 3; i++) STW_TRY(stw_session_run_op(session, "train"));
    if (*(stw_code *)outcome != STW_PREEMPTED) return stw_status_create(*(stw_code *)outcome, "");
    stw_preempt();
    return NULL;
}

/* As in TensorFlow, where a session for each pass over the input is common. */
TEST(the_end_of_the_input_is_recorded_and_another_session_trains_on) {
    rig.engine = toy_engine();
    rig.training.logdir = "run";
    for (int pass = 1; pass <= 2; pass++) {
        assert_ok(stw_training_session_create(rig.engine, &rig.training, &rig.session));
        assert_ok(rig_finish(take_three_steps(&(stw_code){STW_OUT_OF_RANGE}, rig.session)));
        assert_int_equal(latest().step, 3 * pass);
        assert_int_equal(latest().end, STW_RUN_OUT_OF_INPUT);
    }
}

TEST(a_supervisor_records_a_preemption_and_the_end_of_the_input) {
    static const struct {
        stw_code outcome;
        stw_run_end end;
    } rounds[] = {{STW_PREEMPTED, STW_RUN_PREEMPTED},
                  {STW_OUT_OF_RANGE, STW_RUN_OUT_OF_INPUT},
                  {STW_OK, STW_RUN_NOT_ENDED}};
    rig.engine = toy_engine();
    stw_supervisor_options options = STW_SUPERVISOR_OPTIONS_INIT;
    options.logdir = "run";
    stw_supervisor *supervisor;
    assert_ok(stw_supervisor_create(rig.engine, &options, &supervisor));
    for (size_t i = 0; i < STW_COUNT(rounds); i++) {
        stw_code outcome = rounds[i].outcome;
        assert_error(stw_supervisor_manage(supervisor, take_three_steps, &outcome),
                     outcome == STW_PREEMPTED ? STW_PREEMPTED : STW_OK, "");
        assert_int_equal(latest().step, 3 * (i + 1));
        assert_int_equal(latest().end, rounds[i].end);
    }
    stw_supervisor_destroy(supervisor);
}

RUN_TESTS(RIG_CASE(a_value_after_the_last_step_ranks_the_checkpoint_and_changes_no_variable),
          RIG_CASE(a_value_after_the_program_has_seen_a_preemption_neither_ranks_nor_counts),
          RIG_CASE(tracked_bytes_are_dropped_only_on_request),
          RIG_CASE(a_variable_is_dropped_only_on_request),
          RIG_CASE(the_end_of_the_input_is_recorded_and_another_session_trains_on),
          RIG_CASE(a_supervisor_records_a_preemption_and_the_end_of_the_input))
