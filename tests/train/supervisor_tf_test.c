/* Preparing, managing and stopping. */
#include "supervised.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

#include "base/clock.h"

static void set_up_on(supervised *self, const char *graph) {
    set_up(self, open_model(text("supervision/%s.meta", graph)));
}

/* ---- Managed sessions ---- */

typedef struct {
    const char *op;
    int limit;       /* of iterations */
    stw_code ending; /* what the last of them returns */
    int runs;
} loop;

static stw_status *iterate(void *user, stw_session *session) {
    loop *self = user;
    while (self->runs < self->limit && !stw_session_should_stop(session)) {
        STW_TRY(stw_session_run_op(session, self->op));
        self->runs++;
    }
    return stw_status_create(self->ending, text("failing at %d", self->runs));
}

static stw_status *manage(const char *graph, loop *body) {
    supervised self;
    set_up_on(&self, graph);
    stw_status *status = stw_supervisor_manage(supervisor_of(&self), iterate, body);
    assert_true(stw_supervisor_should_stop(self.supervisor));
    assert_int_equal(stw_coordinator_thread_count(self.coordinator), 0);
    assert_int_equal(logged("still running"), 0);
    tear_down(&self);
    return status;
}

TEST(prepare_run_close_and_stop) {
    supervised self;
    set_up_on(&self, "constant");
    prepare(&self);
    for (int i = 0; i < 10; i++) assert_true(fetch_number(self.session, "one") == 1);
    assert_ok(stw_session_close(self.session));
    assert_ok(stop(&self));
    tear_down(&self);
}

TEST(a_managed_session_stops_after_its_body) {
    loop body = {"one", .limit = 10};
    assert_ok(manage("constant", &body));
    assert_int_equal(body.runs, 10);
}

TEST(the_body_s_error_is_returned) {
    loop body = {"one", .limit = 1, .ending = STW_INTERNAL};
    assert_error(manage("constant", &body), STW_INTERNAL, "failing at 1");
    assert_int_equal(body.runs, 1);
}

TEST(out_of_range_is_a_clean_end) {
    loop body = {"one", .limit = 3, .ending = STW_OUT_OF_RANGE};
    assert_ok(manage("constant", &body));
    assert_int_equal(body.runs, 3);
}

static stw_status *manage_csv(const char *graph, loop *body) {
    write_text("data.csv", "1,2,3\n4,5,6\n7,8,9\n");
    return manage(graph, body);
}

TEST(the_input_of_one_queue_ends_cleanly) {
    loop body = {"row", .limit = 100};
    assert_ok(manage_csv("one_queue", &body));
    assert_int_equal(body.runs, 9);
}

TEST(the_input_of_two_queues_ends_cleanly) {
    loop body = {"row", .limit = 100};
    assert_ok(manage_csv("two_queues", &body));
    assert_int_equal(body.runs, 9);
}

TEST(an_error_frees_the_threads_of_two_queues) {
    loop body = {"row", .limit = 3, .ending = STW_INTERNAL};
    assert_error(manage_csv("two_queues", &body), STW_INTERNAL, "failing at 3");
}

TEST(a_queue_runner_s_error_ends_a_body_that_waits_for_it) {
    loop body = {"row", .limit = 100};
    assert_error(manage("two_queues", &body), STW_NOT_FOUND, "data.csv");
    assert_int_equal(body.runs, 0);
}

static stw_status *stop_and_fail(void *user, stw_session *session) {
    (void)session;
    STW_TRY(stw_coordinator_request_stop(((supervised *)user)->coordinator, NULL));
    return stw_status_create(STW_CANCELLED, "after the stop");
}

TEST(a_body_that_stops_and_then_fails_is_a_failure) {
    supervised self;
    set_up_on(&self, "constant");
    assert_error(stw_supervisor_manage(supervisor_of(&self), stop_and_fail, &self), STW_CANCELLED,
                 "after the stop");
    tear_down(&self);
}

/* ---- Options ---- */

TEST(the_config_reaches_the_session) {
    supervised self;
    set_up_on(&self, "second_cpu");
    self.config.cpu_devices = 2;
    prepare(&self);
    for (int i = 0; i < 10; i++) assert_true(fetch_number(self.session, "two") == 2);
    tear_down(&self);

    loop with_one_cpu = {"two", .limit = 1};
    assert_error(manage("second_cpu", &with_one_cpu), STW_INVALID_ARGUMENT, "CPU:1");
}

TEST(no_logdir_means_no_files) {
    supervised self;
    set_up_on(&self, "vector");
    self.options.logdir = "";
    assert_ok(stw_session_close(prepare(&self)));
    assert_ok(stop(&self));
    assert_int_equal(logged("has no logdir"), 1);
    assert_string_equal(files_in("."), "");
    tear_down(&self);
}

TEST(a_manager_may_be_given_or_left_out) {
    const stw_session_manager own = STW_SESSION_MANAGER_INIT;
    const stw_session_manager *const managers[] = {&own, NULL};
    for (size_t i = 0; i < 2; i++) {
        supervised self;
        set_up_on(&self, "vector");
        self.options.logdir = "";
        self.options.manager = managers[i];
        assert_string_equal(fetch_text(prepare(&self), "v"), "1, 2, 3");
        tear_down(&self);
    }
}

TEST(bad_times_are_refused) {
    supervised self;
    set_up_on(&self, "vector");
    self.options.save_secs = -2;
    assert_error(stw_supervisor_create(self.engine, &self.options, &self.supervisor),
                 STW_INVALID_ARGUMENT, "0 or more");
    tear_down(&self);
}

/* ---- Initialising ---- */

static void assert_reads(supervised *self, const char *name, const char *value) {
    assert_string_equal(fetch_text(prepare(self), name), value);
    tear_down(self);
}

static void assert_unprepared(supervised *self, const char *message) {
    assert_error(stw_supervisor_prepare(supervisor_of(self), &self->session),
                 STW_FAILED_PRECONDITION, message);
    assert_null(self->session);
    tear_down(self);
}

TEST(the_default_init_op_runs) {
    supervised self;
    set_up_on(&self, "vector");
    assert_reads(&self, "v", "1, 2, 3");
}

static stw_status *run_named_op(void *user, stw_session *session) {
    return stw_session_run_op(session, user);
}

TEST(an_init_fn_can_stand_in_for_the_op) {
    supervised self;
    set_up_on(&self, "vector");
    self.scaffold.init_op = STW_NONE;
    self.scaffold.init_fn = run_named_op;
    self.scaffold.user = "v/Assign";
    assert_reads(&self, "v", "1, 2, 3");
}

TEST(the_init_op_gets_its_feeds) {
    stw_tensor *start = new_tensor(STW_FLOAT32, 1, (int64_t[]){3}, (float[]){1, 2, 3});
    stw_run *feeds = stw_run_create();
    stw_run_feed(feeds, "start", start);
    supervised self;
    set_up_on(&self, "fed");
    self.scaffold.init_feeds = feeds;
    assert_reads(&self, "v", "1, 2, 3");
    stw_run_destroy(feeds);
    stw_tensor_destroy(start);
}

TEST(local_init_covers_local_variables_and_tables) {
    supervised self;
    set_up_on(&self, "local_and_table");
    self.scaffold.init_op = STW_NONE;
    assert_string_equal(fetch_text(prepare(&self), "v"), "1, 2, 3");
    assert_string_equal(fetch_text(self.session, "w"), "4, 5, 6");
    assert_ok(stop(&self));
    assert_false(file_exists("run/checkpoint")); /* there are no globals */
    tear_down(&self);
}

TEST(a_worker_initialises_its_local_variables) {
    supervised self;
    set_up_on(&self, "placed_local");
    self.options.is_chief = false;
    assert_reads(&self, "v", "1, 2, 3");
    assert_false(file_exists("run"));
}

TEST(an_init_op_that_misses_a_variable_fails) {
    supervised self;
    set_up_on(&self, "pair");
    self.scaffold.init_op = "v/Assign";
    assert_unprepared(&self, "Variables not initialized: w");
}

TEST(a_local_init_op_that_misses_a_variable_fails) {
    supervised self;
    set_up_on(&self, "local_pair");
    self.scaffold.local_init_op = "v/Assign";
    assert_unprepared(&self, "Variables not initialized: w");
}

static stw_status *create_worker(const char *graph) {
    supervised self;
    set_up_on(&self, graph);
    self.options.is_chief = false;
    stw_status *status = stw_supervisor_create(self.engine, &self.options, &self.supervisor);
    tear_down(&self);
    return status;
}

TEST(a_worker_s_variables_need_a_device) {
    assert_error(create_worker("reference"), STW_INVALID_ARGUMENT, "must have their device set");
    assert_ok(create_worker("on_ps"));
}

TEST(so_do_its_resource_variables) {
    assert_error(create_worker("vector"), STW_INVALID_ARGUMENT, "device set, and 'v' has none");
}

TEST(the_global_step_is_found_by_name_if_it_is_an_integer) {
    supervised self;
    set_up_on(&self, "step_287");
    self.options.logdir = NULL;
    assert_int_equal(step_of(prepare(&self)), 287);
    tear_down(&self);

    set_up_on(&self, "float_step");
    assert_int_equal(step_of(prepare(&self)), -1);
    tear_down(&self);
}

TEST(a_run_resumes_from_its_own_meta_graph) {
    supervised self;
    set_up_on(&self, "pair");
    run_times(prepare(&self), "train", 1);
    tear_down(&self);

    stw_engine *engine;
    assert_ok(stw_tensorflow_open("run/model.ckpt.meta", NULL, &engine));
    set_up(&self, engine);
    assert_true(fetch_number(prepare(&self), "v") == 11);
    assert_true(fetch_number(self.session, "w:0") == 21);
    run_times(self.session, "train", 1);
    assert_ok(stw_saver_save(stw_supervisor_scaffold(self.supervisor)->saver, self.session,
                             "run/again", -1, NULL, NULL));
    assert_true(saved_number("run/again", "v") == 12);
    tear_down(&self);
}

TEST(the_first_entry_of_a_collection_wins_and_the_graph_is_closed) {
    supervised self;
    set_up_on(&self, "pair");
    assert_ok(stw_engine_add_to_collection(self.engine, STW_INIT_OP, "v/Assign"));
    assert_ok(stw_engine_add_to_collection(self.engine, STW_INIT_OP, "w/Assign"));
    const stw_scaffold *scaffold = stw_supervisor_scaffold(supervisor_of(&self));
    assert_string_equal(scaffold->init_op, "v/Assign");
    assert_null(scaffold->ready_for_local_init_op);
    assert_true(stw_engine_is_finalized(self.engine));
    tear_down(&self);
}

/* ---- Stopping and preparing again ---- */

TEST(a_graph_with_no_queue_runners_starts_no_threads) {
    supervised self;
    set_up_on(&self, "constant");
    size_t count = 1;
    prepare(&self);
    assert_ok(stw_queue_runners_start(self.session, self.coordinator, &count));
    assert_int_equal(count, 0);
    tear_down(&self);
}

static void prepare_twice(bool is_chief) {
    supervised self;
    set_up_on(&self, "constant");
    self.options.is_chief = is_chief;
    for (int round = 0; round < 2; round++) {
        prepare(&self);
        assert_false(stw_supervisor_should_stop(self.supervisor));
        assert_ok(stop(&self));
        assert_true(stw_supervisor_should_stop(self.supervisor));
    }
    tear_down(&self);
}

TEST(a_chief_prepares_again_after_a_stop) {
    prepare_twice(true);
}

TEST(a_worker_prepares_again_after_a_stop) {
    prepare_twice(false);
}

/* ---- The basic train loop ---- */

typedef struct {
    supervised run;
    int calls;
    int last_call;  /* which returns `last`, or else requests a stop */
    stw_code usual; /* what the calls before it return */
    stw_code last;
} trainer;

static stw_status *train_once(void *user, stw_session *session, int64_t step) {
    trainer *self = user;
    assert_int_equal(step, self->usual ? 0 : self->calls);
    STW_TRY(stw_session_run_op(session, "train"));
    if (++self->calls < self->last_call) return stw_status_create(self->usual, "Failed");
    if (self->last) return stw_status_create(self->last, "Failed Again");
    return stw_coordinator_request_stop(self->run.coordinator, NULL);
}

static stw_status *train(trainer *self) {
    test_clock_start();
    set_up_on(&self->run, "halves");
    self->run.options.stop_grace_secs = STW_FOREVER;
    stw_status *status = stw_basic_train_loop(supervisor_of(&self->run), train_once, self);
    tear_down(&self->run);
    return status;
}

TEST(the_loop_runs_until_the_stop) {
    trainer self = {.last_call = 3};
    assert_ok(train(&self));
    assert_int_equal(self.calls, 3);
    assert_string_equal(saved_steps(), "0, 3");
}

TEST(an_error_ends_the_loop) {
    static const stw_code codes[] = {STW_INTERNAL, STW_UNAVAILABLE};
    for (size_t i = 0; i < STW_COUNT(codes); i++) {
        trainer self = {.last_call = 3, .last = codes[i]};
        assert_error(train(&self), codes[i], "Failed");
        assert_int_equal(self.calls, 3);
        assert_string_equal(saved_steps(), "0");
    }
}

TEST(the_loop_starts_again_after_aborted) {
    trainer self = {.last_call = 5, .usual = STW_ABORTED, .last = STW_INTERNAL};
    assert_error(train(&self), STW_INTERNAL, "Failed Again");
    assert_int_equal(self.calls, 5);
}

TEST(the_loop_backs_off_and_gives_up) {
    trainer self = {.last_call = 1000, .usual = STW_ABORTED};
    assert_error(train(&self), STW_ABORTED, "10 recovery attempts that got no further: Failed");
    assert_int_equal(self.calls, 11);
    assert_float_equal(stw_now(), 0.1 * 511, 0.01); /* nine pauses that double */
}

RUN_TESTS(CASE(prepare_run_close_and_stop), CASE(a_managed_session_stops_after_its_body),
          CASE(the_body_s_error_is_returned), CASE(out_of_range_is_a_clean_end),
          CASE(the_input_of_one_queue_ends_cleanly), CASE(the_input_of_two_queues_ends_cleanly),
          CASE(an_error_frees_the_threads_of_two_queues),
          CASE(a_queue_runner_s_error_ends_a_body_that_waits_for_it),
          CASE(a_body_that_stops_and_then_fails_is_a_failure), CASE(the_config_reaches_the_session),
          CASE(no_logdir_means_no_files), CASE(a_manager_may_be_given_or_left_out),
          CASE(bad_times_are_refused), CASE(the_default_init_op_runs),
          CASE(an_init_fn_can_stand_in_for_the_op), CASE(the_init_op_gets_its_feeds),
          CASE(local_init_covers_local_variables_and_tables),
          CASE(a_worker_initialises_its_local_variables),
          CASE(an_init_op_that_misses_a_variable_fails),
          CASE(a_local_init_op_that_misses_a_variable_fails),
          CASE(a_worker_s_variables_need_a_device), CASE(so_do_its_resource_variables),
          CASE(the_global_step_is_found_by_name_if_it_is_an_integer),
          CASE(a_run_resumes_from_its_own_meta_graph),
          CASE(the_first_entry_of_a_collection_wins_and_the_graph_is_closed),
          CASE(a_graph_with_no_queue_runners_starts_no_threads),
          CASE(a_chief_prepares_again_after_a_stop), CASE(a_worker_prepares_again_after_a_stop),
          CASE(the_loop_runs_until_the_stop), CASE(an_error_ends_the_loop),
          CASE(the_loop_starts_again_after_aborted), CASE(the_loop_backs_off_and_gives_up))
