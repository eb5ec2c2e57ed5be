#include "tensorflow/call_walk.h"

#include <stdlib.h>

enum { MAX_CALL_DEPTH = 16 };

typedef struct walk {
    const Stw__GraphDef *graph;
    stw_tf_frame_fn *visit;
    void *user;
    bool enters_branches;
    bool is_whole;
} walk;

bool stw_tf_node_is(const Stw__NodeDef *node, const char *type) {
    return node && strcmp(node->op, type) == 0;
}

bool stw_tf_node_is_any(const Stw__NodeDef *node, const char *const *types) {
    while (*types && !stw_tf_node_is(node, *types)) types++;
    return *types;
}

const Stw__NodeDef *stw_tf_node_at(const stw_tf_frame *frame, const char *input) {
    return stw_map_get(&frame->by_name, input, strcspn(input, ":"));
}

TF_Operation *stw_tf_op_at(const stw_tf_frame *frame, const char *input) {
    return stw_map_get(&frame->ops, input, strcspn(input, ":"));
}

const char *stw_tf_source_of(const stw_tf_frame *frame, const char *input, bool *out_reshaped) {
    for (size_t hops = 0; hops < frame->node_count; hops++) {
        const Stw__NodeDef *node = stw_tf_node_at(frame, input);
        bool reshapes = out_reshaped && stw_tf_node_is(node, "Reshape");
        if (!node || !(reshapes || stw_tf_node_is(node, "Identity")) || node->n_input == 0) break;
        if (reshapes) *out_reshaped = true;
        input = node->input[0];
    }
    return input;
}

stw_tf_variable *stw_tf_variable_at(const stw_tf_frame *frame, const char *input) {
    TF_Operation *op = stw_tf_op_at(frame, stw_tf_source_of(frame, input, NULL));
    return stw_tf_variable_of(frame->model, op);
}

const ProtobufCBinaryData *stw_tf_constant_string(const stw_tf_frame *frame,
                                                  const Stw__NodeDef *node, size_t input,
                                                  size_t index) {
    const Stw__NodeDef *constant =
        input < node->n_input ? stw_tf_node_at(frame, node->input[input]) : NULL;
    const Stw__AttrValue *value = constant ? stw_tf_attribute(constant, "value") : NULL;
    if (!value || !value->tensor || value->tensor->n_string_val == 0) return NULL;
    size_t last = value->tensor->n_string_val - 1; /* the last value repeats to fill the shape */
    return &value->tensor->string_val[index < last ? index : last];
}

static const Stw__FunctionDef *find_function(const Stw__GraphDef *graph, const char *name) {
    for (size_t i = 0; graph->library && i < graph->library->n_function; i++) {
        const Stw__FunctionDef *function = graph->library->function[i];
        if (function->signature && strcmp(function->signature->name, name) == 0) return function;
    }
    return NULL;
}

static stw_status *walk_calls(walk *w, const stw_tf_frame *caller, const Stw__NodeDef *node);

/* Takes `outcome`, the status of filling `frame->ops`, and frees the frame's maps.
 * NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_CALL_DEPTH */
static stw_status *walk_frame(walk *w, stw_tf_frame *frame, stw_status *outcome) {
    for (size_t i = 0; !outcome && i < frame->node_count; i++)
        outcome = stw_map_put_text(&frame->by_name, frame->nodes[i]->name, frame->nodes[i]);
    for (size_t i = 0; !outcome && i < frame->node_count; i++)
        outcome = walk_calls(w, frame, frame->nodes[i]);
    if (!outcome) outcome = w->visit(w->user, frame);
    stw_map_free(&frame->by_name);
    stw_map_free(&frame->ops);
    return outcome;
}

/* A function's arguments are the last data inputs of the call: an If has its condition in front.
 * NOLINTNEXTLINE(misc-no-recursion) */
static stw_status *walk_call(walk *w, const stw_tf_frame *caller, const Stw__NodeDef *call,
                             const char *name) {
    const Stw__FunctionDef *function = find_function(w->graph, name);
    size_t inputs = 0, arguments = function ? function->signature->n_input_arg : 0;
    while (inputs < call->n_input && *call->input[inputs] != '^') inputs++;
    if (!function || arguments > inputs || caller->depth == MAX_CALL_DEPTH) {
        w->is_whole = false;
        return NULL;
    }
    stw_tf_frame frame = {caller->model, function->node, function->n_node,
                          .depth = caller->depth + 1};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < arguments; i++) {
        const char *passed = stw_tf_source_of(caller, call->input[inputs - arguments + i], NULL);
        status = stw_map_put_text(&frame.ops, function->signature->input_arg[i]->name,
                                  stw_tf_op_at(caller, passed));
    }
    return walk_frame(w, &frame, status);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static stw_status *walk_calls(walk *w, const stw_tf_frame *caller, const Stw__NodeDef *node) {
    const char *callee = stw_tf_callee(node);
    if (callee) return walk_call(w, caller, node, callee);
    for (size_t i = 0; w->enters_branches && i < node->n_attr; i++) {
        const Stw__AttrValue *value = node->attr[i]->value;
        if (value && value->func && value->func->name)
            STW_TRY(walk_call(w, caller, node, value->func->name));
    }
    return NULL;
}

/* Walks the graph's nodes that are in `wanted`, or all of them if that is NULL. */
static stw_status *walk_graph(walk *w, stw_tf_model *model, const stw_tf_ops *wanted) {
    const Stw__GraphDef *graph = w->graph;
    Stw__NodeDef **nodes = calloc(graph->n_node + 1, sizeof(void *));
    if (!nodes) return stw_out_of_memory();
    stw_tf_frame top = {.model = model, .nodes = nodes};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < graph->n_node; i++) {
        const char *name = graph->node[i]->name;
        TF_Operation *op = TF_GraphOperationByName(model->graph, name);
        if (wanted && !stw_tf_ops_contain(wanted, op)) continue;
        nodes[top.node_count++] = graph->node[i];
        status = stw_map_put_text(&top.ops, name, op);
    }
    status = walk_frame(w, &top, status);
    free(nodes);
    return status;
}

stw_status *stw_tf_walk(stw_tf_model *model, const Stw__GraphDef *graph, TF_Operation *root,
                        stw_tf_frame_fn *visit, void *user, bool *out_is_whole) {
    walk w = {graph, visit, user, .is_whole = true};
    stw_tf_ops needs = {0};
    stw_status *status = stw_tf_ops_add_with_needs(&needs, root);
    if (!status) status = walk_graph(&w, model, &needs);
    *out_is_whole = w.is_whole;
    stw_tf_ops_free(&needs);
    return status;
}

stw_status *stw_tf_walk_everything(stw_tf_model *model, const Stw__GraphDef *graph,
                                   stw_tf_frame_fn *visit, void *user) {
    return walk_graph(&(walk){graph, visit, user, .enters_branches = true}, model, NULL);
}
