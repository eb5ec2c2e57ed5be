/* A run outlives its log's reader and its standard descriptors, and saves on each warning signal.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apis.h"
#include "base/log.h"

static api_kind api;
static int signal_number;

/* Runs `body` in a process whose log goes to standard error, and gives its status as from wait().
 */
static int in_a_child(void (*body)(void)) {
    assert_int_equal(fflush(NULL), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        if (setenv("CMOCKA_TEST_ABORT", "1", true) != 0) abort();
        stw_log_set_handler(NULL, NULL);
        body();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

/* ---- A lost reader ---- */

static void lose_the_reader(void) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    assert_int_equal(close(ends[0]) | close(ends[1]), 0);
    assert_true(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
}

static void talk(int64_t step) {
    stw_log(STW_LOG_INFO, "step %d", (int)step);
    stw_log_redraw("progress");
}

static void train_unread(void) {
    lose_the_reader();
    assert_ok(train((small_run){api, 5, talk, NULL}));
}

TEST(training_goes_on_without_a_reader_of_the_log) {
    for (api = 0; api < API_COUNT; api++) {
        assert_int_equal(in_a_child(train_unread), 0);
        assert_int_equal(put_run_aside(), 5);
    }
}

static volatile sig_atomic_t sigpipes;

static void count_sigpipe(int number) {
    (void)number;
    sigpipes++;
}

static void mask_sigpipe(int how) {
    sigset_t set;
    assert_int_equal(sigemptyset(&set) | sigaddset(&set, SIGPIPE), 0);
    assert_int_equal(pthread_sigmask(how, &set, NULL), 0);
}

static void expect_after_a_line(int before, int after) {
    talk(0);
    assert_int_equal(sigpipes, before);
    mask_sigpipe(SIG_UNBLOCK);
    assert_int_equal(sigpipes, after);
    mask_sigpipe(SIG_BLOCK);
}

static void mix_own_sigpipes_in(void) {
    lose_the_reader();
    assert_true(signal(SIGPIPE, count_sigpipe) != SIG_ERR);
    talk(0);
    assert_int_equal(write(STDERR_FILENO, "x", 1), -1);
    assert_int_equal(sigpipes, 1);

    mask_sigpipe(SIG_BLOCK);
    expect_after_a_line(1, 1);
    assert_int_equal(raise(SIGPIPE), 0); /* pending for the thread */
    expect_after_a_line(1, 2);
    assert_int_equal(kill(getpid(), SIGPIPE), 0); /* and for the process */
    expect_after_a_line(2, 3);
}

TEST(the_program_gets_its_own_sigpipes_and_no_others) {
    assert_int_equal(in_a_child(mix_own_sigpipes_in), 0);
}

/* ---- Closed descriptors ---- */

static void expect_no_file_on_them(int64_t step) {
    talk(step);
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++) {
        struct stat info;
        assert_int_equal(fstat(number, &info), 0);
        assert_true(S_ISCHR(info.st_mode));
    }
}

static void train_without_descriptors(void) {
    assert_int_equal(close(STDIN_FILENO) | close(STDOUT_FILENO) | close(STDERR_FILENO), 0);
    assert_ok(train((small_run){api, 5, expect_no_file_on_them, NULL}));
}

TEST(no_file_takes_the_place_of_a_closed_standard_descriptor) {
    for (api = 0; api < API_COUNT; api++) {
        assert_int_equal(in_a_child(train_without_descriptors), 0);
        assert_int_equal(put_run_aside(), 5);
    }
}

/* ---- Escape codes ---- */

static void log_a_path_to_a_file(void) {
    int file = open("log", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(dup2(file, STDERR_FILENO), STDERR_FILENO);
    stw_log(STW_LOG_WARNING, "'%s'", "a\033[2J\r\302\233\303\251");
}

TEST(escape_codes_are_masked_in_a_log_file) {
    assert_int_equal(in_a_child(log_a_path_to_a_file), 0);
    assert_string_equal(read_text("log"), "steward: warning: 'a?[2J\?\?\?\303\251'\n");
}

/* ---- Warning signals ---- */

static void signal_in_the_third(int64_t step) {
    if (step == 2) assert_int_equal(raise(signal_number), 0);
}

static void check_signal(int number, const char *name) {
    signal_number = number;
    for (api = 0; api < API_COUNT; api++) {
        const small_run run = {api, 5, signal_in_the_third, NULL};
        assert_true(signal(number, SIG_IGN) != SIG_ERR);
        assert_ok(train(run));
        assert_int_equal(put_run_aside(), 5);

        assert_true(signal(number, SIG_DFL) == SIG_IGN);
        assert_error(train(run), STW_PREEMPTED, name);
        assert_int_equal(put_run_aside(), 3);
        assert_true(signal(number, SIG_DFL) == SIG_DFL);
    }
}

TEST(a_warning_signal_saves_unless_it_is_ignored) {
    check_signal(SIGHUP, "SIGHUP");
    check_signal(SIGUSR2, "SIGUSR2");
    check_signal(SIGXCPU, "SIGXCPU");
}

RUN_TESTS(CASE(training_goes_on_without_a_reader_of_the_log),
          CASE(the_program_gets_its_own_sigpipes_and_no_others),
          CASE(no_file_takes_the_place_of_a_closed_standard_descriptor),
          CASE(escape_codes_are_masked_in_a_log_file),
          CASE(a_warning_signal_saves_unless_it_is_ignored))
