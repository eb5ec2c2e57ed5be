/* The NaN hook, and the loss check that every monitored session makes by default. */
#include <stdlib.h>
#include <string.h>

#include "base/check_mode.h"
#include "hooks/stock.h"

typedef struct {
    char *named_loss; /* NULL to use stw_engine_default_loss() */
    const char *loss;
    bool is_by_default; /* the session's own check, not one that the program asked for */
    bool is_muted;
    bool fail;
    bool report;
} nan_hook;

double stw_mean_of(const stw_tensor *loss) {
    double mean = 0;
    size_t count = stw_tensor_count(loss);
    for (size_t i = 0; i < count; i++) mean += stw_tensor_number(loss, i) / (double)count;
    return mean;
}

static stw_status *check_loss(const nan_hook *self, stw_context *context, double loss,
                              int64_t step) {
    if (self->is_muted) return NULL;
    stw_status *status = stw_check_loss(loss, step);
    if (!status || self->fail) return status;
    if (context->life->phase != STW_INVALID) stw_status_warn(stw_status_clone(status));
    stw_status_free(status);
    stw_lifecycle_move(context->life, STW_REJECT);
    stw_context_request_stop(context);
    return NULL;
}

static stw_status *after_create_session(void *user, stw_context *context) {
    nan_hook *self = user;
    self->loss = self->named_loss ? self->named_loss : stw_engine_default_loss(context->engine);
    self->is_muted = self->is_by_default &&
                     (!context->life->safety.check_nan || stw_context_checks_loss(context));
    if (!self->loss) return NULL;
    const stw_endpoint *loss;
    STW_TRY(stw_engine_resolve(context->engine, self->loss, STW_ROLE_FETCH, &loss));
    if (loss->dtype != STW_STRING && stw_dtype_size(loss->dtype) > 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "the loss '%s' is of type %s, not a number",
                             self->loss, stw_dtype_name(loss->dtype));
}

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    (void)context;
    const nan_hook *self = user;
    if (self->named_loss)
        stw_run_fetch_if_fed(request, self->loss);
    else if (self->loss)
        stw_run_fetch_if_computed(request, self->loss);
    return NULL;
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    const nan_hook *self = user;
    const stw_tensor *loss = stw_run_result(request, self->loss);
    if (!loss) return NULL;
    double mean = stw_mean_of(loss);
    STW_TRY(check_loss(self, context, mean, context->life->step));
    if (self->report) return stw_context_report(context, "loss", mean);
    return stw_check_mode_report_value(context->life, "loss", mean);
}

static stw_status *on_report(void *user, stw_context *context, const char *name, double value,
                             int64_t step) {
    return strcmp(name, "loss") == 0 ? check_loss(user, context, value, step) : NULL;
}

static void destroy(void *user) {
    free(((nan_hook *)user)->named_loss);
    free(user);
}

static stw_status *create(const char *loss, nan_hook settings, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .after_create_session = after_create_session,
        .before_run = before_run,
        .after_run = after_run,
        .on_report = on_report,
        .destroy = destroy,
    };
    nan_hook *self = malloc(sizeof *self);
    if (self) *self = settings;
    return stw_stock_hook(&vtable, self, self ? stw_copy_text(loss, &self->named_loss) : NULL, out);
}

stw_status *stw_loss_hook(const char *loss, bool report, stw_hook **out) {
    return create(loss, (nan_hook){.is_by_default = true, .fail = true, .report = report}, out);
}

stw_status *stw_nan_hook(const char *loss, bool fail, stw_hook **out) {
    *out = NULL;
    if (!stw_is_given(loss))
        return stw_status_format(STW_INVALID_ARGUMENT, "the NaN hook needs the loss's name");
    STW_TRY(create(loss, (nan_hook){.fail = fail}, out));
    (*out)->checks_loss = true;
    return NULL;
}
