/* Shows a loop to hooks, and to `on_rollback`, as the session that they expect. Its variables are
 * the tracked buffers, and each step is one run of it. A loop that has neither has no adapter:
 * every call takes NULL for one, and does nothing. */
#ifndef STW_LOOP_SESSION_ADAPTER_H
#define STW_LOOP_SESSION_ADAPTER_H

#include <steward/hook.h>

#include "lifecycle/lifecycle.h"
#include "state/buffers.h"

typedef struct stw_adapter stw_adapter;

/* All of it is borrowed until the finish. */
typedef struct stw_adapted {
    stw_lifecycle *life;
    stw_state *state;
    stw_buffers *buffers;
    stw_claims *claims;
    /* Hears of each reported value before the hooks do. */
    stw_status *(*on_value)(void *user, const char *name, double value, int64_t step);
    void *user;
} stw_adapted;

/* Finish `out` whether this fails or not. */
STW_MUST_USE stw_status *stw_adapter_create(stw_adapted loop, stw_hook *const *hooks, size_t count,
                                            stw_adapter **out);

/* Before the first restore. */
STW_MUST_USE stw_status *stw_adapter_begin(stw_adapter *self);

/* A session lasts from one restore to the next. `ending` is that of the checkpoint, if there was
 * one, and `from` its directory. */
STW_MUST_USE stw_status *stw_adapter_open(stw_adapter *self, const stw_run_directory *from,
                                          stw_ending ending);
STW_MUST_USE stw_status *stw_adapter_close(stw_adapter *self);

/* Takes the step from a checkpoint that a callback may have restored by hand. */
void stw_adapter_follow_restore(stw_adapter *self);

/* These lend from the open session. */
stw_session *stw_adapter_session(const stw_adapter *self);
const _Atomic int64_t *stw_adapter_heartbeats(const stw_adapter *self);

/* Around the program's work, and after it once the step is counted. */
STW_MUST_USE stw_status *stw_adapter_before_step(stw_adapter *self);
STW_MUST_USE stw_status *stw_adapter_run_requests(stw_adapter *self);
STW_MUST_USE stw_status *stw_adapter_after_step(stw_adapter *self);

/* Needs an adapter. */
STW_MUST_USE stw_status *stw_adapter_report(stw_adapter *self, const char *name, double value,
                                            int64_t step);

STW_MUST_USE stw_status *stw_adapter_rest(stw_adapter *self);

/* Sets `stop` if a hook's thread asks for that, and returns that thread's error. */
STW_MUST_USE stw_status *stw_adapter_check_stop(stw_adapter *self, bool *stop);

bool stw_adapter_has_hooks(const stw_adapter *self);
bool stw_adapter_checks_loss(const stw_adapter *self);

/* Takes the adapter, and returns the loop's `status` or a hook's. A clean end calls their `end`. */
STW_MUST_USE stw_status *stw_adapter_finish(stw_adapter *self, stw_status *status);

#endif
