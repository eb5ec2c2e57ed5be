/* Reads and writes TensorFlow's checkpoint files, without TensorFlow.
 *
 * A bundle is `<prefix>.index` and its `<prefix>.data-*` shards. A missing file is STW_NOT_FOUND.
 * Any damage, truncation included, is STW_DATA_LOSS and names the file. */
#ifndef STEWARD_BUNDLE_H
#define STEWARD_BUNDLE_H

#include <steward/tensor.h>

STW_BEGIN_DECLS

/* Any number of threads may read one bundle at once. Pointers that it lends are valid until it is
 * closed. */
typedef struct stw_bundle stw_bundle;

/* Reads the index, and checks that every shard is there and long enough. The caller owns the
 * bundle, which stays readable if its files are deleted, unless it has over 128 shards.
 * Thread-safe.
 *
 * `prefix` may also be safetensors: a file, the index of a sharded model, or a folder with
 * model.safetensors or its index. A tensor there of a type that Steward lacks has STW_NO_DTYPE. */
STW_API STW_MUST_USE stw_status *stw_bundle_open(const char *prefix, stw_bundle **out);

/* Returns whether the bundle was opened from safetensors. That format has no checksums, so the
 * calls that verify a tensor only read it. Thread-safe. */
STW_API bool stw_bundle_is_safetensors(const stw_bundle *bundle);

/* Takes and frees the bundle, once no other thread uses it. */
STW_API void stw_bundle_close(stw_bundle *bundle);

/* Lends entry `index` in order of name, or NULL past the last. A partitioned variable is one
 * entry, with its whole shape. */
STW_API const stw_tensor_info *stw_bundle_entry(const stw_bundle *bundle, size_t index);

/* Lends the entry of that name, or NULL. */
STW_API const stw_tensor_info *stw_bundle_find(const stw_bundle *bundle, const char *name);

/* Reads and verifies a tensor, which the caller owns. STW_UNIMPLEMENTED for an entry that only
 * TensorFlow can decode. */
STW_API STW_MUST_USE stw_status *stw_bundle_read(const stw_bundle *bundle, const char *name,
                                                 stw_tensor **out);

/* Reads and verifies a numeric tensor straight into the caller's `size` bytes, which must be the
 * tensor's size. After a failure their contents are undefined. */
STW_API STW_MUST_USE stw_status *stw_bundle_read_into(const stw_bundle *bundle, const char *name,
                                                      void *data, size_t size);

/* Checks the checksum of one entry of any type, or of all if `name` is NULL, in little memory. */
STW_API STW_MUST_USE stw_status *stw_bundle_verify(const stw_bundle *bundle, const char *name);

/* Writes a bundle of one shard. It neither syncs nor commits: a saver does that. One thread at a
 * time uses a writer. */
typedef struct stw_bundle_writer stw_bundle_writer;

/* Starts a bundle whose files must not exist yet. The caller owns the writer. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_bundle_writer_create(const char *prefix,
                                                          stw_bundle_writer **out);

/* Writes `tensor` at once. Names may come in any order, but only once each. */
STW_API STW_MUST_USE stw_status *stw_bundle_writer_add(stw_bundle_writer *writer, const char *name,
                                                       const stw_tensor *tensor);

/* Copies the entry `name` of `source` byte for byte, whatever its type, and verifies it. */
STW_API STW_MUST_USE stw_status *stw_bundle_writer_copy(stw_bundle_writer *writer,
                                                        const stw_bundle *source, const char *name);

/* Takes the writer and `outcome`. Writes the index if `outcome` is NULL and no earlier call failed;
 * otherwise removes what was written, and returns the error. */
STW_API STW_MUST_USE stw_status *stw_bundle_writer_finish(stw_bundle_writer *writer,
                                                          stw_status *outcome);

STW_END_DECLS

#endif
