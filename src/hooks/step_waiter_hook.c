/* The step waiter hook: delays the first run until the global step has reached a given value. */
#include <inttypes.h>
#include <stdlib.h>

#include <steward/log.h>

#include "hooks/stock.h"
#include "lifecycle/preemption.h"

static const double poll_secs = 0.5;

typedef struct {
    int64_t step;
    bool is_over;
} step_waiter_hook;

static stw_status *begin(void *user, stw_context *context) {
    step_waiter_hook *self = user;
    self->is_over = self->step <= 0;
    return stw_engine_require_step(context->engine, "the step waiter");
}

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    (void)request;
    step_waiter_hook *self = user;
    for (bool is_first = true; !self->is_over; is_first = false) {
        if (stw_context_is_stopping(context) || stw_coordinator_should_stop(context->coordinator))
            return stw_status_format(STW_OUT_OF_RANGE, "stopped while waiting for step %" PRId64,
                                     self->step);
        int64_t step;
        STW_TRY(stw_session_global_step(stw_context_session(context), &step));
        self->is_over = step >= self->step;
        if (self->is_over) break;
        if (is_first) stw_log(STW_LOG_INFO, "waiting for the global step %" PRId64, self->step);
        STW_TRY(stw_sleep_unless_preempted(poll_secs));
    }
    return NULL;
}

stw_status *stw_step_waiter_hook(int64_t step, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .before_run = before_run,
        .destroy = free,
    };
    step_waiter_hook *self = malloc(sizeof *self);
    if (self) *self = (step_waiter_hook){.step = step};
    return stw_stock_hook(&vtable, self, NULL, out);
}
