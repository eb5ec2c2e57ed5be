/* Zalando's Fashion-MNIST, as Debian's dataset-fashion-mnist installs it. */
#ifndef FASHION_MNIST_H
#define FASHION_MNIST_H

#include <steward/status.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10, TRAIN_COUNT = 60000, TEST_COUNT = 10000 };

typedef struct {
    uint8_t train_images[TRAIN_COUNT][PIXELS];
    uint8_t train_labels[TRAIN_COUNT];
    uint8_t test_images[TEST_COUNT][PIXELS];
    uint8_t test_labels[TEST_COUNT];

    int64_t epoch; /* the epoch that `order` belongs to, counted from 1 */
    int order[TRAIN_COUNT];
} fashion_mnist;

/* Reads the folder that $FASHION_MNIST names, or else Debian's. */
stw_status *fashion_mnist_load(fashion_mnist *data);

/* The training example at `position` of an endless series of shuffled epochs. It depends only on
 * `position`, so a resumed run gets the batches of an uninterrupted one. */
int fashion_mnist_pick(fashion_mnist *data, int64_t position);

/* Advances a SplitMix64 generator. */
uint64_t next_random(uint64_t *state);

#endif
