/* Writes a MetaGraphDef: the model's own, if it had one, with the current graph, collections and
 * saver. Signatures, assets and whatever else Steward does not change pass through. */
#include <stdlib.h>
#include <steward/queue_runner.h>
#include <string.h>

#include "base/proto.h"
#include "tensorflow/builder.h"

/* Python wants an initializer for every variable, and an op that reads it. */
static stw_status *make_def(stw_tf_builder *builder, stw_tf_variable *variable,
                            TF_Operation **no_initializer) {
    stw_tf_model *model = builder->model;
    TF_Operation *initializer = NULL;
    STW_TRY(stw_tf_find_initializer(model, variable, &initializer));
    if (!initializer && !*no_initializer)
        *no_initializer = STW_TF_ADD(builder, "NoOp", "no_initializer").oper;
    TF_Output read = stw_tf_add_read(builder, variable, NULL);
    if (builder->status) return NULL;

    Stw__VariableDef *def = STW_TF_NEW(&model->pool, Stw__VariableDef, 1);
    if (!def) return stw_out_of_memory();
    stw__variable_def__init(def);
    def->name = STW_TF_TEXT(&model->pool, "%s:0", variable->base.info.name);
    def->snapshot = STW_TF_TEXT(&model->pool, "%s:0", TF_OperationName(read.oper));
    if (!def->name || !def->snapshot) return stw_out_of_memory();
    def->initializer = (char *)TF_OperationName(initializer ? initializer : *no_initializer);
    def->has_is_resource = def->is_resource = variable->is_resource;
    variable->def = def;
    if (!variable->read.oper) variable->read = read;
    return NULL;
}

stw_status *stw_tf_prepare_export(stw_tf_model *model) {
    stw_tf_builder builder = {model, STW_TF_PREFIX, .status = stw_tf_find_variables(model)};
    TF_Operation *no_initializer = NULL;
    for (size_t i = 0; !builder.status && i < model->variables.count; i++) {
        stw_tf_variable *variable = model->variables.items[i];
        if (!variable->def)
            stw_tf_keep_error(&builder, make_def(&builder, variable, &no_initializer));
    }
    return builder.status;
}

/* A collection as it is being filled. Only one of its lists is used. */
typedef struct collection {
    Stw__MetaGraphDef__Collection entry;
    Stw__CollectionDef def;
    Stw__CollectionDef__Nodes nodes;
    Stw__CollectionDef__Bytes bytes;
    size_t capacity;
} collection;

typedef struct exporter {
    stw_tf_model *model;
    STW_ARRAY(collection *) collections;
    stw_map by_name;
    stw_tf_pool pool;
} exporter;

static stw_status *find_collection(exporter *e, const char *name, collection **out) {
    if ((*out = stw_map_get_text(&e->by_name, name))) return NULL;
    STW_TRY(STW_RESERVE(&e->collections, 1));
    collection *c = *out = STW_TF_NEW(&e->pool, collection, 1);
    if (!c) return stw_out_of_memory();
    *c = (collection){STW__META_GRAPH_DEF__COLLECTION__INIT, STW__COLLECTION_DEF__INIT,
                      STW__COLLECTION_DEF__NODES__INIT, STW__COLLECTION_DEF__BYTES__INIT, 0};
    c->entry.key = (char *)name;
    c->entry.value = &c->def;
    e->collections.items[e->collections.count++] = c;
    return stw_map_put_text(&e->by_name, name, c);
}

static stw_status *add_node(exporter *e, const char *to, const char *name) {
    collection *c;
    STW_TRY(find_collection(e, to, &c));
    if (c->def.bytes) return NULL;
    STW_TRY(stw_reserve(&c->nodes.value, &c->capacity, c->nodes.n_value, 1, sizeof(char *)));
    c->nodes.value[c->nodes.n_value++] = (char *)name;
    c->def.nodes = &c->nodes;
    return NULL;
}

static stw_status *add_bytes(exporter *e, const char *to, const void *data, size_t size) {
    collection *c;
    STW_TRY(find_collection(e, to, &c));
    if (c->def.nodes) return NULL;
    STW_TRY(
        stw_reserve(&c->bytes.value, &c->capacity, c->bytes.n_value, 1, sizeof *c->bytes.value));
    c->bytes.value[c->bytes.n_value++] = stw_proto_bytes(data, size);
    c->def.bytes = &c->bytes;
    return NULL;
}

static stw_status *add_message(exporter *e, const char *to, const ProtobufCMessage *message) {
    stw_buffer packed = {0};
    STW_TRY(stw_proto_pack(message, &packed));
    if (!stw_tf_pool_keep(&e->pool, packed.items)) return stw_out_of_memory();
    return add_bytes(e, to, packed.items, packed.count);
}

/* Python tells a tensor from its op by the ":0". */
static bool holds_tensors(const char *name) {
    static const char *const names[] = {STW_GLOBAL_STEP, STW_LOSSES,    STW_READY_FOR_LOCAL_INIT_OP,
                                        STW_READY_OP,    STW_SUMMARIES, STW_SUMMARY_OP};
    for (size_t i = 0; i < STW_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

/* Adds `name` to the collection `to`, under its name in the graph. A procedure has no such name and
 * is skipped; it is built again when the file is opened. */
static stw_status *add_name(exporter *e, const char *to, const char *name) {
    stw_tf_endpoint *endpoint;
    STW_TRY(stw_status_annotate(stw_tf_resolve(e->model, name, STW_ROLE_TARGET, &endpoint),
                                "in collection '%s'", to));
    if (endpoint->variable && stw_tf_holds_variables(to))
        return add_message(e, to, &endpoint->variable->def->base);
    TF_Output output = endpoint->output;
    const stw_tf_signature *signature = endpoint->signature;
    if (signature)
        output = signature->base.output_count > 0 ? signature->outputs[0]->output
                                                  : (TF_Output){signature->call, -1};
    if (!output.oper) return NULL;
    const char *op = TF_OperationName(output.oper);
    if (output.index < 0 || (strcmp(op, name) == 0 && !holds_tensors(to)))
        return add_node(e, to, op);
    const char *tensor = STW_TF_TEXT(&e->pool, "%s:%d", op, output.index);
    return tensor ? add_node(e, to, tensor) : stw_out_of_memory();
}

static stw_status *add_queue_runner(exporter *e, const stw_queue_runner_options *runner) {
    uint32_t codes[STW_UNAUTHENTICATED];
    Stw__QueueRunnerDef def = STW__QUEUE_RUNNER_DEF__INIT;
    def.queue = (char *)runner->queue;
    def.n_enqueue_op = runner->enqueue_op_count;
    def.enqueue_op = (char **)runner->enqueue_ops;
    def.close_op = (char *)runner->close_op;
    def.cancel_op = (char *)runner->cancel_op;
    def.closed_code = codes;
    for (uint32_t code = 1; code <= STW_UNAUTHENTICATED; code++)
        if (runner->closed_codes & STW_CODE_BIT(code)) codes[def.n_closed_code++] = code;
    return add_message(e, STW_TF_QUEUE_RUNNERS, &def.base);
}

static stw_status *add_engine_collections(exporter *e, const char *global_step) {
    const stw_tf_model *model = e->model;
    for (size_t i = 0; i < model->variables.count; i++) {
        const stw_tf_variable *variable = model->variables.items[i];
        if (variable->scope == STW_TF_UNMANAGED) continue;
        bool is_local = variable->scope == STW_TF_LOCAL;
        STW_TRY(add_message(e, is_local ? STW_LOCAL_VARIABLES : STW_TF_GLOBAL_VARIABLES,
                            &variable->def->base));
    }
    if (global_step) STW_TRY(add_name(e, STW_GLOBAL_STEP, global_step));

    const char *to, *name;
    for (size_t i = 0; (to = stw_engine_collection_name(model->engine, i)); i++) {
        if (stw_map_get_text(&e->by_name, to)) continue;
        for (size_t j = 0; (name = stw_engine_collection(model->engine, to, j)); j++)
            STW_TRY(add_name(e, to, name));
    }
    const stw_queue_runner *runner;
    for (size_t i = 0; (runner = stw_engine_queue_runner(model->engine, i)); i++)
        STW_TRY(add_queue_runner(e, stw_queue_runner_settings(runner)));
    return NULL;
}

/* Copies the file's collections that only Python reads, such as the contexts of while loops. */
static stw_status *add_file_collections(exporter *e) {
    const Stw__MetaGraphDef *meta = e->model->meta;
    for (size_t i = 0; meta && i < meta->n_collection; i++) {
        const Stw__MetaGraphDef__Collection *entry = meta->collection[i];
        if (stw_map_get_text(&e->by_name, entry->key) || strcmp(entry->key, STW_TF_SAVERS) == 0)
            continue;
        collection *c;
        STW_TRY(find_collection(e, entry->key, &c));
        c->entry.value = entry->value;
    }
    return NULL;
}

static stw_status *pack(exporter *e, Stw__SaverDef *saver, const char *global_step,
                        const stw_buffer *graph, stw_buffer *out) {
    const stw_tf_model *model = e->model;
    STW_TRY(add_engine_collections(e, global_step));
    if (saver) STW_TRY(add_message(e, STW_TF_SAVERS, &saver->base));
    const stw_tf_origin *origin = &model->origin;
    if (origin->directory)
        STW_TRY(add_bytes(e, STW_TF_ORIGIN, origin->directory, strlen(origin->directory)));
    if (origin->saver) STW_TRY(add_message(e, STW_TF_ORIGIN, &origin->saver->base));
    STW_TRY(add_file_collections(e));

    Stw__MetaGraphDef meta = STW__META_GRAPH_DEF__INIT;
    if (model->meta) meta = *model->meta;
    meta.has_graph = true;
    meta.graph = stw_proto_bytes(graph->items, graph->count);
    meta.saver = saver;
    meta.n_collection = e->collections.count;
    meta.collection = stw_tf_pool_allocate(&e->pool, meta.n_collection, sizeof(void *));
    if (!meta.collection) return stw_out_of_memory();
    for (size_t i = 0; i < meta.n_collection; i++)
        meta.collection[i] = &e->collections.items[i]->entry;
    return stw_proto_pack(&meta.base, out);
}

stw_status *stw_tf_export_meta_graph(stw_tf_model *model, Stw__SaverDef *saver,
                                     const char *global_step, stw_buffer *out) {
    exporter e = {.model = model};
    stw_buffer graph = {0};
    stw_status *status = stw_tf_export_graph(model, &graph);
    if (!status) status = pack(&e, saver, global_step, &graph, out);
    stw_buffer_free(&graph);
    for (size_t i = 0; i < e.collections.count; i++) {
        free(e.collections.items[i]->nodes.value);
        free(e.collections.items[i]->bytes.value);
    }
    free(e.collections.items);
    stw_map_free(&e.by_name);
    stw_tf_pool_free(&e.pool);
    return status;
}
