/* A file system in memory that knows what has been synced, and so what a power cut may leave. It
 * follows the failure model at the top of src/checkpoint/commit.c. Paths must be absolute.
 *
 * A disk is a plain value: a copy of it is what a kill at that moment leaves. */
#ifndef STW_TEST_DISK_H
#define STW_TEST_DISK_H

#include "base/memory.h"

enum { DISK_NODES = 160, DISK_ENTRIES = 48, DISK_CHANGES = 128 };

typedef struct disk_node {
    bool is_directory;
    const struct disk_bytes *written;
    const struct disk_bytes *synced;
} disk_node;

/* Nodes are numbered from 1, which is the root. Equal names are the same pointer. */
typedef struct disk_entry {
    int directory;
    int node;
    const char *name;
} disk_entry;

typedef struct disk_tree {
    size_t count;
    disk_entry entries[DISK_ENTRIES];
} disk_tree;

/* A rename has both halves. A half that is not there is {0}. */
typedef struct disk_change {
    disk_entry removed;
    disk_entry added;
    bool is_durable;
} disk_change;

typedef struct disk {
    int node_count;
    disk_node nodes[DISK_NODES];
    disk_tree visible;
    disk_tree durable; /* the journal's changes turn this into `visible` */
    size_t change_count;
    disk_change journal[DISK_CHANGES];

    bool has_no_links;
    bool has_no_locks;
    size_t room_for; /* it says that it is full with this many checkpoints; 0 says nothing */
    int promise;     /* for the test: what the program had been told by this moment */
} disk;

typedef STW_ARRAY(disk) disk_history;

/* Calls and syncs count from 1 at each mount, and 0 means none. */
typedef struct disk_faults {
    int failing_call;
    bool keeps_failing; /* every later call too */
    int error;
    int dropped_sync;          /* it reports success and does nothing */
    void (*before_call)(void); /* optional, and with no lock held */
} disk_faults;

disk disk_empty(void);

/* Makes `self` the process's file system. `history`, unless NULL, gets a copy after each change. */
void disk_mount(disk *self, disk_faults faults, disk_history *history);

/* Sets the mounted disk's promise, which counts as a change. Thread-safe. */
void disk_promise(int promise);

int disk_calls(void);

/* The paths that were synced since the mount. */
const stw_names *disk_syncs(void);

/* Calls `fn`, until it returns false, on what a power cut may leave of `self`: each combination of
 * unsynced directory changes, with unsynced data lost, torn or whole. Of more than 2^`bits`
 * combinations it picks that many. It skips a result that it has given with the same promise. */
bool disk_each_power_cut(const disk *self, int bits, bool (*fn)(void *user, disk *left),
                         void *user);

/* Forgets which results were given. */
void disk_forget_power_cuts(void);

/* Frees the contents of every disk. */
void disk_free_all(void);

#endif
