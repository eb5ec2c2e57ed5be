/* Resource variables (VarHandleOp) and reference variables (VariableV2) behind one type. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/builder.h"

/* A handle's own type and shape say nothing about its value's. */
static stw_status *describe_resource(stw_tf_model *model, TF_Operation *op, stw_tensor_info *info) {
    TF_Status *outcome = TF_NewStatus();
    TF_DataType dtype = TF_FLOAT;
    TF_OperationGetAttrType(op, "dtype", &dtype, outcome);
    info->dtype = (stw_dtype)dtype;
    info->rank = (int)TF_OperationGetAttrMetadata(op, "shape", outcome).total_size;
    int64_t *dims = info->rank > 0 ? STW_TF_NEW(&model->pool, int64_t, (size_t)info->rank) : NULL;
    if (dims) TF_OperationGetAttrShape(op, "shape", dims, info->rank, outcome);
    info->dims = dims;
    STW_TRY(stw_tf_status(outcome));
    return info->rank > 0 && !dims ? stw_out_of_memory() : NULL;
}

static stw_status *add_variable(stw_tf_model *model, TF_Operation *op, bool is_resource) {
    const char *name = TF_OperationName(op);
    stw_tf_endpoint *endpoint;
    STW_TRY(stw_tf_endpoint_of(model, (TF_Output){op, 0}, name, &endpoint));
    if (is_resource) STW_TRY(describe_resource(model, op, &endpoint->base));
    STW_TRY(STW_RESERVE(&model->variables, 1));
    stw_tf_variable *variable = STW_TF_NEW(&model->pool, stw_tf_variable, 1);
    /* A copy, since devices.c may change the op's device. */
    const char *device = STW_TF_TEXT(&model->pool, "%s", TF_OperationDevice(op));
    if (!variable || !device) return stw_out_of_memory();
    *variable = (stw_tf_variable){
        .base = {.info = endpoint->base, .key = name, .device = device},
        .handle = endpoint->output,
        .is_resource = is_resource,
        .slice = "",
    };
    endpoint->variable = variable;
    bool is_the_models = strncmp(name, STW_TF_RUN_PREFIX, strlen(STW_TF_RUN_PREFIX)) != 0;
    if (is_the_models) model->variables.items[model->variables.count++] = variable;
    return NULL;
}

stw_status *stw_tf_find_variables(stw_tf_model *model) {
    size_t position = model->ops_seen;
    for (TF_Operation *op; (op = TF_GraphNextOperation(model->graph, &position));) {
        bool is_resource = stw_tf_is(op, "VarHandleOp");
        if (is_resource || stw_tf_is(op, "VariableV2") || stw_tf_is(op, "Variable"))
            STW_TRY(add_variable(model, op, is_resource));
        model->ops_seen = position;
    }
    for (const char *name;
         (name = stw_engine_collection(model->engine, STW_LOCAL_VARIABLES, model->locals_seen));
         model->locals_seen++) {
        stw_tf_variable *variable;
        STW_TRY(stw_status_annotate(stw_tf_variable_named(model, name, &variable),
                                    "in collection '" STW_LOCAL_VARIABLES "'"));
        variable->scope = STW_TF_LOCAL;
        if (!variable->in_own_saver) variable->base.key = NULL;
    }
    return NULL;
}

stw_tf_variable *stw_tf_variable_of(const stw_tf_model *model, TF_Operation *op) {
    const intptr_t key[] = {(intptr_t)op, 0};
    const stw_tf_endpoint *endpoint = stw_map_get(&model->endpoints, key, sizeof key);
    return endpoint ? endpoint->variable : NULL;
}

stw_status *stw_tf_variable_named(stw_tf_model *model, const char *name, stw_tf_variable **out) {
    *out = NULL;
    stw_tf_endpoint *endpoint;
    STW_TRY(stw_tf_resolve(model, name, STW_ROLE_ASSIGN, &endpoint));
    *out = endpoint->variable;
    return NULL;
}

static int compare_pointers(const void *left, const void *right) {
    return memcmp(left, right, sizeof(void *));
}

/* Reads are cached by the variable and the set `after`, so that a repeated call adds no op. */
static stw_status *read_after(stw_tf_builder *builder, const stw_tf_variable *variable,
                              const stw_tf_ops *after, TF_Output *out) {
    size_t count = after->list.count, size = (count + 1) * sizeof(void *);
    TF_Operation **key = malloc(size);
    if (!key) return stw_out_of_memory();
    memcpy(key, after->list.items, count * sizeof(void *));
    qsort(key, count, sizeof(void *), compare_pointers);
    key[count] = variable->handle.oper;

    stw_map *reads = &builder->model->last_reads;
    *out = (TF_Output){stw_map_get(reads, key, size), 0};
    if (!out->oper)
        *out =
            (variable->counts_runs ? stw_tf_add_count : stw_tf_add_read)(builder, variable, after);
    if (out->oper) stw_tf_keep_error(builder, stw_map_put(reads, key, size, out->oper));
    free(key);
    return builder->status;
}

stw_status *stw_tf_variable_read(stw_tf_model *model, stw_tf_variable *variable,
                                 const stw_tf_ops *after, TF_Output *out) {
    stw_tf_builder builder = {model, .prefix = STW_TF_RUN_PREFIX};
    if (after && after->list.count > 0) return read_after(&builder, variable, after, out);
    if (!variable->read.oper)
        variable->read =
            variable->is_resource ? stw_tf_add_read(&builder, variable, NULL) : variable->handle;
    *out = variable->read;
    return builder.status;
}

stw_status *stw_tf_variable_prepare_assign(stw_tf_model *model, stw_tf_variable *variable) {
    if (variable->assign) return NULL;
    stw_tf_builder builder = {model, .prefix = STW_TF_RUN_PREFIX};
    variable->new_value =
        STW_TF_ADD(&builder, "Placeholder", "value", .dtype = variable->base.info.dtype);
    variable->assign = stw_tf_add_assign(&builder, variable, variable->new_value);
    return builder.status;
}
