#include "state/loss_queue.h"

static size_t place_of(const stw_loss_queue *self, size_t index) {
    return (self->first + index) % STW_MAX_QUEUED_LOSSES;
}

/* Each place in the ring has a slot in the copier's window. */
static char *slot_of(const stw_copier *copier, size_t place) {
    return copier->window + place * sizeof(double);
}

stw_status *stw_loss_queue_push(stw_loss_queue *self, const stw_device *device, stw_dtype dtype,
                                void *buffer, int64_t step) {
    if (!buffer || (dtype != STW_FLOAT32 && dtype != STW_FLOAT64))
        return stw_status_format(STW_INVALID_ARGUMENT, "it must be one float32 or float64");
    stw_copier *copier;
    STW_TRY(stw_copiers_find(&self->copiers, device, &copier));
    STW_TRY(stw_copier_open_window(copier, STW_MAX_QUEUED_LOSSES * sizeof(double)));
    size_t place = place_of(self, self->count);
    self->ring[place] = (stw_queued_loss){copier, NULL, dtype, step};
    STW_TRY(copier->device.wait_for_program(copier->handle));
    STW_TRY(copier->device.copy_out(copier->handle, buffer, 0, slot_of(copier, place),
                                    stw_dtype_size(dtype)));
    STW_TRY(copier->device.record_fence(copier->handle, &self->ring[place].fence));
    self->count++;
    return copier->device.make_program_wait(copier->handle);
}

static stw_status *await_value(const stw_loss_queue *self, size_t place, double *out) {
    const stw_queued_loss *loss = &self->ring[place];
    STW_TRY(loss->copier->device.await_fence(loss->copier->handle, loss->fence));
    const void *slot = slot_of(loss->copier, place);
    *out = loss->dtype == STW_FLOAT32 ? *(const float *)slot : *(const double *)slot;
    return NULL;
}

stw_status *stw_loss_queue_pop_oldest(stw_loss_queue *self, double *out) {
    size_t place = self->first;
    self->first = place_of(self, 1);
    self->count--;
    return await_value(self, place, out);
}

stw_status *stw_loss_queue_pop_newest(stw_loss_queue *self, double *out) {
    return await_value(self, place_of(self, --self->count), out);
}

void stw_loss_queue_clear(stw_loss_queue *self) {
    while (self->count > 0) stw_status_free(stw_loss_queue_pop_oldest(self, &(double){0}));
}

void stw_loss_queue_free(stw_loss_queue *self) {
    stw_loss_queue_clear(self);
    stw_copiers_close(&self->copiers);
}
