#include <stdatomic.h>

#include <steward/coordinator.h>

#include "base/clock.h"
#include "base/thread.h"
#include "support/test.h"
#include "support/test_clock.h"

static stw_coordinator *new_coordinator(void) {
    stw_coordinator *coordinator;
    assert_ok(stw_coordinator_create(STW_CLEAN_STOP_CODES, &coordinator));
    return coordinator;
}

static void report(stw_coordinator *coordinator, stw_code code, const char *message) {
    assert_ok(stw_coordinator_request_stop(coordinator, stw_status_create(code, message)));
}

static stw_status *join(stw_coordinator *coordinator) {
    return stw_coordinator_join(coordinator, 30, false);
}

/* ---- Stopping ---- */

TEST(a_stop_is_seen_by_asking_and_by_waiting) {
    stw_coordinator *coordinator = new_coordinator();
    assert_false(stw_coordinator_should_stop(coordinator));
    assert_false(stw_coordinator_wait_for_stop(coordinator, 0.01));
    report(coordinator, STW_OK, "");
    assert_true(stw_coordinator_should_stop(coordinator));
    assert_true(stw_coordinator_wait_for_stop(coordinator, 0.01));
    stw_coordinator_destroy(coordinator);
}

static stw_status *fail_first(void *user, stw_coordinator *coordinator) {
    (void)user, (void)coordinator;
    return stw_status_create(STW_INTERNAL, "First");
}

static stw_status *fail_at_the_stop(void *user, stw_coordinator *coordinator) {
    stw_coordinator_wait_for_stop(coordinator, STW_FOREVER);
    return stw_status_create(*(stw_code *)user, "Too late");
}

TEST(the_first_error_is_kept) {
    stw_coordinator *coordinator = new_coordinator();
    assert_ok(
        stw_coordinator_start(coordinator, "late", fail_at_the_stop, &(stw_code){STW_INTERNAL}));
    assert_ok(stw_coordinator_start(coordinator, "first", fail_first, NULL));
    assert_error(join(coordinator), STW_INTERNAL, "First");
    assert_error(stw_coordinator_error(coordinator), STW_INTERNAL, "First");
    assert_error(stw_coordinator_error(coordinator), STW_INTERNAL, "First");
    stw_coordinator_destroy(coordinator);
}

TEST(a_clean_code_stops_with_no_error) {
    static const struct {
        uint32_t clean;
        stw_code reported, joined;
    } cases[] = {{STW_CLEAN_STOP_CODES, STW_OUT_OF_RANGE, STW_OK},
                 {STW_CODE_BIT(STW_INTERNAL), STW_INTERNAL, STW_OK},
                 {0, STW_OUT_OF_RANGE, STW_OUT_OF_RANGE}};
    for (size_t i = 0; i < STW_COUNT(cases); i++) {
        stw_coordinator *coordinator;
        assert_ok(stw_coordinator_create(cases[i].clean, &coordinator));
        report(coordinator, cases[i].reported, "the end");
        assert_true(stw_coordinator_should_stop(coordinator));
        assert_error(join(coordinator), cases[i].joined, "");
        stw_coordinator_destroy(coordinator);
    }
}

TEST(an_error_after_the_join_is_handed_back) {
    stw_coordinator *coordinator = new_coordinator();
    assert_ok(join(coordinator));
    assert_error(stw_coordinator_request_stop(coordinator, stw_status_create(STW_INTERNAL, "mine")),
                 STW_INTERNAL, "mine");
    report(coordinator, STW_OUT_OF_RANGE, "clean");
    stw_coordinator_destroy(coordinator);
}

TEST(clear_stop_forgets_the_stop_the_error_and_the_join) {
    stw_coordinator *coordinator = new_coordinator();
    report(coordinator, STW_INTERNAL, "first round");
    stw_coordinator_clear_stop(coordinator);
    assert_false(stw_coordinator_should_stop(coordinator));
    assert_ok(join(coordinator));

    stw_coordinator_clear_stop(coordinator);
    report(coordinator, STW_INTERNAL, "second round");
    assert_error(join(coordinator), STW_INTERNAL, "second round");
    stw_coordinator_destroy(coordinator);
}

TEST(an_error_after_a_plain_stop_counts_unless_stopping_caused_it) {
    static stw_code cases[][2] = {{STW_INTERNAL, STW_INTERNAL}, {STW_CANCELLED, STW_OK}};
    for (size_t i = 0; i < STW_COUNT(cases); i++) {
        stw_coordinator *coordinator = new_coordinator();
        assert_ok(stw_coordinator_start(coordinator, "late", fail_at_the_stop, &cases[i][0]));
        report(coordinator, STW_OK, "");
        assert_error(join(coordinator), cases[i][1], "");
        stw_coordinator_destroy(coordinator);
    }
}

/* ---- Joining ---- */

typedef struct {
    atomic_int ended;
    stw_thread *registration;
} team;

static stw_status *end_at_once(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    ((team *)user)->ended++;
    return NULL;
}

static void *leave_at_once(void *user) {
    team *self = user;
    self->ended++;
    stw_thread_leave(self->registration, NULL);
    return NULL;
}

TEST(a_join_waits_for_started_and_registered_threads) {
    stw_coordinator *coordinator = new_coordinator();
    team threads = {0};
    pthread_t own;
    assert_ok(stw_coordinator_register(coordinator, "own", &threads.registration));
    assert_int_equal(stw_coordinator_thread_count(coordinator), 1);
    assert_ok(stw_coordinator_start(coordinator, "a", end_at_once, &threads));
    assert_ok(stw_coordinator_start(coordinator, "b", end_at_once, &threads));
    assert_ok(stw_thread_spawn(leave_at_once, &threads, &own));

    assert_ok(stw_coordinator_join(coordinator, 0, false)); /* the grace starts at a stop */
    assert_int_equal(threads.ended, 3);
    assert_false(stw_coordinator_should_stop(coordinator));
    assert_int_equal(pthread_join(own, NULL), 0);
    stw_coordinator_destroy(coordinator);
}

TEST(threads_that_outlast_the_grace_are_named) {
    stw_coordinator *coordinator = new_coordinator();
    stw_thread *threads[3];
    report(coordinator, STW_OK, "");
    assert_ok(stw_coordinator_register(coordinator, "reader", &threads[0]));
    assert_ok(stw_coordinator_register(coordinator, "writer", &threads[1]));
    assert_error(stw_coordinator_join(coordinator, 0.02, false), STW_FAILED_PRECONDITION,
                 "threads still running: reader, writer");
    assert_int_equal(stw_coordinator_thread_count(coordinator), 0);

    assert_ok(stw_coordinator_register(coordinator, "sleeper", &threads[2]));
    assert_ok(stw_coordinator_join(coordinator, 0.02, true));
    assert_int_equal(logged("threads still running: sleeper"), 1);
    stw_coordinator_destroy(coordinator);
    for (size_t i = 0; i < 3; i++) stw_thread_leave(threads[i], NULL);
}

TEST(a_forgotten_thread_cannot_stop_the_next_round) {
    stw_coordinator *coordinator = new_coordinator();
    stw_thread *thread;
    assert_ok(stw_coordinator_register(coordinator, "slow", &thread));
    report(coordinator, STW_INTERNAL, "the cause");
    assert_error(stw_coordinator_join(coordinator, 0, false), STW_INTERNAL, "the cause");

    stw_coordinator_clear_stop(coordinator);
    stw_thread_leave(thread, stw_status_create(STW_INTERNAL, "stale"));
    assert_false(stw_coordinator_should_stop(coordinator));
    assert_int_equal(logged("'slow' failed after the join: stale"), 1);
    stw_coordinator_destroy(coordinator);
}

/* The clock stands still, so a join that polled would never return. */
TEST(a_join_returns_as_soon_as_the_threads_end) {
    test_clock_start();
    stw_coordinator *coordinator = new_coordinator();
    assert_ok(stw_coordinator_start(coordinator, "short", fail_at_the_stop, &(stw_code){STW_OK}));
    report(coordinator, STW_OK, "");
    assert_ok(join(coordinator));
    assert_true(stw_now() == 0);
    stw_coordinator_destroy(coordinator);
}

TEST(a_thread_needs_a_function) {
    stw_coordinator *coordinator = new_coordinator();
    assert_error(stw_coordinator_start(coordinator, "none", NULL, NULL), STW_INVALID_ARGUMENT,
                 "needs a function");
    stw_coordinator_destroy(coordinator);
}

RUN_TESTS(CASE(a_stop_is_seen_by_asking_and_by_waiting), CASE(the_first_error_is_kept),
          CASE(a_clean_code_stops_with_no_error), CASE(an_error_after_the_join_is_handed_back),
          CASE(clear_stop_forgets_the_stop_the_error_and_the_join),
          CASE(an_error_after_a_plain_stop_counts_unless_stopping_caused_it),
          CASE(a_join_waits_for_started_and_registered_threads),
          CASE(threads_that_outlast_the_grace_are_named),
          CASE(a_forgotten_thread_cannot_stop_the_next_round),
          CASE(a_join_returns_as_soon_as_the_threads_end), CASE(a_thread_needs_a_function))
