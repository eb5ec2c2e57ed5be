#include "tensorflow/resume/resume.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <steward/log.h>

#include "base/proto.h"
#include "session/session.h"
#include "tensorflow/resume/fingerprint.h"
#include "tensorflow/resume/graph_hash.h"
#include "tensorflow/resume/parts.h"

/* The tracked state in which the command of Steward 0.1.0 kept its fingerprint. The name of the
 * signature or op follows this prefix. */
#define LEGACY_FINGERPRINT "steward/train/model/"

/* ---- Comparing with a checkpoint ---- */

typedef struct {
    stw_tf_model *model;
    const Stw__Note *note;
    Stw__Provenance *stored;
    stw_tf_pool pool;
    bool has_same_graph; /* so only rates and settings may have changed */
    const char *changes; /* NULL if there are none */
} comparison;

static stw_status *begin_comparison(stw_tf_model *model, const Stw__Note *note, comparison *out) {
    *out = (comparison){
        model, note, .stored = stw__provenance__unpack(NULL, note->engine.len, note->engine.data)};
    if (out->stored) return NULL;
    return stw_status_format(STW_INTERNAL, "cannot decode its record of the model");
}

static stw_status *end_comparison(comparison *c, stw_status *outcome) {
    stw_proto_free(c->stored);
    stw_tf_pool_free(&c->pool);
    return outcome;
}

/* NULL if Steward 0.1.0 did not write the checkpoint, or not through the command. */
static const Stw__Note__State *legacy_fingerprint_in(const Stw__Note *note) {
    for (size_t i = 0; i < note->n_state; i++)
        if (strncmp(note->state[i]->name, LEGACY_FINGERPRINT, strlen(LEGACY_FINGERPRINT)) == 0)
            return note->state[i];
    return NULL;
}

/* The signature or op that trained the checkpoint, or NULL. */
static const char *trained_by(const comparison *c) {
    const Stw__Note__State *legacy = legacy_fingerprint_in(c->note);
    if (c->stored->fingerprint) return c->stored->fingerprint->target;
    return legacy ? legacy->name + strlen(LEGACY_FINGERPRINT) : NULL;
}

static stw_status *compare_legacy(comparison *c, const Stw__Note__State *stored, const char *name) {
    uint64_t now;
    pthread_mutex_lock(&c->model->mutex);
    stw_status *status = stw_tf_legacy_fingerprint(c->model, name, &now);
    pthread_mutex_unlock(&c->model->mutex);
    if (stored->value.len != sizeof now || memcmp(stored->value.data, &now, sizeof now) != 0)
        c->changes = "it has other ops, constants or learning rate";
    c->has_same_graph = !c->changes;
    return stw_tf_origin_error(c->model, status);
}

static stw_status *compare(comparison *c, const Stw__Fingerprint *now) {
    const Stw__Fingerprint *before = c->stored->fingerprint;
    if (!now || !trained_by(c)) return NULL;
    if (!before) return compare_legacy(c, legacy_fingerprint_in(c->note), now->target);
    c->has_same_graph = before->graph == now->graph;
    if (c->has_same_graph && before->rates == now->rates && before->settings == now->settings)
        return NULL;
    return stw_tf_describe_changes(before, now, &c->pool, &c->changes);
}

/* Compares all but the settings, for a model that is not being trained and so has none. */
static stw_status *compare_without_settings(comparison *c) {
    const stw_resume_check check = {.name = trained_by(c)};
    if (!check.name || !stw_tf_has_signature(c->model, check.name)) return NULL;
    Stw__Fingerprint now, *before = c->stored->fingerprint;
    pthread_mutex_lock(&c->model->mutex);
    stw_status *status = stw_tf_take_fingerprint(c->model, &check, &c->pool, &now);
    pthread_mutex_unlock(&c->model->mutex);
    if (before) before->settings = now.settings;
    for (size_t i = 0; before && i < before->n_part; i++)
        if (before->part[i]->kind == STW_PART(SETTING)) before->part[i]->count = 0;
    return status ? status : compare(c, &now);
}

static stw_keras_likeness likeness_of(const comparison *c) {
    return c->has_same_graph ? STW_KERAS_SAME_MODEL : STW_KERAS_UNKNOWN_MODEL;
}

stw_status *stw_tf_likeness(stw_tf_model *model, const stw_checkpoint *checkpoint,
                            stw_keras_likeness *out) {
    comparison c;
    STW_TRY(begin_comparison(model, checkpoint->note, &c));
    stw_status *status = compare_without_settings(&c);
    *out = likeness_of(&c);
    return end_comparison(&c, status);
}

static stw_status *check_trained(stw_tf_model *model, const Stw__Note *note) {
    comparison c;
    STW_TRY(begin_comparison(model, note, &c));
    stw_status *status = compare_without_settings(&c);
    if (!status && c.changes)
        status = stw_status_format(STW_INVALID_ARGUMENT,
                                   "it trained another model, and in this one %s", c.changes);
    return end_comparison(&c, status);
}

stw_status *stw_tensorflow_check_trained(const stw_engine *engine, const char *prefix) {
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open(prefix, &checkpoint);
    if (!status) status = check_trained(model, checkpoint.note);
    stw_checkpoint_close(&checkpoint);
    return status;
}

/* ---- Restoring ---- */

/* --accept-model must name this very model, so that a flag left in a job's script does not accept a
 * later change. */
static stw_status *check_accepted(const comparison *c) {
    const stw_tf_launch *launch = &c->model->launch;
    const Stw__Fingerprint *now = launch->fingerprint;
    char name[16];
    (void)snprintf(name, sizeof name, "%012" PRIx64,
                   stw_tf_mix(stw_tf_mix(now->graph, now->rates), now->settings) >> 16);
    if (strcmp(launch->accepted, name) != 0)
        return stw_status_format(
            STW_FAILED_PRECONDITION,
            "the model has changed: %s. Undo that; or keep the step, the data position and the "
            "optimizer with --accept-model %s; or start from its weights with a new --logdir and "
            "--warm-start",
            c->changes, name);
    return NULL;
}

static bool has_rate(const Stw__Fingerprint *in, const Stw__Fingerprint__Part *rate) {
    for (size_t i = 0; in && i < in->n_part; i++)
        if (in->part[i]->kind == rate->kind && in->part[i]->hash == rate->hash) return true;
    return false;
}

/* Assigns only the learning rates that the new model changed. The others keep their restored
 * values, which the program may have adjusted. */
static stw_status *assign_new_rates(const comparison *c, stw_tf_assigner *assigner) {
    const Stw__Fingerprint *now = c->model->launch.fingerprint;
    const stw_bundle *origin = c->model->origin.opened;
    const stw_variable *variable;
    for (size_t i = 0; (variable = stw_engine_variable(c->model->engine, i)); i++) {
        bool is_new = stw_tf_is_fixed_rate(variable, origin);
        for (size_t j = 0; is_new && j < now->n_part; j++)
            is_new = strcmp(now->part[j]->name, variable->info.name) != 0 ||
                     now->part[j]->kind != STW_PART(LEARNING_RATE) ||
                     !has_rate(c->stored->fingerprint, now->part[j]);
        if (is_new)
            STW_TRY(stw_tf_assign(assigner, variable->key, (stw_tf_value){origin, variable->key}));
    }
    return NULL;
}

static stw_status *restore_compared(comparison *c, const stw_restore *restore) {
    const stw_bundle *bundle = restore->bundle;
    stw_tf_launch *launch = &c->model->launch;
    STW_TRY(restore->is_resume ? compare(c, launch->fingerprint) : compare_without_settings(c));
    if (restore->is_resume && c->changes) {
        STW_TRY(check_accepted(c));
        *restore->may_drop = restore->session->has_changed_model = true;
        STW_TRY(
            stw_keras_restore(c->model, restore, bundle,
                              c->has_same_graph ? STW_KERAS_SAME_MODEL : STW_KERAS_CHANGED_MODEL));
        stw_log(STW_LOG_WARNING, "going on with a changed model: %s", c->changes);
        stw_tf_assigner assigner = {.session = restore->session};
        STW_TRY(stw_tf_assigner_finish(&assigner, assign_new_rates(c, &assigner)));
    } else {
        STW_TRY(stw_keras_restore(c->model, restore, bundle, likeness_of(c)));
        if (c->changes)
            stw_log(STW_LOG_WARNING, "another model trained '%s', and in this one %s",
                    restore->prefix, c->changes);
    }
    if (!restore->is_resume || !c->stored->machine ||
        atomic_exchange(&launch->has_compared_machines, true))
        return NULL;
    return stw_tf_compare_machines(c->stored->machine, &launch->machine);
}

stw_status *stw_tf_restore_whole(void *self, const stw_restore *restore) {
    STW_TRY(stw_tf_record(self, &(stw_bytes){0}));
    stw_bytes bytes = stw_bundle_note(restore->bundle);
    Stw__Note *note = stw__note__unpack(NULL, bytes.size, (const uint8_t *)bytes.data);
    if (!note) return stw_out_of_memory(); /* the core has decoded it already */
    comparison c;
    stw_status *status = begin_comparison(self, note, &c);
    if (!status) status = end_comparison(&c, restore_compared(&c, restore));
    stw_proto_free(note);
    return status;
}
