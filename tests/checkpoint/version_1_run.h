/* Resumes the toy run that the tests of format version 1 lay out, which is at step 30. */
#ifndef STW_TEST_VERSION_1_RUN_H
#define STW_TEST_VERSION_1_RUN_H

#include <steward/training_session.h>

#include "support/test.h"
#include "support/toy_engine.h"

static inline stw_status *train_one_more_step(const char *logdir) {
    uint32_t position = 0;
    stw_engine *engine = toy_engine();
    assert_ok(stw_engine_track(engine, "position", &position, sizeof position, false));
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = logdir;
    options.keep = 2;
    stw_session *session;
    stw_status *status = stw_training_session_create(engine, &options, &session);
    stw_engine_destroy(engine);
    if (status) return status;
    assert_int_equal(position, 7);
    assert_ok(stw_session_run_op(session, "train"));
    assert_true(toy_fetch(session, "w") == toy_weight(31));
    return stw_session_finish(session, NULL);
}

#endif
