/* Visits the nodes that an op needs, through the functions that they call. */
#ifndef STW_TENSORFLOW_CALL_WALK_H
#define STW_TENSORFLOW_CALL_WALK_H

#include "tensorflow/model.h"
#include "tensorflow/node_def.h"

/* The graph, or the body of one call of a function. */
typedef struct stw_tf_frame {
    stw_tf_model *model;
    Stw__NodeDef *const *nodes;
    size_t node_count;
    stw_map by_name;
    stw_map ops; /* top-level ops by name; in a function, by the argument that passes them */
    int depth;
} stw_tf_frame;

/* Called for each frame, after the frames of the functions that it calls. */
typedef stw_status *stw_tf_frame_fn(void *user, const stw_tf_frame *frame);

/* Visits `root` and the nodes that it depends on. `out_is_whole` is false if a call could not be
 * followed. */
STW_MUST_USE stw_status *stw_tf_walk(stw_tf_model *model, const Stw__GraphDef *graph,
                                     TF_Operation *root, stw_tf_frame_fn *visit, void *user,
                                     bool *out_is_whole);

/* Visits the whole graph, and the branches and loop bodies too. */
STW_MUST_USE stw_status *stw_tf_walk_everything(stw_tf_model *model, const Stw__GraphDef *graph,
                                                stw_tf_frame_fn *visit, void *user);

bool stw_tf_node_is(const Stw__NodeDef *node, const char *type);
bool stw_tf_node_is_any(const Stw__NodeDef *node, const char *const *types); /* up to a NULL */

/* An input is "node", "node:1" or, in a function, "node:output:1". These give NULL if it is not a
 * node of this frame, or does not stand for an op of the graph. */
const Stw__NodeDef *stw_tf_node_at(const stw_tf_frame *frame, const char *input);
TF_Operation *stw_tf_op_at(const stw_tf_frame *frame, const char *input);

/* Returns the input that `input` passes on, following Identity ops backwards. Given `out_reshaped`,
 * it follows Reshape ops too, and sets the flag if it does. */
const char *stw_tf_source_of(const stw_tf_frame *frame, const char *input, bool *out_reshaped);

/* The variable whose handle `input` is, or NULL. */
stw_tf_variable *stw_tf_variable_at(const stw_tf_frame *frame, const char *input);

/* Returns element `index` of the string constant that is input `input` of `node`, or NULL if that
 * input is not a string constant. */
const ProtobufCBinaryData *stw_tf_constant_string(const stw_tf_frame *frame,
                                                  const Stw__NodeDef *node, size_t input,
                                                  size_t index);

#endif
