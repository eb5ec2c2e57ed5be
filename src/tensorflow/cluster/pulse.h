/* How the tasks that only look on tell that the chief is alive. That its server answers proves
 * nothing, since a C program's server is another process. Nor does progress, since a healthy step
 * may take any time. So a thread of the chief's keeps changing a variable on its own server. */
#ifndef STW_TENSORFLOW_CLUSTER_PULSE_H
#define STW_TENSORFLOW_CLUSTER_PULSE_H

#include <steward/coordinator.h>

#include "tensorflow/cluster/cluster.h"

/* For the chief. Stop `out`, which starts as NULL, whether this fails or not. */
STW_MUST_USE stw_status *stw_pulse_start(const stw_cluster *cluster, stw_coordinator **out);
void stw_pulse_stop(stw_coordinator *pulse);

/* For the others. All but its first field start as 0. */
typedef struct stw_vigil {
    /* Otherwise a server that answers will do until the first beat. That is for a chief that may
     * be Python's, or a plain session. */
    bool expects_pulse;
    int64_t last_beat;
    double heard_at;
    double next_look_at;
} stw_vigil;

/* Feels for the pulse now and then, and fails once there has been none for the cluster's wait. */
STW_MUST_USE stw_status *stw_vigil_keep(stw_vigil *vigil, const stw_cluster *cluster);

#endif
