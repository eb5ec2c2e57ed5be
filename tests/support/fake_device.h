/* A device whose queues run in the worst order that their waits allow: one side at once, and the
 * other only when something has to wait for it. Its buffers are floats in host memory. */
#ifndef STW_TEST_FAKE_DEVICE_H
#define STW_TEST_FAKE_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include <steward/steward.h>

typedef enum { COPIES_RUN_FIRST, PROGRAM_RUNS_FIRST } fake_order;

typedef struct fake_queue fake_queue;

typedef struct fake_device {
    stw_device api;
    fake_order order;
    int failing_call;                          /* counted from 1; 0 for none */
    void (*before_await)(size_t bytes_so_far); /* optional */

    atomic_int host_waits;

    /* Read these only while no save is under way. */
    int calls, pins;
    size_t largest_pin, unpinned_bytes;

    pthread_t host;
    pthread_mutex_t mutex;
    fake_queue *program;
    int copiers, fences, pinned;
} fake_device;

void fake_device_start(fake_device *self, fake_order order);

/* Runs what is left. Returns whether all copiers, fences and pins were given back. */
bool fake_device_stop(fake_device *self);

/* These queue the program's work. */
void fake_device_add(fake_device *self, float *buffer, size_t count, float amount);
void fake_device_set(fake_device *self, float *buffer, size_t count, float value);

#endif
