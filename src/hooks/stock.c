#include "hooks/stock.h"

#include "base/check_mode.h"

STW_DEFINE_INIT(stw_event_options, STW_EVENT_OPTIONS_INIT)

stw_status *stw_stock_hook(const stw_hook_vtable *vtable, void *self, stw_status *outcome,
                           stw_hook **out) {
    *out = NULL;
    if (!self) return stw_status_first(outcome, stw_out_of_memory());
    if (!outcome) return stw_hook_create(vtable, self, out);
    vtable->destroy(self);
    return outcome;
}

stw_status *stw_event_sink_init(stw_event_sink *sink, const stw_event_options *options,
                                int64_t default_steps, bool needs_writer, const char *owner) {
    stw_event_options whole = STW_EVENT_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, options));
    if (whole.every_steps == STW_DEFAULT && whole.every_secs == STW_DEFAULT)
        whole.every_steps = default_steps;
    STW_TRY(stw_timer_init(&sink->timer, whole.every_steps, whole.every_secs, owner));

    sink->owner = owner;
    sink->own_writer = whole.writer;
    if (stw_is_given(whole.directory)) return stw_output_path(whole.directory, &sink->directory);
    if (whole.writer || !needs_writer) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "%s needs a directory or a writer", owner);
}

stw_status *stw_event_sink_begin(void *sink, stw_context *context) {
    stw_event_sink *self = sink;
    STW_TRY(stw_engine_require_step(context->engine, self->owner));
    self->writer = self->own_writer;
    if (self->writer) return stw_event_logs_include(&context->life->events, self->writer);
    if (!stw_is_given(self->directory.text)) return NULL;
    return stw_context_event_writer(context, self->directory.text, &self->writer);
}

stw_status *stw_event_sink_restart(void *sink, stw_context *context) {
    (void)context;
    stw_timer_reset(&((stw_event_sink *)sink)->timer);
    return NULL;
}
