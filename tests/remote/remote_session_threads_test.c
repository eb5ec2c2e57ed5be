/* Sessions, supervisors and savers whose directory is a URL. */
#include <string.h>

#include "remote/trainer.h"
#include "support/events.h"
#include "support/rig.h"
#include "support/toy_engine.h"

static void set_up(stw_engine *engine) {
    fake_store_start((fake_hooks){0});
    rig.engine = engine;
}

static void take_steps(stw_session *session, int count) {
    for (int i = 0; i < count; i++) assert_ok(stw_session_run_op(session, "train"));
}

static stw_saver *new_saver(void) {
    stw_saver_options options = STW_SAVER_OPTIONS_INIT;
    options.keep = 2;
    stw_saver *saver;
    assert_ok(stw_engine_add_saver(rig.engine, &options, &saver));
    return saver;
}

/* ---- Sessions that save ---- */

static void train_for(int steps) {
    rig.training.logdir = URL;
    rig.training.save_steps = 2;
    rig.training.keep = 1;
    rig_open_training();
    take_steps(rig.session, steps);
    assert_ok(rig_finish(NULL));
    wipe_cache();
}

TEST(a_training_session_resumes_on_an_empty_disk) {
    set_up(toy_engine());
    toy_engine_allow_snapshots(rig.engine);
    train_for(3);
    assert_int_equal(logged("uploaded " URL "/model.ckpt-3"), 1);
    train_for(4);
    assert_string_equal(steps_in("store"), "7");
    assert_int_equal(count_points("store", "loss"), 7);
    rig_open_training();
    assert_true(rig_fetch("w") == toy_weight(7));
    assert_int_equal(logged("cache"), 0);
}

TEST(a_training_session_may_keep_only_its_checkpoints_in_the_store) {
    set_up(toy_engine());
    rig.training.summary_dir = "curves";
    train_for(3);
    train_for(2);
    assert_string_equal(steps_in("store"), "5");
    assert_int_equal(count_points("curves", "loss"), 5);
}

TEST(a_summary_hook_may_be_listed_before_the_checkpoint_hook) {
    set_up(toy_counter());
    stw_event_options events = STW_EVENT_OPTIONS_INIT;
    events.directory = URL;
    events.every_steps = 1;
    assert_ok(stw_summary_hook(&events, (const char *[]){"one_summary"}, 1, rig_hook()));
    stw_checkpoint_options saves = STW_CHECKPOINT_OPTIONS_INIT;
    saves.directory = URL;
    saves.every_steps = 2;
    saves.keep = 1;
    assert_ok(stw_checkpoint_hook(&saves, rig_hook()));

    const char *const counts[] = {"1 2 3", "4 5 6"};
    for (size_t i = 0; i < STW_COUNT(counts); i++) {
        rig_open();
        assert_string_equal(rig_inc(3), counts[i]);
        assert_ok(rig_finish(NULL));
        wipe_cache();
    }
    assert_string_equal(steps_in("store"), "6");
    assert_int_equal(count_points("store", "one"), 6);
    assert_true(file_exists("store/graph.pb") && fake_count("*ckpt-6.meta") == 1);
    assert_string_equal(files_in("."), "store");
}

/* ---- A supervisor ---- */

static stw_status *take_three_steps(void *supervisor, stw_session *session) {
    int64_t step = (int64_t)toy_fetch(session, "global_step");
    take_steps(session, 3);
    return stw_event_writer_scalar(stw_supervisor_writer(supervisor), "round", 1, step + 1);
}

static void supervise_two_rounds(bool keeps_writer_open) {
    set_up(toy_engine());
    stw_supervisor_options options = STW_SUPERVISOR_OPTIONS_INIT;
    options.logdir = URL;
    options.keep_writer_open = keeps_writer_open;
    stw_supervisor *supervisor;
    assert_ok(stw_supervisor_create(rig.engine, &options, &supervisor));
    for (size_t round = 1; round <= 2; round++) {
        assert_ok(stw_supervisor_manage(supervisor, take_three_steps, supervisor));
        assert_int_equal(strtol(steps_in("store"), NULL, 10), 3 * round);
        assert_int_equal(count_points("store", "round"), round);
    }
    stw_supervisor_destroy(supervisor);
    assert_string_equal(files_in("."), "cache, store");
    assert_int_equal(fake_count("*.closed"), 1);
}

TEST(each_round_of_a_supervisor_ends_with_its_work_in_the_store) {
    supervise_two_rounds(false);
}

TEST(so_it_does_if_the_writer_stays_open) {
    supervise_two_rounds(true);
}

/* ---- By hand ---- */

TEST(a_save_by_hand_is_in_the_store_when_it_returns) {
    set_up(toy_engine());
    stw_saver *saver = new_saver();
    rig_open();
    for (int step = 1; step <= 3; step++) {
        char *prefix;
        take_steps(rig.session, 1);
        assert_ok(stw_saver_save(saver, rig.session, URL "/mine", step, NULL, &prefix));
        assert_string_equal(prefix, text(URL "/mine-%d", step));
        free(prefix);
        assert_int_equal(strtol(steps_in("store"), NULL, 10), step);
        wipe_cache();
    }
    assert_string_equal(steps_in("store"), "3 2");
    assert_ok(stw_saver_restore(saver, rig.session, URL "/mine-2"));
    assert_true(rig_fetch("w") == toy_weight(2));
    assert_error(stw_saver_restore(saver, rig.session, URL "/mine-1"), STW_INVALID_ARGUMENT,
                 URL "/mine-1");
}

TEST(a_save_by_hand_with_no_step_is_restored_by_its_prefix) {
    set_up(toy_engine());
    stw_saver *saver = new_saver();
    rig_open();
    for (int step = 1; step <= 2; step++) {
        take_steps(rig.session, 1);
        assert_ok(stw_saver_save(saver, rig.session, URL "/final", -1, NULL, NULL));
    }
    take_steps(rig.session, 1);
    wipe_cache();
    assert_ok(stw_saver_restore(saver, rig.session, URL "/final"));
    assert_true(rig_fetch("w") == toy_weight(2));
}

TEST(a_save_by_hand_shares_the_launch_of_its_session) {
    set_up(toy_engine());
    stw_saver *saver = new_saver();
    rig.training.logdir = URL;
    rig_open_training();
    take_steps(rig.session, 2);
    assert_ok(stw_saver_save(saver, rig.session, URL "/model.ckpt", 2, NULL, NULL));
    assert_string_equal(steps_in("store"), "2 0");
    take_steps(rig.session, 1);
    assert_ok(rig_finish(NULL));
    assert_int_equal(fake_count("checkpoints/00000001-*.closed"), 1);
}

/* ---- Reading ---- */

static void assert_only_reads(double weight) {
    const char *before = files_in("store/checkpoints");
    rig_open();
    assert_true(rig_fetch("w") == weight);
    take_steps(rig.session, 1);
    assert_ok(rig_finish(NULL));
    assert_string_equal(files_in("store/checkpoints"), before);
}

TEST(a_session_that_only_reads_changes_nothing_in_the_store) {
    set_up(toy_engine());
    train_for(3);
    rig.manager.checkpoint_dir = URL;
    assert_only_reads(toy_weight(3));
    rig.manager.checkpoint_dir = NULL;
    rig.manager.checkpoint_path = URL "/model.ckpt-3";
    assert_only_reads(toy_weight(3));
    assert_int_equal(logged("restored " URL "/model.ckpt-3"), 2);
}

RUN_TESTS(RIG_CASE(a_training_session_resumes_on_an_empty_disk),
          RIG_CASE(a_training_session_may_keep_only_its_checkpoints_in_the_store),
          RIG_CASE(a_summary_hook_may_be_listed_before_the_checkpoint_hook),
          RIG_CASE(each_round_of_a_supervisor_ends_with_its_work_in_the_store),
          RIG_CASE(so_it_does_if_the_writer_stays_open),
          RIG_CASE(a_save_by_hand_is_in_the_store_when_it_returns),
          RIG_CASE(a_save_by_hand_with_no_step_is_restored_by_its_prefix),
          RIG_CASE(a_save_by_hand_shares_the_launch_of_its_session),
          RIG_CASE(a_session_that_only_reads_changes_nothing_in_the_store))
