/* Launches one run again and again, in child processes that meet random signals, failures and
 * kills, until it is finished. The seed picks the options, the way to end, and the events.
 *
 * After each launch:
 * - every checkpoint holds exactly the state after its step, and a ranked one that step's value;
 * - success means that the newest is the last step's, and records the reason;
 * - a preemption means that no complete step is lost.
 * In the end the run is as one that nothing interrupted, and one more launch changes nothing. */
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <steward/steward.h>

#include "base/fs.h"
#include "support/test.h"
#include "support/test_clock.h"
#include "support/toy_engine.h"

enum { RUNS = 150, STEPS = 24, BEST_STEP = 8, EVALUATION_STEPS = 4, PATIENCE = 3 };

static uint64_t seed;

static int pick(int choices) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((seed >> 33) % (uint64_t)choices);
}

static struct {
    bool is_session, has_hook, marks_updates, evaluates_first, blocks;
    int64_t save_steps, summary_steps;
    stw_run_end end;
} plan;

static struct launch {
    int steps_begun;
    int64_t last_complete; /* or -1 if the latest step was not */
} * launch;

static double score_of(int64_t step) {
    return fabs((double)step - BEST_STEP);
}

static int64_t last_step(void) {
    if (plan.end != STW_RUN_OUT_OF_PATIENCE) return STEPS;
    return BEST_STEP + PATIENCE * EVALUATION_STEPS + plan.evaluates_first;
}

/* ---- Events ---- */

typedef enum { SIGNAL, KILL, LOST_TASK, BUG, NAN_LOSS, NAN_WEIGHT, FULL_DISK, NOTHING } event;

static atomic_int changes_until_kill;
static atomic_int failing_syncs;

static int rename_or_die(const char *from, const char *to) {
    if (--changes_until_kill == 0) (void)raise(SIGKILL);
    return stw_system_fs.rename(from, to);
}

static int sync_or_die(int fd) {
    (void)fd;
    if (--changes_until_kill == 0) (void)raise(SIGKILL);
    errno = ENOSPC;
    return failing_syncs > 0 && failing_syncs-- > 0 ? -1 : 0;
}

/* In the middle of a step, whose state is half updated. */
static event meet_event(void) {
    launch->steps_begun++;
    launch->last_complete = -1;
    event met = pick(6) == 0 ? (event)pick(NOTHING) : NOTHING;
    if (met == SIGNAL || met == KILL) (void)raise(met == KILL ? SIGKILL : SIGTERM);
    if (met == FULL_DISK) failing_syncs = pick(4) ? 1 + pick(12) : INT_MAX;
    return met;
}

static stw_status *failure_of(event met) {
    return stw_status_create(met == LOST_TASK ? STW_ABORTED
                             : met == BUG     ? STW_INTERNAL
                                              : STW_OK,
                             "planned");
}

/* ---- The programs ---- */

static stw_safety safety = STW_SAFETY_INIT;
static int64_t steps_taken[2 * STW_LOOP_SMALL_BUFFER / sizeof(int64_t)];

#define APPLY_PLAN(options)                                                                        \
    ((options).logdir = "run", (options).save_steps = plan.save_steps, (options).keep = 3,         \
     (options).last_step = plan.end == STW_RUN_AT_LAST_STEP ? STEPS : STW_DEFAULT,                 \
     (options).snapshot_limit = plan.blocks ? 0 : STW_DEFAULT, (options).best_metric = "score",    \
     (options).patience = plan.end == STW_RUN_OUT_OF_PATIENCE ? PATIENCE : 0,                      \
     (options).summary_steps = plan.summary_steps, (options).safety = &safety,                     \
     (options).hooks = &hook, (options).hook_count = plan.has_hook)

static stw_status *stop_at_the_end(void *user, stw_context *context) {
    (void)user;
    if (plan.end == STW_RUN_STOPPED && stw_context_step(context) == STEPS)
        stw_context_request_stop(context);
    return NULL;
}

static void take_step(stw_loop *loop, int64_t step, double *weight) {
    if (plan.evaluates_first && step % EVALUATION_STEPS == 0)
        stw_loop_scalar(loop, "score", score_of(step));
    bool is_right = *weight == toy_weight(step) && steps_taken[0] == step;
    *weight = is_right ? toy_weight(step + 1) : NAN;
    event met = meet_event();
    stw_loop_fail(loop, failure_of(met));
    stw_loop_loss(loop, met == NAN_LOSS ? NAN : 1);
    if (met == LOST_TASK || met == BUG || met == NAN_LOSS) return;

    if (met == NAN_WEIGHT) *weight = NAN;
    stw_loop_before_update(loop);
    for (size_t i = 0; i < STW_COUNT(steps_taken); i++) steps_taken[i]++;
    if (!plan.evaluates_first && (step + 1) % EVALUATION_STEPS == 0)
        stw_loop_scalar(loop, "score", score_of(step + 1));
    if (plan.end == STW_RUN_STOPPED && !plan.has_hook && step + 1 == STEPS) stw_loop_stop(loop);
    if (!isnan(*weight)) launch->last_complete = step + 1;
}

static stw_status *train_loop(stw_hook *hook) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    APPLY_PLAN(options);
    options.marks_updates = plan.marks_updates;
    options.evaluates_first = plan.evaluates_first;
    double weight = toy_weight(0);
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    stw_loop_track_bytes(loop, "steps", steps_taken, sizeof steps_taken);
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (plan.end == STW_RUN_OUT_OF_INPUT && step == STEPS)
            stw_loop_fail(loop, stw_status_create(STW_OUT_OF_RANGE, "no more"));
        else
            take_step(loop, step, &weight);
    }
    weight = -1; /* the program uses its state up, and measures something else */
    stw_loop_scalar(loop, "score", score_of(last_step()));
    return stw_loop_finish(loop);
}

static stw_status *step_session(void *user, stw_session *session, int64_t step) {
    (void)user;
    if (plan.end == STW_RUN_OUT_OF_INPUT && step == STEPS)
        return stw_status_create(STW_OUT_OF_RANGE, "no more");
    STW_TRY(stw_session_run_op(session, "train"));
    event met = meet_event();
    STW_TRY(failure_of(met));
    if (met == NAN_LOSS) return stw_session_report(session, "loss", NAN);
    steps_taken[0]++;
    if ((step + 1) % EVALUATION_STEPS == 0)
        STW_TRY(stw_session_report(session, "score", score_of(step + 1)));
    launch->last_complete = step + 1;
    return steps_taken[0] == step + 1 ? NULL : stw_status_create(STW_DATA_LOSS, "a wrong resume");
}

static stw_status *train_session(stw_hook *hook) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    APPLY_PLAN(options);
    stw_engine *engine = toy_engine();
    toy_engine_allow_snapshots(engine);
    STW_TRY(stw_engine_track(engine, "steps", steps_taken, sizeof *steps_taken, false));
    stw_session *session;
    STW_TRY(stw_training_session_create(engine, &options, &session));
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, step_session, NULL);
    return stw_session_finish(session, status);
}

static int run_child(void) {
    static stw_fs table;
    table = stw_system_fs;
    table.rename = rename_or_die;
    table.fsync = sync_or_die;
    stw_fs_replace(&table);
    test_clock_start();
    safety.max_rollbacks = 3;
    safety.save_retry_secs = 200;
    safety.backoff_secs = 0;
    stw_hook *hook;
    const stw_hook_vtable vtable = {sizeof vtable, .after_step = stop_at_the_end};
    stw_status *status = stw_hook_create(&vtable, NULL, &hook);
    if (!status) status = plan.is_session ? train_session(hook) : train_loop(hook);
    return stw_status_code(status) == STW_DATA_LOSS ? EX_DATAERR : stw_exit_status(status);
}

/* Gives the exit status, or -1 for a kill. */
static int run_launch(bool may_kill_in_a_save) {
    *launch = (struct launch){.last_complete = -1};
    changes_until_kill = may_kill_in_a_save && pick(2) ? 1 + pick(80) : -1;
    seed += (uint64_t)pick(1 << 30);
    pid_t child = fork();
    if (child == 0) _exit(run_child());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status)) assert_int_equal(WTERMSIG(status), SIGKILL);
    return WIFSIGNALED(status) ? -1 : WEXITSTATUS(status);
}

/* ---- The invariants ---- */

static void check_checkpoint(const stw_checkpoint_info *info) {
    static int64_t saved[STW_COUNT(steps_taken)];
    stw_bundle *bundle;
    double weight;
    assert_ok(stw_bundle_open(info->prefix, &bundle));
    assert_ok(stw_bundle_read_into(bundle, "w", &weight, sizeof weight));
    assert_true(weight == toy_weight(info->step));
    if (!plan.is_session) assert_ok(stw_bundle_read_into(bundle, "steps", saved, sizeof saved));
    for (size_t i = 0; !plan.is_session && i < STW_COUNT(saved); i++)
        assert_int_equal(saved[i], info->step);
    if (info->best_rank) assert_true(info->metric_value == score_of(info->step));
    if (info->end > STW_RUN_PREEMPTED) assert_int_equal(info->step, last_step());
    stw_bundle_close(bundle);
}

static void check_launch(int exit_status) {
    assert_true(exit_status <= 1 || exit_status == EX_TEMPFAIL);
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        if (!info->damage) check_checkpoint(info);
    info = stw_checkpoint_list_latest(list);
    if (exit_status == EX_TEMPFAIL && launch->last_complete >= 0) {
        assert_int_equal(info->step, launch->last_complete);
        assert_int_equal(info->end, STW_RUN_PREEMPTED);
    }
    if (exit_status == 0) {
        assert_int_equal(info->end, plan.end);
        assert_int_equal(stw_checkpoint_list_best(list)->step, BEST_STEP);
    }
    stw_checkpoint_list_destroy(list);
}

static ino_t newest_index(void) {
    struct stat about;
    assert_ok(stw_fs_stat(text("run/model.ckpt-%d.index", (int)last_step()), &about));
    return about.st_ino;
}

static void make_plan(void) {
    plan.is_session = pick(3) == 0;
    plan.end = (stw_run_end)(STW_RUN_AT_LAST_STEP + pick(4));
    plan.has_hook = plan.is_session || pick(3) == 0;
    plan.marks_updates = pick(2);
    plan.evaluates_first = !plan.is_session && pick(2);
    plan.blocks = pick(3) == 0;
    plan.save_steps = 1 + pick(7);
    plan.summary_steps = pick(2);
}

TEST(a_run_ends_as_if_nothing_had_interrupted_it) {
    launch = mmap(NULL, sizeof *launch, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(launch != MAP_FAILED);
    int counts[3] = {0}; /* of kills, failures and preemptions */
    const char *first = getenv("STEWARD_SEED");
    for (int run = 0; run < RUNS; run++) {
        seed = (first ? strtoul(first, NULL, 10) : 0) + (uint64_t)run;
        make_plan();
        int exit_status;
        do {
            check_launch(exit_status = run_launch(true));
            if (exit_status != 0) counts[exit_status < 0 ? 0 : exit_status == 1 ? 1 : 2]++;
        } while (exit_status != 0);

        ino_t index = newest_index();
        assert_int_equal(run_launch(false), 0);
        assert_int_equal(launch->steps_begun, 0);
        assert_int_equal(newest_index(), index);
        assert_ok(stw_fs_remove_tree("run"));
    }
    print_message("%d kills, %d failures, %d preemptions\n", counts[0], counts[1], counts[2]);
    for (size_t i = 0; i < STW_COUNT(counts); i++) assert_true(counts[i] > RUNS / 4);
}

RUN_TESTS(CASE(a_run_ends_as_if_nothing_had_interrupted_it))
