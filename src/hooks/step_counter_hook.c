/* The step counter hook: logs the step rate, and warns if the global step does not move. */
#include <inttypes.h>
#include <stdlib.h>

#include <steward/log.h>

#include "hooks/stock.h"
#include "hooks/summarizer.h"

enum { MAX_WARNINGS = 5 };

typedef struct {
    stw_event_sink sink;
    int64_t last_step;
    int warnings;
} step_counter_hook;

static stw_status *after_create_session(void *user, stw_context *context) {
    step_counter_hook *self = user;
    self->last_step = context->life->step;
    return stw_event_sink_restart(&self->sink, context);
}

/* Checked after each step, not each run, since only one of a step's runs has to move the global
 * step. */
static stw_status *after_step(void *user, stw_context *context) {
    step_counter_hook *self = user;
    int64_t step = context->life->step;
    if (step == self->last_step && self->warnings < MAX_WARNINGS) {
        self->warnings++;
        stw_log(STW_LOG_WARNING,
                "the global step has not been increased from %" PRId64
                ": have the train op add to it, and make other runs on the raw session",
                step);
    }
    self->last_step = step;
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    (void)request;
    step_counter_hook *self = user;
    int64_t step = context->life->step;
    int64_t steps;
    double secs;
    if (!stw_timer_is_due(&self->sink.timer, step)) return NULL;
    if (!stw_timer_mark(&self->sink.timer, step, &steps, &secs)) return NULL;
    if (self->sink.writer)
        return stw_write_step_rate(self->sink.writer, stw_engine_global_step(context->engine),
                                   steps, secs, step);
    if (secs > 0) stw_log(STW_LOG_INFO, "global_step/sec: %g", (double)steps / secs);
    return NULL;
}

stw_status *stw_step_counter_hook(const stw_event_options *options, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = stw_event_sink_begin,
        .after_create_session = after_create_session,
        .after_run = after_run,
        .after_step = after_step,
        .destroy = free,
    };
    step_counter_hook *self = calloc(1, sizeof *self);
    stw_status *status =
        self ? stw_event_sink_init(&self->sink, options, 100, false, "the step counter") : NULL;
    return stw_stock_hook(&vtable, self, status, out);
}
