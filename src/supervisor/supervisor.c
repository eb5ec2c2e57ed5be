#include "supervisor/supervisor.h"

#include <stdlib.h>

#include "base/check_mode.h"
#include "base/clock.h"
#include "base/options.h"
#include "lifecycle/preemption.h"
#include "lifecycle/saving.h"
#include "session/coordinator.h"
#include "session/engine.h"
#include "session/graph_export.h"
#include "session/scaffold.h"
#include "supervisor/gated_session.h"

STW_DEFINE_INIT(stw_supervisor_options, STW_SUPERVISOR_OPTIONS_INIT)

/* ---- Life ---- */

/* An unplaced variable would be the worker's own copy, which no chief ever initialises. */
static stw_status *check_placement(const stw_engine *engine) {
    const stw_variable *variable;
    for (size_t i = 0; (variable = stw_engine_variable(engine, i)); i++)
        if (!stw_is_given(variable->device))
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "a worker's variables must have their device set, and '%s' "
                                     "has none",
                                     variable->info.name);
    return NULL;
}

static stw_status *read_options(stw_supervisor *self, const stw_supervisor_options *given) {
    stw_supervisor_options *options = &self->options;
    STW_TRY(STW_READ_OPTIONS(options, given));
    bool saves_validly = options->save_secs >= 0 || options->save_secs == STW_DEFAULT;
    if (!(saves_validly && options->summary_secs >= 0 && options->stop_grace_secs >= 0))
        return stw_status_format(STW_INVALID_ARGUMENT, "a supervisor's times must be 0 or more");
    STW_TRY(stw_safety_read(options->safety, &self->safety));
    STW_TRY(stw_manager_copy_init(&self->manager, options->manager));
    if (self->manager.manager.max_wait_secs < 0) self->manager.manager.max_wait_secs = 7200;

    const char *step =
        options->global_step ? options->global_step : stw_engine_global_step(self->engine);
    return stw_is_given(step) ? stw_copy_text(step, &self->step_name) : NULL;
}

static stw_status *set_up_writer(stw_supervisor *self) {
    if (!self->options.is_chief || self->options.no_writer) return NULL;
    self->writer = self->options.writer;
    self->owns_writer = !self->writer && self->has_logdir;
    if (self->owns_writer)
        return stw_event_logs_create(&self->events, self->options.logdir, &self->writer);
    return self->writer ? stw_event_logs_include(&self->events, self->writer) : NULL;
}

static stw_status *set_up_checkpointer(stw_supervisor *self) {
    const stw_supervisor_options *options = &self->options;
    stw_saver *saver = self->manager.scaffold.saver;
    self->saves = saver && options->save_secs != 0 && !saver->is_empty;
    self->source = (stw_saver_source){saver, .with_meta_graph = true};
    const stw_save_policy policy = {
        .directory = options->logdir,
        .basename = options->checkpoint_basename,
        .pads_step = saver && saver->options.pad_step_number,
        .every_steps = STW_DEFAULT,
        .every_secs = STW_LONGEST_SAVE_SECS, /* the saver's thread times a user's interval */
        .is_adaptive = true,
        .retention = saver ? stw_saver_retention(saver) : (stw_retention){.keep_best = 1},
        .allows_nan = !self->safety.check_nan,
    };
    STW_TRY(stw_checkpointer_init(&self->checkpointer, &policy));
    self->checkpointer.policy.retention.is_by_age = options->save_secs == STW_DEFAULT;
    return stw_manager_copy_set_directory(&self->manager, options->logdir);
}

/* The writer lives from one session to the next, and needs the cache all that time. */
static stw_status *open_if_remote(stw_supervisor *self) {
    if (!stw_path_is_url(self->options.logdir) || stw_is_in_check_mode()) return NULL;
    return stw_claim_directory(self->engine->claims, self->options.logdir, STW_CLAIM_SHARE,
                               &self->remote);
}

static stw_status *set_up(stw_supervisor *self, const stw_supervisor_options *options) {
    STW_TRY(stw_coordinator_create(STW_CLEAN_STOP_CODES, &self->coordinator));
    STW_TRY(read_options(self, options));
    if (!self->options.is_chief) STW_TRY(check_placement(self->engine));
    STW_TRY(stw_scaffold_finalize_leniently(&self->manager.scaffold, self->engine));
    self->has_logdir = self->options.is_chief && stw_is_given(self->options.logdir);
    if (self->has_logdir) STW_TRY(open_if_remote(self));
    STW_TRY(set_up_writer(self));
    return self->has_logdir ? set_up_checkpointer(self) : NULL;
}

stw_status *stw_supervisor_create(stw_engine *engine, const stw_supervisor_options *options,
                                  stw_supervisor **out) {
    *out = NULL;
    stw_supervisor *self = calloc(1, sizeof *self);
    if (!self) return stw_out_of_memory();
    self->references = 1;
    self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->engine = stw_engine_retain(engine);
    self->options = (stw_supervisor_options)STW_SUPERVISOR_OPTIONS_INIT;
    self->events = (stw_event_logs)STW_EVENT_LOGS_INIT;
    stw_status *status = set_up(self, options);
    if (status)
        stw_supervisor_destroy(self);
    else
        *out = self;
    return status;
}

void stw_supervisor_release(stw_supervisor *supervisor) {
    if (--supervisor->references > 0) return;
    if (supervisor->owns_writer) stw_status_warn(stw_event_writer_finish(supervisor->writer));
    stw_unclaim_directory(supervisor->engine->claims, supervisor->remote, STW_CLAIM_SHARE);
    stw_coordinator_destroy(supervisor->coordinator);
    stw_checkpointer_free(&supervisor->checkpointer);
    stw_engine_destroy(supervisor->engine);
    free(supervisor->step_name);
    free(supervisor);
}

void stw_supervisor_destroy(stw_supervisor *supervisor) {
    if (!supervisor) return;
    if (supervisor->session) stw_status_warn(stw_supervisor_stop(supervisor, NULL));
    stw_status_warn(stw_event_logs_close(&supervisor->events));
    stw_supervisor_release(supervisor);
}

/* ---- Saving ---- */

static stw_status *capture(void *source, int64_t step, size_t copy_limit, stw_capture *out) {
    (void)step;
    return stw_saver_capture(source, copy_limit, out);
}

static stw_status *read_step(const stw_supervisor *self, stw_lifecycle *life) {
    int64_t step;
    STW_TRY(stw_session_global_step(self->session, &step));
    life->step = step;
    return NULL;
}

static stw_status *save_if_changed(void *supervisor, stw_lifecycle *life) {
    stw_supervisor *self = supervisor;
    if (!self->saves) return NULL;
    STW_TRY(read_step(self, life));
    /* Other tasks may be training. With no step to tell by, assume that they are. */
    if (life->step < 0 && stw_is_given(self->session->target) && !self->checkpointer.is_initial)
        life->changes++;
    STW_TRY(stw_lifecycle_checkpoint(life, &self->checkpointer, true));
    const stw_outage *outage = &self->checkpointer.outage;
    self->save_due_at =
        outage->is_on ? outage->retry_at : stw_now() + self->checkpointer.timer.every_secs;
    return NULL;
}

static stw_status *start_saving(stw_supervisor *self) {
    stw_lifecycle *life = stw_gated_session_lifecycle(self->session);
    self->source.session = self->session;
    STW_TRY(read_step(self, life));
    return stw_lifecycle_start_saving(life, &self->checkpointer, self->source.saver->size,
                                      stw_session_restored_ending(self->session, self->claimed));
}

/* ---- Stopping ---- */

/* The first save does not wait, in case the join is long and the time is short. The second covers
 * the runs that ended meanwhile. */
static stw_status *join_and_save(stw_supervisor *self, bool may_save) {
    const stw_supervisor_options *options = &self->options;
    bool is_deferred = false;
    stw_status *saved = may_save ? stw_gated_session_save(self->session, 0, &is_deferred) : NULL;
    double deadline = stw_now() + options->stop_grace_secs;
    stw_status *joined = stw_coordinator_join(self->coordinator, options->stop_grace_secs,
                                              options->ignore_live_threads);
    if (may_save && !saved)
        saved = stw_gated_session_save(self->session, deadline - stw_now(), &is_deferred);
    if (is_deferred && !saved && self->saves)
        saved = stw_status_format(STW_DEADLINE_EXCEEDED,
                                  "a run was still going %g s after the stop, so the steps since "
                                  "the last checkpoint are not saved",
                                  options->stop_grace_secs);
    return stw_status_first(joined, saved);
}

/* The part of a stop that needs the session open. Closing the session first therefore calls it
 * too. */
static stw_status *halt(void *supervisor, stw_status *outcome) {
    stw_supervisor *self = supervisor;
    stw_status *error = self->session ? stw_gated_session_end_training(self->session, outcome)
                                      : stw_status_ignore(outcome, STW_CLEAN_STOP_CODES);
    /* The coordinator drops a cancellation that follows a stop, so keep the program's own. */
    stw_status_free(stw_coordinator_request_stop(self->coordinator, stw_status_clone(error)));
    stw_status *status = stw_status_first(join_and_save(self, self->session != NULL), error);
    if (!self->session) return status;

    status = stw_gated_session_detach(self->session, status);
    self->has_halted = true;
    self->result = stw_status_clone(status);
    return status;
}

static void set_session(stw_supervisor *self, stw_session *session) {
    stw_session *previous = self->session;
    pthread_mutex_lock(&self->mutex);
    self->session = session ? stw_session_retain(session) : NULL;
    pthread_mutex_unlock(&self->mutex);
    stw_coordinator_set_session(self->coordinator, session);
    stw_session_release(previous);
}

/* Takes and returns the round's result. */
static stw_status *end_round(stw_supervisor *self, stw_status *status) {
    stw_uploader *uploader = self->session ? stw_run_directory_uploader(self->remote) : NULL;
    set_session(self, NULL);
    self->has_services = self->has_halted = false;
    stw_status_free(self->result);
    self->result = NULL;
    status = stw_status_first(status, stw_checkpointer_detach(&self->checkpointer));
    const stw_watchdog grace = {.grace_secs = self->options.stop_grace_secs};
    stw_status *unsent = stw_finish_uploads(uploader, &grace, false);
    status = stw_status_code(status) == STW_PREEMPTED ? stw_status_first(unsent, status)
                                                      : stw_status_first(status, unsent);
    stw_unclaim_directory(self->engine->claims, self->claimed, STW_CLAIM_CHIEF);
    self->claimed = NULL;
    return stw_preemption_leave(self->safety.handle_signals, status);
}

static stw_status *close_writer(stw_supervisor *self) {
    if (!self->writer) return NULL;
    if (self->options.keep_writer_open) return stw_event_writer_flush(self->writer);
    self->has_logged_graph = false;
    stw_status *status = stw_event_writer_session_log(self->writer, STW_SESSION_STOP, NULL, 0);
    return stw_status_first(status, stw_event_writer_close(self->writer));
}

stw_status *stw_supervisor_stop(stw_supervisor *supervisor, stw_status *outcome) {
    stw_status *status = supervisor->has_halted
                             ? stw_status_first(stw_status_clone(supervisor->result),
                                                stw_status_ignore(outcome, STW_CLEAN_STOP_CODES))
                             : halt(supervisor, outcome);
    if (!supervisor->session) return status;
    return end_round(supervisor, stw_status_first(status, close_writer(supervisor)));
}

bool stw_supervisor_should_stop(stw_supervisor *supervisor) {
    return stw_coordinator_should_stop(supervisor->coordinator) || stw_is_preempted();
}

/* ---- Preparing ---- */

static stw_status *open_session(stw_supervisor *self, stw_session **out) {
    stw_claims *claims = self->engine->claims;
    if (self->has_logdir)
        STW_TRY(stw_claim_directory(claims, self->checkpointer.directory.text, STW_CLAIM_CHIEF,
                                    &self->claimed));
    const stw_save_client client = {capture, NULL, &self->source, &self->events,
                                    .writer = self->writer};
    if (self->saves) STW_TRY(stw_checkpointer_attach(&self->checkpointer, claims, client));
    const stw_session_manager *manager = &self->manager.manager;
    STW_TRY(self->options.is_chief ? stw_session_manager_prepare(manager, self->engine, out)
                                   : stw_session_manager_wait(manager, self->engine, out));
    const stw_gate_options gate = {
        .step_name = self->step_name,
        .safety = &self->safety,
        .grace_secs = self->options.stop_grace_secs,
        .coordinator = self->coordinator,
        .save = save_if_changed,
        .before_close = halt,
        .user = self,
    };
    return stw_gated_session_wrap(out, &gate);
}

static stw_status *start_round(stw_supervisor *self) {
    if (self->saves) STW_TRY(start_saving(self));
    if (self->has_logdir) stw_write_graph(self->engine, self->checkpointer.directory.text);
    if (self->writer) STW_TRY(stw_event_writer_reopen(self->writer));
    if (self->writer && !self->has_logged_graph)
        STW_TRY(stw_log_graph(self->writer, self->engine, self->manager.scaffold.saver));
    self->has_logged_graph = true;

    if (!self->options.start_services) return NULL;
    if (self->options.is_chief) STW_TRY(stw_supervisor_start_services(self));
    return stw_queue_runners_start(self->session, self->coordinator, NULL);
}

stw_status *stw_supervisor_prepare(stw_supervisor *supervisor, stw_session **out) {
    *out = NULL;
    if (supervisor->session) STW_TRY(stw_supervisor_stop(supervisor, NULL));
    stw_coordinator_clear_stop(supervisor->coordinator);
    stw_preemption_enter(supervisor->safety.handle_signals);

    stw_session *session = NULL;
    stw_status *status = open_session(supervisor, &session);
    if (status) {
        stw_status_free(stw_coordinator_request_stop(supervisor->coordinator, NULL));
        return end_round(supervisor, stw_session_finish(session, status));
    }

    set_session(supervisor, session);
    status = start_round(supervisor);
    if (status) {
        stw_status_free(stw_supervisor_stop(supervisor, stw_status_clone(status)));
        return stw_session_finish(session, status);
    }
    *out = session;
    return NULL;
}

stw_status *stw_supervisor_manage(stw_supervisor *supervisor,
                                  stw_status *(*body)(void *user, stw_session *session),
                                  void *user) {
    stw_session *session;
    STW_TRY(stw_supervisor_prepare(supervisor, &session));
    stw_status *status = stw_supervisor_stop(supervisor, body(user, session));
    stw_status_warn(stw_session_finish(session, NULL));
    return status;
}

stw_coordinator *stw_supervisor_coordinator(const stw_supervisor *supervisor) {
    return supervisor->coordinator;
}

stw_event_writer *stw_supervisor_writer(const stw_supervisor *supervisor) {
    return supervisor->writer;
}

const stw_scaffold *stw_supervisor_scaffold(const stw_supervisor *supervisor) {
    return &supervisor->manager.scaffold;
}
