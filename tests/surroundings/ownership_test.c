/* Only one launch writes to a run directory, whatever happens to its lock. */
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/lock.h"
#include "checkpoint/run_directory.h"
#include "launch.h"

static const char lost[] = "so this one stops and writes nothing there";

/* ---- Another process has the lock ---- */

static pid_t holder;
static int line_to_holder; /* it ends with this test program at the latest */

static void start_holder(void) {
    int ends[2];
    char byte = 0;
    assert_ok(stw_fs_make_directories("run"));
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_true((holder = fork()) >= 0);
    if (holder == 0) {
        stw_run_directory *directory;
        close(ends[0]);
        _exit(stw_run_directory_open("run", &directory) || write(ends[1], &byte, 1) != 1 ||
              read(ends[1], &byte, 1) != 0);
    }
    close(ends[1]);
    line_to_holder = ends[0];
    assert_int_equal(read(line_to_holder, &byte, 1), 1);
}

static void kill_holder(void) {
    assert_int_equal(kill(holder, SIGKILL), 0);
    assert_int_equal(waitpid(holder, NULL, 0), holder);
    close(line_to_holder);
    holder = 0;
}

static void kill_holder_after_5_secs(void *user) {
    (void)user;
    if (holder && stw_now() >= 5) kill_holder();
}

/* The name, size and time of change of all that is in "run". */
static const char *describe_run(void) {
    stw_names names = {0};
    assert_ok(stw_fs_list("run", &names));
    const char *all = "";
    for (size_t i = 0; i < names.count; i++) {
        struct stat about;
        assert_ok(stw_fs_stat(text("run/%s", names.items[i]), &about));
        all = text("%s%s %ld %ld\n", all, names.items[i], about.st_size, about.st_mtim.tv_nsec);
    }
    stw_names_free(&names);
    return all;
}

TEST(a_dying_holder_of_the_lock_is_waited_for) {
    EACH_API(api) {
        test_clock_start();
        start_holder();
        test_clock_on_sleep(kill_holder_after_5_secs, NULL);
        assert_ok(run_whole((launch){.api = api, .last_step = 3}));
        assert_int_equal(holder, 0);
        assert_int_equal(logged("waiting up to 10 s for another process"), api + 1);
        assert_trained_to(3);
    }
}

TEST(a_live_holder_of_the_lock_is_left_alone_after_the_wait) {
    start_holder();
    const char *before = describe_run();
    EACH_API(api) {
        test_clock_start();
        assert_error(run_whole((launch){.api = api, .last_step = 3}), STW_FAILED_PRECONDITION,
                     "is locked by another run");
        assert_in_range(stw_now(), 10, 11);
        assert_string_equal(describe_run(), before);
    }
    kill_holder();
}

/* ---- A live run loses its lock ---- */

static void remove_run(void) {
    assert_ok(stw_fs_remove_tree("run"));
}

static void remove_lock_file(void) {
    assert_int_equal(unlink("run/" STW_LOCK_FILE), 0);
}

/* The old launch takes 8 steps, and then the new one starts from `first_step` and takes 2. */
static void assert_takeover(api_kind api, void (*mishap)(void), int64_t first_step) {
    launch old = {.api = api, .last_step = 100};
    start(&old);
    train_to(&old, 8);
    mishap();

    launch new = {.api = api, .last_step = first_step + 2, .step_secs = 0.001};
    start(&new);
    assert_int_equal(new.step, first_step);
    assert_ok(finish(&new));

    const char *before = describe_run();
    assert_error(finish(&old), STW_FAILED_PRECONDITION, lost);
    assert_in_range(old.step, 8, 10);
    assert_string_equal(describe_run(), before);
    assert_trained_to(first_step + 2);
}

TEST(an_old_run_writes_nothing_into_a_new_experiment_in_its_place) {
    test_clock_start();
    EACH_API(api) assert_takeover(api, remove_run, 0);
}

TEST(an_old_run_writes_nothing_after_a_second_launch_got_past_its_deleted_lock) {
    test_clock_start();
    EACH_API(api) assert_takeover(api, remove_lock_file, 8);
}

static int refuse_lock(int fd, int operation) {
    (void)fd, (void)operation;
    errno = ENOSYS;
    return -1;
}

static void nothing(void) {
}

TEST(without_locks_the_later_of_two_launches_has_the_directory) {
    static stw_fs lockless;
    lockless = stw_system_fs;
    lockless.flock = refuse_lock;
    stw_fs_replace(&lockless);
    test_clock_start();
    EACH_API(api) assert_takeover(api, nothing, 8);
}

TEST(an_old_run_that_ends_leaves_its_successor_the_lock) {
    test_clock_start();
    EACH_API(api) {
        launch old = {.api = api, .last_step = 100}, new = {.api = api, .last_step = 5};
        start(&old);
        train_to(&old, 3);
        remove_lock_file();
        start(&new);
        assert_error(finish(&old), STW_FAILED_PRECONDITION, lost);
        assert_error(run_whole((launch){.api = api, .last_step = 9}), STW_FAILED_PRECONDITION,
                     "is locked by another run");
        assert_ok(finish(&new));
        assert_trained_to(5);
    }
}

TEST(a_run_does_not_make_its_deleted_directory_anew) {
    test_clock_start();
    EACH_API(api) {
        launch run = {.api = api, .last_step = 100};
        start(&run);
        train_to(&run, 3);
        remove_run();
        assert_error(finish(&run), STW_FAILED_PRECONDITION, lost);
        assert_false(file_exists("run"));
    }
}

TEST(a_deleted_lock_file_alone_does_not_stop_a_run) {
    test_clock_start();
    EACH_API(api) {
        launch run = {.api = api, .last_step = 6};
        start(&run);
        train_to(&run, 3);
        remove_lock_file();
        assert_ok(finish(&run));
        assert_trained_to(6);
    }
}

RUN_TESTS(CASE(a_dying_holder_of_the_lock_is_waited_for),
          CASE(a_live_holder_of_the_lock_is_left_alone_after_the_wait),
          CASE(an_old_run_writes_nothing_into_a_new_experiment_in_its_place),
          CASE(an_old_run_writes_nothing_after_a_second_launch_got_past_its_deleted_lock),
          CASE(without_locks_the_later_of_two_launches_has_the_directory),
          CASE(an_old_run_that_ends_leaves_its_successor_the_lock),
          CASE(a_run_does_not_make_its_deleted_directory_anew),
          CASE(a_deleted_lock_file_alone_does_not_stop_a_run))
