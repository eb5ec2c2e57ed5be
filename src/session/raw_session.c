/* The innermost session: an engine's own, behind the interface that the wrappers share. */
#include "base/options.h"
#include "session/engine.h"
#include "session/session.h"

typedef struct {
    stw_session base;
    stw_raw_session_vtable vtable;
    const stw_raw_session_vtable *kind; /* the implementer's own table, as an identity */
    void *self;
} raw_session;

static stw_status *run_raw(stw_session *session, stw_run *run) {
    raw_session *raw = (raw_session *)session;
    session->runs++;
    stw_status *status = raw->vtable.run(raw->self, &run->call);
    if (status) stw_call_drop_results(&run->call);
    return status;
}

static stw_status *read_global_step(stw_session *session, int64_t *out_step) {
    if (session->engine->counts_steps) {
        *out_step = session->engine->counted_steps;
        return NULL;
    }
    const char *name = stw_engine_step_variable(session->engine);
    if (!name) return NULL;
    stw_tensor *step;
    STW_TRY(stw_session_fetch(session, name, &step));
    stw_status *status = stw_step_of(step, out_step);
    stw_tensor_destroy(step);
    return status;
}

/* A runtime that is unreachable counts as closed. */
static stw_status *close_raw(stw_session *session, stw_status *outcome) {
    raw_session *raw = (raw_session *)session;
    if (!session->can_cancel) return outcome;
    return stw_status_first(outcome,
                            stw_status_ignore(raw->vtable.close(raw->self), STW_RECOVERABLE_CODES));
}

static void cancel_raw(stw_session *session) {
    stw_status_warn(close_raw(session, NULL));
}

static void destroy_raw(stw_session *session) {
    raw_session *raw = (raw_session *)session;
    raw->vtable.destroy(raw->self);
}

stw_status *stw_raw_session_create(stw_engine *engine, const char *target,
                                   const stw_raw_session_vtable *vtable, void *self,
                                   stw_session **out) {
    static const stw_session_vtable methods = {
        .run = run_raw,
        .global_step = read_global_step,
        .cancel = cancel_raw,
        .close = close_raw,
        .destroy = destroy_raw,
    };
    *out = NULL;
    stw_raw_session_vtable whole = {0};
    stw_status *status = STW_READ_OPTIONS(&whole, vtable);
    if (!status) status = stw_session_allocate(&methods, sizeof(raw_session), engine, target, out);
    if (status) {
        vtable->destroy(self);
        return status;
    }
    raw_session *raw = (raw_session *)*out;
    raw->base.is_raw = true;
    raw->base.can_cancel = whole.close != NULL;
    raw->vtable = whole;
    raw->kind = vtable;
    raw->self = self;
    return NULL;
}

void *stw_raw_session_self(stw_session *session, const stw_raw_session_vtable *vtable) {
    const raw_session *raw = (const raw_session *)session;
    return session->is_raw && raw->kind == vtable ? raw->self : NULL;
}
