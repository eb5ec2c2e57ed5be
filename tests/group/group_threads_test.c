/* What a group decides together, when something happens to one rank alone. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fs.h"
#include "support/loops.h"
#include "support/ranks.h"
#include "support/test.h"

enum { RANKS = 3, ODD_ONE = 2 };

typedef struct {
    stw_loop *loop;
    int rank;
    int64_t step;
    double weight, own;
    bool breaks;
} trainer;

static stw_loop_options options;
static stw_safety safety;
static void (*in_step)(trainer *self); /* after the update */
static void (*before_update)(trainer *self);
static void (*after_loop)(trainer *self);
static atomic_int steps_taken;
static atomic_bool has_happened;

static void set_up(int64_t last_step, void (*event)(trainer *self)) {
    options = loop_options(last_step);
    safety = *options.safety;
    options.safety = &safety;
    in_step = event;
    before_update = after_loop = NULL;
    steps_taken = 0;
    has_happened = false;
}

static stw_status *train(const stw_group *group) {
    stw_loop_options mine = options;
    mine.group = group;
    trainer self = {stw_loop_create(&mine), .rank = group->rank};
    stw_loop_track_replica(self.loop, "w", STW_FLOAT64, &self.weight, 0, NULL);
    stw_loop_track(self.loop, "own", STW_FLOAT64, &self.own, 0, NULL);
    while (!self.breaks && stw_loop_next(self.loop, &self.step)) {
        if (self.weight != (double)self.step || self.own != (double)(self.step * self.rank))
            stw_loop_fail(self.loop, stw_status_format(STW_INTERNAL, "mixed steps"));
        if (before_update) before_update(&self);
        self.weight++;
        self.own += self.rank;
        steps_taken++;
        stw_loop_loss(self.loop, self.rank);
        if (in_step) in_step(&self);
    }
    if (after_loop) after_loop(&self);
    return stw_loop_finish(self.loop);
}

static bool happens_once(const trainer *self, int64_t step) {
    return self->rank == ODD_ONE && self->step == step && !atomic_exchange(&has_happened, true);
}

static const char *checkpoints(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const char *steps = "";
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        steps = text("%s %d%s", steps, (int)info->step, info->best_rank ? "*" : "");
    stw_checkpoint_list_destroy(list);
    return steps;
}

/* ---- Saving and resuming ---- */

TEST(the_ranks_write_one_checkpoint_and_one_curve_of_their_mean) {
    set_up(2, NULL);
    assert_ok(run_ranks(RANKS, train));
    options.last_step = 4;
    options.snapshot_limit = 0;
    assert_ok(run_ranks(RANKS, train));
    assert_int_equal(steps_taken, 4 * RANKS);
    assert_int_equal(logged("restored"), 1);
    assert_true(saved_number(4, "w") == 4 && saved_number(4, "steward/rank-2/own") == 8);
    assert_false(is_staging("run"));

    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    const stw_curve *loss = stw_curves_find(curves, "loss");
    assert_true(loss && loss->count == 4 && loss->points[3].value == 1);
    stw_curves_destroy(curves);
}

static void wait_for_own_checkpoint(trainer *self) {
    char index[64];
    (void)snprintf(index, sizeof index, "run/model.ckpt-%d.index", (int)self->step);
    bool exists = false;
    for (double end = stw_now() + 30; !exists && stw_now() < end; stw_sleep(0.001))
        stw_status_free(stw_fs_exists(index, &exists));
    if (!exists) stw_loop_fail(self->loop, stw_status_format(STW_INTERNAL, "no checkpoint"));
}

TEST(a_checkpoint_does_not_wait_for_the_next_step_to_end) {
    set_up(3, wait_for_own_checkpoint);
    assert_ok(run_ranks(RANKS, train));
}

static void ask_for_save(trainer *self) {
    if (happens_once(self, 2)) stw_loop_save(self->loop);
}

TEST(one_rank_may_ask_for_a_save) {
    set_up(5, ask_for_save);
    options.save_steps = 100;
    assert_ok(run_ranks(RANKS, train));
    assert_string_equal(checkpoints(), " 5 3 0");
}

TEST(the_clock_saves_all_ranks_at_one_step) {
    set_up(300, NULL);
    options.save_steps = STW_DEFAULT;
    options.save_secs = 1e-4;
    options.keep = 0;
    assert_ok(run_ranks(RANKS, train));
    int saved = 0;
    for (int step = 1; step < 300; step++) {
        if (!file_exists(text("run/model.ckpt-%d.index", step))) continue;
        assert_true(saved_number(step, "steward/rank-1/own") == step);
        saved++;
    }
    assert_true(saved > 0);
}

TEST(a_quiet_step_takes_one_exchange) {
    size_t counts[2];
    for (int i = 0; i < 2; i++) {
        assert_ok(stw_fs_remove_tree("run"));
        set_up(10 + 100 * i, NULL);
        options.save_steps = 1000;
        assert_ok(run_ranks(RANKS, train));
        counts[i] = exchange_count;
    }
    assert_int_equal(counts[1] - counts[0], 100);
}

TEST(a_damaged_or_missing_shard_makes_all_fall_back) {
    set_up(4, NULL);
    assert_ok(run_ranks(RANKS, train));
    write_text("run/model.ckpt-4.data-00002-of-00003", "no number and no other");
    assert_ok(stw_fs_remove("run/model.ckpt-3.data-00001-of-00003"));
    set_up(5, NULL);
    assert_ok(run_ranks(RANKS, train));
    assert_int_equal(steps_taken, 3 * RANKS);
    assert_int_equal(logged("falling back"), 2);
    assert_int_equal(logged("restored"), 1);
}

/* ---- Stopping ---- */

static void preempt(trainer *self) {
    if (happens_once(self, 2)) stw_preempt();
}

TEST(a_preemption_stops_all_at_one_step) {
    set_up(9, preempt);
    options.save_steps = 100;
    assert_error(run_ranks(RANKS, train), STW_PREEMPTED, "stw_preempt()");
    assert_string_equal(checkpoints(), " 3 0");
    assert_ok(run_ranks(RANKS, train));
    assert_int_equal(steps_taken, 9 * RANKS);
}

static void outlast_grace(trainer *self) {
    preempt(self);
    for (double end = stw_now() + 30; self->step == 2 && stw_now() < end; stw_sleep(0.001))
        if (logged("did not end within")) return;
}

TEST(a_step_that_outlasts_the_grace_period_is_warned_of_and_saved) {
    set_up(9, outlast_grace);
    options.stop_grace_secs = 0;
    assert_error(run_ranks(RANKS, train), STW_PREEMPTED, "");
    assert_true(logged("did not end within") > 0);
    assert_true(saved_number(3, "w") == 3);
}

static void stop_and_break(trainer *self) {
    if (happens_once(self, 2)) stw_loop_stop(self->loop), self->breaks = true;
}

TEST(a_stop_on_one_rank_finishes_the_run) {
    set_up(9, stop_and_break);
    assert_ok(run_ranks(RANKS, train));
    assert_ok(run_ranks(RANKS, train));
    assert_int_equal(steps_taken, 3 * RANKS);
}

static void just_break(trainer *self) {
    self->breaks = happens_once(self, 2);
}

TEST(a_bare_break_fails_all) {
    set_up(9, just_break);
    assert_error(run_ranks(RANKS, train), STW_FAILED_PRECONDITION, "rank 2: step 3 was left");
    assert_string_equal(checkpoints(), " 2 1 0");
}

static void break_beside_retry(trainer *self) {
    stop_and_break(self);
    if (self->rank == 1 && self->step == 2) retry_step(self->loop);
}

TEST(none_goes_back_once_a_rank_has_left) {
    set_up(9, break_beside_retry);
    assert_error(run_ranks(RANKS, train), STW_ABORTED, "rank 1: again");
}

static void misuse(trainer *self) {
    if (happens_once(self, 2)) stw_loop_track(self->loop, "late", STW_FLOAT64, &self->own, 0, NULL);
}

TEST(an_error_on_one_rank_lets_all_save_that_step) {
    set_up(9, misuse);
    options.save_steps = 100;
    assert_error(run_ranks(RANKS, train), STW_FAILED_PRECONDITION, "rank 2: cannot track 'late'");
    assert_string_equal(checkpoints(), " 3 0");
}

static void end_input(trainer *self) {
    if (self->step < 2 || (has_happened && self->rank != ODD_ONE)) return;
    self->weight--, self->own -= self->rank;
    stw_loop_fail(self->loop, stw_status_format(STW_OUT_OF_RANGE, "no input"));
}

TEST(the_input_must_end_on_all_ranks_at_once) {
    set_up(9, end_input);
    has_happened = true;
    assert_error(run_ranks(RANKS, train), STW_FAILED_PRECONDITION, "some ranks only");
    has_happened = false;
    assert_ok(run_ranks(RANKS, train));
    assert_string_equal(checkpoints(), " 2 1 0");
}

/* ---- Going back ---- */

static void retry(trainer *self) {
    if (happens_once(self, 3)) retry_step(self->loop);
}

static void report_nan(trainer *self) {
    if (happens_once(self, 3)) stw_loop_loss(self->loop, NAN);
}

static void hide_nan(trainer *self) {
    if (happens_once(self, 3)) self->own = NAN;
}

static void assert_goes_back(void (*event)(trainer *self), const char *cause) {
    set_up(4, event);
    options.save_steps = 2;
    safety.max_rollbacks = 1;
    assert_ok(run_ranks(RANKS, train));
    assert_int_equal(logged(cause), 1);
}

TEST(all_go_back_after_a_failure_on_one) {
    assert_goes_back(retry, "rank 2: again");
    assert_int_equal(steps_taken, 6 * RANKS);
}

TEST(or_after_its_nan_loss) {
    assert_goes_back(report_nan, "rank 2: step 4: NaN loss");
}

TEST(or_after_nan_in_its_state) {
    assert_goes_back(hide_nan, "'steward/rank-2/own' has become NaN");
    assert_true(saved_number(4, "steward/rank-2/own") == 8);
}

static void drift(trainer *self) {
    if (happens_once(self, 1)) self->weight += 1e-9;
}

TEST(replicas_that_differ_are_named_and_not_saved) {
    set_up(9, drift);
    assert_error(run_ranks(RANKS, train), STW_FAILED_PRECONDITION, "'w' on ranks 0 and 2");
    assert_string_equal(checkpoints(), " 1 0");
}

/* ---- A disk that fails one rank ---- */

static int refusals;
static atomic_int refusals_left;

static int refuse_last_rank(const char *path, int flags) {
    bool is_refused = (flags & O_CREAT) && strstr(path, "/2.data") && !strstr(path, "parts-1/");
    if (!is_refused || refusals_left <= 0) return stw_system_fs.open(path, flags);
    refusals_left--;
    errno = EIO;
    return -1;
}

static void break_disk(trainer *self) {
    if (happens_once(self, 1)) refusals_left = refusals;
}

static void use_failing_disk(int count) {
    refusals = count;
    static stw_fs table;
    table = stw_system_fs;
    table.open = refuse_last_rank;
    stw_fs_replace(&table);
    refusals_left = 0;
}

TEST(a_failed_write_on_one_rank_is_tried_again_by_all) {
    use_failing_disk(2);
    set_up(4, break_disk);
    options.save_steps = 2;
    safety.save_retry_secs = 60;
    assert_ok(run_ranks(RANKS, train));
    assert_int_equal(logged("trying again"), 2);
    assert_string_equal(checkpoints(), " 4 0");
    assert_false(is_staging("run"));
}

TEST(or_fails_all) {
    use_failing_disk(99);
    set_up(4, break_disk);
    options.save_steps = 2;
    assert_error(run_ranks(RANKS, train), STW_UNKNOWN, "rank 2: ");
    assert_string_equal(checkpoints(), " 0");
}

/* ---- The best checkpoint ---- */

static void evaluate_on_one(trainer *self) {
    if (self->rank == ODD_ONE) stw_loop_scalar(self->loop, "error", fabs(self->weight - 2));
}

TEST(a_metric_from_one_rank_ranks_and_stops_all) {
    set_up(99, evaluate_on_one);
    options.best_metric = "error";
    options.patience = 3;
    options.keep = 1;
    assert_ok(run_ranks(RANKS, train));
    assert_string_equal(checkpoints(), " 5 2*");
}

/* Takes slow steps until the ranked checkpoint is there, and then asks for two more. */
static void wait_for_best(trainer *self) {
    static _Thread_local int steps_since;
    bool exists = false;
    stw_status_free(stw_fs_exists("run/model.ckpt-2.index", &exists));
    if (!exists) stw_sleep(0.001);
    if (exists) stw_loop_save(self->loop);
    if (exists && ++steps_since == 2) stw_loop_stop(self->loop);
}

static void evaluate_beside_broken_disk(trainer *self) {
    break_disk(self);
    if (self->step == 1) stw_loop_scalar(self->loop, "error", 1);
    if (self->step > 1) wait_for_best(self);
}

TEST(a_ranked_save_that_fails_once_is_kept_and_the_run_goes_on) {
    use_failing_disk(1);
    set_up(100000, evaluate_beside_broken_disk);
    options.best_metric = "error";
    options.save_steps = 100000;
    safety.save_retry_secs = 60;
    assert_ok(run_ranks(RANKS, train));
    assert_contains(checkpoints(), " 2* 0");
}

static void evaluate_and_end_input(trainer *self) {
    if (self->step == 2) stw_loop_scalar(self->loop, "error", 1);
    end_input(self);
}

TEST(a_metric_from_the_step_that_finds_no_input_counts) {
    set_up(9, evaluate_and_end_input);
    options.best_metric = "error";
    assert_ok(run_ranks(RANKS, train));
    assert_string_equal(checkpoints(), " 2* 1 0");
}

static void evaluate_on_all(trainer *self) {
    if (happens_once(self, 7)) self->own++;
    stw_loop_scalar(self->loop, "error", fabs(self->weight - 1 - self->rank));
}

TEST(with_evaluates_first_all_rank_the_state_before_the_step) {
    set_up(6, NULL);
    options.best_metric = "error";
    options.evaluates_first = true;
    options.save_steps = 100;
    options.keep = 1;
    before_update = evaluate_on_all;
    assert_ok(run_ranks(RANKS, train));
    assert_string_equal(checkpoints(), " 6 2*");
    assert_true(saved_number(2, "w") == 2);
    options.last_step = 9;
    assert_error(run_ranks(RANKS, train), STW_FAILED_PRECONDITION, "rank 2: 'error' came after");
}

static void evaluate_own_part(trainer *self) {
    if (self->rank > 0) stw_loop_scalar(self->loop, "error", self->rank);
}

TEST(a_metric_after_the_loop_is_the_mean_of_those_who_give_it) {
    set_up(2, NULL);
    options.best_metric = "error";
    after_loop = evaluate_own_part;
    assert_ok(run_ranks(RANKS, train));
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const stw_checkpoint_info *best = stw_checkpoint_list_best(list);
    assert_true(best && best->step == 2 && best->metric_value == 1.5);
    stw_checkpoint_list_destroy(list);
}

/* ---- State that only one rank has ---- */

static stw_status *train_with_own_as_replica(const stw_group *group) {
    stw_loop_options mine = options;
    mine.group = group;
    double own = 0;
    stw_loop *loop = stw_loop_create(&mine);
    stw_loop_drop(loop, "w");
    stw_loop_track_replica(loop, "own", STW_FLOAT64, &own, 0, NULL);
    while (stw_loop_next(loop, NULL)) own++;
    return stw_loop_finish(loop);
}

static void make_own_equal(trainer *self) {
    self->own = 7;
}

TEST(it_becomes_a_replica_only_if_its_copies_are_equal) {
    set_up(1, NULL);
    assert_ok(run_ranks(RANKS, train));
    assert_error(run_ranks(2, train), STW_FAILED_PRECONDITION, "stw_loop_track_replica()");
    assert_error(run_ranks(2, train_with_own_as_replica), STW_FAILED_PRECONDITION, "ranks 0 and 1");
    set_up(2, make_own_equal);
    assert_ok(run_ranks(RANKS, train));
    options.last_step = 3;
    assert_ok(run_ranks(2, train_with_own_as_replica));
    assert_true(saved_number(3, "own") == 8);
}

static atomic_int inits;

static stw_status *count_init(void *user, const char *name) {
    (void)user, (void)name;
    inits++;
    return NULL;
}

static stw_status *train_with_more_on_rank_1(const stw_group *group) {
    stw_loop_options mine = options;
    mine.group = group;
    double weight = 0, extra = 0;
    void *lazy = NULL;
    stw_loop *loop = stw_loop_create(&mine);
    stw_loop_track_replica(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    if (group->rank == 1) {
        stw_loop_track(loop, "more/extra", STW_FLOAT64, &extra, 0, NULL);
        stw_loop_track_pointer(loop, "more/lazy", STW_FLOAT64, &lazy, 0, NULL);
        stw_loop_optional(loop, "more/*", count_init, NULL);
    }
    while (stw_loop_next(loop, NULL)) weight++;
    return stw_loop_finish(loop);
}

TEST(it_resumes_even_while_empty_and_starts_anew_on_other_ranks) {
    set_up(1, NULL);
    assert_ok(run_ranks(2, train_with_more_on_rank_1));
    assert_ok(run_ranks(2, train_with_more_on_rank_1));
    assert_int_equal(inits, 2);
    assert_ok(run_ranks(4, train_with_more_on_rank_1));
    assert_int_equal(inits, 4);
}

/* ---- The start ---- */

static stw_status *train_with_own_seed(const stw_group *group) {
    stw_loop_options mine = options;
    mine.group = group;
    stw_loop *loop = stw_loop_create(&mine);
    stw_loop_hparams(loop, &(stw_hparam){"seed", STW_HPARAM_NUMBER, .number = group->rank}, 1);
    stw_loop_fix_hparam(loop, "seed");
    while (stw_loop_next(loop, NULL)) {}
    return stw_loop_finish(loop);
}

TEST(a_fixed_hyperparameter_must_be_the_same_on_all) {
    set_up(1, NULL);
    assert_error(run_ranks(2, train_with_own_seed), STW_INVALID_ARGUMENT, "fixed hyperparameter");
}

static stw_loop_options odd_options;

static stw_status *train_with_odd_options(const stw_group *group) {
    stw_loop_options mine = group->rank == ODD_ONE ? odd_options : options;
    mine.group = group;
    stw_loop *loop = stw_loop_create(&mine);
    double weight = 0;
    stw_loop_track_replica(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    while (!stw_loop_status(loop) && stw_loop_next(loop, NULL)) steps_taken++;
    return stw_loop_finish(loop);
}

TEST(so_must_the_source_of_a_warm_start) {
    set_up(2, NULL);
    assert_ok(run_ranks(1, train));
    stw_warm_start sources[2] = {STW_WARM_START_INIT, STW_WARM_START_INIT};
    sources[0].path = "run/model.ckpt-1";
    sources[1].path = "run/model.ckpt-2";
    options.logdir = "warm";
    options.warm_start = &sources[0];
    odd_options = options;
    odd_options.warm_start = &sources[1];
    assert_error(run_ranks(RANKS, train_with_odd_options), STW_FAILED_PRECONDITION,
                 "different weights");

    for (int i = 0; i < 2; i++) {
        stw_bundle *bundle;
        assert_ok(stw_bundle_open(sources[i].path, &bundle));
        sources[i].path = text("%d.safetensors", i);
        assert_ok(stw_safetensors_export(sources[i].path, bundle, NULL));
        stw_bundle_close(bundle);
    }
    assert_error(run_ranks(RANKS, train_with_odd_options), STW_FAILED_PRECONDITION,
                 "different weights");
}

TEST(other_options_on_one_rank_fail_all_before_a_step) {
    set_up(2, NULL);
    odd_options = options;
    odd_options.last_step = 3;
    assert_error(run_ranks(RANKS, train_with_odd_options), STW_INVALID_ARGUMENT, "ranks 0 and 2");
    odd_options.last_step = -5;
    assert_error(run_ranks(RANKS, train_with_odd_options), STW_INVALID_ARGUMENT,
                 "rank 2: last_step");
    odd_options = options;
    odd_options.logdir = "elsewhere";
    assert_error(run_ranks(RANKS, train_with_odd_options), STW_FAILED_PRECONDITION, "they share");
    options.hook_count = 1;
    assert_error(run_ranks(2, train_with_odd_options), STW_UNIMPLEMENTED, "no hooks");
    assert_int_equal(steps_taken, 0);
}

TEST(a_rank_with_no_group_is_told_so_and_goes_on) {
    assert_int_equal(setenv("PMI_SIZE", "4", 1), 0);
    set_up(1, NULL);
    assert_ok(run_ranks(1, train));
    assert_int_equal(logged("has no group"), 0);
    assert_ok(stw_loop_finish(stw_loop_create(&options)));
    assert_int_equal(logged("PMI_SIZE says that this process is one of 4"), 1);
    assert_int_equal(unsetenv("PMI_SIZE"), 0);
}

RUN_TESTS(
    CASE(the_ranks_write_one_checkpoint_and_one_curve_of_their_mean),
    CASE(a_checkpoint_does_not_wait_for_the_next_step_to_end), CASE(one_rank_may_ask_for_a_save),
    CASE(the_clock_saves_all_ranks_at_one_step), CASE(a_quiet_step_takes_one_exchange),
    CASE(a_damaged_or_missing_shard_makes_all_fall_back), CASE(a_preemption_stops_all_at_one_step),
    CASE(a_step_that_outlasts_the_grace_period_is_warned_of_and_saved),
    CASE(a_stop_on_one_rank_finishes_the_run), CASE(a_bare_break_fails_all),
    CASE(none_goes_back_once_a_rank_has_left), CASE(an_error_on_one_rank_lets_all_save_that_step),
    CASE(the_input_must_end_on_all_ranks_at_once), CASE(all_go_back_after_a_failure_on_one),
    CASE(or_after_its_nan_loss), CASE(or_after_nan_in_its_state),
    CASE(replicas_that_differ_are_named_and_not_saved),
    CASE(a_failed_write_on_one_rank_is_tried_again_by_all), CASE(or_fails_all),
    CASE(a_metric_from_one_rank_ranks_and_stops_all),
    CASE(a_ranked_save_that_fails_once_is_kept_and_the_run_goes_on),
    CASE(a_metric_from_the_step_that_finds_no_input_counts),
    CASE(with_evaluates_first_all_rank_the_state_before_the_step),
    CASE(a_metric_after_the_loop_is_the_mean_of_those_who_give_it),
    CASE(it_becomes_a_replica_only_if_its_copies_are_equal),
    CASE(it_resumes_even_while_empty_and_starts_anew_on_other_ranks),
    CASE(a_fixed_hyperparameter_must_be_the_same_on_all), CASE(so_must_the_source_of_a_warm_start),
    CASE(other_options_on_one_rank_fail_all_before_a_step),
    CASE(a_rank_with_no_group_is_told_so_and_goes_on))
