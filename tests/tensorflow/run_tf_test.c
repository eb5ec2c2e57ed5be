#include <string.h>

#include "base/thread.h"
#include "support/tensorflow/models.h"

static stw_session *start(const char *model) {
    stw_session *session = open_session(open_model(model));
    initialize(session);
    return session;
}

static stw_status *try_fetch(stw_session *session, const char *name) {
    stw_tensor *tensor;
    stw_status *status = stw_session_fetch(session, name, &tensor);
    stw_tensor_destroy(tensor);
    return status;
}

/* Takes `value`. */
static stw_status *try_feed(stw_session *session, const char *name, stw_tensor *value,
                            const char *target) {
    stw_run *run = stw_run_create();
    stw_run_feed(run, name, value);
    stw_run_target(run, target);
    stw_status *status = stw_session_run(session, run);
    stw_run_destroy(run);
    stw_tensor_destroy(value);
    return status;
}

static stw_tensor *new_row(int64_t length) {
    return new_tensor(STW_FLOAT32, 2, (int64_t[]){1, length}, (float[]){1, 1, 1, 1});
}

TEST(every_spelling_of_a_name_works) {
    stw_session *session = start("engine/classic.meta");
    const stw_engine *engine = stw_session_engine(session);
    const stw_tensor_info *bare, *numbered;
    assert_ok(stw_engine_describe(engine, "loss", &bare));
    assert_ok(stw_engine_describe(engine, "loss:0", &numbered));
    assert_ptr_equal(bare, numbered);
    assert_string_equal(fetch_text(session, "split:1"), "2");
    assert_string_equal(fetch_text(session, "v:0"), "1, 2, 3");
    assert_string_equal(fetch_text(session, "ref"), "1, 2, 3, 4, 5, 6");
    assert_ok(stw_session_run_op(session, "split"));
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_bad_name_is_named) {
    stw_session *session = start("engine/classic.meta");
    assert_error(try_fetch(session, "lost"), STW_NOT_FOUND, "'lost'");
    assert_error(try_fetch(session, "split"), STW_INVALID_ARGUMENT, "'split' is ambiguous");
    assert_error(try_fetch(session, "split:3"), STW_NOT_FOUND, "has 3 outputs");
    assert_error(try_fetch(session, "split:99999999999"), STW_NOT_FOUND, "split:99999999999");
    assert_error(try_fetch(session, "train"), STW_INVALID_ARGUMENT, "'train' has no output");
    assert_error(try_fetch(session, "queue"), STW_INVALID_ARGUMENT, "cannot be fetched");
    assert_error(try_feed(session, "v", new_row(3), "loss"), STW_INVALID_ARGUMENT, "assign");
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_bad_key_or_feed_of_a_signature_is_named) {
    stw_session *session = start("engine/keras");
    assert_error(try_fetch(session, "train/los"), STW_NOT_FOUND,
                 "'train/los'; the outputs of 'train' are: loss, mae");
    assert_error(try_feed(session, "train/images", new_row(3), "train"), STW_NOT_FOUND,
                 "the inputs of 'train' are: x, y");
    assert_error(stw_session_run_op(session, "fit"), STW_NOT_FOUND, "serving_default, train");
    assert_error(try_feed(session, "train/x", new_row(4), "train"), STW_INVALID_ARGUMENT,
                 "'train/x'");
    stw_tensor *integers = new_tensor(STW_INT32, 2, (int64_t[]){1, 3}, (int32_t[]){1, 2, 3});
    assert_error(try_feed(session, "train/x", integers, "train"), STW_INVALID_ARGUMENT,
                 "'train/x'");
    assert_error(try_feed(session, "train/x", new_row(3), "train"), STW_INVALID_ARGUMENT,
                 "train_y");
    assert_ok(stw_session_finish(session, NULL));
}

static void assert_same(const stw_tensor *a, const stw_tensor *b) {
    assert_int_equal(stw_tensor_dtype(a), stw_tensor_dtype(b));
    assert_int_equal(stw_tensor_rank(a), stw_tensor_rank(b));
    assert_int_equal(stw_tensor_count(a), stw_tensor_count(b));
    const stw_bytes *left = stw_tensor_data(a), *right = stw_tensor_data(b);
    if (stw_tensor_dtype(a) != STW_STRING)
        assert_memory_equal(left, right, stw_tensor_byte_size(a));
    for (size_t i = 0; stw_tensor_dtype(a) == STW_STRING && i < stw_tensor_count(a); i++) {
        assert_int_equal(left[i].size, right[i].size);
        assert_memory_equal(left[i].data, right[i].data, left[i].size);
    }
}

static void round_trip(stw_dtype dtype, int64_t count, const void *data) {
    TF_Graph *graph = TF_NewGraph();
    add_op(graph, "Identity", "out", add_placeholder(graph, "in", (TF_DataType)dtype),
           (TF_Output){0});
    stw_engine *engine;
    assert_ok(stw_tensorflow_from_graph(graph, &engine));
    stw_session *session = open_session(engine);
    stw_tensor *input = new_tensor(dtype, 2, (int64_t[]){1, count}, data);
    stw_run *run = stw_run_create();
    stw_run_feed(run, "in", input);
    static const char *const names[] = {"out", "out:0", "in"};
    for (size_t i = 0; i < STW_COUNT(names); i++) stw_run_fetch(run, names[i]);
    assert_ok(stw_session_run(session, run));
    assert_ok(stw_session_finish(session, NULL));
    for (size_t i = 0; i < STW_COUNT(names); i++) assert_same(input, stw_run_result(run, names[i]));
    stw_run_destroy(run);
    stw_tensor_destroy(input);
}

TEST(every_type_goes_in_and_out) {
    static const char bytes[48] = "\1\0\1 enough for three of the widest elements";
    const stw_bytes strings[] = {{"", 0}, {"a\0b", 3}, {bytes, sizeof bytes}};
    for (stw_dtype dtype = STW_FLOAT32; dtype <= STW_FLOAT8_E4M3FN; dtype++) {
        if (stw_dtype_size(dtype) == 0) continue;
        round_trip(dtype, 3, dtype == STW_STRING ? (const void *)strings : bytes);
        round_trip(dtype, 0, NULL);
    }
}

TEST(a_feed_is_copied) {
    stw_session *session = start("engine/classic.meta");
    stw_tensor *item = new_scalar(1);
    stw_run *run = stw_run_create();
    stw_run_feed(run, "item", item);
    stw_run_target(run, "put");
    assert_ok(stw_session_run(session, run));
    *(float *)stw_tensor_mutable_data(item) = 2;
    assert_ok(stw_session_run(session, run));
    assert_string_equal(fetch_text(session, "take"), "1");
    assert_string_equal(fetch_text(session, "take"), "2");
    stw_run_destroy(run);
    stw_tensor_destroy(item);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_result_and_its_variable_are_independent) {
    stw_session *session = start("engine/classic.meta");
    static const char *const names[] = {"v", "ref"};
    for (size_t i = 0; i < STW_COUNT(names); i++) {
        stw_tensor *kept;
        assert_ok(stw_session_fetch(session, names[i], &kept));
        double before = stw_tensor_number(kept, 0);
        *(float *)stw_tensor_mutable_data(kept) = -1;
        assert_ok(stw_session_run_op(session, "train"));
        assert_true(fetch_number(session, names[i]) == before + 1);
        assert_true(stw_tensor_number(kept, 0) == -1);
        stw_tensor_destroy(kept);
    }
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_last_fetch_sees_the_update) {
    stw_session *session = start("engine/classic.meta");
    stw_tensor *x = new_row(3);
    stw_run *run = stw_run_create();
    stw_run_fetch_last(run, "global_step");
    stw_run_fetch_last(run, "ref");
    stw_run_target(run, "train");
    stw_run_feed(run, "product", x); /* what is fed must not be waited for */
    stw_run_fetch(run, "product");
    for (int step = 1; step <= 2000; step++) {
        assert_ok(stw_session_run(session, run));
        assert_int_equal(stw_run_number(run, "global_step"), step);
        assert_int_equal(stw_run_number(run, "ref"), step + 1);
    }
    stw_run_destroy(run);
    stw_tensor_destroy(x);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(a_last_fetch_waits_for_a_signature) {
    stw_session *session = start("engine/keras");
    stw_tensor *x = new_row(3), *y = new_row(1);
    stw_run *run = stw_run_create();
    stw_run_feed(run, "train/x", x);
    stw_run_feed(run, "train/y", y);
    stw_run_fetch(run, "train/loss");
    stw_run_fetch_last(run, "global_step");
    for (int step = 1; step <= 300; step++) {
        assert_ok(stw_session_run(session, run));
        assert_int_equal(stw_run_number(run, "global_step"), step);
    }
    stw_run_destroy(run);
    stw_tensor_destroy(x);
    stw_tensor_destroy(y);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(optional_fetches_follow_the_rest_of_the_run) {
    stw_session *session = start("engine/classic.meta");
    stw_tensor *x = new_row(3);
    stw_run *run = stw_run_create();
    stw_run_fetch_if_fed(run, "loss");
    stw_run_fetch_if_fed(run, "whole");
    stw_run_fetch_if_computed(run, "product");
    assert_ok(stw_session_run(session, run));
    assert_null(stw_run_result(run, "loss"));
    assert_non_null(stw_run_result(run, "whole"));

    stw_run_feed(run, "x", x);
    assert_ok(stw_session_run(session, run));
    assert_int_equal(stw_run_number(run, "loss"), 6);
    assert_null(stw_run_result(run, "product"));

    stw_run_target(run, "loss");
    assert_ok(stw_session_run(session, run));
    assert_string_equal(tensor_text(stw_run_result(run, "product")), "1, 2, 3");
    stw_run_destroy(run);
    stw_tensor_destroy(x);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(both_kinds_of_variable_can_be_assigned) {
    stw_session *session = open_session(open_model("engine/classic.meta"));
    const float values[] = {9, 8, 7, 6, 5, 4};
    stw_tensor *vector = new_tensor(STW_FLOAT32, 1, (int64_t[]){3}, values);
    stw_tensor *matrix = new_tensor(STW_FLOAT32, 2, (int64_t[]){2, 3}, values);
    stw_run *run = stw_run_create();
    stw_run_assign(run, "v", vector);
    stw_run_assign(run, "ref", matrix);
    stw_run_fetch_last(run, "v");
    assert_ok(stw_session_run(session, run));
    assert_string_equal(tensor_text(stw_run_result(run, "v")), "9, 8, 7");
    assert_string_equal(fetch_text(session, "ref"), "9, 8, 7, 6, 5, 4");

    stw_run_assign(run, "loss", vector);
    assert_error(stw_session_run(session, run), STW_INVALID_ARGUMENT, "'loss' is not a variable");
    stw_run_destroy(run);
    stw_tensor_destroy(vector);
    stw_tensor_destroy(matrix);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(run_options_reach_tensorflow_and_metadata_comes_back) {
    stw_session *session = start("engine/classic.meta");
    stw_run_options options = STW_RUN_OPTIONS_INIT;
    options.trace_level = STW_TRACE_SOFTWARE;
    stw_run *run = stw_run_create();
    stw_run_set_options(run, &options);
    stw_run_fetch(run, "split:1");
    assert_ok(stw_session_run(session, run));
    size_t size;
    const void *metadata = stw_run_metadata(run, &size);
    assert_non_null(metadata);
    assert_non_null(memmem(metadata, size, "split", 5));

    options.timeout_ms = 1;
    stw_run_set_options(run, &options);
    stw_run_fetch(run, "take");
    assert_error(stw_session_run(session, run), STW_DEADLINE_EXCEEDED, "");
    stw_run_destroy(run);
    assert_ok(stw_session_finish(session, NULL));
}

TEST(the_session_config_reaches_tensorflow) {
    stw_engine *engine = open_model("engine/classic.meta");
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.serialized = "\xff";
    config.serialized_size = 1;
    stw_session *session;
    assert_error(stw_session_create(engine, &config, &session), STW_INVALID_ARGUMENT, "Config");

    config.serialized = "\x58\x01"; /* operation_timeout_in_ms: 1 */
    config.serialized_size = 2;
    config.inter_op_threads = 1;
    assert_ok(stw_session_create(engine, &config, &session));
    assert_error(try_fetch(session, "take"), STW_DEADLINE_EXCEEDED, "");
    assert_ok(stw_session_finish(session, NULL));
    stw_engine_destroy(engine);
}

static void *take_twice(void *session) {
    stw_status *status = try_fetch(session, "take");
    return status ? status : try_fetch(session, "take");
}

TEST(cancelling_ends_a_blocked_run_and_refuses_later_ones) {
    stw_session *session = start("engine/classic.meta");
    pthread_t thread;
    assert_ok(stw_thread_spawn(take_twice, session, &thread));
    assert_ok(try_feed(session, "item", new_scalar(1), "put"));
    assert_eventually(fetch_number(session, "queue_size") == 0);
    stw_session_cancel(session);
    void *status;
    pthread_join(thread, &status);
    assert_error(status, STW_CANCELLED, "");
    assert_error(try_fetch(session, "v"), STW_CANCELLED, "closed");
    assert_ok(stw_session_finish(session, NULL));
}

RUN_TESTS(CASE(every_spelling_of_a_name_works), CASE(a_bad_name_is_named),
          CASE(a_bad_key_or_feed_of_a_signature_is_named), CASE(every_type_goes_in_and_out),
          CASE(a_feed_is_copied), CASE(a_result_and_its_variable_are_independent),
          CASE(a_last_fetch_sees_the_update), CASE(a_last_fetch_waits_for_a_signature),
          CASE(optional_fetches_follow_the_rest_of_the_run),
          CASE(both_kinds_of_variable_can_be_assigned),
          CASE(run_options_reach_tensorflow_and_metadata_comes_back),
          CASE(the_session_config_reaches_tensorflow),
          CASE(cancelling_ends_a_blocked_run_and_refuses_later_ones))
