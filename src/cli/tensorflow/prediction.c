/* `steward predict`. The file is written under another name, synced, and renamed. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include <steward/log.h>

#include "base/fs.h"
#include "base/path.h"
#include "cli/memory.h"
#include "cli/tensorflow/choose_computation.h"
#include "cli/tensorflow/input_pipeline.h"
#include "cli/tensorflow/jobs.h"
#include "cli/tensorflow/prediction_outputs.h"
#include "cli/tensorflow/trained_model.h"

typedef struct {
    stw_trained_model model;
    stw_computation computation;
    stw_pipeline pipeline;
    stw_run *run;
    const stw_prediction_format *format;
    stw_prediction_table table;
    int64_t predicted; /* rows */
    int64_t written;   /* rows, including the blank ones for skipped data */
} predictor;

/* ---- Rows ---- */

/* Writes blank rows for skipped data, so that row n of the file belongs to row n of the data. */
static stw_status *write_gaps_until(predictor *self, int64_t row) {
    for (; self->written < row; self->written++) STW_TRY(self->format->write_gap(&self->table));
    return NULL;
}

static stw_status *begin(const predictor *self) {
    const stw_trained_model *model = &self->model;
    if (model->flags->is_csv)
        STW_TRY(stw_prediction_find_labels(&self->table, &self->computation,
                                           model->flags->model.model, model->classes));
    return self->format->begin(&self->table);
}

static stw_status *predict_batch(predictor *self, const stw_batch *batch, bool is_first) {
    stw_computation_prepare(&self->computation, batch->tensors, self->run);
    STW_TRY(stw_session_run(self->model.session, self->run));
    for (size_t i = 0; i < self->table.count; i++) {
        const stw_tensor *result = stw_run_result(self->run, self->computation.metrics[i].tensor);
        STW_TRY(stw_prediction_output_take(&self->table.outputs[i], result, batch->rows));
    }
    if (is_first) STW_TRY(begin(self));
    for (size_t row = 0; row < (size_t)batch->rows; row++, self->predicted++, self->written++) {
        if (self->pipeline.rows)
            STW_TRY(
                write_gaps_until(self, stw_dataset_file_row(self->pipeline.rows, self->predicted)));
        self->format->write_row(&self->table, row);
    }
    return ferror(self->table.stream) ? stw_status_from_errno(errno, "cannot write") : NULL;
}

static stw_status *predict_all(predictor *self) {
    for (int64_t index = 0;; index++) {
        const stw_batch *batch;
        STW_TRY(stw_pipeline_get(&self->pipeline, index, &batch));
        if (!batch) break;
        STW_TRY(predict_batch(self, batch, index == 0));
    }
    if (self->predicted == 0)
        return stw_status_create(STW_INVALID_ARGUMENT, "the data has no rows");
    if (self->pipeline.rows)
        STW_TRY(write_gaps_until(self, stw_dataset_file_rows(self->pipeline.rows)));
    return self->format->end ? self->format->end(&self->table, self->written) : NULL;
}

/* ---- The file ---- */

static stw_path staging; /* for the signal handler */

static void remove_staging(int number) {
    (void)unlink(staging.text);
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void remove_staging_on_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < STW_CLI_COUNT(numbers); i++)
        if (signal(numbers[i], remove_staging) == SIG_IGN) (void)signal(numbers[i], SIG_IGN);
}

static stw_status *fill_and_sync(predictor *self) {
    FILE *stream = self->table.stream = fopen(staging.text, "wxe");
    if (!stream) return stw_status_from_errno(errno, "cannot write");
    stw_status *status = predict_all(self);
    if (!status && (fflush(stream) != 0 || ferror(stream) || fsync(fileno(stream)) != 0))
        status = stw_status_from_errno(errno, "cannot write");
    if (fclose(stream) != 0 && !status) status = stw_status_from_errno(errno, "cannot write");
    return status;
}

static stw_status *write_file(predictor *self, const char *path) {
    stw_path folder;
    STW_TRY(stw_path_parent(path, &folder));
    STW_TRY(stw_fs_make_directories(folder.text));
    uint64_t unique;
    STW_TRY(stw_fs_unique_number(&unique));
    STW_TRY(stw_path_format(&staging, "%s/.steward-predict-%016" PRIx64, folder.text, unique));
    remove_staging_on_signals();
    stw_status *status = fill_and_sync(self);
    if (!status) status = stw_fs_rename(staging.text, path);
    if (!status) return stw_fs_sync(folder.text);
    stw_status_warn(stw_fs_remove(staging.text));
    return status;
}

/* ---- The command ---- */

static stw_status *check_target(const predictor *self, const char *path) {
    STW_TRY(stw_path_check_local(path));
    if (self->pipeline.files && stw_dataset_has_file(self->pipeline.files, path))
        return stw_status_create(STW_INVALID_ARGUMENT,
                                 "it is one of the --data; name another file");
    if (self->pipeline.exported && self->pipeline.exported->is_shuffled)
        return stw_status_create(
            STW_FAILED_PRECONDITION,
            "the exported validation_data is shuffled, so no row could be told "
            "from another; export one that is not, such as the second that "
            "image_dataset_from_directory() gives with subset=\"both\", or give --data");
    return NULL;
}

static stw_status *predict(predictor *self) {
    const stw_inference_flags *flags = self->model.flags;
    const stw_computation *computation = &self->computation;
    STW_TRY(stw_computation_for_prediction(self->model.engine, &flags->model, &self->computation));
    STW_TRY(stw_pipeline_for_evaluation(computation, &flags->model, NULL, self->model.classes,
                                        &self->pipeline));
    STW_TRY(stw_trained_model_check_data(&self->model, &self->pipeline));
    self->table.count = computation->metric_count;
    self->table.outputs = STW_CLI_NEW(stw_prediction_output, self->table.count);
    for (size_t i = 0; i < self->table.count; i++)
        self->table.outputs[i].name = computation->metrics[i].info.name;

    stw_status *status = check_target(self, flags->to);
    if (!status) status = write_file(self, flags->to);
    STW_TRY(stw_status_annotate(status, "cannot predict to '%s'", flags->to));
    stw_log(STW_LOG_INFO, "wrote %" PRId64 " rows to %s%s", self->written, flags->to,
            self->written > self->predicted ? ", with no values for those that were left out" : "");
    return NULL;
}

stw_status *stw_cli_run_prediction(const stw_inference_flags *flags) {
    predictor self = {.run = stw_cli_require(stw_run_create()),
                      .format = flags->is_csv ? &stw_csv_predictions : &stw_npy_predictions};
    stw_status *status = stw_trained_model_open(flags, &self.model);
    if (!status) status = predict(&self);
    stw_run_destroy(self.run);
    stw_pipeline_close(&self.pipeline);
    return stw_trained_model_close(&self.model, status);
}
