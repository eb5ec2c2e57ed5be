/* A group whose run directory is a URL. Each rank has a cache of its own. */
#include <stdatomic.h>
#include <string.h>

#include "remote/trainer.h"
#include "support/ranks.h"

enum { WHOLE = 6000, MOST_RANKS = 3 };

static trainer run; /* for its options */
static double shards[MOST_RANKS][WHOLE], replicas[MOST_RANKS], bases[MOST_RANKS];
static int64_t first_step;
static void (*on_step)(stw_loop *loop, int rank, int64_t step);
static atomic_bool is_slow, is_held;
static atomic_int calls, failing_call;
static fake_fault fault;
static const char *fails_part; /* once */

static stw_status *train_rank(const stw_group *group) {
    int rank = group->rank;
    int64_t length = WHOLE / group->size;
    memset(shards[rank], 0, sizeof shards[rank]);
    replicas[rank] = 0, bases[rank] = 5;
    stw_loop_options options = run.options;
    options.group = group;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_replica(loop, "r", STW_FLOAT64, &replicas[rank], 0, NULL);
    stw_loop_track_shard(loop, "s", STW_FLOAT64, shards[rank], 1, (int64_t[]){WHOLE},
                         (int64_t[]){rank * length}, &length);
    if (run.has_base) stw_loop_track_replica(loop, "base", STW_FLOAT64, &bases[rank], 0, NULL);
    if (run.has_base) stw_loop_freeze(loop, "base");
    bool is_first = true;
    for (int64_t step; stw_loop_next(loop, &step); is_first = false) {
        if (is_first && rank == 0) first_step = step;
        replicas[rank]++;
        for (int64_t i = 0; i < length; i++) shards[rank][i] += (double)(rank * length + i);
        if (on_step) on_step(loop, rank, step + 1);
    }
    return stw_loop_finish(loop);
}

static fake_fault link_state(const fake_call *call) {
    bool is_part = strcmp(call->operation, "put") == 0 && strstr(call->name, "-ranks/1.");
    for (double give_up = 0; is_part && is_slow && test_keep_waiting(&give_up);) is_held = true;
    if (is_part && fails_part && strstr(call->name, fails_part) && !atomic_exchange(&is_held, true))
        return FAKE_FAILS;
    return ++calls == failing_call ? fault : FAKE_WORKS;
}

static void set_up(void) {
    on_step = NULL;
    fails_part = NULL;
    is_slow = is_held = false;
    calls = failing_call = 0;
    fake_store_start((fake_hooks){.before = link_state});
    new_trainer(&run, 0);
}

static stw_status *try_to(int ranks, int64_t last_step) {
    run.options.last_step = last_step;
    first_step = -1;
    return run_ranks(ranks, train_rank);
}

static void train_to(int ranks, int64_t last_step) {
    assert_ok(try_to(ranks, last_step));
    assert_true(replicas[ranks - 1] == (double)last_step);
    assert_true(shards[ranks - 1][WHOLE / ranks - 1] == (double)last_step * (WHOLE - 1));
    assert_int_equal(strtol(steps_in("store"), NULL, 10), last_step);
}

TEST(it_resumes_on_empty_disks_with_any_number_of_ranks) {
    set_up();
    run.has_base = true;
    const int sizes[] = {2, 2, 3, 1, 2};
    for (int i = 0; i < 5; i++) {
        wipe_cache();
        train_to(sizes[i], 3 * i + 3);
        assert_int_equal(first_step, 3 * i);
    }
    assert_int_equal(fake_count("*.part"), 0);
    assert_int_equal(fake_count("*.index"), 2);
}

TEST(a_rank_downloads_only_the_shards_that_it_reads) {
    set_up();
    train_to(3, 2);
    assert_int_equal(fake_bytes_got("*.data-*"), 0);
    train_to(3, 2);
    assert_int_equal(fake_bytes_got("*.data-0000[12]-*"), 0);
    wipe_cache();
    train_to(3, 2);
    assert_int_equal(fake_bytes_got("*.data-0000[12]-*"), sizeof(double) * WHOLE * 2 / 3);
}

TEST(one_corrupt_shard_sends_all_ranks_back) {
    set_up();
    train_to(2, 2);
    corrupt(fake_path("*ckpt-2.data-00001-*"));
    wipe_cache();
    train_to(2, 3);
    assert_in_range(first_step, 0, 1);
    assert_int_equal(fake_count("damaged-1/model.ckpt-2.*"), 3);
}

static void hold_link(stw_loop *loop, int rank, int64_t step) {
    (void)loop;
    if (rank > 0) return;
    for (double give_up = 0; step == 1 && !is_held && test_keep_waiting(&give_up);) {}
    if (step == 50) is_slow = false;
}

TEST(steps_go_on_while_one_rank_uploads_slowly) {
    set_up();
    is_slow = true;
    on_step = hold_link;
    train_to(2, 50);
    assert_true(is_held);
    assert_int_equal(fake_bytes_put("*ckpt-[1-4][0-9].*"), 0);
}

static void diverge_once(stw_loop *loop, int rank, int64_t step) {
    static bool has_diverged;
    stw_loop_save(loop);
    if (rank == 1 && step == 3 && !has_diverged) shards[1][0] = NAN, has_diverged = true;
}

TEST(nan_in_a_shard_that_rank_0_does_not_have_is_rolled_back) {
    set_up();
    run.safety.max_rollbacks = 1;
    on_step = diverge_once;
    train_to(2, 5);
    assert_int_equal(logged("'s' has become NaN"), 1);
    assert_true(shards[1][0] == 5 * WHOLE / 2.0);
}

static void score(stw_loop *loop, int rank, int64_t step) {
    (void)rank;
    if (step % 2 == 0) stw_loop_scalar(loop, "error", fabs((double)step - 4));
}

TEST(the_best_checkpoint_outlasts_a_failed_upload_with_or_without_a_copy) {
    for (int64_t limit = 0; limit <= 1 << 20; limit += 1 << 20) {
        set_up();
        run.options.save_steps = 100;
        run.options.best_metric = "error";
        run.options.snapshot_limit = limit;
        on_step = score;
        fails_part = "-00000003-ranks/";
        train_to(2, 8);
        assert_true(is_held);
        assert_string_equal(steps_in("store"), "8 6 4");
    }
}

TEST(with_repeated_rollbacks_no_save_is_put_off) {
    set_up();
    run.options.save_steps = 5;
    run.options.keep = 4;
    run.safety.max_rollbacks = 2;
    train_to(2, 20);
    assert_string_equal(steps_in("store"), "20 15 10 5");
}

TEST(a_fault_in_any_call_leaves_the_ranks_in_agreement) {
    for (int at = 1; at < 50; at++) {
        set_up();
        train_to(2, 1);
        wipe_cache();
        fault = (fake_fault)(FAKE_FAILS + at % 3);
        calls = 0;
        failing_call = at;
        stw_status *status = try_to(2, 3);
        if (status) assert_int_equal(first_step, -1);
        stw_status_free(status);
        failing_call = 0;
        wipe_cache();
        train_to(2, 4);
        assert_int_equal(first_step, status ? 1 : 3);
    }
}

RUN_TESTS(CASE(it_resumes_on_empty_disks_with_any_number_of_ranks),
          CASE(a_rank_downloads_only_the_shards_that_it_reads),
          CASE(one_corrupt_shard_sends_all_ranks_back),
          CASE(steps_go_on_while_one_rank_uploads_slowly),
          CASE(nan_in_a_shard_that_rank_0_does_not_have_is_rolled_back),
          CASE(the_best_checkpoint_outlasts_a_failed_upload_with_or_without_a_copy),
          CASE(with_repeated_rollbacks_no_save_is_put_off),
          CASE(a_fault_in_any_call_leaves_the_ranks_in_agreement))
