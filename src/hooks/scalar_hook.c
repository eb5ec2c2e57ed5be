/* The scalar hook: writes reported values to the event file. */
#include <stdlib.h>
#include <string.h>

#include "hooks/stock.h"

typedef struct {
    stw_event_sink sink;
    bool never_writes_loss;
    bool defers_to_graph;
    int64_t loss_step; /* of the latest loss, written or not */
} scalar_hook;

static bool writes_loss(const scalar_hook *self, const stw_context *context) {
    if (self->never_writes_loss) return false;
    return !self->defers_to_graph || !stw_is_given(context->scaffold->summary_op);
}

static stw_status *after_create_session(void *user, stw_context *context) {
    scalar_hook *self = user;
    stw_replay *replay = &context->life->replay;
    if (!replay->writer && writes_loss(self, context)) replay->writer = self->sink.writer;
    self->loss_step = context->life->step;
    return stw_event_sink_restart(&self->sink, context);
}

/* The loss is written at multiples of the interval, so that a resumed run's curve has the same
 * points. */
static bool is_loss_due(scalar_hook *self, const stw_context *context, int64_t step) {
    if (!writes_loss(self, context)) return false;
    stw_timer *timer = &self->sink.timer;
    int64_t before = self->loss_step;
    self->loss_step = step;
    if (timer->every_steps > 0) return step / timer->every_steps != before / timer->every_steps;
    if (!stw_timer_is_due(timer, step)) return false;
    stw_timer_mark(timer, step, NULL, NULL);
    return true;
}

static stw_status *on_report(void *user, stw_context *context, const char *name, double value,
                             int64_t step) {
    scalar_hook *self = user;
    if (strcmp(name, "loss") == 0) {
        stw_replay_take(&context->life->replay, step, value);
        if (!is_loss_due(self, context, step)) return NULL;
    }
    return stw_event_writer_scalar(self->sink.writer, name, value, step);
}

static stw_status *set_up(scalar_hook *self, const stw_event_options *options) {
    stw_event_options whole = STW_EVENT_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, options));
    self->never_writes_loss = whole.every_steps == 0 || whole.every_secs == 0;
    if (self->never_writes_loss) {
        whole.every_steps = STW_DEFAULT;
        whole.every_secs = STW_DEFAULT;
    }
    return stw_event_sink_init(&self->sink, &whole, 1, true, "the scalar hook");
}

stw_status *stw_scalar_hook(const stw_event_options *options, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = stw_event_sink_begin,
        .after_create_session = after_create_session,
        .on_report = on_report,
        .destroy = free,
    };
    scalar_hook *self = calloc(1, sizeof *self);
    return stw_stock_hook(&vtable, self, self ? set_up(self, options) : NULL, out);
}

stw_status *stw_deferring_scalar_hook(const stw_event_options *options, stw_hook **out) {
    STW_TRY(stw_scalar_hook(options, out));
    ((scalar_hook *)(*out)->user)->defers_to_graph = true;
    return NULL;
}
