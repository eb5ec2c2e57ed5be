/* A real disk fills up under a run, for a while or for good. */
#include <string.h>
#include <unistd.h>

#include "base/process_age.h"
#include "launch.h"
#include "lifecycle/preemption.h"
#include "support/events.h"
#include "support/small_disk.h"

static double room_returns_at;

static void mount_disk(void) {
    test_clock_start();
    small_disk_mount("disk", 4 << 20);
    assert_int_equal(chdir("disk"), 0);
}

static void free_when_due(void *user) {
    (void)user;
    if (stw_now() >= room_returns_at) small_disk_free();
}

/* The room comes back only if the run waits for it. */
static void fill_for(double seconds) {
    small_disk_fill();
    room_returns_at = stw_now() + seconds;
    test_clock_on_sleep(free_when_due, NULL);
}

static void assert_whole_curve(int64_t steps) {
    const char *events = events_in("run"), *rest = events;
    for (int step = 1; step <= steps; step++) {
        assert_contains(rest, text(" loss=%g@%d", (float)toy_weight(step), step));
        rest = strstr(rest, " loss=") + 1;
    }
    assert_null(strstr(rest, " loss="));
    assert_null(strstr(events, "damaged"));
}

TEST(training_goes_on_while_the_disk_is_full_for_a_while) {
    mount_disk();
    EACH_API(api) {
        size_t warnings = logged("No space left on device; trying again");
        launch run = {.api = api, .last_step = 220};
        start(&run);
        train_to(&run, 3);
        small_disk_fill();
        train_to(&run, 200); /* more events than their file's last page has room for */
        assert_true(run.is_running);
        assert_true(logged("No space left on device; trying again") > warnings);
        assert_string_equal(saved_steps(), "0, 1, 2, 3");

        small_disk_free();
        train_to(&run, 210);
        assert_int_equal(logged("saving works again"), api + 1);
        assert_true(is_on_disk(210));
        assert_ok(finish(&run));
        if (api != BY_SUPERVISOR) assert_whole_curve(220); /* which logs no loss */
        assert_trained_to(220);
    }
}

TEST(a_run_fails_after_an_hour_without_a_save_and_can_be_resumed) {
    mount_disk();
    EACH_API(api) {
        launch run = {.api = api, .last_step = 100, .step_secs = 60};
        start(&run);
        train_to(&run, 3);
        small_disk_fill();
        double filled_at = stw_now();
        assert_error(finish(&run), STW_RESOURCE_EXHAUSTED, "in which no save worked");
        assert_in_range(stw_now() - filled_at, 3600, 3600 + 4 * 60);
        assert_string_equal(saved_steps(), "0, 1, 2, 3");

        small_disk_free();
        assert_ok(run_whole((launch){.api = api, .last_step = 5}));
        assert_trained_to(5);
    }
}

TEST(the_last_save_waits_for_room) {
    mount_disk();
    EACH_API(api) {
        launch run = {.api = api, .last_step = 5};
        start(&run);
        train_to(&run, 3);
        fill_for(1000);
        assert_ok(finish(&run));
        assert_in_range(stw_now(), room_returns_at, room_returns_at + 31);
        if (api != BY_SUPERVISOR) assert_whole_curve(5);
        assert_trained_to(5);
    }
}

TEST(a_run_whose_last_save_never_works_does_not_succeed) {
    mount_disk();
    EACH_API(api) {
        launch run = {.api = api, .last_step = 5};
        start(&run);
        train_to(&run, 3);
        small_disk_fill();
        double filled_at = stw_now();
        assert_error(finish(&run), STW_RESOURCE_EXHAUSTED, "in which no save worked");
        assert_in_range(stw_now() - filled_at, 3600, 3660);
        small_disk_free();
        assert_trained_to(3);
    }
}

static double lowest_at_6(int64_t steps) {
    return steps % 3 ? NAN : fabs((double)steps - 6);
}

TEST(the_best_checkpoint_is_the_same_after_an_outage) {
    mount_disk();
    for (api_kind api = BY_LOOP; api <= BY_SESSION; api++) {
        launch run = {.api = api, .last_step = 20, .error_at = lowest_at_6};
        start(&run);
        train_to(&run, 4);
        fill_for(500);
        assert_ok(finish(&run));
        assert_true(stw_now() >= room_returns_at);
        assert_int_equal(best_step(), 6);
        assert_true(saved_number(checkpoint_at(6), "w") == toy_weight(6));
        assert_trained_to(20);
    }
}

/* A run that fails leaves the request standing. */
static void withdraw_preemption(void) {
    stw_preemption_enter(false);
    stw_status_free(stw_preemption_leave(false, stw_preempted_status()));
}

TEST(a_preempted_run_gives_up_within_its_grace_period) {
    mount_disk();
    EACH_API(api) {
        launch run = {.api = api, .last_step = 100};
        start(&run);
        train_to(&run, 3);
        small_disk_fill();
        train_to(&run, 4);
        run.step_secs = 0; /* the signal comes as a step ends */
        stw_preempt();
        double preempted_at = stw_now();
        assert_error(finish(&run), STW_RESOURCE_EXHAUSTED, "No space left on device");
        assert_in_range(stw_now() - preempted_at, 60, 120);
        small_disk_free();
        assert_trained_to(3);
        withdraw_preemption();
    }
}

TEST(a_preempted_run_saves_if_room_returns_within_its_grace_period) {
    mount_disk();
    EACH_API(api) {
        launch run = {.api = api, .last_step = 100};
        start(&run);
        train_to(&run, 3);
        small_disk_fill();
        train_to(&run, 40); /* the outage is older than the grace period */
        stw_preempt();
        fill_for(40);
        assert_error(finish(&run), STW_PREEMPTED, "");
        assert_trained_to(run.step);
    }
}

TEST(a_run_that_cannot_save_still_ends_within_its_time_limit) {
    mount_disk();
    stw_safety safety = STW_SAFETY_INIT;
    safety.time_limit_secs = stw_process_age() + 100;
    launch run = {.api = BY_LOOP, .last_step = 100, .safety = &safety};
    start(&run);
    train_to(&run, 3);
    small_disk_fill();
    stw_preempt(); /* its grace period would end after the limit */
    assert_error(finish(&run), STW_RESOURCE_EXHAUSTED, "No space left on device");
    assert_in_range(stw_now(), 90, 100);
    assert_int_equal(logged("to need less, keep 1"), 1);
    withdraw_preemption();
}

TEST(a_launch_on_a_full_disk_trains_and_saves_once_there_is_room) {
    mount_disk();
    EACH_API(api) {
        fill_for(100);
        assert_ok(run_whole((launch){.api = api, .last_step = 3}));
        fill_for(100);
        assert_ok(run_whole((launch){.api = api, .last_step = 6}));
        if (api != BY_SUPERVISOR) assert_whole_curve(6);
        assert_trained_to(6);
    }
}

RUN_TESTS(SMALL_DISK_CASE(training_goes_on_while_the_disk_is_full_for_a_while),
          SMALL_DISK_CASE(a_run_fails_after_an_hour_without_a_save_and_can_be_resumed),
          SMALL_DISK_CASE(the_last_save_waits_for_room),
          SMALL_DISK_CASE(a_run_whose_last_save_never_works_does_not_succeed),
          SMALL_DISK_CASE(the_best_checkpoint_is_the_same_after_an_outage),
          SMALL_DISK_CASE(a_preempted_run_gives_up_within_its_grace_period),
          SMALL_DISK_CASE(a_preempted_run_saves_if_room_returns_within_its_grace_period),
          SMALL_DISK_CASE(a_run_that_cannot_save_still_ends_within_its_time_limit),
          SMALL_DISK_CASE(a_launch_on_a_full_disk_trains_and_saves_once_there_is_room))
