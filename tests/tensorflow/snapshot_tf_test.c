#include <steward/steward.h>

#include "format/bundle.h"
#include "support/held_disk.h"
#include "support/tensorflow/models.h"

static stw_session *train_three_steps(stw_engine *engine, int64_t snapshot_limit, bool is_held) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = "run";
    options.save_steps = 3;
    options.snapshot_limit = snapshot_limit;
    stw_session *session;
    control_the_disk();
    assert_ok(stw_training_session_create(engine, &options, &session));
    wait_for_first_save();
    disk_is_held = is_held;
    for (int i = 0; i < 3; i++) assert_ok(stw_session_run_op(session, "train"));
    return session;
}

/* Lets the graph's own op write step 3, as "wanted". */
static void save_by_op(const char *model) {
    stw_session *session = open_session(open_model(model));
    initialize(session);
    for (int i = 0; i < 3; i++) assert_ok(stw_session_run_op(session, "train"));
    stw_saver *saver;
    assert_ok(stw_saver_create(stw_session_engine(session), NULL, &saver));
    assert_ok(stw_saver_save(saver, session, "wanted", -1, NULL, NULL));
    stw_saver_destroy(saver);
    assert_ok(stw_session_finish(session, NULL));
}

/* Two more steps change every variable before the snapshot of step 3 is written. */
static void check_snapshot(const char *model) {
    save_by_op(model);
    stw_engine *engine = open_model(model);
    stw_session *session = train_three_steps(engine, STW_DEFAULT, true);
    assert_eventually(saves_held == 1);
    for (int i = 0; i < 2; i++) assert_ok(stw_session_run_op(session, "train"));
    disk_is_held = false;
    assert_ok(stw_session_finish(session, NULL));
    stw_engine_destroy(engine);

    stw_bundle *wanted;
    stw_bundle *written;
    bool is_equal = false;
    assert_ok(stw_bundle_open("wanted", &wanted));
    assert_ok(stw_bundle_open("run/model.ckpt-3", &written));
    assert_ok(stw_bundle_equal(wanted, written, &is_equal));
    assert_true(is_equal);
    stw_bundle_close(wanted);
    stw_bundle_close(written);
}

TEST(reference_variables_are_of_one_step_and_as_the_save_op_writes_them) {
    check_snapshot("snapshots/reference.meta");
}

TEST(so_are_resource_variables) {
    check_snapshot("snapshots/resource.meta");
}

TEST(so_are_those_of_a_saver_that_steward_built) {
    check_snapshot("snapshots/no_saver.meta");
}

TEST(so_is_a_saved_model_with_its_object_graph) {
    check_snapshot("snapshots/module");
}

static stw_status *check_blocking_save(const char *model, int64_t snapshot_limit) {
    stw_engine *engine = open_model(model);
    stw_session *session = train_three_steps(engine, snapshot_limit, false);
    stw_engine_destroy(engine);
    assert_contains(read_text("run/checkpoint"), "model_checkpoint_path: \"model.ckpt-3\"");
    return stw_session_finish(session, NULL);
}

TEST(a_table_is_saved_by_the_op_before_the_step_returns) {
    assert_ok(check_blocking_save("snapshots/table", STW_DEFAULT));
}

TEST(so_is_a_partitioned_variable) {
    assert_ok(check_blocking_save("snapshots/partitioned.meta", STW_DEFAULT));
}

TEST(so_is_a_state_over_the_limit) {
    assert_ok(check_blocking_save("snapshots/module", 1 << 20));
}

RUN_TESTS(CASE(reference_variables_are_of_one_step_and_as_the_save_op_writes_them),
          CASE(so_are_resource_variables), CASE(so_are_those_of_a_saver_that_steward_built),
          CASE(so_is_a_saved_model_with_its_object_graph),
          CASE(a_table_is_saved_by_the_op_before_the_step_returns),
          CASE(so_is_a_partitioned_variable), CASE(so_is_a_state_over_the_limit))
