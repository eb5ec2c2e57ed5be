/* A loop whose run directory is a URL. */
#include <ftw.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "remote/trainer.h"
#include "support/events.h"

static trainer run;
static atomic_bool is_down, is_slow, is_held;

static fake_fault link_state(const fake_call *call) {
    bool is_data = strcmp(call->operation, "put") == 0 && strstr(call->name, ".data-");
    for (double give_up = 0; is_data && is_slow && test_keep_waiting(&give_up);) is_held = true;
    return is_down ? FAKE_FAILS : FAKE_WORKS;
}

static void set_up(int64_t last_step) {
    is_down = is_slow = is_held = false;
    fake_store_start((fake_hooks){.before = link_state});
    new_trainer(&run, last_step);
}

static stw_status *train_to(int64_t last_step) {
    run.options.last_step = last_step;
    return train(&run);
}

static uint64_t room;

static int add_room(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)path, (void)place;
    if (kind == FTW_F && about->st_blocks > 0 && about->st_size == SHARD_SIZE)
        room += 120 * (uint64_t)about->st_size / about->st_nlink;
    return 0;
}

static uint64_t shards_in_cache(void) {
    room = 0;
    assert_int_equal(nftw("cache", add_room, 16, FTW_PHYS), 0);
    return room / 120 / SHARD_SIZE;
}

/* ---- The store is the truth ---- */

TEST(an_empty_disk_downloads_only_the_newest_checkpoint) {
    set_up(4);
    run.options.keep = 3;
    assert_ok(train(&run));
    assert_string_equal(steps_in("store"), "4 3 2");
    wipe_cache();
    assert_ok(train_to(6));
    assert_true(run.first_step == 4 && run.weights[0] == 6);
    assert_int_equal(fake_bytes_got("*.data-*"), SHARD_SIZE);
    assert_int_equal(logged("restored " URL "/model.ckpt-4"), 1);
    assert_string_equal(steps_in("store"), "6 5 4");
    assert_int_equal(fake_count("*.data-*"), 3);
}

TEST(a_cache_that_agrees_saves_the_download) {
    set_up(2);
    assert_ok(train(&run));
    assert_ok(train_to(4));
    assert_int_equal(load_step(URL, STW_LOAD_LATEST), 4);
    assert_int_equal(fake_bytes_got("*.data-*"), 0);
}

TEST(a_damaged_cache_costs_only_the_download) {
    set_up(2);
    assert_ok(train(&run));
    const char *kept = text("cache/%s/kept", files_in("cache"));
    corrupt(text("%s/%s", kept, files_in(kept)));
    assert_ok(train_to(3));
    assert_int_equal(run.first_step, 2);
    assert_int_equal(logged("damaged"), 0);
}

TEST(a_cache_that_is_ahead_or_behind_does_not_count) {
    set_up(2);
    assert_ok(train(&run));
    assert_ok(stw_fs_rename("cache", "behind"));
    assert_ok(train_to(5));
    assert_ok(stw_fs_rename("cache", "ahead"));
    assert_ok(stw_fs_rename("behind", "cache"));
    assert_ok(train_to(6));
    assert_int_equal(run.first_step, 5);

    wipe_cache();
    assert_ok(stw_fs_rename("ahead", "cache"));
    assert_ok(stw_fs_remove_tree("store"));
    assert_ok(train_to(1));
    assert_true(run.first_step == 0 && run.weights[0] == 1);
}

static void delete_run(trainer *self, stw_loop *loop, int64_t step) {
    (void)self, (void)loop;
    if (step == 3) assert_ok(stw_fs_remove_tree("store"));
}

TEST(a_run_that_is_deleted_under_its_launch_stops_and_then_starts_afresh) {
    set_up(STW_DEFAULT);
    run.on_step = delete_run;
    assert_error(train(&run), STW_FAILED_PRECONDITION, "was deleted");
    assert_ok(train_to(2));
    assert_int_equal(run.first_step, 0);
    assert_int_equal(fake_count("*.data-*"), 2);
}

static void delete_before_state_file(const fake_call *call) {
    if (strcmp(call->operation, "list") == 0 && fake_count("*-00000004-*.json") > 0 && !is_held) {
        is_held = true;
        stw_status_free(stw_fs_remove_tree("store"));
    }
}

TEST(a_deletion_just_after_a_commit_leaves_no_state_file) {
    set_up(STW_DEFAULT);
    fake_store_start((fake_hooks){.after = delete_before_state_file});
    assert_error(train(&run), STW_FAILED_PRECONDITION, "was deleted");
    assert_ok(train_to(2));
    assert_int_equal(run.first_step, 0);
}

static void launch_another(trainer *self, stw_loop *loop, int64_t step) {
    (void)loop;
    self->runs_ahead = true;
    if (step == 1) assert_ok(train(new_trainer(&(trainer){0}, 5)));
}

TEST(the_newest_launch_wins_even_with_one_cache_folder_and_no_save_due) {
    set_up(STW_DEFAULT);
    run.options.save_steps = INT64_MAX / 2;
    run.on_step = launch_another;
    assert_error(train(&run), STW_FAILED_PRECONDITION, "another launch has taken '" URL "' over");
    assert_string_equal(steps_in("store"), "5 4");
    assert_null(strchr(files_in("cache"), ','));
}

TEST(the_result_is_in_the_store_when_the_last_step_has_ended) {
    set_up(3);
    stw_loop *loop = stw_loop_create(&run.options);
    stw_loop_track(loop, "w", STW_FLOAT64, run.weights, 1, (int64_t[]){COUNT});
    while (stw_loop_next(loop, NULL)) run.weights[COUNT - 1]++;
    assert_int_equal(logged("uploaded " URL "/model.ckpt-3"), 1);
    assert_int_equal(load_step(URL, STW_LOAD_LATEST), 3);
    assert_ok(stw_loop_finish(loop));
}

/* ---- Damage ---- */

TEST(a_corrupt_or_missing_object_is_set_aside_in_the_store) {
    set_up(4);
    run.options.keep = 3;
    assert_ok(train(&run));
    corrupt(fake_path("*ckpt-4.data-*"));
    assert_ok(stw_fs_remove(fake_path("*ckpt-3.data-*")));
    wipe_cache();
    assert_ok(train_to(3));
    assert_int_equal(run.first_step, 2);
    assert_string_equal(files_in("store/damaged-1"),
                        "model.ckpt-3.index, model.ckpt-4.data-00000-of-00001, model.ckpt-4.index");
    assert_string_equal(steps_in("store"), "3 2");
}

TEST(a_run_with_no_good_checkpoint_is_refused_and_keeps_its_objects) {
    set_up(1);
    assert_ok(train(&run));
    corrupt(fake_path("*ckpt-0.index"));
    corrupt(fake_path("*ckpt-1.data-*"));
    wipe_cache();
    assert_error(train_to(2), STW_DATA_LOSS, "'" URL "' has no good checkpoint left");
    assert_int_equal(fake_count("checkpoints/*ckpt*"), 4);
}

TEST(a_damaged_or_lost_manifest_loses_no_checkpoint) {
    set_up(3);
    assert_ok(train(&run));
    corrupt(fake_path("*.json"));
    assert_ok(train_to(4));
    assert_int_equal(run.first_step, 3);
    assert_ok(stw_fs_remove(fake_path("*.json")));
    assert_ok(train_to(5));
    assert_int_equal(run.first_step, 4);
    assert_string_equal(steps_in("store"), "5 4");
}

TEST(a_frozen_shard_is_uploaded_once_and_mended_from_the_program) {
    set_up(3);
    run.has_base = true;
    assert_ok(train(&run));
    wipe_cache();
    assert_ok(train_to(5));
    assert_int_equal(fake_bytes_put("*-00001-of-00002"), SHARD_SIZE);
    corrupt(fake_path("*ckpt-5.data-00001-*"));
    wipe_cache();
    assert_ok(train_to(5));
    assert_int_equal(fake_bytes_put("*-00001-of-00002"), 2 * SHARD_SIZE);
    assert_string_equal(steps_in("store"), "5 4");
}

static void delete_newest_shard(trainer *self, stw_loop *loop, int64_t step) {
    (void)self, (void)loop;
    if (step == 3) assert_ok(stw_fs_remove(fake_path("*ckpt-2.data-00001-*")));
}

TEST(an_object_that_vanishes_in_mid_run_is_sent_again) {
    set_up(3);
    run.has_base = true;
    run.on_step = delete_newest_shard;
    assert_ok(train(&run));
    assert_string_equal(steps_in("store"), "3 2");
}

/* ---- A slow link, and none ---- */

static void hold_link(trainer *self, stw_loop *loop, int64_t step) {
    if (step == 3) is_slow = self->runs_ahead = true;
    if (step == 4) assert_eventually(is_held);
    if (self->options.best_metric) stw_loop_scalar(loop, "error", fabs((double)step - 7));
    if (step == 19 && self->options.keep > 0) assert_in_range(shards_in_cache(), 1, 4);
    if (step == 20) assert_string_equal(steps_in("store"), "2 1 0");
}

static void release_link(trainer *self, stw_loop *loop, int64_t step) {
    hold_link(self, loop, step);
    if (step == 21) is_slow = false;
}

TEST(a_slow_link_skips_to_the_newest_but_not_past_the_best) {
    set_up(21);
    run.options.keep = 3;
    run.options.best_metric = "error";
    run.on_step = release_link;
    assert_ok(train(&run));
    const char *steps = steps_in("store"); /* that of step 20 may just have begun */
    assert_true(strcmp(steps, "21 3 2 7") == 0 || strcmp(steps, "21 20 3 7") == 0);
    assert_int_equal(fake_bytes_put("*ckpt-1[0-9].*"), 0);
    assert_int_equal(load_step(URL, STW_LOAD_BEST), 7);
    assert_int_equal(logged("uploaded " URL "/model.ckpt-7"), 1); /* in a commit of its own */
}

TEST(a_slow_link_skips_no_permanent_checkpoint) {
    set_up(21);
    run.options.keep = 0;
    run.on_step = release_link;
    assert_ok(train(&run));
    assert_int_equal(fake_count("*.index"), 22);
    assert_int_equal(shards_in_cache(), 1);
}

static void cut_link(trainer *self, stw_loop *loop, int64_t step) {
    (void)loop;
    if (step == 2) is_down = self->runs_ahead = true;
    if (step == 4) assert_eventually(logged("trying again") > 1);
    if (step == 5 && self->options.last_step == 6) is_down = false;
    if (step == 5 && self->options.last_step == 7) stw_preempt();
}

TEST(training_goes_on_through_an_outage) {
    set_up(6);
    run.on_step = cut_link;
    assert_ok(train(&run));
    assert_int_equal(logged("work again"), 1);
    assert_int_equal(load_step("store", STW_LOAD_LATEST), 6);
}

TEST(a_preempted_run_that_cannot_upload_fails_and_says_where_its_work_is) {
    set_up(7);
    run.options.stop_grace_secs = 1;
    run.on_step = cut_link;
    assert_error(train(&run), STW_DEADLINE_EXCEEDED, "/unsent'");
    is_down = false;
    const char *unsent = text("cache/%s/unsent", files_in("cache"));
    assert_int_equal(load_step(URL, STW_LOAD_LATEST), 1);
    assert_int_equal(load_step(unsent, STW_LOAD_LATEST), 5);

    run.on_step = NULL;
    run.has_base = true; /* so this launch is refused */
    assert_error(train_to(8), STW_NOT_FOUND, "lacks 'base'");
    assert_int_equal(logged("that an earlier launch could not upload"), 1);
    assert_int_equal(load_step(unsent, STW_LOAD_LATEST), 5);
    run.has_base = false;
    assert_error(train_to(8), STW_PREEMPTED, "stw_preempt()"); /* no result has reported it yet */
    run.options.logdir = unsent;
    assert_ok(train_to(6));
    assert_int_equal(run.first_step, 5);
    run.options.logdir = URL;
    assert_ok(train_to(8));
    assert_false(file_exists(unsent));
}

static void go_down(trainer *self, stw_loop *loop, int64_t step) {
    (void)loop;
    if (step == 2) is_down = self->runs_ahead = true;
}

TEST(an_outage_ends_the_run_after_the_time_for_retries) {
    set_up(STW_DEFAULT);
    run.safety.save_retry_secs = 5;
    run.on_step = go_down;
    assert_error(train(&run), STW_DEADLINE_EXCEEDED, "no upload worked");
}

/* ---- Going back ---- */

TEST(a_rewind_sets_the_later_checkpoints_aside_in_the_store) {
    set_up(4);
    run.options.keep = 0;
    assert_ok(train(&run));
    wipe_cache();
    const char *claim = fake_path("*.launch");
    assert_error(stw_run_rewind(URL, 9, NULL), STW_NOT_FOUND, "but of 0, 1, 2, 3, 4");
    assert_string_equal(fake_path("*.launch"), claim);

    uint64_t bytes = fake_bytes_put("*.data-*");
    assert_ok(stw_run_rewind(URL, 3, NULL));
    assert_ok(stw_run_rewind(URL, 1, NULL));
    assert_int_equal(fake_bytes_put("*.data-*"), bytes);
    assert_string_equal(steps_in("store"), "1 0");
    assert_string_equal(steps_in("store/abandoned-1"), "4");
    assert_string_equal(steps_in("store/abandoned-2"), "3 2");
    assert_ok(train_to(2));
    assert_int_equal(run.first_step, 1);
}

static void diverge_twice(trainer *self, stw_loop *loop, int64_t step) {
    static int times;
    self->runs_ahead = step > 2;
    if (step == 5 && times++ < 3) stw_loop_loss(loop, NAN);
}

TEST(a_repeated_rollback_downloads_the_checkpoint_that_it_needs) {
    set_up(6);
    run.options.keep = 4;
    run.safety.max_rollbacks = 3;
    run.on_step = diverge_twice;
    assert_ok(train(&run));
    assert_true(run.weights[0] == 6 && fake_count("abandoned-*/*") > 0);
    assert_string_equal(steps_in("store"), "6 5 4 3");
}

static void delete_and_diverge(trainer *self, stw_loop *loop, int64_t step) {
    static int times;
    (void)self;
    if (step < 5 || times++ > 1) return;
    if (times == 2) assert_ok(stw_fs_remove(fake_path("*ckpt-3.data-*")));
    self->runs_ahead = true;
    stw_loop_loss(loop, NAN);
}

TEST(a_rollback_passes_over_a_checkpoint_that_was_deleted_from_the_store) {
    set_up(5);
    run.options.keep = 4;
    run.safety.max_rollbacks = 3;
    run.on_step = delete_and_diverge;
    assert_ok(train(&run));
    assert_int_equal(logged("restored " URL "/model.ckpt-2"), 1);
}

/* ---- Events ---- */

static void log_much(trainer *self, stw_loop *loop, int64_t step) {
    (void)self;
    for (int i = 0; i < 2000; i++) stw_loop_scalar(loop, "many", (double)step);
}

TEST(a_long_event_file_is_not_sent_again_and_again) {
    set_up(60);
    run.on_step = log_much;
    assert_ok(train(&run));
    size_t segments = fake_count("events.*");
    assert_in_range(segments, 15, 25);
    assert_in_range(fake_bytes_put("events.*"), 0, 3 * segments * (256 << 10));
    wipe_cache();
    assert_ok(train_to(62));
    assert_int_equal(count_points("store", "loss"), 62);
    assert_in_range(fake_bytes_got("events.*"), 1, 18 * (256 << 10));
}

static void wait_for_events(trainer *self, stw_loop *loop, int64_t step) {
    (void)self;
    if (step > 1) return;
    uint64_t before = fake_bytes_put("events.*");
    stw_loop_text(loop, "note", "no save is due");
    assert_eventually(fake_bytes_put("events.*") > before);
}

TEST(events_go_up_between_saves) {
    set_up(2);
    run.options.save_steps = 100;
    run.on_step = wait_for_events;
    assert_ok(train(&run));
}

/* ---- Plain copies ---- */

TEST(a_download_resumes_and_becomes_an_ordinary_directory) {
    set_up(3);
    run.has_base = true;
    assert_ok(train(&run));
    write_text("store/checkpoint", "model_checkpoint_path: \"an older launch wrote this late\"");
    run.options.logdir = "store";
    assert_ok(train_to(4));
    assert_int_equal(run.first_step, 3);
    assert_false(file_exists("store/checkpoints"));
    assert_string_equal(steps_in("store"), "4 3");
}

TEST(a_local_run_that_is_copied_to_the_store_resumes_there) {
    set_up(3);
    run.options.logdir = "store";
    assert_ok(train(&run));
    write_text("store/notes.txt", "mine");
    run.options.logdir = URL;
    assert_ok(train_to(4));
    assert_int_equal(run.first_step, 3);
    assert_string_equal(steps_in("store"), "4 3");
    assert_ok(train_to(6));
    assert_int_equal(fake_count("model.*"), 0);
    assert_string_equal(read_text("store/notes.txt"), "mine");
}

TEST(two_states_of_a_run_that_are_copied_over_each_other_are_refused) {
    set_up(2);
    assert_ok(train(&run));
    write_text("store/model.ckpt-9.index", "from a download that went on");
    assert_error(train_to(3), STW_FAILED_PRECONDITION, "copied over the other");
    run.options.logdir = "store";
    assert_error(train_to(3), STW_FAILED_PRECONDITION, "copied over the other");
    assert_int_equal(fake_count("*.index"), 3);
}

TEST(the_downloads_of_two_runs_in_one_folder_are_refused) {
    set_up(2);
    assert_ok(train(&run));
    assert_ok(train_to(4));
    const char *path = fake_path("*.json"), *manifest = read_text(path);
    assert_ok(stw_fs_remove_tree("store"));
    assert_ok(train_to(1));
    write_text(path, manifest);
    run.options.logdir = "store";
    assert_error(train_to(5), STW_FAILED_PRECONDITION, "two different runs");
}

/* ---- Paths ---- */

TEST(rclones_spelling_of_a_bucket_is_not_taken_for_a_folder) {
    set_up(1);
    run.options.logdir = ":s3,env_auth:bucket/run";
    assert_error(train(&run), STW_INVALID_ARGUMENT, "s3://BUCKET/PATH");
    assert_false(file_exists(":s3,env_auth:bucket"));
}

TEST(a_url_that_was_made_into_a_path_is_refused) {
    set_up(1);
    run.options.logdir = "s3:/bucket/run";
    assert_error(train(&run), STW_INVALID_ARGUMENT, "start it with 's3://'");
    assert_false(file_exists("s3:"));
    run.options.logdir = "s3:/key:hunter2@bucket/run";
    assert_error(train(&run), STW_INVALID_ARGUMENT, "'s3:/***********@bucket/run'");
}

TEST(no_error_repeats_a_secret_in_a_url) {
    set_up(1);
    const char *urls[] = {"s3://key:hun/ter2@bucket/run", "az://container/run?sv=1&sig=hunter2",
                          "s3://bucket/run?X-Amz-Signature=hunter2"};
    for (size_t i = 0; i < STW_COUNT(urls); i++) {
        run.options.logdir = urls[i];
        stw_status *errors[] = {train(&run), stw_load(urls[i], STW_LOAD_BEST, NULL, 0, NULL),
                                stw_run_rewind(urls[i], 0, NULL)};
        for (size_t j = 0; j < STW_COUNT(errors); j++) {
            assert_null(strstr(stw_status_message(errors[j]), "ter2"));
            assert_error(errors[j], STW_INVALID_ARGUMENT, "***");
        }
    }
}

TEST(the_cache_is_private_and_keeps_only_the_latest_runs) {
    set_up(1);
    assert_ok(stw_fs_make_directories("cache/steward-notes"));
    for (int i = 0; i < 7; i++) {
        run.options.logdir = text("s3://bucket/run%d", i);
        assert_ok(train_to(i + 1));
    }
    assert_int_equal(shards_in_cache(), 4);
    assert_ok(stw_fs_remove_directory("cache/steward-notes"));

    wipe_cache();
    assert_ok(train(&run));
    const char *own = text("cache/%s", files_in("cache"));
    struct stat about;
    assert_ok(stw_fs_stat(own, &about));
    assert_int_equal(about.st_mode & 0777, 0700);
    assert_int_equal(chmod(own, 0777), 0);
    assert_error(train(&run), STW_PERMISSION_DENIED, "is not private to you");
}

RUN_TESTS(CASE(an_empty_disk_downloads_only_the_newest_checkpoint),
          CASE(a_cache_that_agrees_saves_the_download),
          CASE(a_damaged_cache_costs_only_the_download),
          CASE(a_cache_that_is_ahead_or_behind_does_not_count),
          CASE(a_run_that_is_deleted_under_its_launch_stops_and_then_starts_afresh),
          CASE(a_deletion_just_after_a_commit_leaves_no_state_file),
          CASE(the_newest_launch_wins_even_with_one_cache_folder_and_no_save_due),
          CASE(the_result_is_in_the_store_when_the_last_step_has_ended),
          CASE(a_corrupt_or_missing_object_is_set_aside_in_the_store),
          CASE(a_run_with_no_good_checkpoint_is_refused_and_keeps_its_objects),
          CASE(a_damaged_or_lost_manifest_loses_no_checkpoint),
          CASE(a_frozen_shard_is_uploaded_once_and_mended_from_the_program),
          CASE(an_object_that_vanishes_in_mid_run_is_sent_again),
          CASE(a_slow_link_skips_to_the_newest_but_not_past_the_best),
          CASE(a_slow_link_skips_no_permanent_checkpoint), CASE(training_goes_on_through_an_outage),
          CASE(a_preempted_run_that_cannot_upload_fails_and_says_where_its_work_is),
          CASE(an_outage_ends_the_run_after_the_time_for_retries),
          CASE(a_rewind_sets_the_later_checkpoints_aside_in_the_store),
          CASE(a_repeated_rollback_downloads_the_checkpoint_that_it_needs),
          CASE(a_rollback_passes_over_a_checkpoint_that_was_deleted_from_the_store),
          CASE(a_long_event_file_is_not_sent_again_and_again), CASE(events_go_up_between_saves),
          CASE(a_download_resumes_and_becomes_an_ordinary_directory),
          CASE(a_local_run_that_is_copied_to_the_store_resumes_there),
          CASE(two_states_of_a_run_that_are_copied_over_each_other_are_refused),
          CASE(the_downloads_of_two_runs_in_one_folder_are_refused),
          CASE(rclones_spelling_of_a_bucket_is_not_taken_for_a_folder),
          CASE(a_url_that_was_made_into_a_path_is_refused),
          CASE(no_error_repeats_a_secret_in_a_url),
          CASE(the_cache_is_private_and_keeps_only_the_latest_runs))
