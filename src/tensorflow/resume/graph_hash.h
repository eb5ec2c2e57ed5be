/* Hashes what a graph computes, whatever its nodes and functions are called.
 *
 * A node's hash covers its op, its attributes and the hashes of its inputs, and so all that it
 * depends on. A call is hashed as if its function were inlined. Checkpoints store the results, so
 * any change to what goes into a hash stops existing runs from resuming. */
#ifndef STW_TENSORFLOW_RESUME_GRAPH_HASH_H
#define STW_TENSORFLOW_RESUME_GRAPH_HASH_H

#include "tensorflow/graph.h"

uint64_t stw_tf_hash_bytes(const void *data, size_t size);
uint64_t stw_tf_hash_text(const char *text);

/* Combines two hashes, in an order-dependent way. Where order must not matter, add them instead. */
uint64_t stw_tf_mix(uint64_t a, uint64_t b);

/* What a node of the graph stands for beyond its attributes, such as a table's contents. */
typedef struct stw_tf_tag {
    uint64_t hash;
    bool replaces_attributes;
} stw_tf_tag;

typedef struct stw_tf_hashed_node {
    const Stw__NodeDef *node;
    uint64_t own;   /* of its op and attributes */
    uint64_t whole; /* with its tag and inputs */
    bool is_in_function;
} stw_tf_hashed_node;

typedef struct stw_tf_hash_job {
    const Stw__GraphDef *graph;
    const stw_map *tags; /* by the node's name */
    stw_status *(*visit)(void *user, const stw_tf_hashed_node *node);
    void *user;
} stw_tf_hash_job;

/* Hashes `roots` and all that they need, and visits each such node. */
STW_MUST_USE stw_status *stw_tf_hash_graph(const stw_tf_hash_job *job, const stw_tf_ops *roots,
                                           uint64_t *out);

#endif
