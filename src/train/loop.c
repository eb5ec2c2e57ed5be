/* A training session turned inside out: the program's loop body is the step function, and its work
 * is the run that the hooks go around. */
#include <steward/loop.h>

#include <inttypes.h>
#include <stdlib.h>

#include <steward/log.h>

#include "base/options.h"
#include "session/wrappers.h"
#include "train/monitored_session.h"
#include "train/native_engine.h"
#include "train/training_session.h"

typedef enum { TRACKING, IN_STEP, BETWEEN_STEPS, OVER } phase;

struct stw_loop {
    phase phase;
    stw_engine *engine;
    stw_native_engine *native;
    stw_session *session; /* NULL if it could not be started */
    stw_context *context;
    stw_run *run;             /* asks for nothing */
    stw_event_writer *writer; /* NULL without a logdir */

    stw_status *error;        /* ends the loop, but lets the step complete and be saved */
    stw_status *step_failure; /* the current step's state is not to be trusted */
    stw_status *save_failure; /* on leaving the loop, which no clean ending may hide */
    bool is_last_step;
    bool owes_mark; /* the current step has yet to call stw_loop_before_update() */
};

STW_DEFINE_INIT(stw_loop_options, STW_LOOP_OPTIONS_INIT)

static void stick(stw_loop *loop, stw_status *status) {
    if (status) loop->error = stw_status_first(loop->error, status);
}

/* ---- Setting up ---- */

static stw_status *outline_session(stw_loop *loop, const stw_loop_options *options) {
    stw_scaffold scaffold = STW_SCAFFOLD_INIT;
    scaffold.warm_start = options->warm_start;
    stw_training_options training = STW_TRAINING_OPTIONS_INIT;
    training.logdir = options->logdir;
    training.last_step = options->last_step;
    training.save_steps = options->save_steps;
    training.save_secs = options->save_secs;
    training.keep = options->keep;
    training.snapshot_limit = options->snapshot_limit;
    training.keep_every_hours = options->keep_every_hours;
    training.best_metric = options->best_metric;
    training.higher_is_better = options->higher_is_better;
    training.keep_best = options->keep_best;
    training.patience = options->patience;
    training.summary_steps = options->summary_steps;
    training.progress_secs = options->progress_secs;
    training.hooks = options->hooks;
    training.hook_count = options->hook_count;
    training.scaffold = &scaffold;
    training.safety = options->safety;
    return stw_training_session_outline(loop->engine, &training, &loop->session);
}

static stw_status *set_up(stw_loop *loop, const stw_loop_options *given) {
    stw_loop_options options = STW_LOOP_OPTIONS_INIT;
    STW_TRY(STW_READ_OPTIONS(&options, given));
    if (!options.logdir)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a loop needs a logdir to save in, or STW_NONE to go without");
    loop->run = stw_run_create();
    if (!loop->run) return stw_out_of_memory();
    STW_TRY(stw_native_engine_create(&loop->engine));
    loop->native = stw_native_engine_of(loop->engine);
    loop->native->may_overlap = options.marks_updates;
    STW_TRY(outline_session(loop, &options));
    loop->context = stw_monitored_session_context(loop->session);
    if (!stw_is_given(options.logdir)) return NULL;
    return stw_context_event_writer(loop->context, options.logdir, &loop->writer);
}

stw_loop *stw_loop_create(const stw_loop_options *options) {
    stw_loop *loop = calloc(1, sizeof *loop);
    if (loop) loop->error = set_up(loop, options);
    return loop;
}

static void track(stw_loop *loop, stw_tensor_info info, stw_buffer_home home) {
    if (!loop || loop->error) return;
    stw_status *status =
        loop->phase == TRACKING
            ? stw_native_engine_add(loop->engine, &info, &home)
            : stw_status_format(STW_FAILED_PRECONDITION, "track all state before the first "
                                                         "stw_loop_next(), which restores it");
    stick(loop, stw_status_annotate(status, "cannot track '%s'", info.name ? info.name : ""));
}

void stw_loop_track(stw_loop *loop, const char *name, stw_dtype dtype, void *data, int rank,
                    const int64_t *dims) {
    track(loop, (stw_tensor_info){name, dtype, rank, dims}, (stw_buffer_home){.data = data});
}

void stw_loop_track_bytes(stw_loop *loop, const char *name, void *data, size_t size) {
    stw_loop_track(loop, name, STW_UINT8, data, 1, (int64_t[]){(int64_t)size});
}

void stw_loop_track_device(stw_loop *loop, const char *name, stw_dtype dtype, int rank,
                           const int64_t *dims, stw_copy_out_fn *copy_out, stw_copy_in_fn *copy_in,
                           void *user) {
    track(loop, (stw_tensor_info){name, dtype, rank, dims},
          (stw_buffer_home){NULL, copy_out, copy_in, user});
}

/* ---- Steps ---- */

static void start(stw_loop *loop) {
    if (loop->writer && !stw_engine_variable(loop->engine, 0) && !loop->error)
        stw_log(STW_LOG_WARNING, "the loop tracks no state, so a restart begins at step 0");
    loop->error = stw_monitored_session_start(&loop->session, loop->error);
}

static void settle_copy(stw_loop *loop, bool kept_promise) {
    loop->owes_mark = false;
    if (loop->native->copying) stw_snapshot_settle(loop->native->copying, kept_promise);
    loop->native->copying = NULL;
}

void stw_loop_before_update(stw_loop *loop) {
    if (loop && loop->owes_mark) settle_copy(loop, true);
}

/* A step that failed, or found no input, may have had no update to mark. */
static void check_mark(stw_loop *loop, bool has_failed) {
    if (!loop->owes_mark) return;
    settle_copy(loop, has_failed);
    if (has_failed) return;
    stick(loop, stw_status_format(STW_FAILED_PRECONDITION,
                                  "step %" PRId64 " did not call stw_loop_before_update(), as "
                                  "`marks_updates` promises of every step",
                                  loop->context->step + 1));
}

/* Takes `failure`. The session may recover from it. */
static void end_step(stw_loop *loop, stw_status *failure) {
    check_mark(loop, failure != NULL);
    loop->phase = BETWEEN_STEPS;
    loop->step_failure = NULL;
    if (!failure) failure = stw_hooked_session_after(loop->context->hooked);
    if (!failure && loop->is_last_step) stw_context_request_stop(loop->context);
    loop->is_last_step = false;
    stick(loop, stw_session_end_step(loop->session, failure, &(bool){false}));
}

static void begin_step(stw_loop *loop) {
    loop->phase = IN_STEP;
    stw_status *status = stw_session_begin_step(loop->session);
    if (!status) status = stw_hooked_session_before(loop->context->hooked, loop->run);
    if (status)
        end_step(loop, status);
    else
        stw_context_plan_quiet(loop->context);
}

/* Saves now rather than at the finish, since the program may use its state up in between. */
static void leave_loop(stw_loop *loop) {
    loop->phase = OVER;
    if (!loop->session || !loop->context->hooked) return;
    if (stw_status_in(loop->error, loop->context->clean_stop_codes)) {
        stw_status_free(loop->error); /* so that values may follow, as after any clean stop */
        loop->error = NULL;
        stw_context_request_stop(loop->context);
    }
    settle_copy(loop, true);
    loop->context->is_closing = true;
    loop->save_failure = stw_context_rest(loop->context);
    if (!loop->save_failure) return;
    /* That may have been the save before, so this state has one more chance, and none later. */
    stw_status_free(stw_context_rest(loop->context));
    loop->context->is_condemned = true;
}

static bool advance(stw_loop *loop) {
    if (loop->phase == TRACKING)
        start(loop);
    else
        end_step(loop, loop->step_failure);
    while (loop->phase != IN_STEP && !loop->error && !stw_session_should_stop(loop->session))
        begin_step(loop);
    if (loop->phase != IN_STEP) leave_loop(loop);
    return loop->phase == IN_STEP;
}

bool stw_loop_next(stw_loop *loop, int64_t *out_step) {
    if (!loop || loop->phase == OVER) return false;
    bool is_uneventful = loop->phase == IN_STEP && !loop->error && !loop->step_failure &&
                         !loop->is_last_step && !loop->owes_mark;
    bool goes_on = (is_uneventful && stw_session_roll_over(loop->session)) || advance(loop);
    if (out_step) *out_step = loop->session ? loop->context->step : 0;
    loop->owes_mark = goes_on && loop->native->may_overlap;
    if (loop->owes_mark && loop->native->copying) stw_snapshot_expose(loop->native->copying);
    return goes_on;
}

void stw_loop_stop(stw_loop *loop) {
    if (!loop) return;
    loop->is_last_step = loop->phase == IN_STEP;
    if (loop->phase == TRACKING)
        stick(loop, stw_status_format(STW_FAILED_PRECONDITION,
                                      "stw_loop_stop() ends a step, and none has begun"));
}

void stw_loop_fail(stw_loop *loop, stw_status *error) {
    if (!loop)
        stw_status_free(error);
    else if (loop->phase == IN_STEP)
        loop->step_failure = stw_status_first(loop->step_failure, error);
    else
        stick(loop, error);
}

/* A failure gets a code that nothing recovers from, since the program has left its loop. */
static stw_status *judge_left_step(const stw_loop *loop) {
    if (loop->is_last_step && !loop->step_failure) return NULL;
    if (stw_status_in(loop->step_failure, loop->context->clean_stop_codes))
        return stw_status_clone(loop->step_failure);
    int64_t step = loop->context->step + 1;
    if (loop->step_failure)
        return stw_status_format(STW_FAILED_PRECONDITION, "step %" PRId64 " failed: %s", step,
                                 stw_status_message(loop->step_failure));
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "step %" PRId64 " was left by break or return, so its state may be "
                             "half updated and is not saved: call stw_loop_stop() first",
                             step);
}

stw_status *stw_loop_finish(stw_loop *loop) {
    if (!loop) return stw_out_of_memory();
    if (loop->phase == IN_STEP) {
        stw_status *failure = judge_left_step(loop);
        stw_status_free(loop->step_failure);
        end_step(loop, failure);
    }
    stw_status *status = stw_session_finish(loop->session, loop->error);
    if (loop->save_failure)
        status = stw_status_first(stw_status_ignore(status, STW_CODE_BIT(STW_PREEMPTED)),
                                  loop->save_failure);
    stw_run_destroy(loop->run);
    stw_engine_destroy(loop->engine);
    free(loop);
    return status;
}

/* ---- Values ---- */

static bool takes_values(stw_loop *loop, const char *tag) {
    if (!loop || !loop->session) return false;
    if (loop->phase == TRACKING)
        stick(loop, stw_status_format(STW_FAILED_PRECONDITION,
                                      "cannot log '%s' before the first stw_loop_next(), which "
                                      "restores the step",
                                      tag ? tag : ""));
    return loop->phase == IN_STEP || !loop->error;
}

static int64_t value_step(const stw_loop *loop) {
    return loop->phase == TRACKING ? 0 : loop->context->step + (loop->phase == IN_STEP);
}

void stw_loop_scalar(stw_loop *loop, const char *tag, double value) {
    if (!takes_values(loop, tag) || loop->step_failure) return;
    stw_status *status = stw_session_report(loop->session, tag, value);
    if (stw_status_is_nan(status))
        stw_loop_fail(loop, status);
    else
        stick(loop, status);
}

void stw_loop_loss(stw_loop *loop, double loss) {
    if (loop && loop->phase == IN_STEP && stw_context_note_quiet_loss(loop->context, loss)) return;
    stw_loop_scalar(loop, "loss", loss);
}

typedef stw_status *tensor_writer(stw_event_writer *, const char *, const stw_tensor *, int64_t);

static void write_tensor(stw_loop *loop, tensor_writer *write, stw_tensor_info info,
                         const void *data) {
    if (!takes_values(loop, info.name) || !loop->writer) return;
    stw_tensor *tensor;
    stw_status *status =
        stw_tensor_wrap(info.dtype, info.rank, info.dims, (void *)data, NULL, NULL, &tensor);
    if (!status) status = write(loop->writer, info.name, tensor, value_step(loop));
    stw_tensor_destroy(tensor);
    stick(loop, stw_status_annotate(status, "cannot log '%s'", info.name ? info.name : ""));
}

void stw_loop_histogram(stw_loop *loop, const char *tag, stw_dtype dtype, const void *values,
                        size_t count) {
    const int64_t dims[] = {(int64_t)count};
    write_tensor(loop, stw_event_writer_histogram, (stw_tensor_info){tag, dtype, 1, dims}, values);
}

void stw_loop_image(stw_loop *loop, const char *tag, stw_dtype dtype, const void *pixels,
                    int height, int width, int channels) {
    const int64_t dims[] = {height, width, channels};
    write_tensor(loop, stw_event_writer_image, (stw_tensor_info){tag, dtype, 3, dims}, pixels);
}

void stw_loop_text(stw_loop *loop, const char *tag, const char *markdown) {
    if (loop && loop->session && loop->writer)
        stick(loop, stw_event_writer_text(loop->writer, tag, markdown, value_step(loop)));
}

void stw_loop_hparams(stw_loop *loop, const stw_hparam *hparams, size_t count) {
    if (loop && loop->session && loop->writer)
        stick(loop, stw_event_writer_hparams(loop->writer, hparams, count));
}
