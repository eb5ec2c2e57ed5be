/* The training session: which hooks it adds, and what they do together. */
#include <math.h>

#include "support/events.h"
#include "support/rig.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

static void use_counter(void) {
    rig.engine = toy_counter();
    rig.training.logdir = "run";
}

static void use_counter_with(const char *summary) {
    use_counter();
    assert_ok(stw_engine_add_to_collection(rig.engine, STW_SUMMARIES, summary));
}

static stw_status *try_open(void) {
    return stw_training_session_create(rig.engine, &rig.training, &rig.session);
}

TEST(repeated_steps_follow_a_restart_mark) {
    use_counter_with("one_summary");
    rig.training.save_steps = 2;
    rig.training.summary_steps = 1;
    rig_probe((probe){.fault = {AT_BEFORE_RUN, 4, 4, STW_ABORTED}});
    rig_open_training();
    rig_inc(4);
    assert_ok(rig_finish(NULL));
    assert_string_equal(event_tags_in("run"),
                        "version graph meta_graph CHECKPOINT@0 START@1 one@1 one@2 CHECKPOINT@2 "
                        "one@3 START@3 one@3 CHECKPOINT@3");
}

TEST(an_interval_of_0_saves_nothing) {
    use_counter();
    rig.training.save_secs = 0;
    rig_open_training();
    rig_inc(2);
    assert_ok(rig_finish(NULL));
    rig_open_training();
    assert_int_equal(rig_step(), 0);
}

TEST(a_training_session_refuses_both_intervals_of_a_pair) {
    use_counter();
    rig.training.summary_steps = 1;
    rig.training.summary_secs = 1;
    assert_error(try_open(), STW_INVALID_ARGUMENT, "summary_steps and summary_secs");
    rig.training.save_steps = 1;
    rig.training.save_secs = 1;
    assert_error(try_open(), STW_INVALID_ARGUMENT, "save_steps and save_secs");
    assert_false(file_exists("run"));
}

TEST(by_default_a_small_model_is_saved_every_five_seconds) {
    use_counter();
    test_clock_start();
    rig_open_training();
    for (int i = 0; i < 5; i++) {
        test_clock_advance(2.5);
        rig_inc(1);
    }
    assert_string_equal(rig_saved_steps(), "0 2 4");
}

static const char *train_to_the_stop(void) {
    rig_open_training();
    while (!stw_session_should_stop(rig.session)) note(rig_inc(1));
    assert_ok(rig_finish(NULL));
    return take_notes();
}

TEST(a_finished_run_trains_no_further) {
    use_counter();
    rig.training.last_step = 5;
    assert_string_equal(train_to_the_stop(), "1 2 3 4 5");
    for (int i = 0; i < 2; i++) assert_string_equal(train_to_the_stop(), "");
    assert_string_equal(rig_saved_steps(), "0 5");
    assert_contains(events_in("run"),
                    "CHECKPOINT@5 | version graph meta_graph | version graph meta_graph");
    rig.training.last_step = 7;
    assert_string_equal(train_to_the_stop(), "6 7");
}

TEST(the_summaries_may_go_elsewhere) {
    use_counter_with("one_summary");
    rig.training.summary_dir = "curves";
    rig.training.last_step = 1;
    train_to_the_stop();
    assert_string_equal(events_in("curves"), "version graph meta_graph START@1 one=1@1");
    assert_string_equal(rig_saved_steps(), "0 1");
}

TEST(a_named_loss_is_logged_and_checked) {
    use_counter();
    rig.training.loss = "echo";
    rig_open_training();
    rig_fetch_with("inc", 3);
    rig_fetch_with("inc", 2);
    stw_run_feed(rig.run, "x", rig_scalar(NAN));
    assert_error(rig_finish(stw_session_run(rig.session, rig.run)), STW_FAILED_PRECONDITION,
                 "step 3: NaN loss");
    assert_contains(events_in("run"), "START@1 loss=3@1 loss=2@2");
    assert_string_equal(rig_saved_steps(), "0");
}

TEST(the_best_checkpoint_stays_and_patience_ends_the_run_for_good) {
    static const double errors[] = {5, 1, 4, 3, 2};
    use_counter();
    rig.training.best_metric = "error";
    rig.training.patience = 3;
    rig.training.keep = 1;
    for (size_t i = 0; i < STW_COUNT(errors); i++) {
        rig_open_training();
        rig_inc(1);
        assert_ok(stw_session_report(rig.session, "error", errors[i]));
        assert_int_equal(stw_session_should_stop(rig.session), i == 4);
        assert_ok(rig_finish(NULL));
    }
    assert_string_equal(rig_saved_steps(), "2 5");
    assert_string_equal(train_to_the_stop(), "");
}

TEST(a_model_with_no_step_needs_steward_to_count) {
    rig.engine = toy_stepless();
    rig.training.logdir = "run";
    rig.training.last_step = 2;
    assert_error(try_open(), STW_FAILED_PRECONDITION, "Global step should be created");
    stw_engine_count_steps(rig.engine);
    rig_open_training();
    while (!stw_session_should_stop(rig.session)) rig_fetch("five");
    assert_int_equal(rig_step(), 2);
}

/* ---- Chief and worker ---- */

static void name_hooks_for_chief_and_all(void) {
    rig_probe((probe){.name = "chief"});
    rig_probe((probe){.name = "all"});
    rig.training.chief_only_hooks = rig.training.hooks++;
    rig.training.chief_only_hook_count = rig.training.hook_count = 1;
}

TEST(a_chiefs_own_hooks_come_first) {
    use_counter();
    name_hooks_for_chief_and_all();
    rig_open_training();
    assert_contains(take_notes(), "chief.begin all.begin chief.create all.create");
}

/* Outside a cluster no chief can reach a worker's variables, so its local init op stands in. */
TEST(a_worker_has_no_chiefs_hook_and_writes_nothing) {
    use_counter();
    name_hooks_for_chief_and_all();
    rig.training.is_chief = false;
    rig.training.last_step = 2;
    rig.scaffold.ready_for_local_init_op = STW_NONE;
    rig.scaffold.local_init_op = "init";
    rig_open_training();
    assert_string_equal(take_notes(), "all.begin all.create all.rest");
    assert_string_equal(rig_inc(2), "1 2");
    assert_true(stw_session_should_stop(rig.session));
    assert_ok(rig_finish(NULL));
    assert_false(file_exists("run"));
}

TEST(a_monitored_worker_waits_half_an_hour_by_default) {
    use_counter();
    rig.options.is_chief = false;
    rig.manager.recovery_wait_secs = 1000;
    test_clock_start();
    assert_error(rig_try_open(), STW_DEADLINE_EXCEEDED, "not ready after waiting 1800 s");
}

RUN_TESTS(RIG_CASE(repeated_steps_follow_a_restart_mark), RIG_CASE(an_interval_of_0_saves_nothing),
          RIG_CASE(a_training_session_refuses_both_intervals_of_a_pair),
          RIG_CASE(by_default_a_small_model_is_saved_every_five_seconds),
          RIG_CASE(a_finished_run_trains_no_further), RIG_CASE(the_summaries_may_go_elsewhere),
          RIG_CASE(a_named_loss_is_logged_and_checked),
          RIG_CASE(the_best_checkpoint_stays_and_patience_ends_the_run_for_good),
          RIG_CASE(a_model_with_no_step_needs_steward_to_count),
          RIG_CASE(a_chiefs_own_hooks_come_first),
          RIG_CASE(a_worker_has_no_chiefs_hook_and_writes_nothing),
          RIG_CASE(a_monitored_worker_waits_half_an_hour_by_default))
