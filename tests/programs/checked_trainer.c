/* Trains in one of several ways for `steward check`, with a flaw or a quirk on request.
 *
 *     checked_trainer loop|session|monitored|supervisor|basic LOGDIR [TRAIT [LAST_STEP]]
 *
 * After its loop it creates the file "after", as a final export would. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <steward/steward.h>

#include "support/toy_engine.h"

static const char *logdir;
static const char *trait = "";
static int64_t last_step = 1000000000;

static uint64_t generator = 1;
static double weight;
static int64_t calls; /* in this launch, and never tracked */
static stw_saver *saver;

static bool has(const char *name) {
    return strcmp(trait, name) == 0;
}

static void mark(const char *name) {
    FILE *file = fopen(name, "w");
    if (!file || fclose(file) != 0) abort();
}

static stw_status *update(int64_t step) {
    calls++;
    generator = generator * 6364136223846793005U + 1;
    weight += (double)(generator >> 40) * (has("schedule") ? (double)(last_step - step) : 1);
    if (has("every-third") && calls % 3 == 0) weight /= 2;
    if (step != 3) return NULL;
    if (has("crash")) abort();
    if (has("stuck")) mark("stuck");
    while (has("stuck")) pause();
    if (has("rewind")) return stw_run_rewind("other", STW_BEST_STEP, NULL);
    if (has("input-ends")) return stw_status_create(STW_OUT_OF_RANGE, "no more input");
    return has("error") ? stw_status_create(STW_DATA_LOSS, "a bad batch") : NULL;
}

/* ---- A loop ---- */

static void report(stw_loop *loop) {
    stw_loop_loss(loop, has("loss") ? (double)calls : weight);
    if (has("counter")) stw_loop_scalar(loop, "seen", (double)calls);
    if (has("timing")) stw_loop_scalar(loop, "speed", getpid());
    if (has("stops") && calls == 5) stw_loop_stop(loop);
}

static float large[STW_LOOP_SMALL_BUFFER];

/* A small buffer, such as `weight`, may change before the mark. */
static void update_large(stw_loop *loop) {
    if (!has("late-mark")) stw_loop_before_update(loop);
    large[STW_LOOP_SMALL_BUFFER - 1]++;
    stw_loop_before_update(loop);
}

static stw_status *run_loop(void) {
    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = "other";
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = has("no-logdir") ? STW_NONE : logdir;
    options.last_step = last_step;
    options.keep = 0;
    options.warm_start = has("warm") ? &warm_start : NULL;
    options.marks_updates = has("mark") || has("late-mark");
    if (has("no-saving")) options.save_steps = 0;

    stw_loop *loop = stw_loop_create(&options);
    if (!has("nothing")) stw_loop_track(loop, "weight", STW_FLOAT64, &weight, 0, NULL);
    if (!has("nothing") && !has("untracked"))
        stw_loop_track(loop, "generator", STW_UINT64, &generator, 0, NULL);
    if (options.marks_updates) stw_loop_track_bytes(loop, "large", large, sizeof large);
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (has("warm") && weight == 0) abort();
        stw_loop_fail(loop, update(step));
        if (options.marks_updates) update_large(loop);
        report(loop);
    }
    mark("after");
    return stw_loop_finish(loop);
}

/* ---- Sessions ---- */

/* The program expects to find what it has saved, under the names that it gave. */
static stw_status *save_and_restore_by_hand(stw_session *session, int64_t step) {
    char prefix[64];
    (void)snprintf(prefix, sizeof prefix, "by-hand/model-%d", (int)step);
    STW_TRY(stw_saver_save(saver, session, "by-hand/model", step, NULL, NULL));
    STW_TRY(stw_saver_restore(saver, session, prefix));
    stw_checkpoint_list *list;
    STW_TRY(stw_checkpoint_list_read("by-hand", &list));
    if (!stw_checkpoint_list_latest(list)) abort();
    stw_checkpoint_list_destroy(list);
    return NULL;
}

static stw_status *take_step(void *user, stw_session *session, int64_t step) {
    (void)user;
    STW_TRY(update(step));
    if (has("by-hand")) STW_TRY(save_and_restore_by_hand(session, step));
    return stw_session_run_op(session, has("standstill") ? "noop" : "train");
}

static stw_status *train(void *user, stw_session *session) {
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, take_step, user);
    mark("after");
    return status;
}

static stw_status *run_session(stw_engine *engine) {
    stw_session_config config = STW_SESSION_CONFIG_INIT;
    if (has("server")) config.target = "toy://server";
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = logdir;
    options.summary_dir = "runs/../summaries";
    options.last_step = last_step;
    options.config = &config;
    stw_session *session;
    STW_TRY(stw_training_session_create(engine, &options, &session));
    return stw_session_finish(session, train(NULL, session));
}

static stw_status *run_monitored(stw_engine *engine) {
    stw_checkpoint_options saving = STW_CHECKPOINT_OPTIONS_INIT;
    saving.directory = logdir;
    saving.every_secs = 600;
    stw_event_options profiling = STW_EVENT_OPTIONS_INIT;
    profiling.directory = "profiles";
    profiling.every_steps = 2;
    stw_hook *hooks[2];
    STW_TRY(stw_checkpoint_hook(&saving, &hooks[0]));
    STW_TRY(stw_profiler_hook(&profiling, false, false, &hooks[1]));
    stw_monitored_options options = STW_MONITORED_OPTIONS_INIT;
    options.hooks = hooks;
    options.hook_count = 2;
    stw_session *session;
    STW_TRY(stw_monitored_session_create(engine, &options, &session));
    return stw_session_finish(session, train(NULL, session));
}

static stw_status *run_supervisor(stw_engine *engine, bool is_basic) {
    stw_supervisor_options options = STW_SUPERVISOR_OPTIONS_INIT;
    options.logdir = logdir;
    if (has("no-saving")) options.save_secs = 0;
    if (has("no-step")) options.global_step = STW_NONE;
    stw_supervisor *supervisor;
    STW_TRY(stw_supervisor_create(engine, &options, &supervisor));
    return is_basic ? stw_basic_train_loop(supervisor, take_step, NULL)
                    : stw_supervisor_manage(supervisor, train, NULL);
}

static stw_status *run(const char *kind) {
    if (strcmp(kind, "loop") == 0) return run_loop();
    stw_engine *engine = toy_engine();
    STW_TRY(stw_engine_track(engine, "weight", &weight, sizeof weight, false));
    if (!has("untracked"))
        STW_TRY(stw_engine_track(engine, "generator", &generator, sizeof generator, false));
    if (has("by-hand")) STW_TRY(stw_saver_create(engine, NULL, &saver));
    if (strcmp(kind, "session") == 0) return run_session(engine);
    if (strcmp(kind, "monitored") == 0) return run_monitored(engine);
    return run_supervisor(engine, strcmp(kind, "basic") == 0);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    logdir = argv[2];
    if (argc > 3) trait = argv[3];
    if (argc > 4) last_step = strtoll(argv[4], NULL, 10);
    if (has("clock")) generator = (uint64_t)time(NULL);
    if (has("pid")) generator = (uint64_t)getpid();
    (void)fputs("the trainer starts\n", stderr);
    return stw_exit_status(run(argv[1]));
}
