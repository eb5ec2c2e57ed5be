/* The last step of a commit, as commit.c describes it: does what remains of the commit's plan, and
 * removes its staging directory. */
#ifndef STW_CHECKPOINT_RECOVERY_H
#define STW_CHECKPOINT_RECOVERY_H

#include "checkpoint/owner.h"

/* Followed by "-" and the launch's id, except in a run of 0.1.0. */
#define STW_STAGING ".steward-staging"
#define STW_PLAN_FILE "plan"

/* `is_synced` says that the directory has not changed since it was last synced. */
STW_MUST_USE stw_status *stw_recover_commit(const stw_owner *owner, const char *staging_name,
                                            bool is_synced);

/* The same for whatever a kill, a power cut or a takeover has interrupted. */
STW_MUST_USE stw_status *stw_recover_all(const stw_owner *owner);

#endif
