#include "tensorflow/cluster/pulse.h"

#include <math.h>

#include "base/clock.h"
#include "tensorflow/cluster/board.h"
#include "tensorflow/cluster/contact.h"

/* A server that is away is for the chief's own session to notice. */
static stw_status *beat(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    const stw_cluster *cluster = user;
    stw_contact_write(cluster, cluster->self, STW_PULSE, llround(stw_wall_time() * 1e6));
    return NULL;
}

stw_status *stw_pulse_start(const stw_cluster *cluster, stw_coordinator **out) {
    stw_looper looper = STW_LOOPER_INIT;
    looper.name = "pulse";
    looper.interval_secs = fmin(1, cluster->options.wait_secs / 4);
    looper.run = beat;
    looper.user = (void *)cluster;
    STW_TRY(stw_coordinator_create(0, out));
    return stw_coordinator_loop(*out, &looper);
}

void stw_pulse_stop(stw_coordinator *pulse) {
    if (!pulse) return;
    stw_status_warn(stw_coordinator_request_stop(pulse, NULL));
    stw_status_warn(stw_coordinator_join(pulse, STW_FOREVER, false)); /* a beat times out */
    stw_coordinator_destroy(pulse);
}

static stw_status *feel(stw_vigil *vigil, const stw_cluster *cluster) {
    const stw_member *chief = stw_cluster_chief(cluster);
    int64_t latest;
    stw_status *failure = stw_contact_read(cluster, chief, STW_PULSE, &latest);
    if (failure) { /* the server is gone, or else a step keeps all of its threads busy */
        stw_status_free(failure);
        return stw_probe(cluster, chief, &(uint64_t){0});
    }
    bool is_new = latest != 0 && latest != vigil->last_beat;
    vigil->last_beat = latest;
    vigil->expects_pulse |= latest != 0;
    if (is_new || !vigil->expects_pulse) return NULL;
    return stw_status_format(STW_UNAVAILABLE, "%s has a server, but its program is not training",
                             chief->title);
}

stw_status *stw_vigil_keep(stw_vigil *vigil, const stw_cluster *cluster) {
    const stw_cluster_options *options = &cluster->options;
    if (vigil->next_look_at == 0) vigil->heard_at = stw_now();
    if (stw_now() < vigil->next_look_at) return NULL;
    stw_status *silence = feel(vigil, cluster);
    vigil->next_look_at = stw_now() + fmin(options->timeout_secs, options->wait_secs / 4);
    if (!silence) vigil->heard_at = stw_now();
    if (silence && stw_now() - vigil->heard_at >= options->wait_secs)
        return stw_status_annotate(silence, "gave up after waiting %g s for the chief",
                                   options->wait_secs);
    stw_status_free(silence);
    return NULL;
}
