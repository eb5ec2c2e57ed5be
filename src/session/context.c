#include "session/context.h"

#include <stdlib.h>

#include "base/options.h"

/* ---- Hooks ---- */

STW_DEFINE_INIT(stw_hook_vtable, STW_HOOK_VTABLE_INIT)

stw_status *stw_hook_create(const stw_hook_vtable *vtable, void *user, stw_hook **out) {
    *out = NULL;
    stw_hook_vtable whole = STW_HOOK_VTABLE_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, vtable));
    *out = malloc(sizeof **out);
    if (*out) {
        **out = (stw_hook){.vtable = whole, .user = user};
        return NULL;
    }
    if (whole.destroy) whole.destroy(user);
    return stw_out_of_memory();
}

void stw_hook_destroy(stw_hook *hook) {
    if (hook && hook->vtable.destroy) hook->vtable.destroy(hook->user);
    free(hook);
}

/* ---- The session's side ---- */

stw_status *stw_context_add_hook(stw_context *context, stw_hook *hook, bool is_owned) {
    if (!hook) return stw_status_format(STW_INVALID_ARGUMENT, "a list of hooks holds a NULL");
    stw_run *request = stw_run_create();
    stw_status *status = request ? STW_RESERVE(&context->hooks, 1) : stw_out_of_memory();
    if (status) {
        stw_run_destroy(request);
        if (is_owned) stw_hook_destroy(hook);
        return status;
    }
    context->hooks.items[context->hooks.count++] = (stw_hook_slot){hook, request, is_owned, false};
    return NULL;
}

stw_status *stw_context_add_hooks(stw_context *context, stw_hook *const *hooks, size_t count) {
    for (size_t i = 0; i < count; i++)
        STW_TRY(stw_context_add_hook(context, hooks ? hooks[i] : NULL, false));
    return NULL;
}

bool stw_context_checks_loss(const stw_context *context) {
    for (size_t i = 0; i < context->hooks.count; i++)
        if (context->hooks.items[i].hook->checks_loss) return true;
    return false;
}

stw_status *stw_context_begin(stw_context *context) {
    for (size_t i = 0; i < context->hooks.count; i++) {
        const stw_hook *hook = context->hooks.items[i].hook;
        if (hook->vtable.begin) STW_TRY(hook->vtable.begin(hook->user, context));
        context->hooks.items[i].has_begun = true;
    }
    return NULL;
}

stw_status *stw_context_gather(stw_context *context, stw_run *run) {
    context->run = run;
    stw_merged_run_clear(&context->merged);
    STW_TRY(stw_merged_run_add(&context->merged, run));
    for (size_t i = 0; i < context->hooks.count; i++) {
        const stw_hook_slot *slot = &context->hooks.items[i];
        if (!slot->hook->vtable.before_run) continue;
        stw_run_clear(slot->request);
        STW_TRY(slot->hook->vtable.before_run(slot->hook->user, context, slot->request));
        STW_TRY(stw_run_prepare(slot->request, context->engine));
        STW_TRY(stw_merged_run_add(&context->merged, slot->request));
    }
    return NULL;
}

stw_status *stw_context_after_run(stw_context *context) {
    context->step_is_pending = false;
    context->run_options = context->merged.run.options;
    STW_EACH_HOOK(context, after_run, context, slot->request)
    return NULL;
}

stw_status *stw_context_report_at(stw_context *context, const char *name, double value,
                                  int64_t step) {
    STW_TRY(stw_lifecycle_take_value(context->life, name, value));
    STW_EACH_HOOK(context, on_report, context, name, value, step)
    return NULL;
}

stw_status *stw_context_at_rest(stw_context *context) {
    if (!stw_lifecycle_is_at_rest(context->life)) return NULL;
    STW_EACH_HOOK(context, at_rest, context)
    return NULL;
}

stw_status *stw_context_end(stw_context *context) {
    STW_EACH_HOOK(context, end, context)
    return NULL;
}

stw_status *stw_context_close(stw_context *context) {
    stw_status *status = NULL;
    for (size_t i = 0; i < context->hooks.count; i++) {
        const stw_hook_slot *slot = &context->hooks.items[i];
        if (slot->has_begun && slot->hook->vtable.after_close)
            status =
                stw_status_first(status, slot->hook->vtable.after_close(slot->hook->user, context));
    }
    stw_merged_run_free(&context->merged);
    while (context->hooks.count > 0) {
        const stw_hook_slot *slot = &context->hooks.items[--context->hooks.count];
        stw_run_destroy(slot->request);
        if (slot->is_owned) stw_hook_destroy(slot->hook);
    }
    free(context->hooks.items);
    context->hooks.items = NULL;
    return status;
}

/* ---- The hooks' side ---- */

stw_engine *stw_context_engine(const stw_context *context) {
    return context->engine;
}

stw_session *stw_context_session(const stw_context *context) {
    return context->raw;
}

stw_coordinator *stw_context_coordinator(const stw_context *context) {
    return context->coordinator;
}

int64_t stw_context_step(const stw_context *context) {
    return context->life->step;
}

const stw_run *stw_context_run(const stw_context *context) {
    return context->run;
}

const stw_run_options *stw_context_run_options(const stw_context *context) {
    return &context->run_options;
}

void stw_context_request_stop(stw_context *context) {
    stw_lifecycle_end(context->life, STW_RUN_STOPPED);
}

bool stw_context_is_stopping(const stw_context *context) {
    return stw_lifecycle_is_stopping(context->life);
}

stw_status *stw_context_report(stw_context *context, const char *name, double value) {
    return stw_context_report_at(context, name, value,
                                 context->life->step + context->step_is_pending);
}

stw_status *stw_context_event_writer(stw_context *context, const char *directory,
                                     stw_event_writer **out) {
    return stw_event_logs_open(&context->life->events, directory, out);
}
