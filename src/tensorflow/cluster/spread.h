/* Balances a model's variables over the parameter servers. */
#ifndef STW_TENSORFLOW_CLUSTER_SPREAD_H
#define STW_TENSORFLOW_CLUSTER_SPREAD_H

#include "tensorflow/cluster/cluster.h"
#include "tensorflow/model.h"

/* Fills `out` with a map from the name of each shared variable to the stw_member that holds it. The
 * result depends only on the model and the cluster, so every task computes the same one. */
STW_MUST_USE stw_status *stw_tf_spread(stw_tf_model *model, const Stw__GraphDef *graph,
                                       const stw_cluster *cluster, stw_map *out);

#endif
