/* A launch in the directory "run" that a test takes forward step by step, through any API.
 * It needs the test clock. Its weight is that of toy_weight(), and its options are the defaults. */
#ifndef STW_TEST_LAUNCH_H
#define STW_TEST_LAUNCH_H

#include <math.h>

#include "apis.h"
#include "base/clock.h"
#include "loop/parts.h"
#include "support/test_clock.h"

#define EACH_API(api) for (api_kind api = 0; (api) < API_COUNT; (api)++)

/* Set the first group. What is left at 0 is the default. */
typedef struct launch {
    api_kind api;
    int64_t last_step;
    double step_secs; /* by default 10, so that each step is saved */
    double save_secs; /* for a supervisor, only 1 */
    int keep;
    double keep_every_hours;
    const stw_warm_start *warm_start;
    const stw_safety *safety;          /* for the loop only */
    double (*error_at)(int64_t steps); /* the best metric, or NaN for none; not for a supervisor */
    size_t padding;                    /* more bytes of state, for the loop only */

    int64_t step; /* how many are done */
    bool is_running;
    stw_status *failure;
    stw_loop *loop;
    double weight;
    supervised parts;
} launch;

enum { MOST_PADDING = 1 << 20 };

static inline void start_loop(launch *self) {
    static char padding[MOST_PADDING];
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = self->last_step;
    options.save_secs = self->save_secs;
    options.keep = self->keep;
    options.keep_every_hours = self->keep_every_hours;
    options.warm_start = self->warm_start;
    options.safety = self->safety;
    options.best_metric = self->error_at ? "error" : NULL;
    self->weight = toy_weight(0);
    self->loop = stw_loop_create(&options);
    stw_loop_track(self->loop, "w", STW_FLOAT64, &self->weight, 0, NULL);
    if (self->padding) stw_loop_track_bytes(self->loop, "padding", padding, self->padding);
    self->is_running = stw_loop_next(self->loop, &self->step);
}

static inline stw_status *start_session(launch *self) {
    stw_training_options options = STW_TRAINING_OPTIONS_INIT;
    options.logdir = "run";
    options.last_step = self->last_step;
    options.save_secs = self->save_secs;
    options.keep = self->keep;
    options.keep_every_hours = self->keep_every_hours;
    options.scaffold = &self->parts.scaffold;
    options.best_metric = self->error_at ? "error" : NULL;
    return stw_training_session_create(self->parts.engine, &options, &self->parts.session);
}

static inline stw_status *start_supervisor(launch *self) {
    stw_saver_options saving = STW_SAVER_OPTIONS_INIT;
    saving.keep = self->keep;
    saving.keep_every_hours = self->keep_every_hours;
    supervised *parts = &self->parts;
    assert_ok(stw_engine_add_saver(parts->engine, &saving, &parts->scaffold.saver));
    parts->options.save_secs = self->save_secs;
    parts->options.stop_grace_secs = 120;
    return stw_supervisor_prepare(supervisor_of(parts), &parts->session);
}

/* Waits for a save on another thread, so that the machine's speed changes no result. The first tick
 * may be of a wait that began earlier. */
static inline void wait_for_saves(launch *self) {
    if (self->loop) {
        const stw_checkpointer *saver = &self->loop->checkpointer;
        assert_eventually(!saver->is_in_background || saver->is_written);
        return;
    }
    size_t ticks = test_clock_ticks();
    if (self->api == BY_SUPERVISOR && !self->failure)
        assert_eventually(test_clock_ticks() >= ticks + 2 ||
                          stw_coordinator_should_stop(self->parts.coordinator));
    stw_session *session = self->parts.session;
    self->is_running =
        !self->failure && !stw_session_should_stop(session) && self->step < self->last_step;
}

/* An error waits for finish(). */
static inline void start(launch *self) {
    if (self->step_secs == 0) self->step_secs = 10;
    if (self->save_secs == 0) self->save_secs = STW_DEFAULT;
    if (self->keep == 0) self->keep = 5;
    if (self->api == BY_LOOP) {
        start_loop(self);
    } else {
        set_up(&self->parts, toy_engine());
        self->parts.scaffold.warm_start = self->warm_start;
        self->failure = self->api == BY_SESSION ? start_session(self) : start_supervisor(self);
        if (!self->failure) self->step = step_of(self->parts.session);
    }
    wait_for_saves(self);
}

static inline double error_of(const launch *self) {
    return self->error_at ? self->error_at(self->step) : NAN;
}

static inline void step_loop(launch *self) {
    self->weight = self->weight * 0.999 + (double)(self->step++ % 7);
    test_clock_advance(self->step_secs);
    stw_loop_loss(self->loop, self->weight);
    if (!isnan(error_of(self))) stw_loop_scalar(self->loop, "error", error_of(self));
    self->is_running = stw_loop_next(self->loop, &(int64_t){0});
}

static inline stw_status *step_session(void *user, stw_session *session, int64_t step) {
    launch *self = user;
    self->step = step + 1;
    test_clock_advance(self->step_secs);
    return stw_session_run_op(session, "train");
}

/* Goes on until `steps` are done, or the run stops. */
static inline void train_to(launch *self, int64_t steps) {
    while (self->is_running && self->step < steps) {
        if (self->loop) {
            step_loop(self);
        } else {
            self->failure = stw_session_step(self->parts.session, step_session, self);
            if (!self->failure && !isnan(error_of(self)))
                self->failure = stw_session_report(self->parts.session, "error", error_of(self));
        }
        wait_for_saves(self);
    }
}

/* Trains to the end, and frees the launch. */
static inline stw_status *finish(launch *self) {
    train_to(self, INT64_MAX);
    if (self->loop) return stw_loop_finish(self->loop);
    supervised *parts = &self->parts;
    stw_status *status = self->failure;
    if (parts->supervisor && parts->session) {
        status = stw_supervisor_stop(parts->supervisor, status);
    } else {
        status = stw_session_finish(parts->session, status);
        parts->session = NULL;
    }
    tear_down(parts);
    return status;
}

static inline stw_status *run_whole(launch self) {
    start(&self);
    return finish(&self);
}

static inline const char *checkpoint_at(int64_t step) {
    return text("run/model.ckpt-%d", (int)step);
}

static inline bool is_on_disk(int64_t step) {
    return file_exists(text("%s.index", checkpoint_at(step)));
}

/* Asserts that the run ended at `step` as an undisturbed one does, and clears the way. */
static inline void assert_trained_to(int64_t step) {
    assert_true(saved_number(checkpoint_at(step), "w") == toy_weight(step));
    assert_int_equal(put_run_aside(), step);
}

/* The step of the best checkpoint, or -1. */
static inline int64_t best_step(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const stw_checkpoint_info *best = stw_checkpoint_list_best(list);
    int64_t step = best ? best->step : -1;
    stw_checkpoint_list_destroy(list);
    return step;
}

#endif
