#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hooks/checkpointer.h"
#include "hooks/stock.h"

typedef struct {
    stw_checkpointer checkpointer;
    stw_timer timer;
    bool has_written_graph;
    bool is_new_session;
    uint64_t changes; /* the context's count at the latest save */
    bool has_failed;  /* that save, so the state is still to be saved */
    bool is_scored;   /* the metric was reported since */
    double score;
} checkpoint_hook;

static stw_status *begin_listeners(const stw_checkpointer *checkpointer) {
    for (size_t i = 0; i < checkpointer->listeners.count; i++) {
        const stw_checkpoint_listener *listener = &checkpointer->listeners.items[i];
        if (listener->begin) STW_TRY(listener->begin(listener->user));
    }
    return NULL;
}

static stw_status *begin(void *user, stw_context *context) {
    checkpoint_hook *self = user;
    stw_checkpointer *checkpointer = &self->checkpointer;
    STW_TRY(stw_engine_require_step(context->engine, "the checkpoint hook"));
    STW_TRY(stw_checkpointer_attach(checkpointer, context->engine, STW_CLAIM_CREATE));
    if (!context->checkpoint_dir) context->checkpoint_dir = checkpointer->directory.text;
    self->has_written_graph = false;
    checkpointer->events = &context->events;
    checkpointer->check_nan = context->check_nan;
    stw_status *status =
        stw_context_event_writer(context, checkpointer->directory.text, &checkpointer->writer);
    if (!status) status = begin_listeners(checkpointer);
    return status ? stw_status_first(status, stw_checkpointer_detach(checkpointer)) : NULL;
}

static stw_status *after_create_session(void *user, stw_context *context) {
    checkpoint_hook *self = user;
    stw_checkpointer *checkpointer = &self->checkpointer;
    self->is_new_session = true;
    self->is_scored = false;
    checkpointer->saver =
        checkpointer->options.saver ? checkpointer->options.saver : context->scaffold->saver;
    if (!checkpointer->saver)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the checkpoint hook needs a saver, and the scaffold has none");

    /* A save that refused NaN belongs to the steps that were just rolled back. */
    stw_status *status =
        stw_checkpointer_collect(checkpointer, stw_context_session(context), true, &(bool){false});
    if (!stw_status_is_nan(status)) return status;
    stw_status_free(status);
    return NULL;
}

static stw_status *on_report(void *user, stw_context *context, const char *name, double value,
                             int64_t step) {
    (void)context, (void)step;
    checkpoint_hook *self = user;
    const char *metric = self->checkpointer.best_metric;
    if (metric && strcmp(name, metric) == 0) {
        self->is_scored = true;
        self->score = value;
    }
    return NULL;
}

static void adapt_interval(checkpoint_hook *self) {
    const stw_checkpoint_options *options = &self->checkpointer.options;
    if (options->is_adaptive && options->every_secs > 0)
        self->timer.every_secs =
            stw_checkpointer_interval(&self->checkpointer, options->every_secs);
}

static void mark(checkpoint_hook *self, const stw_context *context, int64_t step) {
    stw_timer_mark(&self->timer, step, NULL, NULL);
    self->checkpointer.step = step;
    adapt_interval(self);
    self->changes = context->changes;
    self->has_failed = self->is_scored = self->is_new_session = false;
}

static stw_status *save(checkpoint_hook *self, stw_context *context, int64_t step, bool *out_stop) {
    const stw_save_request request = {.step = step,
                                      .metric_value = self->is_scored ? self->score : NAN,
                                      .is_initial = self->is_new_session,
                                      .may_go_on = !stw_context_is_stopping(context)};
    STW_TRY(stw_checkpointer_save(&self->checkpointer, stw_context_session(context), request,
                                  out_stop));
    mark(self, context, step); /* afterwards, so that a slow save leaves time to train */
    return NULL;
}

static stw_status *rest_after_creation(checkpoint_hook *self, stw_context *context) {
    if (!self->has_written_graph) STW_TRY(stw_checkpointer_write_graph(&self->checkpointer));
    self->has_written_graph = true;
    if (!stw_checkpointer_has_state_of(&self->checkpointer, stw_context_session(context)))
        return save(self, context, context->step, &(bool){false});
    mark(self, context, context->step);
    if (stw_context_is_stopping(context)) return NULL;
    return stw_checkpointer_warm_up(&self->checkpointer, stw_context_session(context));
}

static bool is_due(const checkpoint_hook *self, const stw_context *context, int64_t step) {
    int64_t unsaved_steps = (int64_t)(context->changes - self->changes);
    bool has_moved = step != self->checkpointer.step;
    if (self->is_scored || self->has_failed) return true;
    if (stw_context_is_stopping(context)) return has_moved || unsaved_steps > 0;
    /* If the global step stands still, the steps that we counted stand in for it. */
    return stw_timer_is_due(&self->timer, has_moved ? step : step + unsaved_steps);
}

static stw_status *rest_after_step(checkpoint_hook *self, stw_context *context) {
    stw_session *session = stw_context_session(context);
    bool stop = false;
    if (self->checkpointer.background) {
        STW_TRY(stw_checkpointer_collect(&self->checkpointer, session, context->is_closing, &stop));
        if (!self->checkpointer.background) adapt_interval(self);
    }
    int64_t step = context->step;
    if (context->is_closing) STW_TRY(stw_session_global_step(session, &step));
    if (is_due(self, context, step)) STW_TRY(save(self, context, step, &stop));
    if (stop && !context->is_closing) stw_context_request_stop(context);
    return NULL;
}

static stw_status *at_rest(void *user, stw_context *context) {
    checkpoint_hook *self = user;
    stw_status *status =
        self->is_new_session ? rest_after_creation(self, context) : rest_after_step(self, context);
    self->has_failed = status != NULL;
    return status;
}

static stw_quiet quiet(void *user, const stw_context *context) {
    (void)context;
    const checkpoint_hook *self = user;
    const char *metric = self->checkpointer.best_metric;
    bool is_busy = self->checkpointer.background || self->has_failed || self->is_scored;
    return is_busy || (metric && strcmp(metric, "loss") == 0) ? STW_NEVER_QUIET
                                                              : stw_timer_quiet(&self->timer);
}

static stw_status *end(void *user, stw_context *context) {
    stw_checkpointer *checkpointer = &((checkpoint_hook *)user)->checkpointer;
    stw_session *session = stw_context_session(context);
    STW_TRY(stw_checkpointer_collect(checkpointer, session, true, &(bool){false}));
    for (size_t i = 0; i < checkpointer->listeners.count; i++) {
        const stw_checkpoint_listener *listener = &checkpointer->listeners.items[i];
        if (listener->end) STW_TRY(listener->end(listener->user, session, checkpointer->step));
    }
    return NULL;
}

static stw_status *after_close(void *user, stw_context *context) {
    (void)context;
    return stw_checkpointer_detach(&((checkpoint_hook *)user)->checkpointer);
}

static void destroy(void *user) {
    stw_checkpointer_free(&((checkpoint_hook *)user)->checkpointer);
    free(user);
}

static stw_status *set_up(checkpoint_hook *self, const stw_checkpoint_options *options) {
    STW_TRY(stw_checkpointer_init(&self->checkpointer, options));
    options = &self->checkpointer.options;
    return stw_timer_init(&self->timer, options->every_steps, options->every_secs,
                          "the checkpoint hook");
}

stw_status *stw_checkpoint_hook(const stw_checkpoint_options *options, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .after_create_session = after_create_session,
        .on_report = on_report,
        .at_rest = at_rest,
        .end = end,
        .after_close = after_close,
        .destroy = destroy,
    };
    checkpoint_hook *self = calloc(1, sizeof *self);
    return stw_quiet_hook(&vtable, quiet, self, self ? set_up(self, options) : NULL, out);
}
