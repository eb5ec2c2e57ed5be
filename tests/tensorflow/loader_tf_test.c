/* Restores that Steward reads itself, and those that it leaves to the model's op. */
#include <stdatomic.h>
#include <stdio.h>

#include <steward/steward.h>

#include "base/fs.h"
#include "format/bundle.h"
#include "support/tensorflow/models.h"

enum { VARIABLE_SIZE = 1 << 20 };

static atomic_size_t bytes_read; /* by Steward: TensorFlow makes its own calls */

static ssize_t counting_pread(int fd, void *data, size_t size, off_t offset) {
    bytes_read += size;
    return stw_system_fs.pread(fd, data, size, offset);
}

typedef struct {
    stw_session *session;
    stw_saver *saver;
} rig;

static rig set_up(const char *model) {
    rig r = {.session = open_session(open_model(text("snapshots/%s", model)))};
    assert_ok(stw_saver_create(stw_session_engine(r.session), NULL, &r.saver));
    return r;
}

static void tear_down(rig r) {
    stw_saver_destroy(r.saver);
    assert_ok(stw_session_finish(r.session, NULL));
}

static void train_and_save(rig r, int steps, const char *prefix) {
    for (int i = 0; i < steps; i++) assert_ok(stw_session_run_op(r.session, "train"));
    assert_ok(stw_saver_save(r.saver, r.session, prefix, -1, NULL, NULL));
}

/* Leaves the bundles "three" and "five", of as many steps. */
static rig train_five_steps(const char *model) {
    rig r = set_up(model);
    initialize(r.session);
    train_and_save(r, 3, "three");
    train_and_save(r, 2, "five");
    return r;
}

/* Tells whether Steward read the variables itself. */
static bool restore(rig r, const char *prefix) {
    static stw_fs counting;
    counting = stw_system_fs;
    counting.pread = counting_pread;
    stw_fs_replace(&counting);
    bytes_read = 0;
    assert_ok(stw_saver_restore(r.saver, r.session, prefix));
    stw_fs_replace(&stw_system_fs);
    return bytes_read >= VARIABLE_SIZE;
}

static void assert_same_bundles(const char *left, const char *right) {
    stw_bundle *a, *b;
    bool is_equal = false;
    assert_ok(stw_bundle_open(left, &a));
    assert_ok(stw_bundle_open(right, &b));
    assert_ok(stw_bundle_equal(a, b, &is_equal));
    assert_true(is_equal);
    stw_bundle_close(a);
    stw_bundle_close(b);
}

/* Into a new session, and back in the one that has gone on, with sparse updates too. */
static void check_resume(const char *model, bool by_steward) {
    rig rigs[] = {train_five_steps(model), set_up(model)};
    for (size_t i = 0; i < STW_COUNT(rigs); i++) {
        assert_int_equal(restore(rigs[i], "three"), by_steward);
        train_and_save(rigs[i], 2, text("resumed%zu", i));
        assert_same_bundles(text("resumed%zu", i), "five");
        tear_down(rigs[i]);
    }
}

TEST(steward_reads_resource_variables) {
    check_resume("resource.meta", true);
}

TEST(and_those_of_a_saver_that_it_built) {
    check_resume("resource_no_saver.meta", true);
}

TEST(and_those_of_a_restore_op_made_by_hand) {
    check_resume("own_restore.meta", true);
}

TEST(and_a_saved_model) {
    check_resume("module", true);
}

TEST(the_op_reads_reference_variables) {
    check_resume("reference.meta", false);
}

TEST(and_a_model_with_a_table) {
    check_resume("table", false);
}

TEST(and_a_partitioned_variable) {
    check_resume("partitioned.meta", false);
}

TEST(an_op_that_computes_a_value_is_run) {
    rig r = train_five_steps("doubling.meta");
    restore(r, "three");
    assert_int_equal(fetch_number(r.session, "dense"), 6);
    tear_down(r);
}

TEST(so_is_one_that_reads_another_file) {
    rig r = train_five_steps("elsewhere.meta");
    train_and_save(r, 2, "elsewhere");
    restore(r, "three");
    assert_int_equal(fetch_number(r.session, "dense"), 7);
    tear_down(r);
}

TEST(a_variable_that_was_saved_in_parts_is_joined) {
    tear_down(train_five_steps("partitioned.meta"));
    rig r = set_up("resource.meta");
    assert_true(restore(r, "three"));
    assert_string_equal(fetch_text(r.session, "parts"),
                        "1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1");
    tear_down(r);
}

typedef struct {
    stw_saver *saver;
    int64_t step_seen;
} rewinder;

static stw_status *rewind_to_three(void *user, stw_context *context, const stw_run *request) {
    (void)request;
    return stw_saver_restore(((rewinder *)user)->saver, stw_context_session(context), "three");
}

static stw_status *note_step(void *user, stw_context *context) {
    ((rewinder *)user)->step_seen = stw_context_step(context);
    return NULL;
}

TEST(hooks_see_the_step_that_a_restore_inside_a_step_brings) {
    tear_down(train_five_steps("resource.meta"));
    stw_engine *engine = open_model("snapshots/resource.meta");
    rewinder self = {0};
    assert_ok(stw_saver_create(engine, NULL, &self.saver));
    stw_hook *hook;
    stw_hook_vtable vtable = STW_HOOK_VTABLE_INIT;
    vtable.after_run = rewind_to_three;
    vtable.after_step = note_step;
    assert_ok(stw_hook_create(&vtable, &self, &hook));
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = "run";
    options.hooks = &hook;
    options.hook_count = 1;

    stw_session *session;
    assert_ok(stw_training_session_create(engine, &options, &session));
    assert_ok(stw_session_run_op(session, "train"));
    assert_int_equal(self.step_seen, 3);
    tear_down((rig){session, self.saver});
    stw_hook_destroy(hook);
    stw_engine_destroy(engine);
}

/* The weights come first in the file, and the object graph, which no variable takes, last. */
static void check_damage(long offset, int from, const char *key) {
    rig r = train_five_steps("module");
    FILE *file = fopen("three.data-00000-of-00001", "r+");
    assert_non_null(file);
    assert_int_equal(fseek(file, offset, from), 0);
    assert_int_equal(fputc(0xa5, file), 0xa5);
    assert_int_equal(fclose(file), 0);

    assert_error(stw_saver_restore(r.saver, r.session, "three"), STW_DATA_LOSS, key);
    train_and_save(r, 0, "after");
    assert_same_bundles("after", "five");
    tear_down(r);
}

TEST(a_damaged_variable_is_named_and_none_is_changed) {
    check_damage(VARIABLE_SIZE / 2, SEEK_SET, "state/1/");
}

TEST(so_is_an_entry_that_no_variable_takes) {
    check_damage(-1, SEEK_END, "_CHECKPOINTABLE_OBJECT_GRAPH");
}

RUN_TESTS(CASE(steward_reads_resource_variables), CASE(and_those_of_a_saver_that_it_built),
          CASE(and_those_of_a_restore_op_made_by_hand), CASE(and_a_saved_model),
          CASE(the_op_reads_reference_variables), CASE(and_a_model_with_a_table),
          CASE(and_a_partitioned_variable), CASE(an_op_that_computes_a_value_is_run),
          CASE(so_is_one_that_reads_another_file),
          CASE(a_variable_that_was_saved_in_parts_is_joined),
          CASE(hooks_see_the_step_that_a_restore_inside_a_step_brings),
          CASE(a_damaged_variable_is_named_and_none_is_changed),
          CASE(so_is_an_entry_that_no_variable_takes))
