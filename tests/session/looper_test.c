#include <math.h>
#include <stdatomic.h>

#include <steward/coordinator.h>

#include "base/clock.h"
#include "support/test.h"

static _Atomic double now;

static double read_now(void) {
    return now;
}

typedef struct {
    int starts, calls, stops;
    int last_call;   /* which then ends the loop with `ending` */
    stw_code ending; /* STW_OK for a plain stop */
    double takes[8]; /* how far each call moves `now` */
    double began_at[8];
} script;

static stw_status *start(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    ((script *)user)->starts++;
    return NULL;
}

static stw_status *stop(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    ((script *)user)->stops++;
    return NULL;
}

static stw_status *call(void *user, stw_coordinator *coordinator) {
    script *self = user;
    self->began_at[self->calls] = stw_now();
    now = now + self->takes[self->calls];
    if (++self->calls < self->last_call) return NULL;
    if (self->ending) return stw_status_create(self->ending, "the last call failed");
    return stw_coordinator_request_stop(coordinator, NULL);
}

static stw_status *play(script *self, double interval_secs, bool is_stopped) {
    stw_coordinator *coordinator;
    assert_ok(stw_coordinator_create(STW_CLEAN_STOP_CODES, &coordinator));
    if (is_stopped) assert_ok(stw_coordinator_request_stop(coordinator, NULL));
    const stw_looper looper = {sizeof looper, "script", interval_secs, start, call, stop, self};
    stw_status *status = stw_coordinator_loop(coordinator, &looper);
    if (!status) status = stw_coordinator_join(coordinator, 30, false);
    stw_coordinator_destroy(coordinator);
    return status;
}

TEST(a_looper_runs_until_it_stops_itself) {
    static const double intervals[] = {0, 0.01};
    for (size_t i = 0; i < STW_COUNT(intervals); i++) {
        script self = {.last_call = 3};
        assert_ok(play(&self, intervals[i], false));
        assert_int_equal(self.starts, 1);
        assert_int_equal(self.calls, 3);
        assert_int_equal(self.stops, 1);
    }
}

TEST(the_first_call_does_not_wait_for_the_interval) {
    script self = {.last_call = 1};
    assert_ok(play(&self, STW_FOREVER, false));
    assert_int_equal(self.calls, 1);
}

TEST(a_looper_that_starts_after_the_stop_makes_no_call) {
    script self = {.last_call = 1};
    assert_ok(play(&self, 0, true));
    assert_int_equal(self.calls, 0);
    assert_int_equal(self.stops, 1);
}

TEST(an_error_stops_the_coordinator_and_skips_the_stop_function) {
    script self = {.last_call = 2, .ending = STW_INTERNAL};
    assert_error(play(&self, 0, false), STW_INTERNAL, "the last call failed");
    assert_int_equal(self.calls, 2);
    assert_int_equal(self.stops, 0);
}

/* Each of the looper's waits ends just when it is due. The join's is the one long wait. */
static void jump_to(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline) {
    if (deadline < 10)
        now = deadline;
    else
        pthread_cond_wait(condition, mutex);
}

TEST(calls_that_were_missed_do_not_come_in_a_burst) {
    static const stw_clock jumping = {.now = read_now, .wait = jump_to};
    now = 0;
    stw_clock_replace(&jumping);
    script self = {.last_call = 5, .takes = {0.03, 0.55}};
    assert_ok(play(&self, 0.1, false));
    static const double due[] = {0, 0.1, 0.7, 0.8, 0.9};
    for (size_t i = 0; i < STW_COUNT(due); i++) assert_true(fabs(self.began_at[i] - due[i]) < 1e-4);
}

TEST(a_bad_interval_is_refused) {
    assert_error(play(&(script){0}, -1, false), STW_INVALID_ARGUMENT, "an interval of 0 or more");
    assert_error(play(&(script){0}, NAN, false), STW_INVALID_ARGUMENT, "an interval of 0 or more");
}

RUN_TESTS(CASE(a_looper_runs_until_it_stops_itself),
          CASE(the_first_call_does_not_wait_for_the_interval),
          CASE(a_looper_that_starts_after_the_stop_makes_no_call),
          CASE(an_error_stops_the_coordinator_and_skips_the_stop_function),
          CASE(calls_that_were_missed_do_not_come_in_a_burst), CASE(a_bad_interval_is_refused))
