/* What is particular to the loop. tests/conformance has what it shares with TensorFlow's sessions.
 */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <steward/steward.h>

#include "support/events.h"
#include "support/held_disk.h"
#include "support/test.h"
#include "support/test_clock.h"

static stw_loop_options options_for(int64_t last_step, int64_t save_steps) {
    static stw_safety safety = STW_SAFETY_INIT;
    safety.save_retry_secs = 0; /* tests/surroundings has the retries */
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.safety = &safety;
    options.logdir = "run";
    options.last_step = last_step;
    options.save_steps = save_steps;
    return options;
}

/* A loop whose state is one counter. */
static stw_loop *counting_loop(stw_loop_options options, int64_t *count) {
    *count = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "count", STW_INT64, count, 0, NULL);
    return loop;
}

static stw_status *count_to_the_end(stw_loop *loop, int64_t *count) {
    while (stw_loop_next(loop, NULL)) ++*count;
    return stw_loop_finish(loop);
}

static int64_t saved_count(int step) {
    stw_bundle *bundle;
    int64_t count;
    assert_ok(stw_bundle_open(text("run/model.ckpt-%d", step), &bundle));
    assert_ok(stw_bundle_read_into(bundle, "count", &count, sizeof count));
    stw_bundle_close(bundle);
    return count;
}

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

/* ---- Saving on request ---- */

TEST(a_save_on_request_follows_its_step_if_that_completes) {
    stw_loop_options options = options_for(9, 1000);
    options.summary_steps = 0; /* so that the steps are quiet */
    int64_t count;
    bool has_failed = false;
    stw_loop *loop = counting_loop(options, &count);
    stw_loop_save(loop);
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (step == 3 || (step == 6 && !has_failed)) stw_loop_save(loop);
        count++;
        if (step == 6 && !has_failed) stw_loop_fail(loop, stw_status_create(STW_ABORTED, "lost"));
        has_failed |= step == 6;
    }
    stw_loop_save(loop);
    assert_ok(stw_loop_finish(loop));
    for (int step = 0; step <= 9; step++) {
        bool is_saved = step == 0 || step == 4 || step == 9;
        assert_int_equal(file_exists(text("run/model.ckpt-%d.index", step)), is_saved);
        if (is_saved) assert_int_equal(saved_count(step), step);
    }
}

TEST(a_save_on_request_needs_saving_to_be_on_unless_there_is_no_directory) {
    stw_loop_options options = options_for(3, 0);
    int64_t count;
    stw_loop *loop = counting_loop(options, &count);
    while (stw_loop_next(loop, NULL)) stw_loop_save(loop);
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "needs saving to be on");

    options.logdir = STW_NONE;
    loop = counting_loop(options, &count);
    while (stw_loop_next(loop, NULL)) stw_loop_save(loop);
    assert_ok(stw_loop_finish(loop));
}

/* ---- Exact resumes ---- */

enum { RECORDS = 100, BATCH = 10, ALL_STEPS = 48 };

typedef struct {
    float weights[8];
    struct {
        uint64_t random;
        int next;
        uint8_t order[RECORDS];
    } input;
} shuffler;

static void train_shuffled(shuffler *self, uint8_t *seen) {
    for (int i = 0; self->input.next == 0 && i < RECORDS; i++) {
        int j = (int)(next_random(&self->input.random) % (uint64_t)(i + 1));
        self->input.order[i] = self->input.order[j];
        self->input.order[j] = (uint8_t)i;
    }
    for (int i = 0; i < BATCH; i++) {
        seen[i] = self->input.order[self->input.next + i];
        float *weight = &self->weights[seen[i] % 8];
        if (next_random(&self->input.random) % 4) *weight += 0.1F * ((float)seen[i] - *weight);
    }
    self->input.next = (self->input.next + BATCH) % RECORDS;
}

/* Launches a fresh program, which is preempted every `restart` steps, until the run is done. */
static int launch_until_done(const char *logdir, int restart, shuffler *self, uint8_t *seen) {
    int updates = 0;
    for (stw_code code = STW_PREEMPTED; code != STW_OK;) {
        memset(self, 0, sizeof *self);
        stw_loop_options options = options_for(ALL_STEPS, 5);
        options.logdir = logdir;
        stw_loop *loop = stw_loop_create(&options);
        stw_loop_track(loop, "weights", STW_FLOAT32, self->weights, 1, (int64_t[]){8});
        stw_loop_track_bytes(loop, "input", &self->input, sizeof self->input);
        for (int64_t step; stw_loop_next(loop, &step);) {
            train_shuffled(self, seen + step * BATCH);
            if (++updates % restart == 0) stw_preempt();
        }
        code = updates < ALL_STEPS ? STW_PREEMPTED : STW_OK;
        assert_error(stw_loop_finish(loop), code, "");
    }
    return updates;
}

TEST(a_resume_with_shuffling_and_dropout_is_exact) {
    shuffler straight;
    shuffler resumed;
    uint8_t seen[ALL_STEPS * BATCH];
    assert_int_equal(launch_until_done("straight", 1000, &straight, seen), ALL_STEPS);
    assert_int_equal(launch_until_done("resumed", 24, &resumed, seen), ALL_STEPS);
    assert_int_equal(logged("restored"), 1);
    assert_memory_equal(&straight, &resumed, sizeof straight);
}

TEST(restarts_keep_the_order_of_the_records) {
    shuffler model;
    uint8_t straight[ALL_STEPS * BATCH];
    uint8_t restarted[ALL_STEPS * BATCH];
    launch_until_done("straight", 1000, &model, straight);
    launch_until_done("restarted", 7, &model, restarted);
    assert_int_equal(logged("restored"), 6);
    assert_memory_equal(straight, restarted, sizeof straight);
    for (int epoch = 0; epoch < 3; epoch++)
        for (int record = 0; record < RECORDS; record++)
            assert_non_null(memchr(restarted + epoch * RECORDS, record, RECORDS));
}

static stw_status *run_with_every_type(uint8_t (*buffers)[6 * 16], const char *one_more) {
    stw_loop_options options = options_for(1, 1);
    stw_loop *loop = stw_loop_create(&options);
    for (stw_dtype dtype = STW_FLOAT32; dtype <= STW_FLOAT8_E4M3FN; dtype++)
        if (dtype != STW_STRING && stw_dtype_size(dtype) > 0)
            stw_loop_track(loop, stw_dtype_name(dtype), dtype, buffers[dtype], 2,
                           (int64_t[]){2, 3});
    stw_loop_track(loop, "empty", STW_FLOAT32, NULL, 1, (int64_t[]){0});
    if (one_more) stw_loop_track_bytes(loop, one_more, buffers[0], 1);
    uint64_t random = 1;
    while (stw_loop_next(loop, NULL))
        for (stw_dtype dtype = STW_FLOAT32; dtype <= STW_FLOAT8_E4M3FN; dtype++)
            for (size_t i = 0; dtype != STW_STRING && i < 6 * stw_dtype_size(dtype); i++)
                buffers[dtype][i] = (uint8_t)(1 + next_random(&random) % 0x3f); /* never NaN */
    return stw_loop_finish(loop);
}

TEST(every_type_comes_back_and_a_missing_buffer_is_named) {
    static uint8_t trained[STW_FLOAT8_E4M3FN + 1][6 * 16];
    static uint8_t restored[STW_FLOAT8_E4M3FN + 1][6 * 16];
    assert_ok(run_with_every_type(trained, NULL));
    assert_ok(run_with_every_type(restored, NULL));
    assert_int_not_equal(restored[STW_BFLOAT16][11], 0);
    assert_memory_equal(trained, restored, sizeof trained);
    assert_error(run_with_every_type(restored, "moments"), STW_NOT_FOUND, "'moments'");
}

/* ---- Device memory ---- */

typedef struct {
    int64_t memory;
    stw_code failure;
} device;

static stw_status *copy_out(void *user, void *host, size_t size) {
    memcpy(host, &((device *)user)->memory, size);
    return stw_status_create(((device *)user)->failure, "device lost");
}

static stw_status *copy_in(void *user, const void *host, size_t size) {
    memcpy(&((device *)user)->memory, host, size);
    return NULL;
}

static stw_status *run_on_device(device *gpu, int64_t last_step, int64_t snapshot_limit) {
    stw_loop_options options = options_for(last_step, 2);
    options.snapshot_limit = snapshot_limit;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_device(loop, "count", STW_INT64, 0, NULL, copy_out, copy_in, gpu);
    return count_to_the_end(loop, &gpu->memory);
}

TEST(device_state_goes_through_its_callbacks) {
    assert_ok(run_on_device(&(device){0}, 3, STW_DEFAULT));
    device gpu = {0};
    assert_ok(run_on_device(&gpu, 6, 0));
    assert_int_equal(gpu.memory, 6);
    assert_int_equal(saved_count(2), 2);
    assert_int_equal(saved_count(5), 5);
    assert_error(run_on_device(&(device){0, STW_INTERNAL}, 9, STW_DEFAULT), STW_INTERNAL,
                 "copying 'count' out: device lost");
    assert_contains(read_text("run/checkpoint"), "model_checkpoint_path: \"model.ckpt-6\"");
}

/* ---- Background saves ---- */

TEST(steps_and_sigterm_go_on_during_a_background_save) {
    control_the_disk();
    int64_t count;
    stw_loop *loop = counting_loop(options_for(100, 10), &count);
    while (stw_loop_next(loop, NULL)) {
        if (++count == 10) wait_for_first_save(), disk_is_held = true;
        if (count < 15) continue;
        assert_eventually(saves_held == 1);
        assert_false(file_exists("run/model.ckpt-10.index"));
        assert_int_equal(raise(SIGTERM), 0);
        disk_is_held = false;
    }
    assert_error(stw_loop_finish(loop), STW_PREEMPTED, "SIGTERM");
    assert_int_equal(saved_count(10), 10);
    assert_int_equal(saved_count(15), 15);
    assert_ok(count_to_the_end(counting_loop(options_for(100, 10), &count), &count));
    assert_int_equal(count, 100);
}

TEST(a_state_over_the_limit_is_saved_before_the_next_step) {
    stw_loop_options options = options_for(20, 1);
    options.snapshot_limit = sizeof(int64_t) - 1;
    int64_t count;
    stw_loop *loop = counting_loop(options, &count);
    for (; stw_loop_next(loop, NULL); count++) assert_int_equal(saved_count((int)count), count);
    assert_ok(stw_loop_finish(loop));
}

/* Each copy goes to the same memory, and only once the one before is on disk. */
static stw_status *check_copy(void *user, void *host, size_t size) {
    static void *first;
    int64_t count = *(int64_t *)user;
    if (count == 0) first = host;
    if (count > 0) assert_int_equal(saved_count((int)count - 1), count - 1);
    if (count < 8) assert_ptr_equal(host, first); /* the last save is made in place */
    memcpy(host, user, size);
    return NULL;
}

TEST(one_extra_copy_is_held_at_most) {
    int64_t count = 0;
    stw_loop_options options = options_for(8, 1);
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_device(loop, "count", STW_INT64, 0, NULL, check_copy, copy_in, &count);
    assert_ok(count_to_the_end(loop, &count));
    assert_int_equal(saved_count(8), 8);
}

TEST(a_background_failure_ends_the_loop_and_is_returned) {
    control_the_disk();
    int64_t count;
    stw_loop *loop = counting_loop(options_for(1000, 10), &count);
    while (stw_loop_next(loop, NULL)) {
        if (++count == 10) wait_for_first_save(), disk_is_full = true;
        if (count == 11) assert_eventually(saves_failed == 1);
    }
    assert_in_range(count, 11, 20);
    assert_error(stw_loop_finish(loop), STW_RESOURCE_EXHAUSTED, "model.ckpt-10");
    assert_int_equal(saved_count(0), 0);
}

TEST(a_last_save_that_fails_is_not_success_or_a_preemption) {
    for (int is_preempted = 0; is_preempted <= 1; is_preempted++) {
        control_the_disk();
        int64_t count;
        stw_loop *loop = counting_loop(options_for(3 + is_preempted, 100), &count);
        while (stw_loop_next(loop, NULL)) {
            if (++count == 3) wait_for_first_save(), disk_is_full = true;
            if (count == 3 && is_preempted) stw_preempt();
        }
        assert_error(stw_loop_finish(loop), STW_RESOURCE_EXHAUSTED, "model.ckpt-3");
    }
}

TEST(the_state_may_be_used_up_between_the_loop_and_the_finish) {
    int64_t count;
    stw_loop *loop = counting_loop(options_for(100, 50), &count);
    while (stw_loop_next(loop, NULL))
        if (++count == 7) stw_preempt();
    count = -1;
    stw_loop_scalar(loop, "test", 0.5);
    assert_error(stw_loop_finish(loop), STW_PREEMPTED, "");
    assert_int_equal(saved_count(7), 7);
    assert_contains(events_in("run"), "test=0.5@7");
}

TEST(a_last_save_that_fails_is_not_repeated_with_used_up_state) {
    control_the_disk();
    int64_t count;
    stw_loop *loop = counting_loop(options_for(100, 50), &count);
    while (stw_loop_next(loop, NULL)) {
        if (count == 7) {
            wait_for_first_save(), disk_is_full = true;
            stw_loop_fail(loop, stw_status_create(STW_OUT_OF_RANGE, "no more"));
        } else {
            count++;
        }
    }
    disk_is_full = false;
    count = -1;
    assert_error(stw_loop_finish(loop), STW_RESOURCE_EXHAUSTED, "model.ckpt-7");
    assert_false(file_exists("run/model.ckpt-7.index"));
}

/* ---- Copying beside the step ---- */

/* Enough for the writer to go past the page cache, and back for the tail. */
static int64_t large[(9 << 20) / sizeof(int64_t)];

/* Every element counts the steps. The step before `unmarked_step` is the last to keep its word. */
static stw_status *count_in_large_buffer(int64_t last_step, int64_t unmarked_step) {
    stw_loop_options options = options_for(last_step, 2);
    options.marks_updates = true;
    options.keep = 0;
    int64_t count;
    memset(large, 0, sizeof large);
    stw_loop *loop = counting_loop(options, &count);
    stw_loop_track(loop, "large", STW_INT64, large, 1, (int64_t[]){STW_COUNT(large)});
    while (stw_loop_next(loop, NULL)) {
        if (++count != unmarked_step) stw_loop_before_update(loop);
        if (count == unmarked_step - 1) wait_for_first_save(), disk_is_held = true;
        for (size_t i = 0; i < STW_COUNT(large); i++) large[i] = count;
        if (count == unmarked_step) disk_is_held = false;
    }
    return stw_loop_finish(loop);
}

TEST(a_copy_beside_the_step_never_mixes_two_steps) {
    assert_ok(count_in_large_buffer(20, -1));
    for (int step = 0; step <= 20; step += 2) {
        stw_bundle *bundle;
        assert_ok(stw_bundle_open(text("run/model.ckpt-%d", step), &bundle));
        assert_ok(stw_bundle_read_into(bundle, "large", large, sizeof large));
        stw_bundle_close(bundle);
        assert_int_equal(saved_count(step), step);
        assert_int_equal(large[0], step);
        assert_memory_equal(large, large + 1, sizeof large - sizeof *large);
    }
}

TEST(a_copy_beside_an_unmarked_step_is_not_committed) {
    control_the_disk();
    assert_error(count_in_large_buffer(20, 3), STW_FAILED_PRECONDITION,
                 "step 3 did not call stw_loop_before_update()");
    assert_false(file_exists("run/model.ckpt-2.index"));
}

/* In a snapshot, the three bytes leave the floats unaligned. */
TEST(nan_in_the_last_element_is_refused_in_the_background_and_in_place) {
    static float floats[(9 << 20) / sizeof(float)];
    for (int in_place = 0; in_place < 2; in_place++) {
        stw_loop_options options = options_for(6, 2);
        options.logdir = text("run%d", in_place);
        if (in_place) options.snapshot_limit = 0;
        int64_t count;
        char odd[3] = "";
        memset(floats, 0, sizeof floats);
        stw_loop *loop = counting_loop(options, &count);
        stw_loop_track_bytes(loop, "odd", odd, sizeof odd);
        stw_loop_track(loop, "floats", STW_FLOAT32, floats, 1, (int64_t[]){STW_COUNT(floats)});
        while (stw_loop_next(loop, NULL))
            if (++count == 3) floats[STW_COUNT(floats) - 1] = NAN;
        assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "'floats' has become NaN");
        assert_contains(read_text(text("%s/checkpoint", options.logdir)),
                        "model_checkpoint_path: \"model.ckpt-2\"");
    }
}

/* ---- The default interval ---- */

static stw_status *stall(void *secs, void *host, size_t size) {
    (void)host, (void)size;
    test_clock_advance(*(double *)secs);
    return NULL;
}

/* Returns the step of the first save after the initial one, at a step a second. */
static int64_t first_timed_save(double save_secs, size_t size, double stall_secs) {
    test_clock_start();
    stw_loop_options options = options_for(700, STW_DEFAULT);
    options.logdir = text("run-%g-%zu-%g", save_secs, size, stall_secs);
    options.save_secs = save_secs;
    options.snapshot_limit = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_device(loop, "state", STW_UINT8, 1, (int64_t[]){(int64_t)size}, stall, copy_in,
                          &stall_secs);
    int64_t step;
    while (stw_loop_next(loop, &step) &&
           (step == 0 || !file_exists(text("%s/model.ckpt-%d.index", options.logdir, (int)step))))
        test_clock_advance(1);
    stw_loop_stop(loop);
    assert_ok(stw_loop_finish(loop));
    return step;
}

TEST(the_default_interval_follows_the_cost_of_a_save) {
    assert_int_equal(first_timed_save(STW_DEFAULT, 8, 0), 5);
    assert_int_equal(first_timed_save(STW_DEFAULT, 8, 0.25), 25);
    assert_int_equal(first_timed_save(STW_DEFAULT, 32 << 20, 0), 8);
    assert_int_equal(first_timed_save(STW_DEFAULT, 8, 64), 600);
    assert_int_equal(first_timed_save(60, 8, 0), 60);
    assert_int_equal(first_timed_save(2, 8, 64), 2);
}

static stw_status *ignore(void *user, const void *host, size_t size) {
    (void)user, (void)host, (void)size;
    return NULL;
}

/* Of 32 MiB, for which the disk's budget is a save every 8 s. It ends as a kill would leave it. */
static const char *saves_of_a_launch(int64_t first_step, int64_t steps, bool is_killed) {
    stw_loop_options options = options_for(STW_DEFAULT, STW_DEFAULT);
    options.snapshot_limit = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_device(loop, "state", STW_UINT8, 1, (int64_t[]){32 << 20}, stall, ignore,
                          &(double){0});
    const char *saved = "";
    for (int64_t step; stw_loop_next(loop, &step); test_clock_advance(1)) {
        if (step > first_step && file_exists(text("run/model.ckpt-%d.index", (int)step)))
            saved = text("%s%d ", saved, (int)(step - first_step));
        if (step == first_step + steps && is_killed)
            stw_loop_fail(loop, stw_status_create(STW_INTERNAL, "killed"));
        if (step == first_step + steps && !is_killed) stw_preempt();
    }
    assert_error(stw_loop_finish(loop), is_killed ? STW_INTERNAL : STW_PREEMPTED, "");
    return saved;
}

TEST(a_launch_that_follows_a_kill_saves_sooner_at_first) {
    test_clock_start();
    assert_string_equal(saves_of_a_launch(0, 10, false), "8 ");
    assert_string_equal(saves_of_a_launch(11, 10, true), "8 ");
    const char *saves = saves_of_a_launch(19, 175, true);
    assert_contains(saves, "5 10 15 20 ");
    assert_contains(saves, " 100 105 111 117 123 130 137 144 152 160 168 ");
}

/* ---- Misuse ---- */

TEST(bad_tracking_is_named_before_the_first_step) {
    int64_t count;
    stw_loop *loop = counting_loop(options_for(5, 1), &count);
    stw_loop_track(loop, "count", STW_INT64, &count, 0, NULL);
    assert_error(count_to_the_end(loop, &count), STW_ALREADY_EXISTS,
                 "'count': that name is tracked twice");
    loop = counting_loop(options_for(5, 1), &count);
    stw_loop_track(loop, "w", STW_FLOAT32, NULL, 1, (int64_t[]){3});
    assert_error(count_to_the_end(loop, &count), STW_INVALID_ARGUMENT, "'w': its data");
    loop = counting_loop(options_for(5, 1), &count);
    stw_loop_stop(loop);
    assert_error(count_to_the_end(loop, &count), STW_FAILED_PRECONDITION, "none has begun");
    loop = counting_loop(options_for(5, 1), &count);
    stw_loop_scalar(loop, "early", 1);
    assert_error(count_to_the_end(loop, &count), STW_FAILED_PRECONDITION,
                 "'early' before the first");
    assert_int_equal(count, 0);
    assert_string_equal(files_in("run"), "");
}

TEST(bad_options_stick_until_the_finish) {
    int64_t count;
    stw_loop_options options = options_for(5, 1);
    options.save_secs = 1;
    assert_error(count_to_the_end(counting_loop(options, &count), &count), STW_INVALID_ARGUMENT,
                 "at most one of save_steps and save_secs");
    options = options_for(5, 0);
    options.best_metric = "score";
    assert_error(count_to_the_end(counting_loop(options, &count), &count), STW_INVALID_ARGUMENT,
                 "saving is turned off");
    stw_loop *loop = stw_loop_create(NULL);
    stw_loop_text(loop, "about", "text");
    stw_loop_loss(loop, 1);
    assert_error(count_to_the_end(loop, &count), STW_INVALID_ARGUMENT, "needs a logdir");
    assert_error(count_to_the_end(NULL, &count), STW_RESOURCE_EXHAUSTED, "memory");
    assert_int_equal(count, 0);
}

TEST(misuse_in_a_step_ends_the_loop_with_that_step_saved) {
    int64_t count;
    stw_loop *loop = counting_loop(options_for(100, 50), &count);
    while (stw_loop_next(loop, NULL))
        if (++count == 3) stw_loop_track(loop, "late", STW_INT64, &count, 0, NULL);
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "'late': track all state before");
    assert_int_equal(saved_count(3), 3);

    loop = counting_loop(options_for(100, 50), &count);
    while (stw_loop_next(loop, NULL))
        if (++count == 5) stw_loop_image(loop, "picture", STW_UINT8, "12345678", 2, 2, 2);
    assert_error(stw_loop_finish(loop), STW_INVALID_ARGUMENT, "'picture'");
    assert_int_equal(saved_count(5), 5);
}

TEST(a_changed_shape_or_type_is_an_error_that_changes_nothing) {
    int64_t count;
    assert_ok(count_to_the_end(counting_loop(options_for(2, 1), &count), &count));
    const char *before = files_in("run");
    stw_loop_options options = options_for(5, 1);
    for (int rank = 0; rank <= 1; rank++) {
        stw_loop *loop = stw_loop_create(&options);
        stw_loop_track(loop, "count", rank ? STW_INT64 : STW_FLOAT64, &count, rank, (int64_t[]){1});
        assert_error(count_to_the_end(loop, &count), STW_INVALID_ARGUMENT,
                     rank ? "'count' as int64[], and the model as int64[1]" : "model as float64[]");
    }
    assert_string_equal(files_in("run"), before);
}

TEST(a_step_left_by_break_is_not_saved_unless_it_was_stopped) {
    for (int is_stopped = 0; is_stopped <= 1; is_stopped++) {
        int64_t count;
        stw_loop *loop = counting_loop(options_for(100, 5), &count);
        while (stw_loop_next(loop, NULL) && ++count < 7) {}
        if (is_stopped) stw_loop_stop(loop);
        assert_error(stw_loop_finish(loop), is_stopped ? STW_OK : STW_FAILED_PRECONDITION,
                     is_stopped ? "" : "step 7 was left by break");
        assert_int_equal(file_exists("run/model.ckpt-7.index"), is_stopped);
    }
    assert_int_equal(saved_count(7), 7);
}

TEST(stopping_and_the_end_of_the_input_are_clean) {
    int64_t count;
    stw_loop *loop = counting_loop(options_for(STW_DEFAULT, 50), &count);
    while (stw_loop_next(loop, NULL))
        if (++count == 4) stw_loop_stop(loop);
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(saved_count(4), 4);

    loop = counting_loop(options_for(100, 50), &count);
    while (stw_loop_next(loop, NULL)) {
        if (count == 9)
            stw_loop_fail(loop, stw_status_create(STW_OUT_OF_RANGE, "no more"));
        else
            count++;
    }
    stw_loop_scalar(loop, "test", 0.5);
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(saved_count(9), 9);
    assert_contains(events_in("run"), "test=0.5@9");
}

TEST(the_end_of_the_input_may_be_followed_by_break) {
    int64_t count;
    stw_loop *loop = counting_loop(options_for(STW_DEFAULT, 50), &count);
    while (stw_loop_next(loop, NULL) && count < 9) count++;
    stw_loop_fail(loop, stw_status_create(STW_OUT_OF_RANGE, "no more"));
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(saved_count(9), 9);
}

TEST(without_checkpoints_there_is_no_going_back) {
    stw_loop_options options = options_for(10, 1);
    options.logdir = STW_NONE;
    int64_t count;
    stw_loop *loop = counting_loop(options, &count);
    while (stw_loop_next(loop, NULL))
        if (++count == 3) stw_loop_fail(loop, stw_status_create(STW_ABORTED, "lost"));
    assert_error(stw_loop_finish(loop), STW_FAILED_PRECONDITION, "no checkpoint to go back to");
    assert_string_equal(files_in("."), "");
}

/* ---- Output ---- */

TEST(values_are_logged_at_the_count_after_their_step) {
    int64_t count;
    stw_loop *loop = counting_loop(options_for(2, 0), &count);
    stw_loop_text(loop, "about", "text");
    while (stw_loop_next(loop, NULL)) {
        stw_loop_loss(loop, (double)++count * 10);
        if (count == 2) stw_loop_histogram(loop, "counts", STW_INT64, &count, 1);
    }
    assert_ok(stw_loop_finish(loop));
    assert_string_equal(events_in("run"),
                        "version text:about@0 START@1 loss=10@1 loss=20@2 histogram:counts@2");
}

TEST(progress_comes_by_the_clock_unless_it_is_silenced) {
    test_clock_start();
    for (int is_on = 0; is_on <= 1; is_on++) {
        stw_loop_options options = options_for(100, 0);
        if (!is_on) options.progress_secs = 0;
        int64_t count;
        stw_loop *loop = counting_loop(options, &count);
        while (stw_loop_next(loop, NULL)) {
            test_clock_advance(0.5);
            stw_loop_loss(loop, 0.25);
        }
        assert_ok(stw_loop_finish(loop));
        assert_int_equal(logged("steps/s"), 5 * is_on);
    }
    assert_int_equal(logged("step 20/100  loss 0.25  2 steps/s  0:00:40 left"), 1);
}

/* Each loss is the number of steps to come, so the mean of the last n is (n - 1) / 2. */
static void count_down_in_quiet_steps(int64_t steps) {
    stw_loop_options options = options_for(steps, 0);
    options.logdir = STW_NONE;
    options.summary_steps = 0;
    int64_t count;
    stw_loop *loop = counting_loop(options, &count);
    while (stw_loop_next(loop, NULL)) stw_loop_loss(loop, (double)(steps - ++count));
    assert_ok(stw_loop_finish(loop));
}

TEST(progress_shows_the_recent_loss_of_quiet_steps) {
    test_clock_start();
    count_down_in_quiet_steps(20);
    assert_int_equal(logged("step 20/20  loss 2"), 1);
    count_down_in_quiet_steps(200);
    assert_int_equal(logged("step 200/200  loss 9.5"), 1);
    count_down_in_quiet_steps(5000);
    assert_int_equal(logged("step 5000/5000  loss 63.5"), 1);
}

static void note_hang(void *user, int64_t step) {
    *(_Atomic int64_t *)user = step;
}

TEST(the_watchdog_reports_a_step_that_hangs) {
    _Atomic int64_t hung_after = -1;
    stw_safety safety = STW_SAFETY_INIT;
    safety.watchdog_secs = 2;
    safety.on_hang = note_hang;
    safety.user = &hung_after;
    stw_loop_options options = options_for(10, 5);
    options.safety = &safety;
    test_clock_start();
    int64_t count;
    stw_loop *loop = counting_loop(options, &count);
    while (stw_loop_next(loop, NULL))
        if (++count == 7) assert_eventually((test_clock_advance(0.5), hung_after == 6));
    assert_ok(stw_loop_finish(loop));
    assert_int_equal(logged("step 7 has hung"), 1);
}

RUN_TESTS(CASE(a_save_on_request_follows_its_step_if_that_completes),
          CASE(a_save_on_request_needs_saving_to_be_on_unless_there_is_no_directory),
          CASE(a_resume_with_shuffling_and_dropout_is_exact),
          CASE(restarts_keep_the_order_of_the_records),
          CASE(every_type_comes_back_and_a_missing_buffer_is_named),
          CASE(device_state_goes_through_its_callbacks),
          CASE(steps_and_sigterm_go_on_during_a_background_save),
          CASE(a_state_over_the_limit_is_saved_before_the_next_step),
          CASE(one_extra_copy_is_held_at_most),
          CASE(a_background_failure_ends_the_loop_and_is_returned),
          CASE(a_last_save_that_fails_is_not_success_or_a_preemption),
          CASE(the_state_may_be_used_up_between_the_loop_and_the_finish),
          CASE(a_last_save_that_fails_is_not_repeated_with_used_up_state),
          CASE(a_copy_beside_the_step_never_mixes_two_steps),
          CASE(a_copy_beside_an_unmarked_step_is_not_committed),
          CASE(nan_in_the_last_element_is_refused_in_the_background_and_in_place),
          CASE(the_default_interval_follows_the_cost_of_a_save),
          CASE(a_launch_that_follows_a_kill_saves_sooner_at_first),
          CASE(bad_tracking_is_named_before_the_first_step),
          CASE(bad_options_stick_until_the_finish),
          CASE(misuse_in_a_step_ends_the_loop_with_that_step_saved),
          CASE(a_changed_shape_or_type_is_an_error_that_changes_nothing),
          CASE(a_step_left_by_break_is_not_saved_unless_it_was_stopped),
          CASE(stopping_and_the_end_of_the_input_are_clean),
          CASE(the_end_of_the_input_may_be_followed_by_break),
          CASE(without_checkpoints_there_is_no_going_back),
          CASE(values_are_logged_at_the_count_after_their_step),
          CASE(progress_comes_by_the_clock_unless_it_is_silenced),
          CASE(progress_shows_the_recent_loss_of_quiet_steps),
          CASE(the_watchdog_reports_a_step_that_hangs))
