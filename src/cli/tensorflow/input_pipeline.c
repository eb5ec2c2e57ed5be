#include "cli/tensorflow/input_pipeline.h"

#include "cli/memory.h"
#include "cli/tensorflow/sources.h"
#include "tensorflow/extras.h"

static stw_status *use_exported(stw_pipeline *self, const char *path, const stw_batch_plan *plan,
                                int threads) {
    self->exported = STW_CLI_NEW(stw_exported_dataset, 1);
    STW_TRY(stw_exported_dataset_open(path, self->computation, plan, threads, self->exported));
    self->steps_per_epoch = self->exported->steps_per_epoch;
    return NULL;
}

static stw_status *map_inputs(stw_pipeline *self, const stw_computation *owner) {
    const stw_computation *computation = self->computation;
    self->input_indices = STW_CLI_NEW(size_t, computation->input_count);
    self->tensors = STW_CLI_NEW(const stw_tensor *, computation->input_count);
    for (size_t i = 0; i < computation->input_count; i++) {
        const char *name = computation->inputs[i].info.name;
        const stw_port *port = stw_ports_find(owner->inputs, owner->input_count, name);
        if (!port)
            return stw_status_format(
                STW_NOT_FOUND, "--eval-split: %s takes '%s', and %s does not; use --eval-data",
                computation->title, name, owner->title);
        self->input_indices[i] = (size_t)(port - owner->inputs);
    }
    return NULL;
}

/* Batches the files of `owner`, which is this pipeline, or training's under --eval-split. */
static stw_status *use_files(stw_pipeline *self, const stw_pipeline *owner,
                             const stw_data_flags *reading, const stw_batch_plan *plan) {
    if (!owner->files) return NULL;
    if (reading->eval_split > 0)
        STW_TRY(stw_dataset_split(owner->files, reading->eval_split, (uint64_t)reading->split_seed,
                                  self->is_single_pass, &self->subset));
    self->rows = self->subset ? self->subset : owner->files;
    self->steps_per_epoch = (stw_dataset_rows(self->rows) - 1) / plan->batch_size + 1;
    STW_TRY(map_inputs(self, owner->computation));
    return stw_batcher_create(self->rows, plan, &self->batcher);
}

/* Returns the path of the model's exported dataset. Returns NULL if it has none, if files were
 * given, or if there is nothing to feed. */
static const char *find_exported(const stw_computation *computation, const stw_flag_list *sources,
                                 const char *model, const char *name) {
    return sources->count == 0 && computation->input_count > 0 ? stw_cli_find_extra(model, name)
                                                               : NULL;
}

stw_status *stw_pipeline_for_training(const stw_computation *computation,
                                      const stw_train_flags *flags, const stw_task *task,
                                      json_t *classes, stw_pipeline *out) {
    out->computation = computation;
    const stw_batch_plan plan = {flags->batch_size, (uint64_t)flags->seed,
                                 .shuffle = !flags->keeps_order, .part = task->part,
                                 .parts = task->parts};
    const char *path = find_exported(computation, &flags->data, flags->model, STW_TRAIN_DATA_FILE);
    if (path && (flags->keeps_order || (flags->has_batch_size && flags->eval_data.count == 0)))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "%s needs --data: the exported dataset makes its own batches",
                                 flags->keeps_order ? "--no-shuffle" : "--batch-size");
    if (path) return use_exported(out, path, &plan, flags->threads);
    STW_TRY(stw_sources_open(computation, &flags->data, &flags->reading, classes, &out->files));
    return stw_status_annotate(use_files(out, out, &flags->reading, &plan), "--data");
}

stw_status *stw_pipeline_for_evaluation(const stw_computation *computation,
                                        const stw_train_flags *flags, const stw_pipeline *training,
                                        json_t *classes, stw_pipeline *out) {
    out->computation = computation;
    out->is_single_pass = true;
    const stw_batch_plan plan = {.batch_size = flags->batch_size};
    if (training && flags->reading.eval_split > 0)
        return use_files(out, training, &flags->reading, &plan);
    const stw_flag_list *sources = &flags->eval_data;
    const char *path = find_exported(computation, sources, flags->model, STW_EVAL_DATA_FILE);
    if (path) return use_exported(out, path, &plan, flags->threads);
    STW_TRY(stw_sources_open(computation, sources, &flags->reading, classes, &out->files));
    if (!out->files)
        return stw_status_format(STW_INVALID_ARGUMENT, "%s takes no data", computation->title);
    return stw_status_annotate(use_files(out, out, &flags->reading, &plan), "%s", sources->flag);
}

void stw_pipeline_close(stw_pipeline *self) {
    if (self->exported) stw_exported_dataset_close(self->exported);
    stw_batcher_destroy(self->batcher);
    stw_dataset_destroy(self->subset);
    stw_dataset_destroy(self->files);
}

stw_status *stw_pipeline_get(stw_pipeline *self, int64_t index, const stw_batch **out) {
    if (self->exported) return stw_exported_dataset_get(self->exported, index, out);
    *out = self->is_single_pass && index >= self->steps_per_epoch ? NULL : &self->batch;
    if (!*out || !self->batcher) return NULL;
    const stw_batch *batch;
    STW_TRY(stw_batcher_get(self->batcher, index, &batch));
    for (size_t i = 0; i < self->computation->input_count; i++)
        self->tensors[i] = batch->tensors[self->input_indices[i]];
    self->batch = (stw_batch){self->tensors, batch->rows, batch->epoch};
    return NULL;
}

uint64_t stw_pipeline_fingerprint(const stw_pipeline *self, size_t input) {
    return self->exported ? self->exported->fingerprint
                          : stw_dataset_fingerprint(self->rows, self->input_indices[input]);
}
