/* Memory that is copied through a queue, as a GPU's is. <steward/cuda.h> fills this in for CUDA. */
#ifndef STEWARD_DEVICE_H
#define STEWARD_DEVICE_H

#include <steward/status.h>

STW_BEGIN_DECLS

/* Steward opens a second queue beside the program's, for its copies, and makes each wait for the
 * other. Its own must run in order. Only `await_fence` should wait for the device. That call may
 * come on any thread, beside any other. The rest come on the thread that calls the loop. */
typedef struct stw_device {
    size_t struct_size;

    /* Two of these with equal `index`, `queue` and `open` are one device. */
    int index;
    void *queue; /* the program's, which is borrowed until the loop is finished */

    /* Makes a queue for copies, and gives what the other calls get as `copier`. */
    stw_status *(*open)(const struct stw_device *device, void **out_copier);
    void (*close)(void *copier);

    /* Optional. Readies whole pages of host memory for many fast copies. */
    stw_status *(*pin)(void *copier, void *host, size_t size);
    void (*unpin)(void *copier, void *host);

    /* Each queues a copy of `size` bytes, from `offset` on in one of the program's buffers. */
    stw_status *(*copy_out)(void *copier, void *buffer, size_t offset, void *host, size_t size);
    stw_status *(*copy_in)(void *copier, void *buffer, size_t offset, const void *host,
                           size_t size);

    /* Later copies wait for the work that the program has queued so far, and the reverse. */
    stw_status *(*wait_for_program)(void *copier);
    stw_status *(*make_program_wait)(void *copier);

    /* A fence stands for the copies that are queued so far. The second call waits for those, and
     * frees the fence even if it fails. It comes once for each. */
    stw_status *(*record_fence)(void *copier, void **out_fence);
    stw_status *(*await_fence)(void *copier, void *fence);
} stw_device;

#define STW_DEVICE_INIT STW_INIT(stw_device, .index = 0)

/* Fills the caller's `device`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_device_init(stw_device *device, size_t size);

STW_END_DECLS

#endif
