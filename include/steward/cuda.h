/* A loop's state in CUDA memory. This is all in the header, so libsteward links no CUDA. */
#ifndef STEWARD_CUDA_H
#define STEWARD_CUDA_H

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdlib.h>

#include <steward/loop.h>

STW_BEGIN_DECLS

/* ---- The CUDA callbacks of a stw_device. A program needs only the last three functions. ---- */

typedef struct stw_cuda_copier {
    int index;
    cudaStream_t program, copies;
    cudaEvent_t mark;
} stw_cuda_copier;

typedef struct stw_cuda_fence {
    cudaEvent_t event;
    pthread_t recorder;
} stw_cuda_fence;

static inline stw_status *stw_cuda_check(cudaError_t error) {
    if (error == cudaSuccess) return NULL;
    (void)cudaGetLastError(); /* clear it, or the program's next check would see it */
    return stw_status_format(STW_INTERNAL, "CUDA: %s", cudaGetErrorString(error));
}

/* Makes the copier's GPU current, and gives the one that was current before. Stream 0, new streams
 * and new events all belong to the thread's current GPU. */
static inline cudaError_t stw_cuda_enter(const stw_cuda_copier *self, int *out_before) {
    *out_before = self->index;
    cudaError_t error = cudaGetDevice(out_before);
    return error ? error : cudaSetDevice(self->index);
}

/* Makes the GPU `before` current again, and returns the first error. */
static inline stw_status *stw_cuda_leave(int before, cudaError_t error) {
    cudaError_t later = cudaSetDevice(before);
    return stw_cuda_check(error ? error : later);
}

static inline void stw_cuda_close(void *copier) {
    stw_cuda_copier *self = (stw_cuda_copier *)copier;
    int before;
    cudaError_t error = stw_cuda_enter(self, &before);
    if (!error && self->copies) error = cudaStreamDestroy(self->copies);
    if (!error && self->mark) error = cudaEventDestroy(self->mark);
    stw_status_free(stw_cuda_leave(before, error));
    free(self);
}

static inline stw_status *stw_cuda_open(const stw_device *device, void **out_copier) {
    stw_cuda_copier *self = (stw_cuda_copier *)calloc(1, sizeof *self);
    if (!self) return stw_status_format(STW_RESOURCE_EXHAUSTED, "out of memory");
    self->index = device->index;
    self->program = (cudaStream_t)device->queue;
    int before;
    cudaError_t error = stw_cuda_enter(self, &before);
    if (!error) error = cudaStreamCreateWithFlags(&self->copies, cudaStreamNonBlocking);
    if (!error) error = cudaEventCreateWithFlags(&self->mark, cudaEventDisableTiming);
    stw_status *status = stw_cuda_leave(before, error);
    if (status) stw_cuda_close(self);
    *out_copier = status ? NULL : self;
    return status;
}

/* Several copiers may share the host memory. The first to pin it does so for all. */
static inline stw_status *stw_cuda_pin(void *copier, void *host, size_t size) {
    int before;
    cudaError_t error = stw_cuda_enter((const stw_cuda_copier *)copier, &before);
    if (!error) error = cudaHostRegister(host, size, cudaHostRegisterPortable);
    stw_status *status = stw_cuda_leave(before, error);
    if (error != cudaErrorHostMemoryAlreadyRegistered) return status;
    stw_status_free(status);
    return NULL;
}

static inline void stw_cuda_unpin(void *copier, void *host) {
    int before;
    cudaError_t error = stw_cuda_enter((const stw_cuda_copier *)copier, &before);
    stw_status_free(stw_cuda_leave(before, error ? error : cudaHostUnregister(host)));
}

static inline stw_status *stw_cuda_copy(void *copier, void *to, const void *from, size_t size) {
    const stw_cuda_copier *self = (const stw_cuda_copier *)copier;
    int before;
    cudaError_t error = stw_cuda_enter(self, &before);
    if (!error) error = cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, self->copies);
    return stw_cuda_leave(before, error);
}

static inline stw_status *stw_cuda_copy_out(void *copier, void *buffer, size_t offset, void *host,
                                            size_t size) {
    return stw_cuda_copy(copier, host, (char *)buffer + offset, size);
}

static inline stw_status *stw_cuda_copy_in(void *copier, void *buffer, size_t offset,
                                           const void *host, size_t size) {
    return stw_cuda_copy(copier, (char *)buffer + offset, host, size);
}

/* Makes later work on `second` wait for the work that is queued on `first`. */
static inline stw_status *stw_cuda_order(const stw_cuda_copier *self, cudaStream_t first,
                                         cudaStream_t second) {
    int before;
    cudaError_t error = stw_cuda_enter(self, &before);
    if (!error) error = cudaEventRecord(self->mark, first);
    if (!error) error = cudaStreamWaitEvent(second, self->mark, 0);
    return stw_cuda_leave(before, error);
}

static inline stw_status *stw_cuda_wait_for_program(void *copier) {
    const stw_cuda_copier *self = (const stw_cuda_copier *)copier;
    return stw_cuda_order(self, self->program, self->copies);
}

static inline stw_status *stw_cuda_make_program_wait(void *copier) {
    const stw_cuda_copier *self = (const stw_cuda_copier *)copier;
    return stw_cuda_order(self, self->copies, self->program);
}

static inline stw_status *stw_cuda_record_fence(void *copier, void **out_fence) {
    const stw_cuda_copier *self = (const stw_cuda_copier *)copier;
    const unsigned flags = cudaEventDisableTiming | cudaEventBlockingSync;
    stw_cuda_fence *fence = (stw_cuda_fence *)calloc(1, sizeof *fence);
    if (!fence) return stw_status_format(STW_RESOURCE_EXHAUSTED, "out of memory");
    fence->recorder = pthread_self();
    int before;
    cudaError_t error = stw_cuda_enter(self, &before);
    if (!error) error = cudaEventCreateWithFlags(&fence->event, flags);
    if (!error) error = cudaEventRecord(fence->event, self->copies);
    stw_status *status = stw_cuda_leave(before, error);
    if (status && fence->event) (void)cudaEventDestroy(fence->event);
    if (status) free(fence);
    *out_fence = status ? NULL : fence;
    return status;
}

/* Steward's writer thread keeps this GPU current afterwards, since switching back to GPU 0 would
 * create a context there. It uses relaxed capture mode, so that its wait does not invalidate a CUDA
 * graph that the program is capturing. */
static inline stw_status *stw_cuda_await_fence(void *copier, void *handle) {
    const stw_cuda_copier *self = (const stw_cuda_copier *)copier;
    stw_cuda_fence fence = *(stw_cuda_fence *)handle;
    free(handle);
    bool is_writer = !pthread_equal(fence.recorder, pthread_self());
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    int before;
    cudaError_t error = stw_cuda_enter(self, &before);
    if (!error && is_writer) error = cudaThreadExchangeStreamCaptureMode(&mode);
    if (!error) error = cudaEventSynchronize(fence.event);
    cudaError_t later = cudaEventDestroy(fence.event);
    return stw_cuda_leave(is_writer ? self->index : before, error ? error : later);
}

/* ---- For the program. The thread rules are those of <steward/loop.h>. ---- */

/* Fills the caller's `device` for the GPU that has `data`, and for the program's `stream` on it.
 * Pass `device` to stw_loop_set_device() for a replica or a shard, or to
 * stw_listing_set_device(). */
static inline stw_status *stw_cuda_device_init(stw_device *device, const void *data,
                                               cudaStream_t stream) {
    stw_device_init(device, sizeof *device);
    struct cudaPointerAttributes attributes;
    stw_status *status = stw_cuda_check(cudaPointerGetAttributes(&attributes, data));
    if (status) return status;
    if (attributes.type != cudaMemoryTypeDevice && attributes.type != cudaMemoryTypeManaged)
        return stw_status_format(STW_INVALID_ARGUMENT, "it is not in a GPU's memory");
    device->index = attributes.device;
    device->queue = stream;
    device->open = stw_cuda_open;
    device->close = stw_cuda_close;
    device->pin = stw_cuda_pin;
    device->unpin = stw_cuda_unpin;
    device->copy_out = stw_cuda_copy_out;
    device->copy_in = stw_cuda_copy_in;
    device->wait_for_program = stw_cuda_wait_for_program;
    device->make_program_wait = stw_cuda_make_program_wait;
    device->record_fence = stw_cuda_record_fence;
    device->await_fence = stw_cuda_await_fence;
    return NULL;
}

/* As stw_loop_track(), for memory from cudaMalloc() that only work on `stream` changes. `data` and
 * `stream` are borrowed until stw_loop_finish(). */
static inline void stw_cuda_track(stw_loop *loop, const char *name, stw_dtype dtype, void *data,
                                  int rank, const int64_t *dims, cudaStream_t stream) {
    stw_device device;
    stw_status *status = stw_cuda_device_init(&device, data, stream);
    stw_loop_fail(loop, stw_status_annotate(status, "cannot track '%s'", name ? name : ""));
    stw_loop_track(loop, name, dtype, data, rank, dims);
    stw_loop_set_device(loop, name, &device);
}

/* As stw_loop_loss_on_device(), for a float that work on `stream` computes. */
static inline void stw_cuda_loss(stw_loop *loop, float *loss, cudaStream_t stream) {
    stw_device device;
    stw_status *status = stw_cuda_device_init(&device, loss, stream);
    if (status)
        stw_loop_fail(loop, stw_status_annotate(status, "cannot read the loss"));
    else
        stw_loop_loss_on_device(loop, STW_FLOAT32, loss, &device);
}

STW_END_DECLS

#endif
