/* How hooks join a run. */
#include "support/rig.h"
#include "support/toy_engine.h"

static void open_counter(void) {
    rig.engine = toy_counter();
    rig_open();
}

static stw_status *check_context(stw_context *context) {
    assert_string_equal(stw_run_name(stw_context_run(context), 0), "zero");
    assert_null(stw_run_name(stw_context_run(context), 1));
    assert_ptr_equal(stw_context_session(context), stw_session_raw(rig.session));
    assert_true(toy_fetch(stw_context_session(context), "five") == 5); /* calls no hook */
    return NULL;
}

TEST(hooks_are_called_in_order_around_a_run) {
    const probe *a = rig_probe((probe){"a", .on[AT_BEFORE_RUN] = check_context});
    const probe *b = rig_probe((probe){"b", .on[AT_AFTER_RUN] = check_context});
    open_counter();
    assert_string_equal(take_notes(), "a.begin b.begin a.create b.create a.rest b.rest");
    rig_fetch("zero");
    assert_string_equal(take_notes(),
                        "a.before b.before a.after b.after a.step b.step a.rest b.rest");
    assert_string_equal(a->results, "");
    assert_string_equal(b->results, "");
    assert_ok(rig_finish(NULL));
    assert_string_equal(take_notes(), "a.rest b.rest a.end b.end a.close b.close");
}

TEST(each_gets_only_its_own_fetches) {
    const probe *a = rig_probe((probe){.fetches = {"five"}});
    const probe *b = rig_probe((probe){.fetches = {"ten"}});
    open_counter();
    assert_true(rig_fetch("zero") == 0);
    assert_null(stw_run_result(rig.run, "five"));
    assert_null(stw_run_result(rig.run, "ten"));
    assert_string_equal(a->results, "five=5");
    assert_string_equal(b->results, "ten=10");
}

static void open_with_feeds(const char *first, const char *second) {
    rig_probe((probe){.feed = first, .feed_value = 5});
    rig_probe((probe){.feed = second, .feed_value = 10});
    open_counter();
}

TEST(hooks_alone_may_feed) {
    open_with_feeds("a", "b");
    assert_true(rig_fetch("a_b") == 15);
}

TEST(hooks_and_the_caller_feed_together) {
    open_with_feeds("a", "b");
    stw_run_feed(rig.run, "c", rig_scalar(20));
    stw_run_fetch(rig.run, "a_b_c");
    assert_ok(stw_session_run(rig.session, rig.run));
    assert_true(stw_run_number(rig.run, "a_b_c") == 35);
    assert_null(stw_run_name(rig.run, 2));
}

TEST(a_hook_and_the_caller_cannot_feed_one_tensor) {
    open_with_feeds("a", "b");
    stw_run_feed(rig.run, "b:0", rig_scalar(10));
    stw_run_fetch(rig.run, "a_b");
    assert_error(stw_session_run(rig.session, rig.run), STW_FAILED_PRECONDITION,
                 "Same tensor is fed by a SessionRunHook and user: 'b'");
}

TEST(two_hooks_cannot_feed_one_tensor) {
    open_with_feeds("a", "a:0");
    assert_error(stw_session_run_op(rig.session, "zero"), STW_FAILED_PRECONDITION,
                 "fed by two hooks");
}

TEST(results_go_by_name_and_a_hooks_op_joins_the_run) {
    const probe *a = rig_probe((probe){.fetches = {"five", "ten:0"}});
    const probe *b = rig_probe((probe){.fetches = {"global_step"}, .target = "put"});
    const session_spy *spy = rig_spy();
    open_counter();
    int runs = spy->runs;
    rig_fetch("zero");
    assert_int_equal(spy->runs, runs + 1);
    assert_string_equal(a->results, "five=5 ten:0=10");
    assert_string_equal(b->results, "global_step=0");
    assert_true(toy_fetch(rig.session, "take") == 5);
}

static stw_status *feed_one(void *user, stw_run *request) {
    stw_run_feed(request, user, rig_scalar(1));
    return NULL;
}

TEST(the_feed_hook_feeds) {
    assert_ok(stw_feed_hook(feed_one, "x", rig_hook()));
    open_counter();
    assert_true(rig_fetch("x_plus_1") == 2);
}

TEST(a_stop_request_skips_no_hook_and_refuses_the_next_run) {
    rig_probe((probe){.on[AT_AFTER_RUN] = probe_request_stop});
    const probe *second = rig_probe((probe){0});
    open_counter();
    assert_false(stw_session_should_stop(rig.session));
    rig_fetch("zero");
    assert_int_equal(second->calls[AT_AFTER_RUN], 1);
    assert_true(stw_session_should_stop(rig.session));
    assert_error(stw_session_run_op(rig.session, "zero"), STW_FAILED_PRECONDITION,
                 "called even after should_stop");
    assert_int_equal(second->calls[AT_BEFORE_RUN], 1);
}

TEST(a_hooks_error_skips_the_run_and_the_other_hooks) {
    rig_probe((probe){"a", .fault = {AT_BEFORE_RUN, 1, 1, STW_INTERNAL}});
    rig_probe((probe){.name = "b"});
    open_counter();
    take_notes();
    assert_error(stw_session_run_op(rig.session, "inc"), STW_INTERNAL, "injected");
    assert_string_equal(take_notes(), "a.before");
    assert_string_equal(rig_inc(1), "1");
}

TEST(a_hooks_unknown_name_fails_the_run) {
    rig_probe((probe){.fetches = {"eleven"}});
    open_counter();
    assert_error(stw_session_run_op(rig.session, "inc"), STW_NOT_FOUND, "eleven");
    assert_int_equal(rig_step(), 0);
}

RUN_TESTS(RIG_CASE(hooks_are_called_in_order_around_a_run),
          RIG_CASE(each_gets_only_its_own_fetches), RIG_CASE(hooks_alone_may_feed),
          RIG_CASE(hooks_and_the_caller_feed_together),
          RIG_CASE(a_hook_and_the_caller_cannot_feed_one_tensor),
          RIG_CASE(two_hooks_cannot_feed_one_tensor),
          RIG_CASE(results_go_by_name_and_a_hooks_op_joins_the_run), RIG_CASE(the_feed_hook_feeds),
          RIG_CASE(a_stop_request_skips_no_hook_and_refuses_the_next_run),
          RIG_CASE(a_hooks_error_skips_the_run_and_the_other_hooks),
          RIG_CASE(a_hooks_unknown_name_fails_the_run))
