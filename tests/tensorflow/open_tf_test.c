#include <steward/queue_runner.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/tensor.h"
#include "support/tensorflow/models.h"

static stw_status *try_open(const char *path) {
    stw_engine *engine;
    stw_status *status = stw_tensorflow_open(path, NULL, &engine);
    assert_true(!status != !engine);
    stw_engine_destroy(engine);
    return status;
}

/* Copies the first `share` of a fixture. */
static void copy_part(const char *from, const char *to, double share) {
    stw_buffer bytes = {0};
    assert_ok(stw_fs_read(fixture(from), SIZE_MAX, &bytes));
    assert_ok(stw_fs_write(to, bytes.items, (size_t)((double)bytes.count * share)));
    stw_buffer_free(&bytes);
}

static const char *describe(const stw_tensor_info *info) {
    stw_description description;
    return text("%s %s", info->name,
                stw_tensor_info_describe(info, description, sizeof description));
}

static double look_up(stw_session *session, const char *word, const char *output) {
    stw_tensor *input = new_tensor(STW_STRING, 0, NULL, &(stw_bytes){word, strlen(word)});
    stw_run *run = stw_run_create();
    stw_run_feed(run, "look_up/word", input);
    stw_run_fetch(run, output);
    assert_ok(stw_session_run(session, run));
    double result = stw_run_number(run, output);
    stw_run_destroy(run);
    stw_tensor_destroy(input);
    return result;
}

TEST(a_missing_model_is_named) {
    assert_error(try_open("nowhere"), STW_NOT_FOUND, "'nowhere'");
    assert_error(try_open("."), STW_NOT_FOUND, "no saved_model.pb");
    assert_error(try_open(""), STW_INVALID_ARGUMENT, "empty");
    assert_error(try_open(NULL), STW_INVALID_ARGUMENT, "empty");

    copy_part("engine/keras/saved_model.pb", "saved_model.pb", 1);
    assert_error(try_open("."), STW_NOT_FOUND, "variables/variables.index");
}

TEST(a_damaged_model_is_named) {
    copy_part("engine/keras/saved_model.pb", "saved_model.pb", 0.5);
    copy_part("engine/classic.meta", "cut.meta", 0.5);
    copy_part("engine/graph.pb", "cut.pb", 0.01);
    copy_part("engine/graph.pb", "empty.pb", 0);
    copy_part("engine/classic.meta", "misnamed.pb", 1);
    write_text("model.keras", "PK\x03\x04\x14");
    assert_error(try_open("."), STW_DATA_LOSS, "'.': it is damaged");
    assert_error(try_open("cut.meta"), STW_DATA_LOSS, "'cut.meta': it is damaged");
    assert_error(try_open("cut.pb"), STW_DATA_LOSS, "'cut.pb': it is damaged");
    assert_error(try_open("empty.pb"), STW_DATA_LOSS, "'empty.pb': the file is empty");
    assert_error(try_open("misnamed.pb"), STW_DATA_LOSS, "is not a GraphDef");
    assert_error(try_open("model.keras"), STW_DATA_LOSS, "steward_keras.export()");
}

TEST(text_format_is_refused) {
    assert_error(try_open(fixture("engine/text.meta")), STW_INVALID_ARGUMENT, "as_text=False");
    write_text("saved_model.pbtxt", "meta_graphs {\n}\n");
    assert_error(try_open("."), STW_INVALID_ARGUMENT, "it is text");
}

TEST(twin_variables_fail_at_once_with_the_cure) {
    assert_error(try_open(fixture("engine/twins")), STW_FAILED_PRECONDITION, ".value");
}

TEST(tags_pick_the_graph_of_a_classic_saved_model) {
    assert_error(try_open(fixture("engine/classic")), STW_NOT_FOUND, "'serve'; it has 'train,cpu'");
    stw_tensorflow_options options = STW_TENSORFLOW_OPTIONS_INIT;
    stw_engine *engine;
    options.tags = "train";
    assert_error(stw_tensorflow_open(fixture("engine/classic"), &options, &engine), STW_NOT_FOUND,
                 "tags");
    options.tags = "cpu,train";
    assert_ok(stw_tensorflow_open(fixture("engine/classic"), &options, &engine));
    stw_session *session = open_session(engine);
    initialize(session);
    assert_int_equal(look_up(session, "two", "look_up/index"), 20);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_saved_model_lists_its_signatures_step_and_loss) {
    stw_engine *engine = open_model("engine/keras/saved_model.pb");
    static const char *const names[] = {"evaluate", "reset_metrics", "serving_default", "train"};
    for (size_t i = 0; i < STW_COUNT(names); i++)
        assert_string_equal(stw_tensorflow_signature(engine, i)->name, names[i]);
    assert_null(stw_tensorflow_signature(engine, STW_COUNT(names)));

    const stw_signature *train = stw_tensorflow_signature(engine, 3);
    assert_int_equal(train->input_count, 2);
    assert_string_equal(describe(&train->inputs[0]), "x float32[?,3]");
    assert_string_equal(describe(&train->inputs[1]), "y float32[?,1]");
    assert_int_equal(train->output_count, 2);
    assert_string_equal(describe(&train->outputs[0]), "loss float32[]");
    assert_string_equal(stw_engine_global_step(engine), "global_step");
    assert_string_equal(stw_engine_collection(engine, STW_LOSSES, 0), "train/loss");
    stw_engine_destroy(engine);
}

TEST(a_saved_model_works_from_a_relative_path_with_glob_characters) {
    assert_int_equal(symlink(fixture("engine/module"), "a [b]*"), 0);
    stw_engine *engine;
    assert_ok(stw_tensorflow_open("a [b]*", NULL, &engine));
    assert_ok(stw_fs_make_directory("elsewhere"));
    assert_int_equal(chdir("elsewhere"), 0);

    stw_session *session = open_session(engine);
    initialize(session);
    assert_int_equal(look_up(session, "two", "look_up/index"), 2);
    assert_ok(stw_session_run_op(session, "bump"));
    assert_int_equal(look_up(session, "two", "look_up/count"), 1);
    assert_string_equal(fetch_text(session, "first/.ATTRIBUTES/VARIABLE_VALUE"), "2");
    assert_string_equal(fetch_text(session, "second/.ATTRIBUTES/VARIABLE_VALUE"), "2, 3");
    assert_ok(stw_session_finish(session, NULL));
    assert_int_equal(chdir(".."), 0);
}

TEST(a_meta_graph_brings_its_collections) {
    stw_engine *engine = open_model("engine/classic.meta");
    assert_string_equal(stw_engine_global_step(engine), "global_step");
    assert_string_equal(stw_engine_collection(engine, STW_SUMMARIES, 1), "second:0");
    assert_string_equal(stw_engine_collection(engine, STW_LOCAL_VARIABLES, 0), "local");
    assert_string_equal(stw_queue_runner_settings(stw_engine_queue_runner(engine, 0))->queue,
                        "queue");
    const char *all = "";
    const stw_variable *variable;
    for (size_t i = 0; (variable = stw_engine_variable(engine, i)); i++)
        all =
            text("%s%s=%s; ", all, describe(&variable->info), variable->key ? variable->key : "-");
    assert_contains(all, "v float32[3]=v; ");
    assert_contains(all, "ref float32[2,3]=ref; ");
    assert_contains(all, "local float32[3]=-; ");
    assert_contains(all, "unmanaged float32[]=-; ");
    assert_contains(all, "parts/part_1 float32[2,2]=parts; ");
    stw_engine_destroy(engine);
}

TEST(a_bare_graph_def_is_initialised_by_convention) {
    stw_session *session = open_session(open_model("engine/graph.pb"));
    initialize(session);
    assert_ok(stw_session_run_op(session, "train"));
    assert_string_equal(fetch_text(session, "v"), "2, 3, 4");
    assert_string_equal(stw_engine_global_step(stw_session_engine(session)), "global_step");
    assert_ok(stw_session_finish(session, NULL));
}

RUN_TESTS(CASE(a_missing_model_is_named), CASE(a_damaged_model_is_named),
          CASE(text_format_is_refused), CASE(twin_variables_fail_at_once_with_the_cure),
          CASE(tags_pick_the_graph_of_a_classic_saved_model),
          CASE(a_saved_model_lists_its_signatures_step_and_loss),
          CASE(a_saved_model_works_from_a_relative_path_with_glob_characters),
          CASE(a_meta_graph_brings_its_collections),
          CASE(a_bare_graph_def_is_initialised_by_convention))
