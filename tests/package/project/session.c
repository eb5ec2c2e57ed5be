/* Usage: session MODEL LOGDIR. Trains the `line` model of fixtures/command.py towards y = 3x. */
#include <steward/steward.h>
#include <steward/tensorflow.h>

static stw_status *train(stw_engine *model, const char *logdir, stw_run *run) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = logdir;
    options.last_step = 100;
    stw_engine_count_steps(model);

    stw_session *session;
    STW_TRY(stw_training_session_create(model, &options, &session));
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session)) status = stw_session_run(session, run);
    return stw_session_finish(session, status);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    float point[] = {1, 3};
    const int64_t dims[] = {1};
    stw_engine *model = NULL;
    stw_tensor *x = NULL, *y = NULL;
    stw_run *run = stw_run_create();

    stw_status *status = stw_tensorflow_open(argv[1], NULL, &model);
    if (!status) status = stw_tensor_wrap(STW_FLOAT32, 1, dims, &point[0], NULL, NULL, &x);
    if (!status) status = stw_tensor_wrap(STW_FLOAT32, 1, dims, &point[1], NULL, NULL, &y);
    if (!status) {
        stw_run_feed(run, "train/x", x);
        stw_run_feed(run, "train/y", y);
        stw_run_target(run, "train");
        status = train(model, argv[2], run);
    }
    stw_run_destroy(run);
    stw_tensor_destroy(x);
    stw_tensor_destroy(y);
    stw_engine_destroy(model);
    return stw_exit_status(status);
}
