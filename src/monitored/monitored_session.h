/* A monitored session in two stages, so that the other front doors can add hooks in between. */
#ifndef STW_MONITORED_MONITORED_SESSION_H
#define STW_MONITORED_MONITORED_SESSION_H

#include <steward/monitored_session.h>

#include "session/context.h"

/* Gives a session with no hooks and nothing inside it. Finish it, whatever happens next. */
STW_MUST_USE stw_status *stw_monitored_session_allocate(stw_engine *engine,
                                                        const stw_monitored_options *options,
                                                        stw_session **out);

STW_SHARED stw_context *stw_monitored_session_context(stw_session *session);

/* Gives a ready raw session for each attempt, in place of the session manager, which it may use. */
typedef stw_status *stw_attempt_fn(void *user, const stw_session_manager *manager,
                                   stw_session **out);
STW_SHARED void stw_monitored_session_delegate(stw_session *session, stw_attempt_fn *attempt,
                                               void *user);

/* Locks the manager's directory as its one chief, until the close. */
STW_MUST_USE stw_status *stw_monitored_session_claim(stw_session *session);

/* Takes `*session` and the `outcome` of setting it up, and leaves it ready or NULL. */
STW_SHARED STW_MUST_USE stw_status *stw_monitored_session_start(stw_session **session,
                                                                stw_status *outcome);

#endif
