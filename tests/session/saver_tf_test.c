#include <stdlib.h>

#include <steward/steward.h>

#include "base/fs.h"
#include "base/path.h"
#include "checkpoint/catalog.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

typedef struct {
    stw_session *session;
    stw_saver *saver;
} model;

static const stw_saver_options defaults = STW_SAVER_OPTIONS_INIT;

static model open_empty(const char *graph, const stw_saver_options *options) {
    model self;
    stw_engine *engine = open_model(text("supervision/%s.meta", graph));
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.cpu_devices = 2;
    assert_ok(stw_saver_create(engine, options, &self.saver));
    assert_ok(stw_session_create(engine, &config, &self.session));
    stw_engine_destroy(engine);
    return self;
}

static model open_initialized(const char *graph, const stw_saver_options *options) {
    model self = open_empty(graph, options);
    const stw_variable *variable;
    for (size_t i = 0; (variable = stw_engine_variable(stw_session_engine(self.session), i)); i++)
        assert_ok(stw_session_run_op(self.session, text("%s/Assign", variable->info.name)));
    return self;
}

static model open_keeping(int keep) {
    stw_saver_options options = defaults;
    options.keep = keep;
    return open_initialized("pair", &options);
}

static void close_model(model self) {
    stw_saver_destroy(self.saver);
    assert_ok(stw_session_finish(self.session, NULL));
}

static const char *save(model self, const char *path, int64_t step) {
    char *prefix;
    assert_ok(stw_saver_save(self.saver, self.session, path, step, NULL, &prefix));
    const char *kept = text("%s", prefix);
    free(prefix);
    return kept;
}

static void save_new(const char *graph, const char *path) {
    model self = open_initialized(graph, NULL);
    save(self, path, -1);
    close_model(self);
}

static stw_status *restore(model self, const char *prefix) {
    return stw_saver_restore(self.saver, self.session, prefix);
}

static const char *listed_in(const char *state_file) {
    stw_names names = {0};
    char *joined;
    assert_ok(stw_state_file_read(".", state_file, &names));
    assert_ok(stw_names_join(&names, &joined));
    const char *kept = text("%s", joined);
    free(joined);
    stw_names_free(&names);
    return kept;
}

/* `names` are "s1" and so on, of which there are at most four. */
static void assert_on_disk(const char *names) {
    static const char *const suffixes[] = {"index", "meta", "data-00000-of-00001"};
    for (size_t i = 0; i < STW_COUNT(suffixes); i++) {
        const char *found = "";
        for (int n = 1; n <= 4; n++)
            if (file_exists(text("s%d.%s", n, suffixes[i])))
                found = text("%s%ss%d", found, *found ? ", " : "", n);
        assert_string_equal(found, names);
    }
}

static const char *latest_in(const char *directory) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(directory, &list));
    const stw_checkpoint_info *latest = stw_checkpoint_list_latest(list);
    const char *prefix = text("%s", latest ? latest->prefix : "");
    stw_checkpoint_list_destroy(list);
    return prefix;
}

/* ---- Saving and restoring ---- */

TEST(a_restore_initialises_the_variables) {
    save_new("pair", "p");
    stw_saver_options options = defaults;
    for (int i = 0; i < 2; i++, options.restore_sequentially = true) {
        model self = open_empty("pair", &options);
        assert_ok(restore(self, "p"));
        assert_true(fetch_number(self.session, "v") == 10);
        assert_true(fetch_number(self.session, "w") == 20);
        close_model(self);
    }
}

TEST(a_restore_names_what_is_missing) {
    save_new("two_by_three", "other");
    model self = open_empty("pair", NULL);
    assert_error(restore(self, "bogus"), STW_INVALID_ARGUMENT, "not a valid checkpoint");
    assert_error(restore(self, "other"), STW_NOT_FOUND, "it lacks 'v'");
    close_model(self);
}

static void restore_into_another_shape(const char *graph) {
    save_new("two_by_three", "p");
    model self = open_empty(graph, NULL);
    assert_error(restore(self, "p"), STW_INVALID_ARGUMENT,
                 "as float32[2,3], and the model as float32[3,2]");
    close_model(self);

    stw_saver_options options = defaults;
    options.reshape = true;
    self = open_empty(graph, &options);
    assert_ok(restore(self, "p"));
    stw_tensor *m;
    assert_ok(stw_session_fetch(self.session, "m", &m));
    assert_string_equal(tensor_text(m), "1, 2, 3, 4, 5, 6");
    assert_memory_equal(stw_tensor_dims(m), ((int64_t[]){3, 2}), 2 * sizeof(int64_t));
    stw_tensor_destroy(m);
    close_model(self);
}

TEST(another_shape_needs_reshape) {
    restore_into_another_shape("three_by_two_reference");
}

TEST(so_it_does_for_a_resource_variable) {
    restore_into_another_shape("three_by_two");
}

TEST(a_list_picks_variables_and_a_map_renames_them) {
    stw_saver_options options = defaults;
    options.variables = (const char *[]){"v"};
    options.keys = (const char *[]){"shared"};
    options.variable_count = 1;
    model self = open_initialized("pair", &options);
    save(self, "p", -1);
    close_model(self);

    stw_bundle *bundle;
    assert_ok(stw_bundle_open("p", &bundle));
    assert_non_null(stw_bundle_find(bundle, "shared"));
    assert_true(!stw_bundle_find(bundle, "v") && !stw_bundle_find(bundle, "w"));
    stw_bundle_close(bundle);

    options.variables = (const char *[]){"w"};
    self = open_empty("pair", &options);
    assert_ok(restore(self, "p"));
    assert_true(fetch_number(self.session, "w") == 10);
    assert_error(stw_session_fetch(self.session, "v", &(stw_tensor *){NULL}),
                 STW_FAILED_PRECONDITION, "");
    close_model(self);
}

TEST(a_sharded_saver_writes_a_file_for_each_device) {
    stw_saver_options options = defaults;
    options.sharded = true;
    options.keep = 1;
    model self = open_initialized("two_devices", &options);
    save(self, "p", 1);
    save(self, "p", 2);
    close_model(self);
    assert_contains(
        files_in("."),
        "checkpoint, p-2.data-00000-of-00002, p-2.data-00001-of-00002, p-2.index, p-2.meta");

    self = open_empty("two_devices", NULL);
    assert_ok(restore(self, "p-2"));
    assert_true(fetch_number(self.session, "on_0") == 10);
    assert_true(fetch_number(self.session, "on_1") == 11);
    close_model(self);
}

TEST(a_saver_with_no_variables_is_refused_or_does_nothing) {
    stw_engine *engine = open_model("supervision/constant.meta");
    stw_saver *saver;
    assert_error(stw_saver_create(engine, NULL, &saver), STW_INVALID_ARGUMENT,
                 "No variables to save");
    stw_engine_destroy(engine);

    stw_saver_options options = defaults;
    options.allow_empty = true;
    model self = open_empty("constant", &options);
    assert_ok(stw_saver_save(self.saver, self.session, "p", 1, NULL, NULL));
    assert_ok(restore(self, "p-1"));
    assert_string_equal(files_in("."), "");
    close_model(self);
}

/* ---- Names and files ---- */

TEST(the_step_joins_the_name) {
    stw_saver_options options = defaults;
    for (int i = 0; i < 2; i++, options.pad_step_number = true) {
        model self = open_initialized("pair", &options);
        assert_string_equal(save(self, "p", 5), i == 0 ? "p-5" : "p-00000005");
        close_model(self);
    }
    assert_true(file_exists("p-5.index") && file_exists("p-00000005.index"));
}

TEST(a_checkpoint_cannot_take_the_state_file_s_name) {
    model self = open_initialized("pair", NULL);
    assert_error(stw_saver_save(self.saver, self.session, "train/checkpoint", 1, NULL, NULL),
                 STW_INVALID_ARGUMENT, "Parent directory of");
    assert_ok(stw_fs_make_directory("train"));
    assert_error(stw_saver_save(self.saver, self.session, "train/checkpoint", -1, NULL, NULL),
                 STW_INVALID_ARGUMENT, "collides with");
    assert_string_equal(save(self, "train/checkpoint", 1), "train/checkpoint-1");
    close_model(self);
}

TEST(the_state_file_holds_relative_paths) {
    assert_ok(stw_fs_make_directory("train"));
    model self = open_initialized("pair", NULL);
    save(self, "train/m", 1);
    assert_contains(read_text("train/checkpoint"),
                    "model_checkpoint_path: \"m-1\"\nall_model_checkpoint_paths: \"m-1\"\n");
    assert_string_equal(latest_in("train"), "train/m-1");
    close_model(self);
}

/* Paths are always relative, so there is no save_relative_paths to set. */
TEST(a_directory_can_be_moved) {
    stw_path absolute;
    assert_ok(stw_fs_make_directory("here"));
    assert_ok(stw_path_absolute("here/m", &absolute));
    save_new("pair", absolute.text);
    assert_ok(stw_fs_rename("here", "there"));
    assert_string_equal(latest_in("there"), "there/m");

    model self = open_empty("pair", NULL);
    assert_ok(restore(self, "there/m"));
    assert_true(fetch_number(self.session, "v") == 10);
    close_model(self);
}

static stw_code state_error(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(".", &list));
    stw_code code = stw_status_code(stw_checkpoint_list_state_error(list));
    stw_checkpoint_list_destroy(list);
    return code;
}

/* The list says why the state file is of no use, and goes on to the checkpoints themselves. */
TEST(an_empty_state_file_differs_from_an_absent_one) {
    assert_int_equal(state_error(), STW_NOT_FOUND);
    assert_string_equal(latest_in("."), "");
    save_new("pair", "p");
    write_text("checkpoint", "");
    assert_int_equal(state_error(), STW_INVALID_ARGUMENT);
    assert_string_equal(latest_in("."), "./p");
}

TEST(the_state_and_the_meta_graph_can_be_left_out) {
    stw_save_options options = STW_SAVE_OPTIONS_INIT;
    options.write_state = options.write_meta_graph = false;
    model self = open_initialized("pair", NULL);
    assert_ok(stw_saver_save(self.saver, self.session, "p", -1, &options, NULL));
    assert_string_equal(files_in("."), "p.data-00000-of-00001, p.index");
    close_model(self);
}

TEST(the_state_file_can_have_another_name_but_no_directory) {
    stw_save_options options = STW_SAVE_OPTIONS_INIT;
    options.state_file = "sub/latest";
    model self = open_initialized("pair", NULL);
    assert_error(stw_saver_save(self.saver, self.session, "p", 1, &options, NULL),
                 STW_INVALID_ARGUMENT, "no directory in it");
    options.state_file = "latest";
    assert_ok(stw_saver_save(self.saver, self.session, "p", 1, &options, NULL));
    assert_string_equal(listed_in("latest"), "p-1");
    assert_false(file_exists("checkpoint"));
    close_model(self);
}

/* ---- Retention ---- */

TEST(only_the_newest_are_kept) {
    static const char *const saves[][3] = {{"s1", "s1", "s1"},
                                           {"s2", "s1, s2", "s1, s2"},
                                           {"s3", "s2, s3", "s2, s3"},
                                           {"s2", "s3, s2", "s2, s3"},
                                           {"s1", "s2, s1", "s1, s2"}};
    model self = open_keeping(2);
    for (size_t i = 0; i < STW_COUNT(saves); i++) {
        save(self, saves[i][0], -1);
        assert_string_equal(listed_in("checkpoint"), saves[i][1]);
        assert_on_disk(saves[i][2]);
    }
    close_model(self);
}

TEST(keep_zero_deletes_nothing_and_lists_the_last) {
    model self = open_keeping(0);
    for (int n = 1; n <= 3; n++) save(self, text("s%d", n), -1);
    assert_on_disk("s1, s2, s3");
    assert_string_equal(listed_in("checkpoint"), "s3");
    close_model(self);
}

TEST(one_checkpoint_of_each_interval_stays_unlisted) {
    test_clock_start();
    stw_saver_options options = defaults;
    options.keep = 2;
    options.keep_every_hours = 2.0 / 3600;
    model self = open_initialized("pair", &options);
    test_clock_advance(3);
    for (int n = 1; n <= 4; n++) save(self, text("s%d", n), -1);
    assert_string_equal(listed_in("checkpoint"), "s3, s4");
    assert_on_disk("s1, s3, s4");
    close_model(self);
}

TEST(a_new_saver_adopts_the_checkpoints_that_exist) {
    save_new("pair", "s1");
    save_new("pair", "s2");
    model self = open_keeping(2);
    static const char *const earlier[] = {"s1", "s2", "missing"};
    for (size_t i = 0; i < STW_COUNT(earlier); i++)
        assert_ok(stw_saver_adopt(self.saver, earlier[i]));
    save(self, "s3", -1);
    assert_string_equal(listed_in("checkpoint"), "s2, s3");
    assert_on_disk("s2, s3");
    close_model(self);
}

RUN_TESTS(CASE(a_restore_initialises_the_variables), CASE(a_restore_names_what_is_missing),
          CASE(another_shape_needs_reshape), CASE(so_it_does_for_a_resource_variable),
          CASE(a_list_picks_variables_and_a_map_renames_them),
          CASE(a_sharded_saver_writes_a_file_for_each_device),
          CASE(a_saver_with_no_variables_is_refused_or_does_nothing), CASE(the_step_joins_the_name),
          CASE(a_checkpoint_cannot_take_the_state_file_s_name),
          CASE(the_state_file_holds_relative_paths), CASE(a_directory_can_be_moved),
          CASE(an_empty_state_file_differs_from_an_absent_one),
          CASE(the_state_and_the_meta_graph_can_be_left_out),
          CASE(the_state_file_can_have_another_name_but_no_directory),
          CASE(only_the_newest_are_kept), CASE(keep_zero_deletes_nothing_and_lists_the_last),
          CASE(one_checkpoint_of_each_interval_stays_unlisted),
          CASE(a_new_saver_adopts_the_checkpoints_that_exist))
