/* Writing from memory, under power cuts and failing calls, and a loop's warm start. */
#include <errno.h>
#include <stdlib.h>

#include <steward/steward.h>

#include "base/fs.h"
#include "checkpoint/checkpoint.h"
#include "support/disk.h"
#include "support/test.h"

static const float body[2][3] = {{1, 2, 3}, {4, 5, 6}}, head[3] = {7, 8, 9};
static const stw_tensor_info infos[] = {
    {"model.body", STW_FLOAT32, 2, (const int64_t[]){2, 3}},
    {"model.head", STW_FLOAT32, 1, (const int64_t[]){3}},
};
static const void *const data[] = {body, head};

static stw_status *write_model(const char *path, uint64_t max_shard_size) {
    stw_safetensors_options options = STW_SAFETENSORS_OPTIONS_INIT;
    options.max_shard_size = max_shard_size;
    return stw_safetensors_write(path, infos, data, 2, &options);
}

/* Fails the test if it is there in part. */
static bool is_there(const char *path) {
    stw_bundle *bundle;
    stw_status *status = stw_bundle_open(path, &bundle);
    if (status) {
        assert_error(status, STW_NOT_FOUND, text("cannot open '%s'", path));
        return false;
    }
    float read_body[2][3], read_head[3];
    assert_ok(stw_bundle_read_into(bundle, "model.body", read_body, sizeof read_body));
    assert_ok(stw_bundle_read_into(bundle, "model.head", read_head, sizeof read_head));
    assert_memory_equal(read_body, body, sizeof body);
    assert_memory_equal(read_head, head, sizeof head);
    stw_bundle_close(bundle);
    return true;
}

/* ---- Writing ---- */

TEST(nothing_is_replaced) {
    static const char *const files[] = {"m.safetensors", "m.safetensors.index.json",
                                        "m-00002-of-00002.safetensors"};
    for (size_t i = 0; i < STW_COUNT(files); i++) {
        write_text(files[i], "mine");
        assert_error(write_model("m.safetensors", 1), STW_ALREADY_EXISTS, files[i]);
        assert_string_equal(files_in("."), files[i]);
        assert_string_equal(read_text(files[i]), "mine");
        assert_ok(stw_fs_remove(files[i]));
    }
    assert_ok(write_model("m.safetensors", sizeof body + sizeof head));
    assert_string_equal(files_in("."), "m.safetensors");
    assert_true(is_there("m.safetensors"));
}

TEST(what_cannot_be_written_is_named) {
    static const struct {
        stw_tensor_info info;
        const void *data;
        const char *cause;
    } cases[] = {
        {{NULL, STW_UINT8, 0, NULL}, "x", "needs a name"},
        {{"__metadata__", STW_UINT8, 0, NULL}, "x", "exclude '__metadata__'"},
        {{"\xff", STW_UINT8, 0, NULL}, "x", "must be UTF-8"},
        {{"w", STW_UINT8, 0, NULL}, NULL, "'w' has no data"},
        {{"w", STW_UINT8, -1, NULL}, "x", "'w': a tensor needs a rank"},
        {{"w", STW_COMPLEX128, 0, NULL}, body, "no tensor that safetensors can hold"},
    };
    for (size_t i = 0; i < STW_COUNT(cases); i++)
        assert_error(
            stw_safetensors_write("m.safetensors", &cases[i].info, &cases[i].data, 1, NULL),
            STW_INVALID_ARGUMENT, cases[i].cause);
    assert_error(write_model("m.bin", 0), STW_INVALID_ARGUMENT, "must end in .safetensors");
    assert_string_equal(files_in("."), "");
}

static bool is_whole_or_absent(void *user, disk *left) {
    (void)user;
    int was_written = left->promise;
    disk_mount(left, (disk_faults){0}, NULL);
    assert_true(is_there("/out/m.safetensors") || !was_written);
    return true;
}

TEST(a_power_cut_leaves_all_or_nothing) {
    for (uint64_t max_shard_size = 0; max_shard_size < 2; max_shard_size++) {
        disk fresh = disk_empty();
        disk_history history = {0};
        disk_mount(&fresh, (disk_faults){0}, &history);
        assert_ok(write_model("/out/m.safetensors", max_shard_size));
        disk_promise(1);
        for (size_t i = 0; i < history.count; i++)
            assert_true(disk_each_power_cut(&history.items[i], 8, is_whole_or_absent, NULL));
        free(history.items);
    }
    disk_free_all();
}

TEST(after_a_failed_call_the_same_write_works) {
    int call = 1;
    for (bool has_failed = true; has_failed; call++) {
        disk fresh = disk_empty();
        disk_mount(&fresh, (disk_faults){.failing_call = call, .error = EIO}, NULL);
        stw_status *status = write_model("/out/m.safetensors", 1);
        has_failed = disk_calls() >= call;
        disk_mount(&fresh, (disk_faults){0}, NULL);
        assert_int_equal(is_there("/out/m.safetensors"), !status);
        if (status) assert_ok(write_model("/out/m.safetensors", 1));
        stw_status_free(status);
    }
    assert_true(call > 30);
    disk_free_all();
}

/* ---- Warm starts ---- */

typedef struct {
    float body[2][3];
    float head[4]; /* longer than the file's */
} model;

static stw_status *start(stw_warm_start warm_start, stw_dtype body_type, model *out) {
    *out = (model){0};
    warm_start.struct_size = sizeof warm_start;
    warm_start.path = "pretrained";
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = STW_NONE;
    options.last_step = 1;
    options.warm_start = &warm_start;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "body", body_type, out->body, 2, (int64_t[]){2, 3});
    stw_loop_track(loop, "head", STW_FLOAT32, out->head, 1, (int64_t[]){4});
    for (int64_t step; stw_loop_next(loop, &step);) stw_loop_loss(loop, 1);
    return stw_loop_finish(loop);
}

TEST(a_loop_takes_the_chosen_tensors) {
    assert_ok(write_model("pretrained/model.safetensors", 1));
    const char *heads[] = {"*.head"}, *bodies[] = {"model.body"}, *variables[] = {"body"};
    const stw_warm_start choices[] = {
        {.exclude = heads, .exclude_count = 1, .strip_prefix = "model."},
        {.include = bodies, .include_count = 1, .strip_prefix = "model."},
        {.variables = variables, .keys = bodies, .variable_count = 1},
    };
    for (size_t i = 0; i < STW_COUNT(choices); i++) {
        model started;
        assert_ok(start(choices[i], STW_FLOAT32, &started));
        assert_memory_equal(started.body, body, sizeof body);
        assert_true(started.head[0] == 0);
    }
    assert_int_equal(logged("'head' starts cold"), 2);
}

TEST(a_loop_refuses_what_does_not_fit) {
    assert_ok(write_model("pretrained/model.safetensors", 0));
    model started;
    stw_warm_start choice = {0};
    assert_error(start(choice, STW_FLOAT32, &started), STW_NOT_FOUND, "a prefix to strip");
    choice.strip_prefix = "model.";
    assert_error(start(choice, STW_FLOAT32, &started), STW_INVALID_ARGUMENT,
                 "'model.head' as float32[3], and the model as float32[4]");
    assert_true(started.body[0][0] == 0);
    assert_error(start(choice, STW_INT32, &started), STW_INVALID_ARGUMENT,
                 "'model.body' as float32[2,3], and the model as int32[2,3]");
    choice.variables = (const char *[]){"body"};
    choice.variable_count = 1;
    assert_error(start(choice, STW_FLOAT32, &started), STW_INVALID_ARGUMENT, "not both");
}

TEST(it_is_no_checkpoint_to_resume_from) {
    assert_ok(write_model("m.safetensors", 0));
    stw_checkpoint checkpoint;
    assert_error(stw_checkpoint_open("m.safetensors", &checkpoint), STW_INVALID_ARGUMENT,
                 "warm-start from it");
    stw_checkpoint_close(&checkpoint);
}

RUN_TESTS(CASE(nothing_is_replaced), CASE(what_cannot_be_written_is_named),
          CASE(a_power_cut_leaves_all_or_nothing), CASE(after_a_failed_call_the_same_write_works),
          CASE(a_loop_takes_the_chosen_tensors), CASE(a_loop_refuses_what_does_not_fit),
          CASE(it_is_no_checkpoint_to_resume_from))
