/* A cluster's tasks, and which of them this process is. */
#ifndef STW_TENSORFLOW_CLUSTER_CLUSTER_H
#define STW_TENSORFLOW_CLUSTER_CLUSTER_H

#include <steward/cluster.h>

#include "tensorflow/pool.h"

/* A task that has a server. */
typedef struct stw_member {
    stw_task task;
    const char *job;
    int index;
    const char *host; /* without an IPv6 address's brackets */
    const char *port;
    const char *device; /* "/job:worker/replica:0/task:1" */
    const char *target; /* "grpc://host:port" */
    const char *title;  /* for messages: "worker:1 at host:port" */
} stw_member;

struct stw_cluster {
    stw_cluster_options options; /* without the config */
    stw_member *members;         /* the chief, then the workers, then the parameter servers */
    size_t count;
    size_t trainer_count;
    const stw_member *holders; /* hold the variables: the parameter servers, or a lone chief */
    size_t holder_count;
    const stw_member *self; /* NULL for an evaluator */
    stw_task task;
    bool has_evaluator;
    stw_tf_pool pool;
};

static inline const stw_member *stw_cluster_chief(const stw_cluster *cluster) {
    return &cluster->members[0];
}

/* Whether this process is a chief or a worker. `cluster` may be NULL. */
static inline bool stw_cluster_trains(const stw_cluster *cluster) {
    return cluster &&
           (cluster->task.role == STW_TASK_CHIEF || cluster->task.role == STW_TASK_WORKER);
}

#endif
