/* The stop-at-step hook: ends the run at a fixed step, or after a number of steps. */
#include <stdlib.h>

#include "hooks/stock.h"

#define TARGET_STATE "steward/stop_target"

typedef struct {
    int64_t num_steps;    /* STW_DEFAULT if the target is fixed */
    int64_t target;       /* STW_DEFAULT until it is known */
    int64_t saved_target; /* tracked, so a restore overwrites it */
} stop_hook;

static stw_status *begin(void *user, stw_context *context) {
    stop_hook *self = user;
    STW_TRY(stw_engine_require_step(context->engine, "the stop-at-step hook"));
    if (self->num_steps == STW_DEFAULT) return NULL;
    self->target = self->saved_target = STW_DEFAULT;
    return stw_engine_track(context->engine, TARGET_STATE, &self->saved_target,
                            sizeof self->saved_target, true);
}

static stw_status *check(void *user, stw_context *context) {
    (void)user;
    stw_lifecycle_check_last_step(context->life);
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    (void)request;
    return check(user, context);
}

static stw_status *after_create_session(void *user, stw_context *context) {
    stop_hook *self = user;
    int64_t step = context->life->step;
    if (self->target == STW_DEFAULT) {
        bool was_interrupted = self->saved_target > step;
        if (was_interrupted)
            self->target = self->saved_target;
        else if (__builtin_add_overflow(step, self->num_steps, &self->target))
            self->target = INT64_MAX;
    }
    self->saved_target = self->target;
    int64_t *last_step = &context->life->ending.last_step;
    if (*last_step == STW_DEFAULT || self->target < *last_step) *last_step = self->target;
    return check(self, context);
}

static stw_status *after_close(void *user, stw_context *context) {
    if (((stop_hook *)user)->num_steps != STW_DEFAULT)
        stw_engine_untrack(context->engine, TARGET_STATE);
    return NULL;
}

stw_status *stw_stop_at_step_hook(int64_t last_step, int64_t num_steps, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .after_create_session = after_create_session,
        .after_run = after_run,
        .after_step = check,
        .after_close = after_close,
        .destroy = free,
    };
    *out = NULL;
    if (!(last_step >= 0 && num_steps == STW_DEFAULT) &&
        !(num_steps >= 0 && last_step == STW_DEFAULT))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "give exactly one of last_step and num_steps, as 0 or more, and "
                                 "leave the other at STW_DEFAULT");
    stop_hook *self = malloc(sizeof *self);
    if (self) *self = (stop_hook){num_steps, last_step, STW_DEFAULT};
    return stw_stock_hook(&vtable, self, NULL, out);
}
