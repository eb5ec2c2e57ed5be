#include "support/spy_session.h"

#include <steward/sys/engine.h>

#include "session/session.h"
#include "support/test.h"

static stw_status *run(void *self, stw_call *call) {
    session_spy *spy = self;
    if (++spy->runs > spy->good_runs && spy->code) return stw_status_create(spy->code, "injected");
    if (call->options) spy->options = *call->options;
    stw_run forwarded = {.call = *call};
    stw_status *status = stw_session_execute(spy->real, &forwarded);
    *call = forwarded.call;
    return status;
}

static stw_status *close_spy(void *self) {
    session_spy *spy = self;
    spy->closes++;
    stw_session_cancel(spy->real);
    return NULL;
}

static void destroy(void *self) {
    stw_status_warn(stw_session_finish(((session_spy *)self)->real, NULL));
}

stw_session *spy_on(stw_session *real, session_spy *spy) {
    static const stw_raw_session_vtable vtable = {sizeof vtable, destroy, run, close_spy};
    spy->real = real;
    stw_session *session;
    assert_ok(stw_raw_session_create(stw_session_engine(real), stw_session_target(real), &vtable,
                                     spy, &session));
    return session;
}
