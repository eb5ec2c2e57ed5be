/* Runs the trainer for pytest, and prints its log. It tracks nothing, as Python's would not.
 *
 *     trainer_tf API LOGDIR LAST_STEP KEEP [KILL_AFTER]
 *
 * A training session saves every 100 steps and logs every 10. */
#include <stdio.h>
#include <stdlib.h>

#include <steward/event_reader.h>

#include "support/tensorflow/trainer.h"

static int64_t last_logged_step(const char *logdir) {
    stw_curves *curves;
    assert_ok(stw_curves_read(logdir, &curves));
    const stw_curve *loss = stw_curves_find(curves, "loss");
    int64_t step = loss ? loss->points[loss->count - 1].step : 0;
    stw_curves_destroy(curves);
    return step;
}

int main(int argc, char **argv) {
    assert_true(argc == 5 || argc == 6);
    job work = {.api = (api_kind)strtol(argv[1], NULL, 10),
                .logdir = argv[2],
                .last_step = strtol(argv[3], NULL, 10),
                .keep = (int)strtol(argv[4], NULL, 10),
                .summary_steps = 10,
                .tracks_nothing = true};
    if (work.api == TRAINING_SESSION) work.save_steps = 100;
    if (argv[5]) {
        work.fault = PAUSE;
        work.at_step = strtol(argv[5], NULL, 10) + 1;
    }
    report *running = start_job(work);
    if (argv[5]) {
        /* Once the points that the next run will log again are in the file. */
        assert_eventually(running->is_paused && last_logged_step(work.logdir) >= work.at_step - 11);
        kill_job(running);
    } else {
        wait_for(running);
    }
    return fputs(running->log, stdout) < 0 || (!argv[5] && running->exit_status != 0);
}
