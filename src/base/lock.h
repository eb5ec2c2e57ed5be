/* Locks a directory against a second launch, on a file system that has locks. The kernel drops the
 * lock when its holder dies, and a forked child does not inherit it. */
#ifndef STW_BASE_LOCK_H
#define STW_BASE_LOCK_H

#include "base/fs.h"

#define STW_LOCK_FILE ".steward-lock"

typedef struct stw_lock stw_lock;

/* STW_FAILED_PRECONDITION if this process already holds the lock, or another holds it for some
 * seconds. On a file system that has no locks it succeeds, and `out_excludes` is false. */
STW_MUST_USE stw_status *stw_lock_acquire(const char *directory, stw_lock **out,
                                          bool *out_excludes);

/* The same, but logs nothing, and gives NULL if the lock is still held after `wait_secs`. */
STW_MUST_USE stw_status *stw_lock_try(const char *directory, double wait_secs, stw_lock **out,
                                      bool *out_excludes);

/* Releases and frees `lock`, which may be NULL. The lock file stays, unless the directory's owner
 * has removed it first. */
void stw_lock_release(stw_lock *lock);

#endif
