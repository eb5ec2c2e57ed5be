/* A run is launched again on a disk that has become read-only. */
#include <unistd.h>

#include "launch.h"
#include "support/small_disk.h"

static void mount_disk(void) {
    test_clock_start();
    small_disk_mount("disk", 4 << 20);
    assert_int_equal(chdir("disk"), 0);
}

static void assert_finished_run_succeeds(api_kind api) {
    mount_disk();
    assert_ok(run_whole((launch){.api = api, .last_step = 3}));
    small_disk_protect();
    launch run = {.api = api, .last_step = 3};
    start(&run);
    assert_false(run.is_running);
    if (api == BY_LOOP) assert_true(run.weight == toy_weight(3));
    if (api == BY_SESSION) assert_int_equal(run.step, 3);
    assert_ok(finish(&run));
    assert_int_equal(logged("Read-only"), 0);
}

/* A supervisor has no last step, so it cannot know that its program will take none. */
TEST(a_finished_loop_succeeds) {
    assert_finished_run_succeeds(BY_LOOP);
}

TEST(a_finished_session_succeeds) {
    assert_finished_run_succeeds(BY_SESSION);
}

static void assert_refused_at_once(api_kind api) {
    small_disk_protect();
    double began_at = stw_now();
    assert_error(run_whole((launch){.api = api, .last_step = 9}), STW_PERMISSION_DENIED,
                 "Read-only file system");
    assert_true(stw_now() == began_at);
    assert_int_equal(chdir(".."), 0);
}

TEST(an_unfinished_run_is_refused_before_its_first_step) {
    EACH_API(api) {
        mount_disk();
        assert_ok(run_whole((launch){.api = api, .last_step = 3}));
        assert_refused_at_once(api);
    }
}

TEST(a_new_run_is_refused_before_its_first_step) {
    EACH_API(api) {
        mount_disk();
        assert_refused_at_once(api);
    }
}

RUN_TESTS(SMALL_DISK_CASE(a_finished_loop_succeeds), SMALL_DISK_CASE(a_finished_session_succeeds),
          SMALL_DISK_CASE(an_unfinished_run_is_refused_before_its_first_step),
          SMALL_DISK_CASE(a_new_run_is_refused_before_its_first_step))
