/* At the default interval, the checkpoints that stay reach back far enough to outlast a mishap. */
#include "base/fs.h"
#include "launch.h"

enum { STEP_SECS = 60, OLD = 40 /* steps, so minutes */, LAST_STEP = 150 };

static int skip_sync(int fd) {
    (void)fd;
    return 0;
}

/* Hundreds of saves would take long on a slow disk. */
static void set_the_scene(void) {
    static stw_fs table;
    table = stw_system_fs;
    table.fsync = skip_sync;
    stw_fs_replace(&table);
    test_clock_start();
}

static void assert_spread(int64_t step) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    size_t count = step < 5 ? (size_t)step + 1 : 5;
    assert_null(stw_checkpoint_list_at(list, count));
    assert_non_null(stw_checkpoint_list_at(list, count - 1));
    assert_int_equal(stw_checkpoint_list_at(list, 0)->step, step);
    assert_int_equal(stw_checkpoint_list_at(list, 1)->step, step - 1);
    int64_t oldest = stw_checkpoint_list_at(list, count - 1)->step;
    stw_checkpoint_list_destroy(list);
    if (step <= OLD)
        assert_int_equal(oldest, 0);
    else
        assert_in_range(step - oldest, OLD, 2 * OLD);
}

static void watch_launch(api_kind api, int64_t last_step) {
    launch run = {.api = api, .last_step = last_step, .step_secs = STEP_SECS};
    start(&run);
    while (run.step < last_step - 1) {
        train_to(&run, run.step + 1);
        assert_true(run.is_running);
        assert_spread(run.step);
    }
    assert_ok(finish(&run));
    assert_spread(last_step);
}

TEST(the_oldest_of_five_is_the_first_or_40_minutes_old) {
    set_the_scene();
    EACH_API(api) {
        watch_launch(api, LAST_STEP);
        assert_trained_to(LAST_STEP);
    }
}

TEST(ages_carry_over_to_the_next_launch_and_a_night_in_the_queue_adds_none) {
    set_the_scene();
    EACH_API(api) {
        for (int64_t last_step = 15; last_step <= LAST_STEP; last_step += 15) {
            watch_launch(api, last_step);
            test_clock_advance(8 * 3600);
        }
        assert_trained_to(LAST_STEP);
    }
}

TEST(with_an_explicit_interval_the_newest_five_stay) {
    set_the_scene();
    EACH_API(api) {
        assert_ok(run_whole((launch){.api = api, .last_step = 12, .save_secs = 1}));
        assert_string_equal(saved_steps(), "8, 9, 10, 11, 12");
        assert_trained_to(12);
    }
}

RUN_TESTS(CASE(the_oldest_of_five_is_the_first_or_40_minutes_old),
          CASE(ages_carry_over_to_the_next_launch_and_a_night_in_the_queue_adds_none),
          CASE(with_an_explicit_interval_the_newest_five_stay))
