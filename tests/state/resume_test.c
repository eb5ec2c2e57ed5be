/* What a resume does besides loading: optional state, callbacks, and hyperparameters. */
#include <math.h>
#include <stdio.h>

#include "support/loops.h"
#include "support/test.h"
#include "support/test_clock.h"

static double weight;
static double average;

static stw_loop *create(int64_t last_step) {
    stw_loop_options options = loop_options(last_step);
    options.save_steps = 100;
    stw_loop *loop = stw_loop_create(&options);
    weight = 0;
    stw_loop_track(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    return loop;
}

static stw_status *train(stw_loop *loop, int64_t failing_step) {
    for (int64_t step; stw_loop_next(loop, &step);) {
        average = (average + ++weight) / 2;
        if (step == failing_step) retry_step(loop), failing_step = -1;
    }
    return stw_loop_finish(loop);
}

/* ---- Optional state ---- */

static stw_status *copy_weight(void *user, const char *name) {
    assert_string_equal(name, "average/w");
    *(double *)user = weight;
    return NULL;
}

static stw_loop *with_average(stw_loop *loop, stw_init_fn *init) {
    average = 100;
    stw_loop_track(loop, "average/w", STW_FLOAT64, &average, 0, NULL);
    stw_loop_optional(loop, "average/*", init, &average);
    return loop;
}

TEST(an_average_added_later_starts_from_the_restored_weights) {
    assert_ok(train(create(4), -1));
    assert_ok(train(with_average(create(5), copy_weight), -1));
    assert_true(weight == 5 && average == 4.5);
    assert_ok(train(with_average(create(6), copy_weight), -1));
    assert_true(average == 5.25);
    assert_int_equal(logged("lacks the optional 'average/w'"), 1);
}

TEST(a_new_run_initialises_optional_state_too) {
    assert_ok(train(with_average(create(1), copy_weight), -1));
    assert_true(average == 0.5);
    assert_int_equal(logged("lacks"), 0);
}

TEST(going_back_to_a_checkpoint_without_it_starts_it_anew) {
    test_clock_start();
    assert_ok(train(create(4), -1));
    assert_ok(train(with_average(create(6), NULL), 5));
    assert_true(average == ((100 + 5) / 2.0 + 6) / 2);
    assert_int_equal(logged("lacks the optional"), 2);
}

static void warm_start_with_average(stw_init_fn *init) {
    stw_warm_start warm_start = STW_WARM_START_INIT;
    warm_start.path = "run";
    stw_loop_options options = loop_options(0);
    options.logdir = STW_NONE;
    options.warm_start = &warm_start;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    if (init) with_average(loop, init);
    if (!init) average = 100, stw_loop_track(loop, "average/w", STW_FLOAT64, &average, 0, NULL);
    assert_ok(train(loop, -1));
}

TEST(what_a_warm_start_supplies_is_not_initialised_again) {
    assert_ok(train(with_average(create(1), copy_weight), -1));
    warm_start_with_average(copy_weight);
    assert_true(weight == 1 && average == 0.5);
}

TEST(a_warm_start_that_falls_back_keeps_nothing_of_the_damaged_checkpoint) {
    assert_ok(train(create(4), -1));
    assert_ok(train(with_average(create(5), copy_weight), -1));
    FILE *file = fopen("run/model.ckpt-5.data-00000-of-00001", "r+");
    assert_true(file && fseek(file, 15, SEEK_SET) == 0 && fputc('x', file) == 'x');
    assert_int_equal(fclose(file), 0);
    warm_start_with_average(NULL);
    assert_true(weight == 4 && average == 100);
}

TEST(optional_state_must_be_tracked_and_fit) {
    stw_loop *loop = create(1);
    stw_loop_optional(loop, "average/*", NULL, NULL);
    assert_error(train(loop, -1), STW_NOT_FOUND, "'average/*': track it first");

    assert_ok(train(with_average(create(1), NULL), -1));
    float narrow;
    loop = create(2);
    stw_loop_track(loop, "average/w", STW_FLOAT32, &narrow, 0, NULL);
    stw_loop_optional(loop, "average/w", NULL, NULL);
    assert_error(train(loop, -1), STW_INVALID_ARGUMENT, "'average/w'");
}

/* ---- The callback ---- */

static stw_status *note_restore(void *user, int64_t step, bool is_new_run) {
    const char **notes = user;
    *notes = text("%s %g@%d%s", *notes, weight, (int)step, is_new_run ? "(new)" : "");
    return NULL;
}

TEST(the_callback_follows_a_start_a_resume_and_a_retry) {
    test_clock_start();
    const char *notes = "";
    for (int64_t last_step = 3; last_step <= 6; last_step += 3) {
        stw_loop *loop = create(last_step);
        stw_loop_on_restore(loop, note_restore, (void *)&notes);
        assert_ok(train(loop, 4));
    }
    assert_string_equal(notes, " 0@0(new) 3@3 3@3");
}

static stw_status *change_weight(void *user, stw_session *session, int64_t bad_step, int attempt) {
    (void)user, (void)session, (void)bad_step, (void)attempt;
    weight = 7;
    return NULL;
}

TEST(it_sees_what_a_rollback_has_changed) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = 1;
    safety.on_rollback = change_weight;
    stw_loop_options options = loop_options(1);
    options.safety = &safety;
    stw_loop *loop = stw_loop_create(&options);
    weight = 0;
    stw_loop_track(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    const char *notes = "";
    stw_loop_on_restore(loop, note_restore, (void *)&notes);
    while (stw_loop_next(loop, NULL)) stw_loop_loss(loop, weight == 0 ? NAN : 1);
    assert_ok(stw_loop_finish(loop));
    assert_string_equal(notes, " 0@0(new) 0@0 7@0");
}

static stw_status *refuse_restore(void *user, int64_t step, bool is_new_run) {
    (void)user, (void)step, (void)is_new_run;
    return stw_status_format(STW_DATA_LOSS, "the data file is gone");
}

TEST(its_error_ends_the_loop_and_blames_no_checkpoint) {
    assert_ok(train(create(3), -1));
    stw_loop *loop = create(6);
    stw_loop_on_restore(loop, refuse_restore, NULL);
    assert_error(train(loop, -1), STW_DATA_LOSS, "the data file is gone");
    assert_false(file_exists("run/damaged-1"));
    assert_true(weight == 3);
}

/* ---- Hyperparameters ---- */

static stw_loop *with_hparams(stw_loop *loop, double rate, const char *schedule) {
    const stw_hparam hparams[] = {{"rate", STW_HPARAM_NUMBER, .number = rate},
                                  {"clips", STW_HPARAM_BOOL, .number = 1},
                                  {"schedule", STW_HPARAM_STRING, .string = schedule}};
    stw_loop_hparams(loop, hparams, schedule ? 3 : 2);
    return loop;
}

TEST(a_resume_says_once_which_hyperparameters_changed) {
    assert_ok(train(with_hparams(create(1), 0.1F, "cosine"), -1));
    assert_ok(train(with_hparams(create(2), 0.1F, "cosine"), -1));
    assert_int_equal(logged("hyperparameter"), 0);
    assert_ok(train(with_hparams(create(3), 3e-4, "linear"), -1));
    assert_ok(train(with_hparams(create(4), 3e-4, NULL), -1));
    assert_ok(train(with_hparams(create(5), 3e-4, "step"), -1));
    assert_int_equal(logged("'rate' was 0.1, and is now 0.0003"), 1);
    assert_int_equal(logged("'schedule' was \"cosine\", and is now \"linear\""), 1);
    assert_int_equal(logged("'schedule' was \"linear\", and is now not given"), 1);
    assert_int_equal(logged("'schedule' was not given, and is now \"step\""), 1);
    assert_int_equal(logged("hyperparameter"), 4);
}

TEST(values_that_differ_only_in_their_last_digits_are_shown_so) {
    assert_ok(train(with_hparams(create(1), 0.1F, NULL), -1));
    assert_ok(train(with_hparams(create(2), 0.1, NULL), -1));
    assert_int_equal(logged("was 0.10000000149011612, and is now 0.1"), 1);
}

TEST(they_outlast_a_launch_that_gives_none_and_may_come_in_a_step) {
    assert_ok(train(with_hparams(create(1), 1, NULL), -1));
    assert_ok(train(create(2), -1));
    stw_loop *loop = create(3);
    while (stw_loop_next(loop, NULL)) with_hparams(loop, 2, NULL);
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(logged("'rate' was 1, and is now 2"), 1);
}

static stw_status *train_fixed(int64_t last_step, double rate, const char *fixed) {
    stw_loop *loop = with_hparams(create(last_step), rate, "cosine");
    stw_loop_fix_hparam(loop, fixed);
    return train(loop, -1);
}

TEST(a_fixed_hyperparameter_must_not_change) {
    assert_ok(train_fixed(1, 1, "rate"));
    assert_error(train_fixed(2, 2, "rate"), STW_FAILED_PRECONDITION, "'rate' was 1, and is now 2");
    assert_false(file_exists("run/model.ckpt-2.index"));
    assert_error(train_fixed(2, 1, "rat"), STW_NOT_FOUND, "'rat' is fixed");
    assert_ok(train_fixed(2, 2, "schedule"));
}

TEST(an_amended_checkpoint_keeps_them) {
    stw_loop *loop = with_hparams(create(9), 1, "cosine");
    assert_true(stw_loop_next(loop, NULL));
    stw_loop_fail(loop, stw_status_format(STW_OUT_OF_RANGE, "no input"));
    assert_ok(stw_loop_finish(loop));
    assert_error(train_fixed(10, 2, "rate"), STW_FAILED_PRECONDITION, "'rate' was 1");
}

RUN_TESTS(CASE(an_average_added_later_starts_from_the_restored_weights),
          CASE(a_new_run_initialises_optional_state_too),
          CASE(going_back_to_a_checkpoint_without_it_starts_it_anew),
          CASE(what_a_warm_start_supplies_is_not_initialised_again),
          CASE(a_warm_start_that_falls_back_keeps_nothing_of_the_damaged_checkpoint),
          CASE(optional_state_must_be_tracked_and_fit),
          CASE(the_callback_follows_a_start_a_resume_and_a_retry),
          CASE(it_sees_what_a_rollback_has_changed),
          CASE(its_error_ends_the_loop_and_blames_no_checkpoint),
          CASE(a_resume_says_once_which_hyperparameters_changed),
          CASE(values_that_differ_only_in_their_last_digits_are_shown_so),
          CASE(they_outlast_a_launch_that_gives_none_and_may_come_in_a_step),
          CASE(a_fixed_hyperparameter_must_not_change), CASE(an_amended_checkpoint_keeps_them))
