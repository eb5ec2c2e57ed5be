/* The profiler's timeline, when it cannot be written. */
#include "base/fs.h"
#include "support/events.h"
#include "support/rig.h"
#include "support/toy_engine.h"

TEST(a_timeline_that_cannot_be_written_is_warned_of_once) {
    const stw_event_options options = {sizeof options, 2, STW_DEFAULT, .directory = "run"};
    assert_ok(stw_profiler_hook(&options, true, true, rig_hook()));
    rig.engine = toy_counter();
    rig_open();
    assert_ok(stw_fs_make_directory("run/timeline-2.json"));
    assert_ok(stw_fs_make_directory("run/timeline-4.json"));
    assert_string_equal(rig_inc(6), "1 2 3 4 5 6");
    assert_ok(rig_finish(NULL));
    assert_int_equal(logged("without the profiler's timeline"), 1);
    assert_true(file_exists("run/timeline-6.json"));
    assert_contains(events_in("run"), "run_metadata:step_2");
}

RUN_TESTS(RIG_CASE(a_timeline_that_cannot_be_written_is_warned_of_once))
