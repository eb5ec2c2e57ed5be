#include "tensorflow/resume/graph_hash.h"

#include <fnmatch.h>
#include <isa-l/crc64.h>
#include <stdlib.h>

#include "base/proto.h"
#include "tensorflow/call_walk.h"

enum { MAX_CALL_DEPTH = 200 };

uint64_t stw_tf_hash_bytes(const void *data, size_t size) {
    return stw_tf_mix(size, size ? crc64_ecma_refl(0, data, size) : 0);
}

uint64_t stw_tf_hash_text(const char *text) {
    return stw_tf_hash_bytes(text, strlen(text));
}

uint64_t stw_tf_mix(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9E3779B97F4A7C15 + b;
    for (int round = 0; round < 2; round++) x = (x ^ (x >> 32)) * 0xD6E8FEB86659FD93;
    return x ^ (x >> 32);
}

/* A node, or a function's argument. */
typedef struct vertex {
    const Stw__NodeDef *node;
    bool is_reached;
    size_t next_input; /* to descend into */
    uint64_t hash;
    uint64_t earlier_hash; /* from the first pass; used for a back edge */
    uint64_t *outputs;     /* of a call; any other node's are told apart by their names */
    size_t output_count;
} vertex;

/* The graph, or one call of a function. */
typedef struct body {
    const stw_tf_hash_job *job;
    const stw_map *functions;
    const struct body *caller;
    const Stw__FunctionDef *function;
    int depth;
    stw_tf_pool pool;
    stw_map vertices;
    STW_ARRAY(vertex *) stack;
    STW_ARRAY(vertex *) loops; /* the nodes that have a back edge, in a loop of TensorFlow 1 */
    size_t reached_count;
} body;

static void free_body(body *b) {
    stw_tf_pool_free(&b->pool);
    stw_map_free(&b->vertices);
    free(b->stack.items);
    free(b->loops.items);
}

static stw_status *add_vertex(body *b, const char *name, vertex contents) {
    vertex *added = STW_TF_NEW(&b->pool, vertex, 1);
    if (!added) return stw_out_of_memory();
    *added = contents;
    return stw_map_put_text(&b->vertices, name, added);
}

static stw_status *add_nodes(body *b, Stw__NodeDef *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        STW_TRY(add_vertex(b, nodes[i]->name, (vertex){.node = nodes[i]}));
    return NULL;
}

/* ---- Inputs: "^node", "node", "node:1" or, in a function, "node:output:1" ---- */

static vertex *source_of(const body *b, const char *input) {
    input += *input == '^';
    return stw_map_get(&b->vertices, input, strcspn(input, ":"));
}

static bool is_back_edge(const vertex *source) {
    return source && (stw_tf_node_is(source->node, "NextIteration") ||
                      stw_tf_node_is(source->node, "RefNextIteration"));
}

static uint64_t hash_output(const vertex *source, const char *input) {
    if (!source) return 0;
    if (*input == '^') return source->hash;
    const char *colon = strchr(input, ':');
    size_t index = colon ? strtoul(strrchr(input, ':') + 1, NULL, 10) : 0;
    if (index < source->output_count) return source->outputs[index];
    return stw_tf_mix(source->hash, stw_tf_hash_text(colon ? colon : ":0"));
}

/* A hash cannot depend on itself, so a loop's back edge uses its hash from the previous pass. */
static uint64_t hash_input(const body *b, const char *input) {
    const vertex *source = source_of(b, input);
    return is_back_edge(source) ? source->earlier_hash : hash_output(source, input);
}

/* Data inputs come first, and only their order matters. */
static size_t count_data_inputs(const Stw__NodeDef *node) {
    size_t count = 0;
    while (count < node->n_input && *node->input[count] != '^') count++;
    return count;
}

/* ---- Functions ----
 * NOLINTBEGIN(misc-no-recursion): no deeper than MAX_CALL_DEPTH */

static stw_status *reach(body *b, const char *input, uint64_t *out);
static stw_status *finish_body(body *b, uint64_t *sum);

/* Adds the hash of a node that runs for its side effects, whichever of its outputs are used. */
static stw_status *add_root(body *b, const char *name, uint64_t *sum) {
    STW_TRY(reach(b, name, &(uint64_t){0}));
    const vertex *root = source_of(b, name);
    if (root) *sum += root->hash;
    return NULL;
}

/* Returns NULL if there is no such function, or if it is already being hashed (a recursive
 * call). */
static const Stw__FunctionDef *find_function(const body *b, const char *name) {
    const Stw__FunctionDef *function = name ? stw_map_get_text(b->functions, name) : NULL;
    for (; b; b = b->caller)
        if (b->function == function) return NULL;
    return function;
}

static const char *result_named(const Stw__FunctionDef *function, const char *name) {
    for (size_t i = 0; i < function->n_ret; i++)
        if (strcmp(function->ret[i]->key, name) == 0) return function->ret[i]->value;
    return "";
}

/* An argument gets the hash of that input of `call` or, if `call` is NULL, its own position. */
static stw_status *bind_arguments(body *b, const Stw__NodeDef *call) {
    const Stw__FunctionDef__Signature *signature = b->function->signature;
    for (size_t i = 0; i < signature->n_input_arg; i++) {
        uint64_t hash = call && i < call->n_input ? hash_input(b->caller, call->input[i]) : i;
        STW_TRY(add_vertex(b, signature->input_arg[i]->name,
                           (vertex){.is_reached = true, .hash = hash}));
    }
    return NULL;
}

static stw_status *hash_body(body *b, const Stw__NodeDef *call, vertex *out) {
    const Stw__FunctionDef *function = b->function;
    if (b->depth > MAX_CALL_DEPTH)
        return stw_status_format(STW_UNIMPLEMENTED, "its functions are nested more than %d deep",
                                 MAX_CALL_DEPTH);
    STW_TRY(bind_arguments(b, call));
    STW_TRY(add_nodes(b, function->node, function->n_node));
    for (size_t i = 0; i < out->output_count; i++) {
        STW_TRY(reach(b, result_named(function, function->signature->output_arg[i]->name),
                      &out->outputs[i]));
        out->hash += out->outputs[i];
    }
    for (size_t i = 0; i < function->n_control_ret; i++)
        STW_TRY(add_root(b, function->control_ret[i]->value, &out->hash));
    return finish_body(b, &out->hash);
}

/* Fills in the hash and the outputs of `out`. The hash ignores the order of the outputs. */
static stw_status *hash_function(body *caller, const Stw__FunctionDef *function,
                                 const Stw__NodeDef *call, vertex *out) {
    out->output_count = function->signature->n_output_arg;
    out->outputs = STW_TF_NEW(&caller->pool, uint64_t, out->output_count);
    if (!out->outputs) return stw_out_of_memory();
    body b = {caller->job, caller->functions, caller, function, .depth = caller->depth + 1};
    stw_status *status = hash_body(&b, call, out);
    free_body(&b);
    return status;
}

/* Mixes in a function that is an attribute: a branch, a loop's body, or what a dataset maps. */
static stw_status *mix_function(body *b, const Stw__AttrValue__Function *named, uint64_t *hash) {
    const Stw__FunctionDef *function = find_function(b, named->name);
    vertex result = {0};
    if (function) STW_TRY(hash_function(b, function, NULL, &result));
    *hash = stw_tf_mix(*hash, result.hash);
    for (size_t i = 0; i < result.output_count; i++) *hash = stw_tf_mix(*hash, result.outputs[i]);
    return NULL;
}

/* ---- Attributes ---- */

/* Names, placement, messages and TensorFlow's own notes change no result, except _XlaMustCompile.
 */
static bool matters(const char *attribute) {
    static const char *const ignored[] = {"_*",      "*_name",    "allowed_devices",
                                          "config*", "container", "executor_type",
                                          "message", "metadata"};
    if (!attribute) return false;
    for (size_t i = 0; i < STW_COUNT(ignored); i++)
        if (fnmatch(ignored[i], attribute, 0) == 0)
            return strcmp(attribute, "_XlaMustCompile") == 0;
    return true;
}

static stw_status *mix_value(body *b, const Stw__AttrValue *value, uint64_t *hash) {
    if (value->func) return mix_function(b, value->func, hash);
    for (size_t i = 0; value->list && i < value->list->n_func; i++)
        STW_TRY(mix_function(b, value->list->func[i], hash));
    if (value->list && value->list->n_func > 0) return NULL;
    stw_buffer packed = {0};
    stw_status *status = stw_proto_pack(&value->base, &packed);
    *hash = stw_tf_mix(*hash, stw_tf_hash_bytes(packed.items, packed.count));
    stw_buffer_free(&packed);
    return status;
}

static bool is_call(const Stw__NodeDef *node) {
    return stw_tf_node_is(node, "PartitionedCall") ||
           stw_tf_node_is(node, "StatefulPartitionedCall");
}

/* A call's own attributes are skipped: they name its function, and list its types in an order that
 * does not matter. */
static stw_status *hash_attributes(body *b, const Stw__NodeDef *node, uint64_t *out) {
    for (size_t i = 0; i < node->n_attr; i++) {
        const Stw__NodeDef__Attr *attribute = node->attr[i];
        if (!matters(attribute->key) || !attribute->value) continue;
        if (is_call(node) && *attribute->key != '_') continue;
        uint64_t hash = stw_tf_hash_text(attribute->key);
        STW_TRY(mix_value(b, attribute->value, &hash));
        *out += hash;
    }
    return NULL;
}

/* ---- Nodes ---- */

/* What follows an assertion's condition is its message, which quotes the names of nodes. */
static bool is_message(const Stw__NodeDef *node, size_t input) {
    return input > 0 && *node->input[input] != '^' && stw_tf_node_is(node, "Assert");
}

static stw_status *hash_inputs(body *b, vertex *v, const Stw__FunctionDef *callee) {
    const Stw__NodeDef *node = v->node;
    size_t data_count = count_data_inputs(node);
    if (callee) STW_TRY(hash_function(b, callee, node, v));
    for (size_t i = 0; !callee && i < data_count && !is_message(node, i); i++)
        v->hash = stw_tf_mix(v->hash, hash_input(b, node->input[i]));
    uint64_t controls = 0;
    for (size_t i = data_count; i < node->n_input; i++) controls += hash_input(b, node->input[i]);
    v->hash = stw_tf_mix(v->hash, controls);
    return NULL;
}

/* The node's inputs must be hashed already. The oldest graphs call a function by using its name as
 * the op. */
static stw_status *hash_node(body *b, vertex *v) {
    const Stw__NodeDef *node = v->node;
    const stw_tf_tag *tag = b->function ? NULL : stw_map_get_text(b->job->tags, node->name);
    const Stw__FunctionDef *callee =
        find_function(b, is_call(node) ? stw_tf_callee(node) : node->op);
    uint64_t own = stw_tf_hash_text(callee ? "call" : node->op);
    if (!tag || !tag->replaces_attributes) STW_TRY(hash_attributes(b, node, &own));
    STW_TRY(hash_inputs(b, v, callee));
    v->hash = stw_tf_mix(stw_tf_mix(own, tag ? tag->hash : 0), v->hash);
    for (size_t i = 0; i < v->output_count; i++) v->outputs[i] = stw_tf_mix(v->hash, v->outputs[i]);
    if (!b->job->visit) return NULL;
    return b->job->visit(b->job->user, &(stw_tf_hashed_node){node, own, v->hash, b->function});
}

static stw_status *push(body *b, vertex *v) {
    if (!v || v->is_reached) return NULL;
    STW_TRY(STW_RESERVE(&b->stack, 1));
    v->is_reached = true;
    b->reached_count++;
    b->stack.items[b->stack.count++] = v;
    return NULL;
}

static stw_status *descend(body *b, vertex *v) {
    size_t input = v->next_input++;
    vertex *source = source_of(b, v->node->input[input]);
    if (is_message(v->node, input)) return NULL;
    if (!is_back_edge(source)) return push(b, source);
    STW_TRY(STW_RESERVE(&b->loops, 1));
    b->loops.items[b->loops.count++] = v;
    return NULL;
}

/* Hashes `input` and all that it depends on. The stack is explicit, since an unrolled model can be
 * very deep. */
static stw_status *reach(body *b, const char *input, uint64_t *out) {
    vertex *wanted = source_of(b, input);
    STW_TRY(push(b, wanted));
    while (b->stack.count > 0) {
        vertex *top = b->stack.items[b->stack.count - 1];
        bool is_ready = top->next_input == top->node->n_input;
        b->stack.count -= is_ready;
        STW_TRY(is_ready ? hash_node(b, top) : descend(b, top));
    }
    *out = hash_output(wanted, input);
    return NULL;
}

/* Adds the loops' back edges. Also adds the count of nodes, without which two random ops would hash
 * like one that is used twice. */
static stw_status *finish_body(body *b, uint64_t *sum) {
    for (size_t i = 0; i < b->loops.count; i++) {
        const vertex *merge = b->loops.items[i];
        for (size_t j = 0; j < merge->node->n_input; j++) {
            uint64_t next;
            if (!is_back_edge(source_of(b, merge->node->input[j]))) continue;
            STW_TRY(reach(b, merge->node->input[j], &next));
            *sum += stw_tf_mix(merge->hash, next);
        }
    }
    *sum = stw_tf_mix(*sum, b->reached_count);
    return NULL;
}

/* NOLINTEND(misc-no-recursion) */

static stw_status *hash_roots(body *top, const stw_tf_ops *roots, uint64_t *out) {
    *out = 0;
    for (size_t i = 0; i < roots->list.count; i++)
        STW_TRY(add_root(top, TF_OperationName(roots->list.items[i]), out));
    return finish_body(top, out);
}

/* Loop variables that start equal differ only in their back edges. A first pass, which visits
 * nothing, hashes those, so that the second can tell the variables apart. */
static stw_status *hash_top(body *top, const stw_tf_ops *roots, uint64_t *out) {
    const stw_tf_hash_job *job = top->job;
    STW_TRY(add_nodes(top, job->graph->node, job->graph->n_node));
    bool has_loops = false;
    for (size_t i = 0; i < job->graph->n_node; i++)
        has_loops |= is_back_edge(source_of(top, job->graph->node[i]->name));
    if (!has_loops) return hash_roots(top, roots, out);

    const stw_tf_hash_job silent = {job->graph, job->tags, NULL, NULL};
    top->job = &silent;
    stw_status *status = hash_roots(top, roots, out);
    top->job = job;
    top->loops.count = top->reached_count = 0;
    for (size_t i = 0; i < job->graph->n_node; i++) {
        vertex *v = source_of(top, job->graph->node[i]->name);
        if (v) *v = (vertex){v->node, .earlier_hash = v->hash};
    }
    return status ? status : hash_roots(top, roots, out);
}

stw_status *stw_tf_hash_graph(const stw_tf_hash_job *job, const stw_tf_ops *roots, uint64_t *out) {
    *out = 0;
    const Stw__GraphDef__Library *library = job->graph->library;
    stw_map functions = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && library && i < library->n_function; i++)
        if (library->function[i]->signature)
            status = stw_map_put_text(&functions, library->function[i]->signature->name,
                                      library->function[i]);
    body top = {.job = job, .functions = &functions};
    if (!status) status = hash_top(&top, roots, out);
    free_body(&top);
    stw_map_free(&functions);
    return status;
}
