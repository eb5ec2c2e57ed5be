#include <inttypes.h>
#include <stdio.h>

#include "support/rig.h"
#include "support/spy_session.h"
#include "support/toy_engine.h"

typedef struct {
    const char *name;
    const char *fetch;
    const char *feed;
    bool stops;
} watcher;

static stw_status *note_call(const void *user, const char *call, int64_t number) {
    note(text("%s.%s@%" PRId64, ((const watcher *)user)->name, call, number));
    return NULL;
}

static stw_status *begin(void *user, int64_t max_steps, int64_t initial_step) {
    assert_true(stw_engine_is_finalized(rig.engine));
    note(text("max=%" PRId64 " graph=%d", max_steps, file_exists("run/graph.pb")));
    return note_call(user, "begin", initial_step);
}

static stw_status *step_begin(void *user, int64_t step, stw_run *request) {
    const watcher *self = user;
    if (self->fetch) stw_run_fetch(request, self->fetch);
    if (self->feed) stw_run_feed(request, self->feed, rig_scalar(1));
    return note_call(self, "in", step);
}

static stw_status *step_end(void *user, int64_t step, const stw_run *results, bool *out_stop) {
    *out_stop = ((const watcher *)user)->stops;
    const char *name;
    for (size_t i = 0; (name = stw_run_name(results, i)); i++)
        note(text("%s=%g", name, stw_run_number(results, name)));
    return note_call(user, "out", step);
}

static stw_status *post_step(void *user, int64_t step, stw_session *session) {
    assert_ptr_equal(session, stw_session_raw(session));
    return note_call(user, "post", step);
}

static stw_status *end(void *user, stw_session *session) {
    return note_call(user, "end", (int64_t)toy_fetch(session, "global_step"));
}

static stw_status *epoch_begin(void *user, int64_t epoch) {
    return note_call(user, "epoch", epoch);
}

static stw_status *epoch_end(void *user, int64_t epoch) {
    return note_call(user, "epoch_end", epoch);
}

static stw_hook *add_monitors(const watcher *watchers, size_t count, int64_t every_n,
                              int64_t first_n, int64_t max_steps) {
    stw_monitor monitors[3];
    const stw_monitor *list[] = {&monitors[0], &monitors[1], &monitors[2]};
    for (size_t i = 0; i < count; i++)
        monitors[i] = (stw_monitor){
            sizeof *monitors, begin,     step_begin,           step_end, post_step, end,
            epoch_begin,      epoch_end, (void *)&watchers[i], every_n,  first_n};
    stw_hook **hook = rig_hook();
    assert_ok(stw_monitor_hook(list, count, max_steps, hook));
    return *hook;
}

static void open_counter(void) {
    if (!rig.engine) rig.engine = toy_counter();
    rig_open();
    take_notes();
}

static stw_hook *open_with(const watcher *watchers, size_t count) {
    stw_hook *hook = add_monitors(watchers, count, 1, 1, STW_DEFAULT);
    open_counter();
    return hook;
}

static const watcher two[] = {{.name = "a"}, {.name = "b"}};

TEST(begin_gets_the_restored_step_between_the_freeze_and_the_graph_file) {
    rig_save_every(100);
    open_counter();
    rig_inc(7);
    assert_ok(rig_finish(NULL));
    assert_int_equal(remove("run/graph.pb"), 0);

    add_monitors(two, 2, 1, 1, STW_DEFAULT);
    rig_open();
    assert_string_equal(take_notes(), "max=-1 graph=0 a.begin@7 max=-1 graph=0 b.begin@7");
    assert_true(file_exists("run/graph.pb"));
}

static stw_status *create_at_step_10(void *spy, stw_engine *engine, stw_session **out) {
    STW_TRY(stw_session_create(engine, NULL, out));
    assert_ok(stw_session_run_op(*out, "init"));
    for (int i = 0; i < 10; i++) assert_ok(stw_session_run_op(*out, "inc"));
    *out = spy_on(*out, spy);
    return NULL;
}

TEST(steps_are_numbered_from_one_read_of_the_global_step) {
    static session_spy spy;
    rig.options.create_session = create_at_step_10;
    rig.options.user = &spy;
    open_with(two, 2);
    for (int step = 11; step <= 13; step++) {
        rig_inc(1);
        assert_string_equal(take_notes(),
                            text("a.in@%d b.in@%d a.out@%d b.out@%d a.post@%d b.post@%d", step,
                                 step, step, step, step, step));
    }
    assert_int_equal(spy.runs, 1 + 3);
    assert_ok(rig_finish(NULL));
    assert_string_equal(take_notes(), "a.end@13 b.end@13");
}

/* There are no tensor handles: the second asks by the output's own name. */
TEST(every_monitor_sees_every_request) {
    static const watcher three[] = {{"a", .fetch = "five"}, {"b", .fetch = "ten:0"}, {.name = "c"}};
    open_with(three, 3);
    assert_true(rig_fetch("zero") == 0);
    assert_null(stw_run_result(rig.run, "five"));
    assert_contains(take_notes(), "c.in@1 five=5 ten:0=10 a.out@1 five=5 ten:0=10 b.out@1 "
                                  "five=5 ten:0=10 c.out@1");
}

TEST(a_monitor_may_only_fetch) {
    static const watcher feeder = {"a", .feed = "x"};
    open_with(&feeder, 1);
    assert_error(stw_session_run_op(rig.session, "inc"), STW_INVALID_ARGUMENT,
                 "should return a list");
}

TEST(a_stop_skips_no_monitor) {
    static const watcher first_stops[] = {{"a", .stops = true}, {.name = "b"}};
    open_with(first_stops, 2);
    rig_inc(1);
    assert_true(stw_session_should_stop(rig.session));
    assert_error(stw_session_run_op(rig.session, "inc"), STW_FAILED_PRECONDITION,
                 "called even after should_stop");
    assert_string_equal(take_notes(), "a.in@1 b.in@1 a.out@1 b.out@1 a.post@1 b.post@1");
}

TEST(every_n_is_active_at_first_then_by_the_interval_and_posts_the_last_step) {
    static const int active[] = {1, 2, 10, 18, 26};
    add_monitors(two, 1, 8, 2, STW_DEFAULT);
    open_counter();
    rig_inc(29);
    assert_ok(rig_finish(NULL));
    const char *wanted = "";
    for (size_t i = 0; i < STW_COUNT(active); i++)
        wanted = text("%sa.in@%d a.out@%d a.post@%d ", wanted, active[i], active[i], active[i]);
    assert_string_equal(take_notes(), text("%sa.post@29 a.end@29", wanted));
}

static const char *calls_when_the_input_ends_after(int steps) {
    add_monitors(two, 1, 3, 0, STW_DEFAULT);
    rig_probe((probe){.fault = {AT_BEFORE_RUN, steps + 1, steps + 1, STW_OUT_OF_RANGE}});
    open_counter();
    rig_inc(steps);
    assert_ok(rig_finish(stw_session_run_op(rig.session, "inc")));
    return take_notes();
}

TEST(the_last_step_that_ran_is_posted_when_the_input_ends) {
    assert_string_equal(calls_when_the_input_ends_after(2), "a.in@3 a.post@2 a.end@2");
}

TEST(a_step_that_never_ran_is_not_posted) {
    assert_string_equal(calls_when_the_input_ends_after(3), "a.in@3 a.out@3 a.post@3 a.end@3");
}

TEST(max_steps_is_active_and_is_the_last) {
    add_monitors(two, 1, 100, 0, 2);
    open_counter();
    rig_inc(2);
    assert_string_equal(take_notes(), "a.in@2 a.out@2 a.post@2");
    assert_error(stw_session_run_op(rig.session, "inc"), STW_INVALID_ARGUMENT, "step 3 is outside");
}

TEST(a_recovery_repeats_steps_but_not_begin) {
    rig_probe((probe){.fault = {AT_BEFORE_RUN, 3, 3, STW_ABORTED}});
    add_monitors(two, 1, 2, 0, STW_DEFAULT);
    open_counter();
    assert_string_equal(rig_inc(4), "1 2 1 2");
    assert_string_equal(take_notes(), "a.in@2 a.out@2 a.post@2 a.in@2 a.out@2 a.post@2");
}

TEST(monitors_serve_one_session_at_a_time) {
    open_with(two, 1);
    stw_session *second;
    assert_error(stw_monitored_session_create(rig.engine, &rig.options, &second),
                 STW_INVALID_ARGUMENT, "begin called twice");
    assert_string_equal(rig_inc(1), "1");
}

TEST(epochs_come_in_matching_pairs) {
    stw_hook *hook = open_with(two, 2);
    assert_error(stw_monitor_hook_epoch_end(hook, 0), STW_INVALID_ARGUMENT, "out of turn");
    assert_ok(stw_monitor_hook_epoch_begin(hook, 0));
    assert_error(stw_monitor_hook_epoch_begin(hook, 1), STW_INVALID_ARGUMENT, "out of turn");
    assert_error(stw_monitor_hook_epoch_end(hook, 1), STW_INVALID_ARGUMENT, "out of turn");
    assert_ok(stw_monitor_hook_epoch_end(hook, 0));
    assert_string_equal(take_notes(), "a.epoch@0 b.epoch@0 a.epoch_end@0 b.epoch_end@0");

    stw_hook **other = rig_hook();
    assert_ok(stw_step_waiter_hook(0, other));
    assert_error(stw_monitor_hook_epoch_begin(*other, 1), STW_INVALID_ARGUMENT, "not from");
}

RUN_TESTS(RIG_CASE(begin_gets_the_restored_step_between_the_freeze_and_the_graph_file),
          RIG_CASE(steps_are_numbered_from_one_read_of_the_global_step),
          RIG_CASE(every_monitor_sees_every_request), RIG_CASE(a_monitor_may_only_fetch),
          RIG_CASE(a_stop_skips_no_monitor),
          RIG_CASE(every_n_is_active_at_first_then_by_the_interval_and_posts_the_last_step),
          RIG_CASE(the_last_step_that_ran_is_posted_when_the_input_ends),
          RIG_CASE(a_step_that_never_ran_is_not_posted),
          RIG_CASE(max_steps_is_active_and_is_the_last),
          RIG_CASE(a_recovery_repeats_steps_but_not_begin),
          RIG_CASE(monitors_serve_one_session_at_a_time), RIG_CASE(epochs_come_in_matching_pairs))
