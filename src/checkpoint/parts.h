/* A group's save, up to where it is one bundle. Rank 0 then commits that like any other.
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
    stw_path stem;      /* of the staging directories' paths */
    stw_mirror *mirror; /* this rank's, or NULL for a local run */
    stw_launch launch;  /* that of rank 0 */
    unsigned count;     /* of the saves so far */

    stw_path directory;
    const stw_save *save;
    bool is_staged; /* this rank's part is on its disk */
    pthread_t writer;
    bool has_writer;
    atomic_bool is_written; /* this rank's part, or it has failed */
    atomic_bool has_failed;
    stw_status *result;

    /* For the commit on rank 0. */
    atomic_bool have_all_ended;
    stw_status *failure; /* of any part, once they have */
    bool is_merged;
} stw_parts;

/* Collective. `marker` is that of rank 0, or NULL on the others, which look for it in their own
 * `run_directory`. */
STW_MUST_USE stw_status *stw_parts_init(stw_parts *self, stw_peers *peers,
                                        const char *run_directory, const char *marker);

/* The same for a run in object storage. It borrows `mirror`. */
STW_MUST_USE stw_status *stw_parts_init_remote(stw_parts *self, stw_peers *peers,
                                               stw_mirror *mirror);

/* Writes this rank's part. If it `may_go_on`, another thread does whatever needs no live buffer.
 * Borrows `save` until the end. */
void stw_parts_write(stw_parts *self, const stw_save *save, bool may_go_on);

/* Collective. Waits for every part, and lets the commit know how they ended. */
void stw_parts_join(stw_parts *self);

/* For the commit, on any thread of rank 0: waits for the parts, and makes the bundle `prefix`. It
 * writes the frozen replicas itself, or takes the shard of `shared` unless that is NULL. */
STW_MUST_USE stw_status *stw_parts_merge(void *user, const char *prefix, const stw_bundle *shared,
                                         stw_names *out_nan);

/* After the join and the commit. */
void stw_parts_end(stw_parts *self);

#endif
