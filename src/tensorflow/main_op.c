/* Keeps a SavedModel's main op, or init op, from undoing a restore.
 *
 * TensorFlow runs that op after the restore, where it would reset a saved iterator or table. Nor
 * can an iterator be restored until the op has created it. So the ops that it groups, its parts,
 * are split. Early parts run before the restore: those that change state which the restore uses,
 * and those that they rely on. Late parts run after it, and see the restored state. session.c runs
 * both. */
#include <stdlib.h>

#include <steward/cluster.h>

#include "tensorflow/builder.h"
#include "tensorflow/call_walk.h"
#include "tensorflow/cluster/cluster.h"
#include "tensorflow/saver.h"

typedef struct sorter {
    stw_tf_builder builder;
    const Stw__GraphDef *graph;
    stw_tf_ops parts;
    stw_tf_ops state; /* the variables and resources that the restore or an early part uses */
    stw_tf_ops early;
    stw_tf_ops shared; /* the early parts that change nothing but saved variables */
} sorter;

/* ---- What a part changes ---- */

static bool is_resource(TF_Operation *op) {
    return TF_OperationNumOutputs(op) > 0 &&
           TF_OperationOutputType((TF_Output){op, 0}) == TF_RESOURCE;
}

/* A call counts as a reader here, since the walk visits its function's body too. */
static bool only_reads(const Stw__NodeDef *node) {
    static const char *const readers[] = {"Identity",          "LookupTableExportV2",
                                          "LookupTableFindV2", "LookupTableSizeV2",
                                          "ReadVariableOp",    "ResourceGather",
                                          "ResourceGatherNd",  "VarIsInitializedOp",
                                          "VariableShape",     NULL};
    return stw_tf_callee(node) || stw_tf_node_is_any(node, readers);
}

/* The resource or the reference variable that `node` may change through an input, or NULL. */
static TF_Operation *changed_through(const stw_tf_frame *f, const Stw__NodeDef *node,
                                     size_t input) {
    TF_Operation *source = stw_tf_op_at(f, stw_tf_source_of(f, node->input[input], NULL));
    if (!source || only_reads(node)) return NULL;
    if (is_resource(source)) return source;
    bool assigns = input == 0 && (strncmp(node->op, "Assign", strlen("Assign")) == 0 ||
                                  strncmp(node->op, "Scatter", strlen("Scatter")) == 0);
    return assigns && stw_tf_variable_of(f->model, source) ? source : NULL;
}

static stw_status *note_changes(void *changed, const stw_tf_frame *f) {
    for (size_t i = 0; i < f->node_count; i++) {
        for (size_t input = 0; input < f->nodes[i]->n_input; input++) {
            TF_Operation *op = changed_through(f, f->nodes[i], input);
            if (op) STW_TRY(stw_tf_ops_add(changed, op));
        }
    }
    return NULL;
}

static bool overlap(const stw_tf_ops *some, const stw_tf_ops *others) {
    for (size_t i = 0; i < some->list.count; i++)
        if (stw_tf_ops_contain(others, some->list.items[i])) return true;
    return false;
}

static bool are_saved_variables(const stw_tf_model *model, const stw_tf_ops *ops) {
    for (size_t i = 0; i < ops->list.count; i++) {
        const stw_tf_variable *variable = stw_tf_variable_of(model, ops->list.items[i]);
        if (!variable || !variable->base.key) return false;
    }
    return true;
}

/* ---- Sorting ---- */

/* Adds the variables and resources that `root` uses. */
static stw_status *add_used(const stw_tf_model *model, TF_Operation *root, stw_tf_ops *out) {
    stw_tf_ops needs = {0};
    stw_status *status = stw_tf_ops_add_with_needs(&needs, root);
    for (size_t i = 0; !status && i < needs.list.count; i++) {
        TF_Operation *op = needs.list.items[i];
        if (is_resource(op) || stw_tf_variable_of(model, op)) status = stw_tf_ops_add(out, op);
    }
    stw_tf_ops_free(&needs);
    return status;
}

static stw_status *find_saved_state(sorter *s) {
    const stw_tf_model *model = s->builder.model;
    for (size_t i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->base.key)
            STW_TRY(stw_tf_ops_add(&s->state, model->variables.items[i]->handle.oper));
    return model->own_saver.save ? add_used(model, model->own_saver.restore, &s->state) : NULL;
}

/* Groups may be nested. */
static stw_status *find_parts(sorter *s) {
    stw_tf_ops all = {0};
    stw_status *status = stw_tf_ops_add(&all, s->builder.model->main_op);
    for (size_t i = 0; !status && i < all.list.count; i++) {
        TF_Operation *op = all.list.items[i];
        status = stw_tf_is(op, "NoOp") ? stw_tf_ops_add_control_inputs(&all, op)
                                       : stw_tf_ops_add(&s->parts, op);
    }
    stw_tf_ops_free(&all);
    return status;
}

static stw_status *make_early(sorter *s, TF_Operation *part, const stw_tf_ops *changed) {
    if (are_saved_variables(s->builder.model, changed)) STW_TRY(stw_tf_ops_add(&s->shared, part));
    STW_TRY(add_used(s->builder.model, part, &s->state));
    return stw_tf_ops_add(&s->early, part);
}

static stw_status *sort_part(sorter *s, TF_Operation *part) {
    if (stw_tf_ops_contain(&s->early, part)) return NULL;
    stw_tf_model *model = s->builder.model;
    stw_tf_ops used = {0}, changed = {0};
    stw_status *status = add_used(model, part, &used);
    if (!status && overlap(&used, &s->state)) /* most parts need no walk */
        status = stw_tf_walk(model, s->graph, part, note_changes, &changed, &(bool){false});
    if (!status && overlap(&changed, &s->state)) status = make_early(s, part, &changed);
    stw_tf_ops_free(&used);
    stw_tf_ops_free(&changed);
    return status;
}

/* Repeats until nothing changes: an early part may make others early, such as the one that fills a
 * table that it looks up. */
static stw_status *sort_parts(sorter *s) {
    size_t known;
    do {
        known = s->early.list.count;
        for (size_t i = 0; i < s->parts.list.count; i++)
            STW_TRY(sort_part(s, s->parts.list.items[i]));
    } while (s->early.list.count > known);
    return NULL;
}

/* ---- Building ---- */

static TF_Operation *add_group_without(sorter *s, const char *name, const stw_tf_ops *left_out) {
    stw_tf_ops kept = {0};
    for (size_t i = 0; i < s->parts.list.count; i++)
        if (!stw_tf_ops_contain(left_out, s->parts.list.items[i]))
            stw_tf_keep_error(&s->builder, stw_tf_ops_add(&kept, s->parts.list.items[i]));
    TF_Operation *group = stw_tf_add_group(&s->builder, name, &kept);
    stw_tf_ops_free(&kept);
    return group;
}

/* Builds the op that restores those of `used` that are saved variables, if any are. */
static stw_status *build_load(stw_tf_model *model, const stw_tf_ops *used) {
    stw_tf_saved *saved = calloc(used->list.count + 1, sizeof *saved);
    if (!saved) return stw_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < used->list.count; i++) {
        stw_tf_variable *variable = stw_tf_variable_of(model, used->list.items[i]);
        if (variable && variable->base.key)
            saved[count++] = (stw_tf_saved){variable, variable->base.key};
    }
    stw_tf_saver saver = {.def = STW__SAVER_DEF__INIT};
    const stw_store_options plain = {0};
    stw_status *status =
        count > 0 ? stw_tf_saver_build(model, NULL, saved, count, &plain, &saver) : NULL;
    model->split.filename = saver.filename;
    model->split.load = saver.restore;
    free(saved);
    return status;
}

static stw_status *build(sorter *s) {
    stw_tf_model *model = s->builder.model;
    stw_tf_split *split = &model->split;
    split->early = stw_tf_add_group(&s->builder, "early_init", &s->early);
    split->late = add_group_without(s, "late_init", &s->early);
    /* A worker that joins must not reset the variables that the others are training. */
    if (model->cluster && model->cluster->task.role == STW_TASK_WORKER)
        model->main_op = add_group_without(s, "worker_init", &s->shared);
    if (s->builder.status) return NULL;

    stw_tf_ops used = {0};
    stw_status *status = add_used(model, split->early, &used);
    if (!status) status = build_load(model, &used);
    stw_tf_ops_free(&used);
    STW_TRY(status);
    return stw_tf_name_procedure(&s->builder, &(stw_tf_procedure){.prepares_restore = true},
                                 "prepare_restore", &split->procedure);
}

static stw_status *split_parts(sorter *s) {
    STW_TRY(find_saved_state(s));
    STW_TRY(find_parts(s));
    STW_TRY(sort_parts(s));
    return s->early.list.count > 0 ? build(s) : NULL;
}

stw_status *stw_tf_split_main_op(stw_tf_model *model, const Stw__GraphDef *graph) {
    if (!model->main_op) return NULL;
    sorter s = {.builder = {model, .prefix = STW_TF_RUN_PREFIX}, .graph = graph};
    stw_tf_keep_error(&s.builder, split_parts(&s));
    stw_tf_ops_free(&s.parts);
    stw_tf_ops_free(&s.state);
    stw_tf_ops_free(&s.early);
    stw_tf_ops_free(&s.shared);
    return s.builder.status;
}
