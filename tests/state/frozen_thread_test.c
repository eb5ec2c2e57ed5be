/* Frozen entries: one shard for many checkpoints, and what happens when it or they change. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "checkpoint/room.h"
#include "support/loops.h"
#include "support/test.h"
#include "support/test_clock.h"

enum { COUNT = 20000, UNKNOWN = -1, TRUE_BASE = 2 };

static double base[COUNT];
static double weight;
static stw_loop_options options;

static const char *shard(int step) {
    return text("run/model.ckpt-%d.data-00001-of-00002", step);
}

static ino_t inode(int step) {
    struct stat about;
    assert_ok(stw_fs_stat(shard(step), &about));
    return about.st_ino;
}

static void flip_a_byte(int step) {
    FILE *file = fopen(shard(step), "r+");
    assert_true(file && fseek(file, 999, SEEK_SET) == 0 && fputc('x', file) == 'x');
    assert_int_equal(fclose(file), 0);
}

static stw_loop *create_unfrozen(int64_t last_step, double first_base) {
    options.last_step = last_step;
    stw_loop *loop = stw_loop_create(&options);
    for (int i = 0; i < COUNT; i++) base[i] = first_base;
    weight = 0;
    stw_loop_track(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    return loop;
}

static void track_base(stw_loop *loop) {
    stw_loop_track(loop, "base/1", STW_FLOAT64, base + COUNT / 2, 1, (int64_t[]){COUNT / 2});
    stw_loop_track(loop, "base/0", STW_FLOAT64, base, 1, (int64_t[]){COUNT / 2});
}

static stw_loop *create(int64_t last_step, double first_base) {
    stw_loop *loop = create_unfrozen(last_step, first_base);
    track_base(loop);
    stw_loop_freeze(loop, "base/*");
    return loop;
}

static stw_status *train(stw_loop *loop) {
    while (stw_loop_next(loop, NULL)) weight += base[COUNT - 1];
    return stw_loop_finish(loop);
}

static void train_four_steps(void) {
    options = loop_options(0);
    assert_ok(train(create(4, TRUE_BASE)));
}

/* ---- Sharing ---- */

TEST(checkpoints_share_one_shard_across_launches_and_outlive_each_other) {
    train_four_steps();
    ino_t first = inode(0);
    options.keep = 2;
    assert_ok(train(create(9, UNKNOWN)));
    assert_true(weight == 9 * TRUE_BASE);
    assert_false(file_exists(shard(7)));
    assert_true(inode(8) == first && inode(9) == first);
    assert_true(saved_number(9, "base/1") == TRUE_BASE);
}

static int refuse_link(const char *from, const char *to) {
    (void)from, (void)to;
    errno = EPERM;
    return -1;
}

TEST(a_file_system_without_links_gets_copies) {
    static stw_fs table;
    table = stw_system_fs;
    table.link = refuse_link;
    stw_fs_replace(&table);
    train_four_steps();
    assert_true(inode(3) != inode(4));
    assert_true(saved_number(4, "base/1") == TRUE_BASE);
}

TEST(a_later_launch_may_train_what_was_frozen_and_freeze_it_in_a_step) {
    test_clock_start();
    train_four_steps();
    options.save_steps = 2;
    stw_loop *loop = create_unfrozen(12, UNKNOWN);
    stw_loop_track(loop, "base/0", STW_FLOAT64, base, 1, (int64_t[]){COUNT / 2});
    stw_loop_drop(loop, "base/1");
    bool has_failed = false;
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step < 7) base[0]++;
        if (step >= 7) stw_loop_freeze(loop, "base/0");
        if (step == 7 && !has_failed) retry_step(loop), has_failed = true;
    }
    assert_ok(stw_loop_finish(loop));
    assert_false(file_exists(shard(6)));
    assert_true(inode(8) == inode(12) && inode(8) != inode(4));
    assert_true(saved_number(4, "base/0") == TRUE_BASE);
    assert_true(saved_number(12, "base/0") == TRUE_BASE + 3);
}

static int report_full_disk(const char *path, struct statvfs *out) {
    int result = stw_system_fs.statvfs(path, out);
    out->f_bavail = out->f_bfree = 2;
    return result;
}

static int fewer_to_keep(void) {
    const stw_save save = {&(stw_capture){.is_copy = true}, .name = "model.ckpt-9",
                           .state_file = "checkpoint", .retention.may_make_room = true};
    int keep;
    assert_ok(stw_choose_keep_for_full_disk("run", &save, false, &keep));
    return keep;
}

TEST(a_shared_shard_counts_as_room_only_once_no_newer_checkpoint_has_it) {
    train_four_steps();
    static stw_fs table;
    table = stw_system_fs;
    table.statvfs = report_full_disk;
    stw_fs_replace(&table);
    assert_int_equal(fewer_to_keep(), 0);

    stw_fs_replace(&stw_system_fs);
    stw_loop *loop = create_unfrozen(6, UNKNOWN);
    track_base(loop);
    assert_ok(train(loop));
    stw_fs_replace(&table);
    assert_int_equal(fewer_to_keep(), 4);
}

TEST(only_a_buffer_that_stays_can_be_frozen) {
    options = loop_options(0);
    void *moving = base;
    stw_loop *loop = create_unfrozen(1, 0);
    stw_loop_track_pointer(loop, "base", STW_FLOAT64, &moving, 0, NULL);
    stw_loop_freeze(loop, "base");
    assert_error(train(loop), STW_NOT_FOUND, "cannot freeze 'base'");
}

/* ---- A buffer that changes ---- */

static stw_status *change_in_second_step(stw_loop *loop) {
    for (int64_t step; stw_loop_next(loop, &step);)
        if (step == 1) base[COUNT - 1]++;
    return stw_loop_finish(loop);
}

TEST(a_change_is_caught_before_any_checkpoint_misses_it) {
    options = loop_options(0);
    options.snapshot_limit = 0; /* so that the change is no data race */
    assert_error(change_in_second_step(create(5, TRUE_BASE)), STW_FAILED_PRECONDITION,
                 "the frozen 'base/1' has changed");
    assert_true(file_exists(shard(1)));
    assert_false(file_exists(shard(2)));
}

TEST(a_background_save_catches_it_too) {
    options = loop_options(0);
    assert_ok(train(create(1, TRUE_BASE)));
    assert_error(change_in_second_step(create(50, UNKNOWN)), STW_FAILED_PRECONDITION, "frozen");
    assert_false(file_exists(shard(2)));
}

TEST(so_does_a_loop_that_saves_nothing) {
    options = loop_options(0);
    options.logdir = STW_NONE;
    assert_error(change_in_second_step(create(5, TRUE_BASE)), STW_FAILED_PRECONDITION, "frozen");
}

TEST(no_save_reads_them_once_a_failed_loop_has_ended) {
    options = loop_options(0);
    stw_loop *loop = create(9, TRUE_BASE);
    for (int64_t step; stw_loop_next(loop, &step);) stw_loop_loss(loop, step == 3 ? NAN : 1);
    assert_false(is_staging("run"));
    assert_true(file_exists("run/model.ckpt-3.index"));
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "NaN");
}

/* ---- Damage ---- */

TEST(damage_to_the_shared_shard_is_named_and_nothing_is_moved) {
    train_four_steps();
    flip_a_byte(4);
    const char *before = files_in("run");
    assert_error(train(create(9, UNKNOWN)), STW_DATA_LOSS,
                 "frozen tensors, which checkpoints share");
    assert_string_equal(files_in("run"), before);
    const stw_load_target target = {"base/0", STW_FLOAT64, base, 1, (int64_t[]){COUNT / 2}};
    assert_error(stw_load("run", STW_LOAD_LATEST, &target, 1, NULL), STW_DATA_LOSS, "mends that");
    assert_int_equal(logged("falling back"), 2 * 5);
}

static void assert_mended(double first_base) {
    assert_ok(train(create(6, first_base)));
    assert_true(weight == 6 * TRUE_BASE);
    assert_int_equal(logged("falling back"), 0);
    assert_int_equal(logged("the program still has those values"), 1);
    assert_true(saved_number(5, "base/0") == TRUE_BASE && inode(5) == inode(6));
    assert_true(saved_number(2, "base/0") == TRUE_BASE && inode(2) == inode(6));
}

TEST(the_values_that_the_program_loads_make_up_for_a_bad_byte) {
    train_four_steps();
    flip_a_byte(4);
    assert_mended(TRUE_BASE);
}

TEST(a_finished_run_is_mended_too_even_with_a_frozen_nan) {
    options = loop_options(0);
    assert_ok(train(create(0, NAN)));
    flip_a_byte(0);
    assert_ok(train(create(0, NAN)));
    assert_true(isnan(saved_number(0, "base/0")));
}

TEST(so_is_one_that_froze_in_a_step) {
    train_four_steps();
    flip_a_byte(4);
    stw_loop *loop = create_unfrozen(5, TRUE_BASE);
    track_base(loop);
    assert_ok(train(loop));
    assert_int_equal(logged("falling back"), 0);
    assert_true(saved_number(4, "base/0") == TRUE_BASE);
}

TEST(and_for_a_short_shard) {
    train_four_steps();
    assert_int_equal(truncate(shard(4), 100), 0);
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    assert_null(stw_checkpoint_list_latest(list));
    stw_checkpoint_list_destroy(list);
    assert_mended(TRUE_BASE);
}

TEST(a_warm_start_makes_up_for_a_lost_shard) {
    options = loop_options(0);
    options.logdir = "pretrained";
    assert_ok(train(create(0, TRUE_BASE)));
    train_four_steps();
    assert_ok(stw_fs_remove(shard(4)));
    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = "pretrained";
    options.warm_start = &warm_start;
    assert_mended(UNKNOWN);
}

static void damage_and_train(stw_loop *loop) {
    assert_true(stw_loop_next(loop, NULL));
    flip_a_byte(4);
    assert_ok(train(loop));
    assert_int_equal(logged("the program still has those values"), 1);
}

TEST(damage_during_a_run_is_mended_by_the_last_save) {
    train_four_steps();
    damage_and_train(create(6, UNKNOWN));
    assert_true(saved_number(6, "base/0") == TRUE_BASE);
}

TEST(or_by_an_ending_that_needs_no_save) {
    train_four_steps();
    stw_loop *loop = create(9, UNKNOWN);
    assert_true(stw_loop_next(loop, NULL));
    flip_a_byte(4);
    stw_preempt();
    assert_error(train(loop), STW_PREEMPTED, "");
    assert_true(saved_number(5, "base/0") == TRUE_BASE);
}

TEST(or_within_ten_saves) {
    train_four_steps();
    stw_loop *loop = create(99, UNKNOWN);
    assert_true(stw_loop_next(loop, NULL));
    flip_a_byte(4);
    for (int i = 0; i < 12; i++) assert_true(stw_loop_next(loop, NULL));
    assert_true(saved_number(14, "base/0") == TRUE_BASE);
    stw_loop_stop(loop);
    assert_ok(stw_loop_finish(loop));
}

/* ---- On a device ---- */

static pthread_t trainer;

static stw_status *copy_out(void *device, void *host, size_t size) {
    if (!pthread_equal(pthread_self(), trainer))
        return stw_status_format(STW_INTERNAL, "a callback on another thread");
    memcpy(host, device, size);
    return NULL;
}

static stw_status *copy_in(void *device, const void *host, size_t size) {
    memcpy(device, host, size);
    return NULL;
}

static stw_loop *create_on_device(int64_t last_step, double first_base) {
    trainer = pthread_self();
    stw_loop *loop = create_unfrozen(last_step, first_base);
    stw_loop_track_device(loop, "base/0", STW_FLOAT64, 1, (int64_t[]){COUNT}, copy_out, copy_in,
                          base);
    stw_loop_freeze(loop, "base/0");
    return loop;
}

TEST(a_device_is_written_once_even_if_more_is_frozen_later) {
    options = loop_options(0);
    assert_ok(train(create_on_device(3, TRUE_BASE)));
    stw_loop *loop = create_on_device(7, UNKNOWN);
    for (int64_t step; stw_loop_next(loop, &step);)
        if (step == 4) stw_loop_freeze(loop, "w");
    assert_ok(stw_loop_finish(loop));
    assert_true(base[0] == TRUE_BASE && inode(3) == inode(4));
    assert_true(inode(5) != inode(4) && inode(5) == inode(7));
}

TEST(no_checkpoint_misses_a_change_on_a_device) {
    options = loop_options(0);
    assert_error(change_in_second_step(create_on_device(5, TRUE_BASE)), STW_FAILED_PRECONDITION,
                 "the frozen 'base/0' has changed");
    assert_true(file_exists(shard(1)));
    assert_false(file_exists(shard(2)));
}

TEST(a_damaged_shard_is_written_again_from_the_device) {
    options = loop_options(0);
    options.safety = NULL; /* a save that fails is tried again */
    assert_ok(train(create_on_device(4, TRUE_BASE)));
    damage_and_train(create_on_device(20, UNKNOWN));
    assert_true(saved_number(20, "base/0") == TRUE_BASE);
}

RUN_TESTS(CASE(checkpoints_share_one_shard_across_launches_and_outlive_each_other),
          CASE(a_file_system_without_links_gets_copies),
          CASE(a_later_launch_may_train_what_was_frozen_and_freeze_it_in_a_step),
          CASE(a_shared_shard_counts_as_room_only_once_no_newer_checkpoint_has_it),
          CASE(only_a_buffer_that_stays_can_be_frozen),
          CASE(a_change_is_caught_before_any_checkpoint_misses_it),
          CASE(a_background_save_catches_it_too), CASE(so_does_a_loop_that_saves_nothing),
          CASE(no_save_reads_them_once_a_failed_loop_has_ended),
          CASE(damage_to_the_shared_shard_is_named_and_nothing_is_moved),
          CASE(the_values_that_the_program_loads_make_up_for_a_bad_byte),
          CASE(a_finished_run_is_mended_too_even_with_a_frozen_nan),
          CASE(so_is_one_that_froze_in_a_step), CASE(and_for_a_short_shard),
          CASE(a_warm_start_makes_up_for_a_lost_shard),
          CASE(damage_during_a_run_is_mended_by_the_last_save),
          CASE(or_by_an_ending_that_needs_no_save), CASE(or_within_ten_saves),
          CASE(a_device_is_written_once_even_if_more_is_frozen_later),
          CASE(no_checkpoint_misses_a_change_on_a_device),
          CASE(a_damaged_shard_is_written_again_from_the_device))
