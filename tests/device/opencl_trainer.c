/* Trains on OpenCL, with a checkpoint after each step. Each weight equals the step.
 *
 * Usage: opencl_trainer STEPS SNAPSHOT_LIMIT HELD LEFT_OUT
 *
 * HELD is "none", or names what a gate holds up at the second save: "update" or "copy". The host
 * opens it only after the next step is queued, so a host that waits for the device hangs.
 * LEFT_OUT is "none", or a wait of the device's that is to do nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <steward/steward.h>

#include "opencl_device.h"

enum { COUNT = 5 << 20, HELD_STEP = 2 };

static const char source[] =
    "kernel void add(global float *values) { values[get_global_id(0)] += 1; }";

static struct {
    const char *held, *left_out;
    cl_context context;
    cl_command_queue queue, copies;
    cl_kernel add;
    cl_event gate;
    stw_device plain;
    int saves;
} rig;

static void must(cl_int error) {
    if (error == CL_SUCCESS) return;
    (void)fprintf(stderr, "OpenCL has failed with the code %d\n", (int)error);
    exit(3);
}

static void open_rig(void) {
    cl_platform_id platform;
    cl_device_id id;
    cl_int error;
    must(clGetPlatformIDs(1, &platform, NULL));
    must(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL));
    rig.context = clCreateContext(NULL, 1, &id, NULL, NULL, &error), must(error);
    rig.queue = clCreateCommandQueue(rig.context, id, 0, &error), must(error);
    rig.gate = clCreateUserEvent(rig.context, &error), must(error);
    cl_program program =
        clCreateProgramWithSource(rig.context, 1, &(const char *){source}, NULL, &error);
    must(error);
    must(clBuildProgram(program, 1, &id, "", NULL, NULL));
    rig.add = clCreateKernel(program, "add", &error), must(error);
    opencl_device_init(&rig.plain, rig.queue);
}

static cl_mem make_zeros(size_t count) {
    cl_int error;
    size_t size = count * sizeof(float);
    cl_mem buffer = clCreateBuffer(rig.context, CL_MEM_READ_WRITE, size, NULL, &error);
    must(error);
    must(
        clEnqueueFillBuffer(rig.queue, buffer, &(float){0}, sizeof(float), 0, size, 0, NULL, NULL));
    return buffer;
}

static void add_one(cl_mem buffer, size_t count) {
    must(clSetKernelArg(rig.add, 0, sizeof(cl_mem), &buffer));
    must(clEnqueueNDRangeKernel(rig.queue, rig.add, 1, NULL, &count, NULL, 0, NULL, NULL));
}

/* ---- The gate ---- */

static void hold_if(const char *what, cl_command_queue queue) {
    if (strcmp(rig.held, what) == 0) must(clEnqueueBarrierWithWaitList(queue, 1, &rig.gate, NULL));
}

static bool leaves_out(const char *wait) {
    return strcmp(rig.left_out, wait) == 0;
}

static stw_status *do_nothing(void *copier) {
    (void)copier;
    return NULL;
}

static stw_status *copy_out(void *copier, void *buffer, size_t offset, void *host, size_t size) {
    bool is_first_piece = offset == 0 && size > STW_LOOP_SMALL_BUFFER;
    if (is_first_piece && rig.saves++ == HELD_STEP)
        hold_if("copy", rig.copies = opencl_copy_queue(copier));
    return rig.plain.copy_out(copier, buffer, offset, host, size);
}

/* First the queue that is not held may run as far as it can. If all is well, that is not to its
 * end, and the time that it gets only makes a fault likelier to show. */
static void open_gate(void) {
    cl_command_queue other = strcmp(rig.held, "copy") == 0 ? rig.queue : rig.copies;
    if (other) must(clFlush(other));
    if (other && !leaves_out("none"))
        must(clFinish(other));
    else
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    must(clSetUserEventStatus(rig.gate, CL_COMPLETE));
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    rig.held = argv[3], rig.left_out = argv[4];
    open_rig();
    stw_device device = rig.plain;
    device.copy_out = copy_out;
    if (leaves_out("wait_for_program")) device.wait_for_program = do_nothing;
    if (leaves_out("make_program_wait")) device.make_program_wait = do_nothing;
    cl_mem weights = make_zeros(COUNT), counter = make_zeros(1);

    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = strtoll(argv[1], NULL, 10);
    options.snapshot_limit = strtoll(argv[2], NULL, 10);
    options.save_steps = 1;
    options.marks_updates = true;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "weights", STW_FLOAT32, weights, 1, &(int64_t){COUNT});
    stw_loop_track(loop, "counter", STW_FLOAT32, counter, 0, NULL);
    stw_loop_set_device(loop, "*", &device);
    bool has_gate = strcmp(rig.held, "none") != 0;
    for (int64_t step; stw_loop_next(loop, &step);) {
        add_one(counter, 1);
        if (!has_gate) stw_loop_loss_on_device(loop, STW_FLOAT32, counter, &device);
        stw_loop_before_update(loop);
        if (step == HELD_STEP - 1) hold_if("update", rig.queue);
        add_one(weights, COUNT);
        if (step == HELD_STEP && has_gate) open_gate();
    }
    return stw_exit_status(stw_loop_finish(loop));
}
