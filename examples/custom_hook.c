/* A hook of one's own: it halves the learning rate whenever the loss stops falling. It trains the
 * model of export_plateau_model.py. Kill it whenever you like, and run it again.
 *
 * Usage: custom_hook MODEL RUN_DIRECTORY [STEPS] */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/steward.h>
#include <steward/tensorflow.h>

#include "fashion_mnist.h"

/* ---- The hook ---- */

#define RATE "sgd/learning_rate"

enum { WINDOW = 100, PATIENCE = 2 };

/* Tracked, so that a restore puts it back together with the weights and the rate. */
typedef struct {
    double window_sum; /* of the losses since the last multiple of WINDOW steps */
    double best_mean;
    int64_t bad_windows; /* in a row */
} plateau;

static stw_status *begin(void *user, stw_context *context) {
    plateau *self = user;
    *self = (plateau){.best_mean = INFINITY};
    return stw_engine_track(stw_context_engine(context), "plateau", self, sizeof *self, false);
}

/* A hook's fetches are merged into the program's run, so they need no run of their own. */
static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    (void)user, (void)context;
    stw_run_fetch(request, "train/loss");
    stw_run_fetch(request, RATE);
    return NULL;
}

static stw_status *set_rate(stw_context *context, float rate) {
    stw_log(STW_LOG_INFO, "step %" PRId64 ": the learning rate falls to %g",
            stw_context_step(context), rate);
    stw_tensor *value;
    STW_TRY(stw_tensor_wrap(STW_FLOAT32, 0, NULL, &rate, NULL, NULL, &value));
    stw_run *run = stw_run_create();
    stw_run_assign(run, RATE, value);
    stw_status *status = stw_session_run(stw_context_session(context), run);
    stw_run_destroy(run);
    stw_tensor_destroy(value);
    return status;
}

/* A checkpoint is taken only after every hook has run, so it never holds a half-made change. */
static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    plateau *self = user;
    self->window_sum += stw_run_number(request, "train/loss");
    if (stw_context_step(context) % WINDOW != 0) return NULL;

    double mean = self->window_sum / WINDOW;
    double rate = stw_run_number(request, RATE);
    STW_TRY(stw_context_report(context, "mean_loss", mean));
    STW_TRY(stw_context_report(context, "learning_rate", rate));
    self->bad_windows = mean < 0.98 * self->best_mean ? 0 : self->bad_windows + 1;
    self->best_mean = fmin(mean, self->best_mean);
    self->window_sum = 0;
    if (self->bad_windows < PATIENCE) return NULL;
    self->bad_windows = 0;
    return set_rate(context, (float)rate / 2);
}

static stw_status *after_close(void *user, stw_context *context) {
    (void)user;
    stw_engine_untrack(stw_context_engine(context), "plateau");
    return NULL;
}

static const stw_hook_vtable plateau_vtable = {
    .struct_size = sizeof plateau_vtable,
    .begin = begin,
    .before_run = before_run,
    .after_run = after_run,
    .after_close = after_close,
};

/* ---- Training ---- */

enum { BATCH = 50 };

static fashion_mnist data;
static uint8_t images[BATCH][PIXELS];
static uint8_t labels[BATCH];

static stw_status *train_step(void *run, stw_session *session, int64_t step) {
    for (int i = 0; i < BATCH; i++) {
        int example = fashion_mnist_pick(&data, step * BATCH + i);
        memcpy(images[i], data.train_images[example], PIXELS);
        labels[i] = data.train_labels[example];
    }
    return stw_session_run(session, run);
}

static stw_status *train(stw_engine *model, const stw_training_options *options) {
    const int64_t dims[] = {BATCH, SIDE, SIDE};
    stw_tensor *x = NULL, *y = NULL;
    stw_status *status = stw_tensor_wrap(STW_UINT8, 3, dims, images, NULL, NULL, &x);
    if (!status) status = stw_tensor_wrap(STW_UINT8, 1, dims, labels, NULL, NULL, &y);
    stw_run *run = stw_run_create();
    stw_run_feed(run, "train/x", x);
    stw_run_feed(run, "train/y", y);
    stw_run_target(run, "train");

    stw_session *session = NULL;
    if (!status) status = stw_training_session_create(model, options, &session);
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, train_step, run);
    status = stw_session_finish(session, status);

    stw_run_destroy(run);
    stw_tensor_destroy(x);
    stw_tensor_destroy(y);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        (void)fprintf(stderr, "usage: %s MODEL RUN_DIRECTORY [STEPS]\n", argv[0]);
        return 2;
    }
    stw_hook *hook = NULL;
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = argv[2];
    options.last_step = argc > 3 ? strtoll(argv[3], NULL, 10) : 2000;
    options.save_steps = 500;
    options.hooks = &hook;
    options.hook_count = 1;

    plateau state;
    stw_engine *model = NULL;
    stw_status *status = stw_hook_create(&plateau_vtable, &state, &hook);
    if (!status) status = fashion_mnist_load(&data);
    if (!status) status = stw_tensorflow_open(argv[1], NULL, &model);
    if (!status) status = train(model, &options);
    stw_engine_destroy(model);
    stw_hook_destroy(hook);
    return stw_exit_status(status);
}
