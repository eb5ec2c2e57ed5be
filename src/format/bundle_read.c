/* Decodes entries into tensors. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "format/bundle_index.h"
#include "format/varint.h"

/* ---- Numbers ---- */

typedef struct {
    const stw_entry *variable;
    const stw_entry *slice;
    stw_chunk_visitor *visit;
    void *user;
} scatter;

static stw_status *scatter_chunk(void *user, uint64_t at, const char *data, size_t size) {
    const scatter *to = user;
    size_t width = stw_dtype_size(to->variable->info.dtype);
    for (size_t done = 0; done < size;) {
        uint64_t run;
        uint64_t position = stw_slice_locate(to->variable, to->slice, (at + done) / width, &run);
        size_t count = run * width < size - done ? run * width : size - done;
        STW_TRY(to->visit(to->user, position * width, data + done, count));
        done += count;
    }
    return NULL;
}

static stw_status *scan_numbers(const stw_entry *entry, stw_chunk_visitor *visit, void *user) {
    if (!entry->slices) return stw_entry_scan(entry, visit, user);
    for (size_t i = 0; i < entry->proto->n_slices; i++) {
        scatter to = {entry, entry->slices[i], visit, user};
        STW_TRY(stw_entry_scan(to.slice, scatter_chunk, &to));
    }
    return NULL;
}

stw_status *stw_copy_chunk(void *whole, uint64_t at, const char *data, size_t size) {
    if (size > 0) memcpy((char *)whole + at, data, size);
    return NULL;
}

static stw_status *read_numbers(const stw_entry *entry, void *data) {
    return entry->slices ? scan_numbers(entry, stw_copy_chunk, data) : stw_entry_load(entry, data);
}

/* ---- Strings ---- */

/* `stored` has been verified, its lengths included. */
static stw_status *decode_strings(const stw_entry *whole, const stw_entry *part, stw_bytes stored,
                                  stw_tensor *tensor) {
    uint64_t length;
    stw_bytes lengths = stored;
    for (uint64_t i = 0; i < part->count; i++) stw_varint_take(&stored, &length);
    const char *string = stored.data + sizeof(uint32_t);
    for (uint64_t i = 0; i < part->count; i++, string += length) {
        uint64_t run;
        uint64_t position = stw_slice_locate(whole, part, i, &run);
        stw_varint_take(&lengths, &length);
        STW_TRY(stw_tensor_set_string(tensor, position, string, length));
    }
    return NULL;
}

static stw_status *read_strings(const stw_entry *entry, stw_tensor *tensor) {
    for (size_t i = 0; i < stw_entry_part_count(entry); i++) {
        const stw_entry *part = stw_entry_part(entry, i);
        size_t size = (size_t)part->proto->size;
        char *stored = malloc(size);
        if (!stored) return stw_out_of_memory();
        stw_status *status = stw_entry_load(part, stored);
        if (!status) status = decode_strings(entry, part, (stw_bytes){stored, size}, tensor);
        free(stored);
        STW_TRY(status);
    }
    return NULL;
}

/* ---- Tensors ---- */

stw_status *stw_bundle_require_readable(const stw_bundle *bundle, const char *name,
                                        const stw_entry **out) {
    STW_TRY(stw_bundle_require(bundle, name, out));
    const stw_entry *entry = *out;
    STW_TRY(stw_status_clone(entry->damage));
    if (entry->safetensors_type && entry->info.dtype == STW_NO_DTYPE)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "'%s' in '%s' has the type %s, which Steward lacks", name,
                                 bundle->index_path, entry->safetensors_type);
    if (stw_dtype_size(entry->info.dtype) == 0)
        return stw_status_format(
            STW_UNIMPLEMENTED, "'%s' in '%s' has type %d (%s), which only TensorFlow can decode",
            name, bundle->index_path, (int)entry->info.dtype, stw_dtype_name(entry->info.dtype));
    if (entry->slices && !stw_slices_cover(entry))
        return stw_status_format(STW_DATA_LOSS,
                                 "the slices of '%s' in '%s' leave a gap or overlap; save all of "
                                 "its partitions, each once",
                                 name, bundle->index_path);
    return NULL;
}

stw_status *stw_bundle_read(const stw_bundle *bundle, const char *name, stw_tensor **out) {
    *out = NULL;
    const stw_entry *entry;
    STW_TRY(stw_bundle_require_readable(bundle, name, &entry));
    stw_tensor *tensor;
    STW_TRY(stw_tensor_create(entry->info.dtype, entry->info.rank, entry->dims, &tensor));
    stw_status *status = entry->info.dtype == STW_STRING
                             ? read_strings(entry, tensor)
                             : read_numbers(entry, stw_tensor_mutable_data(tensor));
    if (status)
        stw_tensor_destroy(tensor);
    else
        *out = tensor;
    return status;
}

stw_status *stw_bundle_scan(const stw_bundle *bundle, const char *name, stw_chunk_visitor *visit,
                            void *user) {
    const stw_entry *entry;
    STW_TRY(stw_bundle_require_readable(bundle, name, &entry));
    return scan_numbers(entry, visit, user);
}

stw_status *stw_bundle_read_into(const stw_bundle *bundle, const char *name, void *data,
                                 size_t size) {
    const stw_entry *entry;
    STW_TRY(stw_bundle_require_readable(bundle, name, &entry));
    if (entry->info.dtype == STW_STRING)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%s' in '%s' holds strings; read it with stw_bundle_read()", name,
                                 bundle->index_path);
    uint64_t needed = entry->count * stw_dtype_size(entry->info.dtype);
    if (size == needed) return read_numbers(entry, data);
    stw_description shape;
    return stw_status_format(
        STW_INVALID_ARGUMENT, "'%s' in '%s' is %s, which takes %" PRIu64 " bytes, not %zu", name,
        bundle->index_path, stw_tensor_info_describe(&entry->info, shape, sizeof shape), needed,
        size);
}
