/* Late losses, which are still on a device. Reading one in its own step would leave the device idle
 * while the host queues the next step. So it is read a step later, or sooner if a save is due. */
#ifndef STW_LOOP_LATE_LOSS_H
#define STW_LOOP_LATE_LOSS_H

#include "loop/parts.h"

/* Reads and reports the losses of the completed steps. After a failure the state is not saved. In a
 * group this is collective. */
STW_MUST_USE stw_status *stw_loop_read_late_losses(stw_loop *loop);

/* Returns how many steps were done before the one that failed. That is `otherwise`, unless a late
 * loss caused the failure. */
int64_t stw_loop_take_failed_step(stw_loop *loop, int64_t otherwise);

/* Discards the queued losses, when their steps are rolled back. */
void stw_loop_drop_late_losses(stw_loop *loop);

#endif
