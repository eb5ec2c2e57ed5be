/* One thing that a checkpoint holds, and where its bytes are in this process. */
#ifndef STW_STATE_ENTRY_H
#define STW_STATE_ENTRY_H

#include "base/map.h"
#include "state/copier.h"

/* How the ranks of a group hold an entry. */
typedef enum stw_sharing { STW_OWN, STW_PORTABLE, STW_REPLICA, STW_SHARD } stw_sharing;

typedef struct stw_state_entry {
    stw_tensor_info info; /* with its name in the checkpoint */
    size_t size;

    /* The bytes are in host memory (`data`), on a device, or reached through the two callbacks.
     * Only the training thread may use a device or the callbacks. */
    void *data;
    stw_device_range on_device;
    stw_status *(*copy_out)(void *user, void *host, size_t size);
    stw_status *(*copy_in)(void *user, const void *host, size_t size);
    void *user;

    stw_sharing sharing;
    const int64_t *whole_dims; /* for a slice at `offsets`, the whole shape; otherwise NULL */
    const int64_t *offsets;

    bool may_move;          /* it may move or be freed once the next step begins */
    bool allows_overlap;    /* despite `may_move`, it stays until that step's update */
    bool is_frozen;         /* set only in the list that a group saves */
    uint32_t checksum;      /* if it is frozen */
    const stw_tensor *copy; /* in a snapshot, once it is captured there */
} stw_state_entry;

static inline bool stw_state_entry_is_on_host(const stw_state_entry *entry) {
    return !entry->on_device.copier && !entry->copy_out;
}

/* Returns the description that the checkpoint stores: for a slice, that of the whole tensor. */
static inline stw_tensor_info stw_state_entry_whole(const stw_state_entry *entry) {
    stw_tensor_info whole = entry->info;
    if (entry->whole_dims) whole.dims = entry->whole_dims;
    return whole;
}

/* Where an optional entry gets its value when a checkpoint lacks it. */
typedef struct stw_fallback {
    stw_status *(*init)(void *user, const char *name);
    void *user;
    bool is_missing; /* from the checkpoint that is being restored */
} stw_fallback;

/* It starts as {0}, and borrows what the entries point to. */
typedef struct stw_entries {
    stw_state_entry *items;
    size_t count;
    size_t capacity;
    STW_ARRAY(void *) owned;
} stw_entries;

void stw_entries_free(stw_entries *entries);

STW_MUST_USE stw_status *stw_entries_add(stw_entries *entries, stw_state_entry entry);

/* Lends memory that lasts as long as the list, for a name or a shape. */
STW_MUST_USE stw_status *stw_entries_allocate(stw_entries *entries, size_t size, void **out);

/* Maps the names to the entries, which it borrows. */
STW_MUST_USE stw_status *stw_entries_index(const stw_entries *entries, stw_map *out);

/* Sorts by name. */
void stw_entries_sort(stw_entries *entries);

size_t stw_entries_size(const stw_entries *entries);

/* Checks the entry's type, its shape or slice, and that it has data or callbacks. Sets its
 * `size`. */
STW_MUST_USE stw_status *stw_state_entry_measure(stw_state_entry *entry);

/* Reinterprets the entry's `data` as a buffer on `device`. */
STW_MUST_USE stw_status *stw_state_entry_set_device(stw_state_entry *entry, stw_copiers *copiers,
                                                    const stw_device *device);

/* Passes the entry's bytes to `visit` in order, wherever they are. */
STW_MUST_USE stw_status *stw_state_entry_scan(const stw_state_entry *entry,
                                              stw_chunk_visitor *visit, void *user);
STW_MUST_USE stw_status *stw_state_entry_checksum(const stw_state_entry *entry, uint32_t *out);

/* Copy a whole entry to or from `host`. */
STW_MUST_USE stw_status *stw_state_entry_copy_out(const stw_state_entry *entry, void *host);
STW_MUST_USE stw_status *stw_state_entry_copy_in(const stw_state_entry *entry, const void *host);

/* Copies the entry into a new tensor, which the caller owns. */
STW_MUST_USE stw_status *stw_state_entry_read(const stw_state_entry *entry, stw_tensor **out);

#endif
