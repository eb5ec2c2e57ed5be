#include "session/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/check_mode.h"
#include "base/options.h"
#include "session/engine.h"

/* Moves `session` inwards to the first that has `method`, or to NULL. */
#define SEEK(session, method)                                                                      \
    while ((session) && !(session)->vtable->method) (session) = (session)->inner

static stw_status *closed_error(void) {
    return stw_status_format(STW_FAILED_PRECONDITION, "Session is already closed");
}

/* ---- Life ---- */

STW_DEFINE_INIT(stw_session_config, STW_SESSION_CONFIG_INIT)

stw_status *stw_session_create(stw_engine *engine, const stw_session_config *config,
                               stw_session **out) {
    *out = NULL;
    stw_session_config whole = STW_SESSION_CONFIG_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, config));
    if (whole.target && strstr(whole.target, "://"))
        STW_TRY(stw_check_mode_refuse("use the server", whole.target));
    return engine->vtable.create_session(engine->self, engine, &whole, out);
}

stw_status *stw_session_allocate(const stw_session_vtable *vtable, size_t size, stw_engine *engine,
                                 const char *target, stw_session **out) {
    *out = NULL;
    stw_session *session = calloc(1, size);
    stw_status *status =
        session ? stw_copy_text(target ? target : "", &session->target) : stw_out_of_memory();
    if (status) {
        free(session);
        return status;
    }
    session->vtable = vtable;
    session->engine = stw_engine_retain(engine);
    session->references = 1;
    *out = session;
    return NULL;
}

stw_status *stw_session_wrap(stw_session **session, const stw_session_vtable *vtable, size_t size) {
    stw_session *wrapper;
    STW_TRY(stw_session_allocate(vtable, size, (*session)->engine, (*session)->target, &wrapper));
    wrapper->inner = *session;
    *session = wrapper;
    return NULL;
}

stw_session *stw_session_retain(stw_session *session) {
    session->references++;
    return session;
}

void stw_session_release(stw_session *session) {
    while (session && --session->references == 0) {
        if (session->vtable->destroy) session->vtable->destroy(session);
        stw_session *inner = session->inner;
        stw_engine_destroy(session->engine);
        free(session->target);
        free(session);
        session = inner;
    }
}

stw_status *stw_session_close_with(stw_session *session, stw_status *outcome) {
    if (session && !session->closed && session->vtable->before_close)
        outcome = session->vtable->before_close(session, outcome);
    for (; session && !atomic_exchange(&session->closed, true); session = session->inner)
        if (session->vtable->close) return session->vtable->close(session, outcome);
    return outcome;
}

stw_status *stw_session_close(stw_session *session) {
    if (session->closed && session->refuses_second_close) return closed_error();
    return stw_session_close_with(session, NULL);
}

stw_status *stw_session_finish(stw_session *session, stw_status *outcome) {
    outcome = stw_session_close_with(session, outcome);
    stw_session_release(session);
    return outcome;
}

void stw_session_cancel(stw_session *session) {
    SEEK(session, cancel);
    if (session) session->vtable->cancel(session);
}

/* ---- Running ---- */

stw_status *stw_session_execute(stw_session *session, stw_run *run) {
    SEEK(session, run);
    return session ? session->vtable->run(session, run) : closed_error();
}

stw_status *stw_session_run(stw_session *session, stw_run *run) {
    STW_TRY(stw_run_prepare(run, session->engine));
    /* A closed raw session is still called, since its threads must see a cancellation. */
    if (session->closed && !session->is_raw) return closed_error();
    return stw_session_execute(session, run);
}

stw_status *stw_session_run_op(stw_session *session, const char *name) {
    stw_run *run = stw_run_create();
    stw_run_target(run, name);
    stw_status *status = stw_session_run(session, run);
    stw_run_destroy(run);
    return status;
}

stw_status *stw_session_fetch(stw_session *session, const char *name, stw_tensor **out) {
    *out = NULL;
    stw_run *run = stw_run_create();
    stw_run_fetch(run, name);
    stw_status *status = stw_session_run(session, run);
    if (!status) {
        *out = run->call.bindings[0].output;
        run->call.bindings[0].output = NULL;
    }
    stw_run_destroy(run);
    return status;
}

stw_status *stw_session_begin_step(stw_session *session) {
    SEEK(session, begin_step);
    return session ? session->vtable->begin_step(session) : NULL;
}

stw_status *stw_session_end_step(stw_session *session, stw_status *outcome, bool *again) {
    SEEK(session, end_step);
    return session ? session->vtable->end_step(session, outcome, again) : outcome;
}

stw_status *stw_session_step(stw_session *session, stw_step_fn *fn, void *user) {
    if (session->closed) return closed_error();
    stw_status *status = NULL;
    for (bool again = true; again;) {
        again = false;
        int64_t step = -1;
        status = stw_session_begin_step(session);
        if (!status) status = stw_session_global_step(session, &step);
        if (!status) status = fn(user, session, step);
        status = stw_session_end_step(session, status, &again);
    }
    return status;
}

stw_status *stw_session_report(stw_session *session, const char *name, double value) {
    if (session->closed) return closed_error();
    SEEK(session, report);
    if (session) return session->vtable->report(session, name, value);
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "only a monitored session has hooks to report a value to");
}

void stw_session_heartbeat(stw_session *session) {
    stw_session *raw = stw_session_raw(session);
    if (raw) raw->heartbeats++;
}

/* ---- Queries ---- */

stw_status *stw_session_check_stop(stw_session *session, bool *out_stop) {
    *out_stop = true;
    for (; session && !session->closed; session = session->inner) {
        if (session->vtable->check_stop) return session->vtable->check_stop(session, out_stop);
        *out_stop = !session->is_raw;
    }
    return NULL;
}

bool stw_session_should_stop(stw_session *session) {
    bool stop;
    stw_status *status = stw_session_check_stop(session, &stop);
    stop |= status != NULL;
    stw_status_free(status);
    return stop;
}

stw_status *stw_step_of(const stw_tensor *tensor, int64_t *out_step) {
    if (!tensor || stw_tensor_count(tensor) != 1)
        return stw_status_format(STW_INVALID_ARGUMENT, "the global step must be one integer");
    *out_step = stw_tensor_dtype(tensor) == STW_INT64 ? *(const int64_t *)stw_tensor_data(tensor)
                                                      : (int64_t)stw_tensor_number(tensor, 0);
    return NULL;
}

stw_status *stw_session_global_step(stw_session *session, int64_t *out_step) {
    *out_step = -1;
    SEEK(session, global_step);
    return session ? session->vtable->global_step(session, out_step) : closed_error();
}

stw_session *stw_session_raw(stw_session *session) {
    while (session && !session->is_raw) session = session->inner;
    return session;
}

const stw_ending *stw_session_restored_ending(stw_session *session,
                                              const struct stw_run_directory *directory) {
    const stw_session *raw = stw_session_raw(session);
    return raw->restored_from == directory ? &raw->restored_ending : NULL;
}

stw_engine *stw_session_engine(const stw_session *session) {
    return session->engine;
}

const char *stw_session_target(const stw_session *session) {
    return session->target;
}
