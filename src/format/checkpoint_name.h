/* The names of checkpoints and their files. A checkpoint's name is its prefix without the
 * directory. */
#ifndef STW_FORMAT_CHECKPOINT_NAME_H
#define STW_FORMAT_CHECKPOINT_NAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STW_STATE_FILE "checkpoint"

/* Returns the length of the checkpoint's name at the start of the name of an index, data or meta
 * file, or 0 for any other file. */
size_t stw_checkpoint_name_length(const char *file);

bool stw_is_index_file(const char *file);

/* The step in a name such as "model.ckpt-500", or -1. */
int64_t stw_checkpoint_name_step(const char *name);

/* Whether two names differ in their step at most. */
bool stw_checkpoint_names_match(const char *a, const char *b);

#endif
