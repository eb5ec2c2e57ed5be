/* Losses that are still on a device. To read one in its own step would leave the device idle while
 * the host queues the next. So it is read a step later, or sooner if its state is to be saved. */
#ifndef STW_LOOP_LATE_LOSS_H
#define STW_LOOP_LATE_LOSS_H

#include <steward/loop.h>

#include "state/copier.h"

enum { STW_MOST_LATE_LOSSES = 512 };

typedef struct stw_late_loss {
    stw_copier *copier;
    void *fence;
    stw_dtype dtype;
    int64_t step; /* at which it is logged */
} stw_late_loss;

/* It starts as {0}. */
typedef struct stw_late_losses {
    stw_copiers copiers; /* not the state's, whose queues a checkpoint may fill */
    stw_late_loss ring[STW_MOST_LATE_LOSSES];
    size_t first, count;
    bool are_in_group;   /* some rank had one at the latest vote */
    int64_t failed_step; /* of one that has just failed, or 0 */
} stw_late_losses;

/* Reports those of the steps that are complete. After a failure the state is not saved. In a group
 * this is collective. */
STW_MUST_USE stw_status *stw_loop_read_late_losses(stw_loop *loop);

/* Gives how many steps were done before the one that has failed, which is `otherwise` unless a
 * late loss was the cause. */
int64_t stw_late_losses_take_blame(stw_late_losses *self, int64_t otherwise);

/* For steps that are undone. */
void stw_late_losses_drop(stw_late_losses *self);
void stw_late_losses_free(stw_late_losses *self);

#endif
