/* Keeps a second writer out of a run directory. The kernel drops the lock when its holder dies. */
#ifndef STW_CHECKPOINT_LOCK_H
#define STW_CHECKPOINT_LOCK_H

#include "base/fs.h"

#define STW_LOCK_FILE ".steward-lock"

/* STW_FAILED_PRECONDITION if it is held, in this process or another. */
STW_MUST_USE stw_status *stw_lock_acquire(const char *directory, stw_file **out);

/* Takes the lock, which may be NULL, and removes its file. */
void stw_lock_release(stw_file *lock);

#endif
