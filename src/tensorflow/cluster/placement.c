#include "tensorflow/cluster/placement.h"

#include <stdlib.h>

#include "base/path.h"
#include "base/proto.h"
#include "tensorflow/cluster/control.h"
#include "tensorflow/cluster/spread.h"
#include "tensorflow/devices.h"
#include "tensorflow/node_def.h"

#define COLOCATION_PREFIX "loc:@"

stw_status *stw_tf_check_shared_path(const char *path) {
    stw_path absolute;
    STW_TRY(stw_path_absolute(path, &absolute));
    if (!strpbrk(absolute.text, STW_TF_GLOB_CHARACTERS)) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "a cluster cannot restore from '%s', since its path has one of * ? [ "
                             "and \\; rename it, or use a link with a plain name",
                             absolute.text);
}

/* ---- Metric counters ----
 * Each step resets them, so every task needs its own copy. Only the chief's are saved. */

static bool can_be_zeroed(const stw_tensor_info *info) {
    for (int i = 0; i < info->rank; i++)
        if (info->dims[i] < 0) return false;
    return info->rank >= 0;
}

static stw_status *localise_counters(stw_tf_model *model) {
    stw_footprint reset = {0};
    if (stw_tf_has_signature(model, STW_RESET_METRICS))
        STW_TRY(stw_tensorflow_footprint(model->engine, (const char *[]){STW_RESET_METRICS}, 1,
                                         &reset));
    stw_tf_builder builder = {model, .prefix = STW_TF_RUN_PREFIX};
    for (size_t i = 0; i < reset.written_count; i++) {
        stw_tf_variable *counter =
            stw_tf_variable_of(model, TF_GraphOperationByName(model->graph, reset.written[i].name));
        const stw_tensor_info *info = &counter->base.info;
        if (counter->scope != STW_TF_GLOBAL || !can_be_zeroed(info)) continue;
        counter->scope = STW_TF_LOCAL;
        counter->initializer =
            stw_tf_add_assign(&builder, counter, stw_tf_add_zeros(&builder, info));
    }
    return builder.status;
}

/* ---- Nodes ---- */

typedef struct {
    stw_tf_model *model;
    stw_map holders; /* members, by the name of a variable that they hold */
    stw_tf_pool pool;
} placer;

/* Returns the holder of the variable that `node` is, or is colocated with; otherwise NULL. */
static const stw_member *holder_for(const placer *p, const Stw__NodeDef *node) {
    const stw_member *holder = stw_map_get_text(&p->holders, node->name);
    const Stw__AttrValue *beside = stw_tf_attribute(node, STW_TF_COLOCATION);
    size_t skip = strlen(COLOCATION_PREFIX);
    for (size_t i = 0; !holder && beside && beside->list && i < beside->list->n_s; i++) {
        ProtobufCBinaryData name = beside->list->s[i];
        if (name.len > skip) holder = stw_map_get(&p->holders, name.data + skip, name.len - skip);
    }
    return holder;
}

/* Replaces `*node` by a shallow copy that has a task. The copy has no colocation constraint, which
 * could tie together nodes of two tasks. */
static stw_status *place_node(placer *p, Stw__NodeDef **node) {
    const Stw__NodeDef *original = *node;
    Stw__NodeDef *copy = *node = STW_TF_NEW(&p->pool, Stw__NodeDef, 1);
    Stw__NodeDef__Attr **kept = stw_tf_pool_allocate(&p->pool, original->n_attr, sizeof(void *));
    if (!copy || !kept) return stw_out_of_memory();
    *copy = *original;
    copy->attr = kept;
    copy->n_attr = 0;
    for (size_t i = 0; i < original->n_attr; i++)
        if (!original->attr[i]->key || strcmp(original->attr[i]->key, STW_TF_COLOCATION) != 0)
            kept[copy->n_attr++] = original->attr[i];

    const stw_member *holder = holder_for(p, original);
    stw_tf_drop_task(original->device);
    const char *within = *original->device == '/' ? original->device : "";
    copy->device =
        holder ? (char *)holder->device : STW_TF_TEXT(&p->pool, "%s%s", p->model->task, within);
    return copy->device ? NULL : stw_out_of_memory();
}

static stw_status *place_nodes(placer *p, const Stw__GraphDef *graph, stw_buffer *out) {
    STW_TRY(stw_tf_spread(p->model->unplaced, graph, p->model->cluster, &p->holders));
    Stw__GraphDef placed = *graph;
    placed.node = stw_tf_pool_allocate(&p->pool, graph->n_node, sizeof(void *));
    if (!placed.node) return stw_out_of_memory();
    for (size_t i = 0; i < graph->n_node; i++) {
        placed.node[i] = graph->node[i];
        STW_TRY(place_node(p, &placed.node[i]));
    }
    return stw_proto_pack(&placed.base, out);
}

stw_status *stw_tf_place_graph(stw_tf_model *model, Stw__GraphDef *graph, stw_buffer *out) {
    stw_tf_drop_function_colocation(graph);
    placer p = {.model = model};
    stw_status *status = place_nodes(&p, graph, out);
    stw_map_free(&p.holders);
    stw_tf_pool_free(&p.pool);
    return status;
}

/* ---- Around the load ---- */

stw_status *stw_tf_placement_begin(stw_tf_model *model, const stw_cluster *cluster,
                                   stw_tf_model *unplaced) {
    model->cluster = cluster;
    model->task = cluster->self->device;
    model->unplaced = unplaced;
    if (unplaced->origin.bundle) STW_TRY(stw_tf_check_shared_path(unplaced->origin.bundle));
    return localise_counters(unplaced);
}

stw_status *stw_tf_placement_end(stw_tf_model *model) {
    model->unplaced = NULL;
    if (model->cluster->task.role == STW_TASK_WORKER) STW_TRY(localise_counters(model));
    return stw_control_add(model);
}
