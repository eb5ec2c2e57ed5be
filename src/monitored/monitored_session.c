#include "monitored/monitored_session.h"

#include <stdlib.h>

#include <steward/log.h>

#include "hooks/stock.h"
#include "session/coordinator.h"
#include "session/graph_export.h"
#include "session/session_manager.h"
#include "session/wrappers.h"

typedef struct {
    stw_session base;
    stw_monitored_options options;
    stw_manager_copy manager;
    stw_lifecycle life;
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
    stw_coordinator *coordinator;
    STW_TRY(stw_coordinator_create(self->options.clean_stop_codes, &coordinator));
    self->context.coordinator = coordinator;
    stw_status *status = stw_hooked_session_wrap(session, &self->context);
    if (!status)
        status = stw_coordinated_session_wrap(session, coordinator, self->options.stop_grace_secs);
    if (status) self->context.coordinator = NULL;
    stw_coordinator_release(coordinator);
    return status;
}

static stw_status *start_threads_and_hooks(monitored_session *self, stw_session *session) {
    stw_context *context = &self->context;
    STW_TRY(stw_queue_runners_start(session, context->coordinator, NULL));
    STW_EACH_HOOK(context, after_create_session, context)
    if (!self->has_logged_graph)
        STW_TRY(
            stw_log_graph_to_all(&self->life.events, context->engine, context->scaffold->saver));
    self->has_logged_graph = true;
    return stw_context_at_rest(context);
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
    if (!status) status = start_threads_and_hooks(self, session);
    if (status) return stw_session_finish(session, status);
    *out = session;
    return NULL;
}

/* ---- The session ---- */

static stw_status *begin_step(stw_session *session) {
    ((monitored_session *)session)->uses_step_fn = true;
    return stw_session_begin_step(session->inner);
}

/* Takes and returns the status that training ended with. */
static stw_status *end_training(monitored_session *self, stw_status *outcome) {
    stw_lifecycle *life = &self->life;
    bool last_step_failed = life->phase == STW_SUSPECT;
    bool may_be_ahead = !self->uses_step_fn && stw_state_has_required(self->base.engine->state);
    stw_status *error = stw_lifecycle_close(life, outcome, may_be_ahead);
    if (!self->context.raw) return error;
    if (last_step_failed && !error && !life->preempted)
        stw_log(STW_LOG_WARNING, "the last step failed, so its state is not saved");
    error = stw_status_first(error, stw_context_at_rest(&self->context));
    bool was_cancelled = life->preempted && last_step_failed;
    return error || was_cancelled ? error : stw_context_end(&self->context);
}

static stw_status *close_monitored(stw_session *session, stw_status *outcome) {
    monitored_session *self = (monitored_session *)session;
    stw_status *status = stw_session_close_with(session->inner, end_training(self, outcome));
    status = stw_status_first(status, stw_context_close(&self->context));
    status = stw_lifecycle_finish(&self->life, status);
    stw_unclaim_directory(session->engine->claims, self->claimed, STW_CLAIM_CHIEF);
    if (self->graph_was_open) session->engine->finalized = false;
    return status;
}

/* ---- Setting up ---- */

static stw_status *read_options(monitored_session *self, const stw_monitored_options *options) {
    self->options = (stw_monitored_options)STW_MONITORED_OPTIONS_INIT;
    stw_status *status = STW_READ_OPTIONS(&self->options, options);
    const stw_monitored_options *whole = &self->options;
    STW_TRY(stw_status_first(
        status, stw_lifecycle_init(&self->life, whole->safety, whole->stop_grace_secs)));
    self->life.clean_stop_codes |= whole->clean_stop_codes;
    STW_TRY(stw_manager_copy_init(&self->manager, whole->manager));
    if (!whole->is_chief && self->manager.manager.max_wait_secs < 0)
        self->manager.manager.max_wait_secs = 1800;
    return NULL;
}

stw_status *stw_monitored_session_allocate(stw_engine *engine, const stw_monitored_options *options,
                                           stw_session **out) {
    static const stw_session_vtable vtable = {.begin_step = begin_step, .close = close_monitored};
    STW_TRY(stw_session_allocate(&vtable, sizeof(monitored_session), engine, NULL, out));
    monitored_session *self = (monitored_session *)*out;
    self->base.refuses_second_close = true;
    self->graph_was_open = !engine->finalized;
    self->context =
        (stw_context){.life = &self->life, .engine = engine, .scaffold = &self->manager.scaffold};
    return read_options(self, options);
}

stw_context *stw_monitored_session_context(stw_session *session) {
    return &((monitored_session *)session)->context;
}

void stw_monitored_session_delegate(stw_session *session, stw_attempt_fn *attempt, void *user) {
    ((monitored_session *)session)->attempt = attempt;
    ((monitored_session *)session)->attempt_user = user;
}

static stw_status *claim(monitored_session *self, const char *directory) {
    STW_TRY(
        stw_claim_directory(self->base.engine->claims, directory, STW_CLAIM_CHIEF, &self->claimed));
    self->life.uploader = stw_run_directory_uploader(self->claimed);
    return NULL;
}

stw_status *stw_monitored_session_claim(stw_session *session) {
    monitored_session *self = (monitored_session *)session;
    return claim(self, self->manager.manager.checkpoint_dir);
}

/* If a checkpoint hook saves to a URL, claims it for the whole session: other hooks may write there
 * before that hook begins, and after it ends. */
static stw_status *claim_url_of_hook(monitored_session *self) {
    for (size_t i = 0; !self->claimed && i < self->context.hooks.count; i++) {
        const char *directory = self->context.hooks.items[i].hook->saves_in;
        if (stw_path_is_url(directory)) STW_TRY(claim(self, directory));
    }
    return NULL;
}

static stw_status *start(monitored_session *self) {
    stw_session *session = &self->base;
    STW_TRY(claim_url_of_hook(self));
    STW_TRY(stw_context_begin(&self->context));
    /* Restore from the checkpoint hook's directory by default, since a fresh start would overwrite
     * its checkpoints. */
    stw_session_manager *manager = &self->manager.manager;
    if (!manager->checkpoint_dir && !stw_is_given(manager->checkpoint_path))
        manager->checkpoint_dir = self->context.checkpoint_dir;
    STW_TRY(stw_scaffold_finalize(&self->manager.scaffold, session->engine));
    uint32_t codes = STW_RECOVERABLE_CODES & ~self->options.clean_stop_codes;
    STW_TRY(self->options.singular
                ? create_attempt(self, &session->inner)
                : stw_recoverable_session_create(create_attempt, self, &self->life.safety, codes,
                                                 &session->inner));
    free(session->target);
    return stw_copy_text(stw_session_target(session->inner), &session->target);
}

stw_status *stw_monitored_session_start(stw_session **session, stw_status *outcome) {
    if (!outcome) outcome = start((monitored_session *)*session);
    if (!outcome) return NULL;
    /* Return `outcome` itself, since the close would treat the end of the input as success. */
    stw_status_free(stw_session_finish(*session, stw_status_clone(outcome)));
    *session = NULL;
    return outcome;
}

stw_status *stw_monitored_session_create(stw_engine *engine, const stw_monitored_options *options,
                                         stw_session **out) {
    stw_status *status = stw_monitored_session_allocate(engine, options, out);
    stw_hook *loss_check = NULL;
    if (!status) status = stw_loss_hook(NULL, false, &loss_check);
    if (!status)
        status = stw_context_add_hook(stw_monitored_session_context(*out), loss_check, true);
    if (!status) {
        const stw_monitored_options *whole = &((monitored_session *)*out)->options;
        status = stw_context_add_hooks(stw_monitored_session_context(*out), whole->hooks,
                                       whole->hook_count);
    }
    return stw_monitored_session_start(out, status);
}
