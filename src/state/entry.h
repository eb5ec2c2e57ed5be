/* One thing that a checkpoint holds, and where its bytes are in this process. */
#ifndef STW_STATE_ENTRY_H
#define STW_STATE_ENTRY_H

#include "base/memory.h"

typedef struct stw_state_entry {
    stw_tensor_info info; /* with its name in the checkpoint */
    size_t size;

    /* In host memory, or on a device behind two callbacks that expect the training thread. */
    void *data;
    stw_status *(*copy_out)(void *user, void *host, size_t size);
    stw_status *(*copy_in)(void *user, const void *host, size_t size);
    void *user;

    const stw_tensor *copy; /* in a snapshot, once it is captured there */
} stw_state_entry;

/* It borrows what the entries point to. Free its `items`. */
typedef STW_ARRAY(stw_state_entry) stw_entries;

STW_MUST_USE stw_status *stw_entries_add(stw_entries *entries, stw_state_entry entry);

size_t stw_entries_size(const stw_entries *entries);

/* Copy a whole entry to or from `host`. */
STW_MUST_USE stw_status *stw_state_entry_copy_out(const stw_state_entry *entry, void *host);
STW_MUST_USE stw_status *stw_state_entry_copy_in(const stw_state_entry *entry, const void *host);

/* Gives a copy that the caller owns. */
STW_MUST_USE stw_status *stw_state_entry_read(const stw_state_entry *entry, stw_tensor **out);

#endif
