/* /proc/self/cgroup names the process's cgroup in each hierarchy, and /proc/self/mountinfo says
 * where that hierarchy is mounted, and from which cgroup down. In a cgroup namespace, both give
 * paths from the namespace's root. */
#include "base/cgroup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/kernel_file.h"
#include "base/path.h"

enum { V1, V2, VERSIONS };
enum { ACTIVE, INACTIVE, DIRTY, WRITEBACK, CACHE_KEYS };

static const struct {
    const char *usage;
    const char *cache[CACHE_KEYS]; /* in memory.stat, with the descendants' share */
} names[VERSIONS] = {
    [V1] = {"memory.usage_in_bytes",
            {"total_active_file", "total_inactive_file", "total_dirty", "total_writeback"}},
    [V2] = {"memory.current", {"active_file", "inactive_file", "file_dirty", "file_writeback"}},
};

typedef struct {
    const char *root;
    stw_path own[VERSIONS]; /* empty where the process has no cgroup */
    uint64_t room;
} search;

/* ---- One cgroup ---- */

static uint64_t read_size(const char *directory, const char *name, const char *key,
                          uint64_t if_none) {
    stw_kernel_size size = {key, if_none};
    stw_kernel_file_sizes(directory, name, &size, 1);
    return size.bytes;
}

/* Version 1 gives "no limit" as nearly 2^63. Its memory.stat also has the limit of ancestors that
 * this process cannot see. */
static uint64_t v1_limit(const char *directory, bool is_own) {
    uint64_t limit = read_size(directory, "memory.limit_in_bytes", "", STW_UNLIMITED);
    if (is_own) limit = read_size(directory, "memory.stat", "hierarchical_memory_limit", limit);
    return limit > INT64_MAX / 2 ? STW_UNLIMITED : limit;
}

/* Above memory.high nothing is killed, but the job is slowed to a crawl. */
static uint64_t v2_limit(const char *directory) {
    uint64_t max = read_size(directory, "memory.max", "", STW_UNLIMITED);
    uint64_t high = read_size(directory, "memory.high", "", STW_UNLIMITED);
    return MIN(max, high);
}

/* The page cache that the kernel can drop. The keys "cache" and "file" would not do, since they
 * include tmpfs and shared memory. */
static uint64_t droppable_cache(const char *directory, int version) {
    stw_kernel_size cache[CACHE_KEYS];
    for (int i = 0; i < CACHE_KEYS; i++) cache[i] = (stw_kernel_size){names[version].cache[i], 0};
    stw_kernel_file_sizes(directory, "memory.stat", cache, CACHE_KEYS);
    return stw_bytes_left(cache[ACTIVE].bytes + cache[INACTIVE].bytes,
                          cache[DIRTY].bytes + cache[WRITEBACK].bytes);
}

static uint64_t room_in(const char *directory, int version, bool is_own) {
    uint64_t limit = version == V1 ? v1_limit(directory, is_own) : v2_limit(directory);
    if (limit == STW_UNLIMITED) return limit;
    uint64_t usage = read_size(directory, names[version].usage, "", 0);
    return stw_bytes_left(limit, stw_bytes_left(usage, droppable_cache(directory, version)));
}

/* Goes from the cgroup at `below` up to the mount point. */
static void visit_ancestors(search *self, int version, const char *mount, const char *below) {
    stw_path directory;
    stw_status *status = stw_path_format(&directory, "%s%s%s", self->root, mount, below);
    char *top = status ? NULL : directory.text + strlen(self->root) + strlen(mount);
    stw_status_free(status);
    for (bool is_own = true; top; is_own = false) {
        uint64_t room = room_in(directory.text, version, is_own);
        self->room = MIN(self->room, room);
        char *slash = strrchr(top, '/');
        if (!slash) return;
        *slash = '\0';
    }
}

/* ---- Finding the process's cgroups ---- */

static bool lists_memory(char *list) {
    for (const char *item; (item = strsep(&list, ","));)
        if (strcmp(item, "memory") == 0) return true;
    return false;
}

/* "4:memory:/path", or in version 2 "0::/path". */
static void parse_membership(void *user, char *line) {
    search *self = user;
    (void)strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line) return;
    int version = *controllers ? V1 : V2;
    if (version == V2 || lists_memory(controllers))
        stw_status_free(stw_path_format(&self->own[version], "%s", line));
}

/* A space in a path is written as \040, and so on. */
static const char *unescape(char *path) {
    for (char *at = path; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)strtol((char[]){at[1], at[2], at[3], '\0'}, NULL, 8);
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
    return path;
}

/* The part of `path` below `top`, or NULL if it is elsewhere. */
static const char *path_below(const char *path, const char *top) {
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (!*path || strncmp(path, top, length) != 0) return NULL;
    const char *below = path + length;
    if (!*below || strcmp(below, "/") == 0) return "";
    bool leads_up = strcmp(below, "/..") == 0 || strncmp(below, "/../", 4) == 0;
    return *below == '/' && !leads_up ? below : NULL;
}

/* Parses "TYPE SOURCE OPTIONS". Returns VERSIONS for a mount with no memory controller. */
static int version_of(char *description) {
    const char *type = strsep(&description, " ");
    if (strcmp(type, "cgroup2") == 0) return V2;
    (void)strsep(&description, " ");
    return strcmp(type, "cgroup") == 0 && lists_memory(description) ? V1 : VERSIONS;
}

/* "ID PARENT DEVICE TOP MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS" */
static void visit_mount(void *user, char *line) {
    enum { TOP = 3, MOUNT_POINT, FIELDS };
    search *self = user;
    char *separator = strstr(line, " - ");
    int version = separator ? version_of(separator + 3) : VERSIONS;
    if (version == VERSIONS) return;
    char *fields[FIELDS];
    for (int i = 0; i < FIELDS; i++) fields[i] = strsep(&line, " ");
    if (!line) return;
    const char *below = path_below(self->own[version].text, unescape(fields[TOP]));
    if (below) visit_ancestors(self, version, unescape(fields[MOUNT_POINT]), below);
}

uint64_t stw_cgroup_room(const char *root) {
    search self = {.root = root, .room = STW_UNLIMITED};
    stw_kernel_file_lines(root, "proc/self/cgroup", parse_membership, &self);
    stw_kernel_file_lines(root, "proc/self/mountinfo", visit_mount, &self);
    return self.room;
}
