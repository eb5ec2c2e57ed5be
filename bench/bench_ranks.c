/* What a group costs, under mpirun. Rank 0 reports. */
#include <stdio.h>

#include <steward/mpi.h>

#include "bench.h"

enum { ROUND_STEPS = 100 };

static stw_group group;

static stw_loop *create_loop(int64_t last_step) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = last_step;
    options.group = &group;
    return must_have(stw_loop_create(&options));
}

static void report_of_all(const char *name, double value, MPI_Op operation) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, operation, MPI_COMM_WORLD);
    if (group.rank == 0) report(name, value);
}

/* Ends in a collective, as a step with an all-reduce does. */
static void compute(double seconds) {
    for (double end = now() + seconds; now() < end;) continue;
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The mean time in Steward's calls for each step, on the rank that spends most there. */
static void steps(const char *milliseconds) {
    stw_loop *loop = create_loop(STW_DEFAULT);
    float weight = 0;
    stw_loop_track_replica(loop, "weight", STW_FLOAT32, &weight, 0, NULL);
    int64_t step;
    must_hold(stw_loop_next(loop, &step), "begin");
    for (int round = 0; round < SAVE_ROUNDS; round++) {
        double start = now();
        double between = 0;
        for (int i = 0; i < ROUND_STEPS; i++) {
            compute(strtod(milliseconds, NULL) / 1000);
            double end = now();
            stw_loop_loss(loop, 1);
            must_hold(stw_loop_next(loop, &step), "take a step");
            between += now() - end;
        }
        report_of_all("step", (now() - start - between) / ROUND_STEPS, MPI_MAX);
        report_of_all("between", between / ROUND_STEPS, MPI_MAX);
    }
    stw_loop_stop(loop);
    must(stw_loop_finish(loop));
}

/* Measures the bytes that all ranks write for each of a run's two checkpoints. The state is half
 * replicas and half shards. */
static void saves(const char *mebibytes) {
    int64_t count = strtoll(mebibytes, NULL, 10) * MIB / TENSORS;
    int64_t first = count * group.rank / group.size;
    int64_t mine = count * (group.rank + 1) / group.size - first;
    uint8_t *state = must_have(calloc(TENSORS, (size_t)(count + mine)));

    double before = written_mib();
    stw_loop *loop = create_loop(1);
    for (int i = 0; i < TENSORS; i++) {
        char name[32];
        uint8_t *data = state + i * (count + mine);
        (void)snprintf(name, sizeof name, "weight/%d", i);
        stw_loop_track_replica(loop, name, STW_UINT8, data, 1, &count);
        (void)snprintf(name, sizeof name, "moment/%d", i);
        stw_loop_track_shard(loop, name, STW_UINT8, data + count, 1, &count, &first, &mine);
    }
    for (int64_t step; stw_loop_next(loop, &step);) stw_loop_loss(loop, 1);
    must(stw_loop_finish(loop));
    report_of_all("written_mib", (written_mib() - before) / 2, MPI_SUM);
    free(state);
}

int main(int argc, char **argv) {
    static const job jobs[] = {{"steps", steps}, {"saves", saves}};
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    stw_mpi_group_init(&group, MPI_COMM_WORLD);
    int status = run_job(jobs, sizeof jobs / sizeof *jobs, argc, argv);
    MPI_Finalize();
    return status;
}
