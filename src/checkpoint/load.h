/* Reads a checkpoint that a user names by a path, with no lock. */
#ifndef STW_CHECKPOINT_LOAD_H
#define STW_CHECKPOINT_LOAD_H

#include "checkpoint/fallback.h"

/* Calls `load` on the checkpoint that `path` stands for: a prefix, a SavedModel, safetensors, or a
 * run directory, of which it tries the newest that is whole. STW_NOT_FOUND if it is none of them.
 */
STW_MUST_USE stw_status *stw_load_from_path(const char *path, stw_load_fn *load, void *user);

#endif
