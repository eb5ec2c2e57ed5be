/* The text of TensorFlow's `checkpoint` state file: a list of prefixes, oldest first. */
#ifndef STW_FORMAT_STATE_FILE_H
#define STW_FORMAT_STATE_FILE_H

#include "base/memory.h"

#define STW_STATE_FILE_LIMIT ((size_t)16 << 20)

/* Appends the paths to `out`, as written and each once, with model_checkpoint_path last. Text that
 * cannot be parsed is STW_DATA_LOSS. Text that names no model_checkpoint_path, as an empty file
 * does, is STW_INVALID_ARGUMENT "Invalid checkpoint state". A failure leaves `out` empty. */
STW_MUST_USE stw_status *stw_state_file_parse(const char *text, size_t size, stw_names *out);

/* Appends the text for one or more `paths` to `out`. */
STW_MUST_USE stw_status *stw_state_file_format(const stw_names *paths, stw_buffer *out);

#endif
