#include "tensorflow/plan.h"

#include <search.h>
#include <stdlib.h>

typedef struct planner {
    stw_tf_model *model;
    stw_tf_plan *plan;
    stw_tf_ops computed; /* what the plain fetches and targets need, once it has been asked for */
} planner;

static int compare_calls(const void *left, const void *right) {
    const stw_call *a = left, *b = right;
    if (a->count != b->count) return a->count < b->count ? -1 : 1;
    for (size_t i = 0; i < a->count; i++) {
        const stw_binding *x = &a->bindings[i], *y = &b->bindings[i];
        if (x->endpoint != y->endpoint)
            return (uintptr_t)x->endpoint < (uintptr_t)y->endpoint ? -1 : 1;
        if (x->role != y->role) return x->role < y->role ? -1 : 1;
    }
    return 0;
}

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

/* A variable is read once `after`, which may be NULL, have run. */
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
        if (stw_tf_is(op, "Placeholder") || stw_tf_is(op, "PlaceholderV2"))
            wanted = is_fed(p->plan, (TF_Output){op, 0});
    }
    stw_tf_ops_free(&needs);
    return !status && wanted ? add_fetch(p, endpoint, binding, NULL) : status;
}

static stw_status *add_binding(planner *p, size_t index, const stw_tf_ops *rest) {
    const stw_binding *binding = &p->plan->key.bindings[index];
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
    for (size_t i = 0; i < p->plan->key.count; i++)
        if (p->plan->key.bindings[i].role == role) STW_TRY(add_binding(p, i, rest));
    return NULL;
}

static bool allocate_slots(stw_tf_plan *plan, stw_tf_slots *slots) {
    slots->outputs = STW_TF_NEW(&plan->pool, TF_Output, plan->key.count);
    slots->bindings = STW_TF_NEW(&plan->pool, size_t, plan->key.count);
    return slots->outputs && slots->bindings;
}

static stw_status *fill(stw_tf_model *model, const stw_call *call, stw_tf_plan *plan) {
    plan->key.count = call->count;
    plan->key.bindings = STW_TF_NEW(&plan->pool, stw_binding, call->count);
    if (!plan->key.bindings || !allocate_slots(plan, &plan->feeds) ||
        !allocate_slots(plan, &plan->fetches) || !allocate_slots(plan, &plan->echoes) ||
        !allocate_slots(plan, &plan->repeats))
        return stw_out_of_memory();
    for (size_t i = 0; i < call->count; i++)
        plan->key.bindings[i] =
            (stw_binding){.endpoint = call->bindings[i].endpoint, .role = call->bindings[i].role};

    /* What a role adds depends on those before it. */
    static const stw_role order[] = {STW_ROLE_FEED,
                                     STW_ROLE_ASSIGN,
                                     STW_ROLE_TARGET,
                                     STW_ROLE_FETCH,
                                     STW_ROLE_FETCH_IF_COMPUTED,
                                     STW_ROLE_FETCH_IF_FED};
    planner p = {.model = model, .plan = plan};
    stw_tf_ops rest = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < STW_COUNT(order); i++) status = add_role(&p, order[i], NULL);
    if (!status) status = add_roots(plan, &rest);
    if (!status) status = add_role(&p, STW_ROLE_FETCH_LAST, &rest);
    stw_tf_ops_free(&rest);
    stw_tf_ops_free(&p.computed);
    return status;
}

static stw_status *create(stw_tf_model *model, const stw_call *call, const stw_tf_plan **out) {
    stw_tf_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return stw_out_of_memory();
    stw_status *status = fill(model, call, plan);
    if (!status && !tsearch(plan, &model->plans, compare_calls)) status = stw_out_of_memory();
    if (status) stw_tf_plan_destroy(plan);
    *out = status ? NULL : plan;
    return status;
}

stw_status *stw_tf_plan_for(stw_tf_model *model, const stw_call *call, const stw_tf_plan **out) {
    pthread_mutex_lock(&model->mutex);
    stw_tf_plan **known = tfind(call, &model->plans, compare_calls);
    if (known) *out = *known;
    stw_status *status = known ? NULL : create(model, call, out);
    pthread_mutex_unlock(&model->mutex);
    return status;
}

void stw_tf_plan_destroy(void *self) {
    stw_tf_plan *plan = self;
    stw_tf_ops_free(&plan->targets);
    stw_tf_pool_free(&plan->pool);
    free(plan);
}
