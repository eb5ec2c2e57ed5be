/* Loads a meta graph's collections into the engine. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <steward/queue_runner.h>
#include <string.h>

#include "tensorflow/model.h"

const Stw__CollectionDef *stw_tf_file_collection(const stw_tf_model *model, const char *name) {
    for (size_t i = 0; model->meta && i < model->meta->n_collection; i++)
        if (strcmp(model->meta->collection[i]->key, name) == 0)
            return model->meta->collection[i]->value;
    return NULL;
}

bool stw_tf_holds_variables(const char *collection) {
    static const char *const names[] = {STW_TF_GLOBAL_VARIABLES,   STW_LOCAL_VARIABLES,
                                        STW_GLOBAL_STEP,           "trainable_variables",
                                        "model_variables",         "metric_variables",
                                        "moving_average_variables"};
    for (size_t i = 0; i < STW_COUNT(names); i++)
        if (strcmp(collection, names[i]) == 0) return true;
    return false;
}

/* A part of a partitioned variable is saved under the key of the whole. */
static stw_status *load_slice(stw_tf_model *model, stw_tf_variable *variable,
                              const Stw__VariableDef__Slice *slice) {
    size_t rank = slice->n_full_shape;
    if (slice->n_offset != rank || slice->n_shape != rank)
        return stw_status_format(STW_DATA_LOSS, "the slice of variable '%s' is damaged",
                                 variable->base.info.name);
    enum { MAX_TEXT_PER_DIMENSION = 3 * 21 };
    char *text = STW_TF_NEW(&model->pool, char, rank *MAX_TEXT_PER_DIMENSION + 1), *end = text;
    if (!text) return stw_out_of_memory();
    for (size_t i = 0; i < rank; i++) end += sprintf(end, "%" PRId64 " ", slice->full_shape[i]);
    for (size_t i = 0; i < rank; i++)
        end +=
            sprintf(end, "%s%" PRId64 ",%" PRId64, i ? ":" : "", slice->offset[i], slice->shape[i]);
    variable->slice = text;
    variable->base.key = slice->full_name;
    return NULL;
}

static stw_status *load_variable(stw_tf_model *model, const char *collection,
                                 ProtobufCBinaryData bytes) {
    void *unpacked;
    STW_TRY(stw_tf_unpack(model, &stw__variable_def__descriptor, bytes, &unpacked));
    Stw__VariableDef *def = unpacked;
    stw_tf_variable *variable;
    STW_TRY(stw_tf_variable_named(model, def->name, &variable));
    if (!variable->def) variable->def = def;
    if (strcmp(collection, STW_TF_GLOBAL_VARIABLES) == 0) {
        variable->scope = STW_TF_GLOBAL;
        variable->base.key = variable->base.info.name;
        if (def->slice) STW_TRY(load_slice(model, variable, def->slice));
    }
    return stw_engine_add_to_collection(model->engine, collection, variable->base.info.name);
}

static stw_status *load_queue_runner(stw_tf_model *model, ProtobufCBinaryData bytes) {
    void *unpacked;
    STW_TRY(stw_tf_unpack(model, &stw__queue_runner_def__descriptor, bytes, &unpacked));
    const Stw__QueueRunnerDef *def = unpacked;
    stw_queue_runner_options options = STW_QUEUE_RUNNER_OPTIONS_INIT;
    options.queue = def->queue;
    options.enqueue_ops = (const char *const *)def->enqueue_op;
    options.enqueue_op_count = def->n_enqueue_op;
    options.close_op = def->close_op;
    options.cancel_op = def->cancel_op;
    if (def->n_closed_code > 0) options.closed_codes = 0;
    for (size_t i = 0; i < def->n_closed_code; i++)
        if (def->closed_code[i] <= STW_UNAUTHENTICATED)
            options.closed_codes |= STW_CODE_BIT(def->closed_code[i]);
    return stw_engine_add_queue_runner(model->engine, &options, NULL);
}

static stw_status *load_collection(stw_tf_model *model, const char *name,
                                   const Stw__CollectionDef *def) {
    for (size_t i = 0; def->nodes && i < def->nodes->n_value; i++)
        STW_TRY(stw_engine_add_to_collection(model->engine, name, def->nodes->value[i]));
    for (size_t i = 0; def->bytes && i < def->bytes->n_value; i++) {
        if (stw_tf_holds_variables(name)) STW_TRY(load_variable(model, name, def->bytes->value[i]));
        if (strcmp(name, STW_TF_QUEUE_RUNNERS) == 0)
            STW_TRY(load_queue_runner(model, def->bytes->value[i]));
    }
    return NULL;
}

stw_status *stw_tf_load_collections(stw_tf_model *model) {
    /* If the file lists its variables, those that it does not list are unmanaged. */
    const Stw__CollectionDef *globals = stw_tf_file_collection(model, STW_TF_GLOBAL_VARIABLES);
    if ((globals && globals->bytes) || stw_tf_file_collection(model, STW_LOCAL_VARIABLES)) {
        for (size_t i = 0; i < model->variables.count; i++) {
            model->variables.items[i]->scope = STW_TF_UNMANAGED;
            model->variables.items[i]->base.key = NULL;
        }
    }
    for (size_t i = 0; i < model->meta->n_collection; i++) {
        const Stw__MetaGraphDef__Collection *collection = model->meta->collection[i];
        if (!collection->value) continue;
        STW_TRY(stw_status_annotate(load_collection(model, collection->key, collection->value),
                                    "in collection '%s'", collection->key));
    }
    return stw_tf_find_variables(model);
}
