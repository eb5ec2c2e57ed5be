/* The profiler hook: traces a run at an interval, and writes it as a Chrome timeline. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <steward/log.h>

#include "base/check_mode.h"
#include "base/fs.h"
#include "hooks/stock.h"
#include "summary/trace.h"

typedef struct {
    stw_event_sink sink;
    stw_path directory; /* the sink's, or its place in the cache */
    bool show_dataflow;
    bool show_memory;
    bool is_tracing;
    bool has_failed; /* to write the last timeline */
} profiler_hook;

/* The first run is never traced, since it spends its time setting up. */
static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    profiler_hook *self = user;
    const stw_timer *timer = &self->sink.timer;
    self->is_tracing = timer->is_marked && stw_timer_is_due(timer, context->life->step + 1);
    stw_run_options options = STW_RUN_OPTIONS_INIT;
    options.trace_level = STW_TRACE_FULL;
    if (self->is_tracing) stw_run_set_options(request, &options);
    if (!timer->is_marked) stw_timer_mark(&self->sink.timer, context->life->step, NULL, NULL);
    return NULL;
}

/* A lost timeline must not end the run. A failure gives one warning, until a write works again. */
static void save_timeline(profiler_hook *self, stw_event_logs *logs, const char *path,
                          const stw_buffer *json) {
    bool may_write;
    stw_status *status = stw_event_logs_may_write(logs, &may_write);
    if (!status && !may_write) return;
    if (!status) status = stw_fs_make_directories(self->directory.text);
    if (!status) status = stw_fs_replace_file(path, json->items, json->count);
    if (status && !self->has_failed)
        stw_log(STW_LOG_WARNING, "%s. Training goes on without the profiler's timeline",
                stw_status_message(status));
    self->has_failed = status != NULL;
    stw_status_free(status);
}

static stw_status *write_timeline(profiler_hook *self, stw_event_logs *logs, const void *metadata,
                                  size_t size, int64_t step) {
    stw_path path;
    STW_TRY(stw_local_output_path(self->sink.directory.text, &self->directory));
    STW_TRY(stw_path_format(&path, "%s/timeline-%" PRId64 ".json", self->directory.text, step));
    stw_buffer json = {0};
    stw_status *status =
        stw_chrome_trace(metadata, size, self->show_dataflow, self->show_memory, &json);
    if (!status) save_timeline(self, logs, path.text, &json);
    stw_buffer_free(&json);
    return status;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    (void)request;
    profiler_hook *self = user;
    size_t size;
    const void *metadata = stw_run_metadata(context->run, &size);
    if (!self->is_tracing || !metadata) return NULL;
    int64_t step = context->life->step;
    stw_timer_mark(&self->sink.timer, step, NULL, NULL);
    STW_TRY(write_timeline(self, &context->life->events, metadata, size, step));

    char tag[32];
    (void)snprintf(tag, sizeof tag, "step_%" PRId64, step);
    /* A step that is repeated after a recovery has used its tag already. */
    return stw_status_ignore(
        stw_event_writer_run_metadata(self->sink.writer, tag, metadata, size, step),
        STW_CODE_BIT(STW_INVALID_ARGUMENT));
}

static stw_status *set_up(profiler_hook *self, const stw_event_options *options) {
    STW_TRY(stw_event_sink_init(&self->sink, options, STW_DEFAULT, false, "the profiler hook"));
    if (stw_is_given(self->sink.directory.text)) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "the profiler hook needs a directory");
}

stw_status *stw_profiler_hook(const stw_event_options *options, bool show_dataflow,
                              bool show_memory, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = stw_event_sink_begin,
        .after_create_session = stw_event_sink_restart,
        .before_run = before_run,
        .after_run = after_run,
        .destroy = free,
    };
    profiler_hook *self = malloc(sizeof *self);
    if (self) *self = (profiler_hook){.show_dataflow = show_dataflow, .show_memory = show_memory};
    return stw_stock_hook(&vtable, self, self ? set_up(self, options) : NULL, out);
}
