/* Trains a perceptron on Fashion-MNIST with MPI. Each rank takes a share of each batch, and keeps
 * Adam's moments for a share of the weights. Kill it whenever you like, and run it again on any
 * number of ranks. Gradients are summed as integers, so the result is the same to the last bit.
 *
 * Usage: mpirun -n RANKS perceptron_mpi RUN_DIRECTORY */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include <steward/mpi.h>

#include "fashion_mnist.h"

enum { HIDDEN = 64, BATCH = 120, STEPS = 3 * TRAIN_COUNT / BATCH };

static int rank, ranks;

/* Where the share of rank `k` begins, among `count` things. */
static int share(int count, int k) {
    return count * k / ranks;
}

/* ---- The model, which knows nothing of Steward ---- */

typedef struct {
    int rows, columns; /* the last row is the bias */
    float *weights;    /* all of them, on each rank */
    int32_t *gradient;
    int *starts, *counts;  /* of each rank's weights, which are whole rows */
    float *mean, *squares; /* Adam's moments, for this rank's rows only */
} layer;

typedef struct {
    layer hidden, output;
} model;

static bool make_layer(layer *self, int inputs, int columns, uint64_t seed) {
    *self = (layer){.rows = inputs + 1, .columns = columns};
    size_t count = (size_t)self->rows * (size_t)columns;
    size_t most = (size_t)(self->rows / ranks + 1) * (size_t)columns;
    self->weights = calloc(count, sizeof(float));
    self->gradient = calloc(count, sizeof(int32_t));
    self->starts = calloc((size_t)ranks, sizeof(int));
    self->counts = calloc((size_t)ranks, sizeof(int));
    self->mean = calloc(most, sizeof(float));
    self->squares = calloc(most, sizeof(float));
    if (!self->weights || !self->gradient || !self->starts || !self->counts || !self->mean ||
        !self->squares)
        return false;

    for (int k = 0; k < ranks; k++) {
        self->starts[k] = share(self->rows, k) * columns;
        self->counts[k] = share(self->rows, k + 1) * columns - self->starts[k];
    }
    for (int i = 0; i < inputs * columns; i++)
        self->weights[i] =
            ((float)(next_random(&seed) >> 40) / (1 << 22) - 2) / sqrtf((float)inputs);
    return true;
}

static void free_layer(layer *self) {
    free(self->weights);
    free(self->gradient);
    free(self->starts);
    free(self->counts);
    free(self->mean);
    free(self->squares);
}

static void forward(const layer *self, const float *input, float *restrict output) {
    int columns = self->columns;
    memset(output, 0, (size_t)columns * sizeof *output);
    for (int i = 0; i < self->rows; i++)
        for (int j = 0; input[i] != 0 && j < columns; j++)
            output[j] += input[i] * self->weights[i * columns + j];
}

/* Adds one example's gradient in fixed point: 8 bits for an input of up to `largest`, and 16 for
 * an error. A batch of those fits in 32 bits, and Adam does not mind the scale. */
static void add_gradient(layer *self, const float *input, float largest, const float *error) {
    int columns = self->columns;
    int16_t fixed[HIDDEN];
    for (int j = 0; j < columns; j++) fixed[j] = (int16_t)(fmaxf(fminf(error[j], 7), -7) * 4096);
    for (int i = 0; i < self->rows; i++) {
        int16_t factor = (int16_t)(input[i] < largest ? input[i] / largest * 255 : 255);
        for (int j = 0; factor != 0 && j < columns; j++)
            self->gradient[i * columns + j] += factor * fixed[j];
    }
}

/* Each rank gets the summed gradient of its rows, updates them, and sends them to the others. */
static void update(layer *self, int64_t step) {
    float done = (float)step + 1;
    float rate = 0.005F * (1 - (float)step / STEPS);
    rate *= sqrtf(1 - powf(0.99F, done)) / (1 - powf(0.9F, done));

    MPI_Reduce_scatter(MPI_IN_PLACE, self->gradient, self->counts, MPI_INT32_T, MPI_SUM,
                       MPI_COMM_WORLD);
    float *mine = self->weights + self->starts[rank];
    for (int i = 0; i < self->counts[rank]; i++) {
        float gradient = (float)self->gradient[i];
        self->mean[i] += 0.1F * (gradient - self->mean[i]);
        self->squares[i] += 0.01F * (gradient * gradient - self->squares[i]);
        mine[i] -= rate * self->mean[i] / (sqrtf(self->squares[i]) + 1);
    }
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, self->weights, self->counts, self->starts, MPI_FLOAT,
                   MPI_COMM_WORLD);
    memset(self->gradient, 0, (size_t)self->rows * (size_t)self->columns * sizeof(int32_t));
}

typedef struct {
    float pixels[PIXELS + 1], hidden[HIDDEN + 1], logits[CLASSES];
} pass;

/* Returns the likeliest class. */
static int classify(const model *self, const uint8_t *image, pass *out) {
    for (int i = 0; i < PIXELS; i++) out->pixels[i] = (float)image[i] / 255;
    out->pixels[PIXELS] = out->hidden[HIDDEN] = 1;
    forward(&self->hidden, out->pixels, out->hidden);
    for (int i = 0; i < HIDDEN; i++) out->hidden[i] = fmaxf(out->hidden[i], 0);
    forward(&self->output, out->hidden, out->logits);
    int best = 0;
    for (int i = 1; i < CLASSES; i++) best = out->logits[i] > out->logits[best] ? i : best;
    return best;
}

/* Adds the gradients of one example, and returns its cross-entropy. */
static float backward(model *self, const uint8_t *image, int label) {
    pass seen;
    int best = classify(self, image, &seen);
    float error[CLASSES];
    float sum = 0;
    for (int j = 0; j < CLASSES; j++) sum += error[j] = expf(seen.logits[j] - seen.logits[best]);
    for (int j = 0; j < CLASSES; j++) error[j] = error[j] / sum - (float)(j == label);

    float hidden_error[HIDDEN] = {0};
    for (int i = 0; i < HIDDEN; i++)
        for (int j = 0; seen.hidden[i] > 0 && j < CLASSES; j++)
            hidden_error[i] += self->output.weights[i * CLASSES + j] * error[j];
    add_gradient(&self->output, seen.hidden, 16, error);
    add_gradient(&self->hidden, seen.pixels, 1, hidden_error);
    return logf(sum) + seen.logits[best] - seen.logits[label];
}

/* Returns this rank's loss, scaled so that the mean over the ranks is that of the batch. */
static double train(model *self, fashion_mnist *data, int64_t step) {
    double loss = 0;
    for (int i = share(BATCH, rank); i < share(BATCH, rank + 1); i++) {
        int example = fashion_mnist_pick(data, step * BATCH + i);
        loss += backward(self, data->train_images[example], data->train_labels[example]);
    }
    update(&self->hidden, step);
    update(&self->output, step);
    return loss * ranks / BATCH;
}

static void print_accuracy(const model *self, const fashion_mnist *data) {
    double right = 0;
    for (int i = 0; i < TEST_COUNT; i++)
        right += classify(self, data->test_images[i], &(pass){0}) == data->test_labels[i];
    printf("test accuracy: %.4f\n", right / TEST_COUNT);
}

/* ---- Its supervision ---- */

static void track(stw_loop *loop, layer *self, const char *name, const char *mean,
                  const char *squares) {
    int64_t whole[] = {self->rows, self->columns};
    int64_t offsets[] = {self->starts[rank] / self->columns, 0};
    int64_t mine[] = {self->counts[rank] / self->columns, self->columns};
    stw_loop_track_replica(loop, name, STW_FLOAT32, self->weights, 2, whole);
    stw_loop_track_shard(loop, mean, STW_FLOAT32, self->mean, 2, whole, offsets, mine);
    stw_loop_track_shard(loop, squares, STW_FLOAT32, self->squares, 2, whole, offsets, mine);
}

static stw_status *supervise(model *self, fashion_mnist *data, const char *logdir) {
    stw_group group;
    stw_mpi_group_init(&group, MPI_COMM_WORLD);

    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.group = &group;
    options.logdir = logdir;
    options.last_step = STEPS;
    options.save_steps = 100;

    stw_loop *loop = stw_loop_create(&options);
    track(loop, &self->hidden, "hidden", "adam/hidden/mean", "adam/hidden/squares");
    track(loop, &self->output, "output", "adam/output/mean", "adam/output/squares");
    for (int64_t step; stw_loop_next(loop, &step);) stw_loop_loss(loop, train(self, data, step));
    return stw_loop_finish(loop);
}

static stw_status *prepare(model *self, fashion_mnist *data) {
    if (make_layer(&self->hidden, PIXELS, HIDDEN, 1) &&
        make_layer(&self->output, HIDDEN, CLASSES, 2))
        return fashion_mnist_load(data);
    return stw_status_format(STW_RESOURCE_EXHAUSTED, "no memory for the model");
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fprintf(stderr, "usage: mpirun -n RANKS %s RUN_DIRECTORY\n", argv[0]);
        return 2;
    }
    /* Steward has threads of its own, which never call MPI. */
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    (void)signal(SIGUSR1, SIG_DFL); /* MPICH sets a handler, which Steward would not replace */
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    static model self;
    static fashion_mnist data;
    stw_status *status = prepare(&self, &data);
    /* The other ranks do not know of this error, and would wait forever. */
    if (status) return MPI_Abort(MPI_COMM_WORLD, stw_exit_status(status));

    status = supervise(&self, &data, argv[1]);
    if (!status && rank == 0) print_accuracy(&self, &data);
    int exit_status = stw_exit_status(status);
    free_layer(&self.hidden);
    free_layer(&self.output);
    MPI_Finalize();
    return exit_status;
}
