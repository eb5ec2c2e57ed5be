/* The session wrapper that replaces its inner session after a recoverable error or a rollback. */
#include <pthread.h>

#include "lifecycle/preemption.h"
#include "lifecycle/retry.h"
#include "session/engine.h"
#include "session/wrappers.h"

typedef struct {
    stw_session base; /* its inner session is NULL during a recovery, and after one that failed */
    stw_session_factory *create;
    void *user;
    stw_session *created; /* by the latest call of `create` */
    stw_retry retry;
    stw_status *failure; /* of the recovery that failed */

    int depth;           /* of nested steps; only the outermost recovers */
    int64_t step_before; /* the global step as the current step began */
    bool was_rewound;    /* and the caller has not been told yet */

    pthread_mutex_t mutex; /* keeps a cancel off a session that is being replaced */
} recoverable_session;

static int64_t step_of(stw_session *session) {
    int64_t step;
    stw_status_free(stw_session_global_step(session, &step));
    return step;
}

/* Takes `next`, and closes the session that it replaces. */
static stw_status *replace_inner(recoverable_session *self, stw_session *next) {
    pthread_mutex_lock(&self->mutex);
    stw_session *previous = self->base.inner;
    self->base.inner = next;
    if (self->retry.is_cancelled) stw_session_cancel(next);
    pthread_mutex_unlock(&self->mutex);
    return stw_session_finish(previous, NULL);
}

static stw_status *create_session(void *user) {
    recoverable_session *self = user;
    return self->create(self->user, &self->created);
}

static int64_t restore_before_step(const recoverable_session *self) {
    const stw_engine *engine = self->base.engine;
    bool has_target = self->retry.is_rolling_back && engine->rollback.reach > 0;
    return has_target ? engine->rollback.target + 1 : stw_retry_before_step(&self->retry);
}

static stw_status *start_over(recoverable_session *self) {
    STW_TRY(replace_inner(self, NULL));
    STW_TRY(stw_retry_pause(&self->retry));
    self->base.engine->resume_before_step = restore_before_step(self);
    stw_status *status = stw_retry_restore(&self->retry, create_session, self);
    self->base.engine->resume_before_step = 0;
    if (status) return status;
    stw_session *next = self->created;
    status = stw_retry_resumed(&self->retry, stw_session_raw(next), step_of(next));
    if (status) return stw_session_finish(next, status);
    self->was_rewound |= step_of(next) < self->step_before;
    return replace_inner(self, next);
}

/* Takes `failure`, and returns NULL if there is a new session to go on with. */
static stw_status *recover(recoverable_session *self, stw_status *failure) {
    if (self->failure) return failure;
    STW_TRY(stw_retry_allow(&self->retry, failure, self->step_before));
    self->failure = start_over(self);
    return stw_status_clone(self->failure);
}

/* ---- Steps ---- */

static stw_status *begin_step(stw_session *session) {
    recoverable_session *self = (recoverable_session *)session;
    if (self->depth++ == 0) self->step_before = step_of(session->inner);
    return self->failure ? stw_status_clone(self->failure) : stw_session_begin_step(session->inner);
}

/* Takes the outcome of the outermost step, once the inner session has ended it. */
static stw_status *record_or_recover(recoverable_session *self, stw_status *outcome, bool *again) {
    if (!outcome) {
        /* On a cluster the others move the global step, even while this task is stuck. */
        const int64_t *own_steps = self->base.engine->own_steps;
        stw_retry_progress(&self->retry, own_steps ? *own_steps : step_of(self->base.inner));
        return NULL;
    }
    STW_TRY(recover(self, outcome));
    *again = !stw_session_should_stop(self->base.inner);
    return NULL;
}

static stw_status *end_step(stw_session *session, stw_status *outcome, bool *again) {
    recoverable_session *self = (recoverable_session *)session;
    outcome = stw_session_end_step(session->inner, outcome, again);
    if (!outcome) self->was_rewound = false; /* the step function was given the restored step */
    return --self->depth > 0 ? outcome : record_or_recover(self, outcome, again);
}

static stw_status *run_as_step(recoverable_session *self, stw_run *run, bool *again) {
    if (self->failure) return stw_status_clone(self->failure);
    self->step_before = step_of(self->base.inner);
    stw_status *status = stw_session_execute(self->base.inner, run);
    if (!status) return record_or_recover(self, NULL, again);

    int64_t reached = step_of(self->base.inner);
    STW_TRY(record_or_recover(self, status, again));
    if (reached > self->step_before && step_of(self->base.inner) >= reached) {
        *again = false; /* it was applied and saved before the failure */
        return NULL;
    }
    stw_call_drop_results(&run->call);
    if (*again) return NULL;
    if (stw_is_preempted()) return stw_preempted_status();
    return stw_status_format(STW_OUT_OF_RANGE, "training ended while the session recovered");
}

static stw_status *run_recoverable(stw_session *session, stw_run *run) {
    recoverable_session *self = (recoverable_session *)session;
    if (self->depth > 0) return stw_session_execute(session->inner, run);
    stw_status *status = NULL;
    for (bool again = true; !status && again;) {
        again = false;
        status = run_as_step(self, run, &again);
    }
    run->call.rewound = self->was_rewound;
    self->was_rewound = false;
    return status;
}

/* ---- The rest ---- */

/* An error from which the session cannot recover is kept, for the close to return. */
static stw_status *check_stop(stw_session *session, bool *out_stop) {
    recoverable_session *self = (recoverable_session *)session;
    stw_status *status;
    while ((status = stw_session_check_stop(session->inner, out_stop))) {
        *out_stop = true;
        if (self->depth > 0 || !stw_status_in(status, self->retry.codes)) break;
        self->step_before = step_of(session->inner);
        status = recover(self, status);
        if (status && !self->failure) self->failure = stw_status_clone(status);
        if (status) break;
    }
    stw_status_free(status);
    return NULL;
}

static void cancel(stw_session *session) {
    recoverable_session *self = (recoverable_session *)session;
    pthread_mutex_lock(&self->mutex);
    self->retry.is_cancelled = true;
    stw_session_cancel(session->inner);
    pthread_mutex_unlock(&self->mutex);
}

static stw_status *close_recoverable(stw_session *session, stw_status *outcome) {
    outcome =
        stw_status_first(outcome, stw_status_clone(((recoverable_session *)session)->failure));
    return stw_session_close_with(session->inner, outcome);
}

static void destroy(stw_session *session) {
    stw_status_free(((recoverable_session *)session)->failure);
}

stw_status *stw_recoverable_session_create(stw_session_factory *create, void *user,
                                           const stw_safety *safety, uint32_t codes,
                                           stw_session **out) {
    static const stw_session_vtable vtable = {
        .run = run_recoverable,
        .begin_step = begin_step,
        .end_step = end_step,
        .check_stop = check_stop,
        .cancel = cancel,
        .close = close_recoverable,
        .destroy = destroy,
    };
    recoverable_session first = {.create = create,
                                 .user = user,
                                 .retry = stw_retry_start(safety, codes),
                                 .mutex = PTHREAD_MUTEX_INITIALIZER};
    *out = NULL;
    STW_TRY(stw_retry_restore(&first.retry, create_session, &first));
    stw_session *session = first.created;
    stw_status *status = stw_session_wrap(&session, &vtable, sizeof first);
    if (status) return stw_session_finish(session, status);
    first.base = *session;
    first.retry = stw_retry_start(safety, codes);
    *(recoverable_session *)session = first;
    *out = session;
    return NULL;
}
