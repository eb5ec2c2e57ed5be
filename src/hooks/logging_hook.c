/* The logging hook: prints the values of tensors at an interval, or at the end. */
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/log.h"
#include "hooks/stock.h"

enum { MAX_ELEMENTS = 10 };

typedef struct {
    stw_logging_options options;
    stw_names tensors;
    stw_names labels;
    bool has_interval;
    stw_timer timer;
    int64_t runs;
    bool is_due;
} logging_hook;

STW_DEFINE_INIT(stw_logging_options, STW_LOGGING_OPTIONS_INIT)

static void append_values(stw_line *line, const stw_tensor *tensor) {
    stw_dtype dtype = stw_tensor_dtype(tensor);
    const stw_bytes *strings = stw_tensor_data(tensor);
    size_t count = stw_tensor_count(tensor);
    if (stw_tensor_rank(tensor) > 0) stw_line_append(line, "[");
    for (size_t i = 0; i < count && i < MAX_ELEMENTS; i++) {
        if (i > 0) stw_line_append(line, " ");
        if (dtype == STW_STRING)
            stw_line_append(line, "\"%.*s\"", (int)strings[i].size,
                            strings[i].size ? strings[i].data : "");
        else
            stw_line_append(line, stw_dtype_is_floating(dtype) ? "%g" : "%.0f",
                            stw_tensor_number(tensor, i));
    }
    if (stw_tensor_rank(tensor) > 0) stw_line_append(line, count > MAX_ELEMENTS ? " ...]" : "]");
}

static stw_status *log_results(logging_hook *self, const stw_run *results) {
    double secs;
    bool has_elapsed = stw_timer_mark(&self->timer, self->runs, NULL, &secs);
    stw_line line = {""};
    if (self->options.format) {
        STW_TRY(self->options.format(self->options.user, results, line.text, sizeof line.text));
    } else {
        for (size_t i = 0; i < self->tensors.count; i++) {
            stw_line_append(&line, "%s%s = ", i > 0 ? ", " : "", self->labels.items[i]);
            append_values(&line, stw_run_result(results, self->tensors.items[i]));
        }
        if (has_elapsed) stw_line_append(&line, " (%.3f sec)", secs);
    }
    stw_log(STW_LOG_INFO, "%s", line.text);
    return NULL;
}

static stw_status *begin(void *user, stw_context *context) {
    logging_hook *self = user;
    stw_timer_reset(&self->timer);
    self->runs = 0;
    const stw_endpoint *unused;
    for (size_t i = 0; i < self->tensors.count; i++)
        STW_TRY(
            stw_engine_resolve(context->engine, self->tensors.items[i], STW_ROLE_FETCH, &unused));
    return NULL;
}

static void request_tensors(const logging_hook *self, stw_run *run) {
    for (size_t i = 0; i < self->tensors.count; i++) stw_run_fetch(run, self->tensors.items[i]);
}

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    (void)context;
    logging_hook *self = user;
    self->is_due = self->has_interval && stw_timer_is_due(&self->timer, self->runs);
    if (self->is_due) request_tensors(self, request);
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    (void)context;
    logging_hook *self = user;
    if (self->is_due) STW_TRY(log_results(self, request));
    self->runs++;
    return NULL;
}

static stw_status *end(void *user, stw_context *context) {
    logging_hook *self = user;
    if (!self->options.at_end) return NULL;
    stw_run *run = stw_run_create();
    request_tensors(self, run);
    stw_status *status = stw_session_run(stw_context_session(context), run);
    if (!status) status = log_results(self, run);
    stw_run_destroy(run);
    return status;
}

static void destroy(void *user) {
    logging_hook *self = user;
    stw_names_free(&self->tensors);
    stw_names_free(&self->labels);
    free(self);
}

static stw_status *set_up(logging_hook *self, const stw_logging_options *given) {
    stw_logging_options *options = &self->options;
    *options = (stw_logging_options)STW_LOGGING_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(options, given));
    for (size_t i = 0; i < options->tensor_count; i++) {
        const char *tensor = options->tensors ? options->tensors[i] : NULL;
        if (!tensor) return stw_status_format(STW_INVALID_ARGUMENT, "tensor %zu to log is NULL", i);
        const char *label = options->labels ? options->labels[i] : NULL;
        STW_TRY(stw_names_add(&self->tensors, tensor));
        STW_TRY(stw_names_add(&self->labels, label ? label : tensor));
    }
    self->has_interval = !options->at_end || options->every_runs != STW_DEFAULT ||
                         options->every_secs != STW_DEFAULT;
    if (!self->has_interval) return NULL;
    return stw_timer_init(&self->timer, options->every_runs, options->every_secs,
                          "the logging hook");
}

stw_status *stw_logging_hook(const stw_logging_options *options, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .before_run = before_run,
        .after_run = after_run,
        .end = end,
        .destroy = destroy,
    };
    logging_hook *self = calloc(1, sizeof *self);
    return stw_stock_hook(&vtable, self, self ? set_up(self, options) : NULL, out);
}
