/* Makes the process's TensorFlow server listen only on its task's address. TensorFlow binds to
 * every interface, so the program defines a bind() that substitutes that address. */
#ifndef STW_TENSORFLOW_CLUSTER_CONFINEMENT_H
#define STW_TENSORFLOW_CLUSTER_CONFINEMENT_H

#include "tensorflow/cluster/cluster.h"

/* Call it once in a process, before the server starts. Fails if the port is taken, or if a bind()
 * to every interface is not redirected to the task's address. */
STW_MUST_USE stw_status *stw_confine(const stw_cluster *cluster);

/* Call it after the server starts. Fails unless the process listens on the task's address alone. */
STW_MUST_USE stw_status *stw_check_confined(const stw_cluster *cluster);

#endif
