/* Loading a run's state with no loop. */
#include "base/fs.h"
#include "support/loops.h"
#include "support/test.h"

static double weight;
static const stw_load_target target = {"w", STW_FLOAT64, &weight, 0, NULL};

static void assert_loads(const char *path, stw_load_choice choice, int64_t wanted) {
    int64_t step;
    weight = -1;
    assert_ok(stw_load(path, choice, &target, 1, &step));
    assert_true(step == wanted && weight == (double)wanted);
}

/* The second step is the best. The loop is left in its sixth, with five saved. */
static stw_loop *live_run(double *count) {
    stw_loop_options options = loop_options(6);
    options.snapshot_limit = 0;
    options.best_metric = "error";
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "w", STW_FLOAT64, count, 0, NULL);
    for (int64_t step; stw_loop_next(loop, &step) && step < 5;)
        stw_loop_scalar(loop, "error", ++*count == 2 ? 0 : 1);
    return loop;
}

static void finish(stw_loop *loop) {
    assert_false(stw_loop_next(loop, NULL));
    assert_ok(stw_loop_finish(loop));
}

TEST(a_live_run_gives_its_latest_its_best_or_a_named_checkpoint) {
    double count = 0;
    stw_loop *loop = live_run(&count);
    const char *before = files_in("run");
    assert_loads("run", STW_LOAD_LATEST, 5);
    assert_loads("run", STW_LOAD_BEST, 2);
    assert_loads("run/model.ckpt-3", STW_LOAD_LATEST, 3);
    assert_string_equal(files_in("run"), before);
    finish(loop);
}

TEST(damage_is_passed_over_and_left_where_it_is) {
    double count = 0;
    finish(live_run(&count));
    write_text("run/model.ckpt-6.data-00000-of-00001", "not what was saved");
    const char *before = files_in("run");
    assert_loads("run", STW_LOAD_LATEST, 5);
    assert_int_equal(logged("falling back"), 1);
    assert_string_equal(files_in("run"), before);
}

TEST(a_best_checkpoint_that_lost_its_data_is_named_and_then_replaced) {
    double count = 0;
    stw_loop *loop = live_run(&count);
    assert_ok(stw_fs_remove("run/model.ckpt-2.data-00000-of-00001"));
    assert_error(stw_load("run", STW_LOAD_BEST, &target, 1, NULL), STW_NOT_FOUND, "ckpt-2.data");
    finish(loop);
    assert_int_equal(logged("takes its place"), 1);
    assert_loads("run", STW_LOAD_BEST, 1);
}

TEST(what_is_missing_or_does_not_fit_is_named) {
    assert_error(stw_load("run", STW_LOAD_LATEST, &target, 1, NULL), STW_NOT_FOUND, "'run'");
    assert_error(stw_load("run", STW_LOAD_BEST, &target, 1, NULL), STW_NOT_FOUND, "best");
    assert_error(stw_load(NULL, STW_LOAD_BEST, &target, 1, NULL), STW_INVALID_ARGUMENT, "");
    assert_false(file_exists("run"));
    double count = 0;
    finish(live_run(&count));
    stw_load_target other = target;
    other.dtype = STW_FLOAT32;
    assert_error(stw_load("run", STW_LOAD_LATEST, &other, 1, NULL), STW_INVALID_ARGUMENT, "'w'");
    other.name = "v";
    assert_error(stw_load("run", STW_LOAD_BEST, &other, 1, NULL), STW_NOT_FOUND, "lacks 'v'");
    other.data = NULL;
    assert_error(stw_load("run", STW_LOAD_BEST, &other, 1, NULL), STW_INVALID_ARGUMENT, "NULL");
}

static stw_status *read_weight(void *out_step, const stw_bundle *bundle, int64_t step) {
    *(int64_t *)out_step = step;
    return stw_bundle_read_into(bundle, "w", &weight, sizeof weight);
}

TEST(a_reader_gets_the_chosen_checkpoint_and_its_step) {
    double count = 0;
    int64_t step;
    stw_loop *loop = live_run(&count);
    assert_ok(stw_load_with("run", STW_LOAD_LATEST, read_weight, &step));
    assert_true(step == 5 && weight == 5);
    assert_ok(stw_load_with("run", STW_LOAD_BEST, read_weight, &step));
    assert_true(step == 2 && weight == 2);
    assert_error(stw_load_with("run", STW_LOAD_BEST, NULL, NULL), STW_INVALID_ARGUMENT, "`read`");
    finish(loop);
}

RUN_TESTS(CASE(a_live_run_gives_its_latest_its_best_or_a_named_checkpoint),
          CASE(damage_is_passed_over_and_left_where_it_is),
          CASE(a_best_checkpoint_that_lost_its_data_is_named_and_then_replaced),
          CASE(what_is_missing_or_does_not_fit_is_named),
          CASE(a_reader_gets_the_chosen_checkpoint_and_its_step))
