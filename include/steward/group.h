/* The processes that train one model together. Each gives its loop a group, and they then save,
 * stop and resume as one. <steward/mpi.h> makes a group from a communicator. */
#ifndef STEWARD_GROUP_H
#define STEWARD_GROUP_H

#include <steward/status.h>

STW_BEGIN_DECLS

typedef struct stw_group {
    size_t struct_size;

    int rank; /* from 0 */
    int size;

    /* Every rank contributes `size` bytes at `mine`, at most STW_GROUP_MESSAGE_SIZE, and receives
     * in `all` the bytes of all ranks, in rank order. Called only on the thread that calls the
     * loop, between steps. An error ends the loop, and no further call is made. */
    stw_status *(*all_gather)(void *user, const void *mine, void *all, size_t size);

    /* Optional. Ends the whole job after a hang of `watchdog_secs`, unless `on_hang` is set in the
     * safety options. It is called on the watchdog's thread. */
    void (*on_hang)(void *user, int64_t step);

    void *user; /* borrowed until the loop is finished */
} stw_group;

#define STW_GROUP_MESSAGE_SIZE 1024

#define STW_GROUP_INIT STW_INIT(stw_group, .size = 1)

/* Fills the caller's `group`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_group_init(stw_group *group, size_t size);

STW_END_DECLS

#endif
