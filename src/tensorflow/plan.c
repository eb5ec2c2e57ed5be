#include "tensorflow/plan.h"

#include <stdlib.h>

typedef struct planner {
    stw_tf_model *model;
    const stw_call *call;
    stw_tf_plan *plan;
    stw_tf_ops computed; /* the ops that plain fetches and targets need; filled on first use */
} planner;

static void add_slot(stw_tf_slots *slots, TF_Output output, size_t binding) {
    slots->outputs[slots->count] = output;
    slots->bindings[slots->count++] = binding;
}

static bool is_fed(const stw_tf_plan *plan, TF_Output output) {
    return stw_tf_position(plan->feeds.outputs, plan->feeds.count, output) < plan->feeds.count;
}

static stw_status *add_assign(planner *p, const stw_tf_endpoint *endpoint, size_t binding) {
    STW_TRY(stw_tf_variable_prepare_assign(p->model, endpoint->variable));
    add_slot(&p->plan->feeds, endpoint->variable->new_value, binding);
    return stw_tf_ops_add(&p->plan->targets, endpoint->variable->assign);
}

static stw_status *add_op(stw_tf_plan *plan, TF_Output output) {
    return is_fed(plan, output) ? NULL : stw_tf_ops_add(&plan->targets, output.oper);
}

static stw_status *add_target(stw_tf_plan *plan, const stw_tf_endpoint *endpoint) {
    if (endpoint->procedure) {
        plan->has_procedures = true;
        return NULL;
    }
    const stw_tf_signature *signature = endpoint->signature;
    if (!signature) return add_op(plan, endpoint->output);
    if (signature->call) return stw_tf_ops_add(&plan->targets, signature->call);
    if (signature->base.output_count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "signature '%s' has no dense output and no function to call; "
                                 "export it with an output",
                                 signature->base.name);
    for (size_t i = 0; i < signature->base.output_count; i++)
        STW_TRY(add_op(plan, signature->outputs[i]->output));
    return NULL;
}

/* A variable is read after the ops `after`, unless that is NULL. */
static stw_status *add_fetch(planner *p, const stw_tf_endpoint *endpoint, size_t binding,
                             const stw_tf_ops *after) {
    if (stw_dtype_size(endpoint->base.dtype) == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%s' cannot be fetched: only TensorFlow can hold a %s",
                                 endpoint->base.name, stw_dtype_name(endpoint->base.dtype));
    TF_Output output = endpoint->output;
    if (is_fed(p->plan, output)) {
        add_slot(&p->plan->echoes, output, binding);
        return NULL;
    }
    if (endpoint->variable)
        STW_TRY(stw_tf_variable_read(p->model, endpoint->variable, after, &output));
    stw_tf_slots *fetches = &p->plan->fetches;
    bool is_repeat = stw_tf_position(fetches->outputs, fetches->count, output) < fetches->count;
    add_slot(is_repeat ? &p->plan->repeats : fetches, output, binding);
    return NULL;
}

/* Adds the ops of the targets and fetches so far. None of them is fed. */
static stw_status *add_roots(const stw_tf_plan *plan, stw_tf_ops *ops) {
    for (size_t i = 0; i < plan->targets.list.count; i++)
        STW_TRY(stw_tf_ops_add(ops, plan->targets.list.items[i]));
    for (size_t i = 0; i < plan->fetches.count; i++)
        STW_TRY(stw_tf_ops_add(ops, plan->fetches.outputs[i].oper));
    return NULL;
}

static stw_status *add_if_computed(planner *p, const stw_tf_endpoint *endpoint, size_t binding) {
    const stw_tf_slots *feeds = &p->plan->feeds;
    if (p->computed.list.count == 0) {
        STW_TRY(add_roots(p->plan, &p->computed));
        STW_TRY(stw_tf_ops_add_needs(&p->computed, feeds->outputs, feeds->count));
    }
    bool wanted = is_fed(p->plan, endpoint->output) ||
                  stw_tf_ops_contain(&p->computed, endpoint->output.oper);
    return wanted ? add_fetch(p, endpoint, binding, NULL) : NULL;
}

static stw_status *add_if_fed(planner *p, const stw_tf_endpoint *endpoint, size_t binding) {
    const stw_tf_slots *feeds = &p->plan->feeds;
    stw_tf_ops needs = {0};
    stw_status *status = NULL;
    if (!is_fed(p->plan, endpoint->output)) status = stw_tf_ops_add(&needs, endpoint->output.oper);
    if (!status) status = stw_tf_ops_add_needs(&needs, feeds->outputs, feeds->count);
    bool wanted = true;
    for (size_t i = 0; wanted && i < needs.list.count; i++) {
        TF_Operation *op = needs.list.items[i];
        if (stw_tf_must_be_fed(op)) wanted = is_fed(p->plan, (TF_Output){op, 0});
    }
    stw_tf_ops_free(&needs);
    return !status && wanted ? add_fetch(p, endpoint, binding, NULL) : status;
}

static stw_status *add_binding(planner *p, size_t index, const stw_tf_ops *rest) {
    const stw_binding *binding = &p->call->bindings[index];
    const stw_tf_endpoint *endpoint = stw_tf_bound(binding);
    switch (binding->role) {
    case STW_ROLE_FEED: add_slot(&p->plan->feeds, endpoint->output, index); break;
    case STW_ROLE_ASSIGN: return add_assign(p, endpoint, index);
    case STW_ROLE_TARGET: return add_target(p->plan, endpoint);
    case STW_ROLE_FETCH: return add_fetch(p, endpoint, index, NULL);
    case STW_ROLE_FETCH_IF_COMPUTED: return add_if_computed(p, endpoint, index);
    case STW_ROLE_FETCH_IF_FED: return add_if_fed(p, endpoint, index);
    case STW_ROLE_FETCH_LAST: return add_fetch(p, endpoint, index, rest);
    }
    return NULL;
}

static stw_status *add_role(planner *p, stw_role role, const stw_tf_ops *rest) {
    for (size_t i = 0; i < p->call->count; i++)
        if (p->call->bindings[i].role == role) STW_TRY(add_binding(p, i, rest));
    return NULL;
}

static bool allocate_slots(stw_tf_plan *plan, stw_tf_slots *slots, size_t count) {
    slots->outputs = STW_TF_NEW(&plan->pool, TF_Output, count);
    slots->bindings = STW_TF_NEW(&plan->pool, size_t, count);
    return slots->outputs && slots->bindings;
}

static stw_status *fill(stw_tf_model *model, const stw_call *call, stw_tf_plan *plan) {
    stw_tf_slots *all[] = {&plan->feeds, &plan->fetches, &plan->echoes, &plan->repeats};
    for (size_t i = 0; i < STW_COUNT(all); i++)
        if (!allocate_slots(plan, all[i], call->count)) return stw_out_of_memory();

    /* What a role adds depends on those before it. */
    static const stw_role order[] = {STW_ROLE_FEED,
                                     STW_ROLE_ASSIGN,
                                     STW_ROLE_TARGET,
                                     STW_ROLE_FETCH,
                                     STW_ROLE_FETCH_IF_COMPUTED,
                                     STW_ROLE_FETCH_IF_FED};
    planner p = {.model = model, .call = call, .plan = plan};
    stw_tf_ops rest = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < STW_COUNT(order); i++) status = add_role(&p, order[i], NULL);
    if (!status) status = add_roots(plan, &rest);
    if (!status) status = add_role(&p, STW_ROLE_FETCH_LAST, &rest);
    stw_tf_ops_free(&rest);
    stw_tf_ops_free(&p.computed);
    return status;
}

static void destroy(void *self) {
    stw_tf_plan *plan = self;
    stw_tf_ops_free(&plan->targets);
    stw_tf_pool_free(&plan->pool);
    free(plan);
}

static stw_status *find_or_create(stw_tf_model *model, const stw_call *call,
                                  const stw_tf_plan **out) {
    STW_TRY(STW_RESERVE(&model->plan_key, 2 * call->count));
    uintptr_t *key = model->plan_key.items;
    for (size_t i = 0; i < call->count; i++) {
        key[2 * i] = (uintptr_t)call->bindings[i].endpoint;
        key[2 * i + 1] = call->bindings[i].role;
    }
    size_t size = 2 * call->count * sizeof *key;
    if ((*out = stw_map_get(&model->plans, key, size))) return NULL;

    stw_tf_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return stw_out_of_memory();
    stw_status *status = fill(model, call, plan);
    if (!status) status = stw_map_put(&model->plans, key, size, plan);
    if (status) destroy(plan);
    *out = status ? NULL : plan;
    return status;
}

stw_status *stw_tf_plan_for(stw_tf_model *model, const stw_call *call, const stw_tf_plan **out) {
    pthread_mutex_lock(&model->mutex);
    stw_status *status = find_or_create(model, call, out);
    pthread_mutex_unlock(&model->mutex);
    return status;
}

void stw_tf_plans_free(stw_tf_model *model) {
    stw_map_free_with(&model->plans, destroy);
    free(model->plan_key.items);
}
