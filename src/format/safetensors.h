/* What the files that implement safetensors share, and what the command needs of them. A file is:
 *
 *   8 bytes   the size of the header
 *   header    JSON: {NAME: {"dtype", "shape", "data_offsets"}, ..., "__metadata__": {...}}
 *   data      the tensors' bytes, with nothing between or after them
 *
 * A sharded model is several of those, and an index in JSON: {"weight_map": {NAME: FILE, ...}}. */
#ifndef STW_FORMAT_SAFETENSORS_H
#define STW_FORMAT_SAFETENSORS_H

#include <steward/safetensors.h>

#include "base/path.h"
#include "format/selection.h"

#define STW_SAFETENSORS_SUFFIX ".safetensors"
#define STW_SAFETENSORS_INDEX_SUFFIX ".index.json" /* follows STW_SAFETENSORS_SUFFIX */
#define STW_SAFETENSORS_METADATA "__metadata__"

/* The format's limit on a header's size. Steward applies it to an index too. */
enum { STW_SAFETENSORS_JSON_LIMIT = 100000000 };

/* ---- safetensors_types.c ---- */

/* STW_NO_DTYPE for a type that Steward lacks. */
stw_dtype stw_safetensors_dtype(const char *type);

/* NULL for a type that the format lacks. */
const char *stw_safetensors_type(stw_dtype dtype);

/* ---- safetensors_find.c ---- */

/* Whether the name is that of a file of tensors, and not of an index. */
STW_SHARED bool stw_is_safetensors_name(const char *path);

/* Gives the safetensors file or index that `path` stands for, or "" if there is none. A checkpoint,
 * a run directory or a SavedModel gives "" even if weights have been exported into it. */
STW_SHARED STW_MUST_USE stw_status *stw_safetensors_find(const char *path, stw_path *out);

/* ---- safetensors_read.c ---- */

/* Fills a zeroed bundle from a safetensors file or index. Close the bundle even after a failure. */
STW_MUST_USE stw_status *stw_safetensors_load(stw_bundle *bundle, const char *path);

/* Returns safetensors' name for an entry's type if Steward lacks that type, and otherwise NULL. */
STW_SHARED const char *stw_safetensors_foreign_type(const stw_bundle *bundle, const char *name);

/* ---- safetensors_write.c ---- */

/* stw_safetensors_export() of these entries of `source`. It filters `selection`. */
STW_SHARED STW_MUST_USE stw_status *
stw_safetensors_export_selection(const char *path, const stw_bundle *source,
                                 stw_selection *selection, const stw_safetensors_options *options);

#endif
