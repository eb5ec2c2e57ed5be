/* `steward check`: launches a program four times, and compares each step with the first launch. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "cli/arguments.h"
#include "cli/checked_program.h"
#include "cli/command.h"
#include "cli/memory.h"
#include "cli/text.h"
#include "cli/trajectory.h"

enum { STEPS = STW_CLI_FIRST_KEY };
enum { DEFAULT_STEPS = 30, MOST_STEPS = 1000000, MOST_SAVES_OF_A_STEP = 300 };

static const struct argp_option options[] = {
    {"steps", STEPS, "N", .doc = "How many steps to compare (default 30)"},
    {0},
};

static const char help[] =
    "Finds out whether a program that uses Steward resumes exactly, and exits with status 1 if "
    "not. It runs the first steps straight, twice, and once with a kill in the middle, all in a "
    "scratch directory under TMPDIR. It names the first step that differs, and its tensors."
    "\vExamples:\n"
    "  steward check -- ./my_loop runs/a\n"
    "  steward check --steps 200 -- \\\n"
    "      steward train model --logdir runs/a --data x=x.npy y=y.npy";

typedef enum { FIRST, SECOND, KILLED, RESUMED } launch_kind;

static const char *const launch_names[] = {"first", "second", "third", "resumed"};

typedef struct {
    char **command;
    size_t steps;
    stw_checked_program program;

    /* What the first launch did. Its checkpoints are numbered from 0, the initial state. */
    stw_trajectory trajectory;
    STW_ARRAY(int64_t) saved_steps;
    size_t killed_at; /* the number of the checkpoint to resume from */

    const char *verdict; /* NULL while the launches agree */
    stw_names differences;
} checker;

/* One launch of the program. Of the program's loops and sessions, it follows the first that saves.
 */
typedef struct {
    launch_kind kind;
    const char *directory; /* NULL until that run has started */
    pid_t process;
    uint64_t run;
    size_t saves;   /* the number of its next checkpoint */
    int64_t step;   /* of its latest checkpoint */
    size_t repeats; /* further saves of that step */
    bool is_over;
} launch;

/* ---- Verdicts ---- */

static int64_t killed_step(const checker *self) {
    return self->saved_steps.items[self->killed_at];
}

static void fail_at_step(checker *self, const launch *current, int64_t step) {
    self->verdict =
        current->kind == RESUMED
            ? stw_cli_format("state is missing: after a resume from step %" PRId64 ", step %" PRId64
                             " differs",
                             killed_step(self), step)
            : stw_cli_format("not deterministic even without a resume: step %" PRId64 " differs",
                             step);
}

static stw_status *fail_at_step_with(checker *self, const launch *current, int64_t step,
                                     const char *difference) {
    fail_at_step(self, current, step);
    return stw_names_add(&self->differences, difference);
}

static void show_verdict(const checker *self) {
    if (self->verdict) {
        stw_cli_print("%s", self->verdict);
        for (size_t i = 0; i < self->differences.count; i++)
            stw_cli_print("  %s", self->differences.items[i]);
        return;
    }
    size_t tensors = self->trajectory.tensor_count;
    const char *values = stw_trajectory_list_values(&self->trajectory, false);
    const char *left_out = stw_trajectory_list_values(&self->trajectory, true);
    stw_cli_print("exact: %zu steps are the same with a kill and a resume after step %" PRId64,
                  self->saved_steps.count - 1, killed_step(self));
    stw_cli_print("  compared: %zu tensor%s%s%s", tensors, tensors == 1 ? "" : "s",
                  values ? ", " : "", values ? values : "");
    if (left_out) stw_cli_print("  left out, since it differs between straight runs: %s", left_out);
}

/* ---- What the program reports ---- */

static stw_status *on_start(checker *self, launch *current, const stw_check_report *report) {
    if (current->directory && current->process != self->program.reporter)
        return stw_status_format(STW_UNIMPLEMENTED, "cannot check a program that trains in several "
                                                    "processes at once: check it with one");
    if (!current->directory) {
        current->directory = stw_cli_format("%s", report->text);
        current->process = self->program.reporter;
        bool has_resumed = report->event == STW_CHECK_RESTORED &&
                           (report->number < 0 || report->number == current->step);
        if (current->kind == RESUMED && !has_resumed)
            self->verdict = stw_cli_format("state is missing: after a kill at step %" PRId64
                                           ", the same command starts again at step %" PRId64,
                                           current->step, report->number < 0 ? 0 : report->number);
    }
    if (strcmp(report->text, current->directory) == 0) current->run = report->run;
    return NULL;
}

static stw_status *record(checker *self, const launch *current) {
    STW_TRY(STW_RESERVE(&self->saved_steps, 1));
    self->saved_steps.items[self->saved_steps.count++] = current->step;
    return stw_trajectory_record(&self->trajectory, current->saves);
}

static stw_status *compare(checker *self, const launch *current) {
    if (current->saves >= self->saved_steps.count)
        return fail_at_step_with(self, current, current->step, "the first run had ended before it");
    STW_TRY(stw_trajectory_compare(&self->trajectory, current->saves, current->kind == RESUMED,
                                   &self->differences));
    int64_t expected = self->saved_steps.items[current->saves];
    if (current->step != expected)
        return fail_at_step_with(self, current, expected,
                                 stw_cli_format("the step is %" PRId64, current->step));
    if (self->differences.count > 0) fail_at_step(self, current, expected);
    return NULL;
}

/* A step may be saved more than once, as after a session run that leaves the global step alone.
 * Only its first checkpoint is compared. With no global step, each checkpoint counts as a step. */
static stw_status *on_save(checker *self, launch *current, int64_t step) {
    if (step < 0) step = current->step + 1;
    if (step <= current->step)
        return ++current->repeats < MOST_SAVES_OF_A_STEP
                   ? NULL
                   : stw_status_format(STW_FAILED_PRECONDITION,
                                       "the global step stays at %" PRId64
                                       ": have the training op add 1 to it",
                                       step);
    current->step = step;
    current->repeats = 0;
    STW_TRY(stw_trajectory_add_checkpoint(&self->trajectory, current->directory));
    STW_TRY(current->kind == FIRST ? record(self, current) : compare(self, current));
    current->is_over =
        current->saves++ == (current->kind == KILLED ? self->killed_at : self->steps);
    return NULL;
}

static stw_status *on_end(checker *self, launch *current) {
    current->is_over = true;
    if (!current->directory)
        return stw_status_format(
            STW_FAILED_PRECONDITION,
            "the program ended with no loop or session that saves. If it has one, then its "
            "libsteward is older than this command, or " STW_CHECK_VARIABLE
            " did not reach it, and it has used its real run directory");
    if (current->kind == FIRST || current->saves >= self->saved_steps.count) return NULL;
    return fail_at_step_with(self, current, self->saved_steps.items[current->saves],
                             "this run has ended before it");
}

static stw_status *on_report(checker *self, launch *current, const stw_check_report *report) {
    bool is_exit = report->run == 0;
    bool is_followed = current->directory && report->run == current->run &&
                       self->program.reporter == current->process;
    switch ((stw_check_event)report->event) {
    case STW_CHECK_STARTED:
    case STW_CHECK_RESTORED: return on_start(self, current, report);
    case STW_CHECK_STEP:
        if (current->directory) break;
        self->verdict = "state is missing: the program takes a step with saving off, or with no "
                        "run directory";
        break;
    case STW_CHECK_VALUE:
        if (!is_followed) break;
        return stw_trajectory_add_value(&self->trajectory, report->text, report->number);
    case STW_CHECK_SAVED:
        if (!is_followed || strcmp(report->text, current->directory) != 0) break;
        return on_save(self, current, report->number);
    case STW_CHECK_ENDED: return is_exit || is_followed ? on_end(self, current) : NULL;
    case STW_CHECK_FAILED:
        if (!is_exit && !is_followed && current->directory) break;
        return stw_status_format(STW_FAILED_PRECONDITION, "the program failed in its %s launch: %s",
                                 launch_names[current->kind], report->text);
    case STW_CHECK_REFUSED:
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "the program would %s, which a check cannot move to its scratch "
                                 "directory: check it without that",
                                 report->text);
    }
    return NULL;
}

/* ---- The launches ---- */

static stw_status *follow(checker *self, launch *current) {
    STW_TRY(stw_checked_program_start(&self->program, current->kind == RESUMED));
    while (!current->is_over && !self->verdict) {
        stw_check_report report;
        STW_TRY(stw_checked_program_next(&self->program, current->directory != NULL, &report));
        STW_TRY(on_report(self, current, &report));
    }
    return NULL;
}

/* Launches the program once, unless there is already a verdict. */
static stw_status *run(checker *self, launch_kind kind, const char *description) {
    if (self->verdict) return NULL;
    stw_log(STW_LOG_INFO, "%s", description);
    launch current = {kind, .step = -1};
    if (kind == RESUMED) current = (launch){kind, .saves = self->killed_at + 1, killed_step(self)};
    stw_status *status = follow(self, &current);
    stw_checked_program_kill(&self->program);
    stw_trajectory_discard(&self->trajectory);
    if (status && !self->program.stop_signal) stw_checked_program_show_output(&self->program);
    return status;
}

static bool is_prime(size_t number) {
    for (size_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) return false;
    return true;
}

/* Chooses the step to kill at. Untracked state that resets every few steps goes unnoticed if the
 * kill falls on a reset. So this takes the largest odd prime in the first half, which is a multiple
 * of no shorter period. */
static stw_status *plan_kill(checker *self) {
    size_t steps = self->saved_steps.count > 0 ? self->saved_steps.count - 1 : 0;
    if (steps < 2)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the run ends after %zu of the 2 steps that a check needs", steps);
    self->killed_at = steps / 2;
    while (self->killed_at % 2 == 0 || !is_prime(self->killed_at)) self->killed_at--;
    if (self->trajectory.tensor_count == 0)
        self->verdict = "state is missing: the program tracks nothing";
    return NULL;
}

/* Waits so that a seed from time() differs between launches. time() may lag behind the precise
 * clock by a tick. */
static void wait_for_next_second(void) {
    const double tick_secs = 0.02;
    double now = stw_wall_time();
    stw_sleep(floor(now) + 1 + tick_secs - now);
}

static stw_status *check(checker *self) {
    STW_TRY(stw_checked_program_open(&self->program, self->command));
    STW_TRY(run(self, FIRST, stw_cli_format("running up to %zu steps", self->steps)));
    if (!self->verdict) STW_TRY(plan_kill(self));
    if (self->verdict) return NULL;
    wait_for_next_second();
    STW_TRY(run(self, SECOND, "running them again"));
    STW_TRY(run(self, KILLED,
                stw_cli_format("running them with a kill after step %" PRId64, killed_step(self))));
    return run(self, RESUMED, "resuming");
}

/* ---- The command ---- */

static error_t parse(int key, char *text, struct argp_state *state) {
    checker *self = state->input;
    switch (key) {
    case STEPS: self->steps = (size_t)stw_cli_integer(state, "--steps", text, 2, MOST_STEPS); break;
    case ARGP_KEY_ARGS: self->command = &state->argv[state->next]; break;
    case ARGP_KEY_NO_ARGS: STW_CLI_REFUSE(state, "the command is missing, as in `-- ./my_loop`");
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

int stw_cli_check(int argc, char **argv) {
    checker self = {.steps = DEFAULT_STEPS};
    const struct argp parser = {options, parse, "-- COMMAND [ARGUMENT...]", .doc = help};
    stw_cli_parse(&parser, argc, argv, &self);
    stw_log_set_handler(stw_cli_log_safely, NULL);

    stw_status *status = check(&self);
    if (!status) show_verdict(&self);
    int exit_status =
        stw_cli_finish(stw_status_first(status, stw_checked_program_close(&self.program)));
    stw_trajectory_free(&self.trajectory);
    stw_names_free(&self.differences);
    free(self.saved_steps.items);
    if (self.program.stop_signal) return 128 + self.program.stop_signal;
    return self.verdict ? EXIT_FAILURE : exit_status;
}
