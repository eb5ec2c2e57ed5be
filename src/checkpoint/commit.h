/* A save as a transaction: begin, write a shard, publish, end. The owner makes one change at a
 * time. */
#ifndef STW_CHECKPOINT_COMMIT_H
#define STW_CHECKPOINT_COMMIT_H

#include "checkpoint/owner.h"
#include "checkpoint/save.h"

typedef struct stw_commit stw_commit;

/* Borrows `owner` and `save`. End `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_commit_begin(const stw_owner *owner, const stw_save *save,
                                          stw_commit **out);

/* Lends the path of the staging directory, which stw_commit_end() deletes. */
const char *stw_commit_staging(const stw_commit *commit);

/* Writes the save's capture into the staging directory. For an amendment it does nothing. */
STW_MUST_USE stw_status *stw_commit_write_shard(stw_commit *commit);

/* Success means that the checkpoint is durable. After a failure the earlier checkpoints are
 * intact. */
STW_MUST_USE stw_status *stw_commit_publish(stw_commit *commit);

/* Call this instead of writing a shard and publishing. It makes the checkpoint that the save names
 * the newest, removes its ending, and moves the later checkpoints aside. */
STW_MUST_USE stw_status *stw_commit_rewind(stw_commit *commit);

/* Cleans up after the commit, and frees it. Takes and returns its `outcome`. */
STW_MUST_USE stw_status *stw_commit_end(stw_commit *commit, stw_status *outcome);

#endif
