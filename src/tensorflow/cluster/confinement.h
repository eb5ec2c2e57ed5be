/* Keeps the process's server on its task's own address. */
#ifndef STW_TENSORFLOW_CLUSTER_CONFINEMENT_H
#define STW_TENSORFLOW_CLUSTER_CONFINEMENT_H

#include "tensorflow/cluster/cluster.h"

/* Before the server starts, and once in a process. Fails unless a socket that asks for every
 * interface gets that address, and unless the port is free. */
STW_MUST_USE stw_status *stw_confine(const stw_cluster *cluster);

/* After it has: fails unless the process listens on that address, and on no other. */
STW_MUST_USE stw_status *stw_check_confined(const stw_cluster *cluster);

#endif
