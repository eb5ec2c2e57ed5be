/* Makes batches from a dataset. They are double-buffered: the caller holds one slot while a thread
 * fills the other with the next step's batch. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/thread.h"
#include "data/dataset.h"
#include "data/feed.h"
#include "data/shuffle.h"

enum {
    NO_STEP = -1,
    ALIGNMENT = 64, /* what TensorFlow needs to use a buffer without copying it */
    /* A smaller batch takes less time to fill than a thread takes to wake... */
    BACKGROUND_BATCH_BYTES = 16 << 10,
    /* ...unless its rows may have to come from the disk. */
    BACKGROUND_FILE_BYTES = 1 << 30,
};

typedef struct {
    int64_t step;
    stw_tensor **full; /* for each input; these own the values */
    stw_tensor **last; /* the first rows of the same values, for the last step of an epoch */
} slot;

struct stw_batcher {
    const stw_dataset *dataset;
    const stw_data_feed *feeds;
    size_t feed_count;
    stw_batch_plan plan;
    int64_t rows, steps_per_epoch;
    stw_batch batch;
    slot lent, ahead;

    bool has_thread;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool filling; /* the thread owns `ahead` while this is set */
    bool closing;
};

static int64_t rows_at(const stw_batcher *batcher, int64_t step) {
    int64_t size = batcher->plan.batch_size;
    return MIN(size, batcher->rows - step % batcher->steps_per_epoch * size);
}

static void fill(const stw_batcher *batcher, const slot *target) {
    const stw_batch_plan *plan = &batcher->plan;
    int64_t epoch = target->step / batcher->steps_per_epoch;
    int64_t first = target->step % batcher->steps_per_epoch * plan->batch_size;
    stw_shuffle shuffle = stw_shuffle_make(batcher->rows, plan->seed, epoch, plan->part);
    for (int64_t i = 0, rows = rows_at(batcher, target->step); i < rows; i++) {
        int64_t index = plan->shuffle ? stw_shuffle_at(&shuffle, first + i) : first + i;
        int64_t row = stw_dataset_file_row(batcher->dataset, plan->part + index * plan->parts);
        for (size_t input = 0; input < batcher->feed_count; input++) {
            const stw_data_feed *feed = &batcher->feeds[input];
            char *values = stw_tensor_mutable_data(target->full[input]);
            stw_data_feed_copy_row(feed, row, values + (size_t)i * feed->row_bytes);
        }
    }
}

static void *fill_ahead(void *argument) {
    stw_batcher *batcher = argument;
    pthread_mutex_lock(&batcher->mutex);
    while (!batcher->closing) {
        if (!batcher->filling) {
            pthread_cond_wait(&batcher->changed, &batcher->mutex);
            continue;
        }
        pthread_mutex_unlock(&batcher->mutex);
        fill(batcher, &batcher->ahead);
        pthread_mutex_lock(&batcher->mutex);
        batcher->filling = false;
        pthread_cond_signal(&batcher->changed);
    }
    pthread_mutex_unlock(&batcher->mutex);
    return NULL;
}

/* Takes the thread's batch if it is the one for `step`, and starts the thread on the next step's.
 */
static void trade_slots(stw_batcher *batcher, int64_t step) {
    pthread_mutex_lock(&batcher->mutex);
    while (batcher->filling) pthread_cond_wait(&batcher->changed, &batcher->mutex);
    if (batcher->ahead.step == step) {
        slot ready = batcher->ahead;
        batcher->ahead = batcher->lent;
        batcher->lent = ready;
    }
    batcher->ahead.step = step + 1;
    batcher->filling = true;
    pthread_mutex_unlock(&batcher->mutex);
    pthread_cond_signal(&batcher->changed);
}

stw_status *stw_batcher_get(stw_batcher *batcher, int64_t step, const stw_batch **out) {
    *out = NULL;
    if (step < 0 || step == INT64_MAX) return stw_bad_data("there is no step %" PRId64, step);
    if (batcher->has_thread) trade_slots(batcher, step);
    if (batcher->lent.step != step) {
        batcher->lent.step = step;
        fill(batcher, &batcher->lent);
    }
    int64_t rows = rows_at(batcher, step);
    stw_tensor **tensors =
        rows == batcher->plan.batch_size ? batcher->lent.full : batcher->lent.last;
    batcher->batch =
        (stw_batch){(const stw_tensor *const *)tensors, rows, step / batcher->steps_per_epoch};
    *out = &batcher->batch;
    return NULL;
}

static stw_status *create_tensors(const stw_batcher *batcher, const stw_data_feed *feed,
                                  stw_tensor **full, stw_tensor **last) {
    stw_shape shape = feed->shape;
    shape.dims[0] = batcher->plan.batch_size;
    size_t size = (size_t)shape.dims[0] * feed->row_bytes;
    void *values = aligned_alloc(ALIGNMENT, roundup(size, (size_t)ALIGNMENT));
    if (!values) return stw_out_of_memory();
    stw_status *status =
        stw_tensor_wrap(feed->dtype, shape.rank, shape.dims, values, free, values, full);
    if (status) {
        free(values);
        return status;
    }
    shape.dims[0] = rows_at(batcher, batcher->steps_per_epoch - 1);
    return stw_tensor_wrap(feed->dtype, shape.rank, shape.dims, values, NULL, NULL, last);
}

static stw_status *create_slot(const stw_batcher *batcher, slot *out) {
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): a dataset has inputs */
    *out = (slot){NO_STEP, calloc(2 * batcher->feed_count, sizeof(stw_tensor *)), NULL};
    if (!out->full) return stw_out_of_memory();
    out->last = out->full + batcher->feed_count;
    for (size_t i = 0; i < batcher->feed_count; i++)
        STW_TRY(create_tensors(batcher, &batcher->feeds[i], &out->full[i], &out->last[i]));
    return NULL;
}

static void free_slot(const stw_batcher *batcher, const slot *target) {
    for (size_t i = 0; target->full && i < 2 * batcher->feed_count; i++)
        stw_tensor_destroy(target->full[i]);
    free(target->full);
}

static bool deserves_thread(const stw_batcher *batcher) {
    size_t bytes = 0;
    for (size_t i = 0; i < batcher->feed_count; i++) {
        const stw_data_feed *feed = &batcher->feeds[i];
        if (feed->mapped_bytes >= BACKGROUND_FILE_BYTES) return true;
        bytes += (size_t)batcher->plan.batch_size * feed->row_bytes;
    }
    return bytes >= BACKGROUND_BATCH_BYTES;
}

static stw_status *check_fixed_size(const stw_batcher *batcher, const stw_data_feed *feed) {
    int64_t fixed = feed->fixed_batch_size;
    if (fixed < 0 || (fixed == batcher->plan.batch_size && batcher->rows % fixed == 0)) return NULL;
    return stw_bad_data("input '%s' takes only batches of exactly %" PRId64 " rows, but there are "
                        "%" PRId64 " rows in batches of %" PRId64 "; use that batch size and a "
                        "multiple of it in rows, or export the model with a batch size of None",
                        feed->name, fixed, batcher->rows, batcher->plan.batch_size);
}

static stw_status *set_up(stw_batcher *batcher, const stw_dataset *dataset) {
    batcher->dataset = dataset;
    batcher->feeds = stw_dataset_feeds(dataset, &batcher->feed_count);
    stw_batch_plan *plan = &batcher->plan;
    int64_t all_rows = stw_dataset_rows(dataset);
    if (plan->parts == 0) plan->parts = 1;
    if (plan->batch_size < 1)
        return stw_bad_data("the batch size is %" PRId64 "; expected at least 1", plan->batch_size);
    if (plan->part < 0 || plan->part >= MIN(plan->parts, all_rows))
        return stw_bad_data("part %" PRId64 " of %" PRId64 " (counted from 0) gets none of the "
                            "%" PRId64 " rows",
                            plan->part, plan->parts, all_rows);
    batcher->rows = (all_rows - plan->part - 1) / plan->parts + 1;
    for (size_t i = 0; i < batcher->feed_count; i++)
        STW_TRY(check_fixed_size(batcher, &batcher->feeds[i]));
    plan->batch_size = MIN(plan->batch_size, batcher->rows);
    batcher->steps_per_epoch = (batcher->rows - 1) / plan->batch_size + 1;

    STW_TRY(create_slot(batcher, &batcher->lent));
    if (!deserves_thread(batcher)) return NULL;
    STW_TRY(create_slot(batcher, &batcher->ahead));
    STW_TRY(stw_thread_spawn(fill_ahead, batcher, &batcher->thread));
    batcher->has_thread = true;
    return NULL;
}

stw_status *stw_batcher_create(const stw_dataset *dataset, const stw_batch_plan *plan,
                               stw_batcher **out) {
    *out = NULL;
    stw_batcher *batcher = malloc(sizeof *batcher);
    if (!batcher) return stw_out_of_memory();
    *batcher = (stw_batcher){
        .plan = *plan, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    stw_status *status = set_up(batcher, dataset);
    if (status)
        stw_batcher_destroy(batcher);
    else
        *out = batcher;
    return status;
}

void stw_batcher_destroy(stw_batcher *batcher) {
    if (!batcher) return;
    if (batcher->has_thread) {
        pthread_mutex_lock(&batcher->mutex);
        batcher->closing = true;
        pthread_cond_signal(&batcher->changed);
        pthread_mutex_unlock(&batcher->mutex);
        pthread_join(batcher->thread, NULL);
    }
    free_slot(batcher, &batcher->lent);
    free_slot(batcher, &batcher->ahead);
    pthread_cond_destroy(&batcher->changed);
    pthread_mutex_destroy(&batcher->mutex);
    free(batcher);
}

int64_t stw_batcher_rows(const stw_batcher *batcher) {
    return batcher->rows;
}

int64_t stw_batcher_steps_per_epoch(const stw_batcher *batcher) {
    return batcher->steps_per_epoch;
}
