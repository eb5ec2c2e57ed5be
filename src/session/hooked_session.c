/* The session wrapper that calls the hooks around each run, and tells the lifecycle of each
 * step. */
#include "base/options.h"
#include "session/context.h"
#include "session/engine.h"
#include "session/wrappers.h"

typedef struct {
    stw_session base;
    stw_context *context;
    stw_lifecycle *life;
    stw_run *step_request; /* reads the step variable in every run; NULL without one */
    uint64_t raw_runs;     /* the raw session's count after the latest hooked run */
    int depth;             /* of nested steps; only the outermost counts */
    bool was_admitted;     /* the lifecycle let the current step begin */
} hooked_session;

static stw_status *read_step(hooked_session *self) {
    int64_t step;
    STW_TRY(stw_session_global_step(self->base.inner, &step));
    self->life->step = step;
    return NULL;
}

/* ---- A step ---- */

static stw_status *begin_step(stw_session *session) {
    hooked_session *self = (hooked_session *)session;
    if (self->depth++ > 0) return NULL;
    stw_status *refusal = stw_lifecycle_begin_step(self->life);
    self->context->step_is_pending = self->was_admitted = !refusal;
    return refusal;
}

static stw_status *complete_step(hooked_session *self, bool had_hooked_run) {
    bool is_current = had_hooked_run && self->raw_runs == self->context->raw->runs;
    if (!is_current) STW_TRY(read_step(self)); /* raw runs may have moved it */
    STW_EACH_HOOK(self->context, after_step, self->context)
    return NULL;
}

static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    (void)again;
    hooked_session *self = (hooked_session *)session;
    stw_context *context = self->context;
    if (--self->depth > 0 || !self->was_admitted) return outcome;
    outcome = stw_watchdog_leave(&self->life->watchdog, outcome);

    bool had_hooked_run = !context->step_is_pending;
    context->step_is_pending = false;
    if (!outcome) outcome = complete_step(self, had_hooked_run);
    stw_lifecycle_end_step(self->life, outcome);
    if (!outcome) outcome = stw_context_at_rest(context);
    if (stw_status_is_nan(outcome)) stw_lifecycle_move(self->life, STW_FAIL);
    return outcome;
}

/* ---- A run ---- */

static stw_status *execute(hooked_session *self, stw_run *run) {
    stw_context *context = self->context;
    STW_TRY(stw_context_gather(context, run));
    if (self->step_request) {
        STW_TRY(stw_run_prepare(self->step_request, context->engine));
        STW_TRY(stw_merged_run_add(&context->merged, self->step_request));
    }
    STW_TRY(stw_watchdog_after_run(&self->life->watchdog,
                                   stw_session_execute(self->base.inner, &context->merged.run)));
    stw_merged_run_distribute_results(&context->merged);
    self->raw_runs = context->raw->runs;

    int64_t step = -1;
    if (context->engine->counts_steps) step = ++context->engine->counted_steps;
    if (self->step_request) STW_TRY(stw_step_of(self->step_request->call.bindings->output, &step));
    self->life->step = step;
    return stw_context_after_run(context);
}

static stw_status *run_hooked(stw_session *session, stw_run *run) {
    hooked_session *self = (hooked_session *)session;
    stw_status *status = begin_step(session);
    if (!status) {
        status = execute(self, run);
        self->context->run = NULL;
        stw_lifecycle_end_run(self->life, status);
    }
    return end_step(session, status, &(bool){false});
}

/* ---- The rest ---- */

/* After a report between steps, `at_rest` runs again, so that a checkpoint that the value ranks is
 * saved at once. */
static stw_status *report(stw_session *session, const char *name, double value) {
    hooked_session *self = (hooked_session *)session;
    bool was_finished = stw_lifecycle_is_finished(self->life);
    stw_status *status = stw_context_report(self->context, name, value);
    /* A hook's tracked bytes may record why the report ended the run, so they need saving. */
    if (stw_lifecycle_is_finished(self->life) && !was_finished) self->life->changes++;
    if (stw_status_is_nan(status)) stw_lifecycle_end_run(self->life, status);
    return status || self->depth > 0 ? status : stw_context_at_rest(self->context);
}

static stw_status *check_stop(stw_session *session, bool *out_stop) {
    const hooked_session *self = (hooked_session *)session;
    STW_TRY(stw_session_check_stop(session->inner, out_stop));
    bool is_preempted = stw_is_preempted();
    /* The program now leaves its loop, so what it reports from here on comes after training. */
    if (is_preempted && self->depth == 0) stw_lifecycle_end(self->life, STW_RUN_PREEMPTED);
    *out_stop |= is_preempted || stw_lifecycle_is_finished(self->life);
    return NULL;
}

static stw_status *global_step(stw_session *session, int64_t *out_step) {
    *out_step = ((hooked_session *)session)->life->step;
    return NULL;
}

/* The threads are stopped first, or they would report the cancellation as an error. */
static void cancel_step(void *user) {
    const stw_context *context = user;
    stw_status_free(stw_coordinator_request_stop(context->coordinator, NULL));
    stw_session_cancel(context->raw);
}

static stw_status *close_hooked(stw_session *session, stw_status *outcome) {
    hooked_session *self = (hooked_session *)session;
    stw_watchdog_free(&self->life->watchdog);
    stw_lifecycle_move(self->life, STW_REJECT);
    self->context->raw = NULL;
    self->context->coordinator = NULL;
    return stw_session_close_with(session->inner, outcome);
}

static void destroy(stw_session *session) {
    stw_run_destroy(((hooked_session *)session)->step_request);
}

stw_status *stw_hooked_session_wrap(stw_session **session, stw_context *context) {
    static const stw_session_vtable vtable = {
        .run = run_hooked,
        .begin_step = begin_step,
        .end_step = end_step,
        .report = report,
        .check_stop = check_stop,
        .global_step = global_step,
        .close = close_hooked,
        .destroy = destroy,
    };
    STW_TRY(stw_session_wrap(session, &vtable, sizeof(hooked_session)));
    hooked_session *self = (hooked_session *)*session;
    self->context = context;
    self->life = context->life;
    context->raw = stw_session_raw(*session);

    const char *step = stw_engine_step_variable(context->engine);
    if (step) {
        self->step_request = stw_run_create();
        if (!self->step_request) return stw_out_of_memory();
        stw_run_fetch_last(self->step_request, step);
    }
    STW_TRY(read_step(self));
    stw_lifecycle_loaded(self->life, self->life->step);
    /* On a server, other workers' steps come between these in no fixed order. */
    if (context->raw->has_changed_model || stw_is_given(stw_session_target(context->raw)))
        stw_lifecycle_skip_replay_check(self->life);
    const stw_watched watched = {&context->raw->heartbeats,
                                 context->raw->can_cancel ? cancel_step : NULL, .user = context};
    return stw_watchdog_start(&self->life->watchdog, watched);
}
