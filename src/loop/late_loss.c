#include "loop/late_loss.h"

#include <string.h>

#include "base/check_mode.h"
#include "loop/group.h"
#include "loop/values.h"

/* ---- The ring. Each place in it has a slot in the copier's window. ---- */

static char *slot_of(const stw_copier *copier, size_t place) {
    return copier->window + place * sizeof(double);
}

static size_t place_of(const stw_late_losses *self, size_t index) {
    return (self->first + index) % STW_MOST_LATE_LOSSES;
}

/* The program waits for the copy, so that its next step may write to the same buffer. */
static stw_status *push(stw_late_losses *self, stw_late_loss loss, void *buffer) {
    stw_copier *copier = loss.copier;
    const stw_device *device = &copier->device;
    size_t place = place_of(self, self->count);
    STW_TRY(stw_copier_open_window(copier, STW_MOST_LATE_LOSSES * sizeof(double)));
    STW_TRY(device->wait_for_program(copier->handle));
    STW_TRY(device->copy_out(copier->handle, buffer, 0, slot_of(copier, place),
                             stw_dtype_size(loss.dtype)));
    STW_TRY(device->record_fence(copier->handle, &loss.fence));
    self->ring[place] = loss;
    self->count++;
    return device->make_program_wait(copier->handle);
}

static stw_status *await_value(const stw_late_losses *self, size_t place, double *out) {
    const stw_late_loss *loss = &self->ring[place];
    STW_TRY(loss->copier->device.await_fence(loss->copier->handle, loss->fence));
    const void *slot = slot_of(loss->copier, place);
    *out = loss->dtype == STW_FLOAT32 ? *(const float *)slot : *(const double *)slot;
    return NULL;
}

static stw_status *pop_oldest(stw_late_losses *self, double *out) {
    size_t place = self->first;
    self->first = place_of(self, 1);
    self->count--;
    return stw_status_annotate(await_value(self, place, out), "cannot read the loss");
}

void stw_late_losses_drop(stw_late_losses *self) {
    while (self->count > 0) stw_status_free(pop_oldest(self, &(double){0}));
    self->are_in_group = false;
}

void stw_late_losses_free(stw_late_losses *self) {
    stw_late_losses_drop(self);
    stw_copiers_close(&self->copiers);
}

int64_t stw_late_losses_take_blame(stw_late_losses *self, int64_t otherwise) {
    int64_t step = self->failed_step;
    self->failed_step = 0;
    return step > 0 ? step - 1 : otherwise;
}

/* ---- Reading ---- */

static bool has_due(const stw_loop *loop) {
    const stw_late_losses *self = &loop->late_losses;
    return self->count > 0 && self->ring[self->first].step <= loop->life.step;
}

static stw_status *report(stw_loop *loop, double loss) {
    STW_TRY(stw_lifecycle_take_value(&loop->life, "loss", loss));
    return stw_loop_take_value(loop, "loss", loss, loop->life.step);
}

static stw_status *read_alone(stw_loop *loop) {
    for (double loss = 0; has_due(loop);) {
        STW_TRY(pop_oldest(&loop->late_losses, &loss));
        STW_TRY(report(loop, loss));
    }
    return NULL;
}

static stw_status *read_together(stw_loop *loop) {
    if (!loop->late_losses.are_in_group) return NULL;
    loop->late_losses.are_in_group = false;
    stw_pooled losses = {0};
    stw_status *status = NULL;
    for (double loss = 0; !status && has_due(loop); losses.count++) {
        status = pop_oldest(&loop->late_losses, &loss);
        losses.sum += loss;
    }
    STW_TRY(stw_loop_pool_together(loop, status, &losses));
    return losses.count > 0 ? report(loop, losses.sum / (double)losses.count) : NULL;
}

stw_status *stw_loop_read_late_losses(stw_loop *loop) {
    stw_status *status = loop->peers ? read_together(loop) : read_alone(loop);
    if (!status) return NULL;
    loop->late_losses.failed_step = loop->life.step;
    stw_lifecycle_move(&loop->life, STW_FAIL);
    return status;
}

/* ---- The program's call ---- */

/* Hooks, the best metric and `steward check` act on a loss in its own step. */
static bool may_be_late(const stw_loop *loop) {
    return loop->is_in_step && loop->late_losses.count < STW_MOST_LATE_LOSSES &&
           !stw_adapter_has_hooks(loop->adapter) && !stw_is_in_check_mode() &&
           !(loop->best_metric && strcmp(loop->best_metric, "loss") == 0);
}

static stw_status *take(stw_loop *loop, stw_dtype dtype, void *buffer, const stw_device *device) {
    stw_late_losses *self = &loop->late_losses;
    if (!buffer || (dtype != STW_FLOAT32 && dtype != STW_FLOAT64))
        return stw_status_format(STW_INVALID_ARGUMENT, "it must be one float32 or float64");
    stw_late_loss loss = {.dtype = dtype, .step = loop->life.step + 1};
    STW_TRY(stw_copiers_find(&self->copiers, device, &loss.copier));
    stw_lifecycle_wake(&loop->life);
    STW_TRY(push(self, loss, buffer));
    if (may_be_late(loop)) return NULL;
    double value = 0;
    STW_TRY(await_value(self, place_of(self, --self->count), &value));
    stw_loop_loss(loop, value);
    return NULL;
}

void stw_loop_loss_on_device(stw_loop *loop, stw_dtype dtype, void *buffer,
                             const stw_device *device) {
    if (!loop || (loop->step_failure && !loop->peers)) return;
    stw_loop_fail(loop,
                  stw_status_annotate(take(loop, dtype, buffer, device), "cannot read the loss"));
}
