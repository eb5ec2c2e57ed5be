/* The hooks of one monitored session or loop, and what they share. A context outlasts
 * recoveries. */
#ifndef STW_SESSION_CONTEXT_H
#define STW_SESSION_CONTEXT_H

#include <steward/hook.h>
#include <steward/scaffold.h>

#include "lifecycle/lifecycle.h"
#include "session/merged_run.h"
#include "session/session.h"

struct stw_hook {
    stw_hook_vtable vtable;
    void *user;
    bool checks_loss;     /* so the session needs no check of its own */
    const char *saves_in; /* a checkpoint hook's directory */
};

typedef struct stw_hook_slot {
    stw_hook *hook;
    stw_run *request;
    bool is_owned;
    bool has_begun;
} stw_hook_slot;

struct stw_context {
    stw_lifecycle *life;
    stw_engine *engine;
    STW_ARRAY(stw_hook_slot) hooks;
    const stw_scaffold *scaffold;
    const char *checkpoint_dir; /* of the first checkpoint hook, once it has begun */

    /* Set anew by a recovery, and NULL during one. */
    stw_session *raw;
    stw_coordinator *coordinator;

    /* Of the step and the run in progress. */
    bool step_is_pending; /* its run has not yet moved the global step */
    const stw_run *run;
    stw_merged_run merged;
    stw_run_options run_options;
};

/* Calls `callback` of each hook that has it, and returns from the caller at the first error. */
#define STW_EACH_HOOK(context, callback, ...)                                                      \
    for (size_t hook_index = 0; hook_index < (context)->hooks.count; hook_index++) {               \
        const stw_hook_slot *slot = &(context)->hooks.items[hook_index];                           \
        if (slot->hook->vtable.callback)                                                           \
            STW_TRY(slot->hook->vtable.callback(slot->hook->user, __VA_ARGS__));                   \
    }

/* With `is_owned` it takes the hook, even on failure. */
STW_SHARED STW_MUST_USE stw_status *stw_context_add_hook(stw_context *context, stw_hook *hook,
                                                         bool is_owned);

/* Borrows the program's hooks. */
STW_MUST_USE stw_status *stw_context_add_hooks(stw_context *context, stw_hook *const *hooks,
                                               size_t count);

/* Whether one of the hooks takes the place of the usual check of the loss. */
bool stw_context_checks_loss(const stw_context *context);

STW_MUST_USE stw_status *stw_context_begin(stw_context *context);

/* Calls `before_run`, and merges the hooks' requests with the program's `run` into
 * `context->merged`. `run` must be prepared. */
STW_MUST_USE stw_status *stw_context_gather(stw_context *context, stw_run *run);

/* Calls `after_run`. The merged run must have been executed, and its results distributed. */
STW_MUST_USE stw_status *stw_context_after_run(stw_context *context);

/* stw_context_report() for a value that belongs to `step`. */
STW_MUST_USE stw_status *stw_context_report_at(stw_context *context, const char *name, double value,
                                               int64_t step);

/* Calls `at_rest`, unless the state is not to be trusted. */
STW_MUST_USE stw_status *stw_context_at_rest(stw_context *context);

STW_MUST_USE stw_status *stw_context_end(stw_context *context);

/* Calls `after_close`, and destroys the hooks that the context owns. */
STW_MUST_USE stw_status *stw_context_close(stw_context *context);

#endif
