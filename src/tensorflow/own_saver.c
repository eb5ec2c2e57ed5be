/* Finds out what a model's own saver reads, and into which variables.
 *
 * Names do not tell: a SavedModel's keys are paths among Python objects. So this follows the
 * restore op, through the functions that it calls, from each assignment back to a RestoreV2. */
#include <stdlib.h>

#include "tensorflow/node_def.h"
#include "tensorflow/saver.h"

enum { MAX_CALL_DEPTH = 16 };

/* The graph, or the body of one call of a function. */
typedef struct frame {
    stw_tf_map nodes;     /* by name */
    stw_tf_map variables; /* by the name that they have here */
    size_t node_count;
    int depth;
} frame;

typedef struct tracer {
    stw_tf_model *model;
    const Stw__GraphDef *graph;
} tracer;

/* An input is "node", "node:1" or, in a function, "node:output:1". */
static void *look_up(const stw_tf_map *map, const char *input) {
    return stw_tf_map_get(map, input, strcspn(input, ":"));
}

static size_t output_index(const char *input) {
    const char *colon = strrchr(input, ':');
    return colon ? strtoul(colon + 1, NULL, 10) : 0;
}

static bool is(const Stw__NodeDef *node, const char *type) {
    return node && strcmp(node->op, type) == 0;
}

/* Goes back through the ops that only pass a value on. */
static const char *source_of(const frame *f, const char *input, bool *out_reshaped) {
    for (size_t hops = 0; hops < f->node_count; hops++) {
        const Stw__NodeDef *node = look_up(&f->nodes, input);
        if (!(is(node, "Identity") || is(node, "Reshape")) || node->n_input == 0) break;
        if (out_reshaped && is(node, "Reshape")) *out_reshaped = true;
        input = node->input[0];
    }
    return input;
}

static stw_tf_variable *variable_at(const frame *f, const char *input) {
    return look_up(&f->variables, source_of(f, input, NULL));
}

/* Copies element `index` of the constant that is input `input` of a RestoreV2. */
static stw_status *read_string(tracer *t, const frame *f, const Stw__NodeDef *restore, size_t input,
                               size_t index, const char **out) {
    const Stw__NodeDef *constant =
        input < restore->n_input ? look_up(&f->nodes, restore->input[input]) : NULL;
    const Stw__AttrValue *value = constant ? stw_tf_attribute(constant, "value") : NULL;
    if (!value || !value->tensor || value->tensor->n_string_val == 0)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "the keys that its op '%s' restores are not a plain constant; "
                                 "export the model without that saver",
                                 restore->name);
    size_t last = value->tensor->n_string_val - 1; /* which stands for any that follow */
    ProtobufCBinaryData text = value->tensor->string_val[index < last ? index : last];
    *out = STW_TF_TEXT(&t->model->pool, "%.*s", (int)text.len, text.len ? (char *)text.data : "");
    return *out ? NULL : stw_out_of_memory();
}

static stw_status *adopt_key(stw_tf_model *model, stw_tf_variable *variable, const char *key,
                             const char *slice) {
    variable->in_own_saver = true;
    variable->base.key = key;
    variable->slice = slice;
    if (*slice) return NULL; /* the key is that of all the parts */
    stw_tf_endpoint *endpoint;
    STW_TRY(stw_tf_endpoint_of(model, variable->handle, NULL, &endpoint));
    return stw_tf_map_put_text(&model->aliases, key, endpoint);
}

/* Adds an entry for output `index` of a RestoreV2, which sets `variable` unless that is NULL. */
static stw_status *trace_output(tracer *t, const frame *f, const Stw__NodeDef *restore,
                                size_t index, stw_tf_variable *variable, bool reshaped) {
    const Stw__AttrValue *dtypes = stw_tf_attribute(restore, "dtypes");
    if (!dtypes || !dtypes->list || index >= dtypes->list->n_type) return NULL;
    stw_tensor_info entry = {.rank = -1};
    if (variable && !reshaped) entry = variable->base.info;
    entry.dtype = (stw_dtype)dtypes->list->type[index];
    const char *slice;
    STW_TRY(read_string(t, f, restore, 1, index, &entry.name));
    STW_TRY(read_string(t, f, restore, 2, index, &slice));
    if (variable) STW_TRY(adopt_key(t->model, variable, entry.name, slice));
    return stw_tf_saver_add_entry(t->model, &t->model->own_saver, entry, slice);
}

static stw_status *trace_assign(tracer *t, const frame *f, const Stw__NodeDef *assign) {
    if (assign->n_input < 2) return NULL;
    bool reshaped = false;
    const char *value = source_of(f, assign->input[1], &reshaped);
    const Stw__NodeDef *restore = look_up(&f->nodes, value);
    if (!is(restore, "RestoreV2")) return NULL;
    return trace_output(t, f, restore, output_index(value), variable_at(f, assign->input[0]),
                        reshaped);
}

/* Adds the outputs that no variable took, such as a table's. */
static stw_status *trace_others(tracer *t, const frame *f, const Stw__NodeDef *restore) {
    const Stw__AttrValue *dtypes = stw_tf_attribute(restore, "dtypes");
    for (size_t i = 0; dtypes && dtypes->list && i < dtypes->list->n_type; i++)
        STW_TRY(trace_output(t, f, restore, i, NULL, false));
    return NULL;
}

static const Stw__FunctionDef *find_function(const Stw__GraphDef *graph, const char *name) {
    for (size_t i = 0; name && graph->library && i < graph->library->n_function; i++) {
        const Stw__FunctionDef *function = graph->library->function[i];
        if (function->signature && strcmp(function->signature->name, name) == 0) return function;
    }
    return NULL;
}

static stw_status *trace_nodes(tracer *t, frame *f, Stw__NodeDef *const *nodes, size_t count);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_CALL_DEPTH */
static stw_status *trace_call(tracer *t, const frame *caller, const Stw__NodeDef *call) {
    const Stw__FunctionDef *function = find_function(t->graph, stw_tf_callee(call));
    if (!function || caller->depth == MAX_CALL_DEPTH) return NULL;
    frame f = {.depth = caller->depth + 1};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < function->signature->n_input_arg && i < call->n_input; i++)
        status = stw_tf_map_put_text(&f.variables, function->signature->input_arg[i]->name,
                                     variable_at(caller, call->input[i]));
    if (!status) status = trace_nodes(t, &f, function->node, function->n_node);
    stw_tf_map_free(&f.nodes);
    stw_tf_map_free(&f.variables);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static stw_status *trace_nodes(tracer *t, frame *f, Stw__NodeDef *const *nodes, size_t count) {
    f->node_count = count;
    for (size_t i = 0; i < count; i++)
        STW_TRY(stw_tf_map_put_text(&f->nodes, nodes[i]->name, nodes[i]));
    for (size_t i = 0; i < count; i++) {
        bool assigns = is(nodes[i], "Assign") || is(nodes[i], "AssignVariableOp");
        STW_TRY(assigns ? trace_assign(t, f, nodes[i]) : trace_call(t, f, nodes[i]));
    }
    for (size_t i = 0; i < count; i++)
        if (is(nodes[i], "RestoreV2")) STW_TRY(trace_others(t, f, nodes[i]));
    return NULL;
}

static stw_status *trace(stw_tf_model *model, const Stw__GraphDef *graph) {
    stw_tf_ops needs = {0};
    frame top = {0};
    Stw__NodeDef **nodes = calloc(graph->n_node + 1, sizeof(void *));
    if (!nodes) return stw_out_of_memory();
    stw_status *status = stw_tf_ops_add_with_needs(&needs, model->own_saver.restore);
    size_t count = 0;
    for (size_t i = 0; !status && i < graph->n_node; i++) {
        const char *name = graph->node[i]->name;
        TF_Operation *op = TF_GraphOperationByName(model->graph, name);
        if (!stw_tf_ops_contain(&needs, op)) continue;
        nodes[count++] = graph->node[i];
        status = stw_tf_map_put_text(&top.variables, name, stw_tf_variable_of(model, op));
    }
    if (!status) status = trace_nodes(&(tracer){model, graph}, &top, nodes, count);
    stw_tf_map_free(&top.nodes);
    stw_tf_map_free(&top.variables);
    stw_tf_ops_free(&needs);
    free(nodes);
    return status;
}

static stw_status *find_def(stw_tf_model *model, const Stw__SaverDef **out) {
    *out = model->meta->saver;
    const Stw__CollectionDef *savers = stw_tf_file_collection(model, STW_TF_SAVERS);
    if (*out || !savers || !savers->bytes || savers->bytes->n_value == 0) return NULL;
    if (savers->bytes->n_value > 1)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "More than one item in its collection 'savers'; export it with "
                                 "the one to use as its saver_def");
    void *def;
    STW_TRY(stw_tf_unpack(model, &stw__saver_def__descriptor, savers->bytes->value[0], &def));
    *out = def;
    return NULL;
}

static stw_status *find_op(stw_tf_model *model, const char *name, stw_role role, TF_Output *out) {
    stw_tf_endpoint *endpoint;
    STW_TRY(stw_status_annotate(stw_tf_resolve(model, name, role, &endpoint), "in its saver"));
    *out = endpoint->output;
    return NULL;
}

stw_status *stw_tf_load_saver(stw_tf_model *model, const Stw__GraphDef *graph) {
    const Stw__SaverDef *def;
    STW_TRY(find_def(model, &def));
    /* One that writes the format from before bundles is of no use; Steward builds another. */
    if (!def || def->version != STW_TF_BUNDLE_FORMAT || !*def->restore_op) return NULL;

    stw_tf_saver *saver = &model->own_saver;
    TF_Output save, restore;
    STW_TRY(find_op(model, def->filename_tensor, STW_ROLE_FEED, &saver->filename));
    STW_TRY(find_op(model, def->save_tensor, STW_ROLE_TARGET, &save));
    STW_TRY(find_op(model, def->restore_op, STW_ROLE_TARGET, &restore));
    saver->def = *def;
    saver->save = save.oper;
    saver->restore = restore.oper;
    for (size_t i = 0; i < model->variables.count; i++) model->variables.items[i]->base.key = NULL;
    return trace(model, graph);
}
