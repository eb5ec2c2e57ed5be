/* The early stopping hook: ends the run when a metric has stopped improving. */
#include <stdlib.h>
#include <string.h>

#include "hooks/stock.h"
#include "lifecycle/patience.h"

typedef struct {
    stw_patience patience;
    stw_patience_count count;
} early_stopping_hook;

static stw_status *begin(void *patience, stw_context *context) {
    return stw_patience_track(patience, context->engine->state);
}

static stw_status *check(void *patience, stw_context *context) {
    stw_patience_check(patience, context->life);
    return NULL;
}

static stw_status *on_report(void *patience, stw_context *context, const char *name, double value,
                             int64_t step) {
    (void)step;
    stw_patience_report(patience, context->life, name, value);
    return NULL;
}

static stw_status *after_close(void *patience, stw_context *context) {
    stw_patience_untrack(patience, context->engine->state);
    return NULL;
}

static void destroy(void *user) {
    free((char *)((early_stopping_hook *)user)->patience.metric);
    free(user);
}

stw_status *stw_early_stopping_hook(const char *metric, bool higher_is_better, int patience,
                                    double min_delta, stw_hook **out) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .after_create_session = check,
        .on_report = on_report,
        .after_close = after_close,
        .destroy = destroy,
    };
    *out = NULL;
    if (!stw_is_given(metric) || patience < 1 || !(min_delta >= 0))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "early stopping needs a metric, a patience of 1 or more, and a "
                                 "min_delta of 0 or more");
    early_stopping_hook *self = malloc(sizeof *self);
    if (!self) return stw_out_of_memory();
    self->patience = (stw_patience){strdup(metric), higher_is_better, min_delta,
                                    patience,       "reports",        &self->count};
    return stw_stock_hook(&vtable, self, self->patience.metric ? NULL : stw_out_of_memory(), out);
}
