#include "cli/tensorflow/resume_check.h"

#include <inttypes.h>

#include "cli/memory.h"

typedef struct {
    const char *logdir;
    const stw_computation *computation;
    const stw_dataset *dataset;
    stw_run_record launched;
    stw_run_record *restored; /* a restore overwrites these three */
    uint64_t *fingerprints;
    uint64_t restored_model;
    uint64_t launched_model;
} resume_check;

static const char *compare(const char *changes, const char *what, int64_t before, int64_t now) {
    if (before == now) return changes;
    return stw_cli_append(
        changes, stw_cli_format("%s was %" PRId64 " and is now %" PRId64, what, before, now));
}

/* NULL if there are none. */
static const char *list_changes(const resume_check *self) {
    const stw_run_record *before = self->restored, *now = &self->launched;
    const char *changes = compare(NULL, "--batch-size", before->batch_size, now->batch_size);
    changes = compare(changes, "--seed", before->seed, now->seed);
    changes = compare(changes, "the number of inputs", before->input_count, now->input_count);
    changes = compare(changes, "the number of rows", before->rows, now->rows);
    for (size_t i = 0; before->rows == now->rows && i < self->computation->input_count; i++)
        if (self->fingerprints[i] != stw_dataset_fingerprint(self->dataset, i))
            changes =
                stw_cli_append(changes, stw_cli_format("input '%s' has other values",
                                                       self->computation->inputs[i].info.name));
    if (before->ranking_data && now->ranking_data && before->ranking_data != now->ranking_data)
        changes = stw_cli_append(changes,
                                 "the --eval-data that picks the best checkpoint has other values");
    if (self->restored_model != self->launched_model)
        changes = stw_cli_append(changes, "the model has other ops, constants or learning rate");
    return changes;
}

static stw_status *after_create_session(void *user, stw_context *context) {
    (void)context;
    resume_check *self = user;
    const char *changes = list_changes(self);
    if (changes)
        return stw_status_format(
            STW_FAILED_PRECONDITION,
            "cannot resume '%s': %s. Undo that, or go on from its weights with "
            "a new --logdir and --warm-start '%s'",
            self->logdir, changes, self->logdir);

    /* This launch may have more steps or more patience, but an input that has ended stays so. */
    stw_run_record merged = self->launched;
    if (self->restored->ending == STW_INPUT_ENDED) merged.ending = STW_INPUT_ENDED;
    if (!merged.ranking_data) merged.ranking_data = self->restored->ranking_data;
    *self->restored = merged;
    return NULL;
}

stw_status *stw_resume_check_hook(stw_engine *engine, const char *logdir,
                                  const stw_computation *computation, const stw_supply *supply,
                                  stw_run_record *record, stw_hook **out) {
    resume_check *self = STW_CLI_NEW(resume_check, 1);
    *self = (resume_check){
        logdir,  computation, supply->dataset,
        *record, record,      .fingerprints = STW_CLI_NEW(uint64_t, computation->input_count)};
    STW_TRY(stw_tensorflow_fingerprint(engine, computation->target, &self->launched_model));
    self->restored_model = self->launched_model;
    /* Optional, so that a run which another program began can be taken over. */
    STW_TRY(stw_engine_track(engine, STW_RUN_RECORD, record, sizeof *record, true));
    STW_TRY(stw_engine_track(engine, stw_cli_format(STW_MODEL_RECORD "%s", computation->target),
                             &self->restored_model, sizeof(uint64_t), true));
    for (size_t i = 0; i < computation->input_count; i++) {
        self->fingerprints[i] = stw_dataset_fingerprint(supply->dataset, i);
        const char *name =
            stw_cli_format(STW_RUN_RECORD "/data/%s", computation->inputs[i].info.name);
        STW_TRY(stw_engine_track(engine, name, &self->fingerprints[i], sizeof(uint64_t), true));
    }
    stw_hook_vtable vtable = STW_HOOK_VTABLE_INIT;
    vtable.after_create_session = after_create_session;
    return stw_hook_create(&vtable, self, out);
}
