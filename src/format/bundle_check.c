/* Verifies, compares and fingerprints bundles, using no more memory than a chunk or two. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/dtype.h"
#include "base/path.h"
#include "base/tensor.h"
#include "format/bundle_index.h"
#include "format/checkpoint_name.h"
#include "format/crc32c.h"

static stw_status *scan_parts(const stw_entry *entry, stw_chunk_visitor *visit, void *user) {
    for (size_t i = 0; i < stw_entry_part_count(entry); i++)
        STW_TRY(stw_entry_scan(stw_entry_part(entry, i), visit, user));
    return NULL;
}

stw_status *stw_bundle_verify(const stw_bundle *bundle, const char *name) {
    if (name) {
        const stw_entry *entry;
        STW_TRY(stw_bundle_require(bundle, name, &entry));
        return scan_parts(entry, NULL, NULL);
    }
    for (size_t i = bundle->slice_count; i < bundle->entries.count; i++)
        STW_TRY(scan_parts(bundle->entries.items[i], NULL, NULL));
    return NULL;
}

static stw_status *scan_copy(const stw_bundle *bundle, const char *shard, const stw_file *copy) {
    for (size_t i = 0; i < bundle->entries.count; i++) {
        stw_entry entry = *bundle->entries.items[i];
        entry.shard = copy;
        if (entry.shard_path && strcmp(entry.shard_path, shard) == 0)
            STW_TRY(stw_entry_scan(&entry, NULL, NULL));
    }
    return NULL;
}

stw_status *stw_bundle_verify_copy(const char *shard, const char *copy) {
    stw_path prefix;
    stw_bundle *bundle;
    stw_file *file = NULL;
    STW_TRY(stw_path_format(&prefix, "%.*s", (int)stw_checkpoint_name_length(shard), shard));
    STW_TRY(stw_bundle_open_leniently(prefix.text, &bundle));
    stw_status *status = stw_file_open(copy, O_RDONLY, &file);
    if (!status) status = scan_copy(bundle, shard, file);
    stw_bundle_close(bundle);
    return stw_file_close(file, status);
}

/* ---- Frozen entries ---- */

const stw_status *stw_bundle_frozen_damage(const stw_bundle *bundle) {
    return bundle->frozen_damage;
}

size_t stw_bundle_shard_count(const stw_bundle *bundle) {
    return bundle->shards.count;
}

size_t stw_bundle_frozen_count(const stw_bundle *bundle) {
    return bundle->frozen_count;
}

bool stw_bundle_is_frozen(const stw_tensor_info *stored) {
    return stored && ((const stw_entry *)stored)->is_frozen;
}

bool stw_bundle_has_frozen(const stw_bundle *bundle, const stw_tensor_info *info,
                           uint32_t checksum) {
    const stw_entry *entry = (const stw_entry *)stw_bundle_find(bundle, info->name);
    return entry && entry->is_frozen && entry->info.dtype == info->dtype &&
           stw_shape_fits(info, &entry->info) && entry->proto->crc32c == stw_crc32c_mask(checksum);
}

/* ---- NaN ---- */

typedef struct {
    stw_dtype dtype;
    bool found;
} nan_search;

static stw_status *search_chunk(void *user, uint64_t at, const char *data, size_t size) {
    (void)at;
    nan_search *search = user;
    search->found = search->found || stw_dtype_any_nan(search->dtype, data, size);
    return NULL;
}

stw_status *stw_bundle_has_nan(const stw_bundle *bundle, const char *name, bool *out) {
    *out = false;
    const stw_entry *entry;
    STW_TRY(stw_bundle_require(bundle, name, &entry));
    nan_search search = {entry->info.dtype, false};
    if (stw_dtype_is_floating(search.dtype)) STW_TRY(scan_parts(entry, search_chunk, &search));
    *out = search.found;
    return NULL;
}

/* ---- Equality ---- */

typedef struct {
    const stw_entry *other;
    char *chunk;
    bool equal;
} comparison;

/* All types that Steward lacks are STW_NO_DTYPE, so safetensors' names tell them apart. */
static bool have_same_type(const stw_entry *a, const stw_entry *b) {
    if (!a->safetensors_type || !b->safetensors_type) return a->info.dtype == b->info.dtype;
    return strcmp(a->safetensors_type, b->safetensors_type) == 0;
}

static bool have_same_metadata(const stw_entry *a, const stw_entry *b) {
    return stw_key_compare(a->key, b->key) == 0 && have_same_type(a, b) &&
           a->info.rank == b->info.rank &&
           memcmp(a->dims, b->dims, (size_t)a->info.rank * sizeof *a->dims) == 0 &&
           a->proto->n_slices == b->proto->n_slices && a->proto->size == b->proto->size &&
           a->proto->crc32c == b->proto->crc32c;
}

static stw_status *compare_chunk(void *user, uint64_t at, const char *data, size_t size) {
    comparison *with = user;
    STW_TRY(stw_entry_read(with->other, at, with->chunk, size));
    with->equal = with->equal && memcmp(data, with->chunk, size) == 0;
    return NULL;
}

static stw_status *compare_bytes(const stw_bundle *a, const stw_bundle *b, comparison *with) {
    for (size_t i = 0; i < a->entries.count; i++) {
        if (a->entries.items[i]->slices) continue;
        with->other = b->entries.items[i];
        STW_TRY(stw_entry_scan(a->entries.items[i], compare_chunk, with));
        /* Different bytes with the same checksum most likely mean damage. */
        if (!with->equal) return stw_entry_scan(with->other, NULL, NULL);
    }
    return NULL;
}

stw_status *stw_bundle_equal(const stw_bundle *a, const stw_bundle *b, bool *out) {
    *out = false;
    STW_TRY(stw_status_clone(b->frozen_damage));
    if (a->entries.count != b->entries.count) return NULL;
    for (size_t i = 0; i < a->entries.count; i++)
        if (!have_same_metadata(a->entries.items[i], b->entries.items[i])) return NULL;

    comparison with = {.chunk = malloc(STW_CHUNK_SIZE), .equal = true};
    if (!with.chunk) return stw_out_of_memory();
    stw_status *status = compare_bytes(a, b, &with);
    free(with.chunk);
    *out = !status && with.equal;
    return status;
}

stw_status *stw_bundle_entry_equal(const stw_bundle *a, const stw_bundle *b, const char *name,
                                   bool *out) {
    *out = false;
    const stw_entry *entry, *other;
    STW_TRY(stw_bundle_require(a, name, &entry));
    STW_TRY(stw_bundle_require(b, name, &other));
    if (entry->slices || other->slices)
        return stw_status_format(STW_UNIMPLEMENTED, "cannot compare the slices of '%s'", name);
    STW_TRY(stw_entry_scan(other, NULL, NULL));
    if (!have_same_metadata(entry, other)) return stw_entry_scan(entry, NULL, NULL);

    comparison with = {other, malloc(STW_CHUNK_SIZE), .equal = true};
    if (!with.chunk) return stw_out_of_memory();
    stw_status *status = stw_entry_scan(entry, compare_chunk, &with);
    free(with.chunk);
    *out = !status && with.equal;
    return status;
}

stw_status *stw_bundle_entry_checksum(const stw_bundle *bundle, const char *name, uint32_t *out) {
    const stw_entry *entry;
    STW_TRY(stw_bundle_require(bundle, name, &entry));
    *out = stw_crc32c(entry->info.dtype, entry->dims, (size_t)entry->info.rank * sizeof(int64_t));
    for (size_t i = 0; i < stw_entry_part_count(entry); i++)
        *out = stw_crc32c(*out, &stw_entry_part(entry, i)->proto->crc32c, sizeof(uint32_t));
    return NULL;
}

stw_status *stw_bundle_fingerprint(const stw_bundle *bundle, uint32_t *out) {
    *out = 0;
    for (size_t i = 0; i < bundle->entries.count; i++) {
        const stw_entry *entry = bundle->entries.items[i];
        char start[4096];
        size_t size = entry->safetensors_type ? MIN(sizeof start, (size_t)entry->proto->size) : 0;
        if (size > 0) STW_TRY(stw_entry_read(entry, 0, start, size));
        *out = stw_crc32c(*out, entry->key.data, entry->key.size);
        *out = size > 0 ? stw_crc32c(*out, start, size)
                        : stw_crc32c(*out, &entry->proto->crc32c, sizeof(uint32_t));
    }
    return NULL;
}
