/* The local folder in which one process has one URL open. Only its user can read it.
 *
 *   run/     the run directory, which each opening builds anew from the store
 *   work/    transfers under way, and a second name for each file of run/
 *   kept/    the shards of one checkpoint, so that the next opening need not download them
 *   unsent/  the run directory of a launch that gave up on its uploads
 *
 * Nothing here has to survive a power cut, since a kept shard is verified before it is used. */
#ifndef STW_REMOTE_CACHE_H
#define STW_REMOTE_CACHE_H

#include <stdatomic.h>

#include "base/lock.h"
#include "base/path.h"

/* It starts as {0}. Between opening and closing, any thread may use it. */
typedef struct stw_cache {
    stw_path root, run, work, kept, unsent;
    stw_lock *lock;
    bool is_temporary; /* another process has locked the usual folder */
    _Atomic uint64_t names_given;
} stw_cache;

/* Also deletes the caches of runs that were not used lately. Close `self` even if this fails. */
STW_MUST_USE stw_status *stw_cache_open(stw_cache *self, const char *url, int rank, bool is_launch);

/* Empties run/ and work/. */
STW_MUST_USE stw_status *stw_cache_clear(const stw_cache *self);

bool stw_cache_has_unsent(const stw_cache *self);

/* Renames run/ to unsent/. A cache that has an unsent/ is never deleted. */
STW_MUST_USE stw_status *stw_cache_leave_unsent(const stw_cache *self);

void stw_cache_close(stw_cache *self);

/* Gives an unused path in work/. */
STW_MUST_USE stw_status *stw_cache_new_path(stw_cache *self, stw_path *out);

/* Gives the path that the shard `object` has in kept/, if it is there. */
STW_MUST_USE stw_status *stw_cache_kept_path(const stw_cache *self, const char *object,
                                             stw_path *out);

/* Links `file` into kept/ as the shard `object`, and deletes the shards of any other checkpoint. */
STW_MUST_USE stw_status *stw_cache_keep(const stw_cache *self, const char *object,
                                        const char *file);

/* Gives "directory/name", and creates the folders that lead to it. */
STW_MUST_USE stw_status *stw_cache_make_parents(const char *directory, const char *name,
                                                stw_path *out);

#endif
