/* What every engine must do behind its API. A test file defines train() and includes this.
 *
 * The model is one float32 scalar "w", which starts at 1. A step makes it w / 2 + input. */
#ifndef STW_TEST_CONFORMANCE_SUITE_H
#define STW_TEST_CONFORMANCE_SUITE_H

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <steward/steward.h>

#include "support/events.h"
#include "support/test.h"

typedef struct {
    float input;
    double loss;
    double score; /* reported unless it is 0 */
    stw_code failure;
} step_plan;

typedef struct scenario {
    const char *logdir;
    int64_t last_step;
    int64_t save_steps;
    int keep;
    const char *best_metric;
    int patience;
    int64_t summary_steps;
    const stw_safety *safety;
    const stw_warm_start *warm_start;
    stw_hook *hook;

    /* Optional. May change the plan of the step that ends at `step`. */
    void (*during)(struct scenario *self, int64_t step, step_plan *plan);
    int64_t at;       /* for `during` */
    int times;        /* how often it may still act */
    int64_t bad_step; /* from the rollback callback */

    int steps_run;
    float w; /* at the end */
} scenario;

static stw_status *train(scenario *self);

/* The APIs call these options the same. */
#define APPLY_SCENARIO(options, self)                                                              \
    ((options).logdir = (self)->logdir, (options).last_step = (self)->last_step,                   \
     (options).save_steps = (self)->save_steps, (options).keep = (self)->keep,                     \
     (options).best_metric = (self)->best_metric, (options).patience = (self)->patience,           \
     (options).summary_steps = (self)->summary_steps, (options).safety = (self)->safety,           \
     (options).hooks = &(self)->hook, (options).hook_count = (self)->hook != NULL)

static step_plan plan_step(scenario *self, int64_t steps_done) {
    step_plan plan = {.input = (float)(steps_done % 5), .loss = (double)steps_done + 1};
    self->steps_run++;
    if (self->during) self->during(self, steps_done + 1, &plan);
    return plan;
}

static scenario run_of(const char *logdir, int64_t last_step, int64_t save_steps) {
    return (scenario){logdir, last_step, save_steps, .keep = 5, .summary_steps = 1, .times = 1};
}

static float uninterrupted(int64_t steps) {
    float w = 1;
    for (int64_t step = 0; step < steps; step++) w = w / 2 + (float)(step % 5);
    return w;
}

/* The checkpoints that open, as "30 20 10". */
static const char *steps_in(const char *logdir) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(logdir, &list));
    const char *steps = "";
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        if (!info->damage) steps = text("%s%s%d", steps, *steps ? " " : "", (int)info->step);
    stw_checkpoint_list_destroy(list);
    return steps;
}

static bool acts(scenario *self, int64_t step) {
    return step == self->at && self->times-- > 0;
}

static void nan_loss(scenario *self, int64_t step, step_plan *plan) {
    if (acts(self, step)) plan->loss = plan->input = NAN;
}

static void nan_update(scenario *self, int64_t step, step_plan *plan) {
    if (acts(self, step)) plan->input = NAN;
}

static void fail_step(scenario *self, int64_t step, step_plan *plan) {
    if (acts(self, step)) plan->failure = STW_INTERNAL;
}

static void lose_task(scenario *self, int64_t step, step_plan *plan) {
    if (acts(self, step)) plan->failure = STW_UNAVAILABLE;
}

static void terminate(scenario *self, int64_t step, step_plan *plan) {
    (void)plan;
    if (acts(self, step)) assert_int_equal(raise(SIGTERM), 0);
}

static void score(scenario *self, int64_t step, step_plan *plan) {
    static const double scores[] = {5, 1, 4, NAN, 3, 2, 6, 7};
    if (step % 10 == 0) plan->score = scores[step / 10 - 1];
    terminate(self, step, plan);
}

TEST(a_run_resumes_and_a_finished_one_changes_nothing) {
    scenario run = run_of("run", 24, 10);
    assert_ok(train(&run));
    run = run_of("run", 48, 10);
    assert_ok(train(&run));
    assert_int_equal(run.steps_run, 24);
    assert_true(run.w == uninterrupted(48));
    assert_string_equal(steps_in("run"), "48 44 34 24 20");

    assert_int_equal(link("run/model.ckpt-48.index", "same_file"), 0);
    run = run_of("run", 48, 10);
    assert_ok(train(&run));
    assert_int_equal(run.steps_run, 0);
    assert_true(run.w == uninterrupted(48));
    struct stat about;
    assert_int_equal(stat("same_file", &about), 0);
    assert_int_equal(about.st_nlink, 2);
}

TEST(a_damaged_checkpoint_is_passed_over) {
    scenario run = run_of("run", 30, 10);
    assert_ok(train(&run));
    write_text("run/model.ckpt-30.data-00000-of-00001", "oops");
    run = run_of("run", 35, 10);
    assert_ok(train(&run));
    assert_int_equal(run.steps_run, 15);
    assert_true(run.w == uninterrupted(35));
    assert_contains(files_in("run/damaged-1"), "model.ckpt-30.index");
}

TEST(nan_is_never_saved) {
    for (int i = 0; i < 4; i++) {
        scenario run = run_of(text("run%d", i), 100, 10);
        run.during = i < 2 ? nan_loss : nan_update;
        run.at = i % 2 ? 30 : 25;
        assert_error(train(&run), STW_FAILED_PRECONDITION,
                     i < 2 ? "NaN loss" : "'w' has become NaN");
        assert_string_equal(steps_in(run.logdir), "20 10 0");
    }
}

static stw_status *note_rollback(void *user, stw_session *session, int64_t bad_step, int attempt) {
    int64_t step;
    assert_ok(stw_session_global_step(session, &step));
    assert_int_equal(step, 30 - 10 * attempt);
    ((scenario *)user)->bad_step = bad_step;
    return NULL;
}

TEST(a_rollback_gets_past_nan_or_gives_up) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 3;
    safety.on_rollback = note_rollback;
    for (int i = 0; i < 3; i++) {
        scenario run = run_of(text("run%d", i), 50, 10);
        run.during = i == 1 ? nan_update : nan_loss;
        run.at = 25;
        run.times = i == 2 ? 1000 : 1;
        run.safety = &safety;
        safety.user = &run;
        stw_status *status = train(&run);
        if (i == 2) {
            assert_error(status, STW_FAILED_PRECONDITION, "gave up after 3 rollback attempts");
            assert_int_equal(run.steps_run, 25 + 5 + 15 + 25);
        } else {
            assert_ok(status);
            assert_true(run.w == uninterrupted(50));
        }
        assert_int_equal(run.bad_step, i == 1 ? 29 : 24);
    }
}

TEST(a_lost_task_is_recovered_from_and_another_failure_is_not_saved) {
    scenario run = run_of("run", 30, 10);
    run.during = lose_task;
    run.at = 17;
    assert_ok(train(&run));
    assert_int_equal(run.steps_run, 37);
    assert_true(run.w == uninterrupted(30));

    run = run_of("other", 30, 10);
    run.during = fail_step;
    run.at = 17;
    assert_error(train(&run), STW_INTERNAL, "planned");
    assert_string_equal(steps_in("other"), "10 0");
}

TEST(glob_characters_are_literal) {
    scenario neighbour = run_of("axb", 5, 1);
    assert_ok(train(&neighbour));
    const char *before = files_in("axb");
    static const char *const names[] = {"lr[0.1]", "a*b", "q?"};
    for (size_t i = 0; i < STW_COUNT(names); i++) {
        for (int64_t last_step = 3; last_step <= 6; last_step += 3) {
            scenario run = run_of(names[i], last_step, 1);
            run.keep = 2;
            assert_ok(train(&run));
            assert_int_equal(run.steps_run, 3);
            assert_true(run.w == uninterrupted(last_step));
        }
        assert_string_equal(steps_in(names[i]), "6 5");
    }
    assert_string_equal(files_in("axb"), before);
}

TEST(the_best_checkpoint_and_the_patience_outlast_a_restart) {
    scenario run = run_of("run", 60, 1000);
    run.keep = 2;
    run.best_metric = "score";
    run.during = score;
    run.at = 40;
    assert_error(train(&run), STW_PREEMPTED, "SIGTERM");
    assert_ok(train(&run));
    assert_string_equal(steps_in("run"), "60 50 20");

    run.logdir = "patient";
    run.last_step = 80;
    run.patience = 3;
    run.times = 1;
    assert_error(train(&run), STW_PREEMPTED, "SIGTERM");
    for (int steps_run = 10; steps_run >= 0; steps_run -= 10) {
        run.steps_run = 0;
        assert_ok(train(&run));
        assert_int_equal(run.steps_run, steps_run);
    }
    assert_string_equal(steps_in("patient"), "50 40 20");
}

static void start_rival(scenario *self, int64_t step, step_plan *plan) {
    (void)plan;
    if (!acts(self, step)) return;
    scenario rival = run_of(self->logdir, 100, 1);
    assert_error(train(&rival), STW_FAILED_PRECONDITION, "locked by another run");
    assert_int_equal(rival.steps_run, 0);
}

TEST(a_second_chief_is_refused) {
    scenario run = run_of("run", 10, 100);
    run.during = start_rival;
    run.at = 5;
    assert_ok(train(&run));
    assert_int_equal(run.times, 0);
    assert_string_equal(steps_in("run"), "10 0");
    assert_null(event_file("run", 1));
}

TEST(a_resumed_curve_has_one_point_for_each_logged_step) {
    scenario run = run_of("run", 200, 100);
    run.summary_steps = 10;
    run.during = fail_step;
    run.at = 151;
    assert_error(train(&run), STW_INTERNAL, "planned");
    assert_ok(train(&run));

    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    const stw_curve *loss = stw_curves_find(curves, "loss");
    assert_non_null(loss);
    assert_int_equal(loss->count, 20);
    for (size_t i = 0; i < loss->count; i++) {
        assert_int_equal(loss->points[i].step, 10 * (i + 1));
        assert_true(loss->points[i].value == (double)loss->points[i].step);
    }
    stw_curves_destroy(curves);
}

static volatile sig_atomic_t own_handler_calls;

static void own_handler(int number) {
    (void)number;
    if (++own_handler_calls == 2) stw_preempt(); /* NOLINT: it is async-signal-safe */
}

static void terminate_twice(scenario *self, int64_t step, step_plan *plan) {
    (void)self, (void)plan;
    if (step == 3 || step == 7) assert_int_equal(raise(SIGTERM), 0);
}

TEST(the_programs_own_handler_stays_in_charge) {
    const struct sigaction own = {.sa_handler = own_handler};
    struct sigaction after;
    assert_int_equal(sigaction(SIGTERM, &own, NULL), 0);
    scenario run = run_of("run", 20, 100);
    run.during = terminate_twice;
    assert_error(train(&run), STW_PREEMPTED, "stw_preempt()");
    assert_string_equal(steps_in("run"), "7 0");
    assert_int_equal(sigaction(SIGTERM, &(struct sigaction){.sa_handler = SIG_DFL}, &after), 0);
    assert_true(after.sa_handler == own_handler);
}

TEST(sigterm_in_a_step_loses_nothing) {
    scenario run = run_of("run", 20, 100);
    run.during = terminate;
    run.at = 13;
    assert_error(train(&run), STW_PREEMPTED, "SIGTERM");
    assert_string_equal(steps_in("run"), "13 0");
    assert_true(signal(SIGTERM, SIG_DFL) == SIG_DFL);
    assert_ok(train(&run));
    assert_int_equal(run.steps_run, 20);
    assert_true(run.w == uninterrupted(20));
}

TEST(a_warm_start_applies_only_to_a_fresh_run) {
    scenario run = run_of("source", 4, 10);
    assert_ok(train(&run));
    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = "source";
    run = run_of("run", 1, 10);
    run.warm_start = &warm_start;
    assert_ok(train(&run));
    assert_true(run.w == uninterrupted(4) / 2);

    warm_start.path = "gone";
    run.last_step = 2;
    assert_ok(train(&run));
    assert_true(run.w == uninterrupted(4) / 4 + 1);
    run.logdir = "fresh";
    assert_error(train(&run), STW_NOT_FOUND, "'gone'");
}

static stw_status *set_w(void *user, stw_context *context) {
    (void)user;
    stw_session *session = stw_context_session(context);
    stw_tensor *value;
    stw_tensor *wrong;
    assert_ok(stw_tensor_wrap(STW_FLOAT32, 0, NULL, &(float){64}, NULL, NULL, &value));
    assert_ok(stw_tensor_create(STW_FLOAT64, 0, NULL, &wrong));
    stw_run *run = stw_run_create();
    stw_run_assign(run, "w", wrong);
    assert_error(stw_session_run(session, run), STW_INVALID_ARGUMENT, "'w' takes float32[]");
    stw_run_assign(run, "w", value);
    assert_ok(stw_session_run(session, run));
    assert_error(stw_session_run_op(session, "nothing"), STW_NOT_FOUND, "nothing");
    stw_run_destroy(run);
    stw_tensor_destroy(value);
    stw_tensor_destroy(wrong);
    return NULL;
}

static stw_status *ask_for_w(void *user, stw_context *context, stw_run *request) {
    const char **calls = user;
    *calls = text("%s before@%d", *calls, (int)stw_context_step(context));
    stw_run_fetch_last(request, "w");
    return NULL;
}

static stw_status *note_w(void *user, stw_context *context, const stw_run *request) {
    const char **calls = user;
    *calls =
        text("%s w=%g@%d", *calls, stw_run_number(request, "w"), (int)stw_context_step(context));
    if (stw_context_step(context) == 2) stw_context_request_stop(context);
    return NULL;
}

TEST(a_programs_own_hook_reads_writes_and_stops) {
    const char *calls = "";
    stw_hook_vtable vtable = STW_HOOK_VTABLE_INIT;
    vtable.after_create_session = set_w;
    vtable.before_run = ask_for_w;
    vtable.after_run = note_w;
    scenario run = run_of("run", 100, 10);
    assert_ok(stw_hook_create(&vtable, &calls, &run.hook));
    assert_ok(train(&run));
    stw_hook_destroy(run.hook);
    assert_string_equal(calls, " before@0 w=32@1 before@1 w=17@2");
    assert_string_equal(steps_in("run"), "2 0");
}

/* ---- The end of a run ---- */

static stw_run_end end_of(const char *logdir) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(logdir, &list));
    stw_run_end end = stw_checkpoint_list_latest(list)->end;
    stw_checkpoint_list_destroy(list);
    return end;
}

TEST(the_last_checkpoint_says_why_the_run_ended) {
    scenario run = run_of("run", 80, 10);
    run.best_metric = "score";
    run.during = score;
    run.at = 20; /* which has its checkpoint before the signal is seen */
    assert_error(train(&run), STW_PREEMPTED, "SIGTERM");
    assert_int_equal(end_of("run"), STW_RUN_PREEMPTED);
    run.patience = 1;
    assert_ok(train(&run));
    assert_int_equal(end_of("run"), STW_RUN_OUT_OF_PATIENCE);
    run.patience = 0;
    assert_ok(train(&run));
    assert_int_equal(end_of("run"), STW_RUN_AT_LAST_STEP);

    run = run_of("run", 100, 10);
    run.during = fail_step;
    run.at = 95;
    assert_error(train(&run), STW_INTERNAL, "planned");
    assert_int_equal(end_of("run"), STW_RUN_NOT_ENDED);
}

static stw_status *stop_at_each_tenth(void *user, stw_context *context) {
    (void)user;
    if (stw_context_step(context) % 10 == 0) stw_context_request_stop(context);
    return NULL;
}

static int steps_until_a_hook_stops(int64_t last_step, int64_t save_steps) {
    scenario run = run_of("run", last_step, save_steps);
    const stw_hook_vtable vtable = {sizeof vtable, .after_step = stop_at_each_tenth};
    assert_ok(stw_hook_create(&vtable, NULL, &run.hook));
    assert_ok(train(&run));
    stw_hook_destroy(run.hook);
    return run.steps_run;
}

TEST(a_stopped_run_stays_stopped_until_its_last_step_is_raised) {
    assert_int_equal(steps_until_a_hook_stops(100, 7), 10);
    assert_int_equal(end_of("run"), STW_RUN_STOPPED);
    assert_int_equal(steps_until_a_hook_stops(100, 7), 0);
    assert_int_equal(logged("the program stopped it after step 10"), 1);
    assert_int_equal(steps_until_a_hook_stops(90, 7), 0);
    assert_int_equal(steps_until_a_hook_stops(100, 0), 10); /* it saves nothing, as an evaluation */
    assert_int_equal(steps_until_a_hook_stops(101, 7), 10);
    assert_int_equal(steps_until_a_hook_stops(101, 7), 0);
    assert_int_equal(steps_until_a_hook_stops(STW_DEFAULT, 7), 10);
    assert_int_equal(steps_until_a_hook_stops(STW_DEFAULT, 7), 0);
    assert_int_equal(steps_until_a_hook_stops(50, 7), 10);
}

TEST(a_signal_in_the_last_step_stops_the_next_run) {
    scenario run = run_of("first", 5, 10);
    run.during = terminate;
    run.at = 5;
    assert_ok(train(&run));
    assert_int_equal(end_of("first"), STW_RUN_AT_LAST_STEP);
    assert_ok(train(&run)); /* a finished run has nothing to report */
    assert_true(stw_is_preempted());

    run = run_of("second", 5, 10);
    assert_error(train(&run), STW_PREEMPTED, "SIGTERM");
    assert_int_equal(run.steps_run, 0);
    assert_false(stw_is_preempted());
    assert_ok(train(&run));
    assert_true(run.w == uninterrupted(5));
}

/* ---- Rollback ---- */

/* The weight overflows in step 20, and the loss shows it from the next step on. */
static void overflow(scenario *self, int64_t step, step_plan *plan) {
    static bool is_poisoned;
    if (step <= 20) is_poisoned = false;
    if (acts(self, step)) plan->input = INFINITY, is_poisoned = true;
    if (step > 20 && is_poisoned) plan->loss = INFINITY;
}

TEST(a_repeated_rollback_gets_past_a_checkpoint_with_an_infinite_weight) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 2;
    for (int keep = 0; keep <= 5; keep += 5) {
        scenario run = run_of(text("run%d", keep), 30, 10);
        run.during = overflow;
        run.at = 20;
        run.keep = keep;
        run.safety = &safety;
        assert_ok(train(&run));
        assert_true(run.w == uninterrupted(30));
        assert_int_equal(run.steps_run, 21 + 1 + 20);
        assert_string_equal(steps_in(run.logdir), "30 20 10 0");
        assert_string_equal(steps_in(text("%s/abandoned-1", run.logdir)), "20");
    }
}

TEST(the_last_message_of_a_rollback_does_not_advise_one) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 1;
    scenario run = run_of("run", 30, 10);
    run.during = nan_loss;
    run.at = 15;
    run.times = 3;
    run.safety = &safety;
    stw_status *status = train(&run);
    assert_null(strstr(stw_status_message(status), "rollback on"));
    assert_error(status, STW_FAILED_PRECONDITION, "step 15: NaN loss");
    assert_int_equal(logged("rollback on"), 0);
    run.safety = NULL;
    assert_error(train(&run), STW_FAILED_PRECONDITION, "or turn rollback on");
}

RUN_TESTS(CASE(the_last_checkpoint_says_why_the_run_ended),
          CASE(a_stopped_run_stays_stopped_until_its_last_step_is_raised),
          CASE(a_signal_in_the_last_step_stops_the_next_run),
          CASE(a_repeated_rollback_gets_past_a_checkpoint_with_an_infinite_weight),
          CASE(the_last_message_of_a_rollback_does_not_advise_one),
          CASE(a_run_resumes_and_a_finished_one_changes_nothing),
          CASE(a_damaged_checkpoint_is_passed_over), CASE(nan_is_never_saved),
          CASE(a_rollback_gets_past_nan_or_gives_up),
          CASE(a_lost_task_is_recovered_from_and_another_failure_is_not_saved),
          CASE(glob_characters_are_literal),
          CASE(the_best_checkpoint_and_the_patience_outlast_a_restart),
          CASE(a_second_chief_is_refused), CASE(a_resumed_curve_has_one_point_for_each_logged_step),
          CASE(the_programs_own_handler_stays_in_charge), CASE(sigterm_in_a_step_loses_nothing),
          CASE(a_warm_start_applies_only_to_a_fresh_run),
          CASE(a_programs_own_hook_reads_writes_and_stops))

#endif
