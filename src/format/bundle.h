/* What the run directory needs of bundles, beyond <steward/bundle.h>.
 *
 * A note is Steward's own addition to a bundle: opaque bytes in a field of the index's header,
 * which TensorFlow skips. So it is checksummed, committed and deleted with the index. */
#ifndef STW_FORMAT_BUNDLE_H
#define STW_FORMAT_BUNDLE_H

#include <steward/bundle.h>

#include "base/export.h"

#define STW_BUNDLE_NOTE_LIMIT ((size_t)65 << 20)

/* Lends the note; its size is 0 if there is none. */
STW_SHARED stw_bytes stw_bundle_note(const stw_bundle *bundle);

/* Writes the bundle's index again, with `note`, as the new file `path`. Does not sync it, and
 * leaves no file after a failure. */
STW_MUST_USE stw_status *stw_bundle_write_index(const stw_bundle *bundle, stw_bytes note,
                                                const char *path);

/* Receives a chunk of a tensor's bytes, which starts at the offset `at`. `data` is borrowed. */
typedef stw_status *stw_chunk_visitor(void *user, uint64_t at, const char *data, size_t size);

/* A visitor that puts each chunk into its place in the memory `whole`. It does not fail. */
stw_chunk_visitor stw_copy_chunk;

/* Passes all of a tensor's bytes to `visit`, in chunks of whole elements. */
typedef stw_status *stw_chunk_scanner(void *user, stw_chunk_visitor *visit, void *visitor);

/* A numeric tensor, or a box of one, for a checkpoint. Its bytes need not be aligned. */
typedef struct stw_bulk {
    stw_tensor_info info;
    const int64_t *whole_dims, *starts; /* NULL unless it is a box */
    stw_chunk_scanner *scan;            /* must visit the chunks in order */
    void *user;
    bool is_lent; /* the chunks stay valid until the finish, which may save a copy */
} stw_bulk;

/* Adds a tensor, bypassing the page cache, since a checkpoint will not be read soon. Reading it
 * back would be slow, so this looks for NaN as it writes. */
STW_MUST_USE stw_status *stw_bundle_writer_add_bulk(stw_bundle_writer *writer, const stw_bulk *bulk,
                                                    bool *out_has_nan);

/* Passes a numeric tensor's bytes to `visit`, in any order and using little memory. Damage is
 * reported only after the damaged bytes have been visited. */
STW_MUST_USE stw_status *stw_bundle_scan(const stw_bundle *bundle, const char *name,
                                         stw_chunk_visitor *visit, void *user);

/* Whether the tensor is so large that reading it into memory uses several cores by itself. */
bool stw_bundle_reads_on_cores(const stw_bundle *bundle, const char *name);

/* ---- Bundles that several processes write and read ---- */

/* Merges the bundles "0", "1" and so on in `directory` into the bundle `prefix`, moving their data
 * files. `frozen`, unless NULL, is the prefix of one more bundle, which has only frozen entries.
 * Does not sync. */
STW_MUST_USE stw_status *stw_bundle_merge(const char *directory, int count, const char *frozen,
                                          const char *prefix);

/* Reads and verifies a box that lies inside a numeric tensor. */
STW_MUST_USE stw_status *stw_bundle_read_box(const stw_bundle *bundle, const char *name,
                                             const int64_t *starts, const int64_t *lengths,
                                             void *data);

/* Renames each entry to what `rename` returns, which must be a suffix of the old name, or hides the
 * entry if that is NULL. The files do not change. No other thread may be using the bundle. */
void stw_bundle_rename(stw_bundle *bundle, const char *(*rename)(void *user, const char *name),
                       void *user);

/* ---- Frozen entries, which are in a last shard that several bundles may share ---- */

/* Every error about damage to the frozen shard contains this text. */
#define STW_FROZEN_DAMAGE "the file of frozen tensors, which checkpoints share"

/* The frozen shard's suffix, in a bundle from a single writer. */
#define STW_FROZEN_SUFFIX ".data-00001-of-00002"

/* Call at most one of these, once. After begin_frozen, added tensors go into the frozen shard.
 * share_frozen reuses the frozen shard of `source`, by a hard link or else a copy, and only
 * stw_bundle_writer_finish() may follow it. */
STW_MUST_USE stw_status *stw_bundle_writer_begin_frozen(stw_bundle_writer *writer);
STW_MUST_USE stw_status *stw_bundle_writer_share_frozen(stw_bundle_writer *writer,
                                                        const stw_bundle *source);

/* stw_bundle_open(), but a frozen shard that is missing or short fails only reads of its entries,
 * and a shard in object storage is downloaded only when it is read. */
STW_MUST_USE stw_status *stw_bundle_open_leniently(const char *prefix, stw_bundle **out);

/* Lends the error for a frozen shard that is missing or short, or returns NULL. */
const stw_status *stw_bundle_frozen_damage(const stw_bundle *bundle);

size_t stw_bundle_shard_count(const stw_bundle *bundle);
size_t stw_bundle_frozen_count(const stw_bundle *bundle);

/* `stored` must come from stw_bundle_find() or stw_bundle_entry(), or be NULL. */
bool stw_bundle_is_frozen(const stw_tensor_info *stored);

/* Whether the bundle has a frozen entry of this name, type, shape and unmasked checksum. */
bool stw_bundle_has_frozen(const stw_bundle *bundle, const stw_tensor_info *info,
                           uint32_t checksum);

/* ---- Shards in object storage ---- */

/* Downloads all missing shards together, which is faster than one by one. */
STW_MUST_USE stw_status *stw_bundle_fetch(const stw_bundle *bundle);

/* Verifies the file `copy` against the index, as if it had replaced the placeholder `shard`. */
STW_MUST_USE stw_status *stw_bundle_verify_copy(const char *shard, const char *copy);

/* ---- Contents ---- */

/* A hash that tells most bundles apart without reading all their data. It covers the entries'
 * checksums, or for safetensors the first bytes of each tensor. */
STW_MUST_USE stw_status *stw_bundle_fingerprint(const stw_bundle *bundle, uint32_t *out);

/* Whether a floating-point entry holds a NaN; false for other types. Verifies what it reads, in
 * little memory. */
STW_MUST_USE stw_status *stw_bundle_has_nan(const stw_bundle *bundle, const char *name, bool *out);

/* Compares the names, types, shapes and stored bytes of all entries, and not the notes. Damage in
 * either is STW_DATA_LOSS, unless the indexes already tell them apart. */
STW_MUST_USE stw_status *stw_bundle_equal(const stw_bundle *a, const stw_bundle *b, bool *out);

/* The same for one entry that both have, and that is not partitioned. It verifies both. */
STW_MUST_USE stw_status *stw_bundle_entry_equal(const stw_bundle *a, const stw_bundle *b,
                                                const char *name, bool *out);

/* A checksum of an entry's type, shape and bytes, from the index alone. */
STW_MUST_USE stw_status *stw_bundle_entry_checksum(const stw_bundle *bundle, const char *name,
                                                   uint32_t *out);

#endif
