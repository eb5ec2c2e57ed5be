#include "support/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/fs.h"
#include "format/crc32c.h"
#include "support/test.h"

enum { ROOT = 1, OPEN_FILES = 16, FIRST_FD = 1 << 20 /* so that no real call can use one */ };

/* Never changed, so that disks can share it. */
typedef struct disk_bytes {
    struct disk_bytes *next; /* of all, for freeing */
    size_t size;
    uint32_t checksum;
    char data[];
} disk_bytes;

static const disk_bytes nothing;
static disk_bytes *all_bytes;
static stw_names all_names;
static void *given_results; /* a tsearch() tree of fingerprints */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    disk *disk;
    disk_faults faults;
    disk_history *history;
    int calls;
    stw_names syncs;
    struct {
        int node;
        char path[NAME_MAX];
    } files[OPEN_FILES];
} mounted;

/* ---- Names, bytes and trees ---- */

static const char *intern(const char *name) {
    for (size_t i = 0; i < all_names.count; i++)
        if (strcmp(all_names.items[i], name) == 0) return all_names.items[i];
    assert_ok(stw_names_add(&all_names, name));
    return all_names.items[all_names.count - 1];
}

/* The first `kept` bytes of `start`, and then `size` more: `data`, or zeros if that is NULL. */
static const disk_bytes *join(const disk_bytes *start, size_t kept, const void *data, size_t size) {
    disk_bytes *joined = calloc(1, sizeof *joined + kept + size);
    assert_non_null(joined);
    memcpy(joined->data, start->data, kept);
    if (data) memcpy(joined->data + kept, data, size);
    joined->size = kept + size;
    joined->checksum = stw_crc32c(0, joined->data, joined->size);
    joined->next = all_bytes;
    return all_bytes = joined;
}

static disk_entry *find(disk_tree *tree, disk_entry place) {
    for (size_t i = 0; i < tree->count; i++)
        if (tree->entries[i].directory == place.directory && tree->entries[i].name == place.name)
            return &tree->entries[i];
    return NULL;
}

static void apply(disk_tree *tree, const disk_change *change) {
    disk_entry *entry = find(tree, change->removed);
    if (entry) *entry = tree->entries[--tree->count];
    if (!change->added.node) return;
    entry = find(tree, change->added);
    if (!entry) assert_true(tree->count < DISK_ENTRIES);
    *(entry ? entry : &tree->entries[tree->count++]) = change->added;
}

/* ---- The system calls ---- */

static disk_node *node_of(int node) {
    return &mounted.disk->nodes[node];
}

/* The node is 0 if the name is not there, and so is the directory if that is not. */
static disk_entry resolve(const char *path) {
    assert_true(path[0] == '/');
    disk_entry place = {ROOT, ROOT, NULL}, parent = place;
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(path, "/");
        (void)snprintf(name, sizeof name, "%.*s", (int)length, path);
        path += length;
        if (strcmp(name, "..") == 0) { /* Steward's paths have no two in a row */
            place = place.node ? parent : (disk_entry){0};
            continue;
        }
        parent = place;
        place = (disk_entry){place.node, 0, intern(name)};
        const disk_entry *entry = find(&mounted.disk->visible, place);
        if (entry) place = *entry;
    }
    return place;
}

static int record(void) {
    if (!mounted.history) return 0;
    assert_ok(STW_RESERVE(mounted.history, 1));
    mounted.history->items[mounted.history->count++] = *mounted.disk;
    return 0;
}

static int change(disk_entry removed, disk_entry added) {
    disk *self = mounted.disk;
    assert_true(self->change_count < DISK_CHANGES);
    self->journal[self->change_count] = (disk_change){removed, added, false};
    apply(&self->visible, &self->journal[self->change_count++]);
    return record();
}

/* These return a count, or a negative error number. */

static int add(disk_entry *place, int node) {
    if (place->node || !place->directory) return place->node ? -EEXIST : -ENOENT;
    place->node = node;
    return change((disk_entry){0}, *place);
}

static int create(disk_entry *place, bool is_directory) {
    int node = ++mounted.disk->node_count;
    assert_true(node < DISK_NODES);
    *node_of(node) = (disk_node){is_directory, &nothing, &nothing};
    return add(place, node);
}

static int open_file(const char *path, int flags) {
    disk_entry place = resolve(path);
    int error = (flags & O_EXCL) || (flags & O_CREAT && !place.node) ? create(&place, false) : 0;
    if (error || !place.node) return error ? error : -ENOENT;
    int slot = 0;
    while (mounted.files[slot].node) assert_true(++slot < OPEN_FILES);
    mounted.files[slot].node = place.node;
    (void)snprintf(mounted.files[slot].path, NAME_MAX, "%s", path);
    return FIRST_FD + slot;
}

static int node_at(int fd) {
    return mounted.files[fd - FIRST_FD].node;
}

static int read_file(int fd, void *data, size_t size, size_t offset) {
    const disk_bytes *bytes = node_of(node_at(fd))->written;
    if (offset >= bytes->size) return 0;
    size = MIN(size, bytes->size - offset);
    memcpy(data, bytes->data + offset, size);
    return (int)size;
}

static int append(int fd, const void *data, size_t size) {
    disk_node *node = node_of(node_at(fd));
    node->written = join(node->written, node->written->size, data, size);
    return record() + (int)size;
}

static void sync_directory(disk *self, int directory) { /* NOLINT(misc-no-recursion) */
    for (disk_change *c = self->journal; c < self->journal + self->change_count; c++) {
        if (c->removed.directory != directory && c->added.directory != directory) continue;
        c->is_durable = true;
        /* What happened in a directory that is gone for good no longer matters. */
        if (self->nodes[c->removed.node].is_directory) sync_directory(self, c->removed.node);
    }
}

static int sync_file(int fd) {
    assert_ok(stw_names_add(&mounted.syncs, mounted.files[fd - FIRST_FD].path));
    if ((int)mounted.syncs.count == mounted.faults.dropped_sync) return 0;
    disk *self = mounted.disk;
    node_of(node_at(fd))->synced = node_of(node_at(fd))->written;
    sync_directory(self, node_at(fd));

    size_t done = 0;
    while (done < self->change_count && self->journal[done].is_durable)
        apply(&self->durable, &self->journal[done++]);
    self->change_count -= done;
    memmove(self->journal, self->journal + done, self->change_count * sizeof *self->journal);
    return record();
}

static int examine(int node, struct stat *out) {
    if (!node) return -ENOENT;
    *out = (struct stat){.st_ino = (ino_t)node,
                         .st_mode = node_of(node)->is_directory ? S_IFDIR : S_IFREG,
                         .st_size = (off_t)node_of(node)->written->size};
    return 0;
}

static int move(disk_entry from, disk_entry to) {
    if (!from.node || !to.directory) return -ENOENT;
    to.node = from.node;
    return change(from, to);
}

static int add_link(disk_entry from, disk_entry to) {
    if (mounted.disk->has_no_links) return -EPERM;
    return from.node ? add(&to, from.node) : -ENOENT;
}

static int remove_entry(disk_entry place, bool is_directory) {
    if (!place.node) return -ENOENT;
    if (node_of(place.node)->is_directory != is_directory) return is_directory ? -ENOTDIR : -EISDIR;
    for (size_t i = 0; i < mounted.disk->visible.count; i++)
        if (mounted.disk->visible.entries[i].directory == place.node) return -ENOTEMPTY;
    return change(place, (disk_entry){0});
}

static int by_name(const void *a, const void *b) {
    return strcmp((*(struct dirent *const *)a)->d_name, (*(struct dirent *const *)b)->d_name);
}

static int list(int directory, struct dirent ***out) {
    if (!directory) return -ENOENT;
    const disk_tree *tree = &mounted.disk->visible;
    size_t count = 0;
    assert_non_null(*out = calloc(DISK_ENTRIES, sizeof(void *)));
    for (size_t i = 0; i < tree->count; i++) {
        if (tree->entries[i].directory != directory) continue;
        assert_non_null((*out)[count] = malloc(sizeof(struct dirent)));
        memccpy((*out)[count++]->d_name, tree->entries[i].name, '\0', NAME_MAX + 1);
    }
    qsort(*out, count, sizeof(void *), by_name);
    return (int)count;
}

static int measure(struct statvfs *out) {
    const disk *self = mounted.disk;
    *out = (struct statvfs){.f_frsize = 1, .f_blocks = self->room_for, .f_bfree = 0};
    size_t indexes = 0;
    for (size_t i = 0; i < self->visible.count; i++)
        indexes += strstr(self->visible.entries[i].name, ".index") != NULL;
    if (indexes < self->room_for) out->f_bfree = 1 << 20;
    return 0;
}

/* The same for disks in the same state, so that they can be told to be so. */
static int on_getentropy(void *out, size_t size) {
    uint64_t number = 1;
    for (size_t i = 0; i < mounted.disk->visible.count; i++) {
        const char *name = mounted.disk->visible.entries[i].name;
        if (strncmp(name, ".steward-", strlen(".steward-")) == 0)
            number = MAX(number, strtoull(strrchr(name, '-') + 1, NULL, 16) + 1);
    }
    memcpy(out, &(uint64_t){number}, size);
    return 0;
}

static bool begin_call(void) {
    if (mounted.faults.before_call) mounted.faults.before_call();
    pthread_mutex_lock(&mutex);
    int past = ++mounted.calls - mounted.faults.failing_call;
    return !mounted.faults.failing_call || past < 0 || (past > 0 && !mounted.faults.keeps_failing);
}

static int end_call(int result) {
    pthread_mutex_unlock(&mutex);
    if (result < 0) errno = -result;
    return MAX(result, -1);
}

#define CALL(type, name, parameters, work)                                                         \
    static type on_##name parameters {                                                             \
        return end_call(begin_call() ? (work) : -mounted.faults.error);                            \
    }

CALL(int, open, (const char *path, int flags), open_file(path, flags))
CALL(ssize_t, pread, (int fd, void *to, size_t size, off_t at), read_file(fd, to, size, (size_t)at))
CALL(ssize_t, write, (int fd, const void *data, size_t size), append(fd, data, size))
CALL(int, fsync, (int fd), sync_file(fd))
CALL(int, flock, (int fd, int operation),
     ((void)fd, (void)operation, mounted.disk->has_no_locks ? -ENOSYS : 0))
CALL(int, fstat, (int fd, struct stat *out), examine(node_at(fd), out))
CALL(int, stat, (const char *path, struct stat *out), examine(resolve(path).node, out))
CALL(int, rename, (const char *from, const char *to), move(resolve(from), resolve(to)))
CALL(int, link, (const char *from, const char *to), add_link(resolve(from), resolve(to)))
CALL(int, unlink, (const char *path), remove_entry(resolve(path), false))
CALL(int, mkdir, (const char *path, mode_t mode),
     ((void)mode, create((disk_entry[]){resolve(path)}, true)))
CALL(int, rmdir, (const char *path), remove_entry(resolve(path), true))
CALL(int, scandir, (const char *path, struct dirent ***out), list(resolve(path).node, out))

CALL(int, statvfs, (const char *path, struct statvfs *out), ((void)path, measure(out)))

/* As on Linux, even a close that fails frees the descriptor. */
static int on_close(int fd) {
    bool works = begin_call();
    mounted.files[fd - FIRST_FD].node = 0;
    return end_call(works ? 0 : -mounted.faults.error);
}

/* ---- Mounting ---- */

disk disk_empty(void) {
    return (disk){.node_count = ROOT, .nodes[ROOT] = {true, &nothing, &nothing}};
}

void disk_mount(disk *self, disk_faults faults, disk_history *history) {
    static const stw_fs table = {
        on_open,   on_pread, on_write,  on_fsync, on_close, on_flock,   on_fstat,   on_stat,
        on_rename, on_link,  on_unlink, on_mkdir, on_rmdir, on_scandir, on_statvfs, on_getentropy};
    mounted.disk = self;
    mounted.faults = faults;
    mounted.history = history;
    mounted.calls = 0;
    stw_names_free(&mounted.syncs);
    stw_fs_replace(&table);
}

void disk_promise(int promise) {
    pthread_mutex_lock(&mutex);
    mounted.disk->promise = promise;
    record();
    pthread_mutex_unlock(&mutex);
}

int disk_calls(void) {
    return mounted.calls;
}

const stw_names *disk_syncs(void) {
    return &mounted.syncs;
}

/* ---- Power cuts ---- */

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static uint64_t fingerprint(const disk *self, int node) { /* NOLINT(misc-no-recursion) */
    const disk_bytes *bytes = self->nodes[node].written;
    uint64_t sum = bytes->size << 32 | bytes->checksum;
    const disk_tree *tree = &self->visible;
    for (size_t i = 0; self->nodes[node].is_directory && i < tree->count; i++)
        if (tree->entries[i].directory == node)
            sum += mix(mix((uintptr_t)tree->entries[i].name) +
                       fingerprint(self, tree->entries[i].node));
    return sum;
}

static int compare_pointers(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static bool is_new(const disk *self) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the tree's keys are the numbers themselves */
    void *key = (void *)(fingerprint(self, ROOT) + mix((uint64_t)self->promise));
    if (tfind(key, &given_results, compare_pointers)) return false;
    assert_non_null(tsearch(key, &given_results, compare_pointers));
    return true;
}

typedef enum { LOST, TORN, WHOLE } fate;

/* A torn file has its full length, but only half of the unsynced bytes. */
static void seal_data(disk *self, fate unsynced) {
    for (disk_node *node = &self->nodes[ROOT]; node <= &self->nodes[self->node_count]; node++) {
        size_t half = (node->written->size - node->synced->size + 1) / 2;
        if (unsynced == LOST) node->written = node->synced;
        if (unsynced == TORN && half > 0)
            node->written = join(node->written, node->written->size - half, NULL, half);
        node->synced = node->written;
    }
}

static void replay(const disk *self, uint64_t survivors, disk_tree *out) {
    *out = self->durable;
    for (const disk_change *c = self->journal; c < self->journal + self->change_count; c++) {
        if (c->is_durable || survivors & 1) apply(out, c);
        if (!c->is_durable) survivors >>= 1;
    }
}

bool disk_each_power_cut(const disk *self, int bits, bool (*fn)(void *user, disk *left),
                         void *user) {
    int unsynced = 0;
    for (size_t i = 0; i < self->change_count; i++) unsynced += !self->journal[i].is_durable;
    for (fate data = LOST; data <= WHOLE; data++) {
        disk cut = *self;
        cut.change_count = 0;
        seal_data(&cut, data);
        for (uint64_t i = 0; i < UINT64_C(1) << MIN(unsynced, bits); i++) {
            replay(self, unsynced <= bits ? i : i == 1 ? UINT64_MAX : mix(i), &cut.visible);
            if (!is_new(&cut)) continue;
            disk left = cut;
            left.durable = left.visible;
            if (!fn(user, &left)) return false;
        }
    }
    return true;
}

static void keep(void *key) {
    (void)key;
}

void disk_forget_power_cuts(void) {
    tdestroy(given_results, keep);
    given_results = NULL;
}

void disk_free_all(void) {
    stw_fs_replace(&stw_system_fs);
    disk_forget_power_cuts();
    stw_names_free(&mounted.syncs);
    stw_names_free(&all_names);
    while (all_bytes) {
        disk_bytes *next = all_bytes->next;
        free(all_bytes);
        all_bytes = next;
    }
}
