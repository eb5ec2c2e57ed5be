/* The basic train loop: steps under a supervisor, and starts a new session after an abort or a
 * rollback. */
#include "lifecycle/preemption.h"
#include "lifecycle/retry.h"
#include "session/engine.h"
#include "supervisor/supervisor.h"

typedef struct {
    stw_supervisor *supervisor;
    stw_step_fn *fn;
    void *user;
    stw_retry retry;
    int64_t step; /* before the latest step */
} train_loop;

static stw_status *step_once(void *user, stw_session *session, int64_t step) {
    train_loop *self = user;
    self->step = step;
    STW_TRY(self->fn(self->user, session, step));
    stw_retry_progress(&self->retry, step);
    return NULL;
}

static stw_status *train(void *user, stw_session *session) {
    train_loop *self = user;
    int64_t step = -1;
    if (self->retry.is_rolling_back) STW_TRY(stw_session_global_step(session, &step));
    STW_TRY(stw_retry_resumed(&self->retry, stw_session_raw(session), step));
    while (!stw_supervisor_should_stop(self->supervisor))
        STW_TRY(stw_session_step(session, step_once, self));
    return NULL;
}

static stw_status *train_until_done(train_loop *self) {
    stw_engine *engine = self->supervisor->engine;
    for (;;) {
        engine->resume_before_step = stw_retry_before_step(&self->retry);
        stw_status *status = stw_supervisor_manage(self->supervisor, train, self);
        engine->resume_before_step = 0;
        if (!status) return NULL;
        STW_TRY(stw_retry_allow(&self->retry, status, self->step));
        STW_TRY(stw_retry_pause(&self->retry));
    }
}

stw_status *stw_basic_train_loop(stw_supervisor *supervisor, stw_step_fn *fn, void *user) {
    const stw_safety *safety = &supervisor->safety;
    train_loop self = {supervisor, fn, user, stw_retry_start(safety, STW_CODE_BIT(STW_ABORTED)),
                       -1};
    stw_preemption_enter(safety->handle_signals); /* for the pauses between sessions too */
    return stw_preemption_leave(safety->handle_signals, train_until_done(&self));
}
