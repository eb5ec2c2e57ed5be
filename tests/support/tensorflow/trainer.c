/* The program's side. trainer_parent.c has the test's. */
#include "support/tensorflow/trainer.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <steward/log.h>
#include <steward/loop.h>
#include <steward/monitored_session.h>
#include <steward/supervisor.h>
#include <steward/training_session.h>

#include "base/clock.h"
#include "base/thread.h"
#include "lifecycle/preemption.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"

enum { WEIGHTS = 16384, LARGE_WEIGHTS = 5000001 };

static job work;
static report *shared;
static stw_safety safety = STW_SAFETY_INIT;
static stw_scaffold scaffold = STW_SCAFFOLD_INIT;
static struct {
    uint64_t generator;
    int64_t steps;
} data;

/* ---- Faults ---- */

static atomic_bool is_blocked;

static void *race_clock(void *unused) {
    for (; is_blocked; stw_system_clock.sleep(0.001)) test_clock_advance(0.5);
    return unused;
}

static void pause_for_parent(void) {
    shared->is_paused = true;
    for (; !shared->may_go_on; stw_system_clock.sleep(0.001))
        shared->was_preempted = stw_is_preempted();
}

static stw_status *block(stw_session *session) {
    pause_for_parent();
    pthread_t thread;
    is_blocked = true;
    assert_ok(stw_thread_spawn(race_clock, NULL, &thread));
    while (work.fault == STUCK_CODE) pause();
    stw_status *status = stw_session_run_op(session, "block");
    is_blocked = false;
    pthread_join(thread, NULL);
    return status;
}

/* A limit on file sizes, unlike a small file system, needs no privilege. */
static void fill_disk(void) {
    const struct rlimit limit = {WEIGHTS * sizeof(float) - 1, RLIM_INFINITY};
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

static stw_status *strike(fault what, stw_session *session) {
    if (what == PAUSE) pause_for_parent();
    if (what == FULL_DISK) fill_disk();
    if (what == BLOCKED_RUN || what == STUCK_CODE) return block(session);
    if (what == FAILED_STEP) return stw_status_create(STW_INTERNAL, "a bug");
    if (what == ABORTED_STEP) return stw_status_create(STW_ABORTED, "a task is gone");
    return NULL;
}

/* Counts a step as begun, and gives its fault. */
static fault begin(int64_t step) {
    static bool has_struck;
    if (shared->steps_begun == 0) shared->resumed_at = step;
    shared->steps_begun++;
    if (step + 1 != work.at_step || (has_struck && !work.every_time)) return NO_FAULT;
    has_struck = true;
    return work.fault;
}

static stw_status *on_rollback(void *user, stw_session *session, int64_t bad_step, int attempt) {
    (void)user;
    stw_log(STW_LOG_INFO, "rollback %d went from %" PRId64 " to %g", attempt, bad_step,
            fetch_number(session, "global_step"));
    if (!work.lowers_rate) return NULL;
    work.fault = NO_FAULT;
    stw_tensor *half = new_scalar(0.5F);
    stw_run *run = stw_run_create();
    stw_run_assign(run, "rate", half);
    stw_status *status = stw_session_run(session, run);
    stw_run_destroy(run);
    stw_tensor_destroy(half);
    return status;
}

static void on_hang(void *user, int64_t step) {
    (void)user, (void)step;
    if (work.fault == STUCK_CODE) _exit(EXIT_FAILURE);
}

static void on_sigterm(int number) {
    (void)number;
    stw_preempt(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is async-signal-safe */
}

static stw_status *fail_at_end(void *user, stw_context *context) {
    (void)user, (void)context;
    return work.fault == FAILING_END_HOOK ? stw_status_create(STW_INTERNAL, "a bug") : NULL;
}

/* ---- A step ---- */

static float draw_noise(void) {
    data.steps++;
    data.generator = data.generator * 6364136223846793005U + 1442695040888963407U;
    return work.tracks_nothing ? 0 : (float)(data.generator >> 56) / 256;
}

static stw_status *update(stw_session *session, float noise, fault what) {
    const char *names[] = {"noise", "poison", "spoil", "advance"};
    stw_tensor *feeds[] = {
        new_scalar(noise),
        new_scalar(what == NAN_LOSS        ? NAN
                   : what == INFINITE_LOSS ? INFINITY
                                           : 0),
        new_scalar(what == NAN_UPDATE ? NAN : 0),
        new_scalar(work.step_stands_still ? 0 : 1),
    };
    stw_run *run = stw_run_create();
    for (size_t i = 0; i < STW_COUNT(feeds); i++) stw_run_feed(run, names[i], feeds[i]);
    stw_run_target(run, "train");
    stw_run_fetch(run, "loss");
    stw_status *status = stw_session_run(session, run);
    stw_run_destroy(run);
    for (size_t i = 0; i < STW_COUNT(feeds); i++) stw_tensor_destroy(feeds[i]);
    return status;
}

static stw_status *train_step(void *user, stw_session *session, int64_t step) {
    (void)user;
    if (work.step_stands_still) step = data.steps;
    fault what = step < work.last_step ? begin(step) : END_OF_INPUT;
    if (what == END_OF_INPUT) return stw_status_create(STW_OUT_OF_RANGE, "no more input");
    float noise = draw_noise();
    STW_TRY(strike(what, session));
    STW_TRY(update(session, noise, what));
    if (work.secs_per_step > 0) test_clock_advance(work.secs_per_step);
    return work.scores ? stw_session_report(session, "score", work.scores[step]) : NULL;
}

static stw_status *train(void *user, stw_session *session) {
    while (!stw_session_should_stop(session)) {
        STW_TRY(stw_session_step(session, train_step, user));
        if (work.fault == FAILURE_BETWEEN_STEPS && data.steps == work.at_step)
            return stw_status_create(STW_INTERNAL, "a bug");
    }
    return NULL;
}

/* ---- The APIs. The process ends after one, so they free only what closing frees. ---- */

static stw_hook *failing_hook(void) {
    stw_hook_vtable vtable = STW_HOOK_VTABLE_INIT;
    vtable.end = fail_at_end;
    stw_hook *hook;
    assert_ok(stw_hook_create(&vtable, NULL, &hook));
    return hook;
}

static stw_status *through_training_session(stw_engine *engine) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = work.logdir;
    options.last_step = work.last_step;
    if (work.save_steps) options.save_steps = work.save_steps;
    if (work.summary_steps) options.summary_steps = work.summary_steps;
    if (work.scores) options.best_metric = "score";
    options.chief_only_hooks = (stw_hook *[]){failing_hook()};
    options.chief_only_hook_count = 1;
    options.scaffold = &scaffold;
    options.safety = &safety;
    stw_session *session;
    STW_TRY(stw_training_session_create(engine, &options, &session));
    return stw_session_finish(session, train(NULL, session));
}

static stw_status *through_monitored_session(stw_engine *engine, stw_session_manager manager) {
    stw_checkpoint_options checkpoints = STW_CHECKPOINT_OPTIONS_INIT;
    checkpoints.directory = manager.checkpoint_dir = work.logdir;
    checkpoints.every_steps = work.save_steps ? work.save_steps : 1000;
    if (work.scores) checkpoints.best_metric = "score";
    stw_hook *hooks[4] = {failing_hook()};
    STW_TRY(stw_checkpoint_hook(&checkpoints, &hooks[1]));
    STW_TRY(stw_stop_at_step_hook(work.last_step, STW_DEFAULT, &hooks[2]));
    STW_TRY(stw_nan_hook("loss", false, &hooks[3]));

    stw_monitored_options options = STW_MONITORED_OPTIONS_INIT;
    options.manager = &manager;
    options.hooks = hooks;
    options.hook_count = work.only_warns_of_nan ? 4 : 3;
    options.safety = &safety;
    stw_session *session;
    STW_TRY(stw_monitored_session_create(engine, &options, &session));
    return stw_session_finish(session, train(NULL, session));
}

static stw_status *through_supervisor(stw_engine *engine, stw_session_manager manager) {
    stw_supervisor_options options = STW_SUPERVISOR_OPTIONS_INIT;
    options.logdir = work.logdir;
    if (work.save_steps) options.save_secs = 0.001;
    options.manager = &manager;
    options.safety = &safety;
    stw_supervisor *supervisor;
    STW_TRY(stw_supervisor_create(engine, &options, &supervisor));
    stw_status *status = work.api == SUPERVISOR
                             ? stw_supervisor_manage(supervisor, train, NULL)
                             : stw_basic_train_loop(supervisor, train_step, NULL);
    stw_supervisor_destroy(supervisor);
    return status;
}

static stw_status *through_loop(void) {
    static float weights[LARGE_WEIGHTS];
    const int64_t count = strcmp(work.model, "large") == 0 ? LARGE_WEIGHTS : WEIGHTS;
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = work.logdir;
    options.last_step = work.last_step;
    if (work.save_steps) options.save_steps = work.save_steps;
    if (work.keep) options.keep = work.keep;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "w", STW_FLOAT32, weights, 1, &count);
    stw_loop_track_bytes(loop, "data", &data, sizeof data);
    for (int64_t step; stw_loop_next(loop, &step); stw_loop_loss(loop, weights[0])) {
        float noise = draw_noise();
        if (begin(step) == PAUSE) pause_for_parent();
        for (int64_t i = 0; i < count; i++) weights[i] += sinf(weights[i] * 7 + noise) / 8;
    }
    return stw_loop_finish(loop);
}

static stw_status *through_api(void) {
    if (work.api == HAND_WRITTEN_LOOP) return through_loop();
    stw_engine *engine = open_model(text("durability/%s.meta", work.model));
    if (!work.tracks_nothing) STW_TRY(stw_engine_track(engine, "data", &data, sizeof data, false));
    stw_saver_options retention = STW_SAVER_OPTIONS_INIT;
    retention.keep = work.keep;
    retention.keep_every_hours = work.keep_every_hours;
    if (work.keep) STW_TRY(stw_saver_create(engine, &retention, &scaffold.saver));
    scaffold.warm_start = work.warm_start;
    stw_session_manager manager = STW_SESSION_MANAGER_INIT;
    manager.scaffold = &scaffold;

    /* Without its capabilities, root obeys file modes as anyone does. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    if (work.is_unprivileged)
        assert_true(syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){{0}}) == 0);

    if (work.api == TRAINING_SESSION) return through_training_session(engine);
    if (work.api == MONITORED_SESSION) return through_monitored_session(engine, manager);
    return through_supervisor(engine, manager);
}

/* ---- The process ---- */

static void append_to_log(void *user, stw_log_level level, const char *message) {
    (void)user, (void)level;
    size_t used = strlen(shared->log);
    (void)snprintf(shared->log + used, sizeof shared->log - used, "%s\n", message);
}

static void (*handler_of(int number))(int) {
    struct sigaction action;
    assert_true(sigaction(number, NULL, &action) == 0);
    return action.sa_handler;
}

static int run_program(void) {
    assert_true(setenv("CMOCKA_TEST_ABORT", "1", 1) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    void (*own)(int) = work.has_own_handler ? on_sigterm : SIG_DFL;
    assert_true(signal(SIGTERM, own) != SIG_ERR && signal(SIGINT, SIG_DFL) != SIG_ERR);
    stw_log_set_handler(append_to_log, NULL);
    if (work.secs_per_step > 0 || work.fault == BLOCKED_RUN || work.fault == STUCK_CODE ||
        work.fault == ABORTED_STEP || work.fault == FULL_DISK) {
        test_clock_start();
        test_clock_advance(work.start_secs);
    }
    safety.watchdog_secs = work.watchdog_secs;
    safety.max_rollbacks = work.max_rollbacks;
    safety.on_rollback = on_rollback;
    safety.on_hang = on_hang;

    stw_status *status = through_api();
    shared->sleeps = test_clock_sleeps();
    assert_true(handler_of(SIGTERM) == own && handler_of(SIGINT) == SIG_DFL &&
                handler_of(SIGUSR1) == SIG_DFL);
    return stw_exit_status(status);
}

report *start_job(job wanted) {
    enum { REPORTS = 9 };
    static report *reports;
    static size_t starts;
    if (!reports) {
        reports = mmap(NULL, REPORTS * sizeof *reports, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        assert_true(reports != MAP_FAILED);
        TF_DeleteBuffer(TF_GetAllOpList()); /* which each child would otherwise build again */
    }
    shared = memset(&reports[starts++ % REPORTS], 0, sizeof *shared);
    shared->resumed_at = -1;
    work = wanted;
    if (!work.logdir) work.logdir = "run";
    if (!work.model) work.model = "model";

    assert_true(fflush(NULL) == 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) _exit(run_program());
    shared->pid = pid;
    return shared;
}
