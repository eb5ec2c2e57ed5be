/* Places a model that was exported for one machine on a cluster's tasks. A graph's devices are
 * fixed when it is imported, but only an imported graph shows what its variables are. So the model
 * is loaded twice: unplaced, to find the variables, and then placed. */
#ifndef STW_TENSORFLOW_CLUSTER_PLACEMENT_H
#define STW_TENSORFLOW_CLUSTER_PLACEMENT_H

#include "tensorflow/cluster/cluster.h"
#include "tensorflow/model.h"

/* Call these before and after loading `model`. They borrow `unplaced` in between. */
STW_MUST_USE stw_status *stw_tf_placement_begin(stw_tf_model *model, const stw_cluster *cluster,
                                                stw_tf_model *unplaced);
STW_MUST_USE stw_status *stw_tf_placement_end(stw_tf_model *model);

/* Appends `graph` to `out`, encoded, with a task assigned to every node. It also removes the file's
 * own task names, and the colocation constraints in functions, from `graph` itself. */
STW_MUST_USE stw_status *stw_tf_place_graph(stw_tf_model *model, Stw__GraphDef *graph,
                                            stw_buffer *out);

/* Fails if the path has glob characters. A server's restore op would expand them, and cannot use
 * the aliases with which restore.c avoids that in this process. */
STW_MUST_USE stw_status *stw_tf_check_shared_path(const char *path);

#endif
