#include "tensorflow/builder.h"

#include <stdlib.h>
#include <string.h>

#include "base/proto.h"

void stw_tf_keep_error(stw_tf_builder *builder, stw_status *status) {
    builder->status = stw_status_first(builder->status, status);
}

const char *stw_tf_unique_name(stw_tf_builder *builder, const char *name) {
    if (builder->status) return NULL;
    stw_tf_model *model = builder->model;
    char *unique = stw_format("%s%s", builder->prefix, name);
    while (unique && (TF_GraphOperationByName(model->graph, unique) ||
                      stw_map_get_text(&model->aliases, unique))) {
        free(unique);
        unique = stw_format("%s%s_%zu", builder->prefix, name, ++model->name_suffix);
    }
    unique = stw_tf_pool_keep(&model->pool, unique);
    if (!unique) builder->status = stw_out_of_memory();
    return unique;
}

static void add_inputs(TF_OperationDescription *op, const stw_tf_node *node) {
    if (node->list && node->list_first) TF_AddInputList(op, node->list, (int)node->list_count);
    for (size_t i = 0; i < STW_COUNT(node->inputs) && node->inputs[i].oper; i++)
        TF_AddInput(op, node->inputs[i]);
    if (node->list && !node->list_first) TF_AddInputList(op, node->list, (int)node->list_count);
    for (size_t i = 0; i < node->after_count; i++) TF_AddControlInput(op, node->after[i]);
}

/* In a cluster every op needs a task, or TensorFlow puts it on the one whose name sorts first. */
static const char *choose_device(stw_tf_builder *builder) {
    stw_tf_model *model = builder->model;
    if (model->dropped_task && builder->device)
        return builder->device + stw_tf_task_length(builder->device);
    if (!model->task) return builder->device ? builder->device : "";
    if (!builder->device) return model->task;
    const char *device = STW_TF_TEXT(&model->pool, "%s%s", model->task, builder->device);
    if (!device) builder->status = stw_out_of_memory();
    return device;
}

TF_Output stw_tf_add(stw_tf_builder *builder, const stw_tf_node *node) {
    const char *name = stw_tf_unique_name(builder, node->name ? node->name : node->type);
    const char *device = name ? choose_device(builder) : NULL;
    stw_buffer value = {0};
    if (device && node->value) {
        Stw__AttrValue attribute = STW__ATTR_VALUE__INIT;
        attribute.tensor = node->value;
        builder->status = stw_proto_pack(&attribute.base, &value);
    }
    if (builder->status) return (TF_Output){0};

    TF_Status *outcome = TF_NewStatus();
    TF_OperationDescription *op = TF_NewOperation(builder->model->graph, node->type, name);
    add_inputs(op, node);
    TF_SetDevice(op, device);
    if (node->dtype) TF_SetAttrType(op, "dtype", (TF_DataType)node->dtype);
    if (node->dtypes) TF_SetAttrTypeList(op, "dtypes", node->dtypes, (int)node->dtype_count);
    if (node->flag) TF_SetAttrBool(op, node->flag, node->flag_value);
    if (node->value) TF_SetAttrValueProto(op, "value", value.items, value.count, outcome);
    TF_Output output = {TF_FinishOperation(op, outcome), 0};
    stw_buffer_free(&value);
    builder->status = stw_status_annotate(stw_tf_status(outcome), "cannot add op '%s'", name);
    return output;
}

TF_Operation *stw_tf_add_group(stw_tf_builder *builder, const char *name, const stw_tf_ops *ops) {
    stw_tf_node group = {"NoOp", name, .after = ops->list.items, .after_count = ops->list.count};
    return stw_tf_add(builder, &group).oper;
}

/* `length` is that of a vector, or NULL for a scalar. */
static TF_Output add_constant(stw_tf_builder *builder, stw_dtype dtype, const size_t *length,
                              Stw__AttrValue__Tensor value) {
    Stw__TensorShape__Dim dim = STW__TENSOR_SHAPE__DIM__INIT, *dims = &dim;
    dim.has_size = true;
    dim.size = length ? (int64_t)*length : 0;
    Stw__TensorShape shape = STW__TENSOR_SHAPE__INIT;
    shape.n_dim = length ? 1 : 0;
    shape.dim = &dims;
    value.has_dtype = true;
    value.dtype = (int32_t)dtype;
    value.shape = &shape;
    return STW_TF_ADD(builder, "Const", .dtype = dtype, .value = &value);
}

TF_Output stw_tf_add_string(stw_tf_builder *builder, const char *text) {
    ProtobufCBinaryData bytes = stw_proto_bytes(text, strlen(text));
    Stw__AttrValue__Tensor value = STW__ATTR_VALUE__TENSOR__INIT;
    value.n_string_val = 1;
    value.string_val = &bytes;
    return add_constant(builder, STW_STRING, NULL, value);
}

TF_Output stw_tf_add_strings(stw_tf_builder *builder, const char *const *texts, size_t count) {
    Stw__AttrValue__Tensor value = STW__ATTR_VALUE__TENSOR__INIT;
    value.string_val = calloc(count + 1, sizeof *value.string_val);
    if (!value.string_val) stw_tf_keep_error(builder, stw_out_of_memory());
    for (size_t i = 0; value.string_val && i < count; i++)
        value.string_val[value.n_string_val++] = stw_proto_bytes(texts[i], strlen(texts[i]));
    TF_Output output = add_constant(builder, STW_STRING, &count, value);
    free(value.string_val);
    return output;
}

TF_Output stw_tf_add_integers(stw_tf_builder *builder, const int64_t *values, size_t count) {
    Stw__AttrValue__Tensor value = STW__ATTR_VALUE__TENSOR__INIT;
    value.n_int64_val = count;
    value.int64_val = (int64_t *)values;
    return add_constant(builder, STW_INT64, &count, value);
}

/* A constant without values is all zeros. */
TF_Output stw_tf_add_zeros(stw_tf_builder *builder, const stw_tensor_info *like) {
    TF_Output zero = add_constant(builder, like->dtype, NULL,
                                  (Stw__AttrValue__Tensor)STW__ATTR_VALUE__TENSOR__INIT);
    TF_Output shape = stw_tf_add_integers(builder, like->dims, (size_t)like->rank);
    return STW_TF_ADD(builder, "Fill", .inputs = {shape, zero});
}

TF_Output stw_tf_add_read(stw_tf_builder *builder, const stw_tf_variable *variable,
                          const stw_tf_ops *after) {
    return STW_TF_ADD(builder, variable->is_resource ? "ReadVariableOp" : "Identity", "read",
                      .inputs = {variable->handle},
                      .dtype = variable->is_resource ? variable->base.info.dtype : STW_NO_DTYPE,
                      .after = after ? after->list.items : NULL,
                      .after_count = after ? after->list.count : 0);
}

TF_Output stw_tf_add_count(stw_tf_builder *builder, const stw_tf_variable *variable,
                           const stw_tf_ops *after) {
    Stw__AttrValue__Tensor value = STW__ATTR_VALUE__TENSOR__INIT;
    value.n_int64_val = 1;
    value.int64_val = &(int64_t){1};
    TF_Output one = add_constant(builder, STW_INT64, NULL, value);
    TF_Output added =
        STW_TF_ADD(builder, "AssignAddVariableOp", "count", .inputs = {variable->handle, one},
                   .after = after->list.items, .after_count = after->list.count);
    return STW_TF_ADD(builder, "ReadVariableOp", "read", .inputs = {variable->handle},
                      .dtype = STW_INT64, .after = &added.oper, .after_count = 1);
}

TF_Operation *stw_tf_add_assign(stw_tf_builder *builder, const stw_tf_variable *variable,
                                TF_Output value) {
    /* Turn validate_shape off. Steward checks shapes itself, and a variable with unknown dimensions
     * may change shape. */
    stw_tf_node assign = {variable->is_resource ? "AssignVariableOp" : "Assign", "assign",
                          .inputs = {variable->handle, value}, .flag = "validate_shape"};
    return stw_tf_add(builder, &assign).oper;
}

stw_status *stw_tf_name_procedure(stw_tf_builder *builder, const stw_tf_procedure *procedure,
                                  const char *name, const char **out_name) {
    stw_tf_model *model = builder->model;
    stw_tf_procedure *kept = STW_TF_NEW(&model->pool, stw_tf_procedure, 1);
    stw_tf_endpoint *endpoint = STW_TF_NEW(&model->pool, stw_tf_endpoint, 1);
    if (!kept || !endpoint) return stw_out_of_memory();
    if (!(*out_name = stw_tf_unique_name(builder, name))) return NULL;
    *kept = *procedure;
    *endpoint = (stw_tf_endpoint){.base = {.name = *out_name, .rank = -1}, .procedure = kept};
    return stw_map_put_text(&model->aliases, *out_name, endpoint);
}
