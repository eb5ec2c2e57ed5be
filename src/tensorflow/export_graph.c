/* Writes the graph as a GraphDef with shapes, which TensorBoard shows on its edges. */
#include <stdlib.h>

#include "base/proto.h"
#include "tensorflow/builder.h"
#include "tensorflow/node_def.h"

#define SHAPES_ATTRIBUTE "_output_shapes"

static stw_status *make_shape(TF_Graph *graph, TF_Output output, stw_tf_pool *pool,
                              Stw__TensorShape **out) {
    stw_tensor_info info;
    STW_TRY(stw_tf_describe(graph, output, pool, &info));
    size_t rank = info.rank < 0 ? 0 : (size_t)info.rank;
    Stw__TensorShape *shape = *out = STW_TF_NEW(pool, Stw__TensorShape, 1);
    Stw__TensorShape__Dim *dims = STW_TF_NEW(pool, Stw__TensorShape__Dim, rank);
    Stw__TensorShape__Dim **pointers = stw_tf_pool_allocate(pool, rank, sizeof(void *));
    if (!shape || !dims || !pointers) return stw_out_of_memory();
    stw__tensor_shape__init(shape);
    shape->has_unknown_rank = shape->unknown_rank = info.rank < 0;
    shape->n_dim = rank;
    shape->dim = pointers;
    for (size_t i = 0; i < rank; i++) {
        stw__tensor_shape__dim__init(pointers[i] = &dims[i]);
        dims[i].has_size = true;
        dims[i].size = info.dims[i];
    }
    return NULL;
}

/* A shallow copy of a node, with one more attribute. */
typedef struct shaped_node {
    Stw__NodeDef node;
    Stw__NodeDef__Attr attribute;
    Stw__AttrValue value;
    Stw__AttrValue__List list;
} shaped_node;

static stw_status *add_shapes(TF_Graph *graph, stw_tf_pool *pool, Stw__NodeDef **node) {
    TF_Operation *op = TF_GraphOperationByName(graph, (*node)->name);
    size_t count = op ? (size_t)TF_OperationNumOutputs(op) : 0;
    if (count == 0 || stw_tf_attribute(*node, SHAPES_ATTRIBUTE)) return NULL;

    shaped_node *copy = STW_TF_NEW(pool, shaped_node, 1);
    Stw__NodeDef__Attr **attributes =
        stw_tf_pool_allocate(pool, (*node)->n_attr + 1, sizeof(void *));
    Stw__TensorShape **shapes = stw_tf_pool_allocate(pool, count, sizeof(void *));
    if (!copy || !attributes || !shapes) return stw_out_of_memory();
    *copy = (shaped_node){**node, STW__NODE_DEF__ATTR__INIT, STW__ATTR_VALUE__INIT,
                          STW__ATTR_VALUE__LIST__INIT};
    for (size_t i = 0; i < count; i++)
        STW_TRY(make_shape(graph, (TF_Output){op, (int)i}, pool, &shapes[i]));
    copy->list.n_shape = count;
    copy->list.shape = shapes;
    copy->value.list = &copy->list;
    copy->attribute.key = SHAPES_ATTRIBUTE;
    copy->attribute.value = &copy->value;
    for (size_t i = 0; i < copy->node.n_attr; i++) attributes[i] = copy->node.attr[i];
    attributes[copy->node.n_attr++] = &copy->attribute;
    copy->node.attr = attributes;
    *node = &copy->node;
    return NULL;
}

static stw_status *pack(TF_Graph *graph, const Stw__GraphDef *whole, stw_tf_pool *pool,
                        stw_buffer *out) {
    Stw__GraphDef kept = *whole;
    kept.n_node = 0;
    kept.node = stw_tf_pool_allocate(pool, whole->n_node, sizeof(void *));
    if (!kept.node) return stw_out_of_memory();
    for (size_t i = 0; i < whole->n_node; i++) {
        if (strncmp(whole->node[i]->name, STW_TF_RUN_PREFIX, strlen(STW_TF_RUN_PREFIX)) == 0)
            continue;
        kept.node[kept.n_node] = whole->node[i];
        STW_TRY(add_shapes(graph, pool, &kept.node[kept.n_node++]));
    }
    return stw_proto_pack(&kept.base, out);
}

stw_status *stw_tf_export_graph(stw_tf_model *model, stw_buffer *out) {
    Stw__GraphDef *whole;
    STW_TRY(stw_tf_read_graph(model->graph, &whole));
    stw_tf_pool pool = {0};
    stw_status *status = pack(model->graph, whole, &pool, out);
    stw_tf_pool_free(&pool);
    stw_proto_free(whole);
    return status;
}
