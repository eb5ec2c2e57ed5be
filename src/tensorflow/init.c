/* The ops that initialise a model.
 *
 * TensorFlow runs a group's ops in any order, so an initializer that reads another variable could
 * come too early. Such initializers wait for a later stage, which is a run of its own. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/builder.h"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_assign(TF_Operation *op) {
    return stw_tf_is(op, "Assign") || stw_tf_is(op, "AssignVariableOp");
}

/* Whether `op` changes a variable other than by plain assignment, or reads a checkpoint. */
static bool is_update(TF_Operation *op) {
    static const char *const families[] = {"Assign",          "Apply",         "SparseApply",
                                           "Scatter",         "ResourceApply", "ResourceSparse",
                                           "ResourceScatter", "CountUpTo",     "Restore"};
    for (size_t i = 0; i < STW_COUNT(families); i++)
        if (starts_with(TF_OperationOpType(op), families[i]))
            return !is_assign(op) && !stw_tf_is(op, "ScatterNd");
    return false;
}

static stw_status *could_initialize(const stw_tf_variable *variable, TF_Input use, bool *out) {
    *out = use.index == 0 && is_assign(use.oper) &&
           !starts_with(TF_OperationName(use.oper), STW_TF_PREFIX);
    if (!*out) return NULL;
    stw_tf_ops needs = {0};
    stw_status *status =
        stw_tf_ops_add_with_needs(&needs, TF_OperationInput((TF_Input){use.oper, 1}).oper);
    for (size_t i = 0; *out && i < needs.list.count; i++)
        *out = needs.list.items[i] != variable->handle.oper && !is_update(needs.list.items[i]);
    stw_tf_ops_free(&needs);
    return status;
}

static stw_status *find_sole_assign(const stw_tf_variable *variable, TF_Operation **out) {
    int count = TF_OperationOutputNumConsumers(variable->handle);
    TF_Input *uses = calloc((size_t)count + 1, sizeof *uses);
    if (!uses) return stw_out_of_memory();
    TF_OperationOutputConsumers(variable->handle, uses, count);
    stw_status *status = NULL;
    int candidates = 0;
    for (int i = 0; !status && i < count; i++) {
        bool could;
        status = could_initialize(variable, uses[i], &could);
        if (could) *out = candidates++ == 0 ? uses[i].oper : NULL;
    }
    free(uses);
    return status;
}

stw_status *stw_tf_find_initializer(stw_tf_model *model, const stw_tf_variable *variable,
                                    TF_Operation **out) {
    if ((*out = variable->initializer)) return NULL;
    if (variable->def) {
        TF_Output named;
        STW_TRY(stw_tf_find(model->graph, variable->def->initializer, &named));
        *out = named.oper; /* an export names a bare NoOp if there is no initializer */
        if (*out && !starts_with(TF_OperationName(*out), STW_TF_PREFIX)) return NULL;
    }
    char *name = stw_format("%s/Assign", variable->base.info.name);
    if (!name) return stw_out_of_memory();
    *out = TF_GraphOperationByName(model->graph, name);
    free(name);
    return *out ? NULL : find_sole_assign(variable, out);
}

/* The initializer of a variable or a table, to be scheduled. */
typedef struct initializer_node {
    TF_Operation *op;
    STW_ARRAY(struct initializer_node *) waits_for;
    size_t stage; /* from 1; 0 until it has one */
} initializer_node;

typedef struct schedule {
    stw_tf_builder builder;
    stw_tf_procedure procedure;
    STW_ARRAY(initializer_node *) nodes;
    stw_map by_variable; /* tasks, by the variable's op */
    stw_tf_pool pool;
} schedule;

static stw_status *add_node(schedule *s, TF_Operation *op, const stw_tf_variable *variable) {
    STW_TRY(STW_RESERVE(&s->nodes, 1));
    initializer_node *added = STW_TF_NEW(&s->pool, initializer_node, 1);
    if (!added) return stw_out_of_memory();
    added->op = op;
    s->nodes.items[s->nodes.count++] = added;
    if (!variable) return NULL;
    return stw_map_put(&s->by_variable, &variable->handle.oper, sizeof(void *), added);
}

static stw_status *add_variable(schedule *s, const stw_tf_variable *variable) {
    stw_tf_model *model = s->builder.model;
    if (variable->set_by_main_op || (variable->in_origin && s->procedure.bundle)) return NULL;
    TF_Operation *initializer = NULL;
    STW_TRY(stw_tf_find_initializer(model, variable, &initializer));
    if (initializer) return add_node(s, initializer, variable);
    if (s->procedure.refusal) return NULL;

    /* A model that is only ever restored needs no initializers, so fail only if this is run. */
    const char *name = variable->base.info.name;
    s->procedure.refusal = STW_TF_TEXT(
        &model->pool,
        "cannot tell how to initialise variable '%s': no op, or more than one, assigns it a "
        "starting value; call its initializer '%s/Assign', or give an init op of your own",
        name, name);
    return s->procedure.refusal ? NULL : stw_out_of_memory();
}

static stw_status *add_tables(schedule *s) {
    stw_tf_model *model = s->builder.model;
    const char *name;
    for (size_t i = model->main_op_tables;
         (name = stw_engine_collection(model->engine, STW_TABLE_INITIALIZERS, i)); i++) {
        stw_tf_endpoint *table;
        STW_TRY(stw_tf_resolve(model, name, STW_ROLE_TARGET, &table));
        if (!table->output.oper)
            return stw_status_format(STW_INVALID_ARGUMENT, "table initializer '%s' is not an op",
                                     name);
        STW_TRY(add_node(s, table->output.oper, NULL));
    }
    return NULL;
}

/* An initializer waits for those of the variables that it uses, unless it runs them itself. */
static stw_status *find_waits(schedule *s, initializer_node *waiter) {
    stw_tf_ops needs = {0};
    stw_status *status = stw_tf_ops_add_with_needs(&needs, waiter->op);
    for (size_t i = 0; !status && i < needs.list.count; i++) {
        initializer_node *other =
            stw_map_get(&s->by_variable, &needs.list.items[i], sizeof(void *));
        if (!other || stw_tf_ops_contain(&needs, other->op)) continue;
        status = STW_RESERVE(&waiter->waits_for, 1);
        if (!status) waiter->waits_for.items[waiter->waits_for.count++] = other;
    }
    stw_tf_ops_free(&needs);
    return status;
}

static bool can_run_in(const initializer_node *waiter, size_t stage) {
    for (size_t i = 0; i < waiter->waits_for.count; i++) {
        size_t other = waiter->waits_for.items[i]->stage;
        if (other == 0 || other == stage) return false;
    }
    return true;
}

/* Adds a stage of the initializers that can run next, and returns their number. If none can, the
 * rest form a cycle, and all go into this stage for TensorFlow to run or refuse. */
static size_t add_stage(schedule *s, const char *name) {
    size_t stage = ++s->procedure.stage_count, placed = 0;
    stw_tf_ops ops = {0};
    for (int forced = 0; forced < 2 && placed == 0; forced++) {
        for (size_t i = 0; i < s->nodes.count; i++) {
            initializer_node *next = s->nodes.items[i];
            if (next->stage || !(forced || can_run_in(next, stage))) continue;
            next->stage = stage;
            placed++;
            stw_tf_keep_error(&s->builder, stw_tf_ops_add(&ops, next->op));
        }
    }
    s->procedure.stages[stage - 1] = stw_tf_add_group(&s->builder, name, &ops);
    stw_tf_ops_free(&ops);
    return placed;
}

/* Gives the name of the init op: the only stage's op if that is all, or else a procedure. */
static stw_status *publish(schedule *s, const char *name, const char **out_name) {
    const stw_tf_procedure *p = &s->procedure;
    if (!p->refusal && !p->bundle && !p->main_op && p->stage_count == 1) {
        *out_name = TF_OperationName(p->stages[0]);
        return NULL;
    }
    return stw_tf_name_procedure(&s->builder, p, name, out_name);
}

static stw_status *build(schedule *s, stw_tf_scope scope, const char **out_name) {
    stw_tf_model *model = s->builder.model;
    const char *name = scope == STW_TF_LOCAL ? "local_init" : "init";
    if (scope == STW_TF_LOCAL) {
        s->procedure.main_op = model->main_op;
        STW_TRY(add_tables(s));
    } else {
        s->procedure.bundle = model->origin.bundle;
    }
    for (size_t i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->scope == scope)
            STW_TRY(add_variable(s, model->variables.items[i]));
    for (size_t i = 0; i < s->nodes.count; i++) STW_TRY(find_waits(s, s->nodes.items[i]));

    s->procedure.stages = stw_tf_pool_allocate(&model->pool, s->nodes.count, sizeof(void *));
    if (!s->procedure.stages) return stw_out_of_memory();
    /* An empty stage would only cost a run, unless it is all there is. */
    size_t left = s->nodes.count;
    if (left == 0 && !s->procedure.bundle && !s->procedure.main_op) add_stage(s, name);
    while (left > 0) left -= add_stage(s, name);
    return s->builder.status ? NULL : publish(s, name, out_name);
}

/* Handles without a shared_name are all one variable to TensorFlow. */
static stw_status *check_distinct(const stw_tf_model *model) {
    const char *nameless = NULL;
    for (size_t i = 0; i < model->variables.count; i++) {
        const stw_tf_variable *variable = model->variables.items[i];
        if (!variable->is_resource) continue;
        TF_Status *outcome = TF_NewStatus();
        TF_AttrMetadata shared =
            TF_OperationGetAttrMetadata(variable->handle.oper, "shared_name", outcome);
        STW_TRY(stw_tf_status(outcome));
        if (shared.total_size > 0) continue;
        if (nameless)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "variables '%s' and '%s' would share one value; give each "
                                     "VarHandleOp a shared_name of its own",
                                     nameless, variable->base.info.name);
        nameless = variable->base.info.name;
    }
    return NULL;
}

stw_status *stw_tf_build_init(stw_tf_model *model, stw_tf_scope scope, const char **out_name) {
    STW_TRY(check_distinct(model));
    schedule s = {.builder = {model, .prefix = STW_TF_PREFIX}};
    stw_tf_keep_error(&s.builder, build(&s, scope, out_name));
    for (size_t i = 0; i < s.nodes.count; i++) free(s.nodes.items[i]->waits_for.items);
    free(s.nodes.items);
    stw_map_free(&s.by_variable);
    stw_tf_pool_free(&s.pool);
    return s.builder.status;
}
