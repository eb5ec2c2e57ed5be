/* Cuts the power at every moment of a whole run, and then runs the same program again. */
#include <stdlib.h>

#include <steward/bundle.h>
#include <steward/event_reader.h>
#include <steward/loop.h>

#include "base/fs.h"
#include "support/disk.h"
#include "support/test.h"

enum { SAVE_STEPS = 2, LAST_STEP = 5 };

static bool has_frozen;
static uint64_t first_base; /* before the restore */

static uint64_t advance(uint64_t state) {
    return state * 6364136223846793005U + 1442695040888963407U;
}

static stw_status *make_base(void *base, int64_t step, bool is_new_run) {
    (void)step;
    if (is_new_run) *(uint64_t *)base = 7;
    return NULL;
}

/* Gives the step that it resumed at. The disk's promise is the step that must not be lost. */
static int64_t train(bool in_background, uint64_t *state) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "/runs/a";
    options.last_step = LAST_STEP;
    options.save_steps = SAVE_STEPS;
    options.keep = 1;
    options.progress_secs = 0;
    if (!in_background) options.snapshot_limit = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "state", STW_UINT64, state, 0, NULL);
    uint64_t base = first_base;
    if (has_frozen) {
        stw_loop_track(loop, "base", STW_UINT64, &base, 0, NULL);
        stw_loop_freeze(loop, "base");
        stw_loop_on_restore(loop, make_base, &base);
    }
    int64_t resumed_at = LAST_STEP;
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step < resumed_at) resumed_at = step;
        /* A background save has ended once the next has begun. */
        if (step % SAVE_STEPS == 0) disk_promise((int)step - (in_background ? SAVE_STEPS : 0));
        *state = advance(*state) + base;
        stw_loop_loss(loop, (double)step);
    }
    assert_ok(stw_loop_finish(loop));
    disk_promise(LAST_STEP);
    return resumed_at;
}

static bool ends_the_same(void *expected, disk *left) {
    int promised = left->promise;
    uint64_t state = 0;
    disk_mount(left, (disk_faults){0}, NULL);
    assert_true(train(false, &state) >= promised);
    assert_int_equal(state, *(uint64_t *)expected);
    stw_bundle *last;
    assert_ok(stw_bundle_open("/runs/a/model.ckpt-5", &last));
    assert_ok(stw_bundle_verify(last, NULL));
    stw_bundle_close(last);

    stw_curves *curves;
    assert_ok(stw_curves_read("/runs/a", &curves));
    const stw_curve *loss = stw_curves_find(curves, "loss");
    assert_true(loss && loss->count == LAST_STEP);
    for (size_t i = 0; i < LAST_STEP; i++) assert_int_equal(loss->points[i].step, i + 1);
    stw_curves_destroy(curves);
    return true;
}

static void cut_throughout(disk_history *history, uint64_t *state) {
    assert_true(history->count > 0);
    for (size_t i = 0; i < history->count; i++)
        assert_true(disk_each_power_cut(&history->items[i], 2, ends_the_same, state));
    free(history->items);
    disk_free_all();
}

static void check(bool in_background, bool is_frozen, bool has_links) {
    has_frozen = is_frozen;
    disk fresh = disk_empty();
    fresh.has_no_links = !has_links;
    disk_history history = {0};
    uint64_t state = 0;
    disk_mount(&fresh, (disk_faults){0}, &history);
    train(in_background, &state);
    cut_throughout(&history, &state);
    assert_int_equal(logged("damaged"), 0);
}

TEST(with_saves_in_place) {
    check(false, false, true);
}

TEST(with_saves_in_the_background) {
    check(true, false, true);
}

TEST(with_a_shared_frozen_shard) {
    check(true, true, true);
}

TEST(with_a_copied_frozen_shard) {
    check(false, true, false);
}

TEST(while_a_lost_frozen_shard_is_written_again) {
    has_frozen = true;
    first_base = 7;
    disk used = disk_empty();
    disk_history history = {0};
    uint64_t result = 0;
    disk_mount(&used, (disk_faults){0}, NULL);
    train(false, &result);
    assert_ok(stw_fs_remove("/runs/a/model.ckpt-5.data-00001-of-00002"));
    disk_mount(&used, (disk_faults){0}, &history);
    train(false, &result);
    assert_int_equal(logged("wrote the frozen tensors again"), 1);
    cut_throughout(&history, &result);
}

RUN_TESTS(CASE(with_saves_in_place), CASE(with_saves_in_the_background),
          CASE(with_a_shared_frozen_shard), CASE(with_a_copied_frozen_shard),
          CASE(while_a_lost_frozen_shard_is_written_again))
