/* The chief's heartbeat, by which the servers and the evaluator know that it is alive. An answer
 * from its server proves nothing, since a C program's server is a separate process. Nor can they
 * watch for progress, since a healthy step may take any time. So a thread in the chief keeps
 * changing a variable on the chief's server. */
#ifndef STW_TENSORFLOW_CLUSTER_HEARTBEAT_H
#define STW_TENSORFLOW_CLUSTER_HEARTBEAT_H

#include <steward/coordinator.h>

#include "tensorflow/cluster/cluster.h"

/* Starts the chief's heartbeat thread. `*out` must start as NULL. Stop it even if this fails. */
STW_MUST_USE stw_status *stw_heartbeat_start(const stw_cluster *cluster, stw_coordinator **out);
void stw_heartbeat_stop(stw_coordinator *heartbeat);

/* Another task's view of the heartbeat. All fields but the first start as 0. */
typedef struct stw_heartbeat_monitor {
    /* If false, an answer from the chief's server is enough until the first beat is seen. That
     * allows for a chief that is a Python program or a plain session, which sends none. */
    bool expects_heartbeat;
    int64_t last_beat;
    double heard_at;
    double next_check_at;
} stw_heartbeat_monitor;

/* Call it in a loop. It reads the heartbeat at intervals, and fails once there has been none for
 * the cluster's `wait_secs`. */
STW_MUST_USE stw_status *stw_heartbeat_check(stw_heartbeat_monitor *monitor,
                                             const stw_cluster *cluster);

#endif
