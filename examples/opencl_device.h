/* An OpenCL command queue as a device of Steward's. Its buffers are of the type cl_mem. */
#ifndef EXAMPLES_OPENCL_DEVICE_H
#define EXAMPLES_OPENCL_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <steward/device.h>

/* Borrows `queue` until the loop is finished. */
void opencl_device_init(stw_device *device, cl_command_queue queue);

/* The queue for the copies, given what the device's `open` has made. */
cl_command_queue opencl_copy_queue(void *copier);

#endif
