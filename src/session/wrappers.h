/* The wrappers that session/session.h stacks. Each call puts one around `*session`, which the
 * caller still owns whether it fails or not. */
#ifndef STW_SESSION_WRAPPERS_H
#define STW_SESSION_WRAPPERS_H

#include <steward/coordinator.h>
#include <steward/hook.h>
#include <steward/safety.h>

#include "session/session.h"

/* Calls the hooks of `context`, and tells its lifecycle of each step. Borrows `context` until the
 * close. The watchdog asks `context->coordinator` to stop before it cancels a step. */
STW_MUST_USE stw_status *stw_hooked_session_wrap(stw_session **session, stw_context *context);

/* Stops with the coordinator, and stops and joins its threads at the close. Threads that start from
 * now on keep the raw session alive. */
STW_MUST_USE stw_status *stw_coordinated_session_wrap(stw_session **session,
                                                      stw_coordinator *coordinator,
                                                      double grace_secs);

/* A recoverable session calls `create` at once, and again to replace a session that fails with one
 * of `codes`. */
typedef stw_status *stw_session_factory(void *user, stw_session **out);

STW_MUST_USE stw_status *stw_recoverable_session_create(stw_session_factory *create, void *user,
                                                        const stw_safety *safety, uint32_t codes,
                                                        stw_session **out);

#endif
