/* Reading a TF_Graph. */
#ifndef STW_TENSORFLOW_GRAPH_H
#define STW_TENSORFLOW_GRAPH_H

#include <steward/tensor.h>
#include <tensorflow/c/c_api.h>

#include "base/map.h"
#include "graph.pb-c.h"
#include "tensorflow/pool.h"

/* Deletes `outcome`, and returns its error as a stw_status, or NULL. */
STW_MUST_USE stw_status *stw_tf_status(TF_Status *outcome);

/* Gives the graph's current GraphDef. Free it with stw_proto_free(). */
STW_MUST_USE stw_status *stw_tf_read_graph(TF_Graph *graph, Stw__GraphDef **out);

/* Returns the length of the task in a device name: "/job:ps/task:1" in
 * "/job:ps/task:1/device:GPU:0". */
size_t stw_tf_task_length(const char *device);

bool stw_tf_is(TF_Operation *op, const char *type);

/* Whether `op` is a placeholder without a default. */
static inline bool stw_tf_must_be_fed(TF_Operation *op) {
    return stw_tf_is(op, "Placeholder") || stw_tf_is(op, "PlaceholderV2");
}

static inline bool stw_tf_same(TF_Output a, TF_Output b) {
    return a.oper == b.oper && a.index == b.index;
}

/* Looks up "op:1", or "op", which gets the index -1. `out->oper` is NULL if there is no such op.
 * The index is not checked. */
STW_MUST_USE stw_status *stw_tf_find(TF_Graph *graph, const char *name, TF_Output *out);

/* Fills in the type and shape of `output`. A reference type is given as the type of its value. */
STW_MUST_USE stw_status *stw_tf_describe(TF_Graph *graph, TF_Output output, stw_tf_pool *pool,
                                         stw_tensor_info *out);

/* A set of ops, in the order that they were added. Starts as {0}. */
typedef struct stw_tf_ops {
    STW_ARRAY(TF_Operation *) list;
    stw_map members;
} stw_tf_ops;

STW_MUST_USE stw_status *stw_tf_ops_add(stw_tf_ops *ops, TF_Operation *op);
bool stw_tf_ops_contain(const stw_tf_ops *ops, TF_Operation *op);
void stw_tf_ops_free(stw_tf_ops *ops);

STW_MUST_USE stw_status *stw_tf_ops_add_control_inputs(stw_tf_ops *ops, TF_Operation *op);

/* Adds every op that the set depends on, stopping at the tensors in `fed`. */
STW_MUST_USE stw_status *stw_tf_ops_add_needs(stw_tf_ops *ops, const TF_Output *fed,
                                              size_t fed_count);

/* Adds `op` and all that it needs. */
STW_MUST_USE stw_status *stw_tf_ops_add_with_needs(stw_tf_ops *ops, TF_Operation *op);

/* Returns the index of `output` in `outputs`, or `count` if it is not there. */
size_t stw_tf_position(const TF_Output *outputs, size_t count, TF_Output output);

#endif
