/* A session on a cluster that fails, instead of hanging, when a task is lost. */
#ifndef STW_TENSORFLOW_CLUSTER_REMOTE_SESSION_H
#define STW_TENSORFLOW_CLUSTER_REMOTE_SESSION_H

#include "tensorflow/model.h"

/* Creates a raw session, which the caller owns, on the server of this process's task. If that
 * server or a parameter server is lost, the creation or a run fails with STW_UNAVAILABLE and names
 * it. */
STW_MUST_USE stw_status *stw_tf_create_remote_session(stw_tf_model *model,
                                                      const stw_session_config *config,
                                                      stw_session **out);

#endif
