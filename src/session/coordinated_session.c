/* The session wrapper that stops when its coordinator does, and joins the threads at the close. */
#include "session/coordinator.h"
#include "session/wrappers.h"

typedef struct {
    stw_session base;
    stw_coordinator *coordinator;
    double grace_secs;
} coordinated_session;

/* When a thread loses a remote task, the queues that it feeds are cancelled, and the run fails with
 * some other error. The thread's error is then the real cause, and the one to recover from. */
static stw_status *prefer_cause(stw_session *session, stw_status *status) {
    if (!status || stw_status_in(status, STW_RECOVERABLE_CODES)) return status;
    stw_status *cause = stw_coordinator_error(((coordinated_session *)session)->coordinator);
    return stw_status_in(cause, STW_RECOVERABLE_CODES) ? stw_status_first(cause, status)
                                                       : stw_status_first(status, cause);
}

static stw_status *run_coordinated(stw_session *session, stw_run *run) {
    return prefer_cause(session, stw_session_execute(session->inner, run));
}

/* A step function's runs on the raw session do not come through here. */
static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    return prefer_cause(session, stw_session_end_step(session->inner, outcome, again));
}

static stw_status *check_stop(stw_session *session, bool *out_stop) {
    stw_coordinator *coordinator = ((coordinated_session *)session)->coordinator;
    if (stw_coordinator_should_stop(coordinator)) return stw_coordinator_error(coordinator);
    return stw_session_check_stop(session->inner, out_stop);
}

static stw_status *close_coordinated(stw_session *session, stw_status *outcome) {
    coordinated_session *self = (coordinated_session *)session;
    stw_status_free(stw_coordinator_request_stop(self->coordinator, NULL));
    stw_status *joined = stw_coordinator_join(self->coordinator, self->grace_secs, true);
    stw_coordinator_set_session(self->coordinator, NULL);
    stw_status_warn(stw_session_close_with(session->inner, NULL));
    return stw_status_first(stw_status_ignore(joined, STW_RECOVERABLE_CODES), outcome);
}

static void destroy(stw_session *session) {
    stw_coordinator_release(((coordinated_session *)session)->coordinator);
}

stw_status *stw_coordinated_session_wrap(stw_session **session, stw_coordinator *coordinator,
                                         double grace_secs) {
    static const stw_session_vtable vtable = {
        .run = run_coordinated,
        .end_step = end_step,
        .check_stop = check_stop,
        .close = close_coordinated,
        .destroy = destroy,
    };
    STW_TRY(stw_session_wrap(session, &vtable, sizeof(coordinated_session)));
    coordinated_session *self = (coordinated_session *)*session;
    self->coordinator = stw_coordinator_retain(coordinator);
    self->grace_secs = grace_secs;
    stw_coordinator_set_session(coordinator, stw_session_raw(*session));
    return NULL;
}
