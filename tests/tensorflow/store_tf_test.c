#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/tensor.h"
#include "session/engine.h"
#include "support/tensorflow/models.h"

/* A raw session with a store. */
typedef struct rig {
    stw_session *session;
    const stw_store_vtable *store;
    void *self;
} rig;

#define LIST(...)                                                                                  \
    (const char *const[]) {                                                                        \
        __VA_ARGS__                                                                                \
    }
#define OPTIONS(...) (&(stw_store_options){__VA_ARGS__})

static const stw_store_options plain;

/* Takes the engine. */
static rig set_up(stw_engine *engine, const stw_store_options *options) {
    rig r;
    assert_ok(engine->vtable.create_store(engine->self, options, &r.store, &r.self));
    r.session = open_session(engine);
    return r;
}

static void tear_down(rig r) {
    r.store->destroy(r.self);
    assert_ok(stw_session_finish(r.session, NULL));
}

static void save(rig r, const char *prefix) {
    assert_ok(r.store->save(r.self, r.session, prefix));
}

static stw_status *restore(rig r, const char *prefix) {
    return r.store->restore(r.self, r.session, prefix);
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static const char *entries(rig r) {
    stw_names lines = {0};
    const stw_tensor_info *entry;
    stw_description shape;
    for (size_t i = 0; (entry = r.store->entry(r.self, i)); i++)
        assert_ok(
            stw_names_add(&lines, text("%s %s", entry->name,
                                       stw_tensor_info_describe(entry, shape, sizeof shape))));
    if (lines.count > 0) qsort(lines.items, lines.count, sizeof(char *), compare_texts);
    const char *all = "";
    for (size_t i = 0; i < lines.count; i++) all = text("%s%s; ", all, lines.items[i]);
    stw_names_free(&lines);
    return all;
}

/* Exports the meta graph, and opens it again. */
static stw_engine *reopen(rig r) {
    void *bytes;
    size_t size;
    assert_ok(r.store->meta_graph(r.self, &bytes, &size));
    assert_null(memmem(bytes, size, "steward/run/", 12));
    assert_ok(stw_fs_remove("again.meta"));
    assert_ok(stw_fs_write("again.meta", bytes, size));
    free(bytes);
    stw_engine *engine;
    assert_ok(stw_tensorflow_open("again.meta", NULL, &engine));
    return engine;
}

static void assert_trained_once(stw_session *session) {
    assert_string_equal(fetch_text(session, "v"), "2, 3, 4");
    assert_string_equal(fetch_text(session, "ref"), "2, 3, 4, 5, 6, 7");
    assert_string_equal(fetch_text(session, "whole"), "1, 1, 1, 1, 1, 1, 1, 1");
    assert_int_equal(fetch_number(session, "global_step"), 1);
}

static void save_trained(const char *model, const stw_store_options *options, const char *prefix) {
    rig r = set_up(open_model(model), options);
    initialize(r.session);
    assert_ok(stw_session_run_op(r.session, "train"));
    save(r, prefix);
    tear_down(r);
}

TEST(own_and_built_savers_agree_with_python) {
    static const char *const models[] = {"engine/classic.meta", "engine/no_saver.meta"};
    const stw_store_options options[] = {{0}, {.sharded = true}, {.restore_sequentially = true}};
    for (size_t i = 0; i < STW_COUNT(models) * STW_COUNT(options); i++) {
        save_trained(models[i % 2], &options[i / 2], "ours");
        const char *prefixes[] = {"ours", fixture("engine/python")};
        for (size_t j = 0; j < STW_COUNT(prefixes); j++) {
            rig r = set_up(open_model(models[i % 2]), &options[i / 2]);
            assert_string_equal(entries(r), "doubled float32[3]; global_step int64[]; "
                                            "guarded float32[2,3]; parts float32[4,2]; "
                                            "ref float32[2,3]; v float32[3]; ");
            assert_ok(restore(r, prefixes[j]));
            assert_trained_once(r.session);
            tear_down(r);
        }
    }
    assert_string_equal(files_in("."), "ours.data-00000-of-00001, ours.index");
}

TEST(paths_are_literal) {
    assert_ok(stw_fs_make_directory("s[1]"));
    static const char *const prefixes[] = {"s[1]/m", "s[1]/m[2]", "a*?\\b"};
    for (size_t i = 0; i < STW_COUNT(prefixes); i++) {
        save_trained("engine/classic.meta", &plain, prefixes[i]);
        rig r = set_up(open_model("engine/classic.meta"), &plain);
        assert_ok(restore(r, prefixes[i]));
        assert_trained_once(r.session);
        assert_error(restore(r, text("%s-9", prefixes[i])), STW_NOT_FOUND, prefixes[i]);
        tear_down(r);
    }
}

TEST(a_cut_file_is_data_loss) {
    save_trained("engine/classic.meta", &plain, "m");
    assert_int_equal(truncate("m.data-00000-of-00001", 5), 0);
    rig r = set_up(open_model("engine/classic.meta"), &plain);
    assert_error(restore(r, "m"), STW_DATA_LOSS, "'m'");
    tear_down(r);
}

TEST(listed_variables_go_under_their_keys_and_may_be_reshaped) {
    save_trained("engine/classic.meta", OPTIONS(.variables = LIST("v:0", "ref"), LIST("a", "b"), 2),
                 "m");
    rig r = set_up(open_model("engine/classic.meta"),
                   OPTIONS(.variables = LIST("doubled"), LIST("a"), 1));
    assert_string_equal(entries(r), "a float32[3]; ");
    assert_ok(restore(r, "m"));
    assert_string_equal(fetch_text(r.session, "doubled"), "2, 3, 4");
    tear_down(r);

    r = set_up(open_model("engine/keras"),
               OPTIONS(.variables = LIST("sequential/out/kernel"), LIST("a"), 1, true));
    assert_ok(restore(r, "m"));
    stw_tensor *kernel;
    assert_ok(stw_session_fetch(r.session, "sequential/out/kernel", &kernel));
    assert_int_equal(stw_tensor_rank(kernel), 2);
    assert_string_equal(tensor_text(kernel), "2, 3, 4");
    stw_tensor_destroy(kernel);
    tear_down(r);
}

TEST(a_bad_list_is_refused) {
    stw_engine *engine = open_model("engine/classic.meta");
    const stw_store_vtable *store;
    void *self;
    const stw_store_options *twice = OPTIONS(.variables = LIST("v", "ref"), LIST("a", "a"), 2);
    assert_error(engine->vtable.create_store(engine->self, twice, &store, &self),
                 STW_INVALID_ARGUMENT, "'ref' cannot be saved as 'a'");
    assert_error(engine->vtable.create_store(
                     engine->self, OPTIONS(.variables = LIST("loss"), NULL, 1), &store, &self),
                 STW_INVALID_ARGUMENT, "'loss' is not a variable");
    stw_engine_destroy(engine);
}

TEST(a_store_without_variables_is_empty) {
    stw_engine *engine;
    assert_ok(stw_tensorflow_from_graph(TF_NewGraph(), &engine));
    rig r = set_up(engine, &plain);
    save(r, "m");
    assert_ok(restore(r, "m"));
    assert_string_equal(entries(r), "");
    assert_string_equal(files_in("."), "");
    tear_down(r);
}

TEST(a_sharded_store_writes_a_file_for_each_device) {
    stw_engine *engine = open_model("engine/placed.meta");
    rig r;
    assert_ok(
        engine->vtable.create_store(engine->self, OPTIONS(.sharded = true), &r.store, &r.self));
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.cpu_devices = 2;
    assert_ok(stw_session_create(engine, &config, &r.session));
    initialize(r.session);
    save(r, "m");
    assert_string_equal(files_in("."), "m.data-00000-of-00002, m.data-00001-of-00002, m.index");
    assert_ok(stw_session_finish(r.session, NULL));

    assert_ok(stw_session_create(engine, &config, &r.session));
    assert_ok(restore(r, "m"));
    assert_int_equal(fetch_number(r.session, "on_0") + fetch_number(r.session, "on_1"), 21);
    tear_down(r);
    stw_engine_destroy(engine);
}

TEST(a_saved_model_keeps_its_tables_and_added_variables) {
    stw_engine *engine = open_model("engine/module");
    TF_Graph *graph;
    assert_ok(stw_tensorflow_edit_graph(engine, &graph));
    add_initialized_variable(graph, "VarHandleOp", "added", 4);
    rig r = set_up(engine, OPTIONS(.sharded = true));
    assert_string_equal(entries(r), "_CHECKPOINTABLE_OBJECT_GRAPH string[...]; added float32[]; "
                                    "counts/.ATTRIBUTES/table-keys string[...]; "
                                    "counts/.ATTRIBUTES/table-values int64[...]; "
                                    "first/.ATTRIBUTES/VARIABLE_VALUE float32[]; "
                                    "second/.ATTRIBUTES/VARIABLE_VALUE float32[2]; ");
    initialize(r.session);
    assert_ok(stw_session_run_op(r.session, "bump"));
    save(r, "m");
    assert_string_equal(files_in("."), "m.data-00000-of-00002, m.data-00001-of-00002, m.index");

    rig again = set_up(reopen(r), &plain);
    assert_string_equal(entries(again), entries(r));
    initialize(again.session);
    assert_int_equal(fetch_number(again.session, "added"), 4);
    assert_ok(restore(again, "m"));
    assert_ok(stw_session_run_op(again.session, "bump"));
    stw_tensor *word = new_tensor(STW_STRING, 0, NULL, &(stw_bytes){"two", 3});
    stw_run *run = stw_run_create();
    stw_run_feed(run, "look_up/word", word);
    stw_run_fetch(run, "look_up/count");
    assert_ok(stw_session_run(again.session, run));
    assert_int_equal(stw_run_number(run, "look_up/count"), 2);
    stw_run_destroy(run);
    stw_tensor_destroy(word);
    tear_down(again);
    tear_down(r);
}

TEST(a_saver_that_cannot_keep_a_table_says_so) {
    tear_down(set_up(open_model("engine/keras"), OPTIONS(.restore_sequentially = true)));
    assert_int_equal(logged("omits"), 0);
    tear_down(set_up(open_model("engine/module"), OPTIONS(.restore_sequentially = true)));
    assert_int_equal(logged("table-keys"), 1);
}

TEST(an_exported_meta_graph_opens_again_and_again) {
    static const char *const models[] = {"engine/classic.meta", "engine/no_saver.meta",
                                         "engine/graph.pb"};
    for (size_t i = 0; i < STW_COUNT(models); i++) {
        rig r = set_up(open_model(models[i]), &plain);
        initialize(r.session);
        assert_ok(stw_session_run_op(r.session, "train"));
        for (int generation = 0; generation < 2; generation++) {
            assert_trained_once(r.session);
            save(r, "m");
            rig next = set_up(reopen(r), &plain);
            assert_string_equal(entries(next), entries(r));
            assert_int_equal(!stw_engine_queue_runner(stw_session_engine(next.session), 0), i == 2);
            initialize(next.session);
            assert_ok(restore(next, "m"));
            tear_down(r);
            r = next;
        }
        assert_trained_once(r.session);
        tear_down(r);
    }
}

RUN_TESTS(CASE(own_and_built_savers_agree_with_python), CASE(paths_are_literal),
          CASE(a_cut_file_is_data_loss),
          CASE(listed_variables_go_under_their_keys_and_may_be_reshaped),
          CASE(a_bad_list_is_refused), CASE(a_store_without_variables_is_empty),
          CASE(a_sharded_store_writes_a_file_for_each_device),
          CASE(a_saved_model_keeps_its_tables_and_added_variables),
          CASE(a_saver_that_cannot_keep_a_table_says_so),
          CASE(an_exported_meta_graph_opens_again_and_again))
