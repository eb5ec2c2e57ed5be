/* How much more memory the process may take. */
#ifndef STW_BASE_MEMORY_ROOM_H
#define STW_BASE_MEMORY_ROOM_H

#include "base/cgroup.h"

/* In bytes, beyond the process's peak use so far. The peak counts, because the next step will
 * allocate again what the last step freed. */
typedef struct stw_memory_room {
    uint64_t resident; /* by its cgroups, and the machine's available memory */
    uint64_t mapped;   /* by RLIMIT_AS and RLIMIT_DATA; STW_UNLIMITED if neither is set */
} stw_memory_room;

/* `root` is a prefix for every path, and is "" except in tests. Thread-safe. */
stw_memory_room stw_find_memory_room(const char *root);

#endif
