/* What a SavedModel adds to a meta graph: signatures, assets, a main op and starting weights. */
#include <stdlib.h>

#include "tensorflow/model.h"
#include "tensorflow/node_def.h"

#define INIT_SIGNATURE "__saved_model_init_op"
#define TRAIN_OP_SIGNATURE "__saved_model_train_op"
#define TRAINING_LOSS "train/loss"

static int compare_entries(const void *left, const void *right) {
    Stw__SignatureDef__Entry *const *a = left, *const *b = right;
    return strcmp((*a)->key, (*b)->key);
}

static int compare_signatures(const void *left, const void *right) {
    Stw__MetaGraphDef__Signature *const *a = left, *const *b = right;
    return strcmp((*a)->key, (*b)->key);
}

static stw_status *find_tensor(stw_tf_model *model, const char *name, TF_Output *out) {
    STW_TRY(stw_tf_find(model->graph, name, out));
    if (out->index < 0) out->index = 0;
    if (out->oper && out->index < TF_OperationNumOutputs(out->oper)) return NULL;
    return stw_status_format(STW_DATA_LOSS, "it refers to a tensor '%s' that its graph lacks",
                             name);
}

static stw_status *find_op(stw_tf_model *model, const char *name, TF_Operation **out) {
    TF_Output found;
    STW_TRY(stw_tf_find(model->graph, name, &found));
    if ((*out = found.oper)) return NULL;
    return stw_status_format(STW_DATA_LOSS, "it refers to an op '%s' that its graph lacks", name);
}

/* The inputs or the outputs of a signature. */
typedef struct side {
    stw_tensor_info *infos;
    stw_tf_endpoint **endpoints;
    size_t count;
} side;

static stw_status *load_side(stw_tf_model *model, const char *signature,
                             Stw__SignatureDef__Entry **entries, size_t count, side *out) {
    out->infos = STW_TF_NEW(&model->pool, stw_tensor_info, count);
    out->endpoints = stw_tf_pool_allocate(&model->pool, count, sizeof(void *));
    if (!out->infos || !out->endpoints) return stw_out_of_memory();
    if (count > 0) qsort(entries, count, sizeof(void *), compare_entries);
    for (size_t i = 0; i < count; i++) {
        if (!entries[i]->value || !*entries[i]->value->name) continue;
        TF_Output tensor;
        STW_TRY(find_tensor(model, entries[i]->value->name, &tensor));
        const char *name = STW_TF_TEXT(&model->pool, "%s/%s", signature, entries[i]->key);
        if (!name) return stw_out_of_memory();
        STW_TRY(stw_tf_endpoint_of(model, tensor, name, &out->endpoints[out->count]));
        out->infos[out->count] = out->endpoints[out->count]->base;
        out->infos[out->count++].name = entries[i]->key;
    }
    return NULL;
}

static const Stw__SavedObjectGraph__Object *child_of(const Stw__SavedObjectGraph *objects,
                                                     const Stw__SavedObjectGraph__Object *parent,
                                                     const char *name) {
    for (size_t i = 0; parent && i < parent->n_child; i++)
        if (strcmp(parent->child[i]->name, name) == 0 &&
            parent->child[i]->node_id < objects->n_node)
            return objects->node[parent->child[i]->node_id];
    return NULL;
}

/* A signature without outputs does not name its op, but the object graph names its function. */
static TF_Operation *find_call(const stw_tf_model *model, const Stw__GraphDef *graph,
                               const char *name) {
    const Stw__SavedObjectGraph *objects = model->meta->objects;
    if (!objects || objects->n_node == 0) return NULL;
    const Stw__SavedObjectGraph__Object *signature =
        child_of(objects, child_of(objects, objects->node[0], "signatures"), name);
    for (size_t i = 0; signature && signature->bare_function && i < graph->n_node; i++) {
        const char *callee = stw_tf_callee(graph->node[i]);
        if (callee && strcmp(callee, signature->bare_function->name) == 0)
            return TF_GraphOperationByName(model->graph, graph->node[i]->name);
    }
    return NULL;
}

static stw_status *load_signature(stw_tf_model *model, const Stw__GraphDef *graph, const char *name,
                                  Stw__SignatureDef *def) {
    side in = {0}, out = {0};
    STW_TRY(load_side(model, name, def->input, def->n_input, &in));
    STW_TRY(load_side(model, name, def->output, def->n_output, &out));
    stw_tf_signature *signature = &model->signatures[model->signature_count++];
    *signature = (stw_tf_signature){
        .base = {name, in.infos, in.count, out.infos, out.count},
        .whole = {.base = {.name = name, .rank = -1}, .signature = signature},
        .inputs = in.endpoints,
        .outputs = out.endpoints,
        .call = out.count == 0 ? find_call(model, graph, name) : NULL,
    };
    return NULL;
}

static stw_status *set_main_op(stw_tf_model *model, const char *name) {
    STW_TRY(find_op(model, name, &model->main_op));
    while (stw_engine_collection(model->engine, STW_TABLE_INITIALIZERS, model->main_op_tables))
        model->main_op_tables++;
    return NULL;
}

static stw_status *load_signatures(stw_tf_model *model, const Stw__GraphDef *graph) {
    const Stw__MetaGraphDef *meta = model->meta;
    model->signatures = STW_TF_NEW(&model->pool, stw_tf_signature, meta->n_signature);
    if (!model->signatures) return stw_out_of_memory();
    if (meta->n_signature > 0)
        qsort(meta->signature, meta->n_signature, sizeof(void *), compare_signatures);
    for (size_t i = 0; i < meta->n_signature; i++) {
        const char *name = meta->signature[i]->key;
        Stw__SignatureDef *def = meta->signature[i]->value;
        if (!def || strcmp(name, TRAIN_OP_SIGNATURE) == 0) continue;
        if (strcmp(name, INIT_SIGNATURE) != 0)
            STW_TRY(load_signature(model, graph, name, def));
        else if (def->n_output > 0 && def->output[0]->value)
            STW_TRY(set_main_op(model, def->output[0]->value->name));
    }
    return NULL;
}

static stw_status *load_asset(stw_tf_model *model, const Stw__AssetFileDef *asset) {
    if (!asset->tensor) return NULL;
    TF_Output input;
    STW_TRY(find_tensor(model, asset->tensor->name, &input));
    size_t count = model->asset_inputs.count;
    if (stw_tf_position(model->asset_inputs.items, count, input) < count) return NULL;
    const char *path =
        STW_TF_TEXT(&model->pool, "%s/assets/%s", model->origin.directory, asset->filename);
    if (!path) return stw_out_of_memory();
    STW_TRY(STW_RESERVE(&model->asset_inputs, 1));
    model->asset_inputs.items[model->asset_inputs.count++] = input;
    return stw_names_add(&model->asset_paths, path);
}

static stw_status *read_exported_origin(stw_tf_model *model) {
    const Stw__CollectionDef *def = stw_tf_file_collection(model, STW_TF_ORIGIN);
    if (!def || !def->bytes || def->bytes->n_value == 0 || !def->bytes->value[0].len) return NULL;
    const ProtobufCBinaryData *parts = def->bytes->value;
    model->origin.directory =
        STW_TF_TEXT(&model->pool, "%.*s", (int)parts[0].len, (char *)parts[0].data);
    if (!model->origin.directory) return stw_out_of_memory();
    void *saver = NULL;
    if (def->bytes->n_value > 1)
        STW_TRY(stw_tf_unpack(model, &stw__saver_def__descriptor, parts[1], &saver));
    model->origin.saver = saver;
    return NULL;
}

static stw_status *find_weights(stw_tf_model *model) {
    stw_tf_origin *origin = &model->origin;
    origin->bundle = STW_TF_TEXT(&model->pool, "%s/variables/variables", origin->directory);
    if (!origin->bundle) return stw_out_of_memory();
    STW_TRY(find_tensor(model, origin->saver->filename_tensor, &origin->filename));
    STW_TRY(find_op(model, origin->saver->restore_op, &origin->restore));
    stw_tf_ops needs = {0};
    stw_status *status = stw_tf_ops_add_with_needs(&needs, origin->restore);
    for (size_t i = 0; i < model->variables.count; i++) {
        stw_tf_variable *variable = model->variables.items[i];
        variable->in_origin = stw_tf_ops_contain(&needs, variable->handle.oper);
    }
    stw_tf_ops_free(&needs);
    return status;
}

static stw_status *load_origin(stw_tf_model *model) {
    if (!model->origin.directory)
        STW_TRY(read_exported_origin(model));
    else if (model->own_saver.save)
        model->origin.saver = &model->own_saver.def;
    if (!model->origin.directory) return NULL;
    if (model->origin.saver) STW_TRY(find_weights(model));
    for (size_t i = 0; i < model->meta->n_asset; i++)
        STW_TRY(load_asset(model, model->meta->asset[i]));
    const Stw__CollectionDef *older = stw_tf_file_collection(model, "saved_model_assets");
    for (size_t i = 0; older && older->anys && i < older->anys->n_value; i++) {
        void *asset;
        STW_TRY(stw_tf_unpack(model, &stw__asset_file_def__descriptor, older->anys->value[i]->value,
                              &asset));
        STW_TRY(load_asset(model, asset));
    }
    return NULL;
}

/* In an object-based (TensorFlow 2) model, the saver says what the state is, not a collection. */
static stw_status *assign_scopes(stw_tf_model *model) {
    /* Except in a meta graph that Steward exported, whose collections are already right. */
    bool is_listed = stw_tf_file_collection(model, STW_TF_ORIGIN);
    stw_tf_ops needs = {0};
    stw_status *status = model->main_op ? stw_tf_ops_add_with_needs(&needs, model->main_op) : NULL;
    for (size_t i = 0; i < model->variables.count; i++) {
        stw_tf_variable *variable = model->variables.items[i];
        if (variable->in_own_saver || variable->in_origin) {
            variable->scope = STW_TF_GLOBAL;
        } else if (stw_tf_ops_contain(&needs, variable->handle.oper)) {
            variable->scope = STW_TF_LOCAL;
            variable->set_by_main_op = true;
        } else if (variable->scope == STW_TF_GLOBAL && !is_listed) {
            variable->scope = STW_TF_UNMANAGED;
        }
    }
    stw_tf_ops_free(&needs);
    return status;
}

/* Fails if the signature uses a variable that nothing saves or initialises. Tracking a Keras
 * variable directly puts it in the graph twice, and the saver covers only the other copy. */
static stw_status *check_variables_are_saved(const stw_tf_model *model,
                                             const stw_tf_signature *signature) {
    stw_tf_ops needs = {0};
    stw_status *status = stw_tf_add_signature_roots(signature, &needs);
    if (!status) status = stw_tf_ops_add_needs(&needs, NULL, 0);
    for (size_t i = 0; !status && i < needs.list.count; i++) {
        const stw_tf_variable *variable = stw_tf_variable_of(model, needs.list.items[i]);
        if (!variable || variable->scope != STW_TF_UNMANAGED) continue;
        status = stw_status_format(
            STW_FAILED_PRECONDITION,
            "signature '%s' uses variable '%s', but the saved weights belong to its twin. That "
            "happens when a Keras model or Keras variables are tracked directly: export with "
            "steward_keras.export(), or track each variable's .value instead",
            signature->base.name, variable->base.info.name);
    }
    stw_tf_ops_free(&needs);
    return status;
}

static stw_status *add_training_loss(stw_tf_model *model) {
    if (stw_engine_collection(model->engine, STW_LOSSES, 0)) return NULL;
    for (size_t i = 0; i < model->signature_count; i++) {
        const stw_signature *signature = &model->signatures[i].base;
        for (size_t j = 0; j < signature->output_count; j++)
            if (strcmp(signature->name, "train") == 0 &&
                strcmp(signature->outputs[j].name, "loss") == 0)
                return stw_engine_add_to_collection(model->engine, STW_LOSSES, TRAINING_LOSS);
    }
    return NULL;
}

stw_status *stw_tf_load_saved_model(stw_tf_model *model, const Stw__GraphDef *graph) {
    STW_TRY(load_signatures(model, graph));
    static const char *const older_main_ops[] = {"saved_model_main_op", "legacy_init_op"};
    for (size_t i = 0; !model->main_op && i < STW_COUNT(older_main_ops); i++) {
        const char *name = stw_engine_collection(model->engine, older_main_ops[i], 0);
        if (name) STW_TRY(set_main_op(model, name));
    }
    STW_TRY(load_origin(model));
    if (model->meta->objects) {
        STW_TRY(assign_scopes(model));
        for (size_t i = 0; i < model->signature_count; i++)
            STW_TRY(check_variables_are_saved(model, &model->signatures[i]));
    }
    STW_TRY(stw_tf_split_main_op(model, graph));
    return add_training_loss(model);
}
