/* Queue runners: threads that keep a graph's input queues filled. */
#include <steward/queue_runner.h>

#include <stdlib.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/thread.h"
#include "session/coordinator.h"
#include "session/engine.h"
#include "session/session.h"

/* One thread's task. It keeps the session alive, and through that the engine and the runner. */
typedef struct {
    stw_queue_runner *runner;
    stw_session *session;
    const char *op;
} worker;

struct stw_queue_runner {
    const stw_engine *engine;
    stw_queue_runner_options settings; /* points into `names` */
    stw_names names;                   /* the queue, the close and cancel ops, the enqueue ops */

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    STW_ARRAY(worker *) active; /* the enqueue threads, on all sessions */
    size_t closing;             /* those that have left `active` and may still close the queue */
    STW_ARRAY(stw_status *) errors;
};

STW_DEFINE_INIT(stw_queue_runner_options, STW_QUEUE_RUNNER_OPTIONS_INIT)

/* ---- Defining ---- */

static stw_status *add_op(stw_queue_runner *runner, const stw_engine *engine, const char *op) {
    const stw_endpoint *unused;
    STW_TRY(stw_engine_resolve(engine, op, STW_ROLE_TARGET, &unused));
    return stw_names_add(&runner->names, op);
}

static stw_status *define(stw_queue_runner *runner, const stw_engine *engine,
                          stw_queue_runner_options *options) {
    if (!stw_is_given(options->close_op))
        STW_TRY(
            stw_engine_default_op(engine, STW_OP_CLOSE_QUEUE, options->queue, &options->close_op));
    if (!stw_is_given(options->cancel_op))
        STW_TRY(stw_engine_default_op(engine, STW_OP_CANCEL_QUEUE, options->queue,
                                      &options->cancel_op));
    STW_TRY(stw_names_add(&runner->names, options->queue));
    STW_TRY(add_op(runner, engine, options->close_op));
    STW_TRY(add_op(runner, engine, options->cancel_op));
    for (size_t i = 0; i < options->enqueue_op_count; i++)
        STW_TRY(add_op(runner, engine, options->enqueue_ops[i]));

    runner->settings = *options;
    runner->settings.queue = runner->names.items[0];
    runner->settings.close_op = runner->names.items[1];
    runner->settings.cancel_op = runner->names.items[2];
    runner->settings.enqueue_ops = (const char *const *)&runner->names.items[3];
    return NULL;
}

static void forget_errors(stw_queue_runner *runner) {
    while (runner->errors.count > 0) stw_status_free(runner->errors.items[--runner->errors.count]);
}

static void free_runner(stw_queue_runner *runner) {
    forget_errors(runner);
    free(runner->errors.items);
    free(runner->active.items);
    stw_names_free(&runner->names);
    free(runner);
}

stw_status *stw_engine_add_queue_runner(stw_engine *engine, const stw_queue_runner_options *options,
                                        stw_queue_runner **out) {
    if (out) *out = NULL;
    stw_queue_runner_options whole = STW_QUEUE_RUNNER_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&whole, options));
    if (!stw_is_given(whole.queue) || !whole.enqueue_ops || whole.enqueue_op_count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a queue runner needs a queue and at least one enqueue op");
    STW_TRY(stw_engine_check_open(engine, "add a queue runner"));
    STW_TRY(STW_RESERVE(&engine->queue_runners, 1));

    stw_queue_runner *runner = malloc(sizeof *runner);
    if (!runner) return stw_out_of_memory();
    *runner = (stw_queue_runner){
        .engine = engine, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    stw_status *status = define(runner, engine, &whole);
    if (status) {
        free_runner(runner);
        return stw_status_annotate(status, "the runner of queue '%s'", whole.queue);
    }
    engine->queue_runners.items[engine->queue_runners.count++] = runner;
    engine->free_queue_runner = free_runner;
    if (out) *out = runner;
    return NULL;
}

stw_queue_runner *stw_engine_queue_runner(const stw_engine *engine, size_t index) {
    return index < engine->queue_runners.count ? engine->queue_runners.items[index] : NULL;
}

const stw_queue_runner_options *stw_queue_runner_settings(const stw_queue_runner *runner) {
    return &runner->settings;
}

/* ---- The threads ---- */

static bool is_active_on(const stw_queue_runner *runner, const stw_session *session) {
    for (size_t i = 0; i < runner->active.count; i++)
        if (runner->active.items[i]->session == session) return true;
    return false;
}

/* Removes a thread from the active ones, and takes `error` for the runner's list. The last thread
 * to reach the end of the input closes the queue, so that its readers reach the end too. */
static void finish_worker(worker *self, bool input_ended, stw_status *error) {
    stw_queue_runner *runner = self->runner;
    pthread_mutex_lock(&runner->mutex);
    if (error) runner->errors.items[runner->errors.count++] = error;
    for (size_t i = 0; i < runner->active.count; i++)
        if (runner->active.items[i] == self)
            runner->active.items[i] = runner->active.items[--runner->active.count];
    bool must_close = input_ended && !is_active_on(runner, self->session);
    runner->closing++;
    pthread_mutex_unlock(&runner->mutex);

    if (must_close) stw_status_free(stw_session_run_op(self->session, runner->settings.close_op));

    pthread_mutex_lock(&runner->mutex);
    runner->closing--;
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->mutex);
}

static stw_status *enqueue(void *user, stw_coordinator *coordinator) {
    worker *self = user;
    stw_run *run = stw_run_create();
    stw_run_target(run, self->op);
    stw_status *status = NULL;
    while (!status && !(coordinator && stw_coordinator_should_stop(coordinator)))
        status = stw_session_run(self->session, run);
    stw_run_destroy(run);

    bool input_ended = stw_status_in(status, self->runner->settings.closed_codes);
    status = stw_status_ignore(status, self->runner->settings.closed_codes);
    finish_worker(self, input_ended, coordinator ? NULL : status);
    return coordinator ? status : NULL;
}

/* At the stop, cancels the queue to unblock its threads. The queue may be closed already, so a
 * failure is ignored. */
static stw_status *cancel_at_stop(void *user, stw_coordinator *coordinator) {
    worker *self = user;
    stw_coordinator_wait_for_stop(coordinator, STW_FOREVER);
    stw_status_free(stw_session_run_op(self->session, self->op));
    return NULL;
}

static void free_worker(void *user) {
    worker *self = user;
    stw_session_release(self->session);
    free(self);
}

static void *enqueue_alone(void *user) {
    stw_status_free(enqueue(user, NULL));
    free_worker(user);
    return NULL;
}

/* ---- Starting ---- */

static stw_status *launch(worker *self, stw_coordinator *coordinator, stw_thread_fn *fn) {
    if (coordinator)
        return stw_coordinator_start_owning(coordinator, self->op, fn, self, free_worker);
    stw_status *status = stw_thread_spawn(enqueue_alone, self, NULL);
    if (status) free_worker(self);
    return status;
}

/* Called with the mutex held, so that no thread finishes before its siblings are counted. */
static stw_status *start_worker(worker task, stw_coordinator *coordinator, stw_thread_fn *fn) {
    worker *self = malloc(sizeof *self);
    if (!self) return stw_out_of_memory();
    *self = task;
    stw_session_retain(task.session);
    stw_queue_runner *runner = task.runner;
    runner->active.items[runner->active.count] = self;
    STW_TRY(launch(self, coordinator, fn));
    if (fn == enqueue) runner->active.count++;
    return NULL;
}

static stw_status *start_locked(stw_queue_runner *runner, stw_session *session,
                                stw_coordinator *coordinator, size_t *count) {
    if (!session || session->engine != runner->engine)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a queue runner needs an open session of its engine");
    if (is_active_on(runner, session)) return NULL;
    const stw_queue_runner_options *settings = &runner->settings;
    forget_errors(runner);
    STW_TRY(STW_RESERVE(&runner->active, settings->enqueue_op_count));
    STW_TRY(STW_RESERVE(&runner->errors, runner->active.count + settings->enqueue_op_count));

    if (coordinator) {
        STW_TRY(start_worker((worker){runner, session, settings->cancel_op}, coordinator,
                             cancel_at_stop));
        ++*count;
    }
    for (size_t i = 0; i < settings->enqueue_op_count; i++, ++*count)
        STW_TRY(start_worker((worker){runner, session, settings->enqueue_ops[i]}, coordinator,
                             enqueue));
    return NULL;
}

stw_status *stw_queue_runner_start(stw_queue_runner *runner, stw_session *session,
                                   stw_coordinator *coordinator, size_t *out_thread_count) {
    size_t count = 0;
    pthread_mutex_lock(&runner->mutex);
    stw_status *status = start_locked(runner, stw_session_raw(session), coordinator, &count);
    pthread_mutex_unlock(&runner->mutex);
    if (out_thread_count) *out_thread_count = count;
    return status;
}

stw_status *stw_queue_runners_start(stw_session *session, stw_coordinator *coordinator,
                                    size_t *out_thread_count) {
    size_t total = 0;
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < session->engine->queue_runners.count; i++) {
        size_t count;
        status = stw_queue_runner_start(session->engine->queue_runners.items[i], session,
                                        coordinator, &count);
        total += count;
    }
    if (out_thread_count) *out_thread_count = total;
    return status;
}

bool stw_queue_runner_wait(stw_queue_runner *runner, double timeout_secs) {
    double deadline = stw_now() + timeout_secs;
    pthread_mutex_lock(&runner->mutex);
    while (runner->active.count + runner->closing > 0 &&
           stw_wait_until(&runner->changed, &runner->mutex, deadline)) {}
    bool idle = runner->active.count + runner->closing == 0;
    pthread_mutex_unlock(&runner->mutex);
    return idle;
}

stw_status *stw_queue_runner_error(stw_queue_runner *runner, size_t index) {
    pthread_mutex_lock(&runner->mutex);
    stw_status *error =
        index < runner->errors.count ? stw_status_clone(runner->errors.items[index]) : NULL;
    pthread_mutex_unlock(&runner->mutex);
    return error;
}
