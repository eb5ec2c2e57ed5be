/* Reads a checkpoint that a user names by a path, with no lock. */
#ifndef STW_CHECKPOINT_LOAD_H
#define STW_CHECKPOINT_LOAD_H

#include "checkpoint/fallback.h"

/* Calls `load` on the checkpoint that `path` stands for: a prefix, a SavedModel, safetensors, or
 * the newest intact checkpoint of a run directory. Returns STW_NOT_FOUND if `path` is none of
 * those. */
STW_MUST_USE stw_status *stw_load_from_path(const char *path, stw_load_fn *load, void *user);

#endif
