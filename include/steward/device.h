/* The interface to memory that is copied through a queue, such as a GPU's. <steward/cuda.h>
 * implements it for CUDA. */
#ifndef STEWARD_DEVICE_H
#define STEWARD_DEVICE_H

#include <steward/status.h>

STW_BEGIN_DECLS

/* Steward opens a queue of its own for copies, beside the program's queue, and makes each queue
 * wait for the other. The copy queue must execute in order.
 *
 * Only `await_fence` should block on the device. It may be called on any thread, concurrently with
 * any other callback. The other callbacks run on the thread that calls the loop. */
typedef struct stw_device {
    size_t struct_size;

    /* Two structs with equal `index`, `queue` and `open` describe the same device. */
    int index;
    void *queue; /* the program's queue, borrowed until the loop is finished */

    /* `open` creates the copy queue, and gives the handle that the other callbacks receive as
     * `copier`. `close` frees it. */
    stw_status *(*open)(const struct stw_device *device, void **out_copier);
    void (*close)(void *copier);

    /* Optional. Pins whole pages of host memory, so that repeated copies are fast. */
    stw_status *(*pin)(void *copier, void *host, size_t size);
    void (*unpin)(void *copier, void *host);

    /* Each queues a copy of `size` bytes between `host` and one of the program's buffers, starting
     * at `offset` in the buffer. `copy_out` copies to the host, and `copy_in` from it. */
    stw_status *(*copy_out)(void *copier, void *buffer, size_t offset, void *host, size_t size);
    stw_status *(*copy_in)(void *copier, void *buffer, size_t offset, const void *host,
                           size_t size);

    /* `wait_for_program` makes later copies wait for the work that the program has queued so far.
     * `make_program_wait` makes the program's later work wait for the copies queued so far. */
    stw_status *(*wait_for_program)(void *copier);
    stw_status *(*make_program_wait)(void *copier);

    /* `record_fence` gives a fence for the copies queued so far. `await_fence` is called once for
     * each fence. It waits for those copies, and frees the fence even if it fails. */
    stw_status *(*record_fence)(void *copier, void **out_fence);
    stw_status *(*await_fence)(void *copier, void *fence);
} stw_device;

#define STW_DEVICE_INIT STW_INIT(stw_device, .index = 0)

/* Fills the caller's `device`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_device_init(stw_device *device, size_t size);

STW_END_DECLS

#endif
