/* Kills a run that saves every step, again and again. STEWARD_KILLS says how often. */
#include <stdlib.h>
#include <sys/wait.h>

#include <steward/event_reader.h>
#include <steward/run_directory.h>

#include "base/clock.h"
#include "base/fs.h"

#include "support/tensorflow/trainer.h"

enum { KEEP = 3 };

static double random_fraction(void) {
    static unsigned short seed[3] = {1, 2, 3};
    return erand48(seed);
}

static int64_t newest_step(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const stw_checkpoint_info *latest = stw_checkpoint_list_latest(list);
    int64_t step = latest ? latest->step : 0;
    stw_checkpoint_list_destroy(list);
    return step;
}

/* Each start adds an event file. Beside those there is room for the checkpoints, one on its way in,
 * the state file, the graph and its next version, the lock and the staging directory. */
static void assert_no_pile(void) {
    stw_names files = {0};
    assert_ok(stw_fs_list("run", &files));
    size_t count = 0;
    for (size_t i = 0; i < files.count; i++) count += !stw_is_event_file(files.items[i]);
    stw_names_free(&files);
    assert_true(count <= 3 * (KEEP + 1) + 5);
    assert_false(file_exists("run/damaged-1"));
}

/* At a low priority on a busy machine, a start takes longer than assert_eventually() waits. */
static void await_step(const report *running, int64_t step) {
    for (double give_up = stw_now() + 900; running->steps_begun < step; stw_sleep(0.0005))
        if (waitpid(running->pid, NULL, WNOHANG) != 0 || stw_now() > give_up)
            fail_msg("a restart ended or hung:\n%s", running->log);
}

/* Lets it run two steps, which covers a whole save even in the background, and kills it within as
 * long again, plus 5 ms. Returns how long it took to begin. */
static double kill_in_mid_run(job work) {
    int64_t saved = newest_step();
    double started = stw_now();
    report *running = start_job(work);
    await_step(running, 1);
    double began = stw_now();
    await_step(running, 3);
    stw_sleep(random_fraction() * (stw_now() - began + 0.005));
    assert_int_equal(kill_job(running)->resumed_at, saved);
    assert_no_pile();
    return began - started;
}

static long wanted_kills(void) {
    const char *wanted = getenv("STEWARD_KILLS");
    return wanted ? strtol(wanted, NULL, 10) : 50;
}

/* Goes on past `kills` if none of them has fallen inside a save. */
static void soak(api_kind first, api_kind last, const char *model, long kills) {
    long in_saves = 0, i = 0;
    job work = {first, .model = model, .last_step = INT64_MAX / 2, .save_steps = 1, .keep = KEEP};
    for (; i < kills || (in_saves == 0 && i < kills + 50); i++) {
        work.api = first + (api_kind)(i % (last - first + 1));
        double start_secs = kill_in_mid_run(work);
        in_saves += is_staging("run");
        if (i % 5 != 0) continue;
        report *starting = start_job(work); /* one more, during the clean-up or the restore */
        stw_sleep(random_fraction() * start_secs);
        kill_job(starting);
    }
    work.last_step = newest_step() + 5;
    run_job(0, work);
    print_message("%ld kills in mid-run, %ld of them inside a save; checkpoints at the end: %s\n",
                  i, in_saves, steps_in("run"));
    assert_int_equal(newest_step(), work.last_step);
    RUN(0, first, "unbroken", model, .last_step = work.last_step);
    assert_int_equal(weights_in("run"), weights_in("unbroken"));
    assert_true(in_saves > 0 && work.last_step > kills / 2);
}

TEST(kills_through_each_of_tensorflows_apis) {
    soak(TRAINING_SESSION, BASIC_TRAIN_LOOP, "model", wanted_kills());
}

TEST(kills_of_a_hand_written_loop) {
    soak(HAND_WRITTEN_LOOP, HAND_WRITTEN_LOOP, "model", wanted_kills());
}

/* 20 MB lie in huge pages, and go to the disk in several direct writes and a short one. */
TEST(kills_of_a_session_with_a_large_state) {
    soak(TRAINING_SESSION, TRAINING_SESSION, "large", wanted_kills() / 10);
}

TEST(kills_of_a_loop_with_a_large_state) {
    soak(HAND_WRITTEN_LOOP, HAND_WRITTEN_LOOP, "large", wanted_kills() / 10);
}

RUN_TESTS(CASE(kills_through_each_of_tensorflows_apis), CASE(kills_of_a_hand_written_loop),
          CASE(kills_of_a_session_with_a_large_state), CASE(kills_of_a_loop_with_a_large_state))
