/* A graph does not show all that a step depends on. So before it is hashed, the ops that stand for
 * something outside it are tagged: a variable with its key, an input with its position, an asset
 * with its file's contents, and a table with whatever fills it. */
#include "tensorflow/resume/fingerprint.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/proto.h"
#include "base/tensor.h"
#include "checkpoint/warm_start.h"
#include "tensorflow/call_walk.h"
#include "tensorflow/resume/graph_hash.h"
#include "tensorflow/resume/parts.h"

typedef struct {
    stw_tf_model *model;
    Stw__GraphDef *graph;
    stw_tf_pool scratch;
    stw_map tags;
    stw_map contents; /* tags, by the name of a table, an asset or an iterator */
    stw_tf_ops initializers, roots, needs;
    stw_tf_parts parts;
} analysis;

/* ---- Tags ---- */

static stw_status *tag(analysis *s, stw_map *map, TF_Operation *op, stw_tf_tag **out) {
    if ((*out = stw_map_get_text(map, TF_OperationName(op)))) return NULL;
    if (!(*out = STW_TF_NEW(&s->scratch, stw_tf_tag, 1))) return stw_out_of_memory();
    return stw_map_put_text(map, TF_OperationName(op), *out);
}

static stw_status *tag_variables(analysis *s) {
    for (size_t i = 0; i < s->model->variables.count; i++) {
        const stw_tf_variable *variable = s->model->variables.items[i];
        stw_tf_tag *added;
        if (!variable->base.key) continue;
        STW_TRY(tag(s, &s->tags, variable->handle.oper, &added));
        added->hash =
            stw_tf_mix(stw_tf_hash_text(variable->base.key), stw_tf_hash_text(variable->slice));
    }
    return NULL;
}

static bool is_placeholder(TF_Operation *op) {
    return stw_tf_must_be_fed(op) || stw_tf_is(op, "PlaceholderWithDefault");
}

/* Tags the inputs by the order of their names, which stays the same when "input_layer_9" and
 * "input_layer_10" get other numbers. */
static stw_status *tag_inputs(analysis *s) {
    TF_Operation **ops = s->needs.list.items;
    for (size_t i = 0; i < s->needs.list.count; i++) {
        stw_tf_tag *added;
        if (!is_placeholder(ops[i])) continue;
        STW_TRY(tag(s, &s->tags, ops[i], &added));
        for (size_t j = 0; !added->replaces_attributes && j < s->needs.list.count; j++)
            added->hash += stw_tf_is(ops[j], TF_OperationOpType(ops[i])) &&
                           strverscmp(TF_OperationName(ops[j]), TF_OperationName(ops[i])) < 0;
    }
    return NULL;
}

static stw_status *hash_file(const char *path, uint64_t *out) {
    enum { PIECE = 1 << 16 };
    struct stat about;
    stw_file *file;
    STW_TRY(stw_fs_stat(path, &about));
    if (!S_ISREG(about.st_mode)) return NULL;
    STW_TRY(stw_file_open(path, O_RDONLY, &file));
    char piece[PIECE];
    stw_status *status = NULL;
    for (uint64_t at = 0, size = (uint64_t)about.st_size; !status && at < size; at += PIECE) {
        size_t length = size - at < PIECE ? size - at : PIECE;
        status = stw_file_read(file, at, piece, length);
        if (!status) *out = stw_tf_mix(*out, stw_tf_hash_bytes(piece, length));
    }
    return stw_file_close(file, status);
}

/* Tags `op`, which gives a file's path, with the file's contents. A missing file is left for the op
 * that reads it to report. */
static stw_status *tag_file(analysis *s, TF_Operation *op, const char *path) {
    stw_tf_tag *added;
    STW_TRY(tag(s, &s->tags, op, &added));
    if (added->replaces_attributes) return NULL;
    added->replaces_attributes = true;
    return stw_status_ignore(hash_file(path, &added->hash), STW_CODE_BIT(STW_NOT_FOUND));
}

/* A bare graph has no assets, but may fill a table from a file that a constant names. */
static stw_status *tag_vocabulary_file(analysis *s, const Stw__NodeDef *node) {
    const Stw__AttrValue *value = stw_tf_attribute(node, "value");
    if (!value || !value->tensor || value->tensor->n_string_val != 1) return NULL;
    TF_Output constant = {TF_GraphOperationByName(s->model->graph, node->name), 0};
    TF_Input use;
    if (TF_OperationOutputConsumers(constant, &use, 1) == 0 || use.index != 1 ||
        !strstr(TF_OperationOpType(use.oper), "InitializeTableFromTextFile"))
        return NULL;
    ProtobufCBinaryData name = value->tensor->string_val[0];
    stw_path path;
    STW_TRY(stw_path_format(&path, "%.*s", (int)name.len, name.len ? (char *)name.data : ""));
    return tag_file(s, constant.oper, path.text);
}

static stw_status *tag_files(analysis *s) {
    const stw_tf_model *model = s->model;
    for (size_t i = 0; i < model->asset_inputs.count; i++)
        STW_TRY(tag_file(s, model->asset_inputs.items[i].oper, model->asset_paths.items[i]));
    for (size_t i = 0; i < s->graph->n_node; i++)
        STW_TRY(tag_vocabulary_file(s, s->graph->node[i]));
    return NULL;
}

/* ---- What the initializers fill ---- */

/* Returns what to call the resource in messages, or NULL if no initializer decides its contents. A
 * saved variable's value belongs to the run, not the model. */
static const char *describe_resource(const analysis *s, TF_Operation *op) {
    const stw_tf_variable *variable = stw_tf_variable_of(s->model, op);
    if (variable) return variable->base.key ? NULL : "an asset or a variable that is not saved";
    if (TF_OperationNumOutputs(op) == 0) return NULL;
    if (strstr(TF_OperationOpType(op), "HashTable")) return "a vocabulary or other lookup table";
    bool is_resource = TF_OperationOutputType((TF_Output){op, 0}) == TF_RESOURCE;
    return is_resource ? "an iterator or other resource" : NULL;
}

static stw_status *note_initializer(void *user, const stw_tf_hashed_node *hashed) {
    analysis *s = user;
    if (hashed->is_in_function) return NULL;
    TF_Operation *op = TF_GraphOperationByName(s->model->graph, hashed->node->name);
    for (TF_Input input = {op, 0}; input.index < TF_OperationNumInputs(op); input.index++) {
        TF_Operation *resource = TF_OperationInput(input).oper;
        stw_tf_tag *contents;
        if (!describe_resource(s, resource)) continue;
        STW_TRY(tag(s, &s->contents, resource, &contents));
        contents->hash += stw_tf_mix(hashed->whole, (uint64_t)input.index);
    }
    return NULL;
}

static stw_status *find_initializers(analysis *s) {
    stw_tf_model *model = s->model;
    if (model->main_op) STW_TRY(stw_tf_ops_add(&s->initializers, model->main_op));
    const char *name;
    for (size_t i = 0; (name = stw_engine_collection(model->engine, STW_TABLE_INITIALIZERS, i));
         i++)
        STW_TRY(stw_tf_add_roots(model, name, &s->initializers));
    for (size_t i = 0; i < s->needs.list.count; i++) {
        const stw_tf_variable *variable = stw_tf_variable_of(model, s->needs.list.items[i]);
        TF_Operation *initializer = NULL;
        if (variable && !variable->base.key)
            STW_TRY(stw_tf_find_initializer(model, variable, &initializer));
        if (initializer) STW_TRY(stw_tf_ops_add(&s->initializers, initializer));
    }
    return NULL;
}

/* Identifies a saved table or iterator by its position in the saver, as a variable is by its
 * key. */
static stw_status *note_saved_resources(analysis *s) {
    if (!s->model->own_saver.save) return NULL;
    stw_tf_ops restored = {0};
    stw_status *status = stw_tf_ops_add_with_needs(&restored, s->model->own_saver.restore);
    for (size_t i = 0, place = 0; !status && i < restored.list.count; i++) {
        TF_Operation *op = restored.list.items[i];
        stw_tf_tag *contents = NULL;
        if (describe_resource(s, op) && stw_tf_ops_contain(&s->needs, op))
            status = tag(s, &s->contents, op, &contents);
        if (contents) contents->hash += ++place;
    }
    stw_tf_ops_free(&restored);
    return status;
}

static stw_status *tag_resources(analysis *s) {
    STW_TRY(find_initializers(s));
    STW_TRY(note_saved_resources(s));
    const stw_tf_hash_job job = {s->graph, &s->tags, note_initializer, s};
    STW_TRY(stw_tf_hash_graph(&job, &s->initializers, &(uint64_t){0}));

    for (size_t i = 0; i < s->needs.list.count; i++) {
        TF_Operation *op = s->needs.list.items[i];
        const char *name = TF_OperationName(op);
        stw_tf_tag *contents = stw_map_get_text(&s->contents, name);
        if (!contents) continue;
        STW_TRY(stw_map_put_text(&s->tags, name, contents));
        STW_TRY(stw_tf_parts_add(&s->parts, STW_PART(CONTENTS), name, describe_resource(s, op),
                                 contents->hash));
    }
    return NULL;
}

/* ---- Parts ---- */

/* These parts are added before the ops and constants, which may overflow the list. */
static stw_status *add_variables_and_inputs(analysis *s) {
    for (size_t i = 0; i < s->needs.list.count; i++) {
        TF_Operation *op = s->needs.list.items[i];
        const stw_tf_variable *variable = stw_tf_variable_of(s->model, op);
        if (variable ? !variable->base.key : !is_placeholder(op)) continue;
        stw_tf_endpoint *endpoint;
        stw_description type;
        STW_TRY(stw_tf_endpoint_of(s->model, (TF_Output){op, 0}, NULL, &endpoint));
        stw_tensor_info_describe(&endpoint->base, type, sizeof type);
        STW_TRY(stw_tf_parts_add(&s->parts, variable ? STW_PART(VARIABLE) : STW_PART(INPUT),
                                 variable ? TF_OperationName(op) : endpoint->base.name, type,
                                 stw_tf_hash_text(type)));
    }
    return NULL;
}

static stw_status *add_node(void *user, const stw_tf_hashed_node *hashed) {
    static const char *const unremarkable[] = {
        "Identity", "NoOp", "Placeholder", "VarHandleOp", "VariableV2", "ReadVariableOp", NULL};
    analysis *s = user;
    const Stw__NodeDef *node = hashed->node;
    if (stw_tf_node_is_any(node, unremarkable)) return NULL;
    if (stw_tf_node_is(node, "Const"))
        return stw_tf_parts_add_constant(&s->parts, node, hashed->own);
    return stw_tf_parts_add(&s->parts, STW_PART(OP), node->name, node->op, hashed->own);
}

bool stw_tf_is_fixed_rate(const stw_variable *variable, const stw_bundle *origin) {
    return origin && variable->key && stw_is_learning_rate(variable->info.name) &&
           stw_bundle_find(origin, variable->key);
}

static stw_status *add_rate(analysis *s, const stw_bundle *origin, const stw_variable *variable,
                            uint64_t *sum) {
    stw_tensor *value;
    STW_TRY(stw_bundle_read(origin, variable->key, &value));
    uint64_t hash = stw_tf_hash_text(variable->key);
    for (size_t i = 0; i < stw_tensor_count(value); i++)
        hash = stw_tf_mix(
            hash, stw_tf_hash_bytes(&(double){stw_tensor_number(value, i)}, sizeof(double)));
    stw_description text = "";
    if (stw_tensor_count(value) == 1)
        (void)snprintf(text, sizeof text, "%.7g", stw_tensor_number(value, 0));
    stw_tensor_destroy(value);
    *sum += hash;
    return stw_tf_parts_add(&s->parts, STW_PART(LEARNING_RATE), variable->info.name, text, hash);
}

static stw_status *add_rates(analysis *s, uint64_t *sum) {
    const stw_bundle *origin;
    STW_TRY(stw_tf_origin_bundle(s->model, &origin));
    for (size_t i = 0; i < s->model->variables.count; i++) {
        const stw_tf_variable *variable = s->model->variables.items[i];
        if (stw_tf_is_fixed_rate(&variable->base, origin) &&
            stw_tf_ops_contain(&s->needs, variable->handle.oper))
            STW_TRY(add_rate(s, origin, &variable->base, sum));
    }
    return NULL;
}

static stw_status *add_settings(analysis *s, const stw_resume_check *check, uint64_t *sum) {
    for (size_t i = 0; i < check->setting_count; i++) {
        const char *setting = check->settings[i];
        int length = (int)strcspn(setting, "=");
        const char *name = STW_TF_TEXT(&s->scratch, "%.*s", length, setting);
        if (!name) return stw_out_of_memory();
        uint64_t hash = stw_tf_hash_text(setting);
        *sum += hash;
        STW_TRY(stw_tf_parts_add(&s->parts, STW_PART(SETTING), name,
                                 setting + length + (setting[length] == '='), hash));
    }
    return NULL;
}

/* ---- Taking a fingerprint ---- */

static stw_status *take(analysis *s, const stw_resume_check *check, Stw__Fingerprint *out) {
    stw_tf_model *model = s->model;
    STW_TRY(stw_tf_find_variables(model));
    STW_TRY(stw_tf_add_roots(model, check->name, &s->roots));
    STW_TRY(stw_tf_add_roots(model, check->name, &s->needs));
    STW_TRY(stw_tf_ops_add_needs(&s->needs, NULL, 0));
    STW_TRY(stw_tf_read_graph(model->graph, &s->graph));

    STW_TRY(add_settings(s, check, &out->settings));
    STW_TRY(add_rates(s, &out->rates));
    STW_TRY(tag_variables(s));
    STW_TRY(tag_files(s));
    STW_TRY(tag_inputs(s));
    STW_TRY(tag_resources(s));
    STW_TRY(add_variables_and_inputs(s));
    return stw_tf_hash_graph(&(stw_tf_hash_job){s->graph, &s->tags, add_node, s}, &s->roots,
                             &out->graph);
}

stw_status *stw_tf_take_fingerprint(stw_tf_model *model, const stw_resume_check *check,
                                    stw_tf_pool *pool, Stw__Fingerprint *out) {
    stw__fingerprint__init(out);
    if (!(out->target = STW_TF_TEXT(pool, "%s", check->name))) return stw_out_of_memory();
    analysis s = {.model = model, .parts.pool = pool};
    stw_status *status = take(&s, check, out);
    status = stw_status_first(status, stw_tf_parts_finish(&s.parts, out));
    stw_proto_free(s.graph);
    stw_tf_pool_free(&s.scratch);
    stw_map_free(&s.tags);
    stw_map_free(&s.contents);
    stw_tf_ops_free(&s.initializers);
    stw_tf_ops_free(&s.roots);
    stw_tf_ops_free(&s.needs);
    return stw_status_annotate(status, "cannot take the fingerprint of '%s'", check->name);
}

stw_status *stw_tensorflow_fingerprint(const stw_engine *engine, const char *name, uint64_t *out) {
    stw_tf_model *model;
    *out = 0;
    STW_TRY(stw_tf_model_of(engine, &model));
    stw_tf_pool pool = {0};
    Stw__Fingerprint fingerprint;
    pthread_mutex_lock(&model->mutex);
    stw_status *status =
        stw_tf_take_fingerprint(model, &(stw_resume_check){.name = name}, &pool, &fingerprint);
    pthread_mutex_unlock(&model->mutex);
    stw_tf_pool_free(&pool);
    if (!status) *out = stw_tf_mix(fingerprint.graph, fingerprint.rates);
    return status;
}
