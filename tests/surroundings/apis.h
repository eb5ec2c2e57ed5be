/* One small run in the directory "run", through the loop, a training session or a supervisor. */
#ifndef STW_TEST_APIS_H
#define STW_TEST_APIS_H

#include <stdio.h>

#include "support/toy_engine.h"
#include "train/supervised.h"

typedef enum api_kind { BY_LOOP, BY_SESSION, BY_SUPERVISOR, API_COUNT } api_kind;

/* It saves before its first step and after its last, and training waits for both. */
typedef struct small_run {
    api_kind api;
    int64_t last_step;
    void (*in_step)(int64_t step);
    const stw_safety *safety;
} small_run;

static inline stw_status *run_loop(const small_run *run) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = run->last_step;
    options.save_secs = 1e9;
    options.snapshot_limit = 0;
    options.safety = run->safety;
    double weight = 0;
    stw_loop *loop = stw_loop_create(&options);
    stw_loop_track(loop, "w", STW_FLOAT64, &weight, 0, NULL);
    for (int64_t step; stw_loop_next(loop, &step);) run->in_step(step);
    return stw_loop_finish(loop);
}

static inline stw_status *take_step(void *run, stw_session *session, int64_t step) {
    ((const small_run *)run)->in_step(step);
    return stw_session_run_op(session, "train");
}

static inline stw_status *take_steps(small_run run, stw_session *session) {
    while (!stw_session_should_stop(session) && step_of(session) < run.last_step)
        STW_TRY(stw_session_step(session, take_step, &run));
    return NULL;
}

static inline stw_status *run_session(const small_run *run) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = "run";
    options.save_secs = 1e9;
    options.safety = run->safety;
    stw_engine *engine = toy_engine();
    stw_session *session;
    stw_status *status = stw_training_session_create(engine, &options, &session);
    if (!status) status = stw_session_finish(session, take_steps(*run, session));
    stw_engine_destroy(engine);
    return status;
}

static inline stw_status *run_supervisor(const small_run *run) {
    supervised self;
    set_up(&self, toy_engine());
    self.options.save_secs = 1e9;
    self.options.summary_secs = 0;
    self.options.safety = run->safety;
    stw_session *session = prepare(&self);
    assert_eventually(*saved_steps()); /* its first save is on a thread */
    stw_status *status = stw_supervisor_stop(self.supervisor, take_steps(*run, session));
    tear_down(&self);
    return status;
}

static inline stw_status *train(small_run run) {
    if (run.api == BY_LOOP) return run_loop(&run);
    return run.api == BY_SESSION ? run_session(&run) : run_supervisor(&run);
}

/* Gives the step of the newest checkpoint, and clears the way for a new run. */
static inline int64_t put_run_aside(void) {
    static int count;
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    int64_t step = stw_checkpoint_list_latest(list)->step;
    stw_checkpoint_list_destroy(list);
    assert_int_equal(rename("run", text("run-%d", count++)), 0);
    return step;
}

#endif
