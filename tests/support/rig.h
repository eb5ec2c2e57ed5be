/* One monitored session with its engine and hooks, all freed when the test ends. List such a test
 * with RIG_CASE. Every call asserts that it worked, unless it returns a status. */
#ifndef STW_TEST_RIG_H
#define STW_TEST_RIG_H

#include <steward/steward.h>

#include "support/spy_session.h"
#include "support/test.h"

#define RIG_CASE(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

enum { RIG_ROOM = 16 };

typedef struct test_rig {
    stw_engine *engine; /* the test sets it, and the rig takes it */
    stw_session *session;
    stw_run *run; /* for the test to use */

    /* Each starts with its defaults, and the options point at the other three. */
    stw_monitored_options options;
    stw_training_options training;
    stw_session_manager manager;
    stw_scaffold scaffold;
    stw_safety safety;
} test_rig;

extern test_rig rig;

/* Room for a constructor to put one more hook: assert_ok(stw_nan_hook("loss", true, rig_hook())) */
stw_hook **rig_hook(void);

/* Adds a checkpoint hook for the directory "run", and has sessions restore from there. */
void rig_save_every(int64_t steps);

/* Puts a spy on each raw session of rig_open(), after running its op "init". */
const session_spy *rig_spy(void);

/* These make `rig.session`, with the hooks so far: a monitored session, or a training session. */
stw_status *rig_try_open(void);
void rig_open(void);
void rig_open_training(void);

/* Finishes `rig.session`. The hooks stay for the next. */
stw_status *rig_finish(stw_status *outcome);

/* Fetches a number through `rig.session`, with `x` fed to the tensor "x" if it is given. */
double rig_fetch(const char *name);
double rig_fetch_with(const char *name, float x);

/* Executes `op` through `session`, with `x` fed to the tensor "x". */
stw_status *rig_run_with(stw_session *session, const char *op, float x);

/* Takes steps through `rig.session` until it should stop, or one fails. */
stw_status *rig_train(stw_step_fn *fn, void *user);

/* Fetches "inc" so many times, and returns the results as "1 2 3". */
const char *rig_inc(int times);

int64_t rig_step(void);

/* A float32 scalar that lasts until the test ends. */
const stw_tensor *rig_scalar(float value);

/* The steps of the checkpoints in "run", as "0 2 4". */
const char *rig_saved_steps(void);

/* ---- A record of what happened, in order ---- */

void note(const char *entry);

/* The entries since the last call, with spaces between them. */
const char *take_notes(void);

/* ---- A hook that counts its calls, and does as it is told ---- */

typedef enum probe_point {
    AT_BEGIN,
    AT_CREATE,
    AT_BEFORE_RUN,
    AT_AFTER_RUN,
    AT_AFTER_STEP,
    AT_REST,
    AT_END,
    AT_CLOSE,
    PROBE_POINTS
} probe_point;

typedef struct probe {
    const char *name; /* with one, it notes each call, as in "a.begin" */
    int calls[PROBE_POINTS];
    stw_status *(*on[PROBE_POINTS])(stw_context *context);
    struct probe_fault {
        probe_point point;
        int first_call, last_call; /* counted from 1 */
        stw_code code;             /* the message is "injected" */
    } fault;

    /* What it asks of each run. */
    const char *fetches[2];
    const char *target;
    const char *feed;
    float feed_value;
    const stw_run_options *options;

    /* What it saw after the latest: the results as "five=5 ten=10", and the options. */
    const char *results;
    stw_run_options seen_options;
} probe;

/* Adds a copy of `settings` to the hooks, and lends it until the test ends. */
probe *rig_probe(probe settings);

/* Adds a probe that only has a fault. */
probe *rig_failing(probe_point point, int first_call, int last_call, stw_code code);

/* For a probe's `on`. */
stw_status *probe_request_stop(stw_context *context);

int rig_set_up(void **state);
int rig_tear_down(void **state);

#endif
