/* Frozen replicas, which a group's checkpoints share. */
#include <stdio.h>

#include "base/fs.h"
#include "support/loops.h"
#include "support/ranks.h"
#include "support/test.h"

enum { COUNT = 1000, MOST_RANKS = 3 };

static stw_loop_options options;
static double bases[MOST_RANKS][COUNT], weights[MOST_RANKS], first_base, apart;
static int changing_rank;

static stw_status *train(const stw_group *group) {
    double *base = bases[group->rank], *weight = &weights[group->rank], own = group->rank;
    for (int i = 0; i < COUNT; i++) base[i] = first_base + apart * group->rank;
    *weight = 0;
    stw_loop_options mine = options;
    mine.group = group;
    stw_loop *loop = stw_loop_create(&mine);
    stw_loop_track_replica(loop, "base", STW_FLOAT64, base, 1, (int64_t[]){COUNT});
    stw_loop_track_replica(loop, "w", STW_FLOAT64, weight, 0, NULL);
    stw_loop_track(loop, "base/own", STW_FLOAT64, &own, 0, NULL);
    stw_loop_optional(loop, "base/own", NULL, NULL);
    stw_loop_freeze(loop, "base*");
    while (stw_loop_next(loop, NULL)) {
        *weight += base[COUNT - 1];
        if (group->rank == changing_rank) base[0]++;
    }
    return stw_loop_finish(loop);
}

static void set_up(void) {
    options = loop_options(0);
    options.progress_secs = 0;
    first_base = 2, apart = 0, changing_rank = -1;
}

static stw_status *two_more_steps(int ranks) {
    options.last_step += 2;
    return run_ranks(ranks, train);
}

static const char *shard(int step, int ranks) {
    return text("run/model.ckpt-%d.data-0000%d-of-0000%d", step, ranks, ranks + 1);
}

static struct stat about(const char *path) {
    struct stat found;
    assert_ok(stw_fs_stat(path, &found));
    return found;
}

TEST(they_are_written_once_whatever_the_number_of_ranks) {
    set_up();
    assert_ok(two_more_steps(2));
    first_base = -1;
    assert_ok(two_more_steps(3));
    assert_true(weights[2] == 8);
    assert_int_equal(about(shard(4, 3)).st_ino, about(shard(1, 2)).st_ino);
    assert_int_equal(about(shard(4, 3)).st_size, sizeof bases[0]);
    assert_in_range(about("run/model.ckpt-4.data-00000-of-00004").st_size, 8, 16);
    assert_ok(two_more_steps(1));
    assert_ok(two_more_steps(2));
    assert_true(weights[1] == 16 && saved_number(8, "base") == 2);
}

TEST(a_change_on_any_rank_commits_nothing) {
    for (int rank = 0; rank < 2; rank++) {
        set_up();
        options.snapshot_limit = 0;
        changing_rank = rank;
        assert_error(two_more_steps(2), STW_FAILED_PRECONDITION, "the frozen 'base' has changed");
        bool exists;
        assert_ok(stw_fs_exists("run/model.ckpt-1.index", &exists));
        assert_false(exists);
    }
}

TEST(ranks_that_freeze_different_values_are_refused) {
    set_up();
    apart = 1;
    assert_error(two_more_steps(2), STW_FAILED_PRECONDITION, "replicas differ: 'base'");
}

TEST(a_damaged_shard_is_mended_from_memory) {
    set_up();
    assert_ok(two_more_steps(2));
    FILE *file = fopen(shard(2, 2), "r+");
    assert_true(file && fputc('x', file) == 'x' && fclose(file) == 0);
    assert_ok(two_more_steps(3));
    assert_true(weights[2] == 8 && saved_number(1, "base") == 2 && saved_number(4, "base") == 2);
}

RUN_TESTS(CASE(they_are_written_once_whatever_the_number_of_ranks),
          CASE(a_change_on_any_rank_commits_nothing),
          CASE(ranks_that_freeze_different_values_are_refused),
          CASE(a_damaged_shard_is_mended_from_memory))
