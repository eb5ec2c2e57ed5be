/* Each operation on the store goes wrong in turn, alone and with a second launch in between. After
 * each change to an object, a whole checkpoint must load that is no older than the last reported.
 */
#include <stdatomic.h>
#include <string.h>

#include "remote/trainer.h"

#define OLD "s3://old/run"
#define NEW "s3://new/run"
enum { FIRST_STEP = 2, LAST_STEP = 4, NEVER = 1000 };

/* What happens to one launch at its Nth call. */
typedef struct {
    int at;
    fake_fault fault;
    bool stays_down; /* as good as killed */
    bool waits_before, waits_after;
    atomic_int calls;
    atomic_bool is_waiting, may_go_on, has_ended;
    trainer run;
    pthread_t thread;
    stw_status *result;
    const char *message;
} launch;

static launch older, newer;
static _Atomic int64_t reported;
static atomic_int violations;

static void ignore(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
}

static void note_report(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level;
    if (strncmp(message, "uploaded ", strlen("uploaded ")) != 0) return;
    int64_t step = strtol(strrchr(message, '-') + 1, NULL, 10);
    if (step > reported) reported = step;
}

static void check_store(void) {
    int64_t least = reported;
    if (least >= 0 && load_step("store", STW_LOAD_LATEST) < least) violations++;
    if (least >= 1 && load_step("store", STW_LOAD_BEST) != 1) violations++;
}

static launch *launch_of(const fake_call *call) {
    return strcmp(call->url, OLD) == 0 ? &older : strcmp(call->url, NEW) == 0 ? &newer : NULL;
}

static void stand_still(launch *self) {
    self->is_waiting = true;
    for (double give_up = 0; !self->may_go_on && test_keep_waiting(&give_up);) {}
}

static fake_fault before(const fake_call *call) {
    launch *self = launch_of(call);
    if (!self) return FAKE_WORKS;
    int number = ++self->calls;
    if (number == self->at && self->waits_before) stand_still(self);
    if (number > self->at && self->stays_down) return FAKE_FAILS;
    return number == self->at ? self->fault : FAKE_WORKS;
}

static void after(const fake_call *call) {
    launch *self = launch_of(call);
    if (self && self->calls == self->at && self->waits_after) stand_still(self);
}

static void score(trainer *self, stw_loop *loop, int64_t step) {
    (void)self;
    stw_loop_scalar(loop, "error", (double)step);
}

static trainer *configure(trainer *run, const char *url, int64_t last_step) {
    new_trainer(run, last_step);
    run->options.logdir = url;
    run->options.keep = 1;
    run->options.best_metric = "error";
    run->safety.backoff_secs = 0;
    run->has_base = true;
    run->on_step = score;
    return run;
}

static void *run_launch(void *argument) {
    launch *self = argument;
    self->result = train(&self->run);
    self->has_ended = true;
    return NULL;
}

static void start(launch *self, const char *url, int64_t last_step) {
    configure(&self->run, url, last_step);
    if (self->stays_down) self->run.safety.save_retry_secs = self->run.safety.max_recoveries = 0;
    assert_int_equal(pthread_create(&self->thread, NULL, run_launch, self), 0);
    assert_eventually(self->is_waiting || self->has_ended);
}

/* Returns whether it succeeded. */
static bool finish(launch *self) {
    self->may_go_on = true;
    assert_int_equal(pthread_join(self->thread, NULL), 0);
    self->message = text("%s", stw_status_message(self->result));
    stw_status_free(self->result);
    return !self->result;
}

static void set_up(void) {
    reported = -1;
    fake_store_start((fake_hooks){before, after, check_store});
    stw_log_set_handler(ignore, NULL);
    assert_ok(train(configure(&(trainer){0}, URL, FIRST_STEP)));
    reported = FIRST_STEP;
    stw_log_set_handler(note_report, NULL);
    wipe_cache();
}

/* One more launch goes on from what was reported, and leaves nothing but its own checkpoints. */
static void check_aftermath(void) {
    fake_store_deliver();
    wipe_cache();
    int64_t least = reported;
    trainer last;
    assert_ok(train(configure(&last, URL, least + 2)));
    assert_true(last.first_step >= least && last.weights[0] == (double)least + 2);
    assert_string_equal(steps_in("store"), text("%d 1", (int)least + 2));
    assert_int_equal(fake_count("checkpoints/*"), 3 + 2 * 3);
    assert_int_equal(violations, 0);
}

static int count_calls(void) {
    set_up();
    older = (launch){.at = NEVER};
    start(&older, OLD, LAST_STEP);
    assert_true(finish(&older));
    assert_in_range(older.calls, 25, 50);
    return older.calls;
}

TEST(one_fault_costs_at_most_the_start) {
    enum { CALLS_AT_THE_START = 8 };
    for (int at = count_calls(); at > 0; at--) {
        for (fake_fault fault = FAKE_FAILS; fault <= FAKE_ARRIVES_LATE; fault++) {
            set_up();
            older = (launch){at, .fault = fault};
            start(&older, OLD, LAST_STEP);
            if (finish(&older))
                assert_int_equal(reported, LAST_STEP);
            else
                assert_true(at < CALLS_AT_THE_START && older.run.first_step < 0);
            check_aftermath();
        }
    }
}

TEST(a_launch_that_is_cut_off_says_so_unless_its_last_step_is_stored) {
    for (int at = count_calls(); at > 0; at--) {
        for (fake_fault fault = FAKE_FAILS_HALFWAY; fault <= FAKE_ARRIVES_LATE; fault++) {
            set_up();
            older = (launch){at, fault, .stays_down = true};
            start(&older, OLD, LAST_STEP);
            if (finish(&older)) assert_int_equal(load_step("store", STW_LOAD_LATEST), LAST_STEP);
            check_aftermath();
        }
    }
}

static void interleave(launch first, launch second) {
    set_up();
    older = first, newer = second;
    start(&older, OLD, LAST_STEP);
    bool has_claimed = older.calls > 2;
    start(&newer, NEW, LAST_STEP + 1);
    bool older_works = finish(&older), newer_works = finish(&newer);
    if (!newer_works && (has_claimed || !older_works))
        fail_msg("at calls %d and %d: '%s', and '%s'", older.at, newer.at, older.message,
                 newer.message);
    if (newer_works) assert_true(newer.run.weights[0] == LAST_STEP + 1);
    check_aftermath();
}

/* Each point of the older one meets two of the newer one's, or with STEWARD_SOAK all. */
TEST(an_older_launch_that_wakes_at_any_point_damages_nothing) {
    enum { START_AND_FIRST_UPLOAD = 16 };
    int calls = count_calls(), stride = getenv("STEWARD_SOAK") ? 1 : START_AND_FIRST_UPLOAD / 2;
    int last = stride == 1 ? calls : START_AND_FIRST_UPLOAD + 1;
    for (int at = 1; at <= calls; at++) {
        for (int woken_at = 2 + at % stride; woken_at <= last; woken_at += stride)
            interleave((launch){at, .waits_before = true},
                       (launch){woken_at, .waits_before = true});
        interleave((launch){at, .waits_before = true}, (launch){.at = NEVER});
    }
}

TEST(an_older_launch_whose_reply_is_late_or_lost_damages_nothing) {
    for (int at = count_calls(); at > 0; at--)
        for (fake_fault fault = FAKE_WORKS; fault <= FAKE_ARRIVES_LATE; fault++)
            if (fault != FAKE_FAILS)
                interleave((launch){at, fault, .waits_after = true}, (launch){.at = NEVER});
}

RUN_TESTS(CASE(one_fault_costs_at_most_the_start),
          CASE(a_launch_that_is_cut_off_says_so_unless_its_last_step_is_stored),
          CASE(an_older_launch_that_wakes_at_any_point_damages_nothing),
          CASE(an_older_launch_whose_reply_is_late_or_lost_damages_nothing))
