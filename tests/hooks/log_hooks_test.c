/* The hooks that write to the log. */
#include <pty.h>
#include <stdio.h>
#include <unistd.h>

#include "support/rig.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

static void note_message(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level;
    note(text("<%s>", message));
}

static void open_counter(void) {
    rig.engine = toy_counter();
    test_clock_start();
    stw_log_set_handler(note_message, NULL);
    rig_open();
}

/* ---- Tensors ---- */

static stw_logging_options logging(const char *const *tensors, size_t count, int64_t every_runs) {
    stw_logging_options options = STW_LOGGING_OPTIONS_INIT;
    options.tensors = tensors;
    options.tensor_count = count;
    options.every_runs = every_runs;
    return options;
}

static const char *log_of(stw_logging_options options, int runs) {
    assert_ok(stw_logging_hook(&options, rig_hook()));
    open_counter();
    for (int i = 0; i < runs; i++) {
        rig_inc(1);
        test_clock_advance(0.25);
    }
    assert_ok(rig_finish(NULL));
    return take_notes();
}

TEST(tensors_are_logged_by_the_interval) {
    assert_string_equal(log_of(logging((const char *[]){"inc"}, 1, 10), 32),
                        "<inc = 1> <inc = 11 (2.500 sec)> <inc = 21 (2.500 sec)> "
                        "<inc = 31 (2.500 sec)>");
    rig_open(); /* and a new session counts anew */
    rig_inc(1);
    assert_string_equal(take_notes(), "<inc = 1>");
}

TEST(at_end_adds_a_line) {
    stw_logging_options options = logging((const char *[]){"five"}, 1, 10);
    options.at_end = true;
    assert_string_equal(log_of(options, 2), "<five = 5> <five = 5 (0.500 sec)>");
}

TEST(an_interval_of_0_is_refused) {
    const stw_logging_options options = logging((const char *[]){"five"}, 1, 0);
    assert_error(stw_logging_hook(&options, rig_hook()), STW_INVALID_ARGUMENT, "above 0");
}

TEST(at_end_may_stand_alone_and_values_of_any_kind_have_labels) {
    stw_logging_options options = logging((const char *[]){"word", "dozen"}, 2, STW_DEFAULT);
    options.labels = (const char *[]){"100%s", NULL};
    options.at_end = true;
    assert_string_equal(log_of(options, 2),
                        "<100%s = \"word\", dozen = [0 1 2 3 4 5 6 7 8 9 ...]>");
}

static stw_status *format_twice(void *name, const stw_run *results, char *line, size_t size) {
    (void)snprintf(line, size, "twice %g", 2 * stw_run_number(results, name));
    return NULL;
}

TEST(a_formatter_writes_the_line) {
    stw_logging_options options = logging((const char *[]){"inc"}, 1, 1);
    options.format = format_twice;
    options.user = "inc";
    assert_string_equal(log_of(options, 2), "<twice 2> <twice 4>");
}

TEST(an_unknown_name_is_refused_before_the_first_run) {
    const stw_logging_options options = logging((const char *[]){"eleven"}, 1, 1);
    assert_ok(stw_logging_hook(&options, rig_hook()));
    rig.engine = toy_counter();
    assert_error(rig_try_open(), STW_NOT_FOUND, "eleven");
}

/* ---- Progress ---- */

static stw_status *take_a_second(void *user, stw_session *session, int64_t step) {
    (void)user;
    test_clock_advance(1);
    STW_TRY(stw_session_run_op(session, "inc"));
    return stw_session_report(session, "loss", (double)(10 - step));
}

static void add_progress_to(int64_t last_step) {
    assert_ok(stw_stop_at_step_hook(last_step, STW_DEFAULT, rig_hook()));
    assert_ok(stw_progress_hook(last_step, 2, rig_hook()));
}

TEST(a_log_gets_a_line_by_the_interval_with_the_mean_loss) {
    add_progress_to(5);
    open_counter();
    assert_ok(rig_finish(rig_train(take_a_second, NULL)));
    assert_string_equal(take_notes(), "<step 2/5  loss 9.5  1 steps/s  0:00:03 left> "
                                      "<step 4/5  loss 7.5  1 steps/s  0:00:01 left> "
                                      "<step 5/5  loss 6  1 steps/s>");
}

/* The last six losses are -44 to -49. */
TEST(the_only_line_of_a_short_run_has_the_loss_of_its_last_tenth) {
    assert_ok(stw_stop_at_step_hook(60, STW_DEFAULT, rig_hook()));
    assert_ok(stw_progress_hook(60, 1000, rig_hook()));
    open_counter();
    assert_ok(rig_finish(rig_train(take_a_second, NULL)));
    assert_string_equal(take_notes(), "<step 60/60  loss -46.5  1 steps/s>");
}

static stw_status *report_every_twentieth(void *user, stw_session *session, int64_t step) {
    (void)user;
    STW_TRY(stw_session_run_op(session, "inc"));
    return step % 20 == 0 ? stw_session_report(session, "loss", (double)step) : NULL;
}

TEST(a_loss_that_few_steps_report_is_not_averaged_over_the_whole_run) {
    assert_ok(stw_stop_at_step_hook(60, STW_DEFAULT, rig_hook()));
    assert_ok(stw_progress_hook(60, 1000, rig_hook()));
    open_counter();
    assert_ok(rig_finish(rig_train(report_every_twentieth, NULL)));
    assert_contains(take_notes(), "step 60/60  loss 40");
}

/* Trains with a terminal as standard error, and returns what that was sent. */
static const char *terminal_output(stw_code wanted) {
    int screen, terminal, original = dup(STDERR_FILENO);
    assert_int_equal(openpty(&screen, &terminal, NULL, NULL, NULL), 0);
    rig.engine = toy_counter();
    test_clock_start();
    stw_log_set_handler(NULL, NULL);

    assert_int_equal(dup2(terminal, STDERR_FILENO), STDERR_FILENO);
    stw_status *status = rig_try_open();
    if (!status) status = rig_finish(rig_train(take_a_second, NULL));
    assert_int_equal(dup2(original, STDERR_FILENO), STDERR_FILENO);
    assert_error(status, wanted, "");
    assert_int_equal(close(original) | close(terminal), 0);

    const char *all = "";
    char part[256];
    for (ssize_t size; (size = read(screen, part, sizeof part)) > 0;)
        all = text("%s%.*s", all, (int)size, part);
    assert_int_equal(close(screen), 0);
    return all;
}

TEST(a_terminal_gets_a_bar_that_is_redrawn_and_a_last_line_that_stays) {
    add_progress_to(3);
    assert_contains(terminal_output(STW_OK),
                    "\r\033[Kstep 1/3 [======              ]  loss 10  1 steps/s  0:00:02 left"
                    "\r\033[Kstep 2/3 [=============       ]  loss 9  1 steps/s  0:00:01 left"
                    "\r\033[Ksteward: step 3/3  loss 8  1 steps/s\r\n");
}

TEST(a_failure_leaves_the_terminal_on_a_fresh_line) {
    add_progress_to(3);
    rig_probe((probe){.fault = {AT_BEFORE_RUN, 2, 2, STW_INTERNAL}});
    assert_contains(terminal_output(STW_INTERNAL),
                    "\r\033[Ksteward: step 1/3  loss 10  1 steps/s  0:00:02 left\r\n");
}

RUN_TESTS(RIG_CASE(tensors_are_logged_by_the_interval), RIG_CASE(at_end_adds_a_line),
          RIG_CASE(an_interval_of_0_is_refused),
          RIG_CASE(at_end_may_stand_alone_and_values_of_any_kind_have_labels),
          RIG_CASE(a_formatter_writes_the_line),
          RIG_CASE(an_unknown_name_is_refused_before_the_first_run),
          RIG_CASE(a_log_gets_a_line_by_the_interval_with_the_mean_loss),
          RIG_CASE(the_only_line_of_a_short_run_has_the_loss_of_its_last_tenth),
          RIG_CASE(a_loss_that_few_steps_report_is_not_averaged_over_the_whole_run),
          RIG_CASE(a_terminal_gets_a_bar_that_is_redrawn_and_a_last_line_that_stays),
          RIG_CASE(a_failure_leaves_the_terminal_on_a_fresh_line))
