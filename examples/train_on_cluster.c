/* Trains the classifier of export_classifier.py as the chief or a worker of a cluster. Kill any
 * process whenever you like.
 *
 * Usage: steward launch --workers 2 -- train_on_cluster MODEL RUN_DIRECTORY STEPS */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <steward/cluster.h>
#include <steward/tensorflow.h>

#include "fashion_mnist.h"

enum { BATCH = 100 };

static fashion_mnist data;

/* The tasks take turns at the batches of one shuffled series, so none sees another's examples. */
static void fill_batch(const stw_task *task, int64_t position, stw_tensor *x, stw_tensor *y) {
    uint8_t *images = stw_tensor_mutable_data(x), *labels = stw_tensor_mutable_data(y);
    int64_t first = (position * task->parts + task->part) * BATCH;
    for (int i = 0; i < BATCH; i++, images += PIXELS) {
        int example = fashion_mnist_pick(&data, first + i);
        memcpy(images, data.train_images[example], PIXELS);
        labels[i] = data.train_labels[example];
    }
}

/* The global step counts every task's steps. The position counts this task's. */
static stw_status *train_step(void *cluster, stw_session *session, int64_t global_step) {
    (void)global_step;
    const int64_t dims[] = {BATCH, SIDE, SIDE};
    stw_tensor *x = NULL, *y = NULL;
    stw_run *run = stw_run_create();
    stw_status *status = stw_tensor_create(STW_UINT8, 3, dims, &x);
    if (!status) status = stw_tensor_create(STW_UINT8, 1, dims, &y);
    if (!status) {
        fill_batch(stw_cluster_task(cluster), stw_cluster_position(session), x, y);
        stw_run_feed(run, "train/x", x);
        stw_run_feed(run, "train/y", y);
        stw_run_target(run, "train");
        status = stw_session_run(session, run);
    }
    stw_run_destroy(run);
    stw_tensor_destroy(x);
    stw_tensor_destroy(y);
    return status;
}

static stw_status *train(stw_cluster *cluster, stw_engine *model, const char *logdir,
                         int64_t steps) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = logdir;
    options.last_step = steps;
    options.save_steps = 200;

    stw_session *session;
    STW_TRY(stw_cluster_session_create(model, &options, &session));
    stw_status *status = NULL;
    while (!status && !stw_session_should_stop(session))
        status = stw_session_step(session, train_step, cluster);
    printf("%s took %lld steps\n", stw_cluster_task(cluster)->name,
           (long long)stw_cluster_position(session));
    return stw_session_finish(session, status);
}

int main(int argc, char **argv) {
    stw_cluster *cluster;
    stw_status *status = stw_cluster_create(NULL, &cluster);
    if (!status && (!cluster || argc != 4)) {
        (void)fprintf(stderr, "usage: steward launch -- %s MODEL RUN_DIRECTORY STEPS\n", argv[0]);
        stw_cluster_destroy(cluster);
        return 2;
    }
    stw_tensorflow_options options = STW_TENSORFLOW_OPTIONS_INIT;
    options.cluster = cluster;
    stw_engine *model = NULL;
    if (!status) status = fashion_mnist_load(&data);
    if (!status) status = stw_tensorflow_open(argv[1], &options, &model);
    if (!status) status = train(cluster, model, argv[2], strtoll(argv[3], NULL, 10));
    stw_engine_destroy(model);
    stw_cluster_destroy(cluster);
    return stw_exit_status(status);
}
