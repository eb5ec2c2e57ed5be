/* The checkpoint hook: saves a session on a schedule, and calls the listeners. */
#include <stdlib.h>
#include <string.h>

#include "hooks/stock.h"
#include "lifecycle/saving.h"
#include "session/graph_export.h"
#include "session/saver.h"

typedef struct {
    stw_checkpoint_options options; /* without its strings */
    STW_ARRAY(stw_checkpoint_listener) listeners;
    stw_checkpointer checkpointer;
    stw_saver_source source;
    bool has_written_graph;
    bool is_new_session;
    bool listener_stops;
} checkpoint_hook;

STW_DEFINE_INIT(stw_checkpoint_options, STW_CHECKPOINT_OPTIONS_INIT)
STW_DEFINE_INIT(stw_checkpoint_listener, STW_CHECKPOINT_LISTENER_INIT)

/* Calls `callback` of each listener that has it, and returns from the caller at the first error. */
#define EACH_LISTENER(self, callback, ...)                                                         \
    for (size_t i = 0; i < (self)->listeners.count; i++) {                                         \
        const stw_checkpoint_listener *listener = &(self)->listeners.items[i];                     \
        if (listener->callback) STW_TRY(listener->callback(__VA_ARGS__));                          \
    }

/* ---- A save. With a listener it blocks, so that the listener sees the saved state. ---- */

static stw_status *capture(void *user, int64_t step, size_t copy_limit, stw_capture *out) {
    checkpoint_hook *self = user;
    EACH_LISTENER(self, before_save, listener->user, self->source.session, step)
    const stw_engine *engine = self->source.session->engine;
    if (engine->before_save.call)
        STW_TRY(engine->before_save.call(engine->before_save.user, self->source.session));
    return stw_saver_capture(&self->source, copy_limit, out);
}

static stw_status *on_commit(void *user, const stw_save *save) {
    checkpoint_hook *self = user;
    for (size_t i = 0; save->capture && i < self->listeners.count; i++) {
        const stw_checkpoint_listener *listener = &self->listeners.items[i];
        bool stop = false;
        if (listener->after_save)
            STW_TRY(listener->after_save(listener->user, self->source.session, save->step, &stop));
        self->listener_stops |= stop;
    }
    return NULL;
}

/* ---- The hook ---- */

static stw_status *begin_listeners(const checkpoint_hook *self) {
    EACH_LISTENER(self, begin, listener->user)
    return NULL;
}

static stw_status *begin(void *user, stw_context *context) {
    checkpoint_hook *self = user;
    stw_checkpointer *checkpointer = &self->checkpointer;
    STW_TRY(stw_engine_require_step(context->engine, "the checkpoint hook"));
    if (checkpointer->locked)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "a checkpoint hook serves one session at a time");
    const stw_save_client client = {capture, on_commit, self, .events = &context->life->events};
    STW_TRY(stw_checkpointer_attach(checkpointer, context->engine->claims, client));
    if (!context->checkpoint_dir) context->checkpoint_dir = checkpointer->directory.text;
    self->has_written_graph = false;
    stw_retention *retention = &checkpointer->policy.retention;
    retention->reach = context->engine->rollback.reach;
    retention->may_go_back = context->life->safety.max_rollbacks > 1 || retention->reach > 0;
    checkpointer->policy.allows_nan = !context->life->safety.check_nan;
    stw_status *status = stw_context_event_writer(context, checkpointer->directory.text,
                                                  &checkpointer->client.writer);
    if (!status) status = begin_listeners(self);
    return status ? stw_status_first(status, stw_checkpointer_detach(checkpointer)) : NULL;
}

static stw_status *after_create_session(void *user, stw_context *context) {
    checkpoint_hook *self = user;
    const stw_checkpoint_options *options = &self->options;
    stw_saver *saver = options->saver ? options->saver : context->scaffold->saver;
    if (!saver)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the checkpoint hook needs a saver, and the scaffold has none");
    self->source = (stw_saver_source){saver, context->raw, options->save_graph};
    self->is_new_session = true;
    self->checkpointer.is_scored = false;

    stw_save_policy *policy = &self->checkpointer.policy;
    stw_retention savers = stw_saver_retention(saver);
    policy->pads_step = saver->options.pad_step_number;
    policy->retention.earliest = context->engine->rollback.earliest;
    policy->retention.started = savers.started;
    if (options->keep == STW_DEFAULT) policy->retention.keep = savers.keep;
    if (options->keep_every_hours == STW_DEFAULT)
        policy->retention.keep_every_secs = savers.keep_every_secs;
    return NULL;
}

static stw_status *on_report(void *user, stw_context *context, const char *name, double value,
                             int64_t step) {
    stw_checkpointer *checkpointer = &((checkpoint_hook *)user)->checkpointer;
    bool is_of_step_before = context->step_is_pending && step == context->life->step;
    if (is_of_step_before && checkpointer->best_metric &&
        strcmp(name, checkpointer->best_metric) == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "with `evaluates_first`, only the loop itself can rank by '%s': "
                                 "take that metric out of the checkpoint hook",
                                 name);
    stw_lifecycle_score(context->life, checkpointer, name, value);
    return NULL;
}

/* Not in `after_create_session`, since a later hook may yet set the last step. */
static stw_status *start_saving(checkpoint_hook *self, stw_context *context) {
    stw_checkpointer *checkpointer = &self->checkpointer;
    const stw_ending *stored = stw_session_restored_ending(context->raw, checkpointer->locked);
    stw_saver *saver = self->source.saver;
    STW_TRY(stw_lifecycle_start_saving(context->life, checkpointer, saver->size, stored));
    self->is_new_session = false;
    bool was_finished = stored && stw_context_is_stopping(context);
    if (!self->has_written_graph && self->options.save_graph && !was_finished)
        stw_write_graph(context->engine, checkpointer->directory.text);
    self->has_written_graph = true;
    return stored ? NULL : stw_lifecycle_checkpoint(context->life, checkpointer, true);
}

static stw_status *at_rest(void *user, stw_context *context) {
    checkpoint_hook *self = user;
    stw_lifecycle *life = context->life;
    if (self->is_new_session) return start_saving(self, context);
    if (life->is_closing) { /* raw runs, or other tasks, may have moved the step */
        int64_t step;
        STW_TRY(stw_session_global_step(context->raw, &step));
        life->step = step;
    }
    self->listener_stops = false;
    STW_TRY(stw_lifecycle_checkpoint(life, &self->checkpointer, false));
    STW_TRY(stw_saver_expect_snapshot(self->source.saver, context->raw,
                                      stw_lifecycle_warm_up_limit(life, &self->checkpointer)));
    if (!self->listener_stops || life->is_closing) return NULL;
    stw_context_request_stop(context);
    return stw_lifecycle_checkpoint(life, &self->checkpointer, false); /* to record the stop */
}

static stw_status *end(void *user, stw_context *context) {
    checkpoint_hook *self = user;
    STW_TRY(stw_checkpointer_collect(&self->checkpointer, true));
    EACH_LISTENER(self, end, listener->user, context->raw, self->checkpointer.latest.step)
    return NULL;
}

static stw_status *after_close(void *user, stw_context *context) {
    stw_checkpointer *checkpointer = &((checkpoint_hook *)user)->checkpointer;
    stw_status *status = stw_checkpointer_collect(checkpointer, true);
    stw_uploader *uploader = stw_run_directory_uploader(checkpointer->locked);
    if (uploader != context->life->uploader) /* the lifecycle waits for its own uploader */
        status =
            stw_status_first(status, stw_finish_uploads(uploader, &context->life->watchdog, false));
    return stw_status_first(status, stw_checkpointer_detach(checkpointer));
}

static void destroy(void *user) {
    checkpoint_hook *self = user;
    stw_checkpointer_free(&self->checkpointer);
    free(self->listeners.items);
    free(self);
}

static stw_status *set_up(checkpoint_hook *self, const stw_checkpoint_options *given) {
    stw_checkpoint_options *options = &self->options;
    *options = (stw_checkpoint_options)STW_CHECKPOINT_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(options, given));
    STW_TRY(STW_RESERVE(&self->listeners, options->listener_count));
    for (; self->listeners.count < options->listener_count; self->listeners.count++)
        STW_TRY(STW_READ_OPTIONS(&self->listeners.items[self->listeners.count],
                                 options->listeners[self->listeners.count]));
    double hours = options->keep_every_hours;
    const stw_save_policy policy = {
        .directory = options->directory,
        .basename = options->basename,
        .every_steps = options->every_steps,
        .every_secs = options->every_secs,
        .is_adaptive = options->is_adaptive,
        .snapshot_limit = options->listener_count > 0 ? 0 : options->snapshot_limit,
        .retention = {.keep = options->keep == STW_DEFAULT ? 0 : options->keep,
                      .keep_every_secs = hours == STW_DEFAULT ? 0 : hours * 3600,
                      .best_metric = options->best_metric,
                      .higher_is_better = options->higher_is_better,
                      .keep_best = options->keep_best,
                      .is_by_age = options->is_adaptive},
    };
    return stw_checkpointer_init(&self->checkpointer, &policy);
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
    STW_TRY(stw_stock_hook(&vtable, self, self ? set_up(self, options) : NULL, out));
    if (self) (*out)->saves_in = self->checkpointer.directory.text;
    return NULL;
}
