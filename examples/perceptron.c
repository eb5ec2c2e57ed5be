/* Trains a perceptron on Fashion-MNIST in plain C, with no TensorFlow. Kill it whenever you like,
 * and run it again.
 *
 * Usage: perceptron RUN_DIRECTORY */
#include <math.h>
#include <stdio.h>

#include <steward/loop.h>

#include "fashion_mnist.h"

enum { HIDDEN = 64, BATCH = 32, EPOCH = TRAIN_COUNT / BATCH, STEPS = 5 * EPOCH };
static const float first_rate = 0.005F;
static const float dropout = 0.1F;

/* ---- The model, which knows nothing of Steward ---- */

typedef struct {
    float hidden[PIXELS + 1][HIDDEN]; /* the last row of each is the bias */
    float output[HIDDEN + 1][CLASSES];
    uint64_t random;
} model;

typedef struct {
    float input[PIXELS + 1];
    float hidden[HIDDEN + 1];
    float output[CLASSES];
} activations;

static float uniform(model *self) {
    return (float)(next_random(&self->random) >> 40) / (1 << 24);
}

static void initialise(model *self) {
    for (int i = 0; i < PIXELS; i++)
        for (int j = 0; j < HIDDEN; j++) self->hidden[i][j] = (uniform(self) - 0.5F) * 0.15F;
    for (int i = 0; i < HIDDEN; i++)
        for (int j = 0; j < CLASSES; j++) self->output[i][j] = (uniform(self) - 0.5F) * 0.5F;
}

static void add_scaled(float *restrict to, const float *restrict from, float scale, int count) {
    if (scale == 0) return;
    for (int i = 0; i < count; i++) to[i] += scale * from[i];
}

/* Leaves the class probabilities in `out->output`, and returns the likeliest class. */
static int predict(model *self, const uint8_t *image, bool training, activations *out) {
    *out = (activations){.input[PIXELS] = 1, .hidden[HIDDEN] = 1};
    for (int i = 0; i < PIXELS; i++) out->input[i] = (float)image[i] / 255;
    for (int i = 0; i <= PIXELS; i++)
        add_scaled(out->hidden, self->hidden[i], out->input[i], HIDDEN);
    for (int i = 0; i < HIDDEN; i++) {
        float kept = training ? (float)(uniform(self) >= dropout) : 1 - dropout;
        out->hidden[i] = fmaxf(out->hidden[i], 0) * kept;
    }
    for (int i = 0; i <= HIDDEN; i++)
        add_scaled(out->output, self->output[i], out->hidden[i], CLASSES);

    int best = 0;
    for (int i = 1; i < CLASSES; i++) best = out->output[i] > out->output[best] ? i : best;
    float top = out->output[best];
    float sum = 0;
    for (int i = 0; i < CLASSES; i++) sum += out->output[i] = expf(out->output[i] - top);
    for (int i = 0; i < CLASSES; i++) out->output[i] /= sum;
    return best;
}

/* Gradient descent on one example. Returns its cross-entropy. */
static float learn(model *self, const uint8_t *image, int label, float rate) {
    activations seen;
    predict(self, image, true, &seen);
    float loss = -logf(fmaxf(seen.output[label], 1e-30F));
    seen.output[label] -= 1; /* now the gradient of the logits */

    float hidden_error[HIDDEN] = {0};
    for (int i = 0; i < HIDDEN; i++)
        for (int j = 0; seen.hidden[i] > 0 && j < CLASSES; j++)
            hidden_error[i] += self->output[i][j] * seen.output[j];
    for (int i = 0; i <= HIDDEN; i++)
        add_scaled(self->output[i], seen.output, -rate * seen.hidden[i], CLASSES);
    for (int i = 0; i <= PIXELS; i++)
        add_scaled(self->hidden[i], hidden_error, -rate * seen.input[i], HIDDEN);
    return loss;
}

static float train(model *self, fashion_mnist *data, int64_t step, float rate) {
    float loss = 0;
    for (int i = 0; i < BATCH; i++) {
        int example = fashion_mnist_pick(data, step * BATCH + i);
        loss += learn(self, data->train_images[example], data->train_labels[example], rate);
    }
    return loss / BATCH;
}

static double test_accuracy(model *self, const fashion_mnist *data) {
    int right = 0;
    activations seen;
    for (int i = 0; i < TEST_COUNT; i++)
        right += predict(self, data->test_images[i], false, &seen) == data->test_labels[i];
    return (double)right / TEST_COUNT;
}

/* ---- Its supervision ---- */

static void describe_run(stw_loop *loop) {
    const stw_hparam hparams[] = {
        {.name = "hidden", .number = HIDDEN},
        {.name = "rate", .number = first_rate},
        {.name = "optimizer", .kind = STW_HPARAM_STRING, .string = "SGD"}};
    stw_loop_hparams(loop, hparams, 3);
    stw_loop_text(loop, "about", "A **784-64-10** perceptron with dropout, in plain C.");
}

static void describe_epoch(stw_loop *loop, model *self, const fashion_mnist *data) {
    stw_loop_scalar(loop, "test_accuracy", test_accuracy(self, data));
    stw_loop_histogram(loop, "hidden", STW_FLOAT32, self->hidden, (size_t)PIXELS * HIDDEN);
    float first_unit[PIXELS];
    for (int i = 0; i < PIXELS; i++) first_unit[i] = 0.5F + 2 * self->hidden[i][0];
    stw_loop_image(loop, "first_unit", STW_FLOAT32, first_unit, SIDE, SIDE, 1);
}

static stw_status *supervise(model *self, fashion_mnist *data, const char *logdir) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = logdir;
    options.last_step = STEPS;
    options.save_steps = 50;

    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "hidden", STW_FLOAT32, self->hidden, 2, (int64_t[]){PIXELS + 1, HIDDEN});
    stw_loop_track(loop, "output", STW_FLOAT32, self->output, 2, (int64_t[]){HIDDEN + 1, CLASSES});
    stw_loop_track(loop, "random", STW_UINT64, &self->random, 0, NULL);

    int64_t step;
    while (stw_loop_next(loop, &step)) {
        if (step == 0) describe_run(loop);
        float rate = first_rate * (1 - (float)step / STEPS);
        stw_loop_loss(loop, train(self, data, step, rate));
        stw_loop_scalar(loop, "learning_rate", rate);
        if ((step + 1) % EPOCH == 0) describe_epoch(loop, self, data);
    }
    return stw_loop_finish(loop);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fprintf(stderr, "usage: %s RUN_DIRECTORY\n", argv[0]);
        return 2;
    }
    static model self;
    static fashion_mnist data;
    initialise(&self);
    stw_status *status = fashion_mnist_load(&data);
    if (!status) status = supervise(&self, &data, argv[1]);
    if (!status) printf("test accuracy: %.4f\n", test_accuracy(&self, &data));
    return stw_exit_status(status);
}
