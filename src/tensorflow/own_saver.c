/* Finds out what a model's own saver reads, and into which variables.
 *
 * Names do not tell: a SavedModel's keys are paths among Python objects. So this follows the
 * restore op, through the functions that it calls, from each assignment back to a RestoreV2. */
#include <stdlib.h>

#include "tensorflow/call_walk.h"
#include "tensorflow/snapshot.h"

static size_t output_index(const char *input) {
    const char *colon = strrchr(input, ':');
    return colon ? strtoul(colon + 1, NULL, 10) : 0;
}

/* Copies element `index` of the constant that is input `input` of a RestoreV2. */
static stw_status *read_string(const stw_tf_frame *f, const Stw__NodeDef *restore, size_t input,
                               size_t index, const char **out) {
    const ProtobufCBinaryData *text = stw_tf_constant_string(f, restore, input, index);
    if (!text)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "the keys that its op '%s' restores are not a plain constant; "
                                 "export the model without that saver",
                                 restore->name);
    *out =
        STW_TF_TEXT(&f->model->pool, "%.*s", (int)text->len, text->len ? (char *)text->data : "");
    return *out ? NULL : stw_out_of_memory();
}

static stw_status *adopt_key(stw_tf_model *model, stw_tf_variable *variable, const char *key,
                             const char *slice) {
    model->own_saver.only_assigns &= !variable->in_own_saver;
    variable->in_own_saver = true;
    variable->base.key = key;
    variable->slice = slice;
    if (*slice) return NULL; /* the key is that of all the parts */
    stw_tf_endpoint *endpoint;
    STW_TRY(stw_tf_endpoint_of(model, variable->handle, NULL, &endpoint));
    return stw_map_put_text(&model->aliases, key, endpoint);
}

/* Adds an entry for output `index` of a RestoreV2, which sets `variable` unless that is NULL. */
static stw_status *trace_output(const stw_tf_frame *f, const Stw__NodeDef *restore, size_t index,
                                stw_tf_variable *variable, bool reshaped) {
    const Stw__AttrValue *dtypes = stw_tf_attribute(restore, "dtypes");
    if (!dtypes || !dtypes->list || index >= dtypes->list->n_type) return NULL;
    stw_tensor_info entry = {.rank = -1};
    if (variable && !reshaped) entry = variable->base.info;
    entry.dtype = (stw_dtype)dtypes->list->type[index];
    const char *slice;
    STW_TRY(read_string(f, restore, 1, index, &entry.name));
    STW_TRY(read_string(f, restore, 2, index, &slice));
    if (variable) STW_TRY(adopt_key(f->model, variable, entry.name, slice));
    return stw_tf_saver_add_entry(f->model, &f->model->own_saver, entry, slice);
}

static stw_status *trace_assign(const stw_tf_frame *f, const Stw__NodeDef *assign) {
    if (assign->n_input < 2) return NULL;
    bool reshaped = false;
    const char *value = stw_tf_source_of(f, assign->input[1], &reshaped);
    const Stw__NodeDef *restore = stw_tf_node_at(f, value);
    if (!stw_tf_node_is(restore, "RestoreV2")) return NULL;
    return trace_output(f, restore, output_index(value), stw_tf_variable_at(f, assign->input[0]),
                        reshaped);
}

/* Adds entries for the outputs that are not assigned to a variable, such as a table's. */
static stw_status *trace_others(const stw_tf_frame *f, const Stw__NodeDef *restore) {
    const Stw__AttrValue *dtypes = stw_tf_attribute(restore, "dtypes");
    for (size_t i = 0; dtypes && dtypes->list && i < dtypes->list->n_type; i++)
        STW_TRY(trace_output(f, restore, i, NULL, false));
    return NULL;
}

/* Whether the node reads the saver's file, assigns what was read to a variable, or has no effect.
 */
static bool is_understood(const stw_tf_frame *f, const Stw__NodeDef *node) {
    static const char *const idle[] = {"Const",
                                       "Identity",
                                       "NoOp",
                                       "PartitionedCall",
                                       "Placeholder",
                                       "PlaceholderWithDefault",
                                       "StatefulPartitionedCall",
                                       "VarHandleOp",
                                       NULL};
    if (node->n_input >= 2 && stw_tf_node_is(node, "RestoreV2"))
        return stw_tf_op_at(f, stw_tf_source_of(f, node->input[0], NULL)) ==
               f->model->own_saver.filename.oper;
    if (node->n_input >= 2 && stw_tf_node_is(node, "AssignVariableOp"))
        return stw_tf_variable_at(f, node->input[0]) &&
               stw_tf_node_is(stw_tf_node_at(f, stw_tf_source_of(f, node->input[1], NULL)),
                              "RestoreV2");
    return stw_tf_node_is_any(node, idle);
}

static stw_status *trace_frame(void *unused, const stw_tf_frame *f) {
    (void)unused;
    for (size_t i = 0; i < f->node_count; i++)
        f->model->own_saver.only_assigns &= is_understood(f, f->nodes[i]);
    for (size_t i = 0; i < f->node_count; i++)
        if (stw_tf_node_is(f->nodes[i], "Assign") ||
            stw_tf_node_is(f->nodes[i], "AssignVariableOp"))
            STW_TRY(trace_assign(f, f->nodes[i]));
    for (size_t i = 0; i < f->node_count; i++)
        if (stw_tf_node_is(f->nodes[i], "RestoreV2")) STW_TRY(trace_others(f, f->nodes[i]));
    return NULL;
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
    /* A saver of the V1 checkpoint format is ignored, and Steward builds its own. */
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
    bool is_whole = false;
    saver->only_assigns = true;
    STW_TRY(stw_tf_walk(model, graph, saver->restore, trace_frame, NULL, &is_whole));
    saver->only_assigns &= is_whole;
    return stw_tf_trace_sources(model, graph);
}
