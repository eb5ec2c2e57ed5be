/* A small language model in plain C, which predicts a byte from the ones before it. It has the
 * state of a real trainer: a loader that shuffles several files, moments that are made at the first
 * update, and a frozen base. Kill it whenever you like, and run it again.
 *
 * Usage: language_model RUN_DIRECTORY TEXT_FILE... */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/loop.h>

enum { BYTES = 256, WIDTH = 16, CONTEXT = 4, INPUTS = CONTEXT * WIDTH, HIDDEN = 48 };
enum { WINDOW = CONTEXT + 1, BATCH = 16, STEPS = 4000 };
static const float rate = 0.003F;
static const float dropout = 0.05F;

static uint64_t random_state = 1;

static uint32_t next_random(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

static float uniform(void) {
    return (float)(next_random() >> 8) / (1 << 24);
}

/* ---- The loader: each epoch takes the files in a new order, and each file's windows too ---- */

/* The indices that this epoch has yet to use. The next one is at the end. */
typedef struct {
    uint32_t *items;
    size_t count;
} queue;

typedef struct {
    char **paths;
    size_t path_count;
    queue files; /* the last is the open one */
    queue windows;
    FILE *file;
} loader;

static stw_status *refill(queue *self, size_t count) {
    uint32_t *items = realloc(self->items, count * sizeof *items);
    if (!items) return stw_status_format(STW_RESOURCE_EXHAUSTED, "out of memory");
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = next_random() % (i + 1);
        items[i] = other == i ? i : items[other];
        items[other] = i;
    }
    *self = (queue){items, count};
    return NULL;
}

static const char *current_path(const loader *self) {
    return self->paths[self->files.items[self->files.count - 1]];
}

static stw_status *unreadable(const char *path) {
    return stw_status_format(STW_INVALID_ARGUMENT, "cannot read text from '%s'", path);
}

static stw_status *reopen(loader *self) {
    if (self->file) (void)fclose(self->file);
    self->file = self->files.count > 0 ? fopen(current_path(self), "rb") : NULL;
    return self->file || self->files.count == 0 ? NULL : unreadable(current_path(self));
}

static stw_status *open_next_file(loader *self) {
    if (self->files.count > 1)
        self->files.count--;
    else
        STW_TRY(refill(&self->files, self->path_count));
    STW_TRY(reopen(self));
    long size = self->file && fseek(self->file, 0, SEEK_END) == 0 ? ftell(self->file) : 0;
    if (size < WINDOW) return unreadable(current_path(self));
    return refill(&self->windows, (size_t)size / WINDOW);
}

static stw_status *read_window(loader *self, uint8_t out[WINDOW]) {
    if (!self->file || self->windows.count == 0) STW_TRY(open_next_file(self));
    long offset = (long)self->windows.items[--self->windows.count] * WINDOW;
    if (fseek(self->file, offset, SEEK_SET) == 0 && fread(out, WINDOW, 1, self->file) == 1)
        return NULL;
    return unreadable(current_path(self));
}

/* ---- The base: bytes that are followed by the same ones get similar vectors ---- */

static float base[BYTES][WIDTH];

static stw_status *count_pairs(const char *path, float pairs[BYTES][BYTES]) {
    FILE *file = fopen(path, "rb");
    if (!file) return unreadable(path);
    for (int before = getc(file), next; before != EOF && (next = getc(file)) != EOF; before = next)
        pairs[before][next]++;
    bool has_failed = ferror(file);
    return fclose(file) != 0 || has_failed ? unreadable(path) : NULL;
}

static stw_status *make_base(const loader *data) {
    static float pairs[BYTES][BYTES];
    memset(pairs, 0, sizeof pairs);
    memset(base, 0, sizeof base);
    for (size_t i = 0; i < data->path_count; i++) STW_TRY(count_pairs(data->paths[i], pairs));
    for (int byte = 0; byte < BYTES; byte++) {
        float total = 1;
        for (int next = 0; next < BYTES; next++) total += pairs[byte][next];
        for (uint32_t next = 0; next < BYTES; next++) {
            uint32_t signs = (next + 1) * 2654435761U >> (32 - WIDTH);
            float share = sqrtf(pairs[byte][next] / total);
            for (int i = 0; i < WIDTH; i++) base[byte][i] += signs >> i & 1 ? share : -share;
        }
    }
    return NULL;
}

/* ---- The layers that train ---- */

enum { WEIGHTS = INPUTS * HIDDEN + HIDDEN * BYTES };

typedef union {
    struct {
        float hidden[INPUTS][HIDDEN];
        float output[HIDDEN][BYTES];
    };
    float all[WEIGHTS];
} layers;

static layers weights;
static layers gradient;
static float *mean; /* Adam's moments */
static float *variance;

/* Adds to the gradient, and returns the loss. */
static float learn(const uint8_t window[WINDOW]) {
    float input[INPUTS], hidden[HIDDEN] = {0}, output[BYTES] = {0}, total = 0;
    for (int i = 0; i < INPUTS; i++) input[i] = base[window[i / WIDTH]][i % WIDTH];
    for (int i = 0; i < INPUTS; i++)
        for (int j = 0; j < HIDDEN; j++) hidden[j] += input[i] * weights.hidden[i][j];
    for (int j = 0; j < HIDDEN; j++) {
        if (uniform() < dropout || hidden[j] < 0) hidden[j] = 0;
        for (int k = 0; k < BYTES; k++) output[k] += hidden[j] * weights.output[j][k];
    }
    for (int k = 0; k < BYTES; k++) total += output[k] = expf(output[k]);
    for (int k = 0; k < BYTES; k++) output[k] /= total;
    float loss = -logf(output[window[CONTEXT]]);

    output[window[CONTEXT]] -= 1;
    for (int j = 0; j < HIDDEN; j++) {
        if (hidden[j] == 0) continue;
        float error = 0;
        for (int k = 0; k < BYTES; k++) {
            error += output[k] * weights.output[j][k];
            gradient.output[j][k] += output[k] * hidden[j];
        }
        for (int i = 0; i < INPUTS; i++) gradient.hidden[i][j] += error * input[i];
    }
    return loss;
}

static stw_status *update(int64_t step) {
    if (!mean) mean = calloc(WEIGHTS, sizeof *mean);
    if (!variance) variance = calloc(WEIGHTS, sizeof *variance);
    if (!mean || !variance) return stw_status_format(STW_RESOURCE_EXHAUSTED, "out of memory");
    float count = (float)(step + 1);
    float size = rate * sqrtf(1 - powf(0.999F, count)) / (1 - powf(0.9F, count));
    for (int i = 0; i < WEIGHTS; i++) {
        float slope = gradient.all[i] / BATCH;
        mean[i] += 0.1F * (slope - mean[i]);
        variance[i] += 0.001F * (slope * slope - variance[i]);
        weights.all[i] -= size * mean[i] / (sqrtf(variance[i]) + 1e-8F);
    }
    return NULL;
}

static stw_status *train(stw_loop *loop, loader *data, int64_t step) {
    float loss = 0;
    memset(&gradient, 0, sizeof gradient);
    for (int i = 0; i < BATCH; i++) {
        uint8_t window[WINDOW];
        STW_TRY(read_window(data, window));
        loss += learn(window);
    }
    stw_loop_loss(loop, loss / BATCH);
    return update(step);
}

/* ---- Supervision ---- */

/* Only a new run reads all of the text for its base. */
static stw_status *after_restore(void *data, int64_t step, bool is_new_run) {
    (void)step;
    return is_new_run ? make_base(data) : reopen(data);
}

static void track_queue(stw_loop *loop, const char *name, queue *self) {
    stw_loop_track_resizable(loop, name, STW_UINT32, (void **)&self->items, &self->count, NULL);
}

static void track(stw_loop *loop, loader *data) {
    const int64_t count = WEIGHTS;
    stw_loop_track(loop, "base", STW_FLOAT32, base, 2, (int64_t[]){BYTES, WIDTH});
    stw_loop_freeze(loop, "base");
    stw_loop_track(loop, "hidden", STW_FLOAT32, weights.hidden, 2, (int64_t[]){INPUTS, HIDDEN});
    stw_loop_track(loop, "output", STW_FLOAT32, weights.output, 2, (int64_t[]){HIDDEN, BYTES});
    stw_loop_track_pointer(loop, "adam/mean", STW_FLOAT32, (void **)&mean, 1, &count);
    stw_loop_track_pointer(loop, "adam/variance", STW_FLOAT32, (void **)&variance, 1, &count);
    stw_loop_track(loop, "random", STW_UINT64, &random_state, 0, NULL);
    track_queue(loop, "loader/files", &data->files);
    track_queue(loop, "loader/windows", &data->windows);
    stw_loop_on_restore(loop, after_restore, data);

    const stw_hparam hparams[] = {{"rate", STW_HPARAM_NUMBER, rate, NULL},
                                  {"files", STW_HPARAM_NUMBER, (double)data->path_count, NULL}};
    stw_loop_hparams(loop, hparams, 2);
    stw_loop_fix_hparam(loop, "files"); /* the loader's state refers to files by index */
}

int main(int argc, char **argv) {
    if (argc < 3) {
        (void)fputs("usage: language_model RUN_DIRECTORY TEXT_FILE...\n", stderr);
        return 2;
    }
    loader data = {.paths = argv + 2, .path_count = (size_t)argc - 2};
    for (int i = 0; i < WEIGHTS; i++) weights.all[i] = (uniform() - 0.5F) * 0.2F;

    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = argv[1];
    options.last_step = STEPS;
    options.save_steps = 50;
    stw_loop *loop = stw_loop_create(&options);
    track(loop, &data);
    for (int64_t step; stw_loop_next(loop, &step);) stw_loop_fail(loop, train(loop, &data, step));
    stw_status *status = stw_loop_finish(loop);

    if (data.file) (void)fclose(data.file);
    free(data.files.items);
    free(data.windows.items);
    free(mean);
    free(variance);
    return stw_exit_status(status);
}
