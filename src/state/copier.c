#include "state/copier.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/options.h"

STW_DEFINE_INIT(stw_device, STW_DEVICE_INIT)

/* ---- Opening ---- */

static stw_status *check_complete(const stw_device *device) {
    if (device->open && device->close && device->copy_out && device->copy_in &&
        device->wait_for_program && device->make_program_wait && device->record_fence &&
        device->await_fence && !device->pin == !device->unpin)
        return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "a device needs all of its callbacks, or all but `pin` and `unpin`");
}

static stw_status *add_copier(stw_copiers *self, const stw_device *device, stw_copier **out) {
    STW_TRY(check_complete(device));
    STW_TRY(STW_RESERVE(self, 1));
    stw_copier *added = malloc(sizeof *added);
    if (!added) return stw_out_of_memory();
    *added = (stw_copier){.device = *device};
    stw_status *status = device->open(&added->device, &added->handle);
    if (status)
        free(added);
    else
        *out = self->items[self->count++] = added;
    return status;
}

stw_status *stw_copiers_find(stw_copiers *self, const stw_device *device, stw_copier **out) {
    stw_device whole = STW_DEVICE_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, device));
    for (size_t i = 0; i < self->count; i++) {
        const stw_device *known = &self->items[i]->device;
        if (known->index != whole.index || known->queue != whole.queue || known->open != whole.open)
            continue;
        *out = self->items[i];
        return NULL;
    }
    return add_copier(self, &whole, out);
}

void stw_copiers_close(stw_copiers *self) {
    for (size_t i = 0; i < self->count; i++) {
        stw_copier *copier = self->items[i];
        if (copier->is_window_pinned) stw_copier_unpin(copier, copier->window);
        copier->device.close(copier->handle);
        if (copier->window) munmap(copier->window, copier->window_size);
        free(copier);
    }
    free(self->items);
    *self = (stw_copiers){0};
}

/* ---- Pinned memory ---- */

bool stw_copier_pin(stw_copier *self, void *host, size_t size) {
    if (!self->device.pin) return false;
    stw_status *failure = self->device.pin(self->handle, host, size);
    if (!failure) return true;
    if (!self->has_failed_to_pin)
        stw_log(STW_LOG_WARNING, "cannot pin memory, so copies from the device are slower: %s",
                stw_status_message(failure));
    self->has_failed_to_pin = true;
    stw_status_free(failure);
    return false;
}

void stw_copier_unpin(const stw_copier *self, void *host) {
    self->device.unpin(self->handle, host);
}

stw_status *stw_copier_open_window(stw_copier *self, size_t size) {
    if (self->window) return NULL;
    void *window = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (window == MAP_FAILED) return stw_out_of_memory();
    (void)madvise(window, size, MADV_DONTFORK); /* a fork must not move pinned pages */
    self->window = window;
    self->window_size = size;
    self->is_window_pinned = stw_copier_pin(self, window, size);
    return NULL;
}

/* ---- Streaming: the device uses one half of the window while the host uses the other ---- */

enum { HALF_SIZE = 8 << 20 };

typedef struct {
    char *memory;
    size_t at, size; /* which bytes of the range it holds */
    void *fence;
    bool is_busy;
} half;

typedef struct {
    stw_device_range range;
    half halves[2];
    size_t current;
} stream;

static stw_status *begin(stream *self) {
    stw_copier *copier = self->range.copier;
    STW_TRY(stw_copier_open_window(copier, 2 * (size_t)HALF_SIZE));
    self->halves[0].memory = copier->window;
    self->halves[1].memory = copier->window + HALF_SIZE;
    return copier->device.wait_for_program(copier->handle);
}

static stw_status *queue_copy(const stream *self, half *part, bool is_out) {
    const stw_copier *copier = self->range.copier;
    void *buffer = self->range.buffer;
    size_t offset = self->range.offset + part->at;
    STW_TRY(is_out
                ? copier->device.copy_out(copier->handle, buffer, offset, part->memory, part->size)
                : copier->device.copy_in(copier->handle, buffer, offset, part->memory, part->size));
    STW_TRY(copier->device.record_fence(copier->handle, &part->fence));
    part->is_busy = true;
    return NULL;
}

static stw_status *await(const stream *self, half *part) {
    const stw_copier *copier = self->range.copier;
    if (!part->is_busy) return NULL;
    part->is_busy = false;
    return copier->device.await_fence(copier->handle, part->fence);
}

/* Waits for both halves. Takes `status`, and returns the first error. */
static stw_status *end(stream *self, stw_status *status) {
    for (size_t i = 0; i < 2; i++) status = stw_status_first(status, await(self, &self->halves[i]));
    return status;
}

static stw_status *request_chunk(stream *self, size_t at, size_t size) {
    if (at >= size) return NULL;
    half *part = &self->halves[at / HALF_SIZE % 2];
    part->at = at;
    part->size = MIN(size - at, HALF_SIZE);
    return queue_copy(self, part, true);
}

static stw_status *read_all(stream *self, size_t size, stw_chunk_visitor *visit, void *user) {
    STW_TRY(begin(self));
    STW_TRY(request_chunk(self, 0, size));
    for (size_t at = 0; at < size; at += HALF_SIZE) {
        half *part = &self->halves[at / HALF_SIZE % 2];
        STW_TRY(request_chunk(self, at + HALF_SIZE, size));
        STW_TRY(await(self, part));
        STW_TRY(visit(user, at, part->memory, part->size));
    }
    return NULL;
}

stw_status *stw_device_read(stw_device_range from, size_t size, stw_chunk_visitor *visit,
                            void *user) {
    stream self = {.range = from};
    return end(&self, read_all(&self, size, visit, user));
}

/* Sends the half that is being filled, and waits until the other is free. */
static stw_status *send_half(stream *self) {
    if (self->halves[self->current].size == 0) return NULL;
    STW_TRY(queue_copy(self, &self->halves[self->current], false));
    self->current = 1 - self->current;
    self->halves[self->current].size = 0;
    return await(self, &self->halves[self->current]);
}

static stw_status *gather(void *user, uint64_t at, const char *data, size_t size) {
    stream *self = user;
    for (size_t count; size > 0; at += count, data += count, size -= count) {
        half *part = &self->halves[self->current];
        if (part->size == HALF_SIZE || part->at + part->size != at) STW_TRY(send_half(self));
        part = &self->halves[self->current];
        if (part->size == 0) part->at = at;
        count = MIN(size, HALF_SIZE - part->size);
        memcpy(part->memory + part->size, data, count);
        part->size += count;
    }
    return NULL;
}

stw_status *stw_device_write(stw_device_range to, stw_chunk_scanner *scan, void *user) {
    stream self = {.range = to};
    stw_status *status = begin(&self);
    if (!status) status = scan(user, gather, &self);
    return end(&self, status ? status : send_half(&self));
}
