#include "state/transfer.h"

#include <stdlib.h>
#include <sys/param.h>

enum { BYTES_PER_FENCE = 16 << 20 };

static void await_next(stw_transfer *self) {
    const stw_fence *fence = &self->fences.items[self->awaited++];
    stw_status *status = fence->copier->device.await_fence(fence->copier->handle, fence->handle);
    /* STW_INTERNAL, whatever the device's code was, since retrying the write would not help. */
    if (status && !self->failure)
        self->failure = stw_status_format(STW_INTERNAL, "a copy from the device has failed: %s",
                                          stw_status_message(status));
    stw_status_free(status);
}

stw_status *stw_transfer_await(stw_transfer *self, const char *end) {
    while (self->awaited < self->fences.count &&
           (!end || (uintptr_t)self->fences.items[self->awaited].first < (uintptr_t)end))
        await_next(self);
    return stw_status_clone(self->failure);
}

void stw_transfer_reset(stw_transfer *self) {
    while (self->awaited < self->fences.count) await_next(self);
    stw_status_free(self->failure);
    self->failure = NULL;
    self->copies.count = self->copiers.count = self->fences.count = self->awaited = 0;
    self->has_late = false;
}

void stw_transfer_free(stw_transfer *self) {
    stw_transfer_reset(self);
    free(self->copies.items);
    free(self->copiers.items);
    free(self->fences.items);
}

stw_status *stw_transfer_add(stw_transfer *self, stw_device_copy copy) {
    STW_TRY(STW_RESERVE(&self->copies, 1));
    self->copies.items[self->copies.count++] = copy;
    self->has_late |= copy.is_late;
    for (size_t i = 0; i < self->copiers.count; i++)
        if (self->copiers.items[i] == copy.from.copier) return NULL;
    STW_TRY(STW_RESERVE(&self->copiers, 1));
    self->copiers.items[self->copiers.count++] = copy.from.copier;
    return NULL;
}

/* ---- Starting ---- */

/* The copies that are queued, and have no fence yet. */
typedef struct {
    stw_transfer *transfer;
    stw_fence next;
    size_t size;
} batch;

static stw_status *close_batch(batch *self) {
    if (self->size == 0) return NULL;
    self->size = 0;
    const stw_copier *copier = self->next.copier;
    STW_TRY(copier->device.record_fence(copier->handle, &self->next.handle));
    self->transfer->fences.items[self->transfer->fences.count++] = self->next;
    return NULL;
}

static stw_status *queue_piece(batch *self, const stw_device_copy *copy, size_t at, size_t size) {
    stw_copier *copier = copy->from.copier;
    if (self->size >= BYTES_PER_FENCE || (self->size > 0 && copier != self->next.copier))
        STW_TRY(close_batch(self));
    if (self->size == 0) {
        STW_TRY(STW_RESERVE(&self->transfer->fences, 1)); /* now, so that no copy lacks a fence */
        self->next = (stw_fence){copier, NULL, copy->is_late ? copy->to + at : NULL};
    }
    self->size += size;
    return copier->device.copy_out(copier->handle, copy->from.buffer, copy->from.offset + at,
                                   copy->to + at, size);
}

static stw_status *queue_copies(stw_transfer *self, bool late_ones) {
    batch open = {.transfer = self};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < self->copies.count; i++) {
        const stw_device_copy *copy = &self->copies.items[i];
        if (copy->is_late != late_ones) continue;
        for (size_t at = 0; !status && at < copy->size; at += BYTES_PER_FENCE)
            status = queue_piece(&open, copy, at, MIN(copy->size - at, BYTES_PER_FENCE));
    }
    return stw_status_first(status, close_batch(&open));
}

stw_status *stw_transfer_make_program_wait(const stw_transfer *self) {
    for (size_t i = 0; i < self->copiers.count; i++)
        STW_TRY(self->copiers.items[i]->device.make_program_wait(self->copiers.items[i]->handle));
    return NULL;
}

stw_status *stw_transfer_start(stw_transfer *self) {
    for (size_t i = 0; i < self->copiers.count; i++)
        STW_TRY(self->copiers.items[i]->device.wait_for_program(self->copiers.items[i]->handle));
    STW_TRY(queue_copies(self, false));
    STW_TRY(stw_transfer_make_program_wait(self));
    return queue_copies(self, true);
}
