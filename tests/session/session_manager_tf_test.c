/* The session manager, and the scaffold that it works from. */
#include <steward/session_manager.h>

#include "base/clock.h"
#include "base/fs.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

/* A global v, which starts at 2, and a local w, which starts at 1. */
typedef struct {
    stw_engine *engine;
    stw_scaffold scaffold; /* only a saver at first */
    stw_session_manager manager;
    stw_session *session;
} task;

static void set_up(task *self) {
    *self = (task){open_model("supervision/global_and_local.meta"), STW_SCAFFOLD_INIT,
                   STW_SESSION_MANAGER_INIT, NULL};
    assert_ok(stw_engine_add_saver(self->engine, NULL, &self->scaffold.saver));
    self->manager.scaffold = &self->scaffold;
    self->manager.checkpoint_dir = "run";
}

static void close_session(task *self) {
    assert_ok(stw_session_finish(self->session, NULL));
    self->session = NULL;
}

static void tear_down(task *self) {
    close_session(self);
    stw_engine_destroy(self->engine);
}

static void save_v_as_1(task *self) {
    stw_session *session;
    assert_ok(stw_fs_make_directories("run"));
    assert_ok(stw_session_create(self->engine, NULL, &session));
    assert_ok(stw_session_run_op(session, "set_v"));
    assert_ok(stw_saver_save(self->scaffold.saver, session, "run/model", -1, NULL, NULL));
    assert_ok(stw_session_finish(session, NULL));
}

static stw_status *prepare(task *self) {
    close_session(self);
    return stw_session_manager_prepare(&self->manager, self->engine, &self->session);
}

static bool recover(task *self) {
    bool is_ready;
    close_session(self);
    assert_ok(stw_session_manager_recover(&self->manager, self->engine, &self->session, &is_ready));
    return is_ready;
}

static stw_status *wait_for_chief(task *self, double poll_secs, double limit_secs) {
    close_session(self);
    self->manager.recovery_wait_secs = poll_secs;
    self->manager.max_wait_secs = limit_secs;
    test_clock_start();
    return stw_session_manager_wait(&self->manager, self->engine, &self->session);
}

/* ---- Preparing ---- */

TEST(a_session_needs_a_checkpoint_or_an_initialiser) {
    task self;
    set_up(&self);
    assert_error(prepare(&self), STW_FAILED_PRECONDITION, "no init_op or init_fn");
    assert_null(self.session);
    save_v_as_1(&self);
    assert_ok(prepare(&self));
    assert_true(fetch_number(self.session, "v") == 1);
    tear_down(&self);
}

static stw_status *note_v(void *out, stw_session *session) {
    *(double *)out += fetch_number(session, "v");
    return NULL;
}

TEST(the_init_fn_follows_the_init_op_and_a_restore_skips_both) {
    task self;
    set_up(&self);
    double noted = 0;
    self.scaffold.init_op = "v/Assign";
    self.scaffold.init_fn = note_v;
    self.scaffold.user = &noted;
    assert_ok(prepare(&self));
    save_v_as_1(&self);
    assert_ok(prepare(&self));
    assert_true(noted == 2);
    assert_true(fetch_number(self.session, "v") == 1);
    tear_down(&self);
}

TEST(the_local_init_op_gets_its_feeds) {
    stw_tensor *seven = new_scalar(7);
    stw_run *feeds = stw_run_create();
    stw_run_feed(feeds, "start", seven);
    task self;
    set_up(&self);
    self.scaffold.local_init_op = "fed/Assign";
    self.scaffold.local_init_feeds = feeds;
    assert_ok(prepare(&self));
    assert_true(fetch_number(self.session, "fed") == 7);
    tear_down(&self);
    stw_run_destroy(feeds);
    stw_tensor_destroy(seven);
}

TEST(a_ready_op_speaks_through_names_or_by_failing) {
    task self;
    set_up(&self);
    self.scaffold.local_init_op = "w/Assign";
    self.scaffold.ready_op = "an_int32";
    assert_ok(prepare(&self));
    self.scaffold.ready_op = "set_v"; /* which gives nothing */
    assert_ok(prepare(&self));
    self.scaffold.ready_op = "missing";
    assert_error(prepare(&self), STW_FAILED_PRECONDITION,
                 "did not make model ready. Variables not initialized: v");
    self.scaffold.ready_op = "read_v";
    assert_error(prepare(&self), STW_FAILED_PRECONDITION, "did not make model ready");
    self.scaffold.ready_op = "start";
    assert_error(prepare(&self), STW_INVALID_ARGUMENT, "start");
    tear_down(&self);
}

TEST(options_that_contradict_each_other_are_refused) {
    task self;
    set_up(&self);
    save_v_as_1(&self);
    self.manager.checkpoint_path = "run/model";
    assert_error(prepare(&self), STW_INVALID_ARGUMENT, "Can not provide both");
    self.manager.checkpoint_dir = NULL;
    assert_ok(prepare(&self));
    assert_true(fetch_number(self.session, "v") == 1);

    self.scaffold.ready_for_local_init_op = "missing";
    assert_error(prepare(&self), STW_INVALID_ARGUMENT, "must also pass a local_init_op");
    tear_down(&self);
}

static void save_at_the_second_pause(void *self) {
    if (test_clock_sleeps() == 2) save_v_as_1(self);
}

TEST(a_chief_can_wait_a_while_for_a_checkpoint) {
    task self;
    set_up(&self);
    self.scaffold.init_op = "v/Assign";
    self.manager.wait_for_checkpoint = true;
    self.manager.max_wait_secs = 5;
    test_clock_start();
    assert_ok(prepare(&self));
    assert_float_equal(stw_now(), 5, 0.01);
    assert_true(fetch_number(self.session, "v") == 2);

    test_clock_start();
    test_clock_on_sleep(save_at_the_second_pause, &self);
    assert_ok(prepare(&self));
    assert_true(fetch_number(self.session, "v") == 1);
    tear_down(&self);
}

/* ---- Recovering and waiting ---- */

TEST(a_recovery_says_whether_it_restored) {
    task self;
    set_up(&self);
    assert_false(recover(&self));
    save_v_as_1(&self);
    assert_true(recover(&self));
    assert_true(fetch_number(self.session, "v") == 1);
    tear_down(&self);
}

TEST(a_recovery_initialises_the_locals_even_with_no_checkpoint) {
    task self;
    set_up(&self);
    self.scaffold.local_init_op = "w/Assign";
    assert_false(recover(&self));
    assert_true(fetch_number(self.session, "w") == 1);
    assert_string_equal(fetch_text(self.session, "missing"), "v");
    tear_down(&self);
}

TEST(a_gate_that_waits_for_the_locals_themselves_never_opens) {
    task self;
    set_up(&self);
    save_v_as_1(&self);
    self.scaffold.local_init_op = "w/Assign";
    self.scaffold.ready_op = self.scaffold.ready_for_local_init_op = "missing";
    assert_false(recover(&self));
    assert_string_equal(fetch_text(self.session, "missing"), "w");
    assert_error(prepare(&self), STW_FAILED_PRECONDITION,
                 "ready for local_init. Variables not initialized: w");
    assert_error(wait_for_chief(&self, 1, 3), STW_DEADLINE_EXCEEDED, "not initialized: v, w");
    tear_down(&self);
}

static void assert_waits_in_vain(double poll_secs, double limit_secs) {
    task self;
    set_up(&self);
    save_v_as_1(&self); /* a worker neither restores nor initialises */
    self.scaffold.init_op = "v/Assign";
    self.scaffold.local_init_op = "w/Assign";
    self.scaffold.ready_op = "missing";
    assert_error(wait_for_chief(&self, poll_secs, limit_secs), STW_DEADLINE_EXCEEDED,
                 text("Session was not ready after waiting %g s", limit_secs));
    assert_float_equal(stw_now(), limit_secs, 0.01);
    assert_null(self.session);
    tear_down(&self);
}

/* TensorFlow gives up a poll early, at 2 s. Steward uses all of the time. */
TEST(a_wait_ends_at_its_limit) {
    assert_waits_in_vain(1, 3);
}

TEST(a_limit_below_the_poll_is_waited_in_full) {
    assert_waits_in_vain(30, 20);
}

/* ---- Scaffolds ---- */

TEST(scaffolds_of_one_graph_share_their_pieces) {
    stw_engine *engine = open_model("supervision/global_and_local.meta");
    stw_scaffold a = STW_SCAFFOLD_INIT, b = STW_SCAFFOLD_INIT;
    assert_ok(stw_scaffold_finalize(&a, engine));
    assert_ok(stw_scaffold_finalize(&b, engine));
    assert_ok(stw_scaffold_finalize(&b, engine));
    assert_string_equal(a.init_op, b.init_op);
    assert_string_equal(a.ready_op, b.ready_op);
    assert_string_equal(a.ready_for_local_init_op, b.ready_for_local_init_op);
    assert_string_equal(a.local_init_op, b.local_init_op);
    assert_string_equal(a.init_op, stw_engine_collection(engine, STW_INIT_OP, 0));
    assert_null(a.summary_op);
    assert_non_null(a.saver);
    assert_ptr_equal(a.saver, b.saver);

    TF_Graph *graph;
    assert_error(stw_tensorflow_edit_graph(engine, &graph), STW_FAILED_PRECONDITION,
                 "Graph is finalized");
    stw_engine_destroy(engine);
}

TEST(a_scaffold_picks_no_saver_out_of_two_and_needs_no_variables) {
    stw_engine *engine = open_model("supervision/pair.meta");
    stw_scaffold scaffold = STW_SCAFFOLD_INIT;
    stw_saver *second;
    assert_ok(stw_engine_add_saver(engine, NULL, NULL));
    assert_ok(stw_engine_add_saver(engine, NULL, &second));
    assert_error(stw_scaffold_finalize(&scaffold, engine), STW_FAILED_PRECONDITION,
                 "More than one item");
    scaffold.saver = second;
    assert_ok(stw_scaffold_finalize(&scaffold, engine));
    stw_engine_destroy(engine);

    engine = open_model("supervision/constant.meta");
    scaffold = (stw_scaffold)STW_SCAFFOLD_INIT;
    assert_ok(stw_scaffold_finalize(&scaffold, engine));
    assert_true(stw_engine_is_finalized(engine));
    stw_engine_destroy(engine);
}

TEST(a_scaffold_takes_a_piece_from_its_collection_unless_there_are_two) {
    stw_engine *engine = open_model("supervision/pair.meta");
    stw_scaffold scaffold = STW_SCAFFOLD_INIT;
    assert_ok(stw_engine_add_to_collection(engine, STW_LOCAL_INIT_OP, "train"));
    assert_ok(stw_engine_add_to_collection(engine, STW_INIT_OP, "v/Assign"));
    assert_ok(stw_engine_add_to_collection(engine, STW_INIT_OP, "w/Assign"));
    assert_error(stw_scaffold_finalize(&scaffold, engine), STW_FAILED_PRECONDITION,
                 "More than one item in the collection 'init_op'");
    scaffold.init_op = STW_NONE;
    assert_ok(stw_scaffold_finalize(&scaffold, engine));
    assert_string_equal(scaffold.init_op, STW_NONE);
    assert_string_equal(scaffold.local_init_op, "train");
    stw_engine_destroy(engine);
}

RUN_TESTS(CASE(a_session_needs_a_checkpoint_or_an_initialiser),
          CASE(the_init_fn_follows_the_init_op_and_a_restore_skips_both),
          CASE(the_local_init_op_gets_its_feeds),
          CASE(a_ready_op_speaks_through_names_or_by_failing),
          CASE(options_that_contradict_each_other_are_refused),
          CASE(a_chief_can_wait_a_while_for_a_checkpoint),
          CASE(a_recovery_says_whether_it_restored),
          CASE(a_recovery_initialises_the_locals_even_with_no_checkpoint),
          CASE(a_gate_that_waits_for_the_locals_themselves_never_opens),
          CASE(a_wait_ends_at_its_limit), CASE(a_limit_below_the_poll_is_waited_in_full),
          CASE(scaffolds_of_one_graph_share_their_pieces),
          CASE(a_scaffold_picks_no_saver_out_of_two_and_needs_no_variables),
          CASE(a_scaffold_takes_a_piece_from_its_collection_unless_there_are_two))
