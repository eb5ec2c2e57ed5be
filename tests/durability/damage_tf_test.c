/* Damaged, missing, full, forbidden and contested run directories. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "support/tensorflow/trainer.h"

#define DATA ".data-00000-of-00001"

static void cut_short(const char *path) {
    assert_int_equal(truncate(path, 100), 0);
}

static void make_empty(const char *path) {
    assert_int_equal(truncate(path, 0), 0);
}

static void fill_with_nul(const char *path) {
    make_empty(path);
    cut_short(path);
}

static void flip_a_bit(const char *path) {
    int fd = open(path, O_RDWR);
    uint8_t byte = 0;
    assert_int_equal(pread(fd, &byte, 1, 100), 1);
    byte ^= 1;
    assert_true(pwrite(fd, &byte, 1, 100) == 1 && close(fd) == 0);
}

static void remove_file(const char *path) {
    assert_int_equal(unlink(path), 0);
}

static void train_to_30(void) {
    RUN(0, .last_step = 30, .save_steps = 10, .keep = 3);
    assert_string_equal(steps_in("run"), "10 20 30");
}

/* Each API in turn meets the damage, and trains back to where the next one starts. */
static void check_fallback(void (*damage)(const char *), const char *suffix) {
    train_to_30();
    for (api_kind d = TRAINING_SESSION; d <= BASIC_TRAIN_LOOP; d++) {
        damage(text("run/model.ckpt-30%s", suffix));
        const report *ended = RUN(0, d, .last_step = 30);
        assert_int_equal(ended->resumed_at, 20);
        assert_contains(ended->log, "falling back to an older one");
        assert_true(file_exists(text("run/damaged-%d/model.ckpt-30.meta", d + 1)));
        assert_string_equal(steps_in("run"), "10 20 30");
        assert_int_equal(weights_in("run"), weights_after(d, 30));
    }
}

TEST(truncated_data_costs_one_checkpoint) {
    check_fallback(cut_short, DATA);
}

TEST(a_flipped_bit_costs_one_checkpoint) {
    check_fallback(flip_a_bit, DATA);
}

TEST(an_empty_index_costs_one_checkpoint) {
    check_fallback(make_empty, ".index");
}

TEST(a_missing_index_costs_one_checkpoint) {
    check_fallback(remove_file, ".index");
}

TEST(missing_data_costs_one_checkpoint) {
    check_fallback(remove_file, DATA);
}

static void check_rebuild(void (*damage)(const char *)) {
    train_to_30();
    const char *state = read_text("run/checkpoint");
    for (api_kind d = TRAINING_SESSION; d <= BASIC_TRAIN_LOOP; d++) {
        damage("run/checkpoint");
        const report *ended = RUN(0, d, .last_step = 30);
        assert_contains(ended->log, "going by the checkpoints that are there");
        assert_int_equal(ended->steps_begun, 0);
        assert_string_equal(read_text("run/checkpoint"), state);
    }
}

TEST(an_empty_state_file_costs_nothing) {
    check_rebuild(make_empty);
}

TEST(a_missing_state_file_costs_nothing) {
    check_rebuild(remove_file);
}

TEST(a_state_file_of_nul_bytes_costs_nothing) {
    check_rebuild(fill_with_nul);
}

/* Every name, with the inode and the time of its last change. */
static const char *snapshot(const char *prefix) {
    stw_names files = {0};
    assert_ok(stw_fs_list("run", &files));
    const char *all = "";
    for (size_t i = 0; i < files.count; i++) {
        struct stat about;
        if (strncmp(files.items[i], prefix, strlen(prefix)) != 0) continue;
        assert_ok(stw_fs_stat(text("run/%s", files.items[i]), &about));
        all = text("%s%s %lu %ld.%ld\n", all, files.items[i], about.st_ino, about.st_mtim.tv_sec,
                   about.st_mtim.tv_nsec);
    }
    stw_names_free(&files);
    return all;
}

/* Each API must end so, with no step run and no checkpoint touched. */
static void check_untouched(job work, int exit_status, const char *message) {
    const char *before = text("%s%s", snapshot("model.ckpt"), snapshot("checkpoint"));
    for (work.api = TRAINING_SESSION; work.api <= BASIC_TRAIN_LOOP; work.api++) {
        const report *ended = run_job(exit_status, work);
        assert_contains(ended->log, message);
        assert_int_equal(ended->steps_begun, 0);
        assert_string_equal(text("%s%s", snapshot("model.ckpt"), snapshot("checkpoint")), before);
    }
}

TEST(with_no_good_checkpoint_it_is_an_error) {
    train_to_30();
    make_empty("run/model.ckpt-30" DATA);
    flip_a_bit("run/model.ckpt-20" DATA);
    remove_file("run/model.ckpt-10.index");
    check_untouched((job){.last_step = 40}, 1, "has no good checkpoint left");
}

TEST(other_shapes_are_an_error) {
    train_to_30();
    check_untouched((job){.model = "wider", .last_step = 40}, 1,
                    "it has 'w' as float32[16384], and the model as float32[16385]");
}

TEST(a_finished_run_changes_no_checkpoint) {
    train_to_30();
    check_untouched((job){.last_step = 30}, 0, "restored");
}

TEST(a_full_disk_spares_the_earlier_checkpoints) {
    EACH_API(d) {
        RUN(0, d, .last_step = 20);
        const report *ended = RUN(1, d, .last_step = 30, .fault = FULL_DISK, .at_step = 25);
        assert_contains(ended->log, "cannot save");
        assert_contains(ended->log, "File too large");
        assert_string_equal(steps_in("run"), "0 20");
        assert_int_equal(RUN(0, d, .last_step = 30)->resumed_at, 20);
        assert_int_equal(weights_in("run"), weights_after(d, 30));
    }
}

TEST(a_second_chief_is_refused_and_a_third_starts) {
    EACH_API(d) {
        /* Its one event file appears with the first checkpoint, and only grows. */
        report *first = start_job((job){d, .last_step = 30, .fault = PAUSE, .at_step = 7});
        assert_eventually(first->is_paused);
        const char *files = files_in("run");
        const char *graph = snapshot("graph.pb");
        /* The test clock shortens its wait for the lock. */
        check_untouched((job){.last_step = 30, .secs_per_step = 1}, 1, "is locked by another run");
        assert_string_equal(files_in("run"), files);
        assert_string_equal(snapshot("graph.pb"), graph);

        kill_job(first);
        RUN(0, d, .last_step = 30);
        assert_int_equal(weights_in("run"), weights_after(d, 30));
    }
}

static void check_refusal(api_kind which, const char *logdir, const char *cause) {
    const report *ended = RUN(1, which, logdir, .last_step = 1, .is_unprivileged = true);
    assert_contains(ended->log, logdir);
    assert_contains(ended->log, cause);
    assert_int_equal(ended->steps_begun, 0);
}

TEST(parents_are_made_and_a_file_or_a_read_only_directory_is_refused) {
    EACH_API(d) {
        RUN(0, d, "a/b/c", .last_step = 1);
        assert_string_equal(steps_in("a/b/c"), "0 1");
        write_text("plain", "a file");
        check_refusal(d, "plain", "is not a directory");
        assert_int_equal(mkdir("sealed", 0555), 0);
        check_refusal(d, "sealed", "Permission denied");
    }
}

TEST(a_url_of_an_unknown_kind_is_refused) {
    EACH_API(d) {
        check_refusal(d, "hdfs://host/run", "s3://");
        assert_string_equal(files_in("."), "");
    }
}

RUN_TESTS(CASE(truncated_data_costs_one_checkpoint), CASE(a_flipped_bit_costs_one_checkpoint),
          CASE(an_empty_index_costs_one_checkpoint), CASE(a_missing_index_costs_one_checkpoint),
          CASE(missing_data_costs_one_checkpoint), CASE(an_empty_state_file_costs_nothing),
          CASE(a_missing_state_file_costs_nothing), CASE(a_state_file_of_nul_bytes_costs_nothing),
          CASE(with_no_good_checkpoint_it_is_an_error), CASE(other_shapes_are_an_error),
          CASE(a_finished_run_changes_no_checkpoint),
          CASE(a_full_disk_spares_the_earlier_checkpoints),
          CASE(a_second_chief_is_refused_and_a_third_starts),
          CASE(parents_are_made_and_a_file_or_a_read_only_directory_is_refused),
          CASE(a_url_of_an_unknown_kind_is_refused))
