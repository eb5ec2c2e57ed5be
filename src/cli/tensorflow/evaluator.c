/* A metric either accumulates over the batches, as Keras's AUC does, and its result is its value
 * after the last batch. Or it describes one batch alone, and its result is the mean weighted by
 * rows. Nothing in a model says which. So if the model can reset its metrics, a metric counts as
 * accumulating when earlier batches change its value. */
#include "cli/tensorflow/evaluator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/tensorflow/choose_computation.h"
#include "cli/text.h"
#include "tensorflow/extras.h"

/* The values of one metric over a pass through the data. */
typedef struct {
    double first;
    double last;
    double sum; /* of each value times its batch's rows */
} readings;

typedef struct stw_metric_state {
    readings latest;     /* of the current pass */
    readings cumulative; /* of the pass that reset only at its start */
    bool accumulates;
} metric_state;

typedef struct {
    stw_evaluator *evaluator;
    stw_session *session;
    bool is_interruptible;
    bool was_interrupted;
    int64_t batches, rows; /* of the latest pass */
} evaluation;

/* ---- The variables that evaluating changes ---- */

static stw_status *save_variables(stw_evaluator *self, stw_session *raw) {
    const stw_footprint *footprint = &self->footprint;
    if (footprint->written_count == 0) return NULL;
    stw_run_clear(self->variable_run);
    for (size_t i = 0; i < footprint->written_count; i++)
        stw_run_fetch(self->variable_run, footprint->written[i].name);
    STW_TRY(stw_session_run(raw, self->variable_run));
    /* A fetched value may share its variable's memory. */
    for (size_t i = 0; i < footprint->written_count; i++)
        STW_TRY(stw_tensor_clone(stw_run_result(self->variable_run, footprint->written[i].name),
                                 &self->saved[i]));
    return NULL;
}

static stw_status *restore_variables(stw_evaluator *self, stw_session *raw) {
    if (self->footprint.written_count == 0) return NULL;
    stw_run_clear(self->variable_run);
    for (size_t i = 0; i < self->footprint.written_count; i++)
        stw_run_assign(self->variable_run, self->footprint.written[i].name, self->saved[i]);
    return stw_session_run(raw, self->variable_run);
}

static void free_saved_variables(stw_evaluator *self) {
    stw_run_clear(self->variable_run);
    for (size_t i = 0; i < self->footprint.written_count; i++) {
        stw_tensor_destroy(self->saved[i]);
        self->saved[i] = NULL;
    }
}

/* ---- Passes ---- */

static stw_status *run_batch(stw_evaluator *self, stw_session *raw, const stw_batch *batch,
                             bool is_first, bool resets) {
    if (resets) STW_TRY(restore_variables(self, raw));
    if (resets && self->can_reset) STW_TRY(stw_session_run_op(raw, STW_RESET_METRICS));
    stw_computation_prepare(&self->computation, batch->tensors, self->run);
    STW_TRY(stw_session_run(raw, self->run));

    for (size_t i = 0; i < self->computation.metric_count; i++) {
        readings *latest = &self->metric_states[i].latest;
        latest->last = stw_computation_result(&self->computation, self->run, i);
        if (is_first) *latest = (readings){.first = latest->last, .last = latest->last};
        latest->sum += (double)batch->rows * latest->last;
    }
    return NULL;
}

static stw_status *get_batch(stw_evaluator *self, int64_t index, const stw_batch **out) {
    STW_TRY(stw_pipeline_get(&self->pipeline, index, out));
    if (*out || index > 0) return NULL;
    return stw_status_create(STW_FAILED_PRECONDITION, "the data has no batches");
}

/* Runs every batch. The metrics are reset before the first, or before each. */
static stw_status *run_pass(evaluation *job, bool resets_each_batch) {
    stw_evaluator *self = job->evaluator;
    for (job->batches = job->rows = 0;; job->batches++) {
        const stw_batch *batch;
        STW_TRY(get_batch(self, job->batches, &batch));
        if (!batch) return NULL;
        job->was_interrupted |= job->is_interruptible && stw_session_should_stop(job->session);
        if (job->was_interrupted) return NULL;
        bool is_first = job->batches == 0;
        STW_TRY(run_batch(self, stw_session_raw(job->session), batch, is_first,
                          resets_each_batch || is_first));
        job->rows += batch->rows;
        stw_session_heartbeat(job->session);
    }
}

/* Whether they differ by more than summing in another order would explain. */
static bool differ(double a, double b) {
    return isnan(a) != isnan(b) || fabs(a - b) > 1e-5 * fmin(fabs(a), fabs(b));
}

/* After one pass, running the first batch again without a reset usually shows that every metric
 * accumulates. If not, a second pass that resets before each batch decides. */
static stw_status *find_accumulating_metrics(evaluation *job) {
    stw_evaluator *self = job->evaluator;
    metric_state *end = self->metric_states + self->computation.metric_count;
    STW_TRY(run_pass(job, false));
    if (job->was_interrupted || job->batches == 1) return NULL;
    for (metric_state *it = self->metric_states; it < end; it++) it->cumulative = it->latest;

    const stw_batch *first;
    STW_TRY(get_batch(self, 0, &first));
    STW_TRY(run_batch(self, stw_session_raw(job->session), first, true, false));
    bool all_accumulate = true;
    for (metric_state *it = self->metric_states; it < end; it++) {
        it->accumulates = differ(it->latest.first, it->cumulative.first);
        all_accumulate &= it->accumulates;
    }
    if (all_accumulate) return NULL;

    STW_TRY(run_pass(job, true));
    for (metric_state *it = self->metric_states; it < end; it++)
        it->accumulates |= differ(it->latest.sum, it->cumulative.sum);
    return NULL;
}

static stw_status *measure(evaluation *job) {
    stw_evaluator *self = job->evaluator;
    STW_TRY(self->can_reset ? find_accumulating_metrics(job) : run_pass(job, true));
    for (size_t i = 0; !job->was_interrupted && i < self->computation.metric_count; i++) {
        const metric_state *it = &self->metric_states[i];
        self->results[i] =
            it->accumulates ? it->cumulative.last : it->latest.sum / (double)job->rows;
    }
    return NULL;
}

stw_status *stw_evaluator_run(stw_evaluator *self, stw_session *session, bool is_interruptible,
                              bool *out_is_complete) {
    evaluation job = {self, session, .is_interruptible = is_interruptible};
    stw_session *raw = stw_session_raw(session);
    stw_status *status = save_variables(self, raw);
    if (!status) {
        status = measure(&job);
        status = stw_status_first(status, restore_variables(self, raw));
    }
    free_saved_variables(self);
    *out_is_complete = !status && !job.was_interrupted;
    /* The caller would take this code for the end of the training input. */
    if (stw_status_code(status) == STW_OUT_OF_RANGE) {
        stw_status *cause = status;
        status = stw_status_create(STW_FAILED_PRECONDITION, stw_status_message(cause));
        stw_status_free(cause);
    }
    return stw_status_annotate(status, "cannot evaluate");
}

/* ---- Opening and closing ---- */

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
                               const stw_pipeline *training, json_t *classes, stw_evaluator *out) {
    bool has_weights;
    STW_TRY(find_weights(flags, &has_weights));
    STW_TRY(stw_computation_for_evaluation(engine, flags, has_weights, &out->computation));
    STW_TRY(
        stw_pipeline_for_evaluation(&out->computation, flags, training, classes, &out->pipeline));
    STW_TRY(find_reset(out, engine));
    out->results = STW_CLI_NEW(double, out->computation.metric_count);
    out->metric_states = STW_CLI_NEW(metric_state, out->computation.metric_count);
    out->saved = STW_CLI_NEW(stw_tensor *, out->footprint.written_count);
    out->run = stw_cli_require(stw_run_create());
    out->variable_run = stw_cli_require(stw_run_create());
    return NULL;
}

void stw_evaluator_close(stw_evaluator *self) {
    stw_run_destroy(self->run);
    stw_run_destroy(self->variable_run);
    stw_pipeline_close(&self->pipeline);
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
