#ifndef STW_TENSORFLOW_CLUSTER_REMOTE_SESSION_H
#define STW_TENSORFLOW_CLUSTER_REMOTE_SESSION_H

#include "tensorflow/model.h"

/* A raw session of a model that is placed on a cluster, on the server of this process's task. When
 * that server or a parameter server is lost, the creation or the run fails with STW_UNAVAILABLE and
 * names it. The caller owns the session. */
STW_MUST_USE stw_status *stw_tf_create_remote_session(stw_tf_model *model,
                                                      const stw_session_config *config,
                                                      stw_session **out);

#endif
