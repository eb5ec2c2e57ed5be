/* Keeps a second writer out of a run directory. The kernel drops the lock when its holder dies, and
 * a process that the holder forks has no share in it. */
#ifndef STW_CHECKPOINT_LOCK_H
#define STW_CHECKPOINT_LOCK_H

#include "base/fs.h"

#define STW_LOCK_FILE ".steward-lock"

typedef struct stw_lock stw_lock;

/* STW_FAILED_PRECONDITION if it is held, in this process or another. */
STW_MUST_USE stw_status *stw_lock_acquire(const char *directory, stw_lock **out);

/* Takes the lock, which may be NULL, and removes its file. */
void stw_lock_release(stw_lock *lock);

#endif
