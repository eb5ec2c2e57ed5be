#include <inttypes.h>

#include "base/clock.h"
#include "support/rig.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

static void open_with(stw_checkpoint_options options) {
    rig.engine = toy_counter();
    options.directory = "run";
    assert_ok(stw_checkpoint_hook(&options, rig_hook()));
    rig_open();
}

static stw_checkpoint_options every(int64_t steps, double secs) {
    stw_checkpoint_options options = STW_CHECKPOINT_OPTIONS_INIT;
    options.every_steps = steps;
    options.every_secs = secs;
    return options;
}

TEST(it_saves_by_steps_and_at_the_close) {
    open_with(every(2, STW_DEFAULT));
    rig_inc(5);
    assert_string_equal(rig_saved_steps(), "0 2 4");
    assert_ok(rig_finish(NULL));
    assert_string_equal(rig_saved_steps(), "0 2 4 5");
}

TEST(it_saves_by_seconds) {
    static const double times[] = {0.5, 2.5, 2.6, 10};
    test_clock_start();
    open_with(every(STW_DEFAULT, 2));
    for (size_t i = 0; i < STW_COUNT(times); i++) {
        test_clock_advance(times[i] - stw_now());
        rig_inc(1);
    }
    assert_ok(rig_finish(NULL));
    assert_string_equal(rig_saved_steps(), "0 2 4");
}

TEST(a_session_told_of_no_checkpoint_resumes_from_the_hooks_directory) {
    open_with(every(2, STW_DEFAULT));
    rig_inc(3);
    assert_ok(rig_finish(NULL));
    rig_open();
    assert_int_equal(rig_step(), 3);

    assert_ok(rig_finish(NULL));
    rig.manager.checkpoint_dir = STW_NONE;
    rig_open();
    assert_int_equal(rig_step(), 0);
}

/* ---- Listeners ---- */

static stw_status *begin(void *user) {
    (void)user;
    note("begin");
    return NULL;
}

static stw_status *note_call(const char *call, stw_session *session, int64_t step) {
    assert_true(toy_fetch(session, "global_step") == (double)step);
    bool is_saved = file_exists(text("run/model.ckpt-%" PRId64 ".index", step));
    note(text("%s@%" PRId64 "%s", call, step, is_saved ? "+file" : ""));
    return NULL;
}

static stw_status *before_save(void *user, stw_session *session, int64_t step) {
    (void)user;
    return note_call("before", session, step);
}

static stw_status *after_save(void *stop, stw_session *session, int64_t step, bool *out_stop) {
    *out_stop = *(bool *)stop;
    return note_call("after", session, step);
}

static stw_status *end(void *user, stw_session *session, int64_t step) {
    (void)user;
    return note_call("end", session, step);
}

static void open_with_listener(bool stop) {
    static bool asks_to_stop;
    asks_to_stop = stop;
    const stw_checkpoint_listener listener = {sizeof listener, begin, before_save,
                                              after_save,      end,   &asks_to_stop};
    stw_checkpoint_options options = every(1, STW_DEFAULT);
    options.listeners = (const stw_checkpoint_listener *[]){&listener};
    options.listener_count = 1;
    open_with(options);
}

TEST(a_listener_hears_of_each_save) {
    open_with_listener(false);
    rig_inc(2);
    assert_ok(rig_finish(NULL));
    assert_string_equal(take_notes(), "begin before@0 after@0+file before@1 after@1+file "
                                      "before@2 after@2+file end@2+file");
}

TEST(a_listener_may_stop_training_after_a_step) {
    open_with_listener(true);
    assert_false(stw_session_should_stop(rig.session));
    rig_inc(1);
    assert_true(stw_session_should_stop(rig.session));
}

/* ---- The graph ---- */

static void assert_graph_files(bool save_graph) {
    stw_checkpoint_options options = every(1, STW_DEFAULT);
    options.save_graph = save_graph;
    open_with(options);
    rig_inc(1);
    assert_string_equal(rig_saved_steps(), "0 1");
    /* Binary, not graph.pbtxt: TensorFlow's C API gives no text. */
    assert_int_equal(file_exists("run/graph.pb"), save_graph);
    assert_int_equal(file_exists("run/model.ckpt-0.meta"), save_graph);
    assert_int_equal(file_exists("run/model.ckpt-1.meta"), save_graph);
}

TEST(the_graph_is_saved) {
    assert_graph_files(true);
}

TEST(the_graph_may_be_left_out) {
    assert_graph_files(false);
}

RUN_TESTS(RIG_CASE(it_saves_by_steps_and_at_the_close), RIG_CASE(it_saves_by_seconds),
          RIG_CASE(a_session_told_of_no_checkpoint_resumes_from_the_hooks_directory),
          RIG_CASE(a_listener_hears_of_each_save),
          RIG_CASE(a_listener_may_stop_training_after_a_step), RIG_CASE(the_graph_is_saved),
          RIG_CASE(the_graph_may_be_left_out))
