/* Trains a group of as many threads as its argument says, in two launches of a step each. Prints
 * the second launch's exchanges, and the bytes that one rank received in them. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/fs.h"
#include "support/ranks.h"

static int64_t last_step;

static stw_status *train(const stw_group *group) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = last_step;
    options.snapshot_limit = 0;
    options.group = group;
    int64_t replica = 0, shard = 0, own = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track_replica(loop, "replica", STW_INT64, &replica, 0, NULL);
    stw_loop_track_shard(loop, "shard", STW_INT64, &shard, 1, (int64_t[]){group->size},
                         (int64_t[]){group->rank}, (int64_t[]){1});
    stw_loop_track(loop, "own", STW_INT64, &own, 0, NULL);
    while (stw_loop_next(loop, NULL)) replica++, shard += group->rank, own -= group->rank;
    return stw_loop_finish(loop);
}

static int skip_sync(int fd) {
    (void)fd;
    return 0;
}

int main(int argc, char **argv) {
    struct rlimit files; /* the threads' files all count against one process */
    if (argc != 2 || getrlimit(RLIMIT_NOFILE, &files) != 0) return 2;
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) != 0) return 2;
    static stw_fs table;
    table = stw_system_fs;
    table.fsync = skip_sync;
    stw_fs_replace(&table);
    for (last_step = 1; last_step <= 2; last_step++) {
        stw_status *status = run_ranks((int)strtol(argv[1], NULL, 10), train);
        if (status) return stw_exit_status(status);
    }
    return printf("%zu %zu\n", exchange_count, exchanged_bytes) < 0;
}
