#include "loop/late_loss.h"

#include "base/check_mode.h"
#include "loop/group.h"
#include "loop/values.h"

#define CANNOT_READ "cannot read the loss"

void stw_loop_drop_late_losses(stw_loop *loop) {
    stw_loss_queue_clear(&loop->late_losses);
    loop->has_group_late_loss = false;
}

int64_t stw_loop_take_failed_step(stw_loop *loop, int64_t otherwise) {
    int64_t step = loop->failed_loss_step;
    loop->failed_loss_step = 0;
    return step > 0 ? step - 1 : otherwise;
}

/* ---- Reading ---- */

static bool has_due(const stw_loop *loop) {
    return stw_loss_queue_has_up_to(&loop->late_losses, loop->life.step);
}

static stw_status *take_due(stw_loop *loop, double *out) {
    return stw_status_annotate(stw_loss_queue_pop_oldest(&loop->late_losses, out), CANNOT_READ);
}

static stw_status *report(stw_loop *loop, double loss) {
    STW_TRY(stw_lifecycle_take_value(&loop->life, "loss", loss));
    return stw_loop_take_value(loop, "loss", loss, loop->life.step);
}

static stw_status *read_alone(stw_loop *loop) {
    for (double loss = 0; has_due(loop);) {
        STW_TRY(take_due(loop, &loss));
        STW_TRY(report(loop, loss));
    }
    return NULL;
}

static stw_status *read_together(stw_loop *loop) {
    if (!loop->has_group_late_loss) return NULL;
    loop->has_group_late_loss = false;
    stw_value_sum losses = {0};
    stw_status *status = NULL;
    for (double loss = 0; !status && has_due(loop); losses.count++) {
        status = take_due(loop, &loss);
        losses.sum += loss;
    }
    STW_TRY(stw_loop_average_together(loop, status, &losses));
    return losses.count > 0 ? report(loop, losses.sum / (double)losses.count) : NULL;
}

stw_status *stw_loop_read_late_losses(stw_loop *loop) {
    stw_status *status = loop->peers ? read_together(loop) : read_alone(loop);
    if (!status) return NULL;
    loop->failed_loss_step = loop->life.step;
    stw_lifecycle_move(&loop->life, STW_FAIL);
    return status;
}

/* ---- The program's calls ---- */

/* Hooks, the best metric and `steward check` need each loss in the step that produced it. */
static bool may_be_late(const stw_loop *loop) {
    return loop->is_in_step && loop->late_losses.count < STW_MAX_QUEUED_LOSSES &&
           !stw_adapter_has_hooks(loop->adapter) && !stw_is_in_check_mode() &&
           !stw_loop_is_best_metric(loop, "loss");
}

void stw_loop_loss(stw_loop *loop, double loss) {
    if (!loop || stw_lifecycle_take_loss_quietly(&loop->life, loss)) return;
    /* Earlier steps come first, so that the curve is in order. */
    if (!loop->peers) stw_loop_fail(loop, stw_loop_read_late_losses(loop));
    stw_loop_scalar(loop, "loss", loss);
}

static stw_status *take(stw_loop *loop, stw_dtype dtype, void *buffer, const stw_device *device) {
    stw_lifecycle_wake(&loop->life);
    STW_TRY(stw_loss_queue_push(&loop->late_losses, device, dtype, buffer, loop->life.step + 1));
    if (may_be_late(loop)) return NULL;
    double value = 0;
    STW_TRY(stw_loss_queue_pop_newest(&loop->late_losses, &value));
    stw_loop_loss(loop, value);
    return NULL;
}

void stw_loop_loss_on_device(stw_loop *loop, stw_dtype dtype, void *buffer,
                             const stw_device *device) {
    if (!loop || (loop->step_failure && !loop->peers)) return;
    stw_loop_fail(loop, stw_status_annotate(take(loop, dtype, buffer, device), CANNOT_READ));
}
