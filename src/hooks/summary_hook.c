/* The summary hook: fetches the graph's summary ops at an interval, and writes them. */
#include <stdlib.h>

#include "hooks/stock.h"
#include "hooks/summarizer.h"

typedef struct {
    stw_event_sink sink;
    stw_summarizer summarizer;
    bool uses_scaffold;
    bool is_due;
} summary_hook;

static stw_status *after_create_session(void *user, stw_context *context) {
    summary_hook *self = user;
    stw_timer_reset(&self->sink.timer);
    if (!self->uses_scaffold) return NULL;
    stw_names_free(&self->summarizer.ops);
    const char *op = context->scaffold->summary_op;
    return stw_is_given(op) ? stw_names_add(&self->summarizer.ops, op) : NULL;
}

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    summary_hook *self = user;
    self->is_due = self->summarizer.ops.count > 0 &&
                   stw_timer_is_due(&self->sink.timer, context->life->step + 1);
    if (self->is_due) stw_summarizer_request(&self->summarizer, request);
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    summary_hook *self = user;
    /* Only now is it known whether the run advanced past the step that already has a summary. */
    if (!self->is_due || stw_timer_is_marked_at(&self->sink.timer, context->life->step))
        return NULL;
    bool wrote;
    STW_TRY(stw_summarizer_write(&self->summarizer, request, self->sink.writer, context->life->step,
                                 &wrote));
    if (wrote) stw_timer_mark(&self->sink.timer, context->life->step, NULL, NULL);
    return NULL;
}

static void destroy(void *user) {
    stw_names_free(&((summary_hook *)user)->summarizer.ops);
    free(user);
}

static stw_status *set_up(summary_hook *self, const stw_event_options *options,
                          const char *const *ops, size_t op_count) {
    self->uses_scaffold = op_count == 0;
    for (size_t i = 0; i < op_count; i++) {
        if (!ops[i]) return stw_status_format(STW_INVALID_ARGUMENT, "summary op %zu is NULL", i);
        STW_TRY(stw_names_add(&self->summarizer.ops, ops[i]));
    }
    return stw_event_sink_init(&self->sink, options, STW_DEFAULT, true, "the summary hook");
}

stw_status *stw_summary_hook(const stw_event_options *options, const char *const *ops,
                             size_t op_count, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = stw_event_sink_begin,
        .after_create_session = after_create_session,
        .before_run = before_run,
        .after_run = after_run,
        .destroy = destroy,
    };
    summary_hook *self = calloc(1, sizeof *self);
    return stw_stock_hook(&vtable, self, self ? set_up(self, options, ops, op_count) : NULL, out);
}
