/* Restores a Keras model. Its checkpoint keys are positions in lists, so they identify a variable
 * only in the very model that saved them. */
#include <string.h>

#include <steward/log.h>

#include "tensorflow/keras/transfer.h"

static stw_status *match_keys(stw_keras_transfer *self) {
    for (size_t i = 0; i < self->model->count; i++) {
        const char *key = self->model->entries[i].key;
        self->from[i] = *key ? stw_keras_entry_at(&self->source, key) : NULL;
        if (*key && !self->from[i]) return stw_status_format(STW_NOT_FOUND, "it lacks '%s'", key);
    }
    return NULL;
}

static stw_status *match_layers(stw_keras_transfer *self, const char **out_mismatch) {
    memset(self->from, 0, self->model->count * sizeof(void *));
    STW_TRY(stw_status_annotate(stw_keras_match_weights(self, &(stw_warm_start){0}),
                                "only a --warm-start with a new --logdir can go on from it"));
    stw_keras_match_rest(self);
    return stw_keras_match_optimizers(self, out_mismatch);
}

/* Refuses a model that has both gained and lost layers, since they may only have been renamed.
 * Starting them cold would lose their training, and retention would soon delete the last checkpoint
 * that has it. */
static stw_status *match_changed(stw_keras_transfer *self) {
    const char *mismatch, *cold, *unused;
    STW_TRY(match_layers(self, &mismatch));
    STW_TRY(stw_keras_list_cold(self, STW_KERAS_WEIGHTS, &cold));
    STW_TRY(stw_keras_list_unused(self, &unused));
    if (*cold && *unused)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the model has new layers (%s) and lacks trained ones (%s). Give "
                                 "layers that stay their old names, or use a new --logdir and "
                                 "--warm-start",
                                 cold, unused);
    if (mismatch) stw_log(STW_LOG_WARNING, "the optimizer does not fit: %s", mismatch);
    return stw_keras_report(self, STW_KERAS_EVERYTHING);
}

static stw_status *match_unknown(stw_keras_transfer *self, stw_keras_extent needed) {
    const char *cold;
    STW_TRY(match_layers(self, &(const char *){NULL}));
    STW_TRY(stw_keras_list_cold(self, needed, &cold));
    if (!*cold) return NULL;
    return stw_status_format(STW_NOT_FOUND,
                             "it has nothing for: %s. Use the export that trained it, or a new run "
                             "directory and a warm start",
                             cold);
}

/* A fingerprint does not cover names, so layers that only swapped theirs would swap weights. */
static stw_status *check_order(const stw_keras_transfer *self) {
    const char *moved = stw_keras_find_moved_layer(self);
    if (!moved) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the model has changed: layer '%s' has moved. Undo that, or use a new "
                             "--logdir and --warm-start",
                             moved);
}

stw_status *stw_keras_match_all(stw_keras_transfer *self, stw_keras_likeness likeness,
                                stw_keras_extent needed) {
    bool is_same = likeness == STW_KERAS_SAME_MODEL;
    if (is_same) STW_TRY(check_order(self));
    if (is_same && self->source.is_described) return match_keys(self);
    if (!self->source.is_described && stw_keras_match_legacy(self, is_same)) return NULL;
    return likeness == STW_KERAS_CHANGED_MODEL ? match_changed(self) : match_unknown(self, needed);
}

static bool keeps_keys(const stw_keras_transfer *self, const stw_tf_value *values) {
    for (size_t i = 0; i < self->model->count; i++) {
        const char *key = self->model->entries[i].key;
        if (*key && (values[i].bundle != self->source.bundle || strcmp(values[i].key, key) != 0))
            return false;
    }
    return true;
}

/* Restores what has no Keras entry: the global step, and any tables. Only the model's restore op
 * can set a table, so a table must still hold what it held at the export. */
static stw_status *assign_others(stw_tf_model *model, const stw_keras_transfer *self,
                                 stw_tf_assigner *assigner) {
    const stw_bundle *source = self->source.bundle, *origin = self->model->bundle;
    const stw_tensor_info *entry;
    for (size_t i = 0; (entry = stw_bundle_entry(source, i)); i++) {
        const char *key = entry->name;
        if (strcmp(key, STW_TF_OBJECT_GRAPH) == 0 || stw_keras_entry_at(&self->source, key))
            continue;
        bool is_variable = false, is_same = true;
        const stw_variable *variable;
        for (size_t j = 0; !is_variable && (variable = stw_engine_variable(model->engine, j)); j++)
            is_variable = variable->key && strcmp(variable->key, key) == 0;
        if (is_variable)
            STW_TRY(stw_tf_assign(assigner, key, (stw_tf_value){source, key}));
        else if (stw_bundle_find(origin, key))
            STW_TRY(stw_tf_values_equal((stw_tf_value){source, key}, (stw_tf_value){origin, key},
                                        &is_same));
        if (!is_same)
            return stw_status_format(STW_UNIMPLEMENTED,
                                     "its table '%s' cannot be carried into a model with other "
                                     "variables; use a new run directory and a warm start",
                                     key);
    }
    return NULL;
}

static stw_status *initialise(stw_tf_model *model, stw_session *session) {
    const char *op;
    pthread_mutex_lock(&model->mutex);
    stw_status *status = stw_tf_default_op(model, STW_OP_INIT, NULL, &op);
    pthread_mutex_unlock(&model->mutex);
    return status ? status : stw_tf_origin_error(model, stw_session_run_op(session, op));
}

static stw_status *load(stw_tf_model *model, stw_keras_transfer *self, const stw_restore *restore,
                        stw_keras_likeness likeness) {
    if (!self->model || !self->source.is_from_exporter) return restore->by_keys(restore);
    if (likeness == STW_KERAS_SAME_MODEL && self->source.is_described) {
        STW_TRY(check_order(self));
        return restore->by_keys(restore);
    }
    stw_tf_value *values;
    STW_TRY(stw_keras_match_all(self, likeness, STW_KERAS_EVERYTHING));
    STW_TRY(stw_keras_values(self, &values));
    if (keeps_keys(self, values)) return restore->by_keys(restore);
    STW_TRY(initialise(model, restore->session));
    STW_TRY(stw_keras_assign(self, values, restore->session));
    stw_tf_assigner assigner = {.session = restore->session};
    return stw_tf_assigner_finish(&assigner, assign_others(model, self, &assigner));
}

stw_status *stw_keras_restore(stw_tf_model *model, const stw_restore *restore,
                              const stw_bundle *source, stw_keras_likeness likeness) {
    stw_keras_transfer transfer;
    stw_status *status = stw_keras_transfer_open(model, source, &transfer);
    if (!status) status = load(model, &transfer, restore, likeness);
    stw_keras_transfer_close(&transfer);
    return status;
}
