/* The stock hooks with what only TensorFlow gives: its names, graphs, summary ops and traces. */
#include <jansson.h>

#include "support/events.h"
#include "support/rig.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

#define HEADER "version graph meta_graph START@1"
#define EVERY(steps)                                                                               \
    (&(stw_event_options){sizeof(stw_event_options), (steps), STW_DEFAULT, .directory = "run"})

/* Trains for steps of half a second each, and returns the events. */
static const char *train(const char *model, int steps) {
    rig.engine = open_model(text("monitored/%s.meta", model));
    test_clock_start();
    rig_open();
    for (int i = 0; i < steps; i++, test_clock_advance(0.5)) rig_inc(1);
    assert_ok(rig_finish(NULL));
    return events_in("run");
}

TEST(the_graph_is_saved) {
    rig_save_every(1);
    train("counter", 1);
    assert_string_equal(rig_saved_steps(), "0 1");
    assert_true(file_exists("run/graph.pb"));
    assert_true(file_exists("run/model.ckpt-0.meta"));
    assert_true(file_exists("run/model.ckpt-1.meta"));
}

TEST(the_rate_is_named_after_the_step) {
    assert_ok(stw_step_counter_hook(EVERY(1), rig_hook()));
    assert_string_equal(train("renamed_step", 2), HEADER " bar/foo/sec=2@2");
}

TEST(summaries_by_steps) {
    assert_ok(stw_summary_hook(EVERY(8), (const char *[]){"count_summary"}, 1, rig_hook()));
    assert_string_equal(train("counter", 30), HEADER " count=1@1 count=2@9 count=3@17 count=4@25");
}

TEST(the_profiler_writes_timelines) {
    assert_ok(stw_profiler_hook(EVERY(2), true, false, rig_hook()));
    assert_string_equal(train("counter", 5), HEADER " run_metadata:step_2@2 run_metadata:step_4@4");
    for (int step = 0; step <= 5; step++)
        assert_int_equal(file_exists(text("run/timeline-%d.json", step)), step == 2 || step == 4);
    json_t *trace = json_load_file("run/timeline-2.json", 0, NULL);
    assert_true(json_array_size(json_object_get(trace, "traceEvents")) > 0);
    json_decref(trace);
    assert_contains(read_text("run/timeline-2.json"), "AssignAddVariableOp");
}

TEST(an_ambiguous_name_is_refused_before_the_first_run) {
    stw_logging_options options = STW_LOGGING_OPTIONS_INIT;
    options.tensors = (const char *[]){"halves"};
    options.tensor_count = 1;
    options.every_runs = 1;
    assert_ok(stw_logging_hook(&options, rig_hook()));
    rig.engine = open_model("monitored/counter.meta");
    assert_error(rig_try_open(), STW_INVALID_ARGUMENT, "ambiguous");
}

RUN_TESTS(RIG_CASE(the_graph_is_saved), RIG_CASE(the_rate_is_named_after_the_step),
          RIG_CASE(summaries_by_steps), RIG_CASE(the_profiler_writes_timelines),
          RIG_CASE(an_ambiguous_name_is_refused_before_the_first_run))
