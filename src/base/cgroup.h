/* The memory controller of cgroups, in versions 1 and 2. */
#ifndef STW_BASE_CGROUP_H
#define STW_BASE_CGROUP_H

#include <stdint.h>

#include "base/export.h"

#define STW_UNLIMITED UINT64_MAX

/* What is left of `limit` after `used`. */
static inline uint64_t stw_bytes_left(uint64_t limit, uint64_t used) {
    if (limit == STW_UNLIMITED) return limit;
    return limit > used ? limit - used : 0;
}

/* Returns the least free memory, in bytes, of this process's cgroup and its ancestors, or
 * STW_UNLIMITED. Page cache that the kernel can drop counts as free. `root` is a prefix for every
 * path, and is "" except in tests. */
STW_SHARED uint64_t stw_cgroup_room(const char *root);

#endif
