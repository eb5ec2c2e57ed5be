#include "loop/session_adapter.h"

#include <stdlib.h>

#include "session/context.h"
#include "session/coordinator.h"
#include "session/engine.h"
#include "session/wrappers.h"
#include "state/restore.h"

struct stw_adapter {
    stw_adapted loop;
    stw_context context;
    stw_scaffold scaffold;
    stw_run *run;         /* the program's, which asks for nothing */
    stw_session *session; /* a coordinated session around the raw one */
};

/* The engine's private data. A hook's saver or thread may keep it past the loop's finish. */
typedef struct {
    stw_state *state;
    stw_buffers *buffers; /* NULL after the finish */
    STW_ARRAY(stw_variable) variables;
} loop_engine;

/* ---- The engine's stores, for the savers that hooks use ---- */

typedef struct {
    stw_capture capture;
    stw_names keys;
    stw_snapshot *snapshot;
} store;

static void destroy_store(void *user) {
    store *self = user;
    stw_capture_free(&self->capture);
    stw_names_free(&self->keys);
    stw_snapshot_destroy(self->snapshot);
    free(self);
}

static const stw_tensor_info *entry_at(void *user, size_t index) {
    const stw_entries *entries = &((store *)user)->capture.entries;
    return index < entries->count ? &entries->items[index].info : NULL;
}

static stw_status *save(void *user, stw_session *session, const char *prefix) {
    (void)session;
    stw_names with_nan = {0};
    stw_status *status = stw_capture_write(&((store *)user)->capture, prefix, NULL, &with_nan);
    stw_names_free(&with_nan);
    return status;
}

static stw_status *snapshot(void *user, stw_session *session, size_t limit,
                            const stw_tensor *const **out) {
    (void)session;
    store *self = user;
    STW_TRY(stw_entries_snapshot(&self->capture.entries, self->snapshot, NULL, limit, false, out));
    if (*out) stw_snapshot_copy(self->snapshot);
    return NULL;
}

static stw_status *restore(void *user, stw_session *session, const char *prefix) {
    (void)session;
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    stw_status *status =
        stw_entries_load(&((store *)user)->capture.entries, bundle, STW_CHANGED_MODEL_CURE);
    stw_bundle_close(bundle);
    return status;
}

static stw_status *fill_store(store *self, const stw_state *state,
                              const stw_store_options *options) {
    stw_entries *entries = &self->capture.entries;
    if (!options->variables && state->collections.count > 0)
        return stw_status_format(STW_UNIMPLEMENTED,
                                 "a saver cannot reach state that moves: name its variables");
    STW_TRY(stw_state_list(state, options->variables, options->keys, options->count, entries));
    for (size_t i = 0; options->keys && i < entries->count; i++) {
        STW_TRY(stw_names_add(&self->keys, entries->items[i].info.name));
        entries->items[i].info.name = self->keys.items[i];
    }
    return stw_snapshot_create(&self->snapshot);
}

static stw_status *create_store(void *engine, const stw_store_options *options,
                                const stw_store_vtable **out_vtable, void **out_self) {
    static const stw_store_vtable vtable = {sizeof vtable, destroy_store, entry_at,
                                            save,          restore,       .snapshot = snapshot};
    store *self = calloc(1, sizeof *self);
    if (!self) return stw_out_of_memory();
    stw_status *status = fill_store(self, ((loop_engine *)engine)->state, options);
    if (status) destroy_store(self);
    *out_vtable = &vtable;
    *out_self = status ? NULL : self;
    return status;
}

/* ---- The engine. An endpoint is a tracked entry's `info`, which is its first field. ---- */

static stw_status *perform(const loop_engine *self, stw_binding *binding) {
    const stw_state_entry *entry = (const stw_state_entry *)binding->endpoint;
    if (binding->role == STW_ROLE_TARGET || binding->role == STW_ROLE_FETCH_IF_COMPUTED)
        return NULL;
    if (binding->role != STW_ROLE_ASSIGN) return stw_state_entry_read(entry, &binding->output);
    if (self->buffers) stw_buffers_before_assign(self->buffers);
    return stw_state_entry_copy_in(entry, stw_tensor_data(binding->input));
}

static stw_status *run(void *self, stw_call *call) {
    for (size_t i = 0; i < call->count; i++)
        if (call->bindings[i].role == STW_ROLE_ASSIGN) STW_TRY(perform(self, &call->bindings[i]));
    for (size_t i = 0; i < call->count; i++)
        if (call->bindings[i].role != STW_ROLE_ASSIGN) STW_TRY(perform(self, &call->bindings[i]));
    return NULL;
}

static void destroy_nothing(void *self) {
    (void)self;
}

static stw_status *create_session(void *self, stw_engine *engine, const stw_session_config *config,
                                  stw_session **out) {
    static const stw_raw_session_vtable vtable = {sizeof vtable, destroy_nothing, run, NULL};
    (void)config;
    return stw_raw_session_create(engine, NULL, &vtable, self, out);
}

static stw_status *resolve(void *self, const char *name, stw_role role, const stw_endpoint **out) {
    if (role == STW_ROLE_FEED)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a loop has no inputs to feed: assign to '%s' instead", name);
    const stw_tracked *tracked;
    STW_TRY(stw_state_require(((loop_engine *)self)->state, name, &tracked));
    *out = &tracked->entry.info;
    return NULL;
}

static const stw_variable *variable_at(void *engine, size_t index) {
    const loop_engine *self = engine;
    return index < self->variables.count ? &self->variables.items[index] : NULL;
}

static stw_status *no_default_op(void *self, stw_default_op op, const char *subject,
                                 const char **out_name) {
    (void)self, (void)op, (void)subject, (void)out_name;
    return NULL;
}

static void destroy_engine(void *self) {
    free(((loop_engine *)self)->variables.items);
    free(self);
}

static stw_status *create_engine(const stw_adapted *loop, stw_engine **out) {
    static const stw_engine_vtable vtable = {sizeof vtable,
                                             destroy_engine,
                                             resolve,
                                             variable_at,
                                             create_session,
                                             create_store,
                                             .default_op = no_default_op};
    loop_engine *self = malloc(sizeof *self);
    if (!self) return stw_out_of_memory();
    *self = (loop_engine){loop->state, .buffers = loop->buffers};
    STW_TRY(stw_engine_create(&vtable, self, out));
    stw_engine_count_steps(*out);
    stw_state_release((*out)->state);
    (*out)->state = stw_state_retain(loop->state);
    (*out)->claims = loop->claims;
    return NULL;
}

/* ---- Life ---- */

static stw_status *forward_report(void *user, stw_context *context, const char *name, double value,
                                  int64_t step) {
    (void)context;
    const stw_adapted *loop = user;
    return loop->on_value(loop->user, name, value, step);
}

stw_status *stw_adapter_create(stw_adapted loop, stw_hook *const *hooks, size_t count,
                               stw_adapter **out) {
    static const stw_hook_vtable own = {sizeof own, .on_report = forward_report};
    stw_adapter *self = *out = malloc(sizeof *self);
    if (!self) return stw_out_of_memory();
    *self = (stw_adapter){
        loop, {loop.life, .scaffold = &self->scaffold}, STW_SCAFFOLD_INIT, .run = stw_run_create()};
    STW_TRY(create_engine(&loop, &self->context.engine));
    STW_TRY(stw_run_prepare(self->run, self->context.engine));
    stw_hook *first;
    STW_TRY(stw_hook_create(&own, &self->loop, &first));
    STW_TRY(stw_context_add_hook(&self->context, first, true));
    return stw_context_add_hooks(&self->context, hooks, count);
}

stw_status *stw_adapter_begin(stw_adapter *self) {
    if (!self) return NULL;
    loop_engine *engine = self->context.engine->self;
    STW_TRY(STW_RESERVE(&engine->variables, engine->state->tensor_count));
    const stw_state_entry *entry;
    for (size_t i = 0; (entry = stw_state_tensor(engine->state, i)); i++)
        engine->variables.items[engine->variables.count++] =
            (stw_variable){entry->info, entry->info.name, ""};
    self->scaffold.no_saver = engine->state->collections.count > 0;
    STW_TRY(stw_context_begin(&self->context));
    return stw_scaffold_finalize(&self->scaffold, self->context.engine);
}

stw_status *stw_adapter_open(stw_adapter *self, const stw_run_directory *from, stw_ending ending) {
    if (!self) return NULL;
    stw_context *context = &self->context;
    context->engine->counted_steps = context->life->step;
    context->step_is_pending = false;
    context->run = NULL;
    STW_TRY(stw_session_create(context->engine, NULL, &self->session));
    self->session->restored_from = from;
    self->session->restored_ending = ending;
    stw_coordinator *coordinator;
    STW_TRY(stw_coordinator_create(0, &coordinator));
    stw_status *status = stw_coordinated_session_wrap(&self->session, coordinator,
                                                      context->life->watchdog.grace_secs);
    stw_coordinator_release(coordinator);
    if (status) return status;
    context->raw = stw_session_raw(self->session);
    context->coordinator = coordinator;
    STW_EACH_HOOK(context, after_create_session, context)
    stw_adapter_follow_restore(self);
    return NULL;
}

void stw_adapter_follow_restore(stw_adapter *self) {
    if (self) self->context.life->step = self->context.engine->counted_steps;
}

stw_status *stw_adapter_close(stw_adapter *self) {
    if (!self) return NULL;
    stw_session *session = self->session;
    self->session = self->context.raw = NULL;
    self->context.coordinator = NULL;
    return stw_session_finish(session, NULL);
}

stw_status *stw_adapter_finish(stw_adapter *self, stw_status *status) {
    if (!self) return status;
    stw_context *context = &self->context;
    bool was_cut_short = context->life->preempted && context->life->phase != STW_RELEASED;
    if (!status && context->raw && !was_cut_short) status = stw_context_end(context);
    status = stw_status_first(status, stw_adapter_close(self));
    status = stw_status_first(status, stw_context_close(context));
    if (context->engine) {
        context->engine->claims = &context->engine->own_claims;
        ((loop_engine *)context->engine->self)->buffers = NULL;
    }
    stw_engine_destroy(context->engine);
    stw_run_destroy(self->run);
    free(self);
    return status;
}

/* ---- Steps ---- */

stw_status *stw_adapter_before_step(stw_adapter *self) {
    if (!self) return NULL;
    self->context.step_is_pending = true;
    return stw_context_gather(&self->context, self->run);
}

stw_status *stw_adapter_run_requests(stw_adapter *self) {
    if (!self) return NULL;
    STW_TRY(stw_session_execute(self->session, &self->context.merged.run));
    stw_merged_run_distribute_results(&self->context.merged);
    return NULL;
}

stw_status *stw_adapter_after_step(stw_adapter *self) {
    if (!self) return NULL;
    stw_context *context = &self->context;
    context->engine->counted_steps = context->life->step;
    STW_TRY(stw_context_after_run(context));
    context->run = NULL;
    STW_EACH_HOOK(context, after_step, context)
    return NULL;
}

stw_status *stw_adapter_report(stw_adapter *self, const char *name, double value, int64_t step) {
    return stw_context_report_at(&self->context, name, value, step);
}

stw_status *stw_adapter_at_rest(stw_adapter *self) {
    if (!self || !self->context.raw) return NULL;
    self->context.step_is_pending = false;
    self->context.run = NULL;
    self->context.engine->counted_steps = self->context.life->step;
    return stw_context_at_rest(&self->context);
}

stw_status *stw_adapter_check_stop(stw_adapter *self, bool *stop) {
    if (!self || !self->session) return NULL;
    bool is_asked;
    stw_status *status = stw_session_check_stop(self->session, &is_asked);
    *stop |= is_asked;
    return status;
}

stw_session *stw_adapter_session(const stw_adapter *self) {
    return self ? self->context.raw : NULL;
}

const _Atomic int64_t *stw_adapter_heartbeats(const stw_adapter *self) {
    return self ? &self->context.raw->heartbeats : NULL;
}

bool stw_adapter_has_hooks(const stw_adapter *self) {
    return self && self->context.hooks.count > 1;
}

bool stw_adapter_checks_loss(const stw_adapter *self) {
    return self && stw_context_checks_loss(&self->context);
}
