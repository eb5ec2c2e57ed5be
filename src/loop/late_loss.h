/* Losses that are still on a device. To read one in its own step would leave the device idle while
 * the host queues the next. So it is read a step later, or sooner if its state is to be saved. */
#ifndef STW_LOOP_LATE_LOSS_H
#define STW_LOOP_LATE_LOSS_H

#include "loop/parts.h"

/* Reports those of the steps that are complete. After a failure the state is not saved. In a group
 * this is collective. */
STW_MUST_USE stw_status *stw_loop_read_late_losses(stw_loop *loop);

/* Gives how many steps were done before the one that has failed, which is `otherwise` unless a
 * late loss was the cause. */
int64_t stw_loop_take_failed_step(stw_loop *loop, int64_t otherwise);

/* For steps that are undone. */
void stw_loop_drop_late_losses(stw_loop *loop);

#endif
