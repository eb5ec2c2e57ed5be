#include "base/clock.h"
#include "base/thread.h"
#include "session/context.h"
#include "session/engine.h"
#include "session/merged_run.h"
#include "session/wrappers.h"

typedef struct {
    stw_session base;
    stw_context *context;
    stw_merged_run merged;
    stw_run *step_request; /* reads the step variable in every run; NULL without one */
    uint64_t raw_runs;     /* the raw session's count after the latest hooked run */
    bool has_logged_restart;

    int depth;           /* of nested steps; only the outermost counts */
    bool was_admitted;   /* the step was not refused, so it may have changed the state */
    bool has_failed_run; /* the latest run failed, even if the step function let that pass */
} hooked_session;

static bool casts_doubt(const stw_context *context, const stw_status *status) {
    return status && !stw_status_in(status, context->clean_stop_codes);
}

static stw_status *read_step(hooked_session *self) {
    int64_t step;
    STW_TRY(stw_session_global_step(self->base.inner, &step));
    self->context->step = step;
    return NULL;
}

/* ---- A run ---- */

static stw_status *gather(hooked_session *self, stw_run *run) {
    stw_context *context = self->context;
    stw_merged_run_clear(&self->merged);
    STW_TRY(stw_merged_run_add(&self->merged, run));
    for (size_t i = 0; i < context->hooks.count; i++) {
        const stw_hook_slot *slot = &context->hooks.items[i];
        if (!slot->hook->vtable.before_run) continue;
        stw_run_clear(slot->request);
        STW_TRY(slot->hook->vtable.before_run(slot->hook->user, context, slot->request));
        STW_TRY(stw_run_prepare(slot->request, context->engine));
        STW_TRY(stw_merged_run_add(&self->merged, slot->request));
    }
    if (!self->step_request) return NULL;
    STW_TRY(stw_run_prepare(self->step_request, context->engine));
    return stw_merged_run_add(&self->merged, self->step_request);
}

static stw_status *execute(hooked_session *self) {
    stw_context *context = self->context;
    STW_TRY(stw_session_execute(self->base.inner, &self->merged.run));
    stw_merged_run_share_out(&self->merged);
    self->raw_runs = stw_session_raw(&self->base)->runs;

    int64_t step = -1;
    if (context->engine->counts_steps) step = ++context->engine->counted_steps;
    if (self->step_request) STW_TRY(stw_step_of(self->step_request->call.bindings->output, &step));
    context->step = step;
    context->step_is_pending = false;
    context->run_options = self->merged.run.options;
    STW_EACH_HOOK(context, after_run, context, slot->request)
    return NULL;
}

static stw_status *end_run(hooked_session *self, stw_status *status) {
    self->context->run = NULL;
    self->has_failed_run = casts_doubt(self->context, status);
    return status;
}

stw_status *stw_hooked_session_before(stw_session *hooked, stw_run *run) {
    hooked_session *self = (hooked_session *)hooked;
    self->context->run = run;
    stw_status *status = gather(self, run);
    return status ? end_run(self, status) : NULL;
}

stw_status *stw_hooked_session_after(stw_session *hooked) {
    hooked_session *self = (hooked_session *)hooked;
    return end_run(self, execute(self));
}

/* ---- A step ---- */

static stw_status *begin_step(stw_session *session) {
    hooked_session *self = (hooked_session *)session;
    stw_context *context = self->context;
    if (self->depth++ > 0) return NULL;
    self->was_admitted = false;
    STW_TRY(stw_session_begin_step(session->inner));
    if (context->stop_requested)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "Run called even after should_stop requested: leave the loop, or "
                                 "use stw_session_raw() for runs that are not training");
    if (!self->has_logged_restart)
        STW_TRY(stw_event_logs_restart(&context->events, context->step + 1));
    self->has_logged_restart = true;

    self->was_admitted = true;
    self->has_failed_run = false;
    context->step_is_pending = true;
    context->changes++;
    return NULL;
}

static stw_status *complete_step(hooked_session *self, bool had_hooked_run) {
    bool is_current = had_hooked_run && self->raw_runs == stw_session_raw(&self->base)->runs;
    if (!is_current) STW_TRY(read_step(self)); /* raw runs may have moved it */
    STW_EACH_HOOK(self->context, after_step, self->context)
    return NULL;
}

static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    hooked_session *self = (hooked_session *)session;
    stw_context *context = self->context;
    if (--self->depth > 0) return outcome;
    outcome = stw_session_end_step(session->inner, outcome, again);
    if (!self->was_admitted) return outcome;

    bool had_hooked_run = !context->step_is_pending;
    context->step_is_pending = false;
    if (!outcome) outcome = complete_step(self, had_hooked_run);
    context->is_in_doubt = casts_doubt(context, outcome) || self->has_failed_run;
    if (!outcome) outcome = stw_context_rest(context);
    context->is_in_doubt |= stw_status_is_nan(outcome);
    return outcome;
}

static bool roll_over(stw_session *session) {
    stw_context *context = ((hooked_session *)session)->context;
    if (!stw_context_step_is_quiet(context)) return false;
    if (context->quiet.until_time < STW_FOREVER && stw_now() >= context->quiet.until_time)
        return false;
    if (!stw_session_roll_over(session->inner)) return false;
    stw_increment_alone(&context->step);
    stw_increment_alone(&context->engine->counted_steps);
    context->changes++;
    return true;
}

static stw_status *run_hooked(stw_session *session, stw_run *run) {
    stw_status *status = begin_step(session);
    if (!status) status = stw_hooked_session_before(session, run);
    if (!status) status = stw_hooked_session_after(session);
    return end_step(session, status, &(bool){false});
}

/* ---- The rest ---- */

/* Between steps, the hooks come to rest again, so that a scored checkpoint is cut at once. */
static stw_status *report(stw_session *session, const char *name, double value) {
    hooked_session *self = (hooked_session *)session;
    bool was_stopping = self->context->stop_requested;
    stw_status *status = stw_context_report(self->context, name, value);
    /* The reason for such a stop is in a hook's tracked bytes, so there is something to save. */
    if (self->context->stop_requested && !was_stopping) self->context->changes++;
    if (stw_status_is_nan(status)) self->has_failed_run = self->context->is_in_doubt = true;
    return status || self->depth > 0 ? status : stw_context_rest(self->context);
}

static stw_status *check_stop(stw_session *session, bool *out_stop) {
    STW_TRY(stw_session_check_stop(session->inner, out_stop));
    *out_stop |= ((hooked_session *)session)->context->stop_requested;
    return NULL;
}

static stw_status *global_step(stw_session *session, int64_t *out_step) {
    *out_step = ((hooked_session *)session)->context->step;
    return NULL;
}

static stw_status *close_hooked(stw_session *session, stw_status *outcome) {
    stw_context *context = ((hooked_session *)session)->context;
    context->hooked = NULL;
    context->coordinator = NULL;
    return stw_session_close_with(session->inner, outcome);
}

static void destroy(stw_session *session) {
    hooked_session *self = (hooked_session *)session;
    stw_merged_run_free(&self->merged);
    stw_run_destroy(self->step_request);
}

stw_status *stw_hooked_session_wrap(stw_session **session, stw_context *context) {
    static const stw_session_vtable vtable = {
        .run = run_hooked,
        .begin_step = begin_step,
        .end_step = end_step,
        .roll_over = roll_over,
        .report = report,
        .check_stop = check_stop,
        .global_step = global_step,
        .close = close_hooked,
        .destroy = destroy,
    };
    STW_TRY(stw_session_wrap(session, &vtable, sizeof(hooked_session)));
    hooked_session *self = (hooked_session *)*session;
    self->context = context;
    context->hooked = *session;
    context->stop_requested = context->is_in_doubt = context->is_condemned = false;

    const char *step = stw_engine_step_variable(context->engine);
    if (step) {
        self->step_request = stw_run_create();
        if (!self->step_request) return stw_out_of_memory();
        stw_run_fetch_last(self->step_request, step);
    }
    return read_step(self);
}
