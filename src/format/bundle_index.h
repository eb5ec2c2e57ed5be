/* An open bundle, as the files that implement bundles share it. */
#ifndef STW_FORMAT_BUNDLE_INDEX_H
#define STW_FORMAT_BUNDLE_INDEX_H

#include "bundle.pb-c.h"
#include "format/bundle.h"
#include "format/table.h"

#define STW_BUNDLE_VERSION 1

/* Small enough to be still in the cache when it is checksummed, and whole elements of any type. */
#define STW_CHUNK_SIZE ((size_t)256 << 10)

/* A row of the index: a tensor, a partitioned variable, or one slice of such a variable. */
typedef struct stw_entry {
    stw_tensor_info info; /* a slice has its variable's name */
    stw_bytes key;
    uint64_t count; /* of elements */
    Stw__BundleEntry *proto;
    const stw_file *shard;  /* NULL for a partitioned variable */
    const char *shard_path; /* instead of `shard`, if the file is not held open */
    bool is_frozen;
    const stw_status *damage;        /* of a frozen shard, in place of `shard` */
    const struct stw_entry **slices; /* [proto->n_slices] */
    const Stw__BundleSlice *place;   /* of a slice, in its variable */
    const char *safetensors_type;    /* such as "F32"; if set, there is no checksum */
    int64_t dims[];                  /* and after them the key, with a NUL */
} stw_entry;

struct stw_bundle {
    char *index_path;
    Stw__BundleHeader *header;
    STW_ARRAY(stw_entry *) entries; /* in order of key, which puts the slices first */
    size_t slice_count;
    STW_ARRAY(stw_file *) shards;  /* NULL where no entry needs one */
    STW_ARRAY(char *) shard_paths; /* of those that are not held open */
    stw_names placeholders;        /* paths of shards not downloaded at the open */
    size_t frozen_count;
    stw_status *frozen_damage;
    bool is_safetensors;
};

/* The entries that hold an entry's bytes: its slices, or else itself. */
static inline size_t stw_entry_part_count(const stw_entry *entry) {
    return entry->slices ? entry->proto->n_slices : 1;
}

static inline const stw_entry *stw_entry_part(const stw_entry *entry, size_t index) {
    return entry->slices ? entry->slices[index] : entry;
}

/* ---- bundle_index.c ---- */

/* Fills in the header and the entries, and checks that they agree with each other. */
STW_MUST_USE stw_status *stw_bundle_load_index(stw_bundle *bundle, const stw_file *index);

/* STW_NOT_FOUND if there is no entry of that name. */
STW_MUST_USE stw_status *stw_bundle_require(const stw_bundle *bundle, const char *name,
                                            const stw_entry **out);

/* Sorts the entries by key, as look-ups need. */
void stw_bundle_sort_entries(stw_bundle *bundle);

void stw_entry_free(stw_entry *entry);

/* ---- bundle_read.c ---- */

/* stw_bundle_require() for an entry that Steward can decode, and whose slices are all there. */
STW_MUST_USE stw_status *stw_bundle_require_readable(const stw_bundle *bundle, const char *name,
                                                     const stw_entry **out);

/* ---- bundle_writer.c ---- */

STW_MUST_USE stw_status *stw_bundle_write_header(stw_table_writer *table, int shards,
                                                 bool is_split);

/* ---- bundle_scan.c ---- */

/* Reads some of an entry's bytes, unverified. */
STW_MUST_USE stw_status *stw_entry_read(const stw_entry *entry, uint64_t at, void *data,
                                        size_t size);

/* Visits the bytes of an entry that has a shard; `visit` may be NULL. The checksum is checked at
 * the end, so the bytes are good only if this succeeds. */
STW_MUST_USE stw_status *stw_entry_scan(const stw_entry *entry, stw_chunk_visitor *visit,
                                        void *user);

/* Reads and verifies the bytes of an entry that has a shard. */
STW_MUST_USE stw_status *stw_entry_load(const stw_entry *entry, void *data);

/* Extends a string tensor's checksum over one string's length. */
uint32_t stw_checksum_string_length(uint32_t crc, uint64_t length);

/* ---- slice.c ---- */

/* Replaces `out` with the key of the entry that holds this slice of the variable. */
STW_MUST_USE stw_status *stw_slice_key(const char *name, const Stw__BundleSlice *place,
                                       stw_buffer *out);

/* Whether `slice` has the variable's type, and the shape of a `place` that lies inside it. */
bool stw_slice_fits(const stw_entry *variable, const Stw__BundleSlice *place,
                    const stw_entry *slice);

/* Whether the slices hold each of the variable's elements once. */
bool stw_slices_cover(const stw_entry *variable);

/* Returns the position in `whole` of the element `index` of `part`. `out_run` gets the number of
 * elements, from that one on, that are contiguous in both. */
uint64_t stw_slice_locate(const stw_entry *whole, const stw_entry *part, uint64_t index,
                          uint64_t *out_run);

#endif
