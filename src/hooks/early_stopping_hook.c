#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "hooks/stock.h"

typedef struct {
    char *metric;
    char *state_name;
    double sign; /* turns the metric into one where lower is better */
    int patience;
    double min_delta;
    struct {
        double best; /* NaN before the first report */
        int64_t reports_since;
    } state;
} early_stopping_hook;

static stw_status *begin(void *user, stw_context *context) {
    early_stopping_hook *self = user;
    self->state.best = NAN;
    self->state.reports_since = 0;
    return stw_engine_track(context->engine, self->state_name, &self->state, sizeof self->state,
                            true);
}

/* After a restore too, so that a run that stopped early stays stopped. */
static stw_status *check(void *user, stw_context *context) {
    const early_stopping_hook *self = user;
    if (self->state.reports_since < self->patience) return NULL;
    stw_log(STW_LOG_INFO, "stopping early: %s has not improved on %g in %" PRId64 " reports",
            self->metric, self->state.best, self->state.reports_since);
    stw_context_request_stop(context);
    return NULL;
}

static stw_status *on_report(void *user, stw_context *context, const char *name, double value,
                             int64_t step) {
    (void)step;
    early_stopping_hook *self = user;
    if (strcmp(name, self->metric) != 0) return NULL;
    bool is_better = isnan(self->state.best)
                         ? !isnan(value)
                         : self->sign * (self->state.best - value) > self->min_delta;
    if (is_better) self->state.best = value;
    self->state.reports_since = is_better ? 0 : self->state.reports_since + 1;
    return check(self, context);
}

static stw_quiet quiet(void *user, const stw_context *context) {
    (void)context;
    bool watches_loss = strcmp(((early_stopping_hook *)user)->metric, "loss") == 0;
    return watches_loss ? STW_NEVER_QUIET : STW_ALWAYS_QUIET;
}

static stw_status *after_close(void *user, stw_context *context) {
    stw_engine_untrack(context->engine, ((early_stopping_hook *)user)->state_name);
    return NULL;
}

static void destroy(void *user) {
    early_stopping_hook *self = user;
    free(self->metric);
    free(self->state_name);
    free(self);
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
    *self = (early_stopping_hook){.metric = strdup(metric),
                                  .state_name = stw_format("steward/early_stopping/%s", metric),
                                  .sign = higher_is_better ? -1 : 1,
                                  .patience = patience,
                                  .min_delta = min_delta};
    return stw_quiet_hook(&vtable, quiet, self,
                          self->metric && self->state_name ? NULL : stw_out_of_memory(), out);
}
