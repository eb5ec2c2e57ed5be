/* A supervisor's service threads, which write checkpoints, summaries and the step rate at
 * intervals. */
#include <stdlib.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/options.h"
#include "hooks/summarizer.h"
#include "session/coordinator.h"
#include "supervisor/gated_session.h"
#include "supervisor/supervisor.h"

/* How long the saver's thread holds new runs back while it waits for those in flight. */
static const double gate_wait_secs = 10;

/* How often that thread checks whether the default interval has passed. */
static const double poll_secs = 1;

/* One thread's state. It has its own references, in case it outlasts the round. */
typedef struct {
    stw_supervisor *supervisor;
    stw_session *session;
    stw_summarizer summarizer;
    stw_timer timer;
} service;

static stw_status *save(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    const service *self = user;
    stw_supervisor *supervisor = self->supervisor;
    if (supervisor->options.save_secs == STW_DEFAULT) {
        if (stw_now() < supervisor->save_due_at) return NULL;
        supervisor->save_due_at = stw_now() + STW_LONGEST_SAVE_SECS; /* in case it is deferred */
    }
    return stw_gated_session_save(self->session, gate_wait_secs, &(bool){false});
}

/* Locks the supervisor's mutex, which the caller must unlock either way. Fails if this thread has
 * outlasted its round, since the writer may by then serve another round, or have been freed by its
 * owner. */
static stw_status *lock_writer(const service *self) {
    pthread_mutex_lock(&self->supervisor->mutex);
    if (self->supervisor->session == self->session) return NULL;
    return stw_status_format(STW_CANCELLED, "the supervisor has stopped");
}

static stw_status *write_summary(service *self, stw_run *run) {
    int64_t step;
    STW_TRY(stw_session_run(stw_session_raw(self->session), run));
    STW_TRY(stw_session_global_step(self->session, &step));
    stw_status *status = lock_writer(self);
    if (!status)
        status = stw_summarizer_write(&self->summarizer, run, self->supervisor->writer,
                                      step < 0 ? 0 : step, &(bool){false});
    pthread_mutex_unlock(&self->supervisor->mutex);
    return status;
}

static stw_status *summarize(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    service *self = user;
    stw_run *run = stw_run_create();
    stw_summarizer_request(&self->summarizer, run);
    stw_status *status = write_summary(self, run);
    stw_run_destroy(run);
    return status;
}

static stw_status *count_steps(void *user, stw_coordinator *coordinator) {
    (void)coordinator;
    service *self = user;
    int64_t step;
    int64_t steps;
    double secs;
    STW_TRY(stw_session_global_step(self->session, &step));
    stw_timer_mark(&self->timer, step, &steps, &secs);
    stw_supervisor *supervisor = self->supervisor;
    stw_status *status = lock_writer(self);
    if (!status)
        status = stw_write_step_rate(supervisor->writer, supervisor->step_name, steps, secs, step);
    pthread_mutex_unlock(&supervisor->mutex);
    return status;
}

static void release_service(void *user) {
    service *self = user;
    stw_names_free(&self->summarizer.ops);
    stw_session_release(self->session);
    stw_supervisor_release(self->supervisor);
    free(self);
}

static stw_status *start_service(stw_supervisor *supervisor, const char *name, stw_thread_fn *run,
                                 double interval_secs) {
    service *self = calloc(1, sizeof *self);
    if (!self) return stw_out_of_memory();
    supervisor->references++;
    self->supervisor = supervisor;
    self->session = stw_session_retain(supervisor->session);
    stw_status *status = run == summarize ? stw_names_add(&self->summarizer.ops,
                                                          supervisor->manager.scaffold.summary_op)
                                          : NULL;
    if (status) {
        release_service(self);
        return status;
    }
    const stw_looper looper = {sizeof looper, name, interval_secs, .run = run, .user = self};
    double delay_secs = run == save ? interval_secs : 0; /* the first save has just been made */
    return stw_coordinator_loop_owning(supervisor->coordinator, &looper, delay_secs,
                                       release_service);
}

static stw_status *start_event_services(stw_supervisor *self) {
    double secs = self->options.summary_secs;
    if (!self->writer || secs <= 0) return NULL;
    if (stw_is_given(self->manager.scaffold.summary_op))
        STW_TRY(start_service(self, "summaries", summarize, secs));
    return self->step_name ? start_service(self, "step counter", count_steps, secs) : NULL;
}

stw_status *stw_supervisor_start_services(stw_supervisor *supervisor) {
    if (!supervisor->options.is_chief)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "Only chief supervisor can start the standard services");
    if (!supervisor->session || supervisor->has_halted || supervisor->has_services)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the services start once, between a prepare and its stop");
    if (!supervisor->has_logdir) {
        stw_log(STW_LOG_WARNING, "the supervisor has no logdir, so it saves and logs nothing");
        return NULL;
    }
    supervisor->has_services = true;
    if (supervisor->writer && supervisor->step_name) {
        int64_t step;
        STW_TRY(stw_session_global_step(supervisor->session, &step));
        STW_TRY(stw_event_writer_session_log(supervisor->writer, STW_SESSION_START, NULL, step));
    }
    if (supervisor->saves) {
        /* The first save is made here, so that it surely comes before the first step. */
        STW_TRY(stw_gated_session_save(supervisor->session, gate_wait_secs, &(bool){false}));
        double secs = supervisor->options.save_secs;
        STW_TRY(start_service(supervisor, "checkpoints", save, secs > 0 ? secs : poll_secs));
    }
    return start_event_services(supervisor);
}

/* Leaves `step` alone between rounds. */
static stw_status *read_step(stw_supervisor *self, int64_t *step) {
    pthread_mutex_lock(&self->mutex);
    stw_session *session = self->session ? stw_session_retain(self->session) : NULL;
    pthread_mutex_unlock(&self->mutex);
    stw_status *status = session ? stw_session_global_step(session, step) : NULL;
    stw_session_release(session);
    return status;
}

stw_status *stw_supervisor_summary_computed(stw_supervisor *supervisor, const void *summary,
                                            size_t size, int64_t step) {
    if (!supervisor->writer)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "Writing a summary requires a summary writer, which a chief with "
                                 "a logdir has");
    if (step < 0) STW_TRY(read_step(supervisor, &step));
    return stw_event_writer_summary(supervisor->writer, summary, size, step < 0 ? 0 : step);
}
