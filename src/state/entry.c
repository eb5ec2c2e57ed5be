#include "state/entry.h"

#include <string.h>

stw_status *stw_entries_add(stw_entries *entries, stw_state_entry entry) {
    STW_TRY(STW_RESERVE(entries, 1));
    entries->items[entries->count++] = entry;
    return NULL;
}

size_t stw_entries_size(const stw_entries *entries) {
    size_t size = 0;
    for (size_t i = 0; i < entries->count; i++) size += entries->items[i].size;
    return size;
}

stw_status *stw_state_entry_copy_out(const stw_state_entry *entry, void *host) {
    if (entry->copy_out)
        return stw_status_annotate(entry->copy_out(entry->user, host, entry->size),
                                   "copying '%s' out", entry->info.name);
    if (entry->size > 0) memcpy(host, entry->data, entry->size);
    return NULL;
}

stw_status *stw_state_entry_copy_in(const stw_state_entry *entry, const void *host) {
    if (entry->copy_in)
        return stw_status_annotate(entry->copy_in(entry->user, host, entry->size),
                                   "copying '%s' in", entry->info.name);
    if (entry->size > 0) memcpy(entry->data, host, entry->size);
    return NULL;
}

stw_status *stw_state_entry_read(const stw_state_entry *entry, stw_tensor **out) {
    STW_TRY(stw_tensor_create(entry->info.dtype, entry->info.rank, entry->info.dims, out));
    stw_status *status = stw_state_entry_copy_out(entry, stw_tensor_mutable_data(*out));
    if (status) {
        stw_tensor_destroy(*out);
        *out = NULL;
    }
    return status;
}
