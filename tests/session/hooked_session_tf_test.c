/* How hooks join a run, where it shows in TensorFlow's metadata or in the order of its ops. */
#include <string.h>

#include "support/rig.h"
#include "support/tensorflow/models.h"

static void open_counter(void) {
    rig.engine = open_model("monitored/counter.meta");
    rig_open();
}

static stw_run_options traced(stw_trace_level level, int64_t timeout_ms, bool with_graphs) {
    stw_run_options options = STW_RUN_OPTIONS_INIT;
    options.trace_level = level;
    options.timeout_ms = timeout_ms;
    options.output_partition_graphs = with_graphs;
    return options;
}

static void assert_options(stw_run_options seen, stw_run_options wanted) {
    assert_int_equal(seen.trace_level, wanted.trace_level);
    assert_int_equal(seen.timeout_ms, wanted.timeout_ms);
    assert_int_equal(seen.output_partition_graphs, wanted.output_partition_graphs);
}

/* Of a RunMetadata message, only the partition graphs name the op that hands a result back. */
static bool has_partition_graphs(const stw_run *run) {
    static const char op[] = "\x12\x07_Retval";
    size_t size;
    const void *metadata = stw_run_metadata(run, &size);
    return metadata && memmem(metadata, size, op, sizeof op - 1);
}

TEST(feeds_options_and_metadata_pass_through_the_wrappers) {
    const session_spy *spy = rig_spy();
    open_counter();
    const stw_run_options options = traced(STW_TRACE_SOFTWARE, 5000, true);
    stw_run_feed(rig.run, "x", rig_scalar(7));
    stw_run_fetch(rig.run, "echo");
    stw_run_set_options(rig.run, &options);
    assert_ok(stw_session_run(rig.session, rig.run));
    assert_true(stw_run_number(rig.run, "echo") == 7);
    assert_options(spy->options, options);
    assert_true(has_partition_graphs(rig.run));
}

TEST(the_hooks_options_are_merged) {
    const stw_run_options less = traced(STW_TRACE_HARDWARE, 30000, false);
    const stw_run_options more = traced(STW_TRACE_FULL, 60000, true);
    const probe *a = rig_probe((probe){.options = &less});
    const probe *b = rig_probe((probe){.options = &more});
    open_counter();
    rig_fetch("zero");
    assert_options(a->seen_options, more);
    assert_options(b->seen_options, more);
    assert_true(has_partition_graphs(rig.run));
}

TEST(a_hooks_options_do_not_stick_to_the_callers_run) {
    const stw_run_options own = traced(STW_TRACE_NONE, 5000, false);
    const stw_run_options more = traced(STW_TRACE_FULL, 60000, true);
    probe *hook = rig_probe((probe){.options = &more});
    const session_spy *spy = rig_spy();
    open_counter();
    stw_run_fetch(rig.run, "zero");
    stw_run_set_options(rig.run, &own);
    assert_ok(stw_session_run(rig.session, rig.run));
    assert_options(spy->options, more);

    hook->options = NULL;
    assert_ok(stw_session_run(rig.session, rig.run));
    assert_options(spy->options, own);
    assert_false(has_partition_graphs(rig.run));
}

TEST(the_step_is_read_after_the_runs_increment) {
    const session_spy *spy = rig_spy();
    open_counter();
    stw_run_feed(rig.run, "x", rig_scalar(1));
    stw_run_target(rig.run, "train");
    int runs = spy->runs;
    for (int step = 1; step <= 2000; step++) {
        assert_ok(stw_session_run(rig.session, rig.run));
        assert_int_equal(rig_step(), step);
    }
    assert_int_equal(spy->runs, runs + 2000);
}

RUN_TESTS(RIG_CASE(feeds_options_and_metadata_pass_through_the_wrappers),
          RIG_CASE(the_hooks_options_are_merged),
          RIG_CASE(a_hooks_options_do_not_stick_to_the_callers_run),
          RIG_CASE(the_step_is_read_after_the_runs_increment))
