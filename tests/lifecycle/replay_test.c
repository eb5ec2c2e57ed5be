/* What a resume says of the steps that it runs again. Kills are real, of a forked launch. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <steward/steward.h>

#include "base/fs.h"
#include "loop/parts.h"
#include "monitored/monitored_session.h"
#include "support/events.h"
#include "support/test.h"
#include "support/toy_engine.h"

/* ---- What was said ---- */

static const char *said;

static void listen(void *user, stw_log_level level, const char *message) {
    (void)user;
    if (strncmp(message, "the resume ", strlen("the resume ")) == 0)
        said = text("%s%s%s", said, level == STW_LOG_INFO ? "" : "warning: ", message);
}

static const char *exact_at(int losses, int steps) {
    return text("the resume is exact: the loss is identical at %d logged steps, up to %d past the "
                "checkpoint",
                losses, steps);
}

static const char *exact_over(int steps) {
    return exact_at(steps, steps);
}

static const char *too_little_over(int steps) {
    return text("the resume cannot be judged: the loss is identical at %d logged step%s, up to %d "
                "past the checkpoint. That is too little to tell whether all state was saved; "
                "`steward check -- COMMAND` finds out",
                steps, steps == 1 ? "" : "s", steps);
}

static const char *warning_at(int step) {
    return text("warning: the resume differs: the loss of step %d was ", step);
}

#define UNCLEAR "the resume differs: the loss of step "
#define ROUNDING "the resume matches but for rounding"
#define assert_starts(whole, start)                                                                \
    assert_string_equal(text("%.*s", (int)strlen(start), (whole)), (start))

/* ---- A launch in the directory "run". Steps count from 1, as in the events. ---- */

typedef struct launch launch;
struct launch {
    double (*loss)(const launch *self, int64_t step); /* by default that of the network */
    int64_t save_at, kill_at, preempt_at, nan_at;     /* 0 for never */
    int64_t last_step;                                /* by default 40 past the kill, if any */
    int64_t summary_steps;
    int rollbacks;
    bool saves_after_nan;
    const char *forgets; /* a part of the network's state */
    int sum_order;
    double offset; /* is added to the loss from the step `offset_from` on */
    int64_t offset_from;
    double setting; /* a hyperparameter */
    bool sets_late; /* gives it in the steps, and not before them */
    float rate;     /* by default 0.05 */
    bool is_session;
};

/* A hidden layer with dropout, trained by Adam on one of 64 rows after another. */
enum { UNITS = 8, BATCH = 8, ROWS = 64 };
static struct {
    float weights[2][UNITS], moments[2][2][UNITS];
    uint32_t generator, position;
} net;

static float backpropagate(float x, float gradient[2][UNITS]) {
    float hidden[UNITS], error = -sinf(3 * x);
    for (int i = 0; i < UNITS; i++) {
        bool is_dropped =
            (net.generator * (uint32_t)(i + 1) + (uint32_t)(x * 1e9F + 2e9F)) % 7 == 0;
        hidden[i] = is_dropped ? 0 : tanhf(net.weights[0][i] * x);
        error += net.weights[1][i] * hidden[i];
    }
    for (int i = 0; i < UNITS; i++) {
        if (hidden[i] != 0)
            gradient[0][i] += error * net.weights[1][i] * (1 - hidden[i] * hidden[i]) * x;
        gradient[1][i] += error * hidden[i];
    }
    return error * error / BATCH;
}

static double train_network(const launch *self, int64_t step) {
    (void)step;
    float gradient[2][UNITS] = {{0}}, loss = 0;
    net.generator = net.generator * 1664525 + 1013904223;
    for (int i = 0; i < BATCH; i++) {
        uint32_t row = (net.position + (uint32_t)(i ^ self->sum_order)) * 37 % ROWS;
        loss += backpropagate((float)row / ROWS * 2 - 1, gradient);
    }
    net.position += BATCH;
    for (int layer = 0; layer < 2; layer++)
        for (int i = 0; i < UNITS; i++) {
            float g = gradient[layer][i], *m = &net.moments[0][layer][i];
            float *v = &net.moments[1][layer][i];
            *m = 0.9F * *m + 0.1F * g;
            *v = 0.99F * *v + 0.01F * g * g;
            net.weights[layer][i] -=
                (self->rate > 0 ? self->rate : 0.05F) * *m / (sqrtf(*v) + 1e-8F);
        }
    return loss;
}

static void track(const launch *self, stw_loop *loop, const char *name, void *data, size_t size) {
    if (!self->forgets || strcmp(self->forgets, name) != 0)
        stw_loop_track_bytes(loop, name, data, size);
}

static void track_network(const launch *self, stw_loop *loop) {
    memset(&net, 0, sizeof net);
    for (int i = 0; i < 2 * UNITS; i++) net.weights[i % 2][i / 2] = cosf((float)(i * i));
    track(self, loop, "weights", net.weights, sizeof net.weights);
    track(self, loop, "moments", net.moments, sizeof net.moments);
    track(self, loop, "generator", &net.generator, sizeof net.generator);
    track(self, loop, "position", &net.position, sizeof net.position);
}

static double loss_of(launch *self, int64_t step) {
    if (step == self->nan_at) {
        self->nan_at = 0;
        self->offset += 5; /* as `on_rollback` would change something */
        return NAN;
    }
    double loss = (self->loss ? self->loss : train_network)(self, step);
    return step >= self->offset_from ? loss + self->offset : loss;
}

static void interrupt(const launch *self, stw_lifecycle *life, int64_t step) {
    if (step == self->preempt_at) stw_preempt();
    if (step != self->kill_at) return;
    stw_status_free(stw_event_logs_sync(&life->events));
    (void)raise(SIGKILL);
}

static int64_t quiet_steps;

static stw_status *run_loop(launch *self, const stw_safety *safety) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = self->last_step;
    options.save_secs = 1e9;
    options.snapshot_limit = 0;
    options.summary_steps = self->summary_steps ? self->summary_steps : STW_DEFAULT;
    options.progress_secs = 0;
    options.safety = safety;
    stw_loop *loop = stw_loop_create(&options);
    track_network(self, loop);
    const stw_hparam setting = {"setting", STW_HPARAM_NUMBER, .number = self->setting};
    if (!self->sets_late) stw_loop_hparams(loop, &setting, 1);
    quiet_steps = 0;
    for (int64_t done; stw_loop_next(loop, &done);) {
        if (self->sets_late) stw_loop_hparams(loop, &setting, 1);
        quiet_steps += done + 1 < loop->life.due.step;
        stw_loop_loss(loop, loss_of(self, done + 1));
        if (done + 1 == self->save_at && !(self->saves_after_nan && self->nan_at))
            stw_loop_save(loop);
        interrupt(self, &loop->life, done + 1);
    }
    return stw_loop_finish(loop);
}

/* Each step reports a loss of its own before the model's. */
static stw_status *step_session(void *user, stw_session *session, int64_t done) {
    STW_TRY(stw_session_report(session, "loss", loss_of(user, done + 1)));
    STW_TRY(stw_session_run_op(session, "train"));
    interrupt(user, stw_monitored_session_context(session)->life, done + 1);
    return NULL;
}

static stw_status *run_session(launch *self, const stw_safety *safety) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = self->last_step;
    options.save_steps = self->save_at ? self->save_at : 1000;
    options.safety = safety;
    stw_engine *engine = toy_engine();
    stw_session *session;
    stw_status *status = stw_training_session_create(engine, &options, &session);
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, step_session, self);
    status = stw_session_finish(session, status);
    stw_engine_destroy(engine);
    return status;
}

static stw_status *run(launch self) {
    stw_safety safety = STW_SAFETY_INIT;
    safety.max_rollbacks = self.rollbacks;
    safety.check_nan = self.rollbacks > 0;
    if (self.last_step == 0) self.last_step = self.kill_at + 40;
    return (self.is_session ? run_session : run_loop)(&self, &safety);
}

static void run_to_kill(launch self) {
    pid_t child = fork();
    if (child == 0) _exit(run(self) ? 1 : 2);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* Returns all that the launch says of its resume. */
static const char *resume(launch self) {
    said = "";
    stw_log_set_handler(listen, NULL);
    stw_status *status = run(self);
    assert_true(test_status_is(status, self.preempt_at ? STW_PREEMPTED : STW_OK, ""));
    return said;
}

/* A new run saves after step 10, and is killed in step 30. */
static void start_and_kill(launch self) {
    assert_ok(stw_fs_remove_tree("run"));
    self.save_at = 10;
    if (self.kill_at == 0) self.kill_at = 30;
    run_to_kill(self);
}

static const char *kill_and_resume(launch self) {
    start_and_kill((launch){.loss = self.loss,
                            .kill_at = self.kill_at,
                            .summary_steps = self.summary_steps,
                            .rate = self.rate,
                            .forgets = self.forgets});
    self.kill_at = 0;
    return resume(self);
}

/* ---- The outcomes ---- */

TEST(a_complete_checkpoint_resumes_exactly) {
    assert_string_equal(kill_and_resume((launch){0}), exact_over(20));
}

TEST(sums_in_another_order_are_rounding) {
    for (int order = 1; order < BATCH; order++)
        assert_starts(
            kill_and_resume((launch){.kill_at = 200, .last_step = 200, .sum_order = order}),
            ROUNDING);
}

TEST(state_that_is_not_saved_is_warned_of_where_it_first_shows) {
    assert_starts(kill_and_resume((launch){.forgets = "generator"}), warning_at(11));
    assert_starts(kill_and_resume((launch){.forgets = "position"}), warning_at(11));
    assert_starts(kill_and_resume((launch){.forgets = "moments"}), warning_at(12));
    assert_starts(kill_and_resume((launch){.forgets = "moments", .sum_order = 3}), warning_at(12));
}

TEST(lost_moments_are_not_called_rounding_at_a_low_learning_rate) {
    assert_starts(kill_and_resume((launch){.forgets = "moments", .rate = 3e-4F}), warning_at(12));
    assert_starts(kill_and_resume((launch){.forgets = "moments", .rate = 3e-5F}), UNCLEAR);
}

TEST(a_few_steps_are_too_little_to_tell) {
    assert_string_equal(kill_and_resume((launch){.kill_at = 11, .forgets = "moments"}),
                        too_little_over(1));
    assert_starts(kill_and_resume((launch){.kill_at = 19, .sum_order = 3}),
                  "the resume cannot be judged: the loss is within ");
    assert_string_equal(kill_and_resume((launch){.kill_at = 20}), exact_over(10));
}

static double falling(const launch *self, int64_t step) {
    (void)self;
    return 100 - (double)step;
}

TEST(the_warning_is_one_line_with_both_values_and_the_way_on) {
    assert_string_equal(
        kill_and_resume((launch){.loss = falling, .offset = 7.5, .offset_from = 25}),
        "warning: the resume differs: the loss of step 25 was 75 and is now 82.5. Unless the "
        "program or its data changed, some state is not saved, such as a generator, the data "
        "position or the optimizer's; `steward check -- COMMAND` finds the cause");
}

/* ---- The tolerance ---- */

static double noisy(const launch *self, int64_t step) {
    (void)self;
    return 2 + 0.2 * sin((double)(step * step));
}

static double diverging(const launch *self, int64_t step) {
    return noisy(self, step) + self->sum_order * fmin(1e-6 * pow(2, (double)step - 10), 0.3);
}

static double in_bfloat16(const launch *self, int64_t step) {
    return 2 + (double)((step + self->sum_order) % 3 == 0) / 64;
}

static double converged(const launch *self, int64_t step) {
    return step == 1 ? 0.7 : 1e-9 * (2 + sin((double)(step * (step + self->sum_order))));
}

static double tiny(const launch *self, int64_t step) {
    return 1e-9 * noisy(self, step);
}

static double smooth(const launch *self, int64_t step) {
    (void)self;
    return exp(-1e-3 * (double)step);
}

TEST(a_difference_that_grows_step_by_step_is_neither_warned_of_nor_called_rounding) {
    assert_starts(kill_and_resume((launch){.loss = diverging, .sum_order = 1}), UNCLEAR);
}

TEST(a_jump_after_an_unclear_difference_is_still_warned_of) {
    assert_starts(kill_and_resume(
                      (launch){.loss = diverging, .sum_order = 1, .offset = 1, .offset_from = 20}),
                  warning_at(20));
}

TEST(the_last_bit_of_a_16_bit_loss_is_unclear) {
    assert_starts(kill_and_resume((launch){.loss = in_bfloat16, .sum_order = 1}), UNCLEAR);
}

TEST(a_loss_that_has_fallen_to_zero_is_all_rounding_but_one_that_began_small_is_not) {
    assert_starts(kill_and_resume((launch){.loss = converged, .sum_order = 1}), ROUNDING);
    assert_starts(kill_and_resume((launch){.loss = tiny, .offset = 1e-10}), warning_at(11));
}

TEST(a_smooth_loss_is_held_to_its_own_small_changes) {
    assert_starts(kill_and_resume((launch){.loss = smooth, .offset = 1e-5}), ROUNDING);
    assert_starts(kill_and_resume((launch){.loss = smooth, .offset = 1e-3}), warning_at(11));
}

TEST(rounding_may_have_grown_unseen_between_rare_losses) {
    assert_string_equal(
        kill_and_resume((launch){
            .loss = falling, .kill_at = 60, .last_step = 60, .summary_steps = 50, .offset = 7.5}),
        "the resume differs: the loss of step 50 was 50 and is now 57.5. If the program is "
        "deterministic, some state is not saved. If not, as on a GPU, training may have amplified "
        "rounding; `steward check -- COMMAND` finds the cause");
    assert_starts(
        kill_and_resume((launch){
            .loss = noisy, .kill_at = 200, .last_step = 200, .summary_steps = 20, .offset = 0.02}),
        UNCLEAR);
}

static double not_a_number(const launch *self, int64_t step) {
    return step > 10 && self->sum_order == 0 ? NAN : 1;
}

TEST(nan_proves_nothing_by_coming_again) {
    assert_string_equal(kill_and_resume((launch){.loss = not_a_number}), "");
    assert_starts(kill_and_resume((launch){.loss = not_a_number, .sum_order = 1}), warning_at(11));
}

/* ---- What is compared ---- */

TEST(the_logged_steps_are_compared_whatever_this_launch_logs) {
    start_and_kill((launch){.summary_steps = 4});
    assert_string_equal(resume((launch){.summary_steps = 7}), exact_at(5, 18));
    start_and_kill((launch){.summary_steps = 4, .forgets = "position"});
    assert_starts(resume((launch){.summary_steps = 1000, .forgets = "position"}), warning_at(12));
}

TEST(steps_are_quiet_again_after_a_hundred) {
    start_and_kill((launch){.kill_at = 500});
    assert_string_equal(resume((launch){.last_step = 1000, .summary_steps = 5000}),
                        exact_over(100));
    assert_in_range(quiet_steps, 875, 890); /* the rate takes one in a hundred */
}

TEST(a_replay_that_is_cut_short_reports_on_its_part) {
    start_and_kill((launch){0});
    assert_string_equal(resume((launch){.preempt_at = 14}), too_little_over(4));
    assert_string_equal(resume((launch){0}), "");
    assert_string_equal(kill_and_resume((launch){.last_step = 13}), too_little_over(3));
    assert_starts(kill_and_resume((launch){.loss = noisy, .last_step = 11, .offset = 1}),
                  warning_at(11));
}

TEST(a_session_is_compared_too) {
    for (int offset = 0; offset <= 1; offset++) {
        start_and_kill((launch){.loss = noisy, .kill_at = 19, .is_session = true});
        assert_starts(resume((launch){.loss = noisy, .offset = offset, .is_session = true}),
                      offset ? warning_at(11) : too_little_over(9));
    }
}

/* ---- Several launches ---- */

TEST(after_several_kills_the_launch_that_wrote_the_checkpoint_counts) {
    const char *forgotten[] = {NULL, "generator"};
    for (size_t i = 0; i < STW_COUNT(forgotten); i++) {
        start_and_kill((launch){.forgets = forgotten[i]});
        run_to_kill((launch){.kill_at = 35, .forgets = forgotten[i]});
        run_to_kill((launch){.kill_at = 13, .forgets = forgotten[i]});
        assert_starts(resume((launch){.forgets = forgotten[i]}),
                      forgotten[i] ? warning_at(11) : exact_over(20));
    }
}

TEST(steps_that_a_later_launch_replaced_do_not_count) {
    start_and_kill((launch){.loss = noisy, .offset = 1});
    run_to_kill((launch){.loss = noisy, .save_at = 15, .kill_at = 18});
    assert_string_equal(resume((launch){.loss = noisy}), too_little_over(3));
}

TEST(two_resumes_that_agree_are_not_taken_for_proof) {
    assert_string_equal(resume((launch){.preempt_at = 10, .forgets = "generator"}), "");
    run_to_kill((launch){.kill_at = 30, .forgets = "generator"});
    assert_starts(resume((launch){.forgets = "generator"}),
                  "the resume exactly repeats the one before");
}

/* ---- Differences that are meant ---- */

TEST(a_changed_hyperparameter_turns_the_comparison_off) {
    assert_string_equal(kill_and_resume((launch){.offset = 1, .setting = 1}), "");
}

TEST(a_launch_with_a_changed_hyperparameter_is_not_compared_with) {
    for (int is_late = 0; is_late <= 1; is_late++) {
        assert_ok(stw_fs_remove_tree("run"));
        assert_string_equal(resume((launch){.preempt_at = 10}), "");
        run_to_kill((launch){.kill_at = 30, .offset = 1, .setting = 1, .sets_late = is_late});
        assert_string_equal(resume((launch){0}), "");
    }
    start_and_kill((launch){0});
    run_to_kill((launch){.kill_at = 35, .offset = 1, .setting = 1});
    assert_string_equal(resume((launch){0}), exact_over(20));

    /* Its losses do follow on from a checkpoint that it wrote itself. */
    start_and_kill((launch){0});
    run_to_kill((launch){.save_at = 15, .kill_at = 35, .offset = 1, .setting = 1});
    assert_string_equal(resume((launch){.offset = 1, .setting = 1}), exact_over(20));
}

TEST(a_rollback_ends_the_comparison) {
    assert_string_equal(kill_and_resume((launch){.nan_at = 15, .rollbacks = 1}),
                        too_little_over(4));
}

TEST(steps_that_the_earlier_launch_rolled_back_are_not_compared) {
    start_and_kill((launch){.loss = noisy, .nan_at = 15, .rollbacks = 1});
    assert_string_equal(resume((launch){.loss = noisy, .offset = 1, .rollbacks = 1}), "");

    /* This one passes step 10, goes back to 0, and saves only on its second way. */
    start_and_kill((launch){.loss = noisy, .nan_at = 15, .rollbacks = 1, .saves_after_nan = true});
    assert_string_equal(resume((launch){.loss = noisy, .offset = 5, .rollbacks = 1}),
                        exact_over(20));
}

TEST(a_rewind_is_no_replay) {
    assert_string_equal(resume((launch){.save_at = 10}), "");
    assert_ok(stw_run_rewind("run", 10, NULL));
    assert_string_equal(resume((launch){.offset = 1}), "");
}

static void remove_checkpoints(void) {
    stw_names names = {0};
    assert_ok(stw_fs_list("run", &names));
    for (size_t i = 0; i < names.count; i++)
        if (!stw_is_event_file(names.items[i]))
            assert_ok(stw_fs_remove_tree(text("run/%s", names.items[i])));
    stw_names_free(&names);
}

TEST(a_new_run_is_not_compared_with_the_events_of_an_old_one) {
    start_and_kill((launch){0});
    remove_checkpoints();
    assert_string_equal(resume((launch){.offset = 1}), "");

    remove_checkpoints();
    run_to_kill((launch){.offset = 2, .kill_at = 5});
    assert_string_equal(resume((launch){.offset = 2}), too_little_over(5));

    /* Killed before any event but the version reached its file. */
    remove_checkpoints();
    run_to_kill((launch){.offset = 3, .kill_at = 5});
    assert_int_equal(truncate(event_file("run", 4), 40), 0);
    assert_string_equal(resume((launch){.offset = 3}), "");
}

/* ---- The files ---- */

TEST(other_writers_and_tags_are_ignored) {
    start_and_kill((launch){0});
    const char *tags[] = {"loss", "eval/loss"};
    for (size_t i = 0; i < STW_COUNT(tags); i++) {
        stw_event_writer *writer;
        assert_ok(stw_event_writer_create("run", NULL, &writer));
        for (int step = 1; step < 40; step++)
            assert_ok(stw_event_writer_scalar(writer, tags[i], 9, step));
        assert_ok(stw_event_writer_finish(writer));
    }
    assert_string_equal(resume((launch){0}), exact_over(20));
}

static void read_earlier(int64_t step, bool may_roll_back, stw_earlier_losses *out) {
    stw_event_writer *writer;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    stw_earlier_losses_read(writer, step, may_roll_back, out);
    assert_ok(stw_event_writer_finish(writer));
}

/* Those that are found are the right ones. Returns how many come after step 10. */
static size_t count_falling_losses(void) {
    stw_earlier_losses losses;
    read_earlier(10, false, &losses);
    for (size_t i = 0; i < losses.count; i++)
        assert_true(losses.items[i].value == (float)falling(NULL, losses.items[i].step));
    return losses.count - losses.before;
}

TEST(a_file_that_is_damaged_or_cut_at_any_byte_gives_fewer_losses_and_no_wrong_one) {
    start_and_kill((launch){.loss = falling, .kill_at = 14});
    const char *path = event_file("run", 0);
    assert_int_equal(count_falling_losses(), 4);
    int file = open(path, O_RDWR);
    for (off_t offset = lseek(file, 0, SEEK_END); offset-- > 0;) {
        uint8_t byte;
        assert_int_equal(pread(file, &byte, 1, offset), 1);
        assert_int_equal(pwrite(file, &(uint8_t){byte ^ 0x10}, 1, offset), 1);
        assert_true(count_falling_losses() < 4);
        assert_int_equal(ftruncate(file, offset), 0);
        assert_true(count_falling_losses() < 4);
    }
    assert_int_equal(close(file), 0);
    assert_string_equal(resume((launch){.loss = falling, .offset = 9}), "");
}

static _Atomic size_t bytes_read;
static bool are_events_unreadable;

static ssize_t count_read(int fd, void *data, size_t size, off_t offset) {
    bytes_read += size;
    return stw_system_fs.pread(fd, data, size, offset);
}

static int open_unless_events(const char *path, int flags) {
    if (!are_events_unreadable || !stw_is_event_file(path) || (flags & O_ACCMODE) != O_RDONLY)
        return stw_system_fs.open(path, flags);
    errno = EIO;
    return -1;
}

static void watch_files(bool fails_events) {
    static stw_fs table;
    table = stw_system_fs;
    table.pread = count_read;
    table.open = open_unless_events;
    are_events_unreadable = fails_events;
    stw_fs_replace(&table);
}

TEST(events_that_are_missing_or_unreadable_leave_nothing_to_say) {
    start_and_kill((launch){0});
    assert_ok(stw_fs_remove(event_file("run", 0)));
    assert_string_equal(resume((launch){.offset = 1}), "");
    start_and_kill((launch){0});
    watch_files(true);
    assert_string_equal(resume((launch){.offset = 1}), "");
}

TEST(little_of_a_long_file_is_read) {
    enum { STEPS = 1000000 }; /* 43 MB */
    stw_event_writer *writer;
    assert_ok(stw_event_writer_create("run", NULL, &writer));
    assert_ok(stw_event_writer_session_log(writer, STW_SESSION_START, NULL, 1));
    for (int step = 1; step <= STEPS; step++)
        assert_ok(stw_event_writer_scalar(writer, "loss", step, step));
    assert_ok(stw_event_writer_finish(writer));

    watch_files(false);
    stw_earlier_losses losses;
    const int steps[] = {0, 1000, STEPS / 2, STEPS - 100};
    for (size_t i = 0; i < STW_COUNT(steps); i++) {
        bytes_read = 0;
        read_earlier(steps[i], false, &losses);
        assert_int_equal(losses.count - losses.before, 100);
        assert_int_equal(losses.items[losses.before].step, steps[i] + 1);
        assert_in_range(bytes_read, 1, 14 << 20);
    }
    read_earlier(STEPS / 2, true, &losses); /* a rollback may be in what is not read */
    assert_int_equal(losses.count, 0);
    read_earlier(STEPS - 100, true, &losses);
    assert_int_equal(losses.count - losses.before, 100);
}

RUN_TESTS(CASE(a_complete_checkpoint_resumes_exactly), CASE(sums_in_another_order_are_rounding),
          CASE(state_that_is_not_saved_is_warned_of_where_it_first_shows),
          CASE(the_warning_is_one_line_with_both_values_and_the_way_on),
          CASE(lost_moments_are_not_called_rounding_at_a_low_learning_rate),
          CASE(a_few_steps_are_too_little_to_tell),
          CASE(a_difference_that_grows_step_by_step_is_neither_warned_of_nor_called_rounding),
          CASE(a_jump_after_an_unclear_difference_is_still_warned_of),
          CASE(the_last_bit_of_a_16_bit_loss_is_unclear),
          CASE(a_loss_that_has_fallen_to_zero_is_all_rounding_but_one_that_began_small_is_not),
          CASE(a_smooth_loss_is_held_to_its_own_small_changes),
          CASE(rounding_may_have_grown_unseen_between_rare_losses),
          CASE(nan_proves_nothing_by_coming_again),
          CASE(the_logged_steps_are_compared_whatever_this_launch_logs),
          CASE(steps_are_quiet_again_after_a_hundred),
          CASE(a_replay_that_is_cut_short_reports_on_its_part), CASE(a_session_is_compared_too),
          CASE(after_several_kills_the_launch_that_wrote_the_checkpoint_counts),
          CASE(steps_that_a_later_launch_replaced_do_not_count),
          CASE(two_resumes_that_agree_are_not_taken_for_proof),
          CASE(a_changed_hyperparameter_turns_the_comparison_off),
          CASE(a_launch_with_a_changed_hyperparameter_is_not_compared_with),
          CASE(a_rollback_ends_the_comparison),
          CASE(steps_that_the_earlier_launch_rolled_back_are_not_compared),
          CASE(a_rewind_is_no_replay),
          CASE(a_new_run_is_not_compared_with_the_events_of_an_old_one),
          CASE(other_writers_and_tags_are_ignored),
          CASE(a_file_that_is_damaged_or_cut_at_any_byte_gives_fewer_losses_and_no_wrong_one),
          CASE(events_that_are_missing_or_unreadable_leave_nothing_to_say),
          CASE(little_of_a_long_file_is_read))
