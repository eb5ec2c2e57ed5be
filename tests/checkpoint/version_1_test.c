/* A run directory of format version 1, laid out byte by byte with none of Steward's writers.
 * Every later release must read it, so never change the bytes: add a file for a new version. */
#include "checkpoint/version_1.h"
#include "checkpoint/version_1_run.h"

#include <steward/run_directory.h>
#include <steward/training_session.h>

static void assert_goes_on(void) {
    assert_ok(train_one_more_step("run"));
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    assert_int_equal(stw_checkpoint_list_at(list, 0)->step, 31);
    assert_true(stw_checkpoint_list_at(list, 1)->wall_time == 1.7e9 + 30);
    const stw_checkpoint_info *best = stw_checkpoint_list_at(list, 2);
    assert_true(best->step == 10 && best->best_rank == 1 && best->metric_value == 0.25);
    assert_string_equal(best->metric, "error");
    assert_null(stw_checkpoint_list_at(list, 3));
    stw_checkpoint_list_destroy(list);
}

TEST(it_resumes_with_its_tracked_state_its_best_and_its_plan) {
    write_run(1, string(""));
    assert_goes_on();
}

TEST(its_note_rebuilds_the_state_file) {
    write_run(1, string(""));
    assert_ok(stw_fs_remove_tree("run/.steward-staging"));
    assert_ok(stw_fs_remove("run/checkpoint"));
    assert_ok(train_one_more_step("run"));
    assert_false(file_exists("run/model.ckpt-20.index"));
    assert_true(file_exists("run/model.ckpt-10.index"));
}

TEST(an_unknown_field_is_ignored) {
    write_run(1, nested(99, string("from a later release")));
    assert_goes_on();
}

TEST(a_later_version_is_refused_and_nothing_is_deleted) {
    write_run(2, string(""));
    assert_error(train_one_more_step("run"), STW_UNIMPLEMENTED, "upgrade Steward");
    assert_true(file_exists("run/model.ckpt-5.index") && file_exists("run/model.ckpt-30.index"));
}

RUN_TESTS(CASE(it_resumes_with_its_tracked_state_its_best_and_its_plan),
          CASE(its_note_rebuilds_the_state_file), CASE(an_unknown_field_is_ignored),
          CASE(a_later_version_is_refused_and_nothing_is_deleted))
