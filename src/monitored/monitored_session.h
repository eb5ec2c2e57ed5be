/* Creates a monitored session in two stages, so that the training session and a cluster can add
 * hooks in between. */
#ifndef STW_MONITORED_MONITORED_SESSION_H
#define STW_MONITORED_MONITORED_SESSION_H

#include <steward/monitored_session.h>

#include "session/context.h"

/* Allocates a session with no hooks and nothing inside it. It must be finished even if this
 * fails. */
STW_MUST_USE stw_status *stw_monitored_session_allocate(stw_engine *engine,
                                                        const stw_monitored_options *options,
                                                        stw_session **out);

STW_SHARED stw_context *stw_monitored_session_context(stw_session *session);

/* Creates a ready raw session, at the start and for each recovery. It replaces the call to the
 * session manager, but may use `manager`. */
typedef stw_status *stw_attempt_fn(void *user, const stw_session_manager *manager,
                                   stw_session **out);
STW_SHARED void stw_monitored_session_delegate(stw_session *session, stw_attempt_fn *attempt,
                                               void *user);

/* Locks the manager's directory as its one chief, until the close. */
STW_MUST_USE stw_status *stw_monitored_session_claim(stw_session *session);

/* Takes the `outcome` of setting `*session` up, and starts the session. After a failure it frees
 * the session, and sets `*session` to NULL. */
STW_SHARED STW_MUST_USE stw_status *stw_monitored_session_start(stw_session **session,
                                                                stw_status *outcome);

#endif
