/* An output is either a running value, whose last reading is the result, or its batch's alone, and
 * then the result is the mean weighted by rows. Nothing in a model says which. So where there are
 * counters to reset, an output counts as running if earlier batches change its reading. */
#include "cli/tensorflow/evaluator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/text.h"
#include "tensorflow/extras.h"

/* The readings of one output over some batches. */
typedef struct {
    double first;
    double last;
    double sum; /* of each reading times its batch's rows */
} readings;

typedef struct stw_tally {
    readings latest;   /* of the pass under way */
    readings together; /* of the pass that reset only at its start */
    bool is_running;
} tally;

typedef struct {
    stw_evaluator *evaluator;
    stw_session *session;
    bool may_yield;
    bool has_yielded;
    int64_t batches, rows; /* of the latest pass */
} evaluation;

/* ---- The variables that evaluating changes ---- */

static stw_status *save_variables(stw_evaluator *self, stw_session *raw) {
    const stw_footprint *footprint = &self->footprint;
    if (footprint->written_count == 0) return NULL;
    stw_run_clear(self->upkeep);
    for (size_t i = 0; i < footprint->written_count; i++)
        stw_run_fetch(self->upkeep, footprint->written[i].name);
    STW_TRY(stw_session_run(raw, self->upkeep));
    /* A fetched value may share its variable's memory. */
    for (size_t i = 0; i < footprint->written_count; i++)
        STW_TRY(stw_tensor_clone(stw_run_result(self->upkeep, footprint->written[i].name),
                                 &self->saved[i]));
    return NULL;
}

static stw_status *restore_variables(stw_evaluator *self, stw_session *raw) {
    if (self->footprint.written_count == 0) return NULL;
    stw_run_clear(self->upkeep);
    for (size_t i = 0; i < self->footprint.written_count; i++)
        stw_run_assign(self->upkeep, self->footprint.written[i].name, self->saved[i]);
    return stw_session_run(raw, self->upkeep);
}

static void forget_variables(stw_evaluator *self) {
    stw_run_clear(self->upkeep);
    for (size_t i = 0; i < self->footprint.written_count; i++) {
        stw_tensor_destroy(self->saved[i]);
        self->saved[i] = NULL;
    }
}

/* ---- Passes ---- */

static stw_status *run_batch(stw_evaluator *self, stw_session *raw, const stw_batch *batch,
                             bool is_first, bool afresh) {
    if (afresh) STW_TRY(restore_variables(self, raw));
    if (afresh && self->can_reset) STW_TRY(stw_session_run_op(raw, STW_RESET_METRICS));
    stw_computation_prepare(&self->computation, batch->tensors, self->run);
    STW_TRY(stw_session_run(raw, self->run));

    for (size_t i = 0; i < self->computation.metric_count; i++) {
        readings *latest = &self->tallies[i].latest;
        latest->last = stw_computation_result(&self->computation, self->run, i);
        if (is_first) *latest = (readings){.first = latest->last, .last = latest->last};
        latest->sum += (double)batch->rows * latest->last;
    }
    return NULL;
}

static stw_status *get_batch(stw_evaluator *self, int64_t index, const stw_batch **out) {
    STW_TRY(stw_supply_get(&self->supply, index, out));
    if (*out || index > 0) return NULL;
    return stw_status_create(STW_FAILED_PRECONDITION, "the data has no batches");
}

/* Runs all batches: each afresh if they are to be `apart`. */
static stw_status *run_pass(evaluation *job, bool apart) {
    stw_evaluator *self = job->evaluator;
    for (job->batches = job->rows = 0;; job->batches++) {
        const stw_batch *batch;
        STW_TRY(get_batch(self, job->batches, &batch));
        if (!batch) return NULL;
        job->has_yielded |= job->may_yield && stw_session_should_stop(job->session);
        if (job->has_yielded) return NULL;
        bool is_first = job->batches == 0;
        STW_TRY(run_batch(self, stw_session_raw(job->session), batch, is_first, apart || is_first));
        job->rows += batch->rows;
        stw_session_heartbeat(job->session);
    }
}

/* By more than the rounding of a sum in another order. */
static bool differ(double a, double b) {
    return isnan(a) != isnan(b) || fabs(a - b) > 1e-5 * fmin(fabs(a), fabs(b));
}

/* The first batch once more, on top of the rest, is usually enough to tell that every output is
 * running. */
static stw_status *find_running_outputs(evaluation *job) {
    stw_evaluator *self = job->evaluator;
    tally *end = self->tallies + self->computation.metric_count;
    STW_TRY(run_pass(job, false));
    if (job->has_yielded || job->batches == 1) return NULL;
    for (tally *it = self->tallies; it < end; it++) it->together = it->latest;

    const stw_batch *first;
    STW_TRY(get_batch(self, 0, &first));
    STW_TRY(run_batch(self, stw_session_raw(job->session), first, true, false));
    bool are_all_running = true;
    for (tally *it = self->tallies; it < end; it++) {
        it->is_running = differ(it->latest.first, it->together.first);
        are_all_running &= it->is_running;
    }
    if (are_all_running) return NULL;

    STW_TRY(run_pass(job, true));
    for (tally *it = self->tallies; it < end; it++)
        it->is_running |= differ(it->latest.sum, it->together.sum);
    return NULL;
}

static stw_status *measure(evaluation *job) {
    stw_evaluator *self = job->evaluator;
    STW_TRY(self->can_reset ? find_running_outputs(job) : run_pass(job, true));
    for (size_t i = 0; !job->has_yielded && i < self->computation.metric_count; i++) {
        const tally *it = &self->tallies[i];
        self->results[i] = it->is_running ? it->together.last : it->latest.sum / (double)job->rows;
    }
    return NULL;
}

stw_status *stw_evaluator_run(stw_evaluator *self, stw_session *session, bool may_yield,
                              bool *out_is_whole) {
    evaluation job = {self, session, .may_yield = may_yield};
    stw_session *raw = stw_session_raw(session);
    stw_status *status = save_variables(self, raw);
    if (!status) {
        status = measure(&job);
        status = stw_status_first(status, restore_variables(self, raw));
    }
    forget_variables(self);
    *out_is_whole = !status && !job.has_yielded;
    if (stw_status_code(status) ==
        STW_OUT_OF_RANGE) { /* which would pass for the end of training */
        stw_status *cause = status;
        status = stw_status_create(STW_FAILED_PRECONDITION, stw_status_message(cause));
        stw_status_free(cause);
    }
    return stw_status_annotate(status, "cannot evaluate");
}

/* ---- Life ---- */

static stw_status *find_reset(stw_evaluator *self, const stw_engine *engine) {
    const stw_computation *computation = &self->computation;
    self->footprint = computation->footprint;
    if (self->footprint.written_count == 0) return NULL;
    self->can_reset = computation->target && stw_cli_find_signature(engine, STW_RESET_METRICS);
    if (self->can_reset)
        return stw_tensorflow_footprint(
            engine, (const char *[]){computation->target, STW_RESET_METRICS}, 2, &self->footprint);
    stw_log(STW_LOG_WARNING,
            "%s changes variable '%s', and the model has no '" STW_RESET_METRICS
            "' signature. So each batch is "
            "measured by itself and weighted by its rows, which is wrong for a metric that is no "
            "mean, or whose counters training also uses",
            computation->title, self->footprint.written[0].name);
    return NULL;
}

static stw_status *find_weights(const stw_train_flags *flags, bool *out) {
    static const char weights[] = "sample_weight";
    const stw_flag_list *sources = flags->eval_data.count > 0 || flags->reading.eval_split == 0
                                       ? &flags->eval_data
                                       : &flags->data;
    *out = false;
    for (size_t i = 0; i < sources->count; i++)
        *out |= strncmp(sources->items[i], weights, strlen(weights)) == 0;
    const char *exported =
        sources->count ? NULL : stw_cli_find_extra(flags->model, STW_EVAL_DATA_FILE);
    return exported ? stw_exported_dataset_has_weights(exported, out) : NULL;
}

stw_status *stw_evaluator_open(const stw_engine *engine, const stw_train_flags *flags,
                               const stw_supply *training, json_t *classes, stw_evaluator *out) {
    bool has_weights;
    STW_TRY(find_weights(flags, &has_weights));
    STW_TRY(stw_computation_for_evaluation(engine, flags, has_weights, &out->computation));
    STW_TRY(stw_supply_for_evaluation(&out->computation, flags, training, classes, &out->supply));
    STW_TRY(find_reset(out, engine));
    out->results = STW_CLI_NEW(double, out->computation.metric_count);
    out->tallies = STW_CLI_NEW(tally, out->computation.metric_count);
    out->saved = STW_CLI_NEW(stw_tensor *, out->footprint.written_count);
    out->run = stw_cli_require(stw_run_create());
    out->upkeep = stw_cli_require(stw_run_create());
    return NULL;
}

void stw_evaluator_close(stw_evaluator *self) {
    stw_run_destroy(self->run);
    stw_run_destroy(self->upkeep);
    stw_supply_close(&self->supply);
}

/* ---- Results ---- */

static void log_results(const stw_evaluator *evaluator, int64_t step) {
    char line[1024] = "";
    FILE *stream = stw_cli_require(fmemopen(line, sizeof line - 1, "w"));
    for (size_t i = 0; i < evaluator->computation.metric_count; i++) {
        const char *name = evaluator->computation.metrics[i].info.name;
        if (evaluator->computation.metrics[i].element) break;
        (void)fputs("  ", stream);
        stw_cli_escape(stream, name, strlen(name), "");
        (void)fprintf(stream, " %.4g", evaluator->results[i]);
    }
    (void)fclose(stream); /* what does not fit is cut */
    stw_log(STW_LOG_INFO, "evaluation at step %" PRId64 ":%s", step, line);
}

stw_status *stw_evaluation_publish(const stw_evaluator *evaluator, stw_event_writer *writer,
                                   int64_t step) {
    log_results(evaluator, step);
    for (size_t i = 0; i < evaluator->computation.metric_count; i++)
        STW_TRY(stw_event_writer_scalar(writer, evaluator->computation.metrics[i].info.name,
                                        evaluator->results[i], step));
    return NULL;
}

void stw_evaluation_print(const stw_evaluator *evaluator) {
    for (size_t i = 0; i < evaluator->computation.metric_count; i++)
        stw_cli_print("%s: %.7g", evaluator->computation.metrics[i].info.name,
                      evaluator->results[i]);
}
