/* State on a device. After each step, element i of a buffer is the step plus i % 1000. */
#include <glob.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "loop/parts.h"
#include "support/fake_device.h"
#include "support/loops.h"
#include "support/ranks.h"
#include "support/test.h"

enum { SMALL = 10, MEDIUM = 300000, LARGE = (9 << 20) + 3 }; /* the last takes several fences */

static fake_device device;
static float weights[LARGE], counter[SMALL];
static size_t count;

static void fill(float *buffer, size_t length, size_t first) {
    for (size_t i = 0; i < length; i++) buffer[i] = (float)((first + i) % 1000);
}

static bool is_at(const float *buffer, size_t length, size_t first, int64_t step) {
    for (size_t i = 0; i < length; i++)
        if (buffer[i] != (float)((first + i) % 1000 + (size_t)step)) return false;
    return true;
}

static void assert_saved(const char *name, size_t length, int64_t step, int64_t value) {
    static float stored[LARGE];
    const stw_load_target target = {name, STW_FLOAT32, stored, 1, &(int64_t){(int64_t)length}};
    assert_ok(stw_load(text("run/model.ckpt-%d", (int)step), STW_LOAD_LATEST, &target, 1, NULL));
    assert_true(is_at(stored, length, 0, value));
}

static void start(fake_order order, size_t length) {
    fake_device_start(&device, order);
    fill(weights, count = length, 0);
    fill(counter, SMALL, 0);
}

static stw_loop *create(int64_t last_step, bool marks_updates, int64_t snapshot_limit) {
    stw_loop_options options = loop_options(last_step);
    options.keep = 0;
    options.marks_updates = marks_updates;
    options.snapshot_limit = snapshot_limit;
    return stw_loop_create(&options);
}

static stw_loop *track(stw_loop *loop) {
    stw_loop_track(loop, "on/weights", STW_FLOAT32, weights, 1, &(int64_t){(int64_t)count});
    stw_loop_track(loop, "on/counter", STW_FLOAT32, counter, 1, &(int64_t){SMALL});
    stw_loop_set_device(loop, "on/*", &device.api);
    return loop;
}

static void take_step(stw_loop *loop) {
    fake_device_add(&device, counter, SMALL, 1);
    stw_loop_before_update(loop);
    fake_device_add(&device, weights, count, 1);
}

/* Takes the loop. */
static stw_status *train(stw_loop *loop) {
    while (stw_loop_next(loop, NULL)) take_step(loop);
    stw_status *status = stw_loop_finish(loop);
    assert_true(fake_device_stop(&device));
    return status;
}

/* ---- Saving and restoring ---- */

TEST(each_checkpoint_has_its_own_step_in_any_order_that_the_queues_allow) {
    for (int way = 0; way < 8; way++) {
        for (int64_t last_step = 3; last_step <= 4; last_step++) {
            start(way & 1 ? COPIES_RUN_FIRST : PROGRAM_RUNS_FIRST, way < 2 ? LARGE : MEDIUM);
            assert_ok(train(track(create(last_step, !(way & 2), way & 4 ? 0 : STW_DEFAULT))));
            assert_true(is_at(weights, count, 0, last_step) && is_at(counter, SMALL, 0, last_step));
            assert_int_equal(device.unpinned_bytes, 0);
        }
        for (int64_t step = 0; step <= 4; step++) {
            assert_saved("on/weights", count, step, step);
            assert_saved("on/counter", SMALL, step, step);
        }
        assert_ok(stw_fs_remove_tree("run"));
    }
}

TEST(with_marks_the_host_waits_for_no_copy_and_memory_is_pinned_once) {
    for (int marks = 0; marks < 2; marks++) {
        start(PROGRAM_RUNS_FIRST, MEDIUM);
        stw_loop *loop = track(create(9, marks, STW_DEFAULT));
        for (int64_t step = 0; step < 8 && stw_loop_next(loop, &step);) take_step(loop);
        assert_eventually(file_exists("run/model.ckpt-8.index"));
        assert_int_equal(device.host_waits, marks ? 0 : 9);
        assert_int_equal(device.pins, 1);
        assert_ok(train(loop));
        assert_ok(stw_fs_remove_tree("run"));
    }
}

static off_t written_before_last_piece;

static void note_size(size_t bytes_so_far) {
    glob_t found;
    struct stat about;
    if (bytes_so_far != sizeof weights + sizeof counter) return;
    if (glob("run/.*staging*/*.data-*", 0, NULL, &found) == 0 &&
        stat(found.gl_pathv[0], &about) == 0)
        written_before_last_piece = about.st_size;
    globfree(&found);
}

TEST(writing_starts_before_the_last_piece_has_arrived) {
    start(PROGRAM_RUNS_FIRST, LARGE);
    device.before_await = note_size;
    assert_ok(train(track(create(1, true, STW_DEFAULT))));
    assert_true(written_before_last_piece >= 16 << 20);
}

TEST(a_state_over_the_limit_streams_through_a_window) {
    for (int64_t last_step = 2; last_step <= 3; last_step++) {
        start(last_step == 2 ? COPIES_RUN_FIRST : PROGRAM_RUNS_FIRST, LARGE);
        assert_ok(train(track(create(last_step, true, 1 << 20))));
        assert_int_equal(device.largest_pin, 16 << 20);
        assert_saved("on/weights", LARGE, last_step, last_step);
    }
}

static atomic_bool has_begun_step;

static void await_step(size_t bytes_so_far) {
    (void)bytes_so_far;
    for (double give_up = 0; !has_begun_step && test_keep_waiting(&give_up);) {}
}

/* Step 3 changes the weights under the copy of step 2. */
static stw_status *train_out_of_turn(bool discards, const char *best_metric) {
    assert_ok(stw_fs_remove_tree("run"));
    start(PROGRAM_RUNS_FIRST, MEDIUM);
    device.before_await = await_step;
    has_begun_step = true;
    stw_loop_options options = loop_options(4);
    options.safety = NULL;
    options.marks_updates = true;
    options.best_metric = best_metric;
    stw_loop *loop = track(stw_loop_create(&options));
    for (int64_t step; stw_loop_next(loop, &step);) {
        has_begun_step = true;
        if (step != 2) stw_loop_before_update(loop);
        fake_device_add(&device, weights, count, 1);
        if (step == 2 && discards) stw_loop_discard_copy(loop);
        if (step != 1) continue;
        stw_loop_scalar(loop, "error", 1);
        assert_eventually(file_exists("run/model.ckpt-1.index"));
        has_begun_step = false;
    }
    assert_false(file_exists("run/model.ckpt-2.index"));
    return train(loop);
}

TEST(a_copy_that_a_step_has_changed_is_not_committed) {
    assert_error(train_out_of_turn(false, NULL), STW_FAILED_PRECONDITION, "before_update()");
    assert_error(train_out_of_turn(true, "error"), STW_FAILED_PRECONDITION, "before_update()");
    assert_ok(train_out_of_turn(true, NULL));
    assert_int_equal(logged("changed the state during the copy; trying again"), 1);
    assert_saved("on/weights", count, 4, 4);
}

TEST(a_failure_of_each_call_in_turn_commits_nothing_wrong) {
    for (int call = 1, calls = 1; call <= calls; call++) {
        start(PROGRAM_RUNS_FIRST, MEDIUM);
        assert_ok(train(track(create(1, true, STW_DEFAULT))));
        start(PROGRAM_RUNS_FIRST, MEDIUM);
        device.failing_call = call;
        size_t warnings = logged("cannot pin");
        stw_status *status = train(track(create(4, true, STW_DEFAULT)));
        if (status) assert_contains(stw_status_message(status), "on fire");
        if (!status) assert_int_equal(logged("cannot pin"), warnings + (call <= device.calls));
        stw_status_free(status);
        calls = device.calls + 1;
        for (int64_t step = 0; step <= 4; step++)
            if (file_exists(text("run/model.ckpt-%d.index", (int)step)))
                assert_saved("on/weights", count, step, step);
        assert_ok(stw_fs_remove_tree("run"));
    }
    assert_int_equal(logged("cannot pin"), 2);
}

TEST(a_device_needs_its_callbacks_and_a_tracked_name) {
    start(COPIES_RUN_FIRST, SMALL);
    device.api.unpin = NULL;
    assert_error(train(track(create(1, false, 0))), STW_INVALID_ARGUMENT, "all of its callbacks");
    start(COPIES_RUN_FIRST, SMALL);
    stw_loop *loop = create(1, false, 0);
    stw_loop_set_device(loop, "nothing", &device.api);
    assert_error(train(loop), STW_NOT_FOUND, "track it first");
    start(COPIES_RUN_FIRST, SMALL);
    loop = track(create(1, false, 0));
    stw_loop_set_device(loop, "on/counter", &device.api);
    assert_error(train(loop), STW_INVALID_ARGUMENT, "has a device already");
}

/* ---- Other kinds of state ---- */

static stw_status *list(void *user, stw_listing *listing) {
    static float moved[MEDIUM];
    (void)user;
    STW_TRY(stw_listing_add(listing, "weights", STW_FLOAT32, weights, 1, &(int64_t){MEDIUM}));
    STW_TRY(stw_listing_set_device(listing, &device.api));
    stw_listing_allow_overlap(listing);
    STW_TRY(stw_listing_add(listing, "host", STW_FLOAT32, moved, 1, &(int64_t){MEDIUM}));
    STW_TRY(
        stw_listing_add(listing, "early", STW_FLOAT32, weights + MEDIUM, 1, &(int64_t){MEDIUM}));
    return stw_listing_set_device(listing, &device.api);
}

TEST(a_collection_overlaps_only_the_entries_that_allow_it) {
    for (int64_t last_step = 3; last_step <= 5; last_step += 2) {
        start(PROGRAM_RUNS_FIRST, 2 * (size_t)MEDIUM);
        stw_loop *loop = create(last_step, true, STW_DEFAULT);
        stw_loop_track_collection(loop, "c/", list, NULL, NULL);
        while (stw_loop_next(loop, NULL)) {
            fake_device_add(&device, weights + MEDIUM, MEDIUM, 1);
            stw_loop_before_update(loop);
            fake_device_add(&device, weights, MEDIUM, 1);
        }
        assert_ok(train(loop));
    }
    for (int64_t step = 0; step <= 5; step++) {
        assert_saved("c/weights", MEDIUM, step, step);
        assert_saved("c/early", MEDIUM, step, step);
    }
}

TEST(a_frozen_buffer_is_shared_and_checked) {
    start(PROGRAM_RUNS_FIRST, MEDIUM);
    stw_loop *loop = track(create(9, true, STW_DEFAULT));
    stw_loop_freeze(loop, "on/weights");
    for (int64_t step; stw_loop_next(loop, &step);) {
        stw_loop_before_update(loop);
        if (step == 3) fake_device_add(&device, weights + MEDIUM - 1, 1, 1);
    }
    assert_error(train(loop), STW_FAILED_PRECONDITION, "the frozen 'on/weights' has changed");
    assert_saved("on/weights", MEDIUM, 3, 0);
    assert_true(file_exists("run/model.ckpt-3.data-00001-of-00002"));
}

TEST(a_late_mark_in_host_memory_is_an_error) {
    fill(weights, count = LARGE, 0);
    stw_loop *loop = create(9, true, STW_DEFAULT);
    stw_loop_track(loop, "w", STW_FLOAT32, weights, 1, &(int64_t){LARGE});
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step != 2) stw_loop_before_update(loop);
        stw_snapshot_copy_on_this_thread(
            loop->buffers.snapshot); /* or the thread sanitizer sees the fault too */
        for (size_t i = 0; i < (step == 2 ? 1 : LARGE); i++) weights[i]++;
        stw_loop_before_update(loop);
    }
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "'w' changed before");
    assert_saved("w", LARGE, 1, 1);
}

TEST(a_metric_that_should_come_first_is_not_taken_for_one_of_the_state_before) {
    for (int stops = 0; stops < 2; stops++) {
        start(COPIES_RUN_FIRST, MEDIUM);
        stw_loop_options options = loop_options(STW_DEFAULT);
        options.best_metric = "error";
        options.evaluates_first = true;
        stw_loop *loop = track(stw_loop_create(&options));
        for (int64_t step; stw_loop_next(loop, &step);) {
            fake_device_add(&device, weights, count, 1);
            if (step == 2 && stops) stw_loop_stop(loop);
            if (step == 2) stw_loop_scalar(loop, "error", 1);
        }
        assert_error(train(loop), stops ? STW_OK : STW_FAILED_PRECONDITION,
                     stops ? "" : "after the step had changed 'on/weights'");
        assert_saved("on/weights", count, 2, 2);
        assert_ok(stw_fs_remove_tree("run"));
    }
}

/* ---- A group ---- */

enum { ROWS = 600, COLUMNS = 1000, WHOLE = ROWS * COLUMNS };
static int64_t group_last_step;
static bool has_drift;

static stw_status *rank_main(const stw_group *group) {
    fake_device own;
    fake_device_start(&own, group->rank ? COPIES_RUN_FIRST : PROGRAM_RUNS_FIRST);
    size_t part = WHOLE / (size_t)group->size, first = part * (size_t)group->rank;
    float *replica = weights + (size_t)group->rank * 3 * WHOLE, *base = replica + WHOLE,
          *shard = base + WHOLE;
    fill(replica, 2 * (size_t)WHOLE, 0);
    fill(shard, part, first);
    stw_loop_options options = loop_options(group_last_step);
    options.group = group;
    options.marks_updates = true;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_replica(loop, "replica", STW_FLOAT32, replica, 1, &(int64_t){WHOLE});
    stw_loop_track_replica(loop, "base", STW_FLOAT32, base, 1, &(int64_t){WHOLE});
    stw_loop_track_shard(loop, "shard", STW_FLOAT32, shard, 1, &(int64_t){WHOLE},
                         &(int64_t){(int64_t)first}, &(int64_t){(int64_t)part});
    stw_loop_set_device(loop, "*", &own.api);
    stw_loop_freeze(loop, "base");
    while (stw_loop_next(loop, NULL)) {
        stw_loop_before_update(loop);
        fake_device_add(&own, replica, has_drift && group->rank == 1 ? WHOLE - 1 : WHOLE, 1);
        fake_device_add(&own, shard, part, 1);
    }
    stw_status *status = stw_loop_finish(loop);
    bool is_clean = fake_device_stop(&own);
    if (status || (is_clean && is_at(replica, WHOLE, 0, group_last_step) &&
                   is_at(shard, part, first, group_last_step)))
        return status;
    return stw_status_format(STW_INTERNAL, "the result is wrong");
}

TEST(replicas_and_shards_on_devices_resume_on_another_number_of_ranks) {
    has_drift = false;
    for (int size = 2; size <= 4; size++) {
        group_last_step += 2;
        assert_ok(run_ranks(size % 3 + 1, rank_main));
        assert_saved("replica", WHOLE, group_last_step - 1, group_last_step - 1);
        assert_saved("shard", WHOLE, group_last_step - 1, group_last_step - 1);
        assert_saved("base", WHOLE, group_last_step - 1, 0);
    }
    has_drift = true;
    group_last_step++;
    assert_error(run_ranks(2, rank_main), STW_FAILED_PRECONDITION, "replicas differ: 'replica'");
}

RUN_TESTS(CASE(each_checkpoint_has_its_own_step_in_any_order_that_the_queues_allow),
          CASE(with_marks_the_host_waits_for_no_copy_and_memory_is_pinned_once),
          CASE(writing_starts_before_the_last_piece_has_arrived),
          CASE(a_state_over_the_limit_streams_through_a_window),
          CASE(a_copy_that_a_step_has_changed_is_not_committed),
          CASE(a_failure_of_each_call_in_turn_commits_nothing_wrong),
          CASE(a_device_needs_its_callbacks_and_a_tracked_name),
          CASE(a_collection_overlaps_only_the_entries_that_allow_it),
          CASE(a_frozen_buffer_is_shared_and_checked), CASE(a_late_mark_in_host_memory_is_an_error),
          CASE(a_metric_that_should_come_first_is_not_taken_for_one_of_the_state_before),
          CASE(replicas_and_shards_on_devices_resume_on_another_number_of_ranks))
