/* A launch says so when the run directory makes it do other than its user may expect. */
#include "checkpoint/files.h"
#include "launch.h"

TEST(a_warm_start_that_gives_way_to_a_resume_is_mentioned) {
    test_clock_start();
    assert_ok(run_whole((launch){.api = BY_SESSION, .last_step = 1}));
    assert_int_equal(rename("run", "source"), 0);
    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = "source";
    EACH_API(api) {
        assert_ok(run_whole((launch){.api = api, .last_step = 2, .warm_start = &warm_start}));
        assert_int_equal(logged("the warm start is not used"), api);
        assert_ok(run_whole((launch){.api = api, .last_step = 3, .warm_start = &warm_start}));
        assert_int_equal(logged("the warm start is not used"), api + 1);
        assert_int_equal(logged("warm-started"), api + 1);
        assert_int_equal(put_run_aside(), 3);
    }
}

TEST(later_checkpoints_that_an_edited_state_file_leaves_out_are_mentioned) {
    test_clock_start();
    EACH_API(api) {
        assert_ok(run_whole((launch){.api = api, .last_step = 2}));
        assert_ok(run_whole((launch){.api = api, .last_step = 4}));
        assert_int_equal(logged("`steward rewind`"), api);

        write_text("run/checkpoint", "model_checkpoint_path: \"model.ckpt-2\"\n");
        launch run = {.api = api, .last_step = 5};
        start(&run);
        assert_int_equal(run.step, 2);
        assert_ok(finish(&run));
        assert_int_equal(logged("resuming from model.ckpt-2 as the state file says"), api + 1);
        assert_int_equal(logged("also has the later model.ckpt-4; `steward rewind`"), api + 1);
        assert_trained_to(5);
    }
}

static double lowest_at_2(int64_t steps) {
    return steps % 2 ? NAN : (double)steps;
}

TEST(a_lost_best_checkpoint_is_mentioned_once) {
    test_clock_start();
    for (api_kind api = BY_LOOP; api <= BY_SESSION; api++) {
        assert_ok(run_whole((launch){.api = api, .last_step = 10, .error_at = lowest_at_2}));
        assert_int_equal(best_step(), 2);
        assert_int_equal(logged("is gone"), api);

        assert_ok(stw_checkpoint_remove("run", "model.ckpt-2"));
        int next = 4;
        while (next < 10 && !is_on_disk(next)) next += 2;
        assert_ok(run_whole((launch){.api = api, .last_step = 15, .error_at = lowest_at_2}));
        assert_int_equal(logged("model.ckpt-2, which was among the best with error 2, is gone"),
                         api + 1);
        assert_int_equal(logged(text("model.ckpt-%d takes its place", next)), api + 1);
        assert_int_equal(best_step(), next);
        assert_trained_to(15);
    }
}

RUN_TESTS(CASE(a_warm_start_that_gives_way_to_a_resume_is_mentioned),
          CASE(later_checkpoints_that_an_edited_state_file_leaves_out_are_mentioned),
          CASE(a_lost_best_checkpoint_is_mentioned_once))
