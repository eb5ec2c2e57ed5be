/* Which placeholders a run needs, and which variables it may change. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/builder.h"

/* TensorFlow sets this attribute on a function call, to order the calls within another function. */
#define READ_ONLY_INPUTS "_read_only_resource_inputs"

static stw_status *is_declared_read_only(TF_Input input, bool *out) {
    int count = TF_OperationNumInputs(input.oper);
    int64_t *indices = malloc((size_t)count * sizeof *indices);
    if (!indices) return stw_out_of_memory();
    for (int i = 0; i < count; i++) indices[i] = -1;
    TF_Status *outcome = TF_NewStatus(); /* without the attribute, `indices` is untouched */
    TF_OperationGetAttrIntList(input.oper, READ_ONLY_INPUTS, indices, count, outcome);
    TF_DeleteStatus(outcome);
    for (int i = 0; i < count; i++) *out |= indices[i] == input.index;
    free(indices);
    return NULL;
}

/* An op that changes a reference variable asks for the reference, and not for the value. */
static stw_status *only_reads(const stw_tf_variable *variable, TF_Input input, bool *out) {
    static const char *const readers[] = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd",
                                          "VariableShape", "VarIsInitializedOp"};
    *out = !variable->is_resource &&
           TF_OperationInputType(input) == (TF_DataType)variable->base.info.dtype;
    for (size_t i = 0; i < STW_COUNT(readers); i++) *out |= stw_tf_is(input.oper, readers[i]);
    return *out ? NULL : is_declared_read_only(input, out);
}

static stw_status *find_written(stw_tf_model *model, TF_Operation *op, stw_tf_ops *written) {
    for (TF_Input input = {op, 0}; input.index < TF_OperationNumInputs(op); input.index++) {
        TF_Operation *source = TF_OperationInput(input).oper;
        const stw_tf_variable *variable = stw_tf_variable_of(model, source);
        if (!variable || stw_dtype_size(variable->base.info.dtype) == 0) continue;
        bool is_unchanged;
        STW_TRY(only_reads(variable, input, &is_unchanged));
        if (!is_unchanged) STW_TRY(stw_tf_ops_add(written, source));
    }
    return NULL;
}

static stw_status *describe_all(stw_tf_model *model, const stw_tf_ops *ops,
                                const stw_tensor_info **out, size_t *out_count) {
    stw_tensor_info *infos = STW_TF_NEW(&model->pool, stw_tensor_info, ops->list.count);
    if (!infos) return stw_out_of_memory();
    for (size_t i = 0; i < ops->list.count; i++) {
        stw_tf_endpoint *endpoint;
        STW_TRY(stw_tf_endpoint_of(model, (TF_Output){ops->list.items[i], 0}, NULL, &endpoint));
        infos[i] = endpoint->base;
        infos[i].name = TF_OperationName(ops->list.items[i]);
    }
    *out = infos;
    *out_count = ops->list.count;
    return NULL;
}

typedef struct {
    stw_tf_ops needs;
    stw_tf_ops inputs;
    stw_tf_ops written;
} traced_ops;

static stw_status *trace(stw_tf_model *model, const char *const *names, size_t count,
                         traced_ops *found, stw_footprint *out) {
    STW_TRY(stw_tf_find_variables(model));
    for (size_t i = 0; i < count; i++) STW_TRY(stw_tf_add_roots(model, names[i], &found->needs));
    STW_TRY(stw_tf_ops_add_needs(&found->needs, NULL, 0));
    for (size_t i = 0; i < found->needs.list.count; i++) {
        TF_Operation *op = found->needs.list.items[i];
        if (stw_tf_must_be_fed(op)) STW_TRY(stw_tf_ops_add(&found->inputs, op));
        STW_TRY(find_written(model, op, &found->written));
    }
    STW_TRY(describe_all(model, &found->inputs, &out->inputs, &out->input_count));
    return describe_all(model, &found->written, &out->written, &out->written_count);
}

stw_status *stw_tensorflow_footprint(const stw_engine *engine, const char *const *names,
                                     size_t count, stw_footprint *out) {
    *out = (stw_footprint){0};
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    traced_ops found = {0};
    pthread_mutex_lock(&model->mutex);
    stw_status *status = trace(model, names, count, &found, out);
    pthread_mutex_unlock(&model->mutex);
    stw_tf_ops_free(&found.needs);
    stw_tf_ops_free(&found.inputs);
    stw_tf_ops_free(&found.written);
    return status;
}

static stw_status *find_placeholders(stw_tf_model *model, stw_tf_ops *internal, stw_tf_ops *found) {
    if (model->own_saver.save)
        STW_TRY(stw_tf_ops_add_with_needs(internal, model->own_saver.filename.oper));
    for (size_t i = 0; i < model->asset_inputs.count; i++)
        STW_TRY(stw_tf_ops_add(internal, model->asset_inputs.items[i].oper));
    size_t position = 0;
    for (TF_Operation *op; (op = TF_GraphNextOperation(model->graph, &position));)
        if (strstr(TF_OperationOpType(op), "Placeholder") && !stw_tf_ops_contain(internal, op) &&
            strncmp(TF_OperationName(op), STW_TF_PREFIX, strlen(STW_TF_PREFIX)) != 0)
            STW_TRY(stw_tf_ops_add(found, op));
    return NULL;
}

stw_status *stw_tensorflow_placeholders(const stw_engine *engine, const stw_tensor_info **out,
                                        size_t *out_count) {
    *out = NULL;
    *out_count = 0;
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    stw_tf_ops internal = {0}, found = {0};
    pthread_mutex_lock(&model->mutex);
    stw_status *status = find_placeholders(model, &internal, &found);
    if (!status) status = describe_all(model, &found, out, out_count);
    pthread_mutex_unlock(&model->mutex);
    stw_tf_ops_free(&internal);
    stw_tf_ops_free(&found);
    return status;
}
