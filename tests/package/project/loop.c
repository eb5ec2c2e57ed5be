/* Usage: loop LOGDIR. Sums the steps below 100, and prints the sum and how many it added itself. */
#include <stdio.h>

#include <steward/loop.h>

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = argv[1];
    options.last_step = 100;

    double sum = 0;
    int added = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "sum", STW_FLOAT64, &sum, 0, NULL);
    for (int64_t step; stw_loop_next(loop, &step); added++) sum += (double)step;
    stw_status *status = stw_loop_finish(loop);
    printf("%.0f %d\n", sum, added);
    return stw_exit_status(status);
}
