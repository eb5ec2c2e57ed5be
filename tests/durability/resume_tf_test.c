/* What a restart keeps: paths, retention, the input's position, and warm starts. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "support/tensorflow/trainer.h"

/* ---- Paths ---- */

static void copy_directory(const char *from, const char *to) {
    stw_names files = {0};
    assert_ok(stw_fs_list(from, &files));
    assert_ok(stw_fs_make_directory(to));
    for (size_t i = 0; i < files.count; i++)
        assert_ok(stw_fs_duplicate(text("%s/%s", from, files.items[i]),
                                   text("%s/%s", to, files.items[i])));
    stw_names_free(&files);
}

static const char *absolute(const char *name) {
    char here[PATH_MAX];
    assert_non_null(realpath(".", here));
    return text("%s/%s", here, name);
}

TEST(a_run_can_be_moved_and_copied) {
    EACH_API(d) {
        RUN(0, d, d % 2 ? "a" : absolute("a"), .last_step = 7);
        assert_ok(stw_fs_rename("a", "b"));
        assert_int_equal(RUN(0, d, absolute("b"), .last_step = 20)->resumed_at, 7);
        copy_directory("b", "c");
        assert_int_equal(RUN(0, d, absolute("c"), .last_step = 30, .keep = 1)->resumed_at, 20);
        assert_string_equal(steps_in("b"), "0 7 20");
        assert_string_equal(steps_in("c"), "30");
        assert_int_equal(weights_in("c"), weights_after(d, 30));
    }
}

static void check_path(api_kind which, const char *logdir) {
    RUN(0, which, logdir, .last_step = 7, .keep = 2);
    assert_int_equal(RUN(0, which, logdir, .last_step = 30, .keep = 2)->resumed_at, 7);
    assert_string_equal(steps_in(logdir), "7 30");
    assert_int_equal(weights_in(logdir), weights_after(which, 30));
}

static void check_glob_characters(api_kind which) {
    RUN(0, which, "axb", .last_step = 7, .tracks_nothing = true);
    const char *neighbour = files_in("axb");
    const char *const names[] = {"lr[0.1]", "a*b", "q?", "s[1]", "back\\slash"};
    for (size_t i = 0; i < STW_COUNT(names); i++) check_path(which, names[i]);
    assert_string_equal(files_in("axb"), neighbour);
}

TEST(glob_characters_with_tensorflow) {
    check_glob_characters(TRAINING_SESSION);
}

TEST(glob_characters_with_a_hand_written_loop) {
    check_glob_characters(HAND_WRITTEN_LOOP);
}

/* ---- Retention ---- */

TEST(retention_by_count_spans_launches) {
    EACH_API(d) {
        RUN(0, .last_step = 5, .save_steps = 1);
        write_text("run/model.ckpt-1.notes", "mine");
        write_text("run/notes.txt", "mine");
        RUN(0, d, .last_step = 6, .save_steps = 1);
        RUN(0, d, .last_step = 7, .save_steps = 1);
        assert_ok(stw_fs_rename("run/model.ckpt-1.notes", "run/more.txt"));
        assert_string_equal(steps_in("run"), "3 4 5 6 7");
        RUN(0, d, .last_step = 8, .save_steps = 1, .keep = 2);
        assert_string_equal(steps_in("run"), "7 8");
        assert_string_equal(read_text("run/notes.txt"), "mine");
    }
}

/* The hours end during steps 6, 11 and 17. */
TEST(retention_by_time_spans_launches) {
    job work = {
        .last_step = 9, .save_steps = 1, .keep = 1, .keep_every_hours = 1, .secs_per_step = 660};
    run_job(0, work);
    work.last_step = 20;
    work.start_secs = 9 * work.secs_per_step;
    run_job(0, work);
    assert_string_equal(steps_in("run"), "6 11 17 20");
}

TEST(the_best_stays_across_launches) {
    const double losses[] = {5, 1, 4, NAN, 3, 2};
    RUN(0, TRAINING_SESSION, "whole", .last_step = 6, .keep = 2, .scores = losses);
    assert_string_equal(steps_in("whole"), "2 5 6");
    for (int64_t steps = 2; steps <= 6; steps += 2)
        RUN(0, MONITORED_SESSION, .last_step = steps, .keep = 2, .scores = losses);
    assert_string_equal(steps_in("run"), "2 5 6");
}

/* ---- State inside the graph ---- */

/* Gives the log of the resumed run. */
static const char *check_resume(const char *model, bool is_exact) {
    const char *whole = text("%s-whole", model);
    RUN(0, .logdir = whole, .model = model, .last_step = 20);
    assert_null(strstr(RUN(0, .logdir = model, .model = model, .last_step = 10)->log, "exact"));
    const char *log = RUN(0, .logdir = model, .model = model, .last_step = 20)->log;
    assert_int_equal(weights_in(model) == weights_in(whole), is_exact);
    assert_int_equal(strstr(log, "this is not an exact resume") == NULL, is_exact);
    return log;
}

TEST(an_iterator_without_a_saveable_warns_that_it_restarts) {
    assert_contains(check_resume("iterator", false),
                    "the iterator 'OneShotIterator' is not saved, so its input restarts");
}

/* The model's initializer is a random op too, which does no harm. */
TEST(an_iterator_with_a_saveable_resumes_exactly) {
    check_resume("saved_iterator", true);
}

TEST(queues_and_random_ops_warn_too) {
    assert_contains(check_resume("queue", false), "the queue 'input_producer' is not saved");
    assert_contains(check_resume("random", false), "op 'dice/RandomUniform' (and 2 more) is not");
    assert_contains(check_resume("random_in_function", false), "'dice/RandomStandardNormal' is");
}

/* ---- Warm starts ---- */

static stw_warm_start from(const char *path) {
    stw_warm_start options = STW_WARM_START_INIT;
    options.path = path;
    return options;
}

TEST(a_warm_start_takes_all_but_the_step_and_is_ignored_on_resume) {
    EACH_API(d) {
        RUN(0, .logdir = "source", .last_step = 7);
        const stw_warm_start warm = from("source");
        assert_int_equal(RUN(0, d, .last_step = 2, .warm_start = &warm)->resumed_at, 0);
        assert_int_equal(checksum_at("run/model.ckpt-0", "w"), weights_in("source"));
        assert_ok(stw_fs_remove_tree("source"));
        assert_int_equal(RUN(0, d, .last_step = 3, .warm_start = &warm)->resumed_at, 2);
    }
}

TEST(a_warm_start_from_a_saved_model) {
    const stw_warm_start warm = from(fixture("durability/saved_model"));
    assert_int_equal(RUN(0, .last_step = 1, .warm_start = &warm)->resumed_at, 0);
    assert_int_equal(checksum_at("run/model.ckpt-0", "w"),
                     checksum_at(text("%s/variables/variables", warm.path), "w"));
}

TEST(a_warm_start_by_name_map) {
    RUN(0, .logdir = "source", .last_step = 7);
    stw_warm_start warm = from("source/model.ckpt-7");
    assert_contains(RUN(0, .logdir = "cold", .model = "renamed", .warm_start = &warm)->log,
                    "'v' starts cold");
    warm.variables = (const char *[]){"v"};
    warm.keys = (const char *[]){"w"};
    warm.variable_count = 1;
    RUN(0, .model = "renamed", .warm_start = &warm);
    assert_int_equal(checksum_at("run/model.ckpt-0", "v"), weights_in("source"));
}

TEST(a_bad_warm_start_is_an_error_and_saves_nothing) {
    RUN(0, .logdir = "source", .last_step = 1);
    stw_warm_start warm = from("source");
    assert_contains(RUN(1, .model = "wider", .warm_start = &warm)->log, "float32[16385]");
    warm = from("nowhere");
    assert_contains(RUN(1, .warm_start = &warm)->log, "cannot warm-start from 'nowhere'");
    warm = from("hdfs://host/run");
    assert_contains(RUN(1, .warm_start = &warm)->log, "s3://");
    assert_string_equal(steps_in("run"), "");
}

RUN_TESTS(CASE(a_run_can_be_moved_and_copied), CASE(glob_characters_with_tensorflow),
          CASE(glob_characters_with_a_hand_written_loop), CASE(retention_by_count_spans_launches),
          CASE(retention_by_time_spans_launches), CASE(the_best_stays_across_launches),
          CASE(an_iterator_without_a_saveable_warns_that_it_restarts),
          CASE(an_iterator_with_a_saveable_resumes_exactly), CASE(queues_and_random_ops_warn_too),
          CASE(a_warm_start_takes_all_but_the_step_and_is_ignored_on_resume),
          CASE(a_warm_start_from_a_saved_model), CASE(a_warm_start_by_name_map),
          CASE(a_bad_warm_start_is_an_error_and_saves_nothing))
