#include "tensorflow/cluster/heartbeat.h"

#include <math.h>

#include "base/clock.h"
#include "tensorflow/cluster/contact.h"
#include "tensorflow/cluster/control.h"

/* Ignores a failed write: the chief's own session notices a lost server. */
static stw_status *beat(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    const stw_cluster *cluster = user;
    stw_contact_write(cluster, cluster->self, STW_HEARTBEAT, llround(stw_wall_time() * 1e6));
    return NULL;
}

stw_status *stw_heartbeat_start(const stw_cluster *cluster, stw_coordinator **out) {
    stw_looper looper = STW_LOOPER_INIT;
    looper.name = "pulse";
    looper.interval_secs = fmin(1, cluster->options.wait_secs / 4);
    looper.run = beat;
    looper.user = (void *)cluster;
    STW_TRY(stw_coordinator_create(0, out));
    return stw_coordinator_loop(*out, &looper);
}

void stw_heartbeat_stop(stw_coordinator *heartbeat) {
    if (!heartbeat) return;
    stw_status_warn(stw_coordinator_request_stop(heartbeat, NULL));
    stw_status_warn(stw_coordinator_join(heartbeat, STW_FOREVER, false)); /* a beat has a timeout */
    stw_coordinator_destroy(heartbeat);
}

/* Returns NULL if the chief seems to be alive. */
static stw_status *check_chief(stw_heartbeat_monitor *monitor, const stw_cluster *cluster) {
    const stw_member *chief = stw_cluster_chief(cluster);
    int64_t latest;
    stw_status *failure = stw_contact_read(cluster, chief, STW_HEARTBEAT, &latest);
    if (failure) { /* the server is gone, or else a step keeps all of its threads busy */
        stw_status_free(failure);
        return stw_probe(cluster, chief, &(uint64_t){0});
    }
    bool is_new = latest != 0 && latest != monitor->last_beat;
    monitor->last_beat = latest;
    monitor->expects_heartbeat |= latest != 0;
    if (is_new || !monitor->expects_heartbeat) return NULL;
    return stw_status_format(STW_UNAVAILABLE, "%s has a server, but its program is not training",
                             chief->title);
}

stw_status *stw_heartbeat_check(stw_heartbeat_monitor *monitor, const stw_cluster *cluster) {
    const stw_cluster_options *options = &cluster->options;
    if (monitor->next_check_at == 0) monitor->heard_at = stw_now();
    if (stw_now() < monitor->next_check_at) return NULL;
    stw_status *silence = check_chief(monitor, cluster);
    monitor->next_check_at = stw_now() + fmin(options->timeout_secs, options->wait_secs / 4);
    if (!silence) monitor->heard_at = stw_now();
    if (silence && stw_now() - monitor->heard_at >= options->wait_secs)
        return stw_status_annotate(silence, "gave up after waiting %g s for the chief",
                                   options->wait_secs);
    stw_status_free(silence);
    return NULL;
}
