/* The largest variable goes first, each to the parameter server that has the least so far. An
 * optimizer's fused op, such as ResourceApplyAdam, needs its variables on one device, so those
 * count as one. */
#include "tensorflow/cluster/spread.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CALL_DEPTH = 16 };

typedef struct group {
    const char *name;     /* of its variable */
    struct group *leader; /* NULL unless it has joined another */
    double bytes;
    const stw_member *keeper;
} group;

static group *leader_of(group *member) {
    while (member && member->leader) member = member->leader;
    return member;
}

static double bytes_of(const stw_tensor_info *info) {
    double bytes = (double)stw_dtype_size(info->dtype);
    for (int i = 0; i < info->rank; i++)
        if (info->dims[i] >= 0) bytes *= (double)info->dims[i];
    return bytes;
}

/* ---- Which variables belong together ---- */

/* `scope` has the groups by the names that their variables have in a graph or a function. */
static group *group_at(const stw_tf_map *scope, const char *input) {
    return leader_of(stw_tf_map_get(scope, input, strcspn(input, ":")));
}

static void join_inputs(const stw_tf_map *scope, const Stw__NodeDef *node) {
    group *first = NULL;
    for (size_t i = 0; i < node->n_input; i++) {
        group *next = group_at(scope, node->input[i]);
        if (!first) first = next;
        if (!next || next == first) continue;
        next->leader = first;
        first->bytes += next->bytes;
    }
}

static stw_status *trace_nodes(const stw_tf_map *functions, const stw_tf_map *scope,
                               Stw__NodeDef *const *nodes, size_t count, int depth);

/* A function's arguments are the last of its caller's data inputs: an If has one more in front.
 * NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_CALL_DEPTH */
static stw_status *trace_call(const stw_tf_map *functions, const stw_tf_map *outer,
                              const Stw__NodeDef *call, const Stw__FunctionDef *function,
                              int depth) {
    size_t inputs = 0, arguments = function->signature->n_input_arg;
    while (inputs < call->n_input && *call->input[inputs] != '^') inputs++;
    if (arguments > inputs || depth == MAX_CALL_DEPTH) return NULL;
    stw_tf_map scope = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < arguments; i++) {
        group *passed = group_at(outer, call->input[inputs - arguments + i]);
        if (passed)
            status = stw_tf_map_put_text(&scope, function->signature->input_arg[i]->name, passed);
    }
    if (!status && scope.root)
        status = trace_nodes(functions, &scope, function->node, function->n_node, depth + 1);
    stw_tf_map_free(&scope);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static stw_status *trace_nodes(const stw_tf_map *functions, const stw_tf_map *scope,
                               Stw__NodeDef *const *nodes, size_t count, int depth) {
    for (size_t i = 0; i < count; i++) {
        if (strstr(nodes[i]->op, "Apply")) join_inputs(scope, nodes[i]);
        for (size_t j = 0; j < nodes[i]->n_attr; j++) {
            const Stw__AttrValue *value = nodes[i]->attr[j]->value;
            const char *name = value && value->func ? value->func->name : NULL;
            const Stw__FunctionDef *function = name ? stw_tf_map_get_text(functions, name) : NULL;
            if (function) STW_TRY(trace_call(functions, scope, nodes[i], function, depth));
        }
    }
    return NULL;
}

static stw_status *join_groups(const Stw__GraphDef *graph, group *groups, size_t count) {
    stw_tf_map functions = {0}, scope = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && graph->library && i < graph->library->n_function; i++) {
        Stw__FunctionDef *function = graph->library->function[i];
        if (function->signature)
            status = stw_tf_map_put_text(&functions, function->signature->name, function);
    }
    for (size_t i = 0; !status && i < count; i++)
        status = stw_tf_map_put_text(&scope, groups[i].name, &groups[i]);
    if (!status) status = trace_nodes(&functions, &scope, graph->node, graph->n_node, 0);
    stw_tf_map_free(&functions);
    stw_tf_map_free(&scope);
    return status;
}

/* ---- Where they go ---- */

static int compare_sizes(const void *left, const void *right) {
    const group *a = *(group *const *)left, *b = *(group *const *)right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static stw_status *deal(const stw_cluster *cluster, group *groups, size_t count,
                        stw_tf_pool *pool) {
    group **order = stw_tf_pool_allocate(pool, count, sizeof(void *));
    double *loads = STW_TF_NEW(pool, double, cluster->keeper_count);
    if (!order || !loads) return stw_out_of_memory();
    for (size_t i = 0; i < count; i++) order[i] = &groups[i];
    qsort(order, count, sizeof(void *), compare_sizes);
    for (size_t i = 0; i < count; i++) {
        if (order[i]->leader) continue;
        size_t lightest = 0;
        for (size_t k = 1; k < cluster->keeper_count; k++)
            if (loads[k] < loads[lightest]) lightest = k;
        loads[lightest] += order[i]->bytes;
        order[i]->keeper = &cluster->keepers[lightest];
    }
    return NULL;
}

static stw_status *spread(const stw_tf_model *model, const Stw__GraphDef *graph,
                          const stw_cluster *cluster, stw_tf_pool *pool, stw_tf_map *out) {
    group *groups = STW_TF_NEW(pool, group, model->variables.count);
    if (!groups) return stw_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < model->variables.count; i++) {
        const stw_tensor_info *info = &model->variables.items[i]->base.info;
        if (model->variables.items[i]->scope != STW_TF_LOCAL)
            groups[count++] = (group){.name = info->name, .bytes = bytes_of(info)};
    }
    STW_TRY(join_groups(graph, groups, count));
    STW_TRY(deal(cluster, groups, count, pool));
    for (size_t i = 0; i < count; i++)
        STW_TRY(stw_tf_map_put_text(out, groups[i].name, (void *)leader_of(&groups[i])->keeper));
    return NULL;
}

stw_status *stw_tf_spread(const stw_tf_model *model, const Stw__GraphDef *graph,
                          const stw_cluster *cluster, stw_tf_map *out) {
    stw_tf_pool pool = {0};
    stw_status *status = spread(model, graph, cluster, &pool, out);
    stw_tf_pool_free(&pool);
    return status;
}
