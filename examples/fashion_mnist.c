#include "fashion_mnist.h"

#include <stdio.h>
#include <stdlib.h>

#include <zlib.h>

static stw_status *read_idx(const char *name, long header_size, void *values, int size) {
    const char *folder = getenv("FASHION_MNIST");
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%s-ubyte.gz",
                   folder ? folder : "/usr/share/datasets/fashion-mnist", name);
    gzFile file = gzopen(path, "rb");
    bool is_read = file && gzseek(file, header_size, SEEK_SET) == header_size &&
                   gzread(file, values, (unsigned)size) == size;
    if (gzclose(file) == Z_OK && is_read) return NULL;
    return stw_status_format(STW_NOT_FOUND, "cannot read '%s': install dataset-fashion-mnist",
                             path);
}

stw_status *fashion_mnist_load(fashion_mnist *data) {
    data->epoch = 0;
    STW_TRY(read_idx("train-images-idx3", 16, data->train_images, TRAIN_COUNT * PIXELS));
    STW_TRY(read_idx("train-labels-idx1", 8, data->train_labels, TRAIN_COUNT));
    STW_TRY(read_idx("t10k-images-idx3", 16, data->test_images, TEST_COUNT * PIXELS));
    return read_idx("t10k-labels-idx1", 8, data->test_labels, TEST_COUNT);
}

uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

int fashion_mnist_pick(fashion_mnist *data, int64_t position) {
    int64_t epoch = position / TRAIN_COUNT + 1;
    if (epoch != data->epoch) {
        uint64_t random = (uint64_t)epoch;
        for (int i = 0; i < TRAIN_COUNT; i++) {
            int j = (int)(next_random(&random) % (uint64_t)(i + 1));
            data->order[i] = data->order[j];
            data->order[j] = i;
        }
        data->epoch = epoch;
    }
    return data->order[position % TRAIN_COUNT];
}
