/* Which launch may change a run directory.
 *
 * Failure model. An older launch may be alive, and may stand still for any time between any two of
 * its calls. The file system may have no locks, and users delete lock files and whole directories.
 * So to check ownership and then act is not enough.
 *
 * Each launch makes an empty, uniquely named subdirectory, its marker, and reaches the run
 * directory only as "MARKER/..". A new launch removes the other markers before anything else. From
 * then on every call that the older launch begins fails, so to the files it is as if it had been
 * killed there, which the commit protocol allows for. */
#ifndef STW_CHECKPOINT_OWNER_H
#define STW_CHECKPOINT_OWNER_H

#include "base/lock.h"
#include "base/path.h"

/* It starts as {0}. Once it is acquired, any thread may use it. */
typedef struct stw_owner {
    stw_path directory; /* absolute, for reading and for messages */
    stw_path guarded;   /* "MARKER/..", through which every change is made */
    stw_path marker;
    char id[17];
    stw_lock *lock;
} stw_owner;

/* Takes the directory over. With `refuses_if_live`, it refuses instead if another launch may be
 * alive. Release `self` whether this fails or not. */
STW_MUST_USE stw_status *stw_owner_acquire(stw_owner *self, const char *directory,
                                           bool refuses_if_live);

void stw_owner_release(stw_owner *self);

/* Takes the `outcome` of a change, and returns the status to report. A launch that has lost the
 * directory gets STW_FAILED_PRECONDITION, even after what looked like success. */
STW_MUST_USE stw_status *stw_owner_confirm(const stw_owner *self, stw_status *outcome);

#endif
