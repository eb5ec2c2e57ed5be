/* The copies from devices into one snapshot, which go on while the host does something else.
 *
 * A copy is correct if it starts after the step being saved, and ends before the next step changes
 * its source. The device queues enforce both rules, so the host need not wait:
 *
 *   program   ... update | (waits) | forward, backward       | (waits) | update ...
 *   copier       (waits) | early   | late, fence, late, fence, ...     |
 *   writer                                    write        write ...
 *
 * Early copies are of what the step may change at once. Late ones are of what only its update
 * changes. The writer reads no byte before the fence that follows it. */
#ifndef STW_STATE_TRANSFER_H
#define STW_STATE_TRANSFER_H

#include "state/copier.h"

typedef struct stw_device_copy {
    stw_device_range from;
    char *to; /* each lies after the one before */
    size_t size;
    bool is_late;
} stw_device_copy;

typedef struct stw_fence {
    stw_copier *copier;
    void *handle;
    const char *first; /* the first byte that it covers; NULL for early copies */
} stw_fence;

/* It starts as {0}. */
typedef struct stw_transfer {
    STW_ARRAY(stw_device_copy) copies;
    stw_copiers copiers; /* borrowed */
    bool has_late;

    /* After the start, these are used by one thread at a time, which may be the writer's. */
    STW_ARRAY(stw_fence) fences;
    size_t awaited;
    stw_status *failure;
} stw_transfer;

/* These wait for the remaining fences. A reset keeps the arrays for the next use. */
void stw_transfer_reset(stw_transfer *self);
void stw_transfer_free(stw_transfer *self);

STW_MUST_USE stw_status *stw_transfer_add(stw_transfer *self, stw_device_copy copy);

/* Queues all copies, and makes the program's queue wait for the early ones. */
STW_MUST_USE stw_status *stw_transfer_start(stw_transfer *self);

/* Makes the program's queue wait for all copies queued so far, including the late ones. */
STW_MUST_USE stw_status *stw_transfer_make_program_wait(const stw_transfer *self);

/* Waits until the bytes before `end` have arrived, or all bytes if `end` is NULL. After a failure,
 * every call returns it until the reset. */
STW_MUST_USE stw_status *stw_transfer_await(stw_transfer *self, const char *end);

#endif
