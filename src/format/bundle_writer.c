/* Writes bundles: the bytes as they come, and at the end the index, in order of key. */
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/map.h"
#include "base/path.h"
#include "base/proto.h"
#include "base/tensor.h"
#include "format/bundle_index.h"
#include "format/crc32c.h"
#include "format/data_writer.h"
#include "format/varint.h"

/* A packed BundleEntry. */
typedef struct {
    size_t size;
    char bytes[];
} row;

struct stw_bundle_writer {
    stw_path index_path;
    stw_path data_path;
    stw_path frozen_path; /* empty if there is one shard */
    stw_data_writer data;
    stw_status *failure; /* the first */
    stw_map rows;
};

enum { FROZEN_SHARD = 1 };

static bool has_frozen(const stw_bundle_writer *writer) {
    return writer->frozen_path.text[0] != '\0';
}

/* ---- The data file ---- */

typedef struct {
    stw_data_writer *data;
    const stw_bulk *bulk;
    uint32_t crc;
    bool *has_nan; /* or NULL */
} number_sink;

/* Works a chunk at a time, so that the data is still in the CPU's cache for the checksum. */
static stw_status *put_numbers(void *user, uint64_t start, const char *data, size_t size) {
    (void)start;
    number_sink *sink = user;
    for (size_t at = 0; at < size; at += STW_CHUNK_SIZE) {
        size_t count = size - at < STW_CHUNK_SIZE ? size - at : STW_CHUNK_SIZE;
        if (sink->has_nan)
            *sink->has_nan |= stw_dtype_any_nan(sink->bulk->info.dtype, data + at, count);
        STW_TRY((sink->bulk->is_lent ? stw_data_writer_lend : stw_data_writer_put)(
            sink->data, data + at, count, &sink->crc));
    }
    return NULL;
}

/* bundle_scan.c has the layout. */
static stw_status *put_strings(stw_bundle_writer *writer, const stw_bytes *strings, size_t count,
                               uint32_t *crc) {
    for (size_t i = 0; i < count; i++) {
        uint8_t length[STW_VARINT_LIMIT];
        STW_TRY(stw_data_writer_put(&writer->data, length, stw_varint_put(length, strings[i].size),
                                    NULL));
        *crc = stw_checksum_string_length(*crc, strings[i].size);
    }
    uint32_t lengths_checksum = stw_crc32c_mask(*crc);
    STW_TRY(stw_data_writer_put(&writer->data, &lengths_checksum, sizeof lengths_checksum, crc));
    for (size_t i = 0; i < count; i++)
        STW_TRY(stw_data_writer_put(&writer->data, strings[i].data, strings[i].size, crc));
    return NULL;
}

/* ---- Rows ---- */

static stw_status *add_row(stw_bundle_writer *writer, stw_bytes key,
                           const Stw__BundleEntry *proto) {
    row *added = malloc(sizeof *added + stw__bundle_entry__get_packed_size(proto));
    if (!added) return stw_out_of_memory();
    added->size = stw__bundle_entry__pack(proto, (uint8_t *)added->bytes);
    stw_status *status = stw_map_put(&writer->rows, key.data, key.size, added);
    if (status) free(added);
    return status;
}

/* Adds the row for the bytes that were put since `offset`. */
static stw_status *add_stored_row(stw_bundle_writer *writer, stw_bytes key, Stw__BundleEntry proto,
                                  uint64_t offset) {
    proto.offset = (int64_t)offset;
    proto.size = (int64_t)(writer->data.size - offset);
    proto.has_offset = proto.offset != 0;
    proto.has_size = proto.size != 0;
    proto.has_shard_id = has_frozen(writer);
    proto.shard_id = FROZEN_SHARD;
    return add_row(writer, key, &proto);
}

static stw_status *check_name(const stw_bundle_writer *writer, const char *name) {
    if (!name || !*name)
        return stw_status_format(STW_INVALID_ARGUMENT, "a tensor in '%s' needs a name",
                                 writer->index_path.text);
    if (!stw_map_get_text(&writer->rows, name)) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' already has a tensor '%s'; give each its own name",
                             writer->index_path.text, name);
}

/* ---- Entries ---- */

/* A shape as a message, with the memory that it points to. */
typedef struct {
    Stw__TensorShape message;
    Stw__TensorShape__Dim dims[STW_MAX_RANK];
    Stw__TensorShape__Dim *pointers[STW_MAX_RANK];
} shape;

static Stw__BundleEntry describe(const stw_tensor_info *info, const int64_t *dims, shape *out) {
    stw__tensor_shape__init(&out->message);
    out->message.n_dim = (size_t)info->rank;
    out->message.dim = out->pointers;
    for (size_t i = 0; i < out->message.n_dim; i++) {
        stw__tensor_shape__dim__init(out->pointers[i] = &out->dims[i]);
        out->dims[i].size = dims[i];
        out->dims[i].has_size = dims[i] != 0;
    }
    Stw__BundleEntry proto = STW__BUNDLE_ENTRY__INIT;
    proto.has_dtype = true;
    proto.dtype = (int32_t)info->dtype;
    proto.shape = &out->message;
    return proto;
}

/* Adds the row for the bytes that were put since `offset`, and have the checksum `crc`. */
static stw_status *add_new_row(stw_bundle_writer *writer, stw_bytes key,
                               const stw_tensor_info *info, uint64_t offset, uint32_t crc) {
    shape storage;
    Stw__BundleEntry proto = describe(info, info->dims, &storage);
    proto.has_crc32c = true;
    proto.crc32c = stw_crc32c_mask(crc);
    return add_stored_row(writer, key, proto, offset);
}

static stw_status *store_numbers(stw_bundle_writer *writer, stw_bytes key, const stw_bulk *bulk,
                                 bool *out_has_nan) {
    uint64_t offset = writer->data.size;
    number_sink sink = {&writer->data, bulk, .has_nan = out_has_nan};
    STW_TRY(bulk->scan(bulk->user, put_numbers, &sink));
    return add_new_row(writer, key, &bulk->info, offset, sink.crc);
}

static stw_status *scan_tensor(void *tensor, stw_chunk_visitor *visit, void *visitor) {
    return visit(visitor, 0, stw_tensor_data(tensor), stw_tensor_byte_size(tensor));
}

static stw_status *add_tensor(stw_bundle_writer *writer, const char *name,
                              const stw_tensor *tensor) {
    STW_TRY(check_name(writer, name));
    const stw_bytes key = {name, strlen(name)};
    const stw_bulk bulk = {stw_tensor_get_info(tensor), .scan = scan_tensor, (void *)tensor};
    if (bulk.info.dtype != STW_STRING) return store_numbers(writer, key, &bulk, NULL);
    uint64_t offset = writer->data.size;
    uint32_t crc = 0;
    STW_TRY(put_strings(writer, stw_tensor_data(tensor), stw_tensor_count(tensor), &crc));
    return add_new_row(writer, key, &bulk.info, offset, crc);
}

/* Adds the row of the whole variable, and gives the key of its one slice. */
static stw_status *add_variable(stw_bundle_writer *writer, const stw_bulk *box,
                                stw_buffer *out_key) {
    Stw__BundleExtent extents[STW_MAX_RANK], *pointers[STW_MAX_RANK];
    Stw__BundleSlice place = STW__BUNDLE_SLICE__INIT;
    place.n_extent = (size_t)box->info.rank;
    place.extent = pointers;
    for (size_t i = 0; i < place.n_extent; i++) {
        stw__bundle_extent__init(pointers[i] = &extents[i]);
        extents[i].start = box->starts[i];
        extents[i].length = box->info.dims[i];
        extents[i].has_start = box->starts[i] != 0;
        extents[i].has_length = true;
    }
    shape storage;
    Stw__BundleEntry proto = describe(&box->info, box->whole_dims, &storage);
    proto.n_slices = 1;
    proto.slices = (Stw__BundleSlice *[]){&place};
    const char *name = box->info.name;
    STW_TRY(add_row(writer, (stw_bytes){name, strlen(name)}, &proto));
    return stw_slice_key(name, &place, out_key);
}

static stw_status *add_bulk(stw_bundle_writer *writer, const stw_bulk *bulk, bool *out_has_nan) {
    const stw_tensor_info *info = &bulk->info;
    STW_TRY(check_name(writer, info->name));
    bool is_whole = true;
    for (int axis = 0; bulk->whole_dims && axis < info->rank; axis++)
        is_whole &= info->dims[axis] == bulk->whole_dims[axis];
    if (is_whole)
        return store_numbers(writer, (stw_bytes){info->name, strlen(info->name)}, bulk,
                             out_has_nan);
    stw_buffer key = {0};
    stw_status *status = add_variable(writer, bulk, &key);
    if (!status) status = store_numbers(writer, stw_buffer_bytes(&key), bulk, out_has_nan);
    stw_buffer_free(&key);
    return status;
}

/* An entry of safetensors has no row or checksum to pass through. */
static stw_status *add_from_safetensors(stw_bundle_writer *writer, const stw_bundle *source,
                                        const char *name) {
    stw_tensor *tensor;
    STW_TRY(stw_bundle_read(source, name, &tensor));
    stw_status *status = add_tensor(writer, name, tensor);
    stw_tensor_destroy(tensor);
    return status;
}

static stw_status *copy_entry(stw_bundle_writer *writer, const stw_bundle *source,
                              const char *name) {
    if (source->is_safetensors) return add_from_safetensors(writer, source, name);
    STW_TRY(check_name(writer, name));
    const stw_entry *entry;
    STW_TRY(stw_bundle_require(source, name, &entry));
    for (size_t i = 0; i < stw_entry_part_count(entry); i++) {
        const stw_entry *part = stw_entry_part(entry, i);
        uint64_t offset = writer->data.size;
        STW_TRY(stw_entry_scan(part, stw_data_writer_put_chunk, &writer->data));
        STW_TRY(add_stored_row(writer, part->key, *part->proto, offset));
    }
    return entry->slices ? add_stored_row(writer, entry->key, *entry->proto, writer->data.size)
                         : NULL;
}

stw_status *stw_bundle_writer_add(stw_bundle_writer *writer, const char *name,
                                  const stw_tensor *tensor) {
    if (!writer->failure) writer->failure = add_tensor(writer, name, tensor);
    return stw_status_clone(writer->failure);
}

stw_status *stw_bundle_writer_add_bulk(stw_bundle_writer *writer, const stw_bulk *bulk,
                                       bool *out_has_nan) {
    *out_has_nan = false;
    writer->data.bypasses_cache = true;
    if (!writer->failure) writer->failure = add_bulk(writer, bulk, out_has_nan);
    return stw_status_clone(writer->failure);
}

stw_status *stw_bundle_writer_copy(stw_bundle_writer *writer, const stw_bundle *source,
                                   const char *name) {
    if (!writer->failure) writer->failure = copy_entry(writer, source, name);
    return stw_status_clone(writer->failure);
}

/* ---- The frozen shard ---- */

/* A shard's name includes the number of shards, so the first shard must be renamed. */
static stw_status *end_first_shard(stw_bundle_writer *writer) {
    STW_TRY(stw_status_clone(writer->failure));
    stw_status *status = stw_data_writer_close(&writer->data, NULL);
    writer->data = (stw_data_writer){0};
    if (status) return status;
    const char *index = writer->index_path.text;
    int length = (int)(strlen(index) - strlen(".index"));
    stw_path first;
    STW_TRY(stw_path_format(&first, "%.*s.data-00000-of-00002", length, index));
    STW_TRY(stw_fs_rename(writer->data_path.text, first.text));
    writer->data_path = first;
    return stw_path_format(&writer->frozen_path, "%.*s" STW_FROZEN_SUFFIX, length, index);
}

stw_status *stw_bundle_writer_begin_frozen(stw_bundle_writer *writer) {
    STW_TRY(end_first_shard(writer));
    return stw_data_writer_open(&writer->data, writer->frozen_path.text);
}

stw_status *stw_bundle_writer_share_frozen(stw_bundle_writer *writer, const stw_bundle *source) {
    STW_TRY(end_first_shard(writer));
    for (size_t i = 0; i < source->entries.count; i++) {
        const stw_entry *entry = source->entries.items[i];
        Stw__BundleEntry proto = *entry->proto;
        proto.shard_id = FROZEN_SHARD; /* in a group's bundle it has a higher number */
        if (entry->is_frozen) STW_TRY(add_row(writer, entry->key, &proto));
    }
    stw_file *held = source->shards.items[source->shards.count - 1];
    return stw_fs_duplicate(held ? stw_file_path(held)
                                 : source->shard_paths.items[source->shards.count - 1],
                            writer->frozen_path.text);
}

/* ---- The index ---- */

static stw_status *write_message(stw_table_writer *table, stw_bytes key,
                                 const ProtobufCMessage *message) {
    stw_buffer value = {0};
    stw_status *status = stw_proto_pack(message, &value);
    if (!status) status = stw_table_writer_add(table, key, stw_buffer_bytes(&value));
    stw_buffer_free(&value);
    return status;
}

static stw_status *write_row(void *table, stw_bytes key, void *value) {
    const row *next = value;
    return stw_table_writer_add(table, key, (stw_bytes){next->bytes, next->size});
}

stw_status *stw_bundle_write_header(stw_table_writer *table, int shards, bool is_split) {
    Stw__BundleVersion version = STW__BUNDLE_VERSION__INIT;
    Stw__BundleHeader header = STW__BUNDLE_HEADER__INIT;
    version.has_producer = header.has_num_shards = true;
    version.producer = STW_BUNDLE_VERSION;
    header.has_is_split = header.is_split = is_split;
    header.num_shards = shards;
    header.version = &version;
    return write_message(table, (stw_bytes){"", 0}, &header.base);
}

static stw_status *write_index(const stw_bundle_writer *writer) {
    stw_table_writer *table;
    STW_TRY(stw_table_writer_create(writer->index_path.text, &table));
    stw_status *status =
        stw_bundle_write_header(table, has_frozen(writer) ? 2 : 1, has_frozen(writer));
    if (!status) status = stw_map_each(&writer->rows, write_row, table);
    return stw_table_writer_finish(table, status);
}

stw_status *stw_bundle_write_index(const stw_bundle *bundle, stw_bytes note, const char *path) {
    if (note.size > STW_BUNDLE_NOTE_LIMIT)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "the note for '%s' has %zu bytes, and the limit is %zu", path,
                                 note.size, STW_BUNDLE_NOTE_LIMIT);
    Stw__BundleHeader header = *bundle->header;
    header.has_note = note.size > 0;
    header.note = stw_proto_bytes(note.data, note.size);

    stw_table_writer *table;
    STW_TRY(stw_table_writer_create(path, &table));
    stw_status *status = write_message(table, (stw_bytes){"", 0}, &header.base);
    for (size_t i = 0; !status && i < bundle->entries.count; i++) {
        const stw_entry *entry = bundle->entries.items[i];
        status = write_message(table, entry->key, &entry->proto->base);
    }
    return stw_table_writer_finish(table, status);
}

/* ---- Start and finish ---- */

static stw_status *create_files(stw_bundle_writer *writer, const char *prefix) {
    STW_TRY(stw_path_check_local(prefix));
    STW_TRY(stw_path_format(&writer->index_path, "%s.index", prefix));
    STW_TRY(stw_path_format(&writer->data_path, "%s.data-00000-of-00001", prefix));
    bool exists;
    STW_TRY(stw_fs_exists(writer->index_path.text, &exists));
    if (exists)
        return stw_status_format(STW_ALREADY_EXISTS,
                                 "'%s' already exists; remove it or choose another prefix",
                                 writer->index_path.text);
    return stw_data_writer_open(&writer->data, writer->data_path.text);
}

stw_status *stw_bundle_writer_create(const char *prefix, stw_bundle_writer **out) {
    *out = NULL;
    stw_bundle_writer *writer = calloc(1, sizeof *writer);
    if (!writer) return stw_out_of_memory();
    stw_status *status = create_files(writer, prefix);
    if (status)
        free(writer);
    else
        *out = writer;
    return status;
}

stw_status *stw_bundle_writer_finish(stw_bundle_writer *writer, stw_status *outcome) {
    if (!writer) return outcome;
    stw_status *status = stw_status_first(outcome, writer->failure);
    if (writer->data.file) status = stw_data_writer_close(&writer->data, status);
    if (!status) status = write_index(writer);
    if (status) status = stw_status_first(status, stw_fs_remove(writer->data_path.text));
    if (status && has_frozen(writer))
        status = stw_status_first(status, stw_fs_remove(writer->frozen_path.text));
    stw_map_free_with_values(&writer->rows);
    free(writer);
    return status;
}
