/* A raw session over a real one, which counts the runs that reach it and can fail them. */
#ifndef STW_TEST_SPY_SESSION_H
#define STW_TEST_SPY_SESSION_H

#include <steward/session.h>

typedef struct session_spy {
    stw_code code; /* of the runs that come after the first `good_runs`; STW_OK for none */
    int good_runs;

    _Atomic int runs;
    _Atomic int closes;
    stw_run_options options; /* of the latest run that had any */
    stw_session *real;
} session_spy;

/* Takes `real`, and borrows `spy` for the life of the result, which the caller owns. */
stw_session *spy_on(stw_session *real, session_spy *spy);

#endif
