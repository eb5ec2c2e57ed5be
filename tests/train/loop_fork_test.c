/* A loop whose program forks workers, as data loaders do. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <steward/loop.h>

#include "support/test.h"

static int64_t count;

static stw_loop *counting_loop(void) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = 3;
    count = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "count", STW_INT64, &count, 0, NULL);
    return loop;
}

static stw_status *count_to_the_end(stw_loop *loop) {
    while (stw_loop_next(loop, NULL)) count++;
    return stw_loop_finish(loop);
}

/* Returns once the worker runs. It lives until nobody else has the pipe `leash` open to write. */
static pid_t start_worker(const int leash[2]) {
    int started[2];
    char byte;
    assert_int_equal(pipe(started), 0);
    pid_t worker = fork();
    close(started[1]);
    if (worker == 0) {
        close(leash[1]);
        _exit((int)read(leash[0], &byte, 1));
    }
    assert_true(worker > 0);
    assert_int_equal(read(started[0], &byte, 1), 0);
    close(started[0]);
    return worker;
}

static int fatal_signal_of(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

TEST(a_worker_that_outlives_a_killed_run_does_not_keep_its_lock) {
    int leash[2];
    assert_int_equal(pipe(leash), 0);
    pid_t trainer = fork();
    if (trainer == 0) {
        if (stw_loop_next(counting_loop(), NULL) && start_worker(leash)) (void)raise(SIGKILL);
        _exit(1);
    }
    assert_int_equal(fatal_signal_of(trainer), SIGKILL);
    stw_status *status = count_to_the_end(counting_loop());
    close(leash[1]);
    close(leash[0]);
    assert_ok(status);
    assert_int_equal(count, 3);
}

TEST(a_worker_ends_on_sigterm_and_the_run_keeps_its_lock) {
    int leash[2];
    assert_int_equal(pipe(leash), 0);
    stw_loop *loop = counting_loop();
    pid_t worker = start_worker(leash);
    assert_int_equal(kill(worker, SIGTERM), 0);
    close(leash[1]);
    close(leash[0]);
    assert_int_equal(fatal_signal_of(worker), SIGTERM);
    assert_error(count_to_the_end(counting_loop()), STW_FAILED_PRECONDITION, "locked");
    assert_ok(count_to_the_end(loop));
    assert_int_equal(count, 3);
}

RUN_TESTS(CASE(a_worker_that_outlives_a_killed_run_does_not_keep_its_lock),
          CASE(a_worker_ends_on_sigterm_and_the_run_keeps_its_lock))
