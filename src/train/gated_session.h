/* A supervisor's session. Its runs pass a gate, so that another thread can save between them. */
#ifndef STW_TRAIN_GATED_SESSION_H
#define STW_TRAIN_GATED_SESSION_H

#include <steward/safety.h>

#include "session/session.h"

typedef struct stw_gate_options {
    const char *step_name; /* or NULL; copied */
    stw_safety safety;
    double grace_secs;
    struct stw_coordinator *coordinator;

    /* Called with no run in flight. `has_run` says whether one came since the last call that
     * succeeded. It is not called while the state is in doubt. */
    stw_status *(*save)(void *user, bool has_run);
    /* Called if the session is closed before it is detached. Takes and returns the outcome. */
    stw_status *(*before_close)(void *user, stw_status *outcome);
    void *user;
} stw_gate_options;

/* Also guards the session. The caller still owns `*session`, whether this fails or not. */
STW_MUST_USE stw_status *stw_gated_session_wrap(stw_session **session,
                                                const stw_gate_options *options);

/* Holds new runs back, and saves once those in flight have ended. If that takes more than
 * `wait_secs` it sets `out_is_deferred`, and the last run to end does the saving. */
STW_MUST_USE stw_status *stw_gated_session_save(stw_session *session, double wait_secs,
                                                bool *out_is_deferred);

bool stw_gated_session_uses_step_fn(stw_session *session);

/* Whether a run has failed since the last save, even if later ones have not. */
bool stw_gated_session_has_failed(stw_session *session);

/* Makes no more calls back, once a save under way has ended. */
void stw_gated_session_detach(stw_session *session);

#endif
