#include "cli/tensorflow/resume_check.h"

#include <inttypes.h>
#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"
#include "cli/tensorflow/classes.h"

/* In the record's `ending`, until a restore or the first check overwrites it. */
enum { NO_RECORD = -1 };

typedef struct {
    const char *logdir;
    const stw_computation *computation;
    const stw_pipeline *pipeline;
    stw_run_record launched;
    stw_run_record *restored; /* a restore overwrites these four */
    uint64_t *fingerprints;
    uint64_t all_inputs; /* 0 unless a checkpoint has it */
    uint64_t classes;    /* their checksum */
    uint64_t launched_classes;
} resume_check;

static const char *compare(const char *changes, const char *what, int64_t before, int64_t now) {
    if (before == now) return changes;
    return stw_cli_append(
        changes, stw_cli_format("%s was %" PRId64 " and is now %" PRId64, what, before, now));
}

/* Combines the inputs' fingerprints by the order of their names and not by the names, since a model
 * that is exported again may number its inputs differently. */
static uint64_t fingerprint_all(const resume_check *self) {
    const stw_port *inputs = self->computation->inputs;
    uint64_t sum = 1;
    for (size_t i = 0; i < self->computation->input_count; i++) {
        uint64_t place = 0;
        for (size_t j = 0; j < self->computation->input_count; j++)
            place += strverscmp(inputs[j].info.name, inputs[i].info.name) < 0;
        sum += (2 * place + 1) * stw_pipeline_fingerprint(self->pipeline, i);
    }
    return sum;
}

static const char *compare_inputs(const resume_check *self, const char *changes) {
    if (self->all_inputs == fingerprint_all(self)) return changes;
    if (self->pipeline->exported && self->all_inputs != 0)
        return stw_cli_append(changes, "the exported dataset has other files, seeds or steps");
    const char *named = changes;
    for (size_t i = 0; i < self->computation->input_count; i++)
        if (self->fingerprints[i] != stw_pipeline_fingerprint(self->pipeline, i))
            named = stw_cli_append(named, stw_cli_format("input '%s' has other values",
                                                         self->computation->inputs[i].info.name));
    bool is_unnamed = named == changes && self->all_inputs != 0;
    return is_unnamed ? stw_cli_append(changes, "the inputs have other values") : named;
}

/* Returns a list of what differs from the checkpoint, or NULL if nothing does. */
static const char *list_changes(const resume_check *self) {
    const stw_run_record *before = self->restored, *now = &self->launched;
    if (before->input_count && now->input_count && !before->rows != !now->rows)
        return before->rows ? "it trained on --data, and that is gone"
                            : "it trained on the exported dataset, and --data is new";
    const char *changes = compare(NULL, "--batch-size", before->batch_size, now->batch_size);
    if ((before->seed == STW_NO_SHUFFLE) == (now->seed == STW_NO_SHUFFLE))
        changes = compare(changes, "--seed", before->seed, now->seed);
    else
        changes = stw_cli_append(changes, before->seed == STW_NO_SHUFFLE ? "--no-shuffle is gone"
                                                                         : "--no-shuffle is new");
    changes = compare(changes, "the number of inputs", before->input_count, now->input_count);
    changes = compare(changes, "the number of rows", before->rows, now->rows);
    if (before->rows == now->rows) changes = compare_inputs(self, changes);
    if (self->classes != self->launched_classes)
        changes = stw_cli_append(changes, "the class names are others");
    if (before->ranking_data && now->ranking_data && before->ranking_data != now->ranking_data)
        changes = stw_cli_append(changes,
                                 "the --eval-data that picks the best checkpoint has other values");
    return changes;
}

static stw_status *after_create_session(void *user, stw_context *context) {
    resume_check *self = user;
    if (self->restored->ending == NO_RECORD && stw_context_step(context) > 0 && self->launched.rows)
        stw_log(STW_LOG_WARNING,
                "another program began '%s', so its batch size, order and data cannot be checked; "
                "going on with batches of %" PRId64 ", %s",
                self->logdir, self->launched.batch_size,
                self->launched.seed == STW_NO_SHUFFLE ? "in the files' order" : "shuffled");
    const char *changes = list_changes(self);
    if (changes)
        return stw_status_format(
            STW_FAILED_PRECONDITION,
            "cannot resume '%s': %s. Undo that, or go on from its weights with "
            "a new --logdir and --warm-start '%s'",
            self->logdir, changes, self->logdir);

    stw_run_record merged = self->launched;
    if (!merged.ranking_data) merged.ranking_data = self->restored->ranking_data;
    *self->restored = merged;
    self->all_inputs = fingerprint_all(self);
    for (size_t i = 0; i < self->computation->input_count; i++)
        self->fingerprints[i] = stw_pipeline_fingerprint(self->pipeline, i);
    return NULL;
}

stw_status *stw_resume_check_model(stw_engine *engine, const stw_computation *computation,
                                   const char *accepted) {
    const char **settings = STW_CLI_NEW(const char *, computation->feed_count);
    for (size_t i = 0; i < computation->feed_count; i++)
        settings[i] = stw_cli_format("--feed %s=%s", computation->feeds[i].port.info.name,
                                     computation->feeds[i].text);
    stw_resume_check check = STW_RESUME_CHECK_INIT;
    check.name = computation->target;
    check.settings = settings;
    check.setting_count = computation->feed_count;
    check.accept_model = accepted;
    return stw_tensorflow_check_resumes(engine, &check);
}

stw_status *stw_resume_check_hook(stw_engine *engine, const char *logdir,
                                  const stw_training_data *data, stw_run_record *record,
                                  stw_hook **out) {
    const stw_computation *computation = &data->computation;
    resume_check *self = STW_CLI_NEW(resume_check, 1);
    *self = (resume_check){
        logdir,  computation, &data->pipeline,
        *record, record,      .fingerprints = STW_CLI_NEW(uint64_t, computation->input_count)};
    STW_TRY(stw_classes_track(data->classes, engine, &self->launched_classes));
    self->classes = self->launched_classes;
    if (self->classes)
        STW_TRY(stw_engine_track(engine, STW_RUN_RECORD "/class_checksum", &self->classes,
                                 sizeof self->classes, true));
    record->ending = NO_RECORD;
    /* Optional, so that a run which another program began can be taken over. */
    STW_TRY(stw_engine_track(engine, STW_RUN_RECORD, record, sizeof *record, true));
    STW_TRY(stw_engine_track(engine, STW_RUN_RECORD "/inputs", &self->all_inputs, sizeof(uint64_t),
                             true));
    for (size_t i = 0; i < computation->input_count; i++) {
        self->fingerprints[i] = stw_pipeline_fingerprint(&data->pipeline, i);
        const char *name =
            stw_cli_format(STW_RUN_RECORD "/data/%s", computation->inputs[i].info.name);
        STW_TRY(stw_engine_track(engine, name, &self->fingerprints[i], sizeof(uint64_t), true));
    }
    stw_hook_vtable vtable = STW_HOOK_VTABLE_INIT;
    vtable.after_create_session = after_create_session;
    return stw_hook_create(&vtable, self, out);
}
