/* The TensorFlow engine, on the models that peers.py leaves in the directory above. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/tensorflow.h>
#include <tensorflow/c/c_api.h>

#include "bench.h"
#include "machine.h"

static stw_session *open_training(stw_engine *engine, stw_training_options options) {
    stw_session *session;
    options.logdir = "run";
    options.keep = 1;
    must(stw_training_session_create(engine, &options, &session));
    return session;
}

static stw_engine *open_model(const char *path) {
    stw_engine *engine;
    must(stw_tensorflow_open(path, NULL, &engine));
    return engine;
}

/* ---- A trivial step, beside TF_SessionRun with the same fetches ---- */

typedef struct {
    TF_Status *status;
    TF_Session *session;
    TF_Output fetches[2];
    const TF_Operation *train;
} bare_session;

static void check(const TF_Status *status) {
    must(stw_status_create((stw_code)TF_GetCode(status), TF_Message(status)));
}

static bare_session open_bare(bool on_callers_thread) {
    static char bytes[MIB];
    FILE *file = must_have(fopen("../trivial.pb", "rb"));
    TF_Buffer graph_def = {bytes, fread(bytes, 1, sizeof bytes, file), NULL};
    (void)fclose(file);
    bare_session bare = {.status = TF_NewStatus()};
    TF_Graph *graph = TF_NewGraph();
    TF_GraphImportGraphDef(graph, &graph_def, TF_NewImportGraphDefOptions(), bare.status);
    check(bare.status);

    /* A ConfigProto with inter_op_parallelism_threads = -1. */
    static const char inline_config[] = "\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    TF_SessionOptions *options = TF_NewSessionOptions();
    if (on_callers_thread)
        TF_SetConfig(options, inline_config, sizeof inline_config - 1, bare.status);
    bare.session = TF_NewSession(graph, options, bare.status);
    const TF_Operation *init = TF_GraphOperationByName(graph, "init");
    TF_SessionRun(bare.session, NULL, NULL, NULL, 0, NULL, NULL, 0, &init, 1, NULL, bare.status);
    check(bare.status);
    bare.fetches[0].oper = TF_GraphOperationByName(graph, "loss");
    bare.fetches[1].oper = TF_GraphOperationByName(graph, "global_step/Read/ReadVariableOp");
    bare.train = TF_GraphOperationByName(graph, "train");
    return bare;
}

static void run_bare(const bare_session *bare) {
    TF_Tensor *values[2];
    TF_SessionRun(bare->session, NULL, NULL, NULL, 0, bare->fetches, values, 2, &bare->train, 1,
                  NULL, bare->status);
    TF_DeleteTensor(values[0]);
    TF_DeleteTensor(values[1]);
}

/* The argument is "inline" for the caller's thread. The first round warms up. */
static void steps(const char *argument) {
    enum { STEPS = 20000 };
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    config.inter_op_threads = strcmp(argument, "inline") == 0 ? -1 : 0;
    bare_session bare = open_bare(config.inter_op_threads < 0);
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.config = &config;
    options.last_step = 1000000000;
    stw_engine *engine = open_model("../trivial.meta");
    stw_session *session = open_training(engine, options);
    stw_run *run = stw_run_create();
    stw_run_target(run, "train");
    stw_run_fetch(run, "loss");

    for (int round = 0; round <= 3 * ROUNDS; round++) {
        double start = now();
        for (int i = 0; i < STEPS; i++) run_bare(&bare);
        double middle = now();
        for (int i = 0; i < STEPS; i++) must(stw_session_run(session, run));
        if (round > 0) report("step", (now() - middle) / STEPS);
        if (round > 0) report("bare", (middle - start) / STEPS);
    }
    check(bare.status);
    stw_run_destroy(run);
    must(stw_session_finish(session, NULL));
    stw_engine_destroy(engine);
}

/* ---- Saves of the SavedModel that the argument names ---- */

static double time_step(void *session) {
    double start = now();
    must(stw_session_run_op(session, "train"));
    return now() - start;
}

static stw_status *note_time(void *out_time, stw_context *context) {
    (void)context;
    *(double *)out_time = now();
    return NULL;
}

/* Times from a ready model to the first step. That step is left out, because TensorFlow prepares
 * its graph in it. */
static void initial_save(const char *argument) {
    double ready_at = 0;
    stw_hook *hook;
    stw_hook_vtable vtable = STW_HOOK_VTABLE_INIT;
    vtable.after_create_session = note_time;
    must(stw_hook_create(&vtable, &ready_at, &hook));
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.hooks = &hook;
    options.hook_count = 1;
    stw_engine *engine = open_model(argument);
    stw_session *session = open_training(engine, options);
    report("stall", now() - ready_at);
    must(stw_session_finish(session, NULL));
    stw_hook_destroy(hook);
    stw_engine_destroy(engine);
}

enum { INTERVAL = 16, STATE_MIB = 1040 }; /* with the model's gradient */

/* Takes INTERVAL steps. The stall is the extra time of the step that saves and the next one, over
 * two usual steps. */
static void time_round(stw_session *session, const copier *plain, int64_t round) {
    report("copy", time_copy(plain));
    for (int i = 0; i < 4; i++) time_step(session);
    double beside_write = time_step_beside_write(plain, false, time_step, session);
    for (int i = 0; i < INTERVAL - 9; i++) time_step(session);
    double usual = (time_step(session) + time_step(session)) / 2;
    report("beside_write", beside_write - usual);

    double start = now();
    double held = time_step(session) - usual;
    report(round > 0 ? "stall" : "first_stall", held + time_step(session) - usual);
    if (round > 0) report("held", held);
    wait_for_commit((round + 2) * INTERVAL);
    report("durable", now() - start - usual);
    wait_for_clean_up();
    report("write", time_plain_write(STATE_MIB));
}

/* In a resumed run, which makes no save at its start. */
static void saves(const char *argument) {
    copier plain = new_copier(STATE_MIB);
    time_copy(&plain);
    stw_engine *engine = open_model(argument);
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.save_steps = INTERVAL;
    options.snapshot_limit = 0;
    stw_session *session = open_training(engine, options);
    for (int i = 0; i < INTERVAL; i++) time_step(session);
    double before = resident_mib();
    must(stw_session_finish(session, NULL));

    options.snapshot_limit = STW_DEFAULT;
    session = open_training(engine, options);
    time_step(session);
    for (int64_t round = 0; round <= SAVE_ROUNDS; round++) time_round(session, &plain, round);
    report("extra_mib", resident_mib() - before - STATE_MIB);
    must(stw_session_finish(session, NULL));
    stw_engine_destroy(engine);
    free_copier(&plain);
}

static void restores(const char *argument) {
    stw_engine *engine = open_model(argument);
    stw_session *session;
    stw_saver *saver;
    char prefix[256];
    (void)snprintf(prefix, sizeof prefix, "%s/variables/variables", argument);
    must(stw_saver_create(engine, NULL, &saver));
    must(stw_session_create(engine, NULL, &session));
    for (int round = 0; round <= ROUNDS; round++) {
        double start = now();
        must(stw_saver_restore(saver, session, prefix));
        report(round > 0 ? "restore" : "first_restore", now() - start);
    }
    must(stw_session_finish(session, NULL));
    stw_saver_destroy(saver);
    stw_engine_destroy(engine);
}

/* With a save every so many seconds. */
static void whole_run(const char *argument) {
    stw_engine *engine = open_model("../model-256");
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.save_secs = strtod(argument, NULL);
    stw_session *session = open_training(engine, options);
    report_whole_run(time_step, session);
    must(stw_session_finish(session, NULL));
    stw_engine_destroy(engine);
}

int main(int argc, char **argv) {
    static const job jobs[] = {{"steps", steps},
                               {"initial_save", initial_save},
                               {"saves", saves},
                               {"restores", restores},
                               {"whole_run", whole_run}};
    return run_job(jobs, sizeof jobs / sizeof *jobs, argc, argv);
}
