/* Trains the classifier of export_classifier.py. Kill it whenever you like, and run it again.
 *
 * Usage: train_keras_model MODEL RUN_DIRECTORY [STEPS] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/steward.h>
#include <steward/tensorflow.h>

#include "fashion_mnist.h"

enum { BATCH = 100 };

typedef struct {
    fashion_mnist data;
    uint8_t images[BATCH][PIXELS];
    uint8_t labels[BATCH];
    stw_tensor *x; /* these two wrap the arrays above */
    stw_tensor *y;
    stw_run *run;
} trainer;

static stw_status *run_signature(trainer *self, stw_session *session, const char *x, const char *y,
                                 const char *output) {
    stw_run_clear(self->run);
    stw_run_feed(self->run, x, self->x);
    stw_run_feed(self->run, y, self->y);
    stw_run_fetch(self->run, output);
    return stw_session_run(session, self->run);
}

/* The batch follows from the step, so it is the right one after any restart or recovery. */
static stw_status *train_step(void *user, stw_session *session, int64_t step) {
    trainer *self = user;
    for (int i = 0; i < BATCH; i++) {
        int example = fashion_mnist_pick(&self->data, step * BATCH + i);
        memcpy(self->images[i], self->data.train_images[example], PIXELS);
        self->labels[i] = self->data.train_labels[example];
    }
    return run_signature(self, session, "train/x", "train/y", "train/loss");
}

static stw_status *evaluate(trainer *self, stw_session *session, double *out_accuracy) {
    STW_TRY(stw_session_run_op(session, "reset_metrics"));
    for (int first = 0; first < TEST_COUNT; first += BATCH) {
        memcpy(self->images, &self->data.test_images[first], sizeof self->images);
        memcpy(self->labels, &self->data.test_labels[first], sizeof self->labels);
        STW_TRY(run_signature(self, session, "evaluate/x", "evaluate/y", "evaluate/accuracy"));
    }
    *out_accuracy = stw_run_number(self->run, "evaluate/accuracy");
    return NULL;
}

static stw_status *train(trainer *self, stw_engine *model, const char *logdir, int64_t steps,
                         double *out_accuracy) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = logdir;
    options.last_step = steps;
    options.save_steps = 200;
    options.progress_secs = 2;

    stw_session *session;
    STW_TRY(stw_training_session_create(model, &options, &session));
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, train_step, self);
    /* On the raw session, since these runs are not training steps. */
    if (!status) status = evaluate(self, stw_session_raw(session), out_accuracy);
    return stw_session_finish(session, status);
}

static stw_status *set_up(trainer *self) {
    const int64_t dims[] = {BATCH, SIDE, SIDE};
    self->run = stw_run_create();
    STW_TRY(stw_tensor_wrap(STW_UINT8, 3, dims, self->images, NULL, NULL, &self->x));
    STW_TRY(stw_tensor_wrap(STW_UINT8, 1, dims, self->labels, NULL, NULL, &self->y));
    return fashion_mnist_load(&self->data);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        (void)fprintf(stderr, "usage: %s MODEL RUN_DIRECTORY [STEPS]\n", argv[0]);
        return 2;
    }
    static trainer self;
    stw_engine *model = NULL;
    double accuracy = 0;
    stw_status *status = set_up(&self);
    if (!status) status = stw_tensorflow_open(argv[1], NULL, &model);
    if (!status)
        status =
            train(&self, model, argv[2], argc > 3 ? strtoll(argv[3], NULL, 10) : 6000, &accuracy);
    if (!status)
        printf("see the curves: .deps/venv/bin/tensorboard --logdir %s\ntest accuracy: %.4f\n",
               argv[2], accuracy);

    stw_engine_destroy(model);
    stw_run_destroy(self.run);
    stw_tensor_destroy(self.x);
    stw_tensor_destroy(self.y);
    return stw_exit_status(status);
}
