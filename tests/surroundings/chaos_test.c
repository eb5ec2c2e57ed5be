/* Puts one run through random kills, signals, lost readers, full disks, deleted locks and second
 * launches. STEWARD_KILLS says how many events there are, and STEWARD_SEED which.
 *
 * A launch is a real process on a real tmpfs. Only its clock is the test's, so that none of its
 * waits runs out because the machine is slow. The seed fixes the events, but not the instruction at
 * which each one meets the launch. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <steward/bundle.h>
#include <steward/event_reader.h>
#include <steward/log.h>
#include <steward/loop.h>
#include <steward/run_directory.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/lock.h"
#include "checkpoint/files.h"
#include "format/crc32c.h"
#include "support/small_disk.h"
#include "support/test.h"
#include "support/test_clock.h"

#define DISK "disk"
#define RUN DISK "/run"
#define TAKEN_OVER "another launch has taken"

enum { WEIGHTS = 80000, SAVE_STEPS = 3, KEEP = 5, LONGER_THAN_THE_GRACE = 150 };

/* ---- The model ---- */

typedef struct {
    float weights[WEIGHTS];
    uint64_t generator;
} model;

/* No difference in the weights or in the generator ever fades. Returns the loss. */
static double train(model *self) {
    for (size_t i = 0; i < WEIGHTS; i++) {
        self->generator = self->generator * 6364136223846793005U + 1442695040888963407U;
        self->weights[i] += (float)(self->generator >> 40) * 0x1p-24F - 0.5F;
    }
    return self->weights[0];
}

static uint32_t digest(const model *self) {
    return stw_crc32c(0, self, sizeof *self);
}

/* What an uninterrupted run has after `step` steps. */
static uint32_t digest_at(int64_t step) {
    static model unbroken;
    static STW_ARRAY(uint32_t) digests;
    while ((int64_t)digests.count <= step) {
        assert_ok(STW_RESERVE(&digests, 1));
        digests.items[digests.count++] = digest(&unbroken);
        train(&unbroken);
    }
    return digests.items[step];
}

/* ---- Inside a launch ---- */

typedef enum { USUAL, ENDLESS, INSTANT } sleep_length;

/* In memory that the launch shares with the test. */
typedef struct {
    pid_t pid;  /* 0 if the slot is free */
    int reader; /* of its standard error, or -1 */
    bool has_ended;
    int status; /* as from wait() */

    /* The test's orders. */
    _Atomic sleep_length sleep_length;
    atomic_int secs_to_skip;

    /* The launch's report. */
    _Atomic int64_t resumed_at, steps; /* -1 before the first step */
    atomic_int sleeps, lock_waits, refused_saves, lost_lines;
    atomic_bool is_refused; /* no save has worked since the last that was refused */
    char result[512];
    char log[4096]; /* the latest lines */
} launch;

/* Standard error passes through here to the pipe, so the test knows even the lines nobody reads. */
static ssize_t tee_line(void *user, const char *line, size_t size) {
    launch *self = user;
    char copy[512];
    (void)snprintf(copy, sizeof copy, "%.*s", (int)size, line);
    self->lock_waits += strstr(copy, "for another process to leave") != NULL;
    if (strstr(copy, "saving works again")) self->is_refused = false;
    if (strstr(copy, "No space left") && strstr(copy, "trying again")) {
        self->is_refused = true;
        self->refused_saves++;
    }
    size_t used = strlen(self->log);
    if (used + sizeof copy > sizeof self->log) used = 0;
    if (!strstr(copy, "chatter")) memcpy(self->log + used, copy, strlen(copy) + 1);

    ssize_t written = write(STDERR_FILENO, line, size);
    self->lost_lines += written < 0 && errno == EPIPE;
    return written < 0 ? 0 : written;
}

/* A usual sleep is as long as one between two tries of the lock, whose wait thus keeps its 10 s. */
static void really_sleep(void *user) {
    launch *self = user;
    self->sleeps++;
    while (self->sleep_length == ENDLESS) stw_system_clock.sleep(0.0005);
    if (self->sleep_length == USUAL) stw_system_clock.sleep(0.02);
}

static int run_loop(launch *self, const char *logdir, int64_t last_step) {
    static model trained;
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = logdir;
    options.last_step = last_step;
    options.save_steps = strcmp(logdir, RUN) == 0 ? SAVE_STEPS : last_step;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "weights", STW_FLOAT32, trained.weights, 1, (int64_t[]){WEIGHTS});
    stw_loop_track_bytes(loop, "generator", &trained.generator, sizeof trained.generator);
    for (int64_t step; stw_loop_next(loop, &step);) {
        if (self->resumed_at < 0) self->resumed_at = step;
        stw_loop_loss(loop, train(&trained));
        stw_loop_scalar(loop, "last_weight", trained.weights[WEIGHTS - 1]);
        stw_log(STW_LOG_INFO, "chatter");
        test_clock_advance(0.01 + atomic_exchange(&self->secs_to_skip, 0));
        self->steps = step + 1;
    }
    stw_status *status = stw_loop_finish(loop);
    (void)snprintf(self->result, sizeof self->result, "%s", stw_status_message(status));
    return stw_exit_status(status);
}

static void become_launch(launch *self, int writer, const char *logdir, int64_t last_step) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || dup2(writer, STDERR_FILENO) < 0) abort();
    stderr = fopencookie(self, "w", (cookie_io_functions_t){.write = tee_line});
    if (!stderr || setvbuf(stderr, NULL, _IOLBF, 0) != 0) abort();
    stw_log_set_handler(NULL, NULL);
    test_clock_start();
    test_clock_on_sleep(really_sleep, self);
    _exit(run_loop(self, logdir, last_step));
}

/* ---- Starting and watching launches ---- */

enum { SLOTS = 2 };

static launch *slots;
static launch *owner; /* the one that trains */
static bool is_lock_deleted, is_disk_full;
static int64_t saved_step; /* no launch may resume from before it */
static unsigned short seed[3];

static int random_below(size_t limit) {
    return (int)(erand48(seed) * (double)limit);
}

static void close_reader(launch *self) {
    if (self->reader >= 0) close(self->reader);
    self->reader = -1;
}

static launch *start_in(const char *logdir, int64_t last_step, sleep_length length) {
    launch *self = slots[0].pid ? &slots[1] : &slots[0];
    assert_int_equal(self->pid, 0);
    const launch *other = self == slots ? &slots[1] : &slots[0];
    int other_reader = other->pid ? other->reader : -1;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
    *self = (launch){.reader = ends[0], .sleep_length = length, .resumed_at = -1, .steps = -1};
    assert_int_equal(fflush(NULL), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        close(ends[0]);
        if (other_reader >= 0) close(other_reader);
        become_launch(self, ends[1], logdir, last_step);
    }
    self->pid = pid;
    assert_int_equal(close(ends[1]), 0);
    return self;
}

static launch *start(sleep_length length) {
    return start_in(RUN, INT64_MAX / 2, length);
}

static void send(const launch *self, int number) {
    assert_int_equal(kill(self->pid, number), 0);
}

static void complain(const launch *self, const char *wanted) {
    for (const launch *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->pid) (void)fprintf(stderr, "-- launch %d logged:\n%s", slot->pid, slot->log);
    const char *state = !self->has_ended            ? "it hangs"
                        : WIFSIGNALED(self->status) ? strsignal(WTERMSIG(self->status))
                                                    : text("exit %d", WEXITSTATUS(self->status));
    fail_msg("launch %d: wanted %s, got: %s %s", self->pid, wanted, state, self->result);
}

static void keep_waiting(launch *self, double give_up, const char *wanted) {
    if (self->has_ended || stw_now() > give_up) complain(self, wanted);
    stw_sleep(0.0005);
    char lines[4096];
    for (const launch *slot = slots; slot < slots + SLOTS; slot++)
        while (slot->pid && slot->reader >= 0 && read(slot->reader, lines, sizeof lines) > 0) {}
    self->has_ended = waitpid(self->pid, &self->status, WNOHANG) == self->pid;
}

/* Fails as soon as the launch has ended without making `condition` true. */
#define await(self, condition)                                                                     \
    for (double give_up = stw_now() + 120; !(condition);) keep_waiting(self, give_up, #condition)

static void await_steps(launch *self, int count) {
    await(self, self->steps >= 0);
    int64_t goal = self->steps + count;
    await(self, self->steps >= goal);
}

static bool was_killed(launch *self, int number) {
    await(self, self->has_ended);
    return WIFSIGNALED(self->status) && WTERMSIG(self->status) == number;
}

static bool has_exited(launch *self, int code, const char *message) {
    await(self, self->has_ended);
    return WIFEXITED(self->status) && WEXITSTATUS(self->status) == code &&
           strstr(self->result, message);
}

static void retire(launch *self) {
    close_reader(self);
    self->pid = 0;
}

/* Every launch leaves through here, with the ending that its events explain. */
#define expect_end(self, condition) ((condition) ? retire(self) : complain(self, #condition))

static void freeze(launch *self) {
    send(self, SIGSTOP);
    assert_int_equal(waitpid(self->pid, &self->status, WUNTRACED), self->pid);
    self->has_ended = !WIFSTOPPED(self->status);
    if (self->has_ended) complain(self, "it to be alive");
}

static void hand_over_to(launch *next) {
    next->sleep_length = USUAL;
    await_steps(next, 0);
    assert_in_range(next->resumed_at, saved_step, INT64_MAX);
    owner = next;
    is_lock_deleted = false;
}

/* ---- The checkpoints ---- */

static void read_model(const char *prefix, model *out) {
    stw_bundle *bundle;
    assert_ok(stw_bundle_open(prefix, &bundle));
    assert_ok(stw_bundle_verify(bundle, NULL));
    assert_ok(stw_bundle_read_into(bundle, "weights", out->weights, sizeof out->weights));
    assert_ok(stw_bundle_read_into(bundle, "generator", &out->generator, sizeof out->generator));
    stw_bundle_close(bundle);
}

/* Beside an event file for each launch, there are the checkpoints, the state file, the lock and the
 * marker. A save adds its staging directory, and a checkpoint on its way in or out. */
static void check_for_litter(size_t checkpoints) {
    stw_names files = {0};
    assert_ok(stw_fs_list(RUN, &files));
    size_t count = 0;
    for (size_t i = 0; i < files.count; i++) count += !stw_is_event_file(files.items[i]);
    bool is_tidy = count <= 2 * checkpoints + (is_staging(RUN) ? 6 : 3) && checkpoints <= KEEP &&
                   !file_exists(RUN "/damaged-1");
    for (size_t i = 0; !is_tidy && i < files.count; i++)
        if (!stw_is_event_file(files.items[i])) print_error("left: %s\n", files.items[i]);
    stw_names_free(&files);
    if (!is_tidy) fail_msg("the run directory is littered:\n%s", read_text(RUN "/" STW_STATE_FILE));
}

/* Each listed checkpoint is whole, and has the uninterrupted run's state. */
static void check_directory(void) {
    static model stored;
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read(RUN, &list));
    const stw_checkpoint_info *info = stw_checkpoint_list_at(list, 0);
    assert_true(info && info->listed);
    assert_in_range(info->step, saved_step, INT64_MAX);
    saved_step = info->step;
    size_t count = 0;
    for (; (info = stw_checkpoint_list_at(list, count)) && info->listed; count++) {
        read_model(info->prefix, &stored);
        assert_int_equal(digest(&stored), digest_at(info->step));
    }
    stw_checkpoint_list_destroy(list);
    check_for_litter(count);
}

/* ---- Effects, all of which must be seen ---- */

static const struct {
    int number;
    const char *name;
} warnings[] = {{SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"},   {SIGHUP, "SIGHUP"},
                {SIGUSR1, "SIGUSR1"}, {SIGUSR2, "SIGUSR2"}, {SIGXCPU, "SIGXCPU"}};

typedef enum {
    SAVED_ON_SIGNAL, /* one for each warning */
    KILLED_IN_SAVE = STW_COUNT(warnings),
    ENDED_IN_START,
    WENT_ON_UNREAD,
    SAVE_RETRIED,
    LAST_SAVE_RETRIED,
    STARTED_ON_FULL_DISK,
    SAVED_WITHOUT_LOCK,
    REFUSED,
    WAITED_AND_WENT_ON,
    TOOK_OVER,
    EFFECTS
} effect;

static const char *const effect_names[EFFECTS] = {
    [KILLED_IN_SAVE] = "a kill fell inside a save",
    [ENDED_IN_START] = "a launch was ended before its first step",
    [WENT_ON_UNREAD] = "training went on after a write to the log had failed",
    [SAVE_RETRIED] = "a refused save was tried again, and worked",
    [LAST_SAVE_RETRIED] = "a signal's save waited for room",
    [STARTED_ON_FULL_DISK] = "a launch began to train on a full disk",
    [SAVED_WITHOUT_LOCK] = "training went on without the lock file",
    [REFUSED] = "a second launch waited, and was refused",
    [WAITED_AND_WENT_ON] = "a second launch waited, and went on",
    [TOOK_OVER] = "a second launch took over, and the first stopped",
};

static int effects[EFFECTS];

static bool has_seen_every_effect(void) {
    for (int i = 0; i < EFFECTS; i++)
        if (effects[i] == 0) return false;
    return true;
}

/* ---- Events. Each finds an owner that trains, and leaves one. ---- */

static void free_the_disk(void) {
    small_disk_free();
    is_disk_full = false;
}

/* The relaunch does not wait for the death. */
static void kill_and_relaunch(void) {
    launch *killed = owner;
    if (random_below(2) && !is_disk_full) await(killed, is_staging(RUN));
    send(killed, SIGKILL);
    effects[KILLED_IN_SAVE] += is_staging(RUN);
    launch *next = start(USUAL);
    expect_end(killed, was_killed(killed, SIGKILL));
    hand_over_to(next);
    effects[STARTED_ON_FULL_DISK] += is_disk_full;
}

static void kill_the_owner(void) {
    send(owner, SIGKILL);
    expect_end(owner, was_killed(owner, SIGKILL));
}

/* The signal may come before Steward has taken it, or during the clean-up or the restore. */
static void end_a_start(void) {
    kill_the_owner();
    if (is_disk_full) free_the_disk();
    int number = random_below(2) ? SIGKILL : warnings[random_below(STW_COUNT(warnings))].number;
    launch *brief = start(USUAL);
    stw_sleep(erand48(seed) * 0.002);
    send(brief, number);
    expect_end(brief, was_killed(brief, number) || has_exited(brief, EX_TEMPFAIL, "stopped by"));
    effects[ENDED_IN_START] += brief->steps < 0;
    hand_over_to(start(USUAL));
}

/* Not one step may be lost, even if the disk has no room at first. */
static void preempt_the_owner(void) {
    static int turn;
    int which = turn++ % (int)STW_COUNT(warnings);
    owner->sleep_length = ENDLESS;
    int sleeps = owner->sleeps;
    send(owner, warnings[which].number);
    await(owner, owner->has_ended || owner->sleeps > sleeps);
    if (is_disk_full) {
        effects[LAST_SAVE_RETRIED] += !owner->has_ended;
        free_the_disk();
    }
    owner->sleep_length = USUAL;
    expect_end(owner, has_exited(owner, EX_TEMPFAIL, warnings[which].name));
    saved_step = owner->steps;
    effects[SAVED_ON_SIGNAL + which]++;
}

static void signal_and_relaunch(void) {
    preempt_the_owner();
    check_directory();
    hand_over_to(start(USUAL));
    assert_int_equal(owner->resumed_at, saved_step);
}

static void lose_the_reader(void) {
    close_reader(owner);
    await(owner, owner->lost_lines > 0);
    await_steps(owner, 2 * SAVE_STEPS);
    effects[WENT_ON_UNREAD]++;
}

/* Steward makes room by deleting old checkpoints, so this takes that room too. */
static bool takes_the_room(int refusals) {
    small_disk_fill();
    return owner->refused_saves > refusals;
}

static void refuse_saves_for(int secs) {
    int refusals = owner->refused_saves;
    is_disk_full = true;
    await(owner, takes_the_room(refusals));
    owner->secs_to_skip = secs;
    await(owner, owner->secs_to_skip == 0);
}

/* The disk stays full for the events that follow, and may have been so for minutes by then. */
static void fill_the_disk(void) {
    refuse_saves_for(random_below(2) ? LONGER_THAN_THE_GRACE : 0);
}

static void fill_the_disk_for_a_moment(void) {
    fill_the_disk();
    free_the_disk();
    await(owner, !owner->is_refused);
    effects[SAVE_RETRIED]++;
}

static void delete_the_lock(void) {
    assert_int_equal(unlink(RUN "/" STW_LOCK_FILE), is_lock_deleted ? -1 : 0);
    is_lock_deleted = true;
    await_steps(owner, 2 * SAVE_STEPS);
    effects[SAVED_WITHOUT_LOCK]++;
}

/* The old launch may stand still meanwhile, and wake up in the middle of a save. */
static void take_over(void) {
    launch *old = owner;
    bool stands_still = random_below(3) == 0;
    if (stands_still) freeze(old);
    hand_over_to(start(USUAL));
    if (stands_still) send(old, SIGCONT);
    expect_end(old, has_exited(old, 1, TAKEN_OVER));
    assert_int_equal(owner->lock_waits, 0);
    assert_true(file_exists(RUN "/" STW_LOCK_FILE));
    effects[TOOK_OVER]++;
}

static void launch_a_second(void) {
    if (is_lock_deleted) {
        take_over();
        return;
    }
    launch *second = start(ENDLESS);
    await(second, second->lock_waits > 0);
    await_steps(owner, SAVE_STEPS);
    int fate = random_below(4);
    if (fate < 2) {
        second->sleep_length = INSTANT;
        expect_end(second, has_exited(second, 1, "is locked by another run") && second->steps < 0);
        effects[REFUSED]++;
        return;
    }
    if (fate == 2)
        kill_the_owner();
    else
        preempt_the_owner();
    hand_over_to(second);
    effects[WAITED_AND_WENT_ON]++;
}

static void delete_the_lock_and_launch(void) {
    delete_the_lock();
    take_over();
}

static struct {
    const char *name;
    void (*happen)(void);
    int weight, count;
} events[] = {
    {"a kill and a relaunch at once", kill_and_relaunch, 4, 0},
    {"a kill, and a kill or a signal in the next start", end_a_start, 2, 0},
    {"a signal", signal_and_relaunch, 4, 0},
    {"a lost reader", lose_the_reader, 2, 0},
    {"a disk that is full for a moment", fill_the_disk_for_a_moment, 1, 0},
    {"a disk that stays full", fill_the_disk, 2, 0},
    {"a deleted lock", delete_the_lock, 1, 0},
    {"a second launch", launch_a_second, 3, 0},
    {"a deleted lock and a second launch", delete_the_lock_and_launch, 1, 0},
};

static void let_something_happen(void) {
    size_t total = 0, which = 0;
    for (size_t i = 0; i < STW_COUNT(events); i++) total += (size_t)events[i].weight;
    for (int left = random_below(total); left >= events[which].weight; which++)
        left -= events[which].weight;
    if (getenv("STEWARD_TEST_LOG")) print_message("event: %s\n", events[which].name);
    await_steps(owner, random_below(3) * SAVE_STEPS);
    stw_sleep(erand48(seed) * 0.002);
    events[which].happen();
    events[which].count++;

    freeze(owner);
    check_directory();
    send(owner, SIGCONT);
}

/* ---- The tests ---- */

static long number_from(const char *variable, long otherwise) {
    const char *value = getenv(variable);
    return value ? strtol(value, NULL, 10) : otherwise;
}

/* The disk has room for the event files that so many events leave. */
static void begin_the_run(long event_count) {
    for (size_t i = 0; i < STW_COUNT(warnings); i++)
        assert_true(signal(warnings[i].number, SIG_DFL) != SIG_ERR);
    assert_true(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    small_disk_mount(DISK, (32 << 20) + (size_t)event_count * (32 << 10));
    slots = mmap(NULL, SLOTS * sizeof *slots, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                 -1, 0);
    assert_true(slots != MAP_FAILED);
    saved_step = 0;
    is_disk_full = false;
    memset(effects, 0, sizeof effects);
    hand_over_to(start(USUAL));
    await_steps(owner, 2 * SAVE_STEPS);
}

static void finish(const char *logdir, int64_t last_step, model *out) {
    launch *last = start_in(logdir, last_step, USUAL);
    expect_end(last, has_exited(last, 0, ""));
    read_model(text("%s/model.ckpt-%" PRId64, logdir, last_step), out);
}

static void print_counts(void) {
    for (size_t i = 0; i < STW_COUNT(events); i++)
        print_message("%5d x %s\n", events[i].count, events[i].name);
    print_message("with these effects:\n");
    for (int i = 0; i < EFFECTS; i++)
        print_message("%5d x %s\n", effects[i],
                      i < KILLED_IN_SAVE ? text("%s saved every step", warnings[i].name)
                                         : effect_names[i]);
}

/* Goes on past the wanted count if an effect has not been seen yet. */
TEST(a_run_ends_bit_identical_whatever_happens_around_it) {
    long wanted = number_from("STEWARD_KILLS", 60), number = number_from("STEWARD_SEED", 1);
    print_message("STEWARD_SEED=%ld\n", number);
    memcpy(seed, (unsigned short[]){0x330E, (uint16_t)number, (uint16_t)(number >> 16)},
           sizeof seed);
    begin_the_run(wanted);
    for (long i = 0; i < wanted || (!has_seen_every_effect() && i < wanted + 300); i++)
        let_something_happen();
    preempt_the_owner();
    print_counts();
    assert_true(has_seen_every_effect());

    static model survivor, unbroken;
    int64_t last_step = saved_step + 10;
    finish(RUN, last_step, &survivor);
    finish("unbroken", last_step, &unbroken);
    assert_memory_equal(&survivor, &unbroken, sizeof survivor);
    check_directory();
    assert_false(is_staging(RUN) || file_exists(RUN "/" STW_LOCK_FILE));
    print_message("bit-identical after %" PRId64 " steps\n", last_step);
}

TEST(a_signal_has_its_grace_however_long_the_disk_has_been_full) {
    begin_the_run(0);
    refuse_saves_for(LONGER_THAN_THE_GRACE);
    signal_and_relaunch();

    /* And no more than that. It sleeps for up to a second between two tries. */
    for (int i = 0; i < 3; i++) refuse_saves_for(i == 0 ? LONGER_THAN_THE_GRACE : 0);
    owner->sleep_length = INSTANT;
    send(owner, SIGTERM);
    expect_end(owner, has_exited(owner, 1, "gave up after"));
    assert_in_range(owner->sleeps, 120, 123);
}

/* A failed test leaves launches running. */
static int tear_down(void **state) {
    for (int i = 0; slots && i < SLOTS; i++)
        if (slots[i].pid && !slots[i].has_ended && kill(slots[i].pid, SIGKILL) == 0)
            waitpid(slots[i].pid, NULL, 0);
    if (slots) munmap(slots, SLOTS * sizeof *slots);
    slots = NULL;
    return small_disk_tear_down(state);
}

#define CHAOS_CASE(name) cmocka_unit_test_setup_teardown(name, test_set_up, tear_down)

RUN_TESTS(CHAOS_CASE(a_run_ends_bit_identical_whatever_happens_around_it),
          CHAOS_CASE(a_signal_has_its_grace_however_long_the_disk_has_been_full))
