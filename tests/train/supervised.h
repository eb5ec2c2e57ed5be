/* A supervisor with all that it is made from, for tests on any engine. Each call asserts that it
 * worked. */
#ifndef STW_TEST_SUPERVISED_H
#define STW_TEST_SUPERVISED_H

#include <steward/steward.h>

#include "support/test.h"

typedef struct supervised {
    stw_engine *engine;
    stw_supervisor_options options; /* a chief in "run"; it points to the next four */
    stw_session_manager manager;
    stw_scaffold scaffold;
    stw_session_config config;
    stw_safety safety;

    stw_supervisor *supervisor;
    stw_coordinator *coordinator;
    stw_session *session;
} supervised;

/* Takes the engine. Change the options next, and then create or prepare. */
static inline void set_up(supervised *self, stw_engine *engine) {
    *self = (supervised){engine,
                         STW_SUPERVISOR_OPTIONS_INIT,
                         STW_SESSION_MANAGER_INIT,
                         STW_SCAFFOLD_INIT,
                         STW_SESSION_CONFIG_INIT,
                         .safety = STW_SAFETY_INIT};
    self->options.logdir = "run";
    self->options.stop_grace_secs = 30;
    self->options.manager = &self->manager;
    self->options.safety = &self->safety;
    self->manager.scaffold = &self->scaffold;
    self->manager.config = &self->config;
}

/* Lends the supervisor, which the first call creates. */
static inline stw_supervisor *supervisor_of(supervised *self) {
    if (!self->supervisor)
        assert_ok(stw_supervisor_create(self->engine, &self->options, &self->supervisor));
    self->coordinator = stw_supervisor_coordinator(self->supervisor);
    return self->supervisor;
}

/* Lends a new session, and then frees the one before. */
static inline stw_session *prepare(supervised *self) {
    stw_session *previous = self->session;
    assert_ok(stw_supervisor_prepare(supervisor_of(self), &self->session));
    assert_ok(stw_session_finish(previous, NULL));
    return self->session;
}

static inline stw_status *stop(supervised *self) {
    return stw_supervisor_stop(self->supervisor, NULL);
}

/* Stops the supervisor if it is running, and frees everything. */
static inline void tear_down(supervised *self) {
    stw_supervisor_destroy(self->supervisor);
    assert_ok(stw_session_finish(self->session, NULL));
    stw_engine_destroy(self->engine);
}

static inline void run_times(stw_session *session, const char *op, int times) {
    for (int i = 0; i < times; i++) assert_ok(stw_session_run_op(session, op));
}

static inline int64_t step_of(stw_session *session) {
    int64_t step;
    assert_ok(stw_session_global_step(session, &step));
    return step;
}

/* The steps of the checkpoints in "run" as "0, 5", oldest first, until the test ends. */
static inline const char *saved_steps(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const char *steps = "";
    const stw_checkpoint_info *info;
    for (size_t i = 0; (info = stw_checkpoint_list_at(list, i)); i++)
        if (info->listed) steps = text("%d%s%s", (int)info->step, *steps ? ", " : "", steps);
    stw_checkpoint_list_destroy(list);
    return steps;
}

static inline double saved_number(const char *prefix, const char *key) {
    stw_bundle *bundle;
    stw_tensor *tensor;
    assert_ok(stw_bundle_open(prefix, &bundle));
    assert_ok(stw_bundle_read(bundle, key, &tensor));
    double number = stw_tensor_number(tensor, 0);
    stw_tensor_destroy(tensor);
    stw_bundle_close(bundle);
    return number;
}

#endif
