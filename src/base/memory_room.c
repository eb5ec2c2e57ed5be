#include "base/memory_room.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "base/kernel_file.h"

enum { MAPPED, MAPPED_PEAK, DATA, RESIDENT, RESIDENT_PEAK, SIZES };

static uint64_t available_memory(const char *root) {
    stw_kernel_size available = {"MemAvailable:", STW_UNLIMITED};
    stw_kernel_file_sizes(root, "proc/meminfo", &available, 1);
    if (available.bytes != STW_UNLIMITED) return available.bytes;
    struct sysinfo machine;
    return sysinfo(&machine) == 0 ? (uint64_t)machine.freeram * machine.mem_unit : 0;
}

/* `used` is 0 if it is unknown, and then a limit leaves no room. */
static uint64_t room_under(int resource, uint64_t used) {
    struct rlimit limit;
    if (getrlimit((unsigned)resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return STW_UNLIMITED;
    return used > 0 ? stw_bytes_left(limit.rlim_cur, used) : 0;
}

/* The kernel records no peak for the data segment, so all memory that was unmapped since the
 * address space's peak is assumed to be data. */
static uint64_t room_to_map(const stw_kernel_size *own) {
    uint64_t unmapped = stw_bytes_left(own[MAPPED_PEAK].bytes, own[MAPPED].bytes);
    uint64_t addresses = room_under(RLIMIT_AS, own[MAPPED].bytes + unmapped);
    uint64_t data = room_under(RLIMIT_DATA, own[DATA].bytes + unmapped);
    return MIN(addresses, data);
}

stw_memory_room stw_find_memory_room(const char *root) {
    stw_kernel_size own[SIZES] = {
        [MAPPED] = {.key = "VmSize:"},       [MAPPED_PEAK] = {.key = "VmPeak:"},
        [DATA] = {.key = "VmData:"},         [RESIDENT] = {.key = "VmRSS:"},
        [RESIDENT_PEAK] = {.key = "VmHWM:"},
    };
    stw_kernel_file_sizes(root, "proc/self/status", own, SIZES);
    uint64_t freed = stw_bytes_left(own[RESIDENT_PEAK].bytes, own[RESIDENT].bytes);
    uint64_t in_cgroup = stw_cgroup_room(root);
    uint64_t on_machine = available_memory(root);
    return (stw_memory_room){stw_bytes_left(MIN(in_cgroup, on_machine), freed), room_to_map(own)};
}
