/* The wrappers that session/session.h stacks. Each call puts one around `*session`, which the
 * caller still owns whether it fails or not. */
#ifndef STW_SESSION_WRAPPERS_H
#define STW_SESSION_WRAPPERS_H

#include <steward/coordinator.h>
#include <steward/hook.h>
#include <steward/safety.h>

#include "session/session.h"

/* Refuses new steps after a preemption, and cancels a step that hangs. */
typedef struct stw_guard_options {
    stw_safety safety;
    double grace_secs;            /* for a step to end after a preemption */
    const _Atomic int64_t *step;  /* for messages; borrowed until the close */
    stw_coordinator *coordinator; /* is asked to stop before a step is cancelled */
    bool stops_when_idle;         /* and at a preemption too, once no step is in flight */
} stw_guard_options;

STW_MUST_USE stw_status *stw_guarded_session_wrap(stw_session **session,
                                                  const stw_guard_options *options);

/* Calls the hooks of `context`, which is borrowed until the close, and reads the step into it. */
STW_MUST_USE stw_status *stw_hooked_session_wrap(stw_session **session, stw_context *context);

/* The two halves of a hooked run, for a step whose work is done by the program in between. */
STW_MUST_USE stw_status *stw_hooked_session_before(stw_session *hooked, stw_run *run);
STW_MUST_USE stw_status *stw_hooked_session_after(stw_session *hooked);

/* Stops with the coordinator, and stops and joins its threads at the close. Threads that start from
 * now on keep the raw session alive. */
STW_MUST_USE stw_status *stw_coordinated_session_wrap(stw_session **session,
                                                      stw_coordinator *coordinator,
                                                      double grace_secs);

/* Has sessions made by `create`, the first at once, and replaces one that fails with one of
 * `codes`. */
typedef stw_status *stw_session_factory(void *user, stw_session **out);

STW_MUST_USE stw_status *stw_recoverable_session_create(stw_session_factory *create, void *user,
                                                        const stw_safety *safety, uint32_t codes,
                                                        stw_session **out);

#endif
