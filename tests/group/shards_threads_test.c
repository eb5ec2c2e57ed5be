/* Replicas and shards, on changing numbers of ranks. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/fs.h"
#include "support/disk.h"
#include "support/loops.h"
#include "support/ranks.h"
#include "support/test.h"

enum { AXES = 3, LARGE = 400000 };

static stw_loop_options options;
static int64_t whole[AXES];
static int64_t grid[AXES]; /* the ranks along each axis */
static int64_t misplaced;  /* how far the last rank's box is from where it belongs */
static int64_t replica_count;
static bool has_own, is_own_optional;
static atomic_int steps_taken;

typedef struct {
    int64_t offsets[AXES], dims[AXES], count;
    int32_t *values;
} box;

/* Uneven, and empty where an axis has more ranks than elements. */
static box box_of(const stw_group *group) {
    box self = {.count = 1};
    for (int64_t axis = 0, rest = group->rank; axis < AXES; rest /= grid[axis++]) {
        int64_t place = rest % grid[axis];
        self.offsets[axis] = whole[axis] * place / grid[axis];
        self.dims[axis] = whole[axis] * (place + 1) / grid[axis] - self.offsets[axis];
        self.count *= self.dims[axis];
    }
    if (group->rank == group->size - 1) self.offsets[0] += misplaced;
    self.values = self.count ? calloc((size_t)self.count, sizeof *self.values) : NULL;
    return self;
}

/* Its index in the whole, from 1. Each step adds that to the element. */
static int32_t number_at(const box *self, int64_t index) {
    int64_t number = 0, stride = 1;
    for (int axis = AXES - 1; axis >= 0; stride *= whole[axis], index /= self->dims[axis--])
        number += (self->offsets[axis] + index % self->dims[axis]) * stride;
    return (int32_t)number + 1;
}

static bool take_step(const box *shard, float *replica, int64_t step) {
    bool is_right = true;
    for (int64_t i = 0; i < shard->count; i++) {
        is_right &= shard->values[i] == number_at(shard, i) * step;
        shard->values[i] += number_at(shard, i);
    }
    for (int64_t i = 0; i < replica_count; i++) {
        is_right &= replica[i] == (float)(i * step);
        replica[i] += (float)i;
    }
    return is_right;
}

static stw_status *train(const stw_group *group) {
    stw_loop_options mine = options;
    mine.group = group;
    box shard = box_of(group);
    float *replica = calloc((size_t)replica_count + 1, sizeof *replica);
    int64_t own = 0;
    stw_loop *loop = stw_loop_create(&mine);
    stw_loop_track_shard(loop, "shard", STW_INT32, shard.values, AXES, whole, shard.offsets,
                         shard.dims);
    stw_loop_track_replica(loop, "replica", STW_FLOAT32, replica, 1, &replica_count);
    if (has_own) stw_loop_track(loop, "own", STW_INT64, &own, 0, NULL);
    if (is_own_optional) stw_loop_optional(loop, "own", NULL, NULL);
    for (int64_t step; replica && stw_loop_next(loop, &step); own++) {
        steps_taken += group->rank == 0;
        if (!take_step(&shard, replica, step))
            stw_loop_fail(loop, stw_status_format(STW_INTERNAL, "wrong values"));
    }
    stw_status *status = stw_loop_finish(loop);
    free(shard.values);
    free(replica);
    return status;
}

static void set_up(int64_t a, int64_t b, int64_t c) {
    options = loop_options(0);
    options.progress_secs = 0;
    whole[0] = a, whole[1] = b, whole[2] = c;
    misplaced = 0;
    replica_count = 3;
    has_own = is_own_optional = false;
    steps_taken = 0;
}

static stw_status *one_more_step(int a, int b, int c) {
    grid[0] = a, grid[1] = b, grid[2] = c;
    options.last_step++;
    return run_ranks(a * b * c, train);
}

static uint64_t size_of(const char *path) {
    struct stat about;
    assert_ok(stw_fs_stat(path, &about));
    return (uint64_t)about.st_size;
}

/* ---- Other numbers of ranks ---- */

static int draw(uint32_t *seed, int below) {
    *seed = *seed * 1664525 + 1013904223;
    return (int)(*seed >> 16) % below;
}

TEST(any_grid_resumes_what_any_other_has_saved) {
    uint32_t seed = 1;
    for (int run = 0; run < 8; run++) {
        assert_ok(stw_fs_remove_tree("run"));
        set_up(run == 0 ? 0 : 1 + draw(&seed, 7), 1 + draw(&seed, 7),
               run == 1 ? 40001 : 1 + draw(&seed, 7));
        for (int launch = 0; launch < 5; launch++)
            assert_ok(one_more_step(1 + draw(&seed, 3), 1 + draw(&seed, 2), 1 + draw(&seed, 2)));
        assert_ok(one_more_step(1, 1, 1));
        assert_int_equal(steps_taken, 6);
    }
}

TEST(the_ranks_share_a_large_replica_out_and_write_it_once) {
    set_up(0, 1, 1);
    replica_count = LARGE;
    assert_ok(one_more_step(4, 1, 1));
    uint64_t total = 0;
    for (int rank = 0; rank < 4; rank++) {
        uint64_t size = size_of(text("run/model.ckpt-1.data-0000%d-of-00004", rank));
        assert_in_range(size, LARGE - 8, LARGE + 8);
        total += size;
    }
    assert_int_equal(total, LARGE * sizeof(float));
    assert_ok(one_more_step(3, 1, 1));
    assert_ok(one_more_step(1, 1, 1));
    assert_int_equal(steps_taken, 3);
}

static _Atomic uint64_t bytes_read;

static ssize_t count_read(int fd, void *data, size_t size, off_t offset) {
    bytes_read += size;
    return stw_system_fs.pread(fd, data, size, offset);
}

TEST(a_rank_reads_only_the_slices_that_it_needs) {
    set_up(8, 100, 250);
    assert_ok(one_more_step(4, 1, 1));
    static stw_fs table;
    table = stw_system_fs;
    table.pread = count_read;
    stw_fs_replace(&table);
    assert_ok(one_more_step(2, 1, 1));
    const uint64_t size = sizeof(int32_t) * 8 * 100 * 250;
    assert_in_range(bytes_read, size, size + size / 10);
}

TEST(state_of_one_rank_moves_only_if_it_is_optional) {
    set_up(4, 1, 1);
    has_own = true;
    assert_ok(one_more_step(1, 1, 1));
    assert_error(one_more_step(2, 1, 1), STW_FAILED_PRECONDITION, "'own' is each rank's own");
    is_own_optional = true;
    assert_ok(one_more_step(2, 1, 1));
    assert_true(saved_number(3, "steward/rank-0/own") == 2);
    assert_int_equal(logged("its stored values are left behind"), 1);
    assert_ok(one_more_step(2, 1, 1));
    assert_true(saved_number(4, "steward/rank-1/own") == 3);
    has_own = is_own_optional = false;
    assert_error(one_more_step(2, 1, 1), STW_FAILED_PRECONDITION,
                 "'own', which this run does not save");
    assert_error(one_more_step(1, 1, 1), STW_FAILED_PRECONDITION, "from 2 ranks to 1");
}

/* ---- What is refused before a step ---- */

TEST(a_gap_and_an_overlap_of_one_size_are_an_error) {
    set_up(9, 2, 2);
    misplaced = -1;
    assert_error(one_more_step(3, 1, 1), STW_INVALID_ARGUMENT, "'shard' leave a gap or overlap");
    misplaced = 1;
    assert_error(one_more_step(3, 1, 1), STW_INVALID_ARGUMENT, "rank 2: cannot track 'shard'");
    misplaced = 0;
    assert_error(run_ranks(1, train), STW_INVALID_ARGUMENT, "leave a gap");
    assert_int_equal(steps_taken, 0);
}

static stw_status *track_one_more_on_rank_1(const stw_group *group) {
    stw_loop_options mine = options;
    mine.group = group;
    float value = 0;
    stw_loop *loop = stw_loop_create(&mine);
    stw_loop_track_replica(loop, "a", STW_FLOAT32, &value, 0, NULL);
    if (group->rank == 1) stw_loop_track_replica(loop, "b", STW_FLOAT32, &value, 0, NULL);
    while (stw_loop_next(loop, NULL)) {}
    return stw_loop_finish(loop);
}

TEST(so_are_other_replicas_on_one_rank) {
    set_up(1, 1, 1);
    assert_error(run_ranks(3, track_one_more_on_rank_1), STW_INVALID_ARGUMENT, "'b'");
}

/* ---- Power cuts ---- */

static bool resumes_whole(void *user, disk *left) {
    (void)user;
    int promised = left->promise;
    disk_mount(left, (disk_faults){0}, NULL);
    steps_taken = 0;
    options.snapshot_limit = 0;
    assert_ok(run_ranks(2, train));
    assert_true(steps_taken <= options.last_step - promised);
    return true;
}

TEST(a_power_cut_at_any_moment_leaves_all_ranks_one_step) {
    set_up(5, 1, 1);
    options.logdir = "/runs/a";
    options.keep = 1;
    has_own = true;
    disk fresh = disk_empty();
    disk_history history = {0};
    disk_mount(&fresh, (disk_faults){0}, &history);
    for (int step = 1; step <= 2; step++) {
        assert_ok(one_more_step(2, 1, 1));
        disk_promise(step);
    }
    for (size_t i = 0; i < history.count; i++)
        assert_true(disk_each_power_cut(&history.items[i], 2, resumes_whole, NULL));
    assert_true(history.count > 0 && logged("damaged") == 0);
    free(history.items);
    disk_free_all();
}

RUN_TESTS(CASE(any_grid_resumes_what_any_other_has_saved),
          CASE(the_ranks_share_a_large_replica_out_and_write_it_once),
          CASE(a_rank_reads_only_the_slices_that_it_needs),
          CASE(state_of_one_rank_moves_only_if_it_is_optional),
          CASE(a_gap_and_an_overlap_of_one_size_are_an_error),
          CASE(so_are_other_replicas_on_one_rank),
          CASE(a_power_cut_at_any_moment_leaves_all_ranks_one_step))
