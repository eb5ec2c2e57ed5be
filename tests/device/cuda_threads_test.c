/* <steward/cuda.h> on a stand-in for the runtime, with two GPUs that are fake devices. */
#include <steward/cuda.h>

#include <stdatomic.h>

#include "support/fake_device.h"
#include "support/loops.h"
#include "support/test.h"

enum { GPUS = 2, COUNT = 100000 };

static fake_device gpus[GPUS];
static float memory[GPUS][COUNT + 1];
static _Thread_local int current;
static _Thread_local cudaError_t last_error;
static _Thread_local enum cudaStreamCaptureMode capture_mode;
static void *registered[8];
static atomic_int handles;

/* ---- The runtime. The program has each GPU's stream 0. ---- */

struct fake_stream {
    int gpu;
    void *copier;
};

struct fake_event {
    int gpu;
    cudaStream_t stream;
    void *fence; /* if the host is to wait for it */
    bool is_for_host;
};

static cudaError_t set_error(cudaError_t error) {
    return last_error = error;
}

static cudaError_t from(stw_status *status) {
    stw_status_free(status);
    return status ? set_error(cudaErrorInvalidValue) : cudaSuccess;
}

static int gpu_of(cudaStream_t stream) {
    return stream ? stream->gpu : current;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error ? "an error" : "no error";
}

cudaError_t cudaGetDevice(int *out) {
    *out = current;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    current = device;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *pointer) {
    size_t gpu = ((uintptr_t)pointer - (uintptr_t)memory) / sizeof *memory;
    out->type = gpu < GPUS ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
    out->device = (int)gpu;
    return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    enum cudaStreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return cudaSuccess;
}

static bool replace(void *old, void *new) {
    for (size_t i = 0; i < STW_COUNT(registered); i++)
        if (registered[i] == old) return registered[i] = new, true;
    return false;
}

cudaError_t cudaHostRegister(void *host, size_t size, unsigned flags) {
    if (replace(host, host)) return set_error(cudaErrorHostMemoryAlreadyRegistered);
    if (size == 0 || !flags || !replace(NULL, host)) return set_error(cudaErrorInvalidValue);
    handles++;
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *host) {
    if (!replace(host, NULL)) return set_error(cudaErrorInvalidValue);
    handles--;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags) {
    if (!flags || !(*out = malloc(sizeof **out))) return set_error(cudaErrorInvalidValue);
    handles++;
    (*out)->gpu = current;
    return from(gpus[current].api.open(&gpus[current].api, &(*out)->copier));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    gpus[stream->gpu].api.close(stream->copier);
    free(stream);
    handles--;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    if (flags || gpu_of(stream) != event->gpu || !stream == !event->stream)
        return set_error(cudaErrorInvalidValue);
    const stw_device *api = &gpus[event->gpu].api;
    return from(stream ? api->wait_for_program(stream->copier)
                       : api->make_program_wait(event->stream->copier));
}

cudaError_t cudaMemcpyAsync(void *to, const void *source, size_t size, int kind,
                            cudaStream_t stream) {
    if (kind != cudaMemcpyDefault) return set_error(cudaErrorInvalidValue);
    return from(gpus[stream->gpu].api.copy_in(stream->copier, to, 0, source, size));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *out, unsigned flags) {
    if (!(*out = malloc(sizeof **out))) return set_error(cudaErrorInvalidValue);
    **out = (struct fake_event){current, .is_for_host = flags & cudaEventBlockingSync};
    handles++;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    handles--;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    if (gpu_of(stream) != event->gpu) return set_error(cudaErrorInvalidResourceHandle);
    event->stream = stream;
    if (!event->is_for_host) return cudaSuccess;
    return from(gpus[event->gpu].api.record_fence(stream->copier, &event->fence));
}

/* The program may be capturing a graph at any time. */
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    bool is_other_thread = !pthread_equal(pthread_self(), gpus[event->gpu].host);
    if (current != event->gpu || is_other_thread != (capture_mode == cudaStreamCaptureModeRelaxed))
        return set_error(cudaErrorInvalidValue);
    return from(gpus[event->gpu].api.await_fence(event->stream->copier, event->fence));
}

/* ---- Tests ---- */

static void train(int64_t last_step, fake_order order) {
    stw_loop_options options = loop_options(last_step);
    options.marks_updates = true;
    options.keep = 0;
    stw_loop *loop = stw_loop_create(&options);
    for (int gpu = 0; gpu < GPUS; gpu++) {
        fake_device_start(&gpus[gpu], order);
        fake_device_set(&gpus[gpu], memory[gpu], COUNT, 0);
        stw_cuda_track(loop, text("w%d", gpu), STW_FLOAT32, memory[gpu], 1, &(int64_t){COUNT}, 0);
    }
    for (int64_t step; stw_loop_next(loop, &step);) {
        fake_device_set(&gpus[1], &memory[1][COUNT], 1, (float)step);
        stw_cuda_loss(loop, &memory[1][COUNT], 0);
        stw_loop_before_update(loop);
        for (int gpu = 0; gpu < GPUS; gpu++) fake_device_add(&gpus[gpu], memory[gpu], COUNT, 1);
    }
    assert_ok(stw_loop_finish(loop));
    for (int gpu = 0; gpu < GPUS; gpu++) assert_true(fake_device_stop(&gpus[gpu]));
    assert_true(handles == 0 && current == 0 && last_error == cudaSuccess);
}

TEST(two_gpus_are_saved_and_restored_and_leave_the_runtime_as_it_was) {
    train(3, PROGRAM_RUNS_FIRST);
    train(6, COPIES_RUN_FIRST);
    for (int step = 0; step <= 6; step++)
        assert_true(saved_number(step, "w0") == step && saved_number(step, "w1") == step);
    assert_int_equal(logged("cannot pin"), 0);
    stw_curves *curves;
    assert_ok(stw_curves_read("run", &curves));
    const stw_curve *loss = stw_curves_find(curves, "loss");
    assert_true(loss && loss->count == 6 && loss->points[5].value == 5);
    stw_curves_destroy(curves);
}

TEST(host_memory_is_refused_by_name) {
    float weight = 0;
    stw_loop_options options = loop_options(1);
    stw_loop *loop = stw_loop_create(&options);
    stw_cuda_track(loop, "w", STW_FLOAT32, &weight, 0, NULL, 0);
    assert_false(stw_loop_next(loop, NULL));
    assert_error(stw_loop_finish(loop), STW_INVALID_ARGUMENT, "'w': it is not in a GPU's memory");
}

RUN_TESTS(CASE(two_gpus_are_saved_and_restored_and_leave_the_runtime_as_it_was),
          CASE(host_memory_is_refused_by_name))
