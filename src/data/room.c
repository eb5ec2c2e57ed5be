#include "data/room.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/cgroup.h"
#include "base/kernel_file.h"

/* Reading the free memory takes several system calls, so it is done once for this many bytes. */
enum { CHECK_INTERVAL = 16 << 20 };

/* stw_find_memory_room() would count the pages of a file that was mapped earlier as taken. */
static uint64_t free_memory(void) {
    stw_kernel_size available = {"MemAvailable:", STW_UNLIMITED};
    stw_kernel_file_sizes("", "proc/meminfo", &available, 1);
    uint64_t in_cgroup = stw_cgroup_room("");
    return MIN(available.bytes, in_cgroup);
}

stw_status *stw_data_check_room(size_t bytes) {
    static _Thread_local size_t unchecked;
    if ((unchecked += bytes) < CHECK_INTERVAL) return NULL;
    unchecked = 0;
    uint64_t needed = (uint64_t)bytes + 2 * CHECK_INTERVAL, room = free_memory();
    if (needed <= room) return NULL;
    return stw_status_format(STW_RESOURCE_EXHAUSTED,
                             "it needs another %" PRIu64 " MiB of memory, and %" PRIu64
                             " MiB are free",
                             needed >> 20, room >> 20);
}

stw_status *stw_data_advise_on_memory(stw_status *status) {
    if (stw_status_code(status) != STW_RESOURCE_EXHAUSTED) return status;
    if (!strstr(stw_status_message(status), "memory")) return status; /* such as descriptors */
    stw_status *advice = stw_status_format(
        STW_RESOURCE_EXHAUSTED,
        "%s; CSV and compressed data must fit in memory, so use plain .npy or TFRecord files, "
        "which are mapped, or export a tf.data dataset with the model",
        stw_status_message(status));
    return stw_status_first(advice, status);
}
