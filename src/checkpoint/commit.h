/* A save as a transaction: begin, write a shard, publish, end. The caller holds the directory's
 * lock, and makes one change at a time. */
#ifndef STW_CHECKPOINT_COMMIT_H
#define STW_CHECKPOINT_COMMIT_H

#include "checkpoint/save.h"

typedef struct stw_commit stw_commit;

/* Borrows `directory` and `save`. End `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_commit_begin(const char *directory, const stw_save *save,
                                          stw_commit **out);

/* Writes the save's capture where no reader looks. An amendment has none. */
STW_MUST_USE stw_status *stw_commit_write_shard(stw_commit *commit);

/* Success means that the checkpoint is durable. After a failure the earlier ones are whole. */
STW_MUST_USE stw_status *stw_commit_publish(stw_commit *commit);

/* Takes the commit, and cleans up after it. Takes and returns its `outcome`. */
STW_MUST_USE stw_status *stw_commit_end(stw_commit *commit, stw_status *outcome);

/* Cleans up after a save that a kill or a power cut interrupted. */
STW_MUST_USE stw_status *stw_commit_settle(const char *directory);

#endif
