/* The training session with TensorFlow's own init, ready and summary ops. */
#include "base/clock.h"
#include "support/events.h"
#include "support/rig.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

static void use_counter(void) {
    rig.engine = open_model("monitored/counter.meta");
    rig.training.logdir = "run";
}

static stw_status *count_call(void *calls, stw_session *session) {
    (void)session;
    ++*(int *)calls;
    return NULL;
}

TEST(a_second_session_resumes_and_does_not_initialise) {
    static int init_calls;
    use_counter();
    rig.scaffold.init_fn = count_call;
    rig.scaffold.user = &init_calls;
    rig_open_training();
    rig_inc(2);
    assert_ok(rig_finish(NULL));
    rig_open_training();
    assert_true(rig_fetch("global_step") == 2);
    assert_int_equal(init_calls, 1);
}

/* The graph comes once, not twice, and no writer is left to clear. */
TEST(the_events_of_a_run_are_all_there_at_the_close) {
    use_counter();
    assert_ok(stw_engine_add_to_collection(rig.engine, STW_SUMMARIES, "one_summary"));
    rig.training.save_steps = rig.training.summary_steps = rig.training.step_rate_steps = 2;
    rig_open_training();
    rig_inc(3);
    assert_ok(stw_session_close(rig.session));
    assert_string_equal(event_tags_in("run"),
                        "version graph meta_graph CHECKPOINT@0 START@1 one@1 CHECKPOINT@2 "
                        "global_step/sec@3 one@3 CHECKPOINT@3");
}

TEST(a_summary_waits_for_a_run_that_feeds_it) {
    use_counter();
    assert_ok(stw_engine_add_to_collection(rig.engine, STW_SUMMARIES, "fed_summary"));
    rig_open_training();
    assert_string_equal(rig_inc(2), "1 2");
    rig_fetch_with("inc", 7);
    assert_ok(rig_finish(NULL));
    assert_contains(events_in("run"), "START@1 fed=7@3 CHECKPOINT@3");
    assert_int_equal(logged("left out of runs that lack its feeds"), 1);
}

TEST(a_worker_waits_for_as_long_as_it_says) {
    use_counter();
    rig.training.is_chief = false;
    rig.training.max_wait_secs = 20;
    test_clock_start();
    assert_error(stw_training_session_create(rig.engine, &rig.training, &rig.session),
                 STW_DEADLINE_EXCEEDED, "not ready after waiting 20 s");
    assert_float_equal(stw_now(), 20, 0.01);
}

RUN_TESTS(RIG_CASE(a_second_session_resumes_and_does_not_initialise),
          RIG_CASE(the_events_of_a_run_are_all_there_at_the_close),
          RIG_CASE(a_summary_waits_for_a_run_that_feeds_it),
          RIG_CASE(a_worker_waits_for_as_long_as_it_says))
