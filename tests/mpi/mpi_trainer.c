/* A trainer in integers, in which any state from another step changes the result.
 *
 * Usage: mpi_trainer RUN_DIRECTORY LAST_STEP [WORD...]
 *   own          Each rank has a generator. Without it the result is the same on any number.
 *   rare-saves   Saves every 10 steps, and not by the clock.
 *   time-limit   The time is up after one step.
 *   alone        Each process trains by itself, in a group of one,
 *   no-group     or with this too, in none.
 *   freeze-step  The last rank stops itself in step 15, under a watchdog,
 *   freeze-save  or in its first sync from then on.
 *
 * Each rank prints "began RANK PID STEP" before its first step, and "ended RANK STEP STATUS". */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <steward/mpi.h>

enum { COUNT = 1001, ROWS = 3, COLUMNS = 7, FREEZING_STEP = 15 };

static int rank, ranks;
static MPI_Comm comm;
static char **words;
static atomic_bool freezes_in_sync;

static uint64_t weights[COUNT], moment[COUNT], generator;
static uint16_t halves[ROWS * COLUMNS]; /* split by columns, so that 8 ranks leave one empty */

static bool has(const char *word) {
    for (char **each = words; *each; each++)
        if (strcmp(*each, word) == 0) return true;
    return false;
}

static void freeze(void) {
    dprintf(STDOUT_FILENO, "freezing\n");
    (void)raise(SIGSTOP);
}

/* The library calls this in place of the C library's. */
__attribute__((visibility("default"))) int fsync(int fd) {
    if (freezes_in_sync) freeze();
    return (int)syscall(SYS_fsync, fd);
}

static int first(int count) {
    return count * rank / ranks;
}

static int mine(int count) {
    return count * (rank + 1) / ranks - first(count);
}

static uint64_t mix(uint64_t bits) {
    return (bits ^ (bits >> 29)) * 0x9e3779b97f4a7c15 + 1;
}

static double train(int64_t step) {
    if (has("own")) generator = mix(generator + (uint64_t)rank);
    uint64_t change[COUNT] = {generator};
    for (int i = 0; i < mine(COUNT); i++) {
        int at = first(COUNT) + i;
        moment[i] = mix(moment[i] + weights[(at + 500) % COUNT] + (uint64_t)(step + at));
        change[at] += moment[i];
    }
    MPI_Allreduce(MPI_IN_PLACE, change, COUNT, MPI_UINT64_T, MPI_SUM, comm);
    for (int i = 0; i < COUNT; i++) weights[i] += change[i];

    /* As float16, each is 1024 and its index in the whole tensor. */
    for (int i = 0, width = mine(COLUMNS); i < ROWS * width; i++)
        halves[i] = (uint16_t)(0x6400 + i / width * COLUMNS + first(COLUMNS) + i % width);
    return (double)(weights[0] % 1000);
}

static void track(stw_loop *loop) {
    stw_loop_track_replica(loop, "weights", STW_INT64, weights, 1, (int64_t[]){COUNT});
    stw_loop_track_shard(loop, "moment", STW_INT64, moment, 1, (int64_t[]){COUNT},
                         (int64_t[]){first(COUNT)}, (int64_t[]){mine(COUNT)});
    stw_loop_track_shard(loop, "halves", STW_FLOAT16, halves, 2, (int64_t[]){ROWS, COLUMNS},
                         (int64_t[]){0, first(COLUMNS)}, (int64_t[]){ROWS, mine(COLUMNS)});
    if (has("own")) stw_loop_track(loop, "generator", STW_INT64, &generator, 0, NULL);
}

/* Returns the number of steps that are done. */
static int64_t take_steps(stw_loop *loop) {
    int64_t done = -1;
    for (int64_t step; stw_loop_next(loop, &step); done = step + 1) {
        if (done < 0) dprintf(STDOUT_FILENO, "began %d %d %ld\n", rank, getpid(), (long)step);
        if (step == FREEZING_STEP && rank == ranks - 1) {
            if (has("freeze-step")) freeze();
            freezes_in_sync = has("freeze-save");
        }
        stw_loop_loss(loop, train(step));
    }
    return done;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    words = argv + 3;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    (void)signal(SIGUSR1, SIG_DFL);
    stw_group group;
    comm = has("alone") ? MPI_COMM_SELF : MPI_COMM_WORLD;
    stw_mpi_group_init(&group, comm);
    rank = group.rank, ranks = group.size;

    stw_safety safety = STW_SAFETY_INIT;
    if (has("freeze-step") || has("freeze-save")) safety.watchdog_secs = 1;
    if (has("time-limit")) safety.time_limit_secs = 0.001;
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = argv[1];
    options.last_step = strtoll(argv[2], NULL, 10);
    options.safety = &safety;
    options.group = has("no-group") ? NULL : &group;
    if (has("rare-saves"))
        options.save_steps = 10;
    else
        options.save_secs = 0.01;

    stw_loop *loop = stw_loop_create(&options);
    track(loop);
    int64_t done = take_steps(loop);
    int status = stw_exit_status(stw_loop_finish(loop));
    dprintf(STDOUT_FILENO, "ended %d %ld %d\n", rank, (long)done, status);
    MPI_Finalize();
    return status;
}
