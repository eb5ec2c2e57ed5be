/* Drives the engine for pytest: engine_tf MODEL [COMMAND ARGUMENT]...
 *
 *     init -           runs the default init ops
 *     batch PREFIX     takes the inputs of later calls, by key, from a bundle
 *     call SIGNATURE   prints "signature/key values" for each output
 *     run OP
 *     save PREFIX      with PREFIX.meta
 *     restore PREFIX */
#include <stdio.h>
#include <stdlib.h>
#include <steward/bundle.h>
#include <string.h>

#include "base/fs.h"
#include "session/engine.h"
#include "support/tensorflow/models.h"

static stw_session *session;
static stw_bundle *batch;
static const stw_store_vtable *store;
static void *store_self;

static void call(const char *name) {
    const stw_signature *signature;
    for (size_t i = 0;; i++) {
        assert_non_null(signature = stw_tensorflow_signature(stw_session_engine(session), i));
        if (strcmp(signature->name, name) == 0) break;
    }
    enum { MAX_INPUTS = 8 };
    stw_tensor *inputs[MAX_INPUTS] = {0};
    assert_true(signature->input_count <= MAX_INPUTS);
    stw_run *run = stw_run_create();
    stw_run_target(run, name);
    for (size_t i = 0; i < signature->input_count; i++) {
        assert_ok(stw_bundle_read(batch, signature->inputs[i].name, &inputs[i]));
        stw_run_feed(run, text("%s/%s", name, signature->inputs[i].name), inputs[i]);
    }
    for (size_t i = 0; i < signature->output_count; i++)
        stw_run_fetch(run, text("%s/%s", name, signature->outputs[i].name));
    assert_ok(stw_session_run(session, run));
    for (size_t i = 0; i < signature->output_count; i++) {
        const char *output = text("%s/%s", name, signature->outputs[i].name);
        printf("%s %s\n", output, tensor_text(stw_run_result(run, output)));
    }
    stw_run_destroy(run);
    for (size_t i = 0; i < signature->input_count; i++) stw_tensor_destroy(inputs[i]);
}

static void save(const char *prefix) {
    void *meta;
    size_t size;
    assert_ok(store->save(store_self, session, prefix));
    assert_ok(store->meta_graph(store_self, &meta, &size));
    assert_ok(stw_fs_write(text("%s.meta", prefix), meta, size));
    free(meta);
}

static void obey(const char *command, const char *argument) {
    if (strcmp(command, "init") == 0) {
        initialize(session);
    } else if (strcmp(command, "batch") == 0) {
        stw_bundle_close(batch);
        assert_ok(stw_bundle_open(argument, &batch));
    } else if (strcmp(command, "call") == 0) {
        call(argument);
    } else if (strcmp(command, "run") == 0) {
        assert_ok(stw_session_run_op(session, argument));
    } else if (strcmp(command, "save") == 0) {
        save(argument);
    } else {
        assert_string_equal(command, "restore");
        assert_ok(store->restore(store_self, session, argument));
    }
}

int main(int argc, char **argv) {
    assert_true(argc % 2 == 0);
    stw_engine *engine;
    assert_ok(stw_tensorflow_open(argv[1], NULL, &engine));
    assert_ok(
        engine->vtable.create_store(engine->self, &(stw_store_options){0}, &store, &store_self));
    session = open_session(engine);
    for (int i = 2; i < argc; i += 2) obey(argv[i], argv[i + 1]);
    store->destroy(store_self);
    stw_bundle_close(batch);
    assert_ok(stw_session_finish(session, NULL));
    return fflush(stdout) != 0;
}
