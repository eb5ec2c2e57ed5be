/* The recoverable and the coordinated wrapper, each on its own. */
#include <stdlib.h>

#include "session/coordinator.h"
#include "session/wrappers.h"

#include "support/rig.h"
#include "support/spy_session.h"
#include "support/tensorflow/models.h"

static stw_session *spied_session(session_spy *spy) {
    if (!rig.engine) rig.engine = open_model("monitored/stepless.meta");
    stw_session *session;
    assert_ok(stw_session_create(rig.engine, NULL, &session));
    return spy_on(session, spy);
}

/* ---- Any wrapper ---- */

static stw_status *stop_on_fifth_check(stw_session *session, bool *out_stop) {
    (void)session;
    static int checks;
    *out_stop = ++checks % 5 == 0;
    return NULL;
}

TEST(a_wrapper_stops_when_the_one_inside_does) {
    static const stw_session_vtable stopping = {.check_stop = stop_on_fifth_check};
    static const stw_session_vtable plain = {0};
    static session_spy spy;
    rig.session = spied_session(&spy);
    assert_ok(stw_session_wrap(&rig.session, &stopping, sizeof(stw_session)));
    assert_ok(stw_session_wrap(&rig.session, &plain, sizeof(stw_session)));
    for (int i = 1; i <= 5; i++) assert_int_equal(stw_session_should_stop(rig.session), i == 5);
    assert_ok(stw_session_close(rig.session));
    assert_ok(stw_session_close(rig.session));
    assert_int_equal(spy.closes, 1);
    assert_true(stw_session_should_stop(rig.session));
}

/* ---- Recoverable ---- */

static session_spy spies[3];
static int unused_sessions;

/* Has sessions that abort after one, two and three runs. */
static stw_status *next_session(void *user, stw_session **out) {
    (void)user;
    if (unused_sessions == 0) return stw_status_create(STW_INTERNAL, "no session is left");
    int index = 3 - unused_sessions--;
    spies[index] = (session_spy){.code = STW_ABORTED, .good_runs = index + 1};
    *out = spied_session(&spies[index]);
    return NULL;
}

static void open_recoverable(stw_session_factory *create) {
    unused_sessions = 3;
    assert_ok(stw_recoverable_session_create(create, NULL, &rig.safety, STW_RECOVERABLE_CODES,
                                             &rig.session));
}

static stw_status *next_remote_session(void *user, stw_session **out) {
    STW_TRY(next_session(user, out));
    free((*out)->target);
    return stw_copy_text("grpc://only-a-name", &(*out)->target);
}

TEST(a_recoverable_session_has_the_same_graph_and_target) {
    open_recoverable(next_remote_session);
    assert_ptr_equal(stw_session_engine(rig.session), rig.engine);
    assert_string_equal(stw_session_target(rig.session), "grpc://only-a-name");
}

TEST(a_recoverable_session_runs) {
    open_recoverable(next_session);
    assert_true(rig_fetch_with("echo", 51) == 51);
}

TEST(an_aborted_run_is_repeated_on_a_new_session) {
    static const float values[] = {51, 42, 33, 24, 11, 0};
    static const int unused[] = {2, 1, 1, 0, 0, 0};
    open_recoverable(next_session);
    assert_int_equal(unused_sessions, 2);
    for (size_t i = 0; i < STW_COUNT(values); i++) {
        assert_true(rig_fetch_with("echo", values[i]) == values[i]);
        assert_int_equal(unused_sessions, unused[i]);
    }
    stw_run_feed(rig.run, "x", rig_scalar(-12));
    assert_error(stw_session_run(rig.session, rig.run), STW_INTERNAL, "no session is left");
    for (size_t i = 0; i < STW_COUNT(spies); i++) assert_int_equal(spies[i].closes, 1);

    assert_true(stw_session_should_stop(rig.session));
    assert_null(stw_session_raw(rig.session));
    assert_error(rig_finish(NULL), STW_INTERNAL, "no session is left");
}

/* ---- Coordinated ---- */

static atomic_int ended_threads;

static stw_status *await_stop(void *code, stw_coordinator *coordinator) {
    stw_coordinator_wait_for_stop(coordinator, STW_FOREVER);
    ended_threads++;
    return stw_status_create(*(stw_code *)code, "in a thread");
}

/* Lends the coordinator, whose three threads end with `thread_code` at the stop. */
static stw_coordinator *open_coordinated(stw_code run_code, stw_code thread_code) {
    static stw_code code;
    code = thread_code;
    ended_threads = 0;
    spies[0] = (session_spy){.code = run_code};
    rig.session = spied_session(&spies[0]);
    stw_coordinator *coordinator;
    assert_ok(stw_coordinator_create(0, &coordinator));
    assert_ok(stw_coordinated_session_wrap(&rig.session, coordinator, 120));
    for (int i = 0; i < 3; i++)
        assert_ok(stw_coordinator_start(coordinator, "waiter", await_stop, &code));
    stw_coordinator_release(coordinator);
    return coordinator;
}

TEST(closing_stops_and_joins_the_threads) {
    stw_coordinator *coordinator = open_coordinated(STW_OK, STW_OK);
    assert_ok(stw_session_close(rig.session));
    assert_true(stw_coordinator_should_stop(coordinator));
    assert_int_equal(ended_threads, 3);
    assert_int_equal(spies[0].closes, 1);
}

TEST(a_failed_join_still_closes_the_inner_session) {
    open_coordinated(STW_OK, STW_INTERNAL);
    assert_error(stw_session_close(rig.session), STW_INTERNAL, "in a thread");
    assert_int_equal(ended_threads, 3);
    assert_int_equal(spies[0].closes, 1);
}

TEST(a_failed_run_does_not_stop_the_threads) {
    open_coordinated(STW_INTERNAL, STW_OK);
    assert_error(stw_session_run_op(rig.session, "zero"), STW_INTERNAL, "injected");
    assert_false(stw_session_should_stop(rig.session));
    assert_int_equal(ended_threads, 0);
    assert_ok(rig_finish(NULL));
    assert_int_equal(ended_threads, 3);
}

static stw_status *run_after_a_thread_reported(stw_code code) {
    stw_coordinator *coordinator = open_coordinated(STW_CANCELLED, STW_OK);
    assert_ok(stw_coordinator_request_stop(coordinator, stw_status_create(code, "reported")));
    return stw_session_run_op(rig.session, "zero");
}

TEST(only_a_threads_preemption_replaces_the_runs_error) {
    assert_error(run_after_a_thread_reported(STW_ABORTED), STW_ABORTED, "reported");
    assert_ok(rig_finish(NULL));
    assert_error(run_after_a_thread_reported(STW_INTERNAL), STW_CANCELLED, "injected");
    assert_error(rig_finish(NULL), STW_INTERNAL, "reported");
}

RUN_TESTS(RIG_CASE(a_wrapper_stops_when_the_one_inside_does),
          RIG_CASE(a_recoverable_session_has_the_same_graph_and_target),
          RIG_CASE(a_recoverable_session_runs),
          RIG_CASE(an_aborted_run_is_repeated_on_a_new_session),
          RIG_CASE(closing_stops_and_joins_the_threads),
          RIG_CASE(a_failed_join_still_closes_the_inner_session),
          RIG_CASE(a_failed_run_does_not_stop_the_threads),
          RIG_CASE(only_a_threads_preemption_replaces_the_runs_error))
