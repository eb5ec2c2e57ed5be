/* Turns an index file into entries, and looks them up. */
#include "format/bundle_index.h"

#include <stdlib.h>
#include <string.h>

#include "base/proto.h"

typedef struct {
    stw_bundle *bundle;
    const stw_file *file;
} loader;

/* ---- Looking up ---- */

static int compare_to_entry(const void *key, const void *entry) {
    return stw_key_compare(*(const stw_bytes *)key, (*(stw_entry *const *)entry)->key);
}

static stw_entry *find_key(const stw_bundle *bundle, stw_bytes key) {
    if (bundle->entries.count == 0) return NULL;
    stw_entry **found = bsearch(&key, bundle->entries.items, bundle->entries.count,
                                sizeof(stw_entry *), compare_to_entry);
    return found ? *found : NULL;
}

static const stw_entry *find_name(const stw_bundle *bundle, const char *name) {
    return name ? find_key(bundle, (stw_bytes){name, strlen(name)}) : NULL;
}

const stw_tensor_info *stw_bundle_entry(const stw_bundle *bundle, size_t index) {
    if (index >= bundle->entries.count - bundle->slice_count) return NULL;
    return &bundle->entries.items[bundle->slice_count + index]->info;
}

const stw_tensor_info *stw_bundle_find(const stw_bundle *bundle, const char *name) {
    const stw_entry *entry = find_name(bundle, name);
    return entry ? &entry->info : NULL;
}

stw_status *stw_bundle_require(const stw_bundle *bundle, const char *name, const stw_entry **out) {
    *out = find_name(bundle, name);
    if (*out) return NULL;
    return stw_status_format(STW_NOT_FOUND, "'%s' has no tensor '%s'", bundle->index_path,
                             name ? name : "");
}

stw_bytes stw_bundle_note(const stw_bundle *bundle) {
    ProtobufCBinaryData note = bundle->header->note;
    return note.len > 0 ? (stw_bytes){(const char *)note.data, note.len} : (stw_bytes){"", 0};
}

/* ---- Renaming ---- */

void stw_entry_free(stw_entry *entry) {
    stw_proto_free(entry->proto);
    free((void *)entry->slices);
    free(entry);
}

static int compare_entries(const void *a, const void *b) {
    return compare_to_entry(&(*(stw_entry *const *)a)->key, b);
}

void stw_bundle_sort_entries(stw_bundle *bundle) {
    size_t count = bundle->entries.count;
    if (count > 1)
        qsort((void *)bundle->entries.items, count, sizeof(stw_entry *), compare_entries);
}

/* The slices of a hidden variable stay in the list, but can no longer be reached. */
void stw_bundle_rename(stw_bundle *bundle, const char *(*rename)(void *user, const char *name),
                       void *user) {
    stw_entry **entries = bundle->entries.items;
    size_t kept = bundle->slice_count;
    for (size_t i = kept; i < bundle->entries.count; i++) {
        stw_entry *entry = entries[i];
        const char *name = rename(user, entry->info.name);
        if (!name) {
            stw_entry_free(entry);
            continue;
        }
        entry->info.name = name;
        entry->key = (stw_bytes){name, strlen(name)};
        entries[kept++] = entry;
    }
    bundle->entries.count = kept;
    stw_bundle_sort_entries(bundle);
}

/* ---- Decoding rows ---- */

/* protobuf-c accepts the field number 0 in a padded varint, and then packs bytes it cannot unpack.
 * NOLINTNEXTLINE(misc-no-recursion): no deeper than the messages of bundle.proto nest */
static bool has_field_zero(const ProtobufCMessage *message) {
    if (!message) return false;
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        if (message->unknown_fields[i].tag == 0) return true;
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        const char *base = (const char *)message;
        ProtobufCMessage *const *children = (ProtobufCMessage *const *)(base + field->offset);
        size_t count = 1;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            children = *(ProtobufCMessage *const *const *)(base + field->offset);
            count = *(const size_t *)(base + field->quantifier_offset);
        }
        for (size_t child = 0; child < count; child++)
            if (has_field_zero(children[child])) return true;
    }
    return false;
}

static stw_status *unpack(const loader *from, const ProtobufCMessageDescriptor *type,
                          stw_bytes value, ProtobufCMessage **out) {
    STW_TRY(stw_proto_unpack(type, value, out));
    if (*out && !has_field_zero(*out)) return NULL;
    stw_proto_free(*out);
    return stw_status_format(STW_DATA_LOSS, "'%s' is damaged: a row cannot be decoded",
                             stw_file_path(from->file));
}

static stw_status *load_header(const loader *from, stw_bytes value) {
    ProtobufCMessage *message;
    STW_TRY(unpack(from, &stw__bundle_header__descriptor, value, &message));
    const Stw__BundleHeader *header = from->bundle->header = (Stw__BundleHeader *)message;
    if (header->endianness != 0)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "'%s' was written on a big-endian machine; restore it and save it "
                                 "again with TensorFlow on a little-endian one",
                                 stw_file_path(from->file));
    if (header->version && header->version->min_consumer > STW_BUNDLE_VERSION)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "'%s' needs a reader of bundle version %d, and this one is of "
                                 "version %d; use a newer Steward",
                                 stw_file_path(from->file), header->version->min_consumer,
                                 STW_BUNDLE_VERSION);
    return NULL;
}

/* The entry takes ownership of `proto`. Returns NULL if there is no memory. */
static stw_entry *create_entry(stw_bytes key, Stw__BundleEntry *proto) {
    size_t rank = proto->shape ? proto->shape->n_dim : 0;
    stw_entry *entry = calloc(1, sizeof *entry + rank * sizeof(int64_t) + key.size + 1);
    if (!entry) return NULL;
    for (size_t i = 0; i < rank; i++) entry->dims[i] = proto->shape->dim[i]->size;
    const char *name = memcpy(entry->dims + rank, key.data, key.size);
    entry->info = (stw_tensor_info){name, (stw_dtype)proto->dtype, (int)rank, entry->dims};
    entry->key = (stw_bytes){name, key.size};
    entry->proto = proto;
    return entry;
}

static bool count_elements(stw_entry *entry) {
    if (entry->info.rank > STW_MAX_RANK) return false;
    if (entry->proto->shape && entry->proto->shape->unknown_rank) return false;
    int64_t count = 1;
    for (int i = 0; i < entry->info.rank; i++)
        if (entry->dims[i] < 0 || __builtin_mul_overflow(count, entry->dims[i], &count))
            return false;
    entry->count = (uint64_t)count;
    return true;
}

/* Checks the shape against the entry's size, which is later checked against the shard's. So no
 * shape can ask for memory out of proportion to the files. */
static bool size_suits_shape(const stw_entry *entry) {
    uint64_t size = (uint64_t)entry->proto->size;
    size_t element_size = stw_dtype_size(entry->info.dtype);
    if (entry->info.dtype == STW_STRING) return size >= entry->count + sizeof(uint32_t);
    return element_size == 0 || (size % element_size == 0 && size / element_size == entry->count);
}

static bool is_plausible(const stw_bundle *bundle, const stw_entry *entry) {
    const Stw__BundleEntry *proto = entry->proto;
    if (proto->dtype <= 0) return false;
    if (proto->n_slices > 0) return entry->key.data[0] != '\0';
    return proto->shard_id >= 0 && proto->shard_id < bundle->header->num_shards &&
           proto->offset >= 0 && proto->size >= 0 && size_suits_shape(entry);
}

static stw_status *load_entry(const loader *from, stw_bytes key, stw_bytes value) {
    stw_bundle *bundle = from->bundle;
    STW_TRY(STW_RESERVE(&bundle->entries, 1));
    ProtobufCMessage *message;
    STW_TRY(unpack(from, &stw__bundle_entry__descriptor, value, &message));
    stw_entry *entry = create_entry(key, (Stw__BundleEntry *)message);
    if (!entry) {
        stw_proto_free(message);
        return stw_out_of_memory();
    }
    bundle->entries.items[bundle->entries.count++] = entry;

    if (!count_elements(entry) || !is_plausible(bundle, entry))
        return stw_damaged(from->file, "the entry '%s' has an impossible type, shape or size",
                           entry->info.name);
    if (key.data[0] == '\0')
        bundle->slice_count++;
    else if (strlen(entry->info.name) != key.size)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "'%s' has a tensor with a NUL in its name, after '%s'; save it "
                                 "under another name",
                                 bundle->index_path, entry->info.name);
    return NULL;
}

static stw_status *load_row(void *user, stw_bytes key, stw_bytes value) {
    const loader *from = user;
    if (key.size == 0) return load_header(from, value);
    if (!from->bundle->header) return stw_damaged(from->file, "it has no header");
    return load_entry(from, key, value);
}

/* ---- Joining slices to their variables ---- */

static stw_status *link_slices(const loader *from, stw_entry *variable, stw_buffer *key) {
    variable->slices = calloc(variable->proto->n_slices, sizeof(stw_entry *));
    if (!variable->slices) return stw_out_of_memory();
    for (size_t i = 0; i < variable->proto->n_slices; i++) {
        const Stw__BundleSlice *place = variable->proto->slices[i];
        STW_TRY(stw_slice_key(variable->info.name, place, key));
        stw_entry *slice = find_key(from->bundle, stw_buffer_bytes(key));
        if (!slice || slice->place || !stw_slice_fits(variable, place, slice))
            return stw_damaged(from->file, "slice %zu of '%s' is missing or does not fit", i,
                               variable->info.name);
        slice->place = place;
        slice->info.name = variable->info.name;
        variable->slices[i] = slice;
    }
    return NULL;
}

stw_status *stw_bundle_load_index(stw_bundle *bundle, const stw_file *index) {
    loader from = {bundle, index};
    STW_TRY(stw_table_read(index, load_row, &from));
    if (!bundle->header) return stw_damaged(index, "it has no header");

    stw_buffer key = {0};
    stw_status *status = NULL;
    for (size_t i = bundle->slice_count; !status && i < bundle->entries.count; i++) {
        stw_entry *entry = bundle->entries.items[i];
        if (entry->proto->n_slices > 0) status = link_slices(&from, entry, &key);
    }
    stw_buffer_free(&key);
    return status;
}
