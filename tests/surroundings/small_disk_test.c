/* A real disk has no room for all the checkpoints that a run is to keep. */
#include <unistd.h>

#include "base/fs.h"
#include "launch.h"
#include "support/small_disk.h"

enum { SIZE = MOST_PADDING };

static const char notice[] = "the disk is too full for all the checkpoints";

static void mount_disk(double checkpoints) {
    test_clock_start();
    small_disk_mount("disk", (size_t)(checkpoints * SIZE));
    assert_int_equal(chdir("disk"), 0);
}

static void leave_room(size_t bytes) {
    write_text("room", text("%*s", (int)bytes, ""));
    small_disk_fill();
    assert_ok(stw_fs_remove("room"));
}

TEST(the_oldest_checkpoint_makes_room_for_the_next) {
    mount_disk(5.7);
    assert_ok(run_whole((launch){.last_step = 12, .padding = SIZE}));
    assert_string_equal(saved_steps(), "8, 9, 10, 11, 12");
    assert_int_equal(logged(notice), 1);
    assert_int_equal(logged("trying again"), 0);

    assert_ok(run_whole((launch){.last_step = 15, .padding = SIZE}));
    assert_string_equal(saved_steps(), "11, 12, 13, 14, 15");
    assert_trained_to(15);
}

/* Whole pages make a small checkpoint take far more than its size, as a quota does unseen. */
TEST(room_is_made_when_the_disk_refuses_a_save_that_seemed_to_fit) {
    mount_disk(8);
    EACH_API(api) {
        launch run = {.api = api, .last_step = 8};
        start(&run);
        train_to(&run, 3);
        leave_room(4 * (size_t)sysconf(_SC_PAGESIZE));
        assert_ok(finish(&run));
        assert_int_equal(logged(notice), api + 1);
        assert_int_equal(logged("trying again"), 0);
        assert_string_equal(saved_steps(), "5, 6, 7, 8");
        assert_trained_to(8);
        small_disk_free();
    }
}

static double lowest_at_1(int64_t steps) {
    return (double)steps;
}

TEST(the_best_checkpoint_is_not_given_up_for_room) {
    mount_disk(4.7);
    assert_ok(run_whole((launch){.last_step = 12, .padding = SIZE, .error_at = lowest_at_1}));
    assert_int_equal(best_step(), 1);
    assert_true(saved_number(checkpoint_at(1), "w") == toy_weight(1));
    assert_string_equal(saved_steps(), "10, 11, 12");
    assert_trained_to(12);
}

TEST(permanent_checkpoints_are_not_given_up_for_room) {
    mount_disk(5.7);
    assert_ok(run_whole(
        (launch){.last_step = 13, .step_secs = 1000, .padding = SIZE, .keep_every_hours = 1}));
    assert_true(is_on_disk(4) && is_on_disk(8));
    assert_string_equal(saved_steps(), "11, 12, 13");
    assert_trained_to(13);
}

TEST(the_newest_two_are_not_given_up_for_room) {
    mount_disk(2.7);
    assert_error(run_whole((launch){.last_step = 4, .padding = SIZE}), STW_RESOURCE_EXHAUSTED,
                 "No space left on device");
    assert_string_equal(saved_steps(), "0, 1");
    assert_trained_to(1);
}

TEST(a_disk_that_permanent_checkpoints_fill_ends_the_run) {
    mount_disk(3.7);
    launch run = {.last_step = 8, .step_secs = 1000, .padding = SIZE, .keep_every_hours = 1};
    assert_error(run_whole(run), STW_RESOURCE_EXHAUSTED, "No space left on device");
    assert_true(is_on_disk(4) && is_on_disk(5) && is_on_disk(6));
    assert_trained_to(6);
}

/* The three oldest stand for those of a smaller state: together they are less than is missing. */
TEST(nothing_is_deleted_where_that_would_not_help) {
    mount_disk(8);
    launch run = {.last_step = 6, .padding = SIZE};
    start(&run);
    train_to(&run, 4);
    for (int step = 0; step < 3; step++)
        assert_int_equal(truncate(text("%s.data-00000-of-00001", checkpoint_at(step)), SIZE / 8),
                         0);
    leave_room(SIZE / 2);
    assert_error(finish(&run), STW_RESOURCE_EXHAUSTED, "No space left on device");
    for (int step = 0; step <= 4; step++) assert_true(is_on_disk(step));
    assert_int_equal(logged(notice), 0);
    assert_trained_to(4);
}

TEST(a_lower_keep_takes_effect_before_the_first_save) {
    mount_disk(8);
    EACH_API(api) {
        assert_ok(run_whole((launch){.api = api, .last_step = 4}));
        assert_string_equal(saved_steps(), "0, 1, 2, 3, 4");
        launch run = {.api = api, .last_step = 6, .keep = 2};
        start(&run);
        assert_string_equal(saved_steps(), "3, 4");
        assert_false(is_on_disk(0) || is_on_disk(1) || is_on_disk(2));
        assert_ok(finish(&run));
        assert_trained_to(6);
    }
}

TEST(keeping_one_lets_a_run_go_on_where_only_two_fit) {
    mount_disk(2.7);
    assert_ok(run_whole((launch){.last_step = 1, .padding = SIZE}));
    assert_ok(run_whole((launch){.last_step = 4, .padding = SIZE, .keep = 1}));
    assert_int_equal(logged("trying again"), 0);
    assert_trained_to(4);
}

RUN_TESTS(SMALL_DISK_CASE(the_oldest_checkpoint_makes_room_for_the_next),
          SMALL_DISK_CASE(room_is_made_when_the_disk_refuses_a_save_that_seemed_to_fit),
          SMALL_DISK_CASE(the_best_checkpoint_is_not_given_up_for_room),
          SMALL_DISK_CASE(permanent_checkpoints_are_not_given_up_for_room),
          SMALL_DISK_CASE(the_newest_two_are_not_given_up_for_room),
          SMALL_DISK_CASE(a_disk_that_permanent_checkpoints_fill_ends_the_run),
          SMALL_DISK_CASE(nothing_is_deleted_where_that_would_not_help),
          SMALL_DISK_CASE(a_lower_keep_takes_effect_before_the_first_save),
          SMALL_DISK_CASE(keeping_one_lets_a_run_go_on_where_only_two_fit))
