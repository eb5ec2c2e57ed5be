#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hooks/stock.h"

typedef struct {
    char *named_loss; /* NULL to use the model's evident loss */
    const char *loss;
    bool is_by_default; /* the session's own check, not one that the program asked for */
    bool is_muted;
    bool fail;
    bool report;
} nan_hook;

static stw_status *check_value(double loss, int64_t step) {
    if (isfinite(loss)) return NULL;
    stw_status *status = stw_status_format(
        STW_FAILED_PRECONDITION,
        "NaN loss during training (it is %g): lower the learning rate, check the data, or turn "
        "rollback on",
        isnan(loss) ? NAN : loss);
    if (step >= 0) status = stw_status_annotate(status, "step %" PRId64, step);
    return stw_status_mark_nan(status);
}

/* Divided first, so that it is finite exactly when every element is. */
static double mean_of(const stw_tensor *tensor) {
    double mean = 0;
    size_t count = stw_tensor_count(tensor);
    for (size_t i = 0; i < count; i++) mean += stw_tensor_number(tensor, i) / (double)count;
    return mean;
}

stw_status *stw_check_loss(const stw_tensor *loss, int64_t step) {
    return check_value(mean_of(loss), step);
}

static stw_status *judge(const nan_hook *self, stw_context *context, double loss, int64_t step) {
    if (self->is_muted) return NULL;
    stw_status *status = check_value(loss, step);
    if (!status || self->fail) return status;
    if (!context->is_condemned) stw_status_warn(stw_status_clone(status));
    stw_status_free(status);
    context->is_condemned = true;
    stw_context_request_stop(context);
    return NULL;
}

static bool has_programs_check(const stw_context *context) {
    for (size_t i = 0; i < context->hooks.count; i++)
        if (context->hooks.items[i].hook->checks_loss) return true;
    return false;
}

static stw_status *after_create_session(void *user, stw_context *context) {
    nan_hook *self = user;
    self->loss = self->named_loss ? self->named_loss : stw_engine_default_loss(context->engine);
    self->is_muted = self->is_by_default && (!context->check_nan || has_programs_check(context));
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
    double mean = mean_of(loss);
    STW_TRY(judge(self, context, mean, context->step));
    return self->report ? stw_context_report(context, "loss", mean) : NULL;
}

static stw_status *on_report(void *user, stw_context *context, const char *name, double value,
                             int64_t step) {
    return strcmp(name, "loss") == 0 ? judge(user, context, value, step) : NULL;
}

static stw_quiet quiet(void *user, const stw_context *context) {
    (void)context;
    return ((nan_hook *)user)->named_loss ? STW_NEVER_QUIET : STW_ALWAYS_QUIET;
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
    return stw_quiet_hook(&vtable, quiet, self,
                          self ? stw_copy_text(loss, &self->named_loss) : NULL, out);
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
