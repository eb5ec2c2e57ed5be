#include "train/monitored_session.h"

#include <stdlib.h>

#include <steward/log.h>

#include "hooks/stock.h"
#include "session/coordinator.h"
#include "session/preemption.h"
#include "session/retry.h"
#include "session/session_manager.h"
#include "session/shared_lock.h"
#include "session/wrappers.h"
#include "train/ending.h"

typedef struct {
    stw_session base;
    stw_monitored_options options;
    stw_manager_copy manager;
    stw_safety safety;
    stw_context context;
    stw_run_directory *claimed;
    stw_attempt_fn *attempt;
    void *attempt_user;
    bool graph_was_open;
    bool has_logged_graph;
    bool uses_step_fn;
} monitored_session;

STW_DEFINE_INIT(stw_monitored_options, STW_MONITORED_OPTIONS_INIT)

/* ---- Each attempt ---- */

static stw_status *get_ready_session(monitored_session *self, stw_session **out) {
    stw_engine *engine = self->base.engine;
    if (self->attempt) return self->attempt(self->attempt_user, &self->manager.manager, out);
    if (self->options.create_session)
        return self->options.create_session(self->options.user, engine, out);
    if (self->options.is_chief)
        return stw_session_manager_prepare(&self->manager.manager, engine, out);
    return stw_session_manager_wait(&self->manager.manager, engine, out);
}

static stw_status *add_wrappers(monitored_session *self, stw_session **session) {
    double grace_secs = self->options.stop_grace_secs;
    stw_coordinator *coordinator;
    STW_TRY(stw_coordinator_create(self->options.clean_stop_codes, &coordinator));
    const stw_guard_options guard = {self->safety, grace_secs, &self->context.step, coordinator,
                                     .stops_when_idle = false};
    stw_status *status = stw_guarded_session_wrap(session, &guard);
    if (!status) status = stw_hooked_session_wrap(session, &self->context);
    if (!status) status = stw_coordinated_session_wrap(session, coordinator, grace_secs);
    if (!status) self->context.coordinator = coordinator;
    stw_coordinator_release(coordinator);
    return status;
}

static stw_status *bring_to_life(monitored_session *self, stw_session *session) {
    stw_context *context = &self->context;
    STW_TRY(stw_queue_runners_start(session, context->coordinator, NULL));
    STW_EACH_HOOK(context, after_create_session, context)
    if (!self->has_logged_graph)
        STW_TRY(
            stw_event_logs_describe(&context->events, context->engine, context->scaffold->saver));
    self->has_logged_graph = true;
    return stw_context_rest(context);
}

static stw_status *create_attempt(void *user, stw_session **out) {
    monitored_session *self = user;
    *out = NULL;
    stw_session *session = NULL;
    STW_TRY(get_ready_session(self, &session));
    if (!session || session->engine != self->base.engine)
        return stw_session_finish(
            session, stw_status_format(STW_INVALID_ARGUMENT,
                                       "create_session must give a session of the same engine"));
    stw_status *status = add_wrappers(self, &session);
    if (!status) status = bring_to_life(self, session);
    if (status) return stw_session_finish(session, status);
    *out = session;
    return NULL;
}

/* ---- The session ---- */

static stw_status *begin_step(stw_session *session) {
    ((monitored_session *)session)->uses_step_fn = true;
    return stw_session_begin_step(session->inner);
}

static stw_status *wind_down(monitored_session *self, const stw_ending *ending) {
    stw_context *context = &self->context;
    if (!context->hooked) return NULL;
    context->is_closing = true;
    if (context->is_in_doubt && !ending->error && !ending->preempted)
        stw_log(STW_LOG_WARNING, "the last step failed, so its state is not saved");
    if (stw_ending_may_save(ending, context->engine, self->uses_step_fn))
        STW_TRY(stw_context_rest(context));
    bool was_cancelled = ending->preempted && context->is_in_doubt;
    return ending->error || was_cancelled ? NULL : stw_context_end(context);
}

static stw_status *close_monitored(stw_session *session, stw_status *outcome) {
    monitored_session *self = (monitored_session *)session;
    stw_context *context = &self->context;
    stw_ending ending = stw_ending_of(outcome, context->clean_stop_codes, context->stop_requested);
    stw_status *status = stw_status_first(ending.error, wind_down(self, &ending));
    status = stw_session_close_with(session->inner, status);
    status = stw_status_first(status, stw_context_close(context));

    if (self->claimed) stw_engine_unlock(session->engine, self->claimed, STW_CLAIM_CHIEF);
    if (self->graph_was_open) session->engine->finalized = false;
    stw_preemption_leave(self->safety.handle_signals);
    return stw_status_first(status, ending.preempted);
}

/* ---- Setting up ---- */

static stw_status *read_options(monitored_session *self, const stw_monitored_options *options) {
    self->options = (stw_monitored_options)STW_MONITORED_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&self->options, options));
    STW_TRY(stw_safety_read(self->options.safety, &self->safety));
    STW_TRY(stw_manager_copy_init(&self->manager, self->options.manager));
    if (!self->options.is_chief && self->manager.manager.max_wait_secs < 0)
        self->manager.manager.max_wait_secs = 1800;
    if (self->options.stop_grace_secs >= 0) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT, "stop_grace_secs must be 0 or more");
}

stw_status *stw_monitored_session_outline(stw_engine *engine, const stw_monitored_options *options,
                                          stw_session **out) {
    static const stw_session_vtable vtable = {.begin_step = begin_step, .close = close_monitored};
    STW_TRY(stw_session_allocate(&vtable, sizeof(monitored_session), engine, NULL, out));
    monitored_session *self = (monitored_session *)*out;
    stw_status *status = read_options(self, options);
    self->base.refuses_second_close = true;
    self->graph_was_open = !engine->finalized;
    self->context = (stw_context){
        .engine = engine,
        .events = STW_EVENT_LOGS_INIT,
        .scaffold = &self->manager.scaffold,
        .clean_stop_codes = self->options.clean_stop_codes | STW_CLEAN_STOP_CODES,
        .check_nan = self->safety.check_nan,
        .step = -1,
    };
    stw_preemption_enter(self->safety.handle_signals);
    return status;
}

stw_context *stw_monitored_session_context(stw_session *session) {
    return &((monitored_session *)session)->context;
}

stw_status *stw_monitored_session_add_hooks(stw_session *session, stw_hook *const *hooks,
                                            size_t count) {
    for (size_t i = 0; i < count; i++)
        STW_TRY(stw_context_add_hook(stw_monitored_session_context(session),
                                     hooks ? hooks[i] : NULL, false));
    return NULL;
}

void stw_monitored_session_delegate(stw_session *session, stw_attempt_fn *attempt, void *user) {
    ((monitored_session *)session)->attempt = attempt;
    ((monitored_session *)session)->attempt_user = user;
}

stw_status *stw_monitored_session_claim(stw_session *session) {
    monitored_session *self = (monitored_session *)session;
    return stw_engine_lock(session->engine, self->manager.manager.checkpoint_dir, STW_CLAIM_CHIEF,
                           &self->claimed);
}

static stw_status *start(monitored_session *self) {
    stw_session *session = &self->base;
    STW_TRY(stw_context_begin(&self->context));
    /* A fresh start would overwrite the checkpoints that the hook wrote last time. */
    stw_session_manager *manager = &self->manager.manager;
    if (!manager->checkpoint_dir && !stw_is_given(manager->checkpoint_path))
        manager->checkpoint_dir = self->context.checkpoint_dir;
    STW_TRY(stw_scaffold_finalize(&self->manager.scaffold, session->engine));
    uint32_t codes = STW_RECOVERABLE_CODES & ~self->options.clean_stop_codes;
    STW_TRY(self->options.singular
                ? create_attempt(self, &session->inner)
                : stw_recoverable_session_create(create_attempt, self, &self->safety, codes,
                                                 &session->inner));
    free(session->target);
    return stw_copy_text(stw_session_target(session->inner), &session->target);
}

stw_status *stw_monitored_session_start(stw_session **session, stw_status *outcome) {
    if (!outcome) outcome = start((monitored_session *)*session);
    if (!outcome) return NULL;
    /* Not through the close, which would take the end of the input for success. */
    stw_status_free(stw_session_finish(*session, stw_status_clone(outcome)));
    *session = NULL;
    return outcome;
}

stw_status *stw_monitored_session_create(stw_engine *engine, const stw_monitored_options *options,
                                         stw_session **out) {
    stw_status *status = stw_monitored_session_outline(engine, options, out);
    stw_hook *loss_check = NULL;
    if (!status) status = stw_loss_hook(NULL, false, &loss_check);
    if (!status)
        status = stw_context_add_hook(stw_monitored_session_context(*out), loss_check, true);
    if (!status) {
        const stw_monitored_options *whole = &((monitored_session *)*out)->options;
        status = stw_monitored_session_add_hooks(*out, whole->hooks, whole->hook_count);
    }
    return stw_monitored_session_start(out, status);
}
