#include "cli/tensorflow/exported_dataset.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "cli/memory.h"
#include "cli/run_record.h"
#include "cli/tensorflow/open_model.h"
#include "session/engine.h"
#include "tensorflow/extras.h"

/* ---- Batches ---- */

/* Positions the iterator at batch `index`. In a cluster, a task's pass has only its share of the
 * batches. */
static stw_status *start_at(stw_exported_dataset *self, int64_t index) {
    static const char *const names[] = {"seed", "part", "parts", "epoch", "skip"};
    const stw_batch_plan *plan = &self->plan;
    int64_t length =
        self->batches_per_pass ? (self->batches_per_pass - 1) / plan->parts + 1 : INT64_MAX;
    int64_t values[] = {(int64_t)plan->seed, plan->part, plan->parts, index / length,
                        index % length};
    stw_tensor *tensors[STW_CLI_COUNT(names)] = {0};
    stw_run *run = stw_run_create();
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < STW_CLI_COUNT(names); i++) {
        status = stw_tensor_wrap(STW_INT64, 0, NULL, &values[i], NULL, NULL, &tensors[i]);
        if (!status) stw_run_feed(run, names[i], tensors[i]);
    }
    stw_run_target(run, "start");
    if (!status) status = stw_session_run(self->session, run);
    stw_run_destroy(run);
    for (size_t i = 0; i < STW_CLI_COUNT(names); i++) stw_tensor_destroy(tensors[i]);
    self->next = status ? -1 : index;
    return status;
}

stw_status *stw_exported_dataset_get(stw_exported_dataset *self, int64_t index,
                                     const stw_batch **out) {
    *out = NULL;
    stw_status *status = index == self->next ? NULL : start_at(self, index);
    if (!status) status = stw_session_run(self->session, self->fetches);
    self->next = status ? -1 : index + 1;
    if (self->steps_per_epoch == 0 && stw_status_code(status) == STW_OUT_OF_RANGE)
        return stw_status_ignore(status, STW_CODE_BIT(STW_OUT_OF_RANGE));
    STW_TRY(stw_status_annotate(status, "cannot read the exported dataset"));

    for (size_t i = 0; i < self->count; i++)
        self->tensors[i] = stw_run_result(self->fetches, self->names[i]);
    self->batch = (stw_batch){self->tensors, .rows = stw_tensor_dims(self->tensors[0])[0]};
    *out = &self->batch;
    return NULL;
}

/* ---- Checkpoints. The iterator's state travels in a string variable of the model. ---- */

static stw_status *save_iterator(void *user, stw_session *model) {
    stw_exported_dataset *self = user;
    if (self->next < 0 || self->next == self->saved_at) return NULL;
    stw_tensor *state;
    STW_TRY(stw_status_annotate(stw_session_fetch(self->session, "save", &state),
                                "cannot save the exported dataset"));
    stw_run *run = stw_run_create();
    stw_run_assign(run, STW_ITERATOR_KEY, state);
    stw_status *status = stw_session_run(model, run);
    stw_run_destroy(run);
    stw_tensor_destroy(state);
    self->saved_at = status ? -1 : self->next;
    return status;
}

static stw_status *restore_iterator(stw_exported_dataset *self, stw_session *model) {
    STW_TRY(start_at(self, 0)); /* only an iterator that has been made can be restored */
    stw_tensor *state;
    STW_TRY(stw_session_fetch(model, STW_ITERATOR_KEY, &state));
    stw_run *run = stw_run_create();
    stw_run_feed(run, "state", state);
    stw_run_target(run, "restore");
    stw_status *status = stw_session_run(self->session, run);
    stw_run_destroy(run);
    stw_tensor_destroy(state);
    return status;
}

/* A cluster's checkpoint has no iterator state, so a resume reads the pass from its start up to the
 * next batch. */
static stw_status *after_create_session(void *user, stw_context *context) {
    stw_exported_dataset *self = user;
    if (self->saved_at != stw_context_step(context)) self->saved_at = -1;
    if (self->saved_at >= 0)
        STW_TRY(stw_status_annotate(restore_iterator(self, stw_context_session(context)),
                                    "cannot restore the exported dataset"));
    self->next = self->saved_at;
    return NULL;
}

stw_status *stw_exported_dataset_hook(stw_exported_dataset *self, stw_engine *model,
                                      stw_hook **out) {
    model->before_save.call = save_iterator;
    model->before_save.user = self;
    STW_TRY(stw_engine_track(model, STW_RUN_RECORD "/iterator_step", &self->saved_at,
                             sizeof self->saved_at, true));
    const stw_hook_vtable vtable = {sizeof vtable, .after_create_session = after_create_session};
    return stw_hook_create(&vtable, self, out);
}

/* ---- Opening ---- */

static stw_status *check_file(stw_bytes name, int64_t size) {
    stw_path path;
    struct stat about;
    STW_TRY(stw_path_format(&path, "%.*s", (int)name.size, name.data));
    if (stat(path.text, &about) != 0)
        return stw_status_format(STW_NOT_FOUND,
                                 "cannot read '%s': %s. Paths are as the export script gave them, "
                                 "so %s",
                                 path.text, strerror(errno),
                                 *path.text == '/'
                                     ? "put the files there, or export with relative paths"
                                     : "run the command in the folder that holds that one");
    if (about.st_size == size) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "'%s' has %" PRId64 " bytes, and had %" PRId64 " at the export. Put "
                             "that file back, or export the model again for a new run",
                             path.text, (int64_t)about.st_size, size);
}

static stw_status *read_metadata(stw_exported_dataset *self, stw_run *run) {
    static const char *const keys[] = {"steps_per_epoch", "batches_per_pass", "is_shuffled",
                                       "files", "file_sizes"};
    for (size_t i = 0; i < STW_CLI_COUNT(keys); i++) stw_run_fetch(run, keys[i]);
    STW_TRY(stw_session_run(self->session, run));
    self->steps_per_epoch = (int64_t)stw_run_number(run, "steps_per_epoch");
    self->batches_per_pass = (int64_t)stw_run_number(run, "batches_per_pass");
    self->is_shuffled = stw_run_number(run, "is_shuffled") != 0;
    const stw_tensor *files = stw_run_result(run, "files"),
                     *sizes = stw_run_result(run, "file_sizes");
    if (stw_tensor_dtype(files) != STW_STRING || stw_tensor_count(files) != stw_tensor_count(sizes))
        return stw_status_create(STW_DATA_LOSS, "its list of files is damaged");
    for (size_t i = 0; i < stw_tensor_count(files); i++)
        STW_TRY(check_file(((const stw_bytes *)stw_tensor_data(files))[i],
                           (int64_t)stw_tensor_number(sizes, i)));
    return NULL;
}

static stw_status *take_fingerprint(stw_exported_dataset *self) {
    static const char *const parts[] = {"start", "steps_per_epoch", "file_sizes"};
    for (size_t i = 0; i < STW_CLI_COUNT(parts); i++) {
        uint64_t part;
        STW_TRY(stw_tensorflow_fingerprint(self->engine, parts[i], &part));
        self->fingerprint = self->fingerprint * 31 + part;
    }
    return NULL;
}

static bool has_tensor(const stw_engine *engine, const char *name) {
    const stw_tensor_info *info = NULL;
    stw_status_free(stw_engine_describe(engine, name, &info));
    return info;
}

static stw_status *find_inputs(stw_exported_dataset *self, const stw_computation *computation) {
    self->count = computation->input_count;
    self->names = STW_CLI_NEW(const char *, self->count);
    self->tensors = STW_CLI_NEW(const stw_tensor *, self->count);
    self->fetches = stw_cli_require(stw_run_create());
    for (size_t i = 0; i < self->count; i++) {
        const char *input = computation->inputs[i].info.name;
        self->names[i] = stw_cli_format("next/%s", input);
        if (!has_tensor(self->engine, self->names[i]))
            return stw_status_format(STW_NOT_FOUND, "it has nothing for input '%s' of %s", input,
                                     computation->title);
        stw_run_fetch(self->fetches, self->names[i]);
    }
    return NULL;
}

static stw_status *set_up(stw_exported_dataset *self, const char *path,
                          const stw_computation *computation, int threads) {
    const stw_session_config config = stw_cli_session_config(threads);
    STW_TRY(stw_cli_open_model(path, NULL, NULL, &self->engine));
    STW_TRY(find_inputs(self, computation));
    STW_TRY(take_fingerprint(self));
    STW_TRY(stw_session_create(self->engine, &config, &self->session));
    stw_run *run = stw_run_create();
    stw_status *status = read_metadata(self, run);
    stw_run_destroy(run);
    if (status || self->batches_per_pass == 0 || self->batches_per_pass >= self->plan.parts)
        return status;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "its %" PRId64 " batches are too few for %" PRId64 " tasks",
                             self->batches_per_pass, self->plan.parts);
}

stw_status *stw_exported_dataset_open(const char *path, const stw_computation *computation,
                                      const stw_batch_plan *plan, int threads,
                                      stw_exported_dataset *out) {
    *out = (stw_exported_dataset){.plan = *plan, .next = -1, .saved_at = -1};
    out->plan.parts = MAX(plan->parts, 1);
    return stw_status_annotate(set_up(out, path, computation, threads), "the exported dataset");
}

void stw_exported_dataset_close(stw_exported_dataset *self) {
    stw_run_destroy(self->fetches);
    stw_status_warn(stw_session_finish(self->session, NULL));
    stw_engine_destroy(self->engine);
}

stw_status *stw_exported_dataset_has_weights(const char *path, bool *out) {
    stw_engine *engine;
    STW_TRY(stw_cli_open_model(path, NULL, NULL, &engine));
    *out = has_tensor(engine, "has_weights");
    stw_engine_destroy(engine);
    return NULL;
}
