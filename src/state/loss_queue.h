/* A queue of losses that are being copied from a device, oldest first. */
#ifndef STW_STATE_LOSS_QUEUE_H
#define STW_STATE_LOSS_QUEUE_H

#include "state/copier.h"

enum { STW_MAX_QUEUED_LOSSES = 512 };

typedef struct stw_queued_loss {
    stw_copier *copier;
    void *fence;
    stw_dtype dtype;
    int64_t step; /* at which it is logged */
} stw_queued_loss;

/* It starts as {0}. */
typedef struct stw_loss_queue {
    stw_copiers copiers; /* not the state's: a save may fill those queues */
    stw_queued_loss ring[STW_MAX_QUEUED_LOSSES];
    size_t first, count;
} stw_loss_queue;

/* Queues a copy of the loss in `buffer`. The queue must not be full. The program's device queue
 * waits for the copy, so the program may reuse `buffer` at once. */
STW_MUST_USE stw_status *stw_loss_queue_push(stw_loss_queue *self, const stw_device *device,
                                             stw_dtype dtype, void *buffer, int64_t step);

/* These wait until a loss has arrived, and remove it from the queue. */
STW_MUST_USE stw_status *stw_loss_queue_pop_oldest(stw_loss_queue *self, double *out);
STW_MUST_USE stw_status *stw_loss_queue_pop_newest(stw_loss_queue *self, double *out);

static inline bool stw_loss_queue_has_up_to(const stw_loss_queue *self, int64_t step) {
    return self->count > 0 && self->ring[self->first].step <= step;
}

void stw_loss_queue_clear(stw_loss_queue *self);
void stw_loss_queue_free(stw_loss_queue *self);

#endif
