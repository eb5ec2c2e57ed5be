/* The files that make up a checkpoint. */
#ifndef STW_CHECKPOINT_FILES_H
#define STW_CHECKPOINT_FILES_H

#include <sys/stat.h>

#include "base/memory.h"
#include "format/checkpoint_name.h"

/* A cluster's chief tells the other tasks by this file that they may leave. */
#define STW_FINISHED_FILE ".steward-finished"

/* Added to the name of a checkpoint that is being replaced. */
#define STW_PREVIOUS ".previous"

/* A checkpoint exists when its index does: that file is published last and deleted first. */
STW_MUST_USE stw_status *stw_checkpoint_exists(const char *directory, const char *name, bool *out);

typedef enum stw_checkpoint_part {
    STW_PART_INDEX = 1,
    STW_PART_DATA = 2,
    STW_PART_META = 4,
    STW_PART_REST = STW_PART_DATA | STW_PART_META,
    STW_PART_ALL = STW_PART_INDEX | STW_PART_REST,
} stw_checkpoint_part;

/* Calls `apply` on each of a checkpoint's files that is in `parts`, the index first. */
STW_MUST_USE stw_status *stw_checkpoint_each_file(const char *directory, const char *name,
                                                  stw_checkpoint_part parts,
                                                  stw_status *(*apply)(const char *file));

/* The same with a destination for each file, which is `to_prefix` and the file's suffix. */
STW_MUST_USE stw_status *stw_checkpoint_transfer(const char *directory, const char *name,
                                                 stw_checkpoint_part parts, const char *to_prefix,
                                                 stw_status *(*apply)(const char *, const char *));

typedef STW_ARRAY(struct stat) stw_file_stats;

/* Appends the result of stat() for each of the checkpoint's files. */
STW_MUST_USE stw_status *stw_checkpoint_stat(const char *directory, const char *name,
                                             stw_file_stats *out);

/* Removes whichever of a checkpoint's files there are, and nothing else. */
STW_MUST_USE stw_status *stw_checkpoint_remove(const char *directory, const char *name);

/* Whether any file is left of a checkpoint of this name with one or two shards. Leftover shards of
 * another count do no harm beside a new checkpoint, and are deleted with it. */
STW_MUST_USE stw_status *stw_checkpoint_has_leftovers(const char *directory, const char *name,
                                                      bool *out);

#endif
