/* A supervisor fits y = w1 * x1 + w2 * x2 + b to a CSV file, with the graph of export_csv_model.py.
 * It starts the graph's queue runners, saves and summarises by the clock, and stops when the input
 * ends. Run again, it goes on from the saved weights, but queues start from the top of the file.
 *
 * Usage: supervisor_csv MODEL.meta DATA.csv RUN_DIRECTORY
 * The file has a header line, and then rows of x1,x2,y. */
#include <stdio.h>
#include <string.h>

#include <steward/steward.h>
#include <steward/tensorflow.h>

/* At the end of the input a run fails with STW_OUT_OF_RANGE, which the supervisor takes as a clean
 * stop. If a queue runner failed instead, the supervisor returns that error. */
static stw_status *train(void *fit, stw_session *session) {
    stw_run *step = stw_run_create();
    stw_run_target(step, "train");
    stw_run_fetch(step, "loss"); /* so that the supervisor checks it for NaN */
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session)) status = stw_session_run(session, step);
    stw_run_destroy(step);

    /* On the raw session, since this run is not a training step. */
    return stw_status_first(stw_session_run(stw_session_raw(session), fit), status);
}

static stw_status *supervise(stw_engine *model, const stw_tensor *csv, const char *logdir,
                             stw_run *fit) {
    stw_run *feeds = stw_run_create();
    stw_run_feed(feeds, "csv", csv);
    stw_scaffold scaffold = STW_SCAFFOLD_INIT;
    scaffold.local_init_feeds = feeds;
    stw_session_manager manager = STW_SESSION_MANAGER_INIT;
    manager.scaffold = &scaffold;

    stw_supervisor_options options = STW_SUPERVISOR_OPTIONS_INIT;
    options.logdir = logdir;
    options.save_secs = 60;
    options.summary_secs = 1;
    options.manager = &manager;

    stw_supervisor *supervisor;
    stw_status *status = stw_supervisor_create(model, &options, &supervisor);
    if (!status) status = stw_supervisor_manage(supervisor, train, fit);
    stw_supervisor_destroy(supervisor);
    stw_run_destroy(feeds);
    return status;
}

static void print_fit(const stw_run *fit) {
    const stw_tensor *weights = stw_run_result(fit, "weights");
    printf("after %.0f steps: y = %.3f * x1 + %.3f * x2 + %.3f\n",
           stw_run_number(fit, "global_step"), stw_tensor_number(weights, 0),
           stw_tensor_number(weights, 1), stw_run_number(fit, "bias"));
}

int main(int argc, char **argv) {
    if (argc != 4) {
        (void)fprintf(stderr, "usage: %s MODEL.meta DATA.csv RUN_DIRECTORY\n", argv[0]);
        return 2;
    }
    stw_run *fit = stw_run_create();
    stw_run_fetch(fit, "global_step");
    stw_run_fetch(fit, "weights");
    stw_run_fetch(fit, "bias");

    stw_bytes path = {argv[2], strlen(argv[2])};
    stw_tensor *csv;
    stw_engine *model = NULL;
    stw_status *status = stw_tensor_wrap(STW_STRING, 0, NULL, &path, NULL, NULL, &csv);
    if (!status) status = stw_tensorflow_open(argv[1], NULL, &model);
    if (!status) status = supervise(model, csv, argv[3], fit);
    if (!status) print_fit(fit);

    stw_run_destroy(fit);
    stw_engine_destroy(model);
    stw_tensor_destroy(csv);
    return stw_exit_status(status);
}
