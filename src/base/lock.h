/* Turns a second launch away, on a file system that has locks. The kernel drops the lock when its
 * holder dies, and a process that the holder forks has no share in it. */
#ifndef STW_BASE_LOCK_H
#define STW_BASE_LOCK_H

#include "base/fs.h"

#define STW_LOCK_FILE ".steward-lock"

typedef struct stw_lock stw_lock;

/* STW_FAILED_PRECONDITION if it is held in this process, or stays held in another for some seconds.
 * On a file system that has no locks it succeeds, and `out_excludes` is false. */
STW_MUST_USE stw_status *stw_lock_acquire(const char *directory, stw_lock **out,
                                          bool *out_excludes);

/* The same in silence, which gives NULL if it is still held after `wait_secs`. */
STW_MUST_USE stw_status *stw_lock_try(const char *directory, double wait_secs, stw_lock **out,
                                      bool *out_excludes);

/* Takes the lock, which may be NULL. Its file is for the directory's owner to remove first. */
void stw_lock_release(stw_lock *lock);

#endif
