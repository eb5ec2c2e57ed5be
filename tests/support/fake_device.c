#include "support/fake_device.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

typedef struct {
    enum { ADD, SET, COPY, WAIT } kind;
    void *to;
    const void *from;
    size_t count; /* of floats, of bytes, or of the other queue's operations */
    float value;
    fake_queue *other;
} operation;

struct fake_queue {
    fake_device *device;
    STW_ARRAY(operation) operations;
    size_t done, bytes;
    struct {
        const char *start, *end;
    } pins[2];
    fake_queue *next; /* of all, from the program's on */
};

typedef struct {
    size_t operations, bytes;
} fence;

static void *must(void *pointer) {
    if (!pointer) abort();
    return pointer;
}

/* ---- Queues. These need the mutex. ---- */

static void run_to(fake_queue *queue, size_t end) { /* NOLINT(misc-no-recursion) */
    while (queue->done < end) {
        operation next = queue->operations.items[queue->done++];
        float *floats = next.to;
        if (next.kind == WAIT) run_to(next.other, next.count);
        if (next.kind == COPY) memcpy(next.to, next.from, next.count);
        for (size_t i = 0; next.kind == ADD && i < next.count; i++) floats[i] += next.value;
        for (size_t i = 0; next.kind == SET && i < next.count; i++) floats[i] = next.value;
    }
}

static void enqueue(fake_queue *queue, operation added) {
    if (STW_RESERVE(&queue->operations, 1)) abort();
    queue->operations.items[queue->operations.count++] = added;
    if ((queue == queue->device->program) == (queue->device->order == PROGRAM_RUNS_FIRST))
        run_to(queue, queue->operations.count);
}

/* ---- Steward's calls ---- */

/* Takes the mutex, and returns whether this call is to work. */
static bool enter(fake_device *device) {
    pthread_mutex_lock(&device->mutex);
    return ++device->calls != device->failing_call;
}

static stw_status *leave(fake_device *device, bool has_worked) {
    pthread_mutex_unlock(&device->mutex);
    return has_worked ? NULL : stw_status_format(STW_INTERNAL, "the device is on fire");
}

static stw_status *open_copier(const stw_device *api, void **out) {
    fake_device *device = api->queue;
    if (!enter(device)) return leave(device, false);
    fake_queue *queue = *out = must(malloc(sizeof *queue));
    *queue = (fake_queue){device, .next = device->program->next};
    device->program->next = queue;
    device->copiers++;
    return leave(device, true);
}

/* A copy that is still queued would now write to memory that is gone. */
static void close_copier(void *copier) {
    fake_queue *queue = copier;
    queue->done = queue->operations.count;
    queue->device->copiers--;
}

static stw_status *pin(void *copier, void *host, size_t size) {
    fake_queue *queue = copier;
    fake_device *device = queue->device;
    if (!enter(device)) return leave(device, false);
    size_t place = queue->pins[0].start != NULL;
    queue->pins[place].start = host;
    queue->pins[place].end = (char *)host + size;
    device->pins++, device->pinned++;
    if (size > device->largest_pin) device->largest_pin = size;
    return leave(device, true);
}

static void unpin(void *copier, void *host) {
    fake_queue *queue = copier;
    size_t place = queue->pins[0].start != host;
    queue->device->pinned -= queue->pins[place].start == host;
    queue->pins[place].start = queue->pins[place].end = NULL;
}

static stw_status *copy(fake_queue *queue, operation added, const char *host) {
    if (!enter(queue->device)) return leave(queue->device, false);
    bool is_pinned = false;
    for (size_t i = 0; i < 2; i++)
        is_pinned |= (uintptr_t)host >= (uintptr_t)queue->pins[i].start &&
                     (uintptr_t)host + added.count <= (uintptr_t)queue->pins[i].end;
    if (!is_pinned) queue->device->unpinned_bytes += added.count;
    queue->bytes += added.count;
    enqueue(queue, added);
    return leave(queue->device, true);
}

static stw_status *copy_out(void *copier, void *buffer, size_t offset, void *host, size_t size) {
    return copy(copier, (operation){COPY, host, (char *)buffer + offset, .count = size}, host);
}

static stw_status *copy_in(void *copier, void *buffer, size_t offset, const void *host,
                           size_t size) {
    return copy(copier, (operation){COPY, (char *)buffer + offset, host, .count = size}, host);
}

static stw_status *order(fake_queue *first, fake_queue *second) {
    if (!enter(first->device)) return leave(first->device, false);
    enqueue(second, (operation){WAIT, .count = first->operations.count, .other = first});
    return leave(first->device, true);
}

static stw_status *wait_for_program(void *copier) {
    return order(((fake_queue *)copier)->device->program, copier);
}

static stw_status *make_program_wait(void *copier) {
    return order(copier, ((fake_queue *)copier)->device->program);
}

/* A device that fails here has given up what was queued. */
static stw_status *record_fence(void *copier, void **out) {
    fake_queue *queue = copier;
    bool works = enter(queue->device);
    if (!works) queue->done = queue->operations.count;
    if (!works) return leave(queue->device, false);
    fence *made = *out = must(malloc(sizeof *made));
    *made = (fence){queue->operations.count, queue->bytes};
    queue->device->fences++;
    return leave(queue->device, true);
}

static stw_status *await_fence(void *copier, void *handle) {
    fake_queue *queue = copier;
    fake_device *device = queue->device;
    fence awaited = *(fence *)handle;
    free(handle);
    if (device->before_await) device->before_await(awaited.bytes);
    bool works = enter(device);
    if (works) run_to(queue, awaited.operations);
    if (queue->done < awaited.operations) queue->done = awaited.operations;
    device->fences--;
    device->host_waits += pthread_equal(pthread_self(), device->host) != 0;
    return leave(device, works);
}

/* ---- The test's calls ---- */

void fake_device_start(fake_device *self, fake_order order) {
    *self = (fake_device){
        {sizeof self->api, 0, self, open_copier, close_copier, pin, unpin, copy_out, copy_in,
         wait_for_program, make_program_wait, record_fence, await_fence},
        order,
        .host = pthread_self(),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .program = must(malloc(sizeof(fake_queue))),
    };
    *self->program = (fake_queue){.device = self};
}

bool fake_device_stop(fake_device *self) {
    run_to(self->program, self->program->operations.count);
    for (fake_queue *queue = self->program, *next; queue; queue = next) {
        next = queue->next;
        free(queue->operations.items);
        free(queue);
    }
    return self->copiers == 0 && self->fences == 0 && self->pinned == 0;
}

static void launch(fake_device *self, operation work) {
    pthread_mutex_lock(&self->mutex);
    enqueue(self->program, work);
    pthread_mutex_unlock(&self->mutex);
}

void fake_device_add(fake_device *self, float *buffer, size_t count, float amount) {
    launch(self, (operation){ADD, buffer, .count = count, amount});
}

void fake_device_set(fake_device *self, float *buffer, size_t count, float value) {
    launch(self, (operation){SET, buffer, .count = count, value});
}
