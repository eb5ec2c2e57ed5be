/* Makes one bundle of several that have a shard each, by renaming their data and joining their
 * indexes. */
#include <stdlib.h>

#include "base/map.h"
#include "base/path.h"
#include "base/proto.h"
#include "format/bundle_index.h"

static void free_row(void *row) {
    stw_buffer_free(row);
    free(row);
}

static stw_status *add_new_row(stw_map *rows, stw_bytes key, const Stw__BundleEntry *proto) {
    stw_buffer *row = calloc(1, sizeof *row);
    if (!row) return stw_out_of_memory();
    stw_status *status = stw_proto_pack(&proto->base, row);
    if (!status) status = stw_map_put(rows, key.data, key.size, row);
    if (status) free_row(row);
    return status;
}

/* Concatenated protobuf messages merge, so appending to a variable's row adds slices to it. */
static stw_status *add_row(stw_map *rows, const stw_entry *entry, int shard) {
    Stw__BundleEntry proto = *entry->proto;
    proto.shard_id = shard;
    proto.has_shard_id = shard > 0 && !entry->slices;
    stw_buffer *row = stw_map_get(rows, entry->key.data, entry->key.size);
    if (!row) return add_new_row(rows, entry->key, &proto);
    if (!entry->slices)
        return stw_status_format(STW_INVALID_ARGUMENT, "two ranks wrote '%s'", entry->info.name);
    Stw__BundleEntry more = STW__BUNDLE_ENTRY__INIT;
    more.n_slices = proto.n_slices;
    more.slices = proto.slices;
    return stw_proto_pack(&more.base, row);
}

static stw_status *take_part(stw_map *rows, const char *part, const char *prefix, int shard,
                             int count) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open_leniently(part, &bundle));
    const char *suffix = bundle->frozen_count ? STW_FROZEN_SUFFIX : ".data-00000-of-00001";
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < bundle->entries.count; i++)
        status = add_row(rows, bundle->entries.items[i], shard);
    stw_bundle_close(bundle);
    if (status) return status;
    stw_path from, to;
    STW_TRY(stw_path_format(&from, "%s%s", part, suffix));
    STW_TRY(stw_path_format(&to, "%s.data-%05d-of-%05d", prefix, shard, count));
    return stw_fs_rename(from.text, to.text);
}

static stw_status *write_row(void *table, stw_bytes key, void *row) {
    return stw_table_writer_add(table, key, stw_buffer_bytes(row));
}

static stw_status *write_index(const stw_map *rows, const char *prefix, int count, bool is_split) {
    stw_path path;
    stw_table_writer *table;
    STW_TRY(stw_path_format(&path, "%s.index", prefix));
    STW_TRY(stw_table_writer_create(path.text, &table));
    stw_status *status = stw_bundle_write_header(table, count, is_split);
    if (!status) status = stw_map_each(rows, write_row, table);
    return stw_table_writer_finish(table, status);
}

stw_status *stw_bundle_merge(const char *directory, int count, const char *frozen,
                             const char *prefix) {
    int shards = count + (frozen != NULL);
    stw_map rows = {0};
    stw_status *status = frozen ? take_part(&rows, frozen, prefix, count, shards) : NULL;
    for (int shard = 0; !status && shard < count; shard++) {
        stw_path part;
        status = stw_path_format(&part, "%s/%d", directory, shard);
        if (!status) status = take_part(&rows, part.text, prefix, shard, shards);
    }
    if (!status) status = write_index(&rows, prefix, shards, frozen != NULL);
    stw_map_free_with(&rows, free_row);
    return status;
}
