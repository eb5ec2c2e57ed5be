/* Fits many small linear models on a GPU. A checkpoint is copied while the next step computes its
 * gradient, and the host waits neither for the copy nor for the loss.
 *
 * Usage: regression_cuda RUN_DIRECTORY STEPS [SAVE_STEPS] */
#include <stdio.h>

#include <steward/cuda.h>

enum { COUNT = 1 << 22, THREADS = 256, BLOCKS = COUNT / THREADS };

/* The data depend only on the step, so they have no position to track. */
__device__ static float input(int64_t step, unsigned model) {
    uint64_t bits = ((uint64_t)step * COUNT + model + 1) * 0x9e3779b97f4a7c15;
    return (float)((bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 40) / (1 << 23) - 1;
}

__global__ static void differentiate(const float *weights, float *gradient, float *loss,
                                     int64_t step) {
    unsigned i = blockIdx.x * THREADS + threadIdx.x;
    float x = input(step, i), error = (weights[i] - (float)(i % 7 + 1)) * x;
    gradient[i] = 2 * error * x;
    if (i == 0) *loss = error * error; /* of the first model */
}

__global__ static void update(float *weights, float *velocity, const float *gradient) {
    unsigned i = blockIdx.x * THREADS + threadIdx.x;
    velocity[i] = 0.9F * velocity[i] + gradient[i];
    weights[i] -= 0.001F * velocity[i];
}

static stw_status *train(const stw_loop_options *options, float *memory, cudaStream_t stream) {
    float *weights = memory, *velocity = weights + COUNT, *gradient = velocity + COUNT;
    float *loss = gradient + COUNT;
    const int64_t count = COUNT;

    stw_loop *loop = stw_loop_create(options);
    stw_cuda_track(loop, "weights", STW_FLOAT32, weights, 1, &count, stream);
    stw_cuda_track(loop, "velocity", STW_FLOAT32, velocity, 1, &count, stream);
    for (int64_t step; stw_loop_next(loop, &step);) {
        differentiate<<<BLOCKS, THREADS, 0, stream>>>(weights, gradient, loss, step);
        stw_cuda_loss(loop, loss, stream);
        stw_loop_before_update(loop);
        update<<<BLOCKS, THREADS, 0, stream>>>(weights, velocity, gradient);
        stw_loop_fail(loop, stw_cuda_check(cudaGetLastError()));
    }
    return stw_loop_finish(loop);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s RUN_DIRECTORY STEPS [SAVE_STEPS]\n", argv[0]);
        return 2;
    }
    stw_loop_options options;
    stw_loop_options_init(&options, sizeof options);
    options.logdir = argv[1];
    options.last_step = atoll(argv[2]);
    options.save_steps = argc > 3 ? atoll(argv[3]) : STW_DEFAULT;
    options.marks_updates = true;

    const size_t size = (3 * (size_t)COUNT + 1) * sizeof(float);
    float *memory = NULL;
    cudaStream_t stream = NULL;
    cudaError_t error = cudaStreamCreate(&stream);
    if (!error) error = cudaMalloc(&memory, size);
    if (!error) error = cudaMemsetAsync(memory, 0, size, stream);
    return stw_exit_status(error ? stw_cuda_check(error) : train(&options, memory, stream));
}
