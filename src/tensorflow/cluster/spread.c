/* Greedy, by size: the largest variable goes first, each to the parameter server with the fewest
 * bytes so far. An optimizer's fused op, such as ResourceApplyAdam, needs all its variables on one
 * device, so those are placed as a group. */
#include "tensorflow/cluster/spread.h"

#include <stdlib.h>
#include <string.h>

#include "tensorflow/call_walk.h"

/* A variable, as a node of a union-find forest. A root has the bytes of its whole group. */
typedef struct group {
    const char *name;     /* of its variable */
    struct group *parent; /* NULL for a root */
    double bytes;
    const stw_member *holder;
} group;

static group *root_of(group *member) {
    while (member && member->parent) member = member->parent;
    return member;
}

static double bytes_of(const stw_tensor_info *info) {
    double bytes = (double)stw_dtype_size(info->dtype);
    for (int i = 0; i < info->rank; i++)
        if (info->dims[i] >= 0) bytes *= (double)info->dims[i];
    return bytes;
}

/* ---- Which variables belong together ---- */

static void join_inputs(const stw_map *by_name, const stw_tf_frame *frame,
                        const Stw__NodeDef *node) {
    group *first = NULL;
    for (size_t i = 0; i < node->n_input; i++) {
        const stw_tf_variable *variable = stw_tf_variable_at(frame, node->input[i]);
        if (!variable) continue;
        group *next = root_of(stw_map_get_text(by_name, variable->base.info.name));
        if (!first) first = next;
        if (!next || next == first) continue;
        next->parent = first;
        first->bytes += next->bytes;
    }
}

static stw_status *join_in_frame(void *by_name, const stw_tf_frame *frame) {
    for (size_t i = 0; i < frame->node_count; i++)
        if (strstr(frame->nodes[i]->op, "Apply")) join_inputs(by_name, frame, frame->nodes[i]);
    return NULL;
}

static stw_status *join_groups(stw_tf_model *model, const Stw__GraphDef *graph, group *groups,
                               size_t count) {
    stw_map by_name = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = stw_map_put_text(&by_name, groups[i].name, &groups[i]);
    if (!status) status = stw_tf_walk_everything(model, graph, join_in_frame, &by_name);
    stw_map_free(&by_name);
    return status;
}

/* ---- Where they go ---- */

static int compare_sizes(const void *left, const void *right) {
    const group *a = *(group *const *)left, *b = *(group *const *)right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static stw_status *assign_holders(const stw_cluster *cluster, group *groups, size_t count,
                                  stw_tf_pool *pool) {
    group **order = stw_tf_pool_allocate(pool, count, sizeof(void *));
    double *loads = STW_TF_NEW(pool, double, cluster->holder_count);
    if (!order || !loads) return stw_out_of_memory();
    for (size_t i = 0; i < count; i++) order[i] = &groups[i];
    qsort(order, count, sizeof(void *), compare_sizes);
    for (size_t i = 0; i < count; i++) {
        if (order[i]->parent) continue;
        size_t lightest = 0;
        for (size_t k = 1; k < cluster->holder_count; k++)
            if (loads[k] < loads[lightest]) lightest = k;
        loads[lightest] += order[i]->bytes;
        order[i]->holder = &cluster->holders[lightest];
    }
    return NULL;
}

static stw_status *spread(stw_tf_model *model, const Stw__GraphDef *graph,
                          const stw_cluster *cluster, stw_tf_pool *pool, stw_map *out) {
    group *groups = STW_TF_NEW(pool, group, model->variables.count);
    if (!groups) return stw_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < model->variables.count; i++) {
        const stw_tensor_info *info = &model->variables.items[i]->base.info;
        if (model->variables.items[i]->scope != STW_TF_LOCAL)
            groups[count++] = (group){.name = info->name, .bytes = bytes_of(info)};
    }
    STW_TRY(join_groups(model, graph, groups, count));
    STW_TRY(assign_holders(cluster, groups, count, pool));
    for (size_t i = 0; i < count; i++)
        STW_TRY(stw_map_put_text(out, groups[i].name, (void *)root_of(&groups[i])->holder));
    return NULL;
}

stw_status *stw_tf_spread(stw_tf_model *model, const Stw__GraphDef *graph,
                          const stw_cluster *cluster, stw_map *out) {
    stw_tf_pool pool = {0};
    stw_status *status = spread(model, graph, cluster, &pool, out);
    stw_tf_pool_free(&pool);
    return status;
}
