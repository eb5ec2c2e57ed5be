/* A group's save: each rank writes a part, and rank 0 merges the parts into one bundle, which it
 * then commits like any other.
 *
 * Failure model. Any rank may die or fail at any point, and only the training threads can talk, and
 * only between steps. So the threads that write tell rank 0 through the file system: each rank
 * writes its part into a staging directory, syncs it, and then adds a file that says so. The commit
 * goes on once it sees all of those, however long the next step takes. A rank that fails adds no
 * such file, and the training threads pass the failure on.
 *
 * The parts are written through the marker of rank 0, so a newer launch shuts all ranks out.
 *
 * For a run in object storage, each rank stages its part in its own cache and uploads it, and rank
 * 0 looks in the store. */
#ifndef STW_CHECKPOINT_PARTS_H
#define STW_CHECKPOINT_PARTS_H

#include <pthread.h>

#include "base/path.h"
#include "checkpoint/save.h"
#include "group/peers.h"
#include "remote/mirror.h"

/* It starts as {0}, and must stay where it is. */
typedef struct stw_parts {
    stw_peers *peers;
    stw_path stem;      /* the common start of the staging directories' paths */
    stw_mirror *mirror; /* this rank's, or NULL for a local run */
    stw_launch launch;  /* that of rank 0 */
    unsigned count;     /* of the saves so far */

    stw_path directory;
    const stw_save *save;
    bool is_staged; /* this rank's part is on its disk */
    pthread_t writer;
    bool has_writer;
    atomic_bool is_written; /* writing this rank's part has ended, even by failing */
    atomic_bool has_failed;
    stw_status *result;

    /* For the commit on rank 0. */
    atomic_bool have_all_ended;
    stw_status *failure; /* of any part, once `have_all_ended` */
    bool is_merged;
} stw_parts;

/* Collective. Rank 0 passes its `marker`. The others pass NULL, and check that they see that marker
 * in their own `run_directory`. */
STW_MUST_USE stw_status *stw_parts_init(stw_parts *self, stw_peers *peers,
                                        const char *run_directory, const char *marker);

/* The same for a run in object storage. It borrows `mirror`. */
STW_MUST_USE stw_status *stw_parts_init_remote(stw_parts *self, stw_peers *peers,
                                               stw_mirror *mirror);

/* Writes this rank's part. With `allow_background`, a background thread does whatever needs no live
 * buffer. Borrows `save` until stw_parts_end(). */
void stw_parts_write(stw_parts *self, const stw_save *save, bool allow_background);

/* Collective. Waits for every part, and lets the commit know how they ended. */
void stw_parts_join(stw_parts *self);

/* For the commit, on any thread of rank 0: waits for the parts, and makes the bundle `prefix`. It
 * writes the frozen replicas itself, or takes the shard of `shared` unless that is NULL. */
STW_MUST_USE stw_status *stw_parts_merge(void *user, const char *prefix, const stw_bundle *shared,
                                         stw_names *out_nan);

/* Deletes the staged parts. Call it after the join and the commit. */
void stw_parts_end(stw_parts *self);

#endif
