/* Writes safetensors, to exchange weights with other programs. stw_bundle_open() reads them.
 *
 * A write is synced, appears whole or not at all, and never replaces a file, but fails with
 * STW_ALREADY_EXISTS. Tensors of a type that the format lacks are left out, each with a warning. */
#ifndef STEWARD_SAFETENSORS_H
#define STEWARD_SAFETENSORS_H

#include <steward/bundle.h>

STW_BEGIN_DECLS

typedef struct stw_safetensors_options {
    size_t struct_size;
    /* Names, or patterns as in fnmatch(), of which each must match a tensor. With none to include,
     * all are included. */
    const char *const *include; /* [include_count] */
    size_t include_count;
    const char *const *exclude; /* [exclude_count] */
    size_t exclude_count;
    const char *strip_prefix; /* removed from the selected names that start with it */
    /* With more bytes of tensors than this, "m.safetensors" becomes "m-00001-of-0000N.safetensors"
     * and so on, and "m.safetensors.index.json". 0 for no limit. */
    uint64_t max_shard_size;
} stw_safetensors_options;

#define STW_SAFETENSORS_OPTIONS_INIT STW_INIT_EMPTY(stw_safetensors_options)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_safetensors_options_init(stw_safetensors_options *options, size_t size);

/* Writes `count` tensors to `path`, which ends in ".safetensors". `data[i]` holds the elements of
 * `infos[i]`. It borrows its arguments for the call, and `options` may be NULL. Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_safetensors_write(const char *path,
                                                       const stw_tensor_info *infos,
                                                       const void *const *data, size_t count,
                                                       const stw_safetensors_options *options);

/* As stw_safetensors_write(), for the entries of `source`, which are verified as they are streamed.
 * Thread-safe. */
STW_API STW_MUST_USE stw_status *stw_safetensors_export(const char *path, const stw_bundle *source,
                                                        const stw_safetensors_options *options);

STW_END_DECLS

#endif
