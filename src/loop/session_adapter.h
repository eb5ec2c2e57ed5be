/* Presents a loop to hooks, and to `on_rollback`, as the session that they expect. The session's
 * variables are the tracked buffers, and each step is one run. A loop with neither hooks nor
 * `on_rollback` has no adapter: the calls accept NULL for it, and do nothing. */
#ifndef STW_LOOP_SESSION_ADAPTER_H
#define STW_LOOP_SESSION_ADAPTER_H

#include <steward/hook.h>

#include "lifecycle/lifecycle.h"
#include "state/buffers.h"

typedef struct stw_adapter stw_adapter;

/* The parts of the loop that the adapter borrows until its finish. */
typedef struct stw_adapted {
    stw_lifecycle *life;
    stw_state *state;
    stw_buffers *buffers;
    stw_claims *claims;
    /* Gets each reported value before the hooks do. */
    stw_status *(*on_value)(void *user, const char *name, double value, int64_t step);
    void *user;
} stw_adapted;

/* Finish `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_adapter_create(stw_adapted loop, stw_hook *const *hooks, size_t count,
                                            stw_adapter **out);

/* Calls the hooks' `begin`. Call it before the first restore. */
STW_MUST_USE stw_status *stw_adapter_begin(stw_adapter *self);

/* A session lasts from one restore to the next. If a checkpoint was restored, `from` is its
 * directory and `ending` its ending. */
STW_MUST_USE stw_status *stw_adapter_open(stw_adapter *self, const stw_run_directory *from,
                                          stw_ending ending);
STW_MUST_USE stw_status *stw_adapter_close(stw_adapter *self);

/* Updates the loop's step, in case a callback has restored another checkpoint by hand. */
void stw_adapter_follow_restore(stw_adapter *self);

/* These lend from the open session. */
stw_session *stw_adapter_session(const stw_adapter *self);
const _Atomic int64_t *stw_adapter_heartbeats(const stw_adapter *self);

/* Called in turn: before the program's work, after it, and once the step is counted. */
STW_MUST_USE stw_status *stw_adapter_before_step(stw_adapter *self);
STW_MUST_USE stw_status *stw_adapter_run_requests(stw_adapter *self);
STW_MUST_USE stw_status *stw_adapter_after_step(stw_adapter *self);

/* Passes a value to the loop and the hooks. `self` must not be NULL. */
STW_MUST_USE stw_status *stw_adapter_report(stw_adapter *self, const char *name, double value,
                                            int64_t step);

STW_MUST_USE stw_status *stw_adapter_at_rest(stw_adapter *self);

/* Sets `stop` if a hook's thread asks for that, and returns that thread's error. */
STW_MUST_USE stw_status *stw_adapter_check_stop(stw_adapter *self, bool *stop);

bool stw_adapter_has_hooks(const stw_adapter *self);
bool stw_adapter_checks_loss(const stw_adapter *self);

/* Frees the adapter. Takes the loop's `status`, and returns it or a hook's error. After a clean end
 * it calls the hooks' `end`. */
STW_MUST_USE stw_status *stw_adapter_finish(stw_adapter *self, stw_status *status);

#endif
