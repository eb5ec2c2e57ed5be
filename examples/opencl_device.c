#include "opencl_device.h"

#include <stdlib.h>

typedef struct {
    cl_command_queue program, copies;
} queues;

static stw_status *check(cl_int error) {
    if (error == CL_SUCCESS) return NULL;
    return stw_status_format(STW_INTERNAL, "OpenCL has failed with the code %d", (int)error);
}

static stw_status *open_queue(const stw_device *device, void **out) {
    cl_context context;
    cl_device_id id;
    cl_int error =
        clGetCommandQueueInfo(device->queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    if (!error)
        error =
            clGetCommandQueueInfo(device->queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL);
    if (error) return check(error);
    queues *self = malloc(sizeof *self);
    if (!self) return check(CL_OUT_OF_HOST_MEMORY);
    *self = (queues){device->queue, clCreateCommandQueue(context, id, 0, &error)};
    if (error)
        free(self);
    else
        *out = self;
    return check(error);
}

cl_command_queue opencl_copy_queue(void *copier) {
    return ((queues *)copier)->copies;
}

static void close_queue(void *copier) {
    clReleaseCommandQueue(opencl_copy_queue(copier));
    free(copier);
}

static stw_status *copy_out(void *copier, void *buffer, size_t offset, void *host, size_t size) {
    return check(clEnqueueReadBuffer(opencl_copy_queue(copier), buffer, CL_FALSE, offset, size,
                                     host, 0, NULL, NULL));
}

static stw_status *copy_in(void *copier, void *buffer, size_t offset, const void *host,
                           size_t size) {
    return check(clEnqueueWriteBuffer(opencl_copy_queue(copier), buffer, CL_FALSE, offset, size,
                                      host, 0, NULL, NULL));
}

/* Queues a marker and flushes it, since another queue may wait only for a flushed event. */
static cl_int mark(cl_command_queue queue, cl_event *out) {
    cl_int error = clEnqueueMarkerWithWaitList(queue, 0, NULL, out);
    if (error) return error;
    error = clFlush(queue);
    if (error) clReleaseEvent(*out);
    return error;
}

static stw_status *order(cl_command_queue first, cl_command_queue second) {
    cl_event event;
    cl_int error = mark(first, &event);
    if (error) return check(error);
    error = clEnqueueBarrierWithWaitList(second, 1, &event, NULL);
    clReleaseEvent(event);
    return check(error);
}

static stw_status *wait_for_program(void *copier) {
    const queues *self = copier;
    return order(self->program, self->copies);
}

static stw_status *make_program_wait(void *copier) {
    const queues *self = copier;
    return order(self->copies, self->program);
}

static stw_status *record_fence(void *copier, void **out) {
    cl_event event = NULL;
    cl_int error = mark(opencl_copy_queue(copier), &event);
    *out = event;
    return check(error);
}

static stw_status *await_fence(void *copier, void *fence) {
    (void)copier;
    cl_event event = fence;
    cl_int error = clWaitForEvents(1, &event);
    clReleaseEvent(event);
    return check(error);
}

/* `pin` stays NULL, because OpenCL cannot pin existing host memory. */
void opencl_device_init(stw_device *device, cl_command_queue queue) {
    stw_device_init(device, sizeof *device);
    device->queue = queue;
    device->open = open_queue;
    device->close = close_queue;
    device->copy_out = copy_out;
    device->copy_in = copy_in;
    device->wait_for_program = wait_for_program;
    device->make_program_wait = make_program_wait;
    device->record_fence = record_fence;
    device->await_fence = await_fence;
}
