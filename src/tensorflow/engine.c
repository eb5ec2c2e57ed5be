/* The TensorFlow engine's vtable, and the creation and destruction of its model. */
#include <stdlib.h>
#include <string.h>

#include "base/proto.h"
#include "tensorflow/cluster/remote_session.h"
#include "tensorflow/plan.h"
#include "tensorflow/resume/resume.h"
#include "tensorflow/saver.h"

static void destroy(void *self) {
    stw_tf_model *model = self;
    stw_tf_plans_free(model);
    stw_map_free(&model->endpoints);
    stw_map_free(&model->aliases);
    stw_map_free(&model->default_ops);
    stw_map_free(&model->last_reads);
    stw_tf_saver_free(&model->own_saver);
    stw_keras_identity_free(&model->keras);
    stw_bundle_close(model->origin.opened);
    stw_buffer_free(&model->launch.record);
    stw_names_free(&model->asset_paths);
    stw_names_free(&model->obstacles);
    free(model->asset_inputs.items);
    free(model->variables.items);
    for (size_t i = 0; i < model->messages.count; i++) stw_proto_free(model->messages.items[i]);
    free(model->messages.items);
    stw_tf_pool_free(&model->pool);
    TF_DeleteGraph(model->graph);
    pthread_mutex_destroy(&model->mutex);
    free(model);
}

static stw_status *resolve(void *self, const char *name, stw_role role, const stw_endpoint **out) {
    stw_tf_model *model = self;
    stw_tf_endpoint *endpoint = NULL;
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_find_variables(model);
    if (!status) status = stw_tf_resolve(model, name, role, &endpoint);
    pthread_mutex_unlock(&model->mutex);
    *out = status ? NULL : &endpoint->base;
    return status;
}

static const stw_variable *variable(void *self, size_t index) {
    stw_tf_model *model = self;
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_find_variables(model);
    const stw_variable *found =
        index < model->variables.count ? &model->variables.items[index]->base : NULL;
    pthread_mutex_unlock(&model->mutex);
    if (status) stw_status_warn(status);
    return found;
}

static stw_status *default_op(void *self, stw_default_op op, const char *subject,
                              const char **out_name) {
    stw_tf_model *model = self;
    *out_name = NULL;
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_find_variables(model);
    if (!status) status = stw_tf_default_op(model, op, subject, out_name);
    pthread_mutex_unlock(&model->mutex);
    return status;
}

static stw_status *export_graph(void *self, void **out, size_t *out_size) {
    stw_tf_model *model = self;
    stw_buffer bytes = {0};
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_export_graph(model, &bytes);
    pthread_mutex_unlock(&model->mutex);
    if (status) stw_buffer_free(&bytes);
    *out = bytes.items;
    *out_size = bytes.count;
    return status;
}

static bool feeds_queue(void *self, const stw_endpoint *endpoint) {
    (void)self;
    TF_Operation *op = ((const stw_tf_endpoint *)endpoint)->output.oper;
    const char *type = op ? TF_OperationOpType(op) : "";
    return strstr(type, "QueueEnqueue") == type || strstr(type, "QueueClose") == type;
}

static stw_status *create_session(void *self, stw_engine *engine, const stw_session_config *config,
                                  stw_session **out) {
    stw_tf_model *model = self;
    pthread_mutex_lock(&model->mutex);
    if (model->launch.threads < 0) model->launch.threads = config->intra_op_threads;
    pthread_mutex_unlock(&model->mutex);
    return model->cluster ? stw_tf_create_remote_session(model, config, out)
                          : stw_tf_create_session(self, engine, config, out);
}

static const stw_engine_vtable vtable = {
    .struct_size = sizeof vtable,
    .destroy = destroy,
    .resolve = resolve,
    .variable = variable,
    .create_session = create_session,
    .create_store = stw_tf_create_store,
    .default_op = default_op,
    .graph = export_graph,
    .feeds_queue = feeds_queue,
    .record = stw_tf_record,
    .restore = stw_tf_restore_whole,
    .warm_start = stw_keras_warm_start,
};

stw_status *stw_tf_model_create(TF_Graph *graph, stw_tf_model **out) {
    *out = NULL;
    stw_tf_model *model = malloc(sizeof *model);
    if (!model) {
        TF_DeleteGraph(graph);
        return stw_out_of_memory();
    }
    *model = (stw_tf_model){.mutex = PTHREAD_MUTEX_INITIALIZER,
                            .graph = graph,
                            .launch.threads = -1,
                            .own_saver.def = STW__SAVER_DEF__INIT};
    stw_engine *engine;
    STW_TRY(stw_engine_create(&vtable, model, &engine));
    model->engine = engine;
    *out = model;
    return NULL;
}

stw_status *stw_tf_model_of(const stw_engine *engine, stw_tf_model **out) {
    if ((*out = stw_engine_self(engine, &vtable))) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "this engine has no TensorFlow graph");
}

stw_status *stw_tf_unpack(stw_tf_model *model, const ProtobufCMessageDescriptor *type,
                          ProtobufCBinaryData bytes, void **out) {
    STW_TRY(STW_RESERVE(&model->messages, 1));
    *out = protobuf_c_message_unpack(type, NULL, bytes.len, bytes.data);
    if (!*out)
        return stw_status_format(STW_DATA_LOSS, "it holds a damaged %s; export the model again",
                                 type->short_name);
    model->messages.items[model->messages.count++] = *out;
    return NULL;
}

stw_status *stw_tensorflow_from_graph(TF_Graph *graph, stw_engine **out) {
    *out = NULL;
    if (!graph) return stw_status_format(STW_INVALID_ARGUMENT, "the graph is NULL");
    stw_tf_model *model;
    STW_TRY(stw_tf_model_create(graph, &model));
    *out = model->engine;
    return NULL;
}

stw_status *stw_tensorflow_edit_graph(stw_engine *engine, TF_Graph **out) {
    *out = NULL;
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    STW_TRY(stw_engine_check_open(engine, "add ops"));
    *out = model->graph;
    return NULL;
}

const stw_signature *stw_tensorflow_signature(const stw_engine *engine, size_t index) {
    const stw_tf_model *model = stw_engine_self(engine, &vtable);
    return model && index < model->signature_count ? &model->signatures[index].base : NULL;
}

stw_status *stw_tensorflow_resume_obstacle(const stw_engine *engine, size_t index,
                                           const char **out) {
    *out = NULL;
    stw_tf_model *model = stw_engine_self(engine, &vtable);
    if (!model) return NULL;
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_find_obstacles(model);
    if (!status && index < model->obstacles.count) *out = model->obstacles.items[index];
    pthread_mutex_unlock(&model->mutex);
    return status;
}
