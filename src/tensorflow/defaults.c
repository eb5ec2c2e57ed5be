/* The ops that a scaffold or a queue runner asks for when the graph has none. */
#include <stdlib.h>

#include "tensorflow/builder.h"

/* Builds a vector of the names of the variables that are not initialised. */
static stw_status *build_ready(stw_tf_builder *builder, stw_tf_pool *scratch, bool with_locals,
                               TF_Output *out) {
    const stw_tf_model *model = builder->model;
    const char **names = STW_TF_NEW(scratch, const char *, model->variables.count);
    TF_Output *checks = STW_TF_NEW(scratch, TF_Output, model->variables.count);
    if (!names || !checks) return stw_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < model->variables.count; i++) {
        const stw_tf_variable *variable = model->variables.items[i];
        if (variable->scope != STW_TF_GLOBAL && !(with_locals && variable->scope == STW_TF_LOCAL))
            continue;
        const char *type = variable->is_resource ? "VarIsInitializedOp" : "IsVariableInitialized";
        names[count] = variable->base.info.name;
        checks[count++] = STW_TF_ADD(builder, type, .inputs = {variable->handle});
    }
    if (count == 0) return NULL;

    builder->device = "/device:CPU:0"; /* strings live on the host */
    TF_Output ready = STW_TF_ADD(builder, "Pack", .list = checks, .list_count = count);
    TF_Output missing = STW_TF_ADD(builder, "LogicalNot", .inputs = {ready});
    TF_Output positions = STW_TF_ADD(builder, "Where", .inputs = {missing});
    TF_Output all_names = stw_tf_add_strings(builder, names, count);
    *out = STW_TF_ADD(builder, "GatherNd", with_locals ? "ready" : "ready_for_local_init",
                      .inputs = {all_names, positions});
    return NULL;
}

static size_t collection_size(const stw_tf_model *model, const char *collection) {
    size_t size = 0;
    while (stw_engine_collection(model->engine, collection, size)) size++;
    return size;
}

static stw_status *build_summary(stw_tf_builder *builder, stw_tf_pool *scratch, TF_Output *out) {
    stw_tf_model *model = builder->model;
    size_t count = collection_size(model, STW_SUMMARIES);
    if (count == 0) return NULL;
    TF_Output *summaries = STW_TF_NEW(scratch, TF_Output, count);
    if (!summaries) return stw_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        stw_tf_endpoint *summary;
        STW_TRY(stw_tf_resolve(model, stw_engine_collection(model->engine, STW_SUMMARIES, i),
                               STW_ROLE_FETCH, &summary));
        if (summary->base.dtype != STW_STRING)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "'%s' is in the collection of summaries but is of type %s; "
                                     "put the output of a summary op there",
                                     summary->base.name, stw_dtype_name(summary->base.dtype));
        summaries[i] = summary->output;
    }
    *out = STW_TF_ADD(builder, "MergeSummary", "summary", .list = summaries, .list_count = count);
    return NULL;
}

static stw_status *build_close(stw_tf_builder *builder, const char *name, bool cancel,
                               TF_Output *out) {
    stw_tf_endpoint *queue;
    STW_TRY(stw_tf_resolve(builder->model, name, STW_ROLE_FETCH, &queue));
    stw_dtype dtype = queue->base.dtype;
    if (queue->variable || (dtype != STW_RESOURCE && dtype != STW_STRING))
        return stw_status_format(STW_INVALID_ARGUMENT, "'%s' is not a queue", name);
    *out = STW_TF_ADD(builder, dtype == STW_RESOURCE ? "QueueCloseV2" : "QueueClose",
                      cancel ? "cancel_queue" : "close_queue", .inputs = {queue->output},
                      .flag = "cancel_pending_enqueues", .flag_value = cancel);
    return NULL;
}

static stw_status *build(stw_tf_model *model, stw_default_op op, const char *subject,
                         const char **out_name) {
    stw_tf_builder builder = {model, .prefix = STW_TF_PREFIX};
    stw_tf_pool scratch = {0};
    TF_Output built = {0};
    stw_status *status = NULL;
    switch (op) {
    case STW_OP_INIT: return stw_tf_build_init(model, STW_TF_GLOBAL, out_name);
    case STW_OP_LOCAL_INIT: return stw_tf_build_init(model, STW_TF_LOCAL, out_name);
    case STW_OP_READY: status = build_ready(&builder, &scratch, true, &built); break;
    case STW_OP_READY_FOR_LOCAL_INIT:
        status = build_ready(&builder, &scratch, false, &built);
        break;
    case STW_OP_SUMMARY: status = build_summary(&builder, &scratch, &built); break;
    case STW_OP_CLOSE_QUEUE: status = build_close(&builder, subject, false, &built); break;
    case STW_OP_CANCEL_QUEUE: status = build_close(&builder, subject, true, &built); break;
    }
    stw_tf_pool_free(&scratch);
    if (built.oper) *out_name = TF_OperationName(built.oper);
    return stw_status_first(builder.status, status);
}

stw_status *stw_tf_default_op(stw_tf_model *model, stw_default_op op, const char *subject,
                              const char **out_name) {
    /* Variables and collections only grow, so their sizes tell whether a cached op is still
     * valid. */
    char *key = stw_format("%d %zu %zu %zu %zu %s", (int)op, model->variables.count,
                           model->locals_seen, collection_size(model, STW_SUMMARIES),
                           collection_size(model, STW_TABLE_INITIALIZERS), subject ? subject : "");
    if (!key) return stw_out_of_memory();
    const char *name = stw_map_get_text(&model->default_ops, key);
    stw_status *status = name ? NULL : build(model, op, subject, &name);
    if (!status && name) status = stw_map_put_text(&model->default_ops, key, (char *)name);
    free(key);
    *out_name = status ? NULL : name;
    return status;
}
