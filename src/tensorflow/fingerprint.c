/* A fingerprint is a sum over nodes, since their names and their order differ from one export of a
 * model to the next. So do integer constants, among which are seeds. */
#include <steward/bundle.h>

#include "base/proto.h"
#include "session/engine.h"
#include "tensorflow/call_walk.h"

/* FNV-1a. Checkpoints hold the results, so nothing that goes into a fingerprint may change. */
static uint64_t hash(const void *data, size_t size) {
    const uint8_t *bytes = data;
    uint64_t value = 0xCBF29CE484222325;
    for (size_t i = 0; i < size; i++) value = (value ^ bytes[i]) * 0x100000001B3;
    return value;
}

static uint64_t hash_floats(const Stw__NodeDef *node) {
    const Stw__AttrValue *value = stw_tf_attribute(node, "value");
    if (!value || !value->tensor) return 0;
    int dtype = value->tensor->dtype;
    if (dtype != TF_FLOAT && dtype != TF_DOUBLE && dtype != TF_HALF && dtype != TF_BFLOAT16)
        return 0;
    const ProtobufCMessage *tensor = &value->tensor->base; /* graph.proto leaves floats unnamed */
    uint64_t sum = 0;
    for (unsigned i = 0; i < tensor->n_unknown_fields; i++)
        sum += hash(tensor->unknown_fields[i].data, tensor->unknown_fields[i].len);
    return sum;
}

static stw_status *add_frame(void *user, const stw_tf_frame *frame) {
    uint64_t *sum = user;
    for (size_t i = 0; i < frame->node_count; i++) {
        const Stw__NodeDef *node = frame->nodes[i];
        *sum += hash(node->op, strlen(node->op)) + hash_floats(node);
    }
    return NULL;
}

static stw_status *add_ops(stw_tf_model *model, const char *name, uint64_t *sum) {
    stw_tf_ops roots = {0};
    Stw__GraphDef *graph = NULL;
    stw_status *status = stw_tf_add_roots(model, name, &roots);
    if (!status) status = stw_tf_read_graph(model->graph, &graph);
    for (size_t i = 0; !status && i < roots.list.count; i++)
        status = stw_tf_walk(model, graph, roots.list.items[i], add_frame, sum, &(bool){false});
    stw_proto_free(graph);
    stw_tf_ops_free(&roots);
    return status;
}

static stw_status *add_value(const stw_bundle *bundle, const char *key, uint64_t *sum) {
    stw_tensor *value;
    STW_TRY(stw_bundle_read(bundle, key, &value));
    for (size_t i = 0; i < stw_tensor_count(value); i++)
        *sum += hash(&(double){stw_tensor_number(value, i)}, sizeof(double));
    stw_tensor_destroy(value);
    return NULL;
}

/* Keras keeps the rate in a variable, which a restore would overwrite unnoticed. */
static stw_status *add_learning_rates(const stw_engine *engine, const char *prefix, uint64_t *sum) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    stw_status *status = NULL;
    const stw_variable *variable;
    for (size_t i = 0; !status && (variable = stw_engine_variable(engine, i)); i++)
        if (stw_is_learning_rate(variable) && variable->key &&
            stw_bundle_find(bundle, variable->key))
            status = add_value(bundle, variable->key, sum);
    stw_bundle_close(bundle);
    return status;
}

stw_status *stw_tensorflow_fingerprint(const stw_engine *engine, const char *name, uint64_t *out) {
    *out = 0;
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    if (model->origin.bundle) STW_TRY(add_learning_rates(engine, model->origin.bundle, out));
    pthread_mutex_lock(&model->mutex);
    stw_status *status = add_ops(model, name, out);
    pthread_mutex_unlock(&model->mutex);
    return status;
}
