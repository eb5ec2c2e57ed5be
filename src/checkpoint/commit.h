/* Changes to a run directory. The caller holds its lock, and makes one change at a time. */
#ifndef STW_CHECKPOINT_COMMIT_H
#define STW_CHECKPOINT_COMMIT_H

#include "checkpoint/save.h"

/* Success means that the checkpoint is durable. After a failure the earlier ones are whole. */
STW_MUST_USE stw_status *stw_commit(const char *directory, const stw_save *save);

/* Cleans up after a save that a kill or a power cut interrupted. */
STW_MUST_USE stw_status *stw_commit_settle(const char *directory);

#endif
