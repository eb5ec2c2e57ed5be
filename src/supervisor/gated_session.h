/* A supervisor's session. Its runs pass a gate, so that another thread can save between them. */
#ifndef STW_SUPERVISOR_GATED_SESSION_H
#define STW_SUPERVISOR_GATED_SESSION_H

#include "lifecycle/lifecycle.h"
#include "session/session.h"

typedef struct stw_gate_options {
    const char *step_name;    /* or NULL; copied */
    const stw_safety *safety; /* copied */
    double grace_secs;
    struct stw_coordinator *coordinator;

    /* Called with no run in flight, and only if the state may be saved. */
    stw_status *(*save)(void *user, stw_lifecycle *life);
    /* Called if the session is closed before it is detached. Takes and returns the outcome. */
    stw_status *(*before_close)(void *user, stw_status *outcome);
    void *user;
} stw_gate_options;

/* The caller still owns `*session`, whether this fails or not. */
STW_MUST_USE stw_status *stw_gated_session_wrap(stw_session **session,
                                                const stw_gate_options *options);

/* Holds new runs back, and saves once those in flight have ended. If that takes more than
 * `wait_secs`, it sets `out_is_deferred`, and the last run to end makes the save. */
STW_MUST_USE stw_status *stw_gated_session_save(stw_session *session, double wait_secs,
                                                bool *out_is_deferred);

/* Lends the session's lifecycle. Use it only before any other thread has the session. */
stw_lifecycle *stw_gated_session_lifecycle(stw_session *session);

/* stw_lifecycle_close(), made safe against the other threads that use the session. */
STW_MUST_USE stw_status *stw_gated_session_end_training(stw_session *session, stw_status *outcome);

/* Waits for a save in progress, clears the callbacks, and calls stw_lifecycle_finish(). */
STW_MUST_USE stw_status *stw_gated_session_detach(stw_session *session, stw_status *status);

#endif
