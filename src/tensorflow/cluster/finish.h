/* The marker file that tells the other tasks that they may exit. The chief writes it in the run
 * directory after closing its session. The last checkpoint cannot be that signal, since the chief
 * may still evaluate on the servers afterwards. The marker is valid only while the goal and the
 * newest checkpoint are the ones that it names. */
#ifndef STW_TENSORFLOW_CLUSTER_FINISH_H
#define STW_TENSORFLOW_CLUSTER_FINISH_H

#include "base/path.h"
#include "tensorflow/cluster/cluster.h"

typedef struct stw_finish {
    stw_path directory;
    stw_path file;
    stw_path goal;
} stw_finish;

/* Fails if `run` is NULL or has no local logdir. */
STW_MUST_USE stw_status *stw_finish_init(stw_finish *finish, const stw_cluster *cluster,
                                         const stw_training_options *run);

STW_MUST_USE stw_status *stw_finish_check(const stw_finish *finish, bool *out_is_finished);
STW_MUST_USE stw_status *stw_finish_mark(const stw_finish *finish);
STW_MUST_USE stw_status *stw_finish_unmark(const stw_finish *finish);

/* Gives the step of the newest checkpoint, or -1, and its prefix unless `out_prefix` is NULL. */
STW_MUST_USE stw_status *stw_finish_newest(const stw_finish *finish, int64_t *out_step,
                                           stw_path *out_prefix);

#endif
