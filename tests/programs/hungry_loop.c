/* A loop that saves every step, and whose steps take memory.
 *
 * Usage: hungry_loop RUN_DIRECTORY SNAPSHOT_LIMIT STATE_MIB MIB...
 * There is a step for each MIB, which takes that much and frees it. With "+MIB" it never frees it.
 * Each step prints how many MiB the process had mapped as it began. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <steward/loop.h>

#include "base/kernel_file.h"

enum { FIRST_STEP = 4, MIB = 1 << 20 };

static char *take(size_t size) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) return memory;
    (void)fputs("the program is out of memory\n", stderr);
    _Exit(EXIT_FAILURE);
}

static void take_step(const char *mebibytes) {
    stw_kernel_size mapped = {"VmSize:", 0};
    stw_kernel_file_sizes("/proc/self", "status", &mapped, 1);
    (void)printf("%d\n", (int)(mapped.bytes / MIB));
    size_t size = strtoul(mebibytes, NULL, 10) * MIB;
    char *activations = take(size);
    if (*mebibytes != '+') munmap(activations, size);
}

int main(int argc, char **argv) {
    if (argc <= FIRST_STEP) return 2;
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = argv[1];
    options.snapshot_limit = strtoll(argv[2], NULL, 10);
    options.last_step = argc - FIRST_STEP;
    options.save_steps = options.keep = 1;
    int64_t size = strtoll(argv[3], NULL, 10) * MIB;
    char *weights = take((size_t)size);

    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "weights", STW_UINT8, weights, 1, &size);
    for (int64_t step; stw_loop_next(loop, &step); weights[0]++) take_step(argv[FIRST_STEP + step]);
    return stw_exit_status(stw_loop_finish(loop));
}
