/* Steward's side of the differential test: training_setup_tf MODEL LOGDIR [SETTING=NUMBER]...
 *
 * Trains once, and prints a line for each callback. differential/reference.py is the same program
 * in Python, and describes the settings. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <steward/steward.h>
#include <string.h>

#include "support/tensorflow/models.h"

enum { TRAINING, MONITORED, SINGULAR, SUPERVISOR };
enum { MAX_HOOKS = 12 };

static char **settings;
static const char *logdir;
static stw_hook *hooks[MAX_HOOKS];
static size_t hook_count;
static stw_run *final_ops;

static int64_t setting(const char *name) {
    size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return strtoll(*word + length + 1, NULL, 10);
    return STW_DEFAULT;
}

static bool has(const char *name) {
    return setting(name) != STW_DEFAULT;
}

static stw_status *say(const char *who, const char *what) {
    printf("%s %s\n", who, what);
    return NULL;
}

/* ---- A hook, a listener and a log that say what they see ---- */

static stw_status *begin(void *name, stw_context *context) {
    (void)context;
    return say(name, "begin");
}

static stw_status *after_create_session(void *name, stw_context *context) {
    return say(name, text("after_create_session %" PRId64, stw_context_step(context)));
}

static stw_status *before_run(void *name, stw_context *context, stw_run *request) {
    (void)context;
    stw_run_fetch(request, "cost");
    return say(name, "before_run");
}

static stw_status *after_run(void *name, stw_context *context, const stw_run *request) {
    return say(name, text("after_run %" PRId64 " cost=%.9g", stw_context_step(context),
                          stw_run_number(request, "cost")));
}

static stw_status *end(void *name, stw_context *context) {
    (void)context;
    return say(name, "end");
}

static stw_status *tracing_hook(char *name, stw_hook **out) {
    const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .after_create_session = after_create_session,
        .before_run = before_run,
        .after_run = after_run,
        .end = end,
    };
    return stw_hook_create(&vtable, name, out);
}

static stw_status *listener_begin(void *name) {
    return say(name, "begin");
}

static stw_status *before_save(void *name, stw_session *session, int64_t step) {
    (void)session;
    return say(name, text("before_save %" PRId64, step));
}

static stw_status *after_save(void *name, stw_session *session, int64_t step, bool *out_stop) {
    (void)session;
    *out_stop = step == setting("listener_stops_at");
    return say(name, text("after_save %" PRId64, step));
}

static stw_status *listener_end(void *name, stw_session *session, int64_t step) {
    (void)session;
    return say(name, text("end %" PRId64, step));
}

static void print_logged_tensors(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level;
    if (strncmp(message, "cost = ", strlen("cost = ")) == 0) printf("log %s\n", message);
}

/* ---- The hooks that the settings ask for ---- */

static stw_hook **next_hook(void) {
    assert_true(hook_count < MAX_HOOKS);
    return &hooks[hook_count++];
}

static stw_status *fail_once(void *user, stw_run *request) {
    (void)user, (void)request;
    static int64_t runs;
    if (++runs != setting("fail_at")) return NULL;
    return stw_status_create((stw_code)setting("fail_with"), "injected");
}

static void add_checkpoint_hook(void) {
    const stw_checkpoint_listener listener = {sizeof listener, listener_begin, before_save,
                                              after_save,      listener_end,   "listener"};
    stw_checkpoint_options options = STW_CHECKPOINT_OPTIONS_INIT;
    options.directory = logdir;
    options.every_steps = setting("save_steps");
    options.listeners = (const stw_checkpoint_listener *[]){&listener};
    options.listener_count = 1;
    assert_ok(stw_checkpoint_hook(&options, next_hook()));
}

static void add_logging_hook(void) {
    stw_logging_options options = STW_LOGGING_OPTIONS_INIT;
    options.tensors = (const char *[]){"cost"};
    options.tensor_count = 1;
    options.every_runs = setting("log_runs");
    options.at_end = true;
    assert_ok(stw_logging_hook(&options, next_hook()));
}

static void add_profiler_hook(void) {
    stw_event_options options = STW_EVENT_OPTIONS_INIT;
    options.directory = logdir;
    options.every_steps = setting("profile_steps");
    assert_ok(stw_profiler_hook(&options, true, false, next_hook()));
}

static void add_hooks(void) {
    if (setting("api") != TRAINING) add_checkpoint_hook();
    if (has("last_step") || has("num_steps"))
        assert_ok(stw_stop_at_step_hook(setting("last_step"), setting("num_steps"), next_hook()));
    if (has("log_runs")) add_logging_hook();
    if (has("profile_steps")) add_profiler_hook();
    if (has("final_ops")) assert_ok(stw_final_ops_hook(final_ops, next_hook()));
    assert_ok(tracing_hook("hook", next_hook()));
    if (has("fail_at")) assert_ok(stw_feed_hook(fail_once, NULL, next_hook()));
}

/* ---- The APIs ---- */

static stw_status *open_training_session(stw_engine *engine, stw_session **out) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.hooks = hooks;
    options.hook_count = hook_count;
    options.chief_only_hooks = &hooks[hook_count];
    options.chief_only_hook_count = has("chief_only");
    assert_ok(tracing_hook("chief", next_hook()));
    options.is_chief = !has("worker");
    options.logdir = logdir;
    options.save_steps = setting("save_steps");
    options.keep = (int)setting("keep");
    options.save_graph = !has("no_graph");
    options.summary_steps = setting("summary_steps");
    if (has("rate_steps")) options.step_rate_steps = setting("rate_steps");
    return stw_training_session_create(engine, &options, out);
}

static stw_status *open_monitored_session(stw_engine *engine, stw_session **out) {
    stw_session_manager manager = STW_SESSION_MANAGER_INIT;
    manager.checkpoint_dir = logdir;
    stw_monitored_options options = STW_MONITORED_OPTIONS_INIT;
    options.manager = &manager;
    options.hooks = hooks;
    options.hook_count = hook_count;
    options.singular = setting("api") == SINGULAR;
    return stw_monitored_session_create(engine, &options, out);
}

static stw_status *run_monitored(stw_engine *engine) {
    add_hooks();
    stw_session *session;
    STW_TRY(setting("api") == TRAINING ? open_training_session(engine, &session)
                                       : open_monitored_session(engine, &session));
    stw_status *status = NULL;
    for (int64_t i = 0; !status && i != setting("runs") && !stw_session_should_stop(session); i++)
        status = stw_session_run_op(session, "train");
    return stw_session_finish(session, status);
}

static stw_status *supervised_steps(void *supervisor, stw_session *session) {
    stw_run *run = stw_run_create();
    stw_run_target(run, "train");
    stw_run_fetch(run, "summary");
    stw_status *status = NULL;
    for (int64_t i = 0; !status && i != setting("runs"); i++) {
        if ((status = stw_session_run(session, run))) break;
        const stw_bytes *summary = stw_tensor_data(stw_run_result(run, "summary"));
        status =
            stw_supervisor_summary_computed(supervisor, summary->data, summary->size, STW_DEFAULT);
    }
    stw_run_destroy(run);
    return status;
}

static stw_status *run_supervisor(stw_engine *engine) {
    stw_supervisor_options options = STW_SUPERVISOR_OPTIONS_INIT;
    options.logdir = logdir;
    options.summary_secs = 0;
    stw_supervisor *supervisor;
    STW_TRY(stw_supervisor_create(engine, &options, &supervisor));
    stw_status *status = stw_supervisor_manage(supervisor, supervised_steps, supervisor);
    stw_supervisor_destroy(supervisor);
    return status;
}

int main(int argc, char **argv) {
    assert_true(argc >= 3);
    logdir = argv[2];
    settings = &argv[3];
    stw_log_set_handler(print_logged_tensors, NULL);
    final_ops = stw_run_create();
    stw_run_fetch(final_ops, "state");
    stw_engine *engine;
    assert_ok(stw_tensorflow_open(argv[1], NULL, &engine));

    stw_status *status =
        setting("api") == SUPERVISOR ? run_supervisor(engine) : run_monitored(engine);
    if (has("final_ops")) printf("final %.9g\n", stw_run_number(final_ops, "state"));
    printf("outcome %d\n", stw_status_code(status));
    (void)fprintf(stderr, "%s\n", stw_status_message(status));

    stw_status_free(status);
    for (size_t i = 0; i < hook_count; i++) stw_hook_destroy(hooks[i]);
    stw_run_destroy(final_ops);
    stw_engine_destroy(engine);
    return fflush(stdout) != 0;
}
