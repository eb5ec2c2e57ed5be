/* The raw session: runs a call's plan and its procedures through TF_SessionRun. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/options.h"
#include "tensorflow/convert.h"
#include "tensorflow/devices.h"
#include "tensorflow/plan.h"
#include "tensorflow/saver.h"

enum { TENSORS_ON_STACK = 32 };

typedef struct session {
    stw_tf_model *model;
    TF_Session *handle;
    atomic_bool closed;
    atomic_bool has_run_main_op;
    atomic_bool is_restored; /* from a checkpoint, since the main op last ran */
} session;

/* One call on its way through TensorFlow. */
typedef struct execution {
    session *session;
    const stw_tf_plan *plan;
    const TF_Buffer *options; /* or NULL */
    TF_Tensor **inputs;
    TF_Tensor **outputs;
} execution;

static stw_status *run_op(const execution *e, const TF_Operation *op, const TF_Output *fed,
                          TF_Tensor *const *values, size_t count) {
    TF_Status *outcome = TF_NewStatus();
    TF_SessionRun(e->session->handle, e->options, fed, values, (int)count, NULL, NULL, 0, &op, 1,
                  NULL, outcome);
    return stw_tf_status(outcome);
}

static stw_status *run_with_paths(const execution *e, const TF_Operation *op, const TF_Output *fed,
                                  const char *const *paths, size_t count) {
    TF_Tensor **values = calloc(count + 1, sizeof(void *));
    if (!values) return stw_out_of_memory();
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = stw_tf_tensor_from_text(paths[i], &values[i]);
    if (!status) status = run_op(e, op, fed, values, count);
    for (size_t i = 0; i < count; i++) TF_DeleteTensor(values[i]);
    free(values);
    return status;
}

static stw_status *run_with_assets(const execution *e, const TF_Operation *op) {
    const stw_tf_model *model = e->session->model;
    return run_with_paths(e, op, model->asset_inputs.items,
                          (const char *const *)model->asset_paths.items, model->asset_paths.count);
}

/* Runs the part of the main op that creates saved state, such as an iterator, so that it can be
 * restored. */
static stw_status *run_early_part(const execution *e, TF_Tensor *prefix) {
    const stw_tf_split *split = &e->session->model->split;
    if (!split->procedure || e->session->has_run_main_op) return NULL;
    if (split->load) STW_TRY(run_op(e, split->load, &split->filename, &prefix, 1));
    return run_with_assets(e, split->early);
}

/* Loads the starting weights. The whole main op runs afterwards, as under TensorFlow's loader. */
static stw_status *load_bundle(void *user, const char *prefix) {
    const execution *e = user;
    const stw_tf_origin *origin = &e->session->model->origin;
    e->session->is_restored = false;
    TF_Tensor *filename;
    STW_TRY(stw_tf_tensor_from_text(prefix, &filename));
    stw_status *status = run_early_part(e, filename);
    if (!status) status = run_op(e, origin->restore, &origin->filename, &filename, 1);
    TF_DeleteTensor(filename);
    return status;
}

static stw_status *prepare_restore(const execution *e) {
    if (e->plan->feeds.count != 1)
        return stw_status_format(STW_INVALID_ARGUMENT, "only a saver can prepare a restore");
    STW_TRY(run_early_part(e, e->inputs[0]));
    e->session->is_restored = true;
    return NULL;
}

static stw_status *run_main_op(const execution *e, const TF_Operation *whole) {
    session *s = e->session;
    STW_TRY(run_with_assets(e, s->is_restored ? s->model->split.late : whole));
    s->is_restored = false;
    s->has_run_main_op = true;
    return NULL;
}

static stw_status *run_procedure(execution *e, const stw_tf_procedure *procedure) {
    const stw_tf_slots *feeds = &e->plan->feeds;
    if (procedure->refusal) return stw_status_create(STW_FAILED_PRECONDITION, procedure->refusal);
    if (procedure->bundle) STW_TRY(stw_tf_restore(procedure->bundle, load_bundle, e));
    for (size_t i = 0; i < procedure->stage_count; i++)
        STW_TRY(run_op(e, procedure->stages[i], feeds->outputs, e->inputs, feeds->count));
    if (procedure->main_op) STW_TRY(run_main_op(e, procedure->main_op));
    return procedure->prepares_restore ? prepare_restore(e) : NULL;
}

static stw_status *run_graph(const execution *e, stw_call *call) {
    const stw_tf_plan *plan = e->plan;
    if (plan->fetches.count == 0 && plan->targets.list.count == 0) return NULL;
    TF_Buffer *metadata = e->options ? TF_NewBuffer() : NULL;
    TF_Status *outcome = TF_NewStatus();
    TF_SessionRun(e->session->handle, e->options, plan->feeds.outputs, e->inputs,
                  (int)plan->feeds.count, plan->fetches.outputs, e->outputs,
                  (int)plan->fetches.count, (const TF_Operation *const *)plan->targets.list.items,
                  (int)plan->targets.list.count, metadata, outcome);
    stw_status *status = stw_tf_status(outcome);
    if (!metadata) return status;

    stw_buffer copy = {0};
    if (!status) status = stw_buffer_append(&copy, metadata->data, metadata->length);
    call->metadata = copy.items;
    call->metadata_size = copy.count;
    TF_DeleteBuffer(metadata);
    return status;
}

/* Gives each of `wanted` a copy of the same tensor's feed or fetch in `known`. */
static stw_status *copy_results(const stw_tf_slots *wanted, const stw_tf_slots *known,
                                stw_binding *bindings) {
    for (size_t i = 0; i < wanted->count; i++) {
        size_t slot = stw_tf_position(known->outputs, known->count, wanted->outputs[i]);
        const stw_binding *source = &bindings[known->bindings[slot]];
        STW_TRY(stw_tensor_clone(source->input ? source->input : source->output,
                                 &bindings[wanted->bindings[i]].output));
    }
    return NULL;
}

static stw_status *collect(const execution *e, stw_binding *bindings) {
    const stw_tf_plan *plan = e->plan;
    for (size_t i = 0; i < plan->fetches.count; i++) {
        TF_Tensor *value = e->outputs[i];
        e->outputs[i] = NULL;
        STW_TRY(stw_tf_tensor_take(value, &bindings[plan->fetches.bindings[i]].output));
    }
    STW_TRY(copy_results(&plan->echoes, &plan->feeds, bindings));
    return copy_results(&plan->repeats, &plan->fetches, bindings);
}

static stw_status *execute(execution *e, stw_call *call) {
    const stw_tf_slots *feeds = &e->plan->feeds;
    for (size_t i = 0; i < feeds->count; i++)
        STW_TRY(stw_tf_tensor_from(call->bindings[feeds->bindings[i]].input, &e->inputs[i]));
    for (size_t i = 0; e->plan->has_procedures && i < call->count; i++) {
        const stw_tf_procedure *procedure = stw_tf_bound(&call->bindings[i])->procedure;
        if (procedure) STW_TRY(run_procedure(e, procedure));
    }
    STW_TRY(run_graph(e, call));
    return collect(e, call->bindings);
}

static stw_status *run(void *self, stw_call *call) {
    execution e = {.session = self};
    if (e.session->closed) return stw_status_format(STW_CANCELLED, "the session has been closed");
    STW_TRY(stw_tf_plan_for(e.session->model, call, &e.plan));

    size_t count = e.plan->feeds.count + e.plan->fetches.count;
    TF_Tensor *few[TENSORS_ON_STACK] = {0};
    TF_Tensor **tensors = count <= TENSORS_ON_STACK ? few : calloc(count, sizeof(void *));
    if (!tensors) return stw_out_of_memory();
    e.inputs = tensors;
    e.outputs = tensors + e.plan->feeds.count;

    stw_buffer packed = {0};
    stw_status *status = call->options ? stw_tf_pack_run_options(call->options, &packed) : NULL;
    TF_Buffer options = {.data = packed.items, .length = packed.count};
    if (packed.count > 0) e.options = &options;
    if (!status) status = execute(&e, call);

    for (size_t i = 0; i < count; i++)
        if (tensors[i]) TF_DeleteTensor(tensors[i]);
    if (tensors != few) free(tensors);
    free(packed.items);
    return status;
}

static stw_status *close_session(void *self) {
    session *s = self;
    if (atomic_exchange(&s->closed, true)) return NULL;
    TF_Status *outcome = TF_NewStatus();
    TF_CloseSession(s->handle, outcome);
    return stw_tf_status(outcome);
}

static void destroy(void *self) {
    session *s = self;
    stw_status_free(close_session(s));
    TF_Status *outcome = TF_NewStatus();
    TF_DeleteSession(s->handle, outcome);
    TF_DeleteStatus(outcome);
    free(s);
}

static const stw_raw_session_vtable vtable = {
    .struct_size = sizeof vtable, .destroy = destroy, .run = run, .close = close_session};

TF_Session *stw_tf_local_handle(stw_session *raw) {
    const session *s = stw_raw_session_self(raw, &vtable);
    return s && !stw_is_given(stw_session_target(raw)) ? s->handle : NULL;
}

static stw_status *open_handle(TF_Graph *graph, const stw_session_config *config,
                               TF_Session **out) {
    stw_buffer packed = {0};
    stw_status *status = stw_tf_pack_config(config, &packed);
    if (!status) {
        TF_Status *outcome = TF_NewStatus();
        TF_SessionOptions *options = TF_NewSessionOptions();
        if (config->target) TF_SetTarget(options, config->target);
        TF_SetConfig(options, packed.items, packed.count, outcome);
        if (TF_GetCode(outcome) == TF_OK) *out = TF_NewSession(graph, options, outcome);
        TF_DeleteSessionOptions(options);
        status = stw_tf_status(outcome);
    }
    stw_buffer_free(&packed);
    return stw_status_annotate(status, "cannot create a TensorFlow session");
}

stw_status *stw_tf_create_session(void *self, stw_engine *engine, const stw_session_config *config,
                                  stw_session **out) {
    *out = NULL;
    stw_session_config settings = STW_SESSION_CONFIG_INIT;
    STW_TRY(STW_READ_OPTIONS(&settings, config));
    STW_TRY(stw_tf_localize_devices(self, stw_is_given(settings.target)));
    session *s = calloc(1, sizeof *s);
    if (!s) return stw_out_of_memory();
    s->model = self;
    stw_status *status = open_handle(s->model->graph, &settings, &s->handle);
    if (!status) return stw_raw_session_create(engine, settings.target, &vtable, s, out);
    free(s);
    return status;
}
