/* Traces each value that a model's own saver writes back to its variable or constant, so that a
 * snapshot can replace the save op. If any op is not understood, the save op is used. */
#include "tensorflow/call_walk.h"
#include "tensorflow/snapshot.h"

enum { FIRST_VALUE = 3 }; /* a SaveV2 takes the prefix, the keys and the slices first */

/* Whether the op only names files, or reads or passes on values, so that skipping it loses
 * nothing. */
static bool is_harmless(const Stw__NodeDef *node) {
    static const char *const types[] = {
        "Const",
        "DisableCopyOnRead",
        "Identity",
        "MergeV2Checkpoints",
        "NoOp",
        "Pack",
        "PartitionedCall",
        "Placeholder",
        "PlaceholderWithDefault",
        "ReadVariableOp",
        "Select",
        "SelectV2",
        "ShardedFilename",
        "StatefulPartitionedCall",
        "StaticRegexFullMatch",
        "StringJoin",
        "VarHandleOp",
        "Variable",
        "VariableV2",
        NULL,
    };
    return stw_tf_node_is_any(node, types);
}

static TF_Operation *origin_of(const stw_tf_frame *frame, const char *input) {
    input = stw_tf_source_of(frame, input, NULL);
    const Stw__NodeDef *node = stw_tf_node_at(frame, input);
    bool is_read = stw_tf_node_is(node, "ReadVariableOp") && node->n_input > 0;
    const stw_tf_variable *variable = stw_tf_variable_at(frame, is_read ? node->input[0] : input);
    if (variable) return variable->is_resource == is_read ? variable->handle.oper : NULL;
    TF_Operation *op = stw_tf_op_at(frame, input);
    return op && stw_tf_is(op, "Const") ? op : NULL;
}

static stw_status *trace_write(const stw_tf_frame *frame, const Stw__NodeDef *write,
                               bool *is_plain) {
    stw_tf_saver *saver = &frame->model->own_saver;
    for (size_t i = 0; FIRST_VALUE + i < write->n_input; i++) {
        const char *input = write->input[FIRST_VALUE + i];
        if (input[0] == '^') break;
        const ProtobufCBinaryData *key = stw_tf_constant_string(frame, write, 1, i);
        const ProtobufCBinaryData *slice = stw_tf_constant_string(frame, write, 2, i);
        TF_Operation *origin = origin_of(frame, input);
        if (key && slice && slice->len == 0 && origin &&
            stw_map_get(&saver->keys, key->data, key->len))
            STW_TRY(stw_map_put(&saver->sources, key->data, key->len, origin));
        else
            *is_plain = false;
    }
    return NULL;
}

static stw_status *trace_frame(void *is_plain, const stw_tf_frame *frame) {
    for (size_t i = 0; i < frame->node_count; i++) {
        if (stw_tf_node_is(frame->nodes[i], "SaveV2"))
            STW_TRY(trace_write(frame, frame->nodes[i], is_plain));
        else if (!is_harmless(frame->nodes[i]))
            *(bool *)is_plain = false;
    }
    return NULL;
}

stw_status *stw_tf_trace_sources(stw_tf_model *model, const Stw__GraphDef *graph) {
    bool is_plain = true;
    bool is_whole = false;
    STW_TRY(stw_tf_walk(model, graph, model->own_saver.save, trace_frame, &is_plain, &is_whole));
    if (!is_plain || !is_whole) stw_map_free(&model->own_saver.sources);
    return NULL;
}
