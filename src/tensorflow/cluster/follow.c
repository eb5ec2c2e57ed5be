/* An evaluator's loop: calls a function on the newest checkpoint whenever there is a new one. */
#include <string.h>

#include "base/fs.h"
#include "lifecycle/preemption.h"
#include "tensorflow/cluster/finish.h"
#include "tensorflow/cluster/heartbeat.h"

typedef struct {
    stw_finish finish;
    stw_path last; /* the prefix last passed to `fn` */
    stw_checkpoint_fn *fn;
    void *user;
} follower;

static stw_status *visit_newest(follower *self) {
    int64_t step;
    stw_path prefix, index;
    STW_TRY(stw_finish_newest(&self->finish, &step, &prefix));
    if (!*prefix.text || strcmp(prefix.text, self->last.text) == 0) return NULL;
    self->last = prefix;
    STW_TRY(stw_path_format(&index, "%s.index", prefix.text));

    stw_status *status = self->fn(self->user, prefix.text, step);
    bool exists = true;
    if (status) stw_status_warn(stw_fs_exists(index.text, &exists));
    if (exists) return status;
    stw_status_free(status); /* retention deleted the checkpoint while `fn` read it */
    *self->last.text = '\0';
    return NULL;
}

static stw_status *follow(follower *self, const stw_cluster *cluster) {
    for (stw_heartbeat_monitor monitor = {.expects_heartbeat = true};;) {
        bool is_finished; /* read first, so that the last checkpoint is never missed */
        STW_TRY(stw_finish_check(&self->finish, &is_finished));
        STW_TRY(visit_newest(self));
        if (is_finished) return NULL;
        STW_TRY(stw_heartbeat_check(&monitor, cluster));
        STW_TRY(stw_sleep_unless_preempted(0.2));
    }
}

stw_status *stw_cluster_follow(const stw_cluster *cluster, const stw_training_options *run,
                               stw_checkpoint_fn *fn, void *user) {
    follower self = {.fn = fn, .user = user};
    STW_TRY(stw_finish_init(&self.finish, cluster, run));
    return follow(&self, cluster);
}
