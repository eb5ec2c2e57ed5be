/* The checkpoint hook of a session, on an engine that takes snapshots. */
#include "support/held_disk.h"
#include "support/rig.h"
#include "support/toy_engine.h"

static void open_saving_every(int64_t steps, int64_t snapshot_limit) {
    rig.engine = toy_engine();
    toy_engine_allow_snapshots(rig.engine);
    stw_checkpoint_options options = STW_CHECKPOINT_OPTIONS_INIT;
    options.directory = "run";
    options.every_steps = steps;
    options.snapshot_limit = snapshot_limit;
    options.keep = 100;
    assert_ok(stw_checkpoint_hook(&options, rig_hook()));
    rig.safety.save_retry_secs = 0; /* tests/surroundings has the retries */
    control_the_disk();
    rig_open();
    wait_for_first_save();
}

static stw_status *train_to(int64_t step) {
    while (rig_step() < step) STW_TRY(stw_session_run_op(rig.session, "train"));
    return NULL;
}

static void assert_is_saved(int step) {
    stw_bundle *bundle;
    stw_tensor *w;
    assert_ok(stw_bundle_open(text("run/model.ckpt-%d", step), &bundle));
    assert_ok(stw_bundle_read(bundle, "w", &w));
    stw_bundle_close(bundle);
    assert_true(stw_tensor_number(w, 0) == toy_weight(step));
    stw_tensor_destroy(w);
}

TEST(steps_go_on_during_a_save_and_do_not_change_what_it_writes) {
    open_saving_every(10, STW_DEFAULT);
    disk_is_held = true;
    assert_ok(train_to(15));
    assert_eventually(saves_held == 1);
    assert_string_equal(rig_saved_steps(), "0");
    disk_is_held = false;
    assert_ok(rig_finish(NULL));
    assert_string_equal(rig_saved_steps(), "0 10 15");
    assert_is_saved(10);
    assert_is_saved(15);
}

TEST(a_save_that_falls_due_waits_for_the_one_before) {
    open_saving_every(1, STW_DEFAULT);
    assert_ok(train_to(20));
    assert_ok(rig_finish(NULL));
    for (int step = 0; step <= 20; step++) assert_is_saved(step);
}

TEST(a_state_over_the_limit_is_saved_before_the_next_step) {
    open_saving_every(1, sizeof(int64_t) + sizeof(double) - 1);
    for (int step = 1; step <= 10; step++) {
        assert_ok(train_to(step));
        assert_is_saved(step);
    }
}

TEST(a_failed_save_fails_a_later_step) {
    open_saving_every(10, STW_DEFAULT);
    disk_is_held = disk_is_full = true;
    assert_ok(train_to(11));
    disk_is_held = false;
    stw_status *status = train_to(20);
    assert_non_null(status);
    assert_error(rig_finish(status), STW_RESOURCE_EXHAUSTED, "model.ckpt-10");
    assert_string_equal(rig_saved_steps(), "0");
}

TEST(the_last_state_is_saved_after_a_failed_save) {
    open_saving_every(10, STW_DEFAULT);
    disk_is_full = true;
    assert_ok(train_to(10));
    assert_eventually(saves_failed == 1);
    disk_is_full = false;
    assert_ok(stw_session_run_op(stw_session_raw(rig.session), "train"));
    assert_error(rig_finish(NULL), STW_RESOURCE_EXHAUSTED, "model.ckpt-10");
    assert_string_equal(rig_saved_steps(), "0 11");
    assert_is_saved(11);
}

static stw_status *release_the_disk_at_step_12(stw_context *context) {
    if (toy_fetch(stw_context_session(context), "global_step") == 12) disk_is_held = false;
    return NULL;
}

TEST(a_recovery_beside_a_save_changes_nothing) {
    const probe *hook = rig_probe((probe){.on[AT_AFTER_RUN] = release_the_disk_at_step_12,
                                          .fault = {AT_AFTER_RUN, 12, 12, STW_ABORTED}});
    open_saving_every(10, STW_DEFAULT);
    disk_is_held = true;
    assert_ok(rig_finish(train_to(25)));
    assert_int_equal(hook->calls[AT_CREATE], 2);
    assert_string_equal(rig_saved_steps(), "0 10 20 25");
    assert_is_saved(10);
    assert_is_saved(25);
}

RUN_TESTS(RIG_CASE(steps_go_on_during_a_save_and_do_not_change_what_it_writes),
          RIG_CASE(a_save_that_falls_due_waits_for_the_one_before),
          RIG_CASE(a_state_over_the_limit_is_saved_before_the_next_step),
          RIG_CASE(a_failed_save_fails_a_later_step),
          RIG_CASE(the_last_state_is_saved_after_a_failed_save),
          RIG_CASE(a_recovery_beside_a_save_changes_nothing))
