#include "state/entry.h"

#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "format/crc32c.h"

void stw_entries_free(stw_entries *entries) {
    for (size_t i = 0; i < entries->owned.count; i++) free(entries->owned.items[i]);
    free(entries->owned.items);
    free(entries->items);
    *entries = (stw_entries){0};
}

stw_status *stw_entries_add(stw_entries *entries, stw_state_entry entry) {
    STW_TRY(STW_RESERVE(entries, 1));
    entries->items[entries->count++] = entry;
    return NULL;
}

stw_status *stw_entries_allocate(stw_entries *entries, size_t size, void **out) {
    STW_TRY(STW_RESERVE(&entries->owned, 1));
    *out = malloc(size);
    if (!*out) return stw_out_of_memory();
    entries->owned.items[entries->owned.count++] = *out;
    return NULL;
}

stw_status *stw_entries_index(const stw_entries *entries, stw_map *out) {
    for (size_t i = 0; i < entries->count; i++)
        STW_TRY(stw_map_put_text(out, entries->items[i].info.name, &entries->items[i]));
    return NULL;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const stw_state_entry *)a)->info.name, ((const stw_state_entry *)b)->info.name);
}

void stw_entries_sort(stw_entries *entries) {
    if (entries->count > 1)
        qsort(entries->items, entries->count, sizeof *entries->items, compare_names);
}

size_t stw_entries_size(const stw_entries *entries) {
    size_t size = 0;
    for (size_t i = 0; i < entries->count; i++) size += entries->items[i].size;
    return size;
}

static stw_status *check_box(const stw_state_entry *entry) {
    const stw_tensor_info whole = stw_state_entry_whole(entry);
    if (whole.rank > 0 && (!entry->whole_dims || !entry->offsets))
        return stw_status_format(STW_INVALID_ARGUMENT, "a shard needs its whole shape and offsets");
    STW_TRY(stw_shape_count(whole.dtype, whole.rank, whole.dims, &(size_t){0}));
    for (int axis = 0; axis < whole.rank; axis++)
        if (entry->offsets[axis] < 0 ||
            entry->offsets[axis] > whole.dims[axis] - entry->info.dims[axis])
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "along axis %d, the shard is not inside the whole", axis);
    return NULL;
}

stw_status *stw_state_entry_measure(stw_state_entry *entry) {
    const stw_tensor_info *info = &entry->info;
    if (info->dtype == STW_STRING)
        return stw_status_format(STW_INVALID_ARGUMENT, "track text with stw_loop_track_bytes()");
    STW_TRY(stw_shape_count(info->dtype, info->rank, info->dims, &entry->size));
    entry->size *= stw_dtype_size(info->dtype);
    if (entry->sharing == STW_SHARD) STW_TRY(check_box(entry));
    if (entry->data || (entry->copy_out && entry->copy_in) || entry->size == 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "its data, or one of its callbacks, is NULL");
}

stw_status *stw_state_entry_set_device(stw_state_entry *entry, stw_copiers *copiers,
                                       const stw_device *device) {
    if (!stw_state_entry_is_on_host(entry))
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' has a device already",
                                 entry->info.name);
    STW_TRY(stw_copiers_find(copiers, device, &entry->on_device.copier));
    entry->on_device.buffer = entry->data;
    entry->data = NULL;
    return NULL;
}

/* ---- Its bytes ---- */

stw_status *stw_state_entry_scan(const stw_state_entry *entry, stw_chunk_visitor *visit,
                                 void *user) {
    if (entry->on_device.copier) return stw_device_read(entry->on_device, entry->size, visit, user);
    if (!entry->copy_out) return visit(user, 0, entry->data, entry->size);
    stw_tensor *copy;
    STW_TRY(stw_state_entry_read(entry, &copy));
    stw_status *status = visit(user, 0, stw_tensor_data(copy), entry->size);
    stw_tensor_destroy(copy);
    return status;
}

static stw_status *extend_checksum(void *crc, uint64_t at, const char *data, size_t size) {
    (void)at;
    *(uint32_t *)crc = stw_crc32c(*(uint32_t *)crc, data, size);
    return NULL;
}

stw_status *stw_state_entry_checksum(const stw_state_entry *entry, uint32_t *out) {
    *out = 0;
    return stw_state_entry_scan(entry, extend_checksum, out);
}

stw_status *stw_state_entry_copy_out(const stw_state_entry *entry, void *host) {
    if (stw_state_entry_is_on_host(entry)) return stw_copy_chunk(host, 0, entry->data, entry->size);
    return stw_status_annotate(
        entry->copy_out ? entry->copy_out(entry->user, host, entry->size)
                        : stw_device_read(entry->on_device, entry->size, stw_copy_chunk, host),
        "copying '%s' out", entry->info.name);
}

static stw_status *scan_bytes(void *bytes, stw_chunk_visitor *visit, void *visitor) {
    return visit(visitor, 0, ((stw_bytes *)bytes)->data, ((stw_bytes *)bytes)->size);
}

stw_status *stw_state_entry_copy_in(const stw_state_entry *entry, const void *host) {
    if (stw_state_entry_is_on_host(entry)) return stw_copy_chunk(entry->data, 0, host, entry->size);
    return stw_status_annotate(entry->copy_in ? entry->copy_in(entry->user, host, entry->size)
                                              : stw_device_write(entry->on_device, scan_bytes,
                                                                 &(stw_bytes){host, entry->size}),
                               "copying '%s' in", entry->info.name);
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
