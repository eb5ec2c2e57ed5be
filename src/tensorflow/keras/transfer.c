#include "tensorflow/keras/transfer.h"

#include <fnmatch.h>
#include <string.h>

#include <steward/log.h>

/* Gives the model's identity, read on first use, or NULL unless steward_keras exported it. */
static stw_status *identify(stw_tf_model *model, const stw_keras_identity **out) {
    const stw_bundle *origin;
    STW_TRY(stw_tf_origin_bundle(model, &origin));
    if (origin && !model->keras.bundle) {
        stw_status *status = stw_keras_identity_read(origin, &model->keras);
        if (status) stw_keras_identity_free(&model->keras);
        STW_TRY(stw_tf_origin_error(model, status));
    }
    *out = model->keras.is_from_exporter ? &model->keras : NULL;
    return NULL;
}

stw_status *stw_tensorflow_variable_role(const stw_engine *engine, const char *key,
                                         const char **out) {
    *out = NULL;
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    const stw_keras_identity *identity = NULL;
    pthread_mutex_lock(&model->mutex);
    stw_status *status = identify(model, &identity);
    const stw_keras_entry *entry = identity && key ? stw_keras_entry_at(identity, key) : NULL;
    if (entry && !(*out = stw_keras_entry_title(entry, &model->pool))) status = stw_out_of_memory();
    pthread_mutex_unlock(&model->mutex);
    return status;
}

stw_status *stw_keras_transfer_open(stw_tf_model *model, const stw_bundle *source,
                                    stw_keras_transfer *out) {
    *out = (stw_keras_transfer){0};
    pthread_mutex_lock(&model->mutex);
    stw_status *status = identify(model, &out->model);
    pthread_mutex_unlock(&model->mutex);
    if (status || !out->model) return status;
    out->from = stw_tf_pool_allocate(&out->pool, out->model->count, sizeof(void *));
    return out->from ? stw_keras_identity_read(source, &out->source) : stw_out_of_memory();
}

void stw_keras_transfer_close(stw_keras_transfer *self) {
    stw_keras_identity_free(&self->source);
    stw_tf_pool_free(&self->pool);
}

stw_status *stw_keras_values(stw_keras_transfer *self, stw_tf_value **out) {
    const stw_keras_entry *entries = self->model->entries;
    stw_tf_value *values = *out = STW_TF_NEW(&self->pool, stw_tf_value, self->model->count);
    if (!values) return stw_out_of_memory();
    for (size_t i = 0; i < self->model->count; i++)
        values[i] = self->from[i] && !entries[i].is_constant
                        ? (stw_tf_value){self->source.bundle, self->from[i]->key}
                        : (stw_tf_value){self->model->bundle, entries[i].key};
    /* A cold moving average must start at its weight's new value. */
    for (size_t i = 0; i < self->model->count; i++)
        if (entries[i].is_copy && entries[i].weight && !self->from[i])
            values[i] = values[entries[i].weight - entries];
    return NULL;
}

/* The model may know which slot is an average where the source's names do not tell. */
static const stw_keras_entry *find_average(const stw_keras_transfer *self,
                                           const stw_keras_entry *weight) {
    const stw_keras_entry *theirs =
        stw_keras_average_of(&self->source, *stw_keras_from(self, weight));
    const stw_keras_entry *ours = theirs ? NULL : stw_keras_average_of(self->model, weight);
    return ours ? *stw_keras_from(self, ours) : theirs;
}

static bool has_unknown_averages(const stw_keras_identity *source) {
    STW_KERAS_FOR_EACH (entry, source) {
        if (!source->is_described && !entry->weight && fnmatch("*_average", entry->name, 0) == 0)
            return true;
    }
    return false;
}

/* Before the first step, the averages are zeros. */
stw_status *stw_keras_take_averages(stw_keras_transfer *self, bool *out_has_any) {
    *out_has_any = false;
    double steps;
    STW_TRY(stw_keras_count_main_steps(&self->source, &steps));
    STW_KERAS_FOR_EACH (own, self->model) {
        if (steps == 0 || own->role != STW_KERAS_WEIGHT || !*stw_keras_from(self, own)) continue;
        const stw_keras_entry *average = find_average(self, own);
        if (average) *stw_keras_from(self, own) = average;
        *out_has_any |= average != NULL;
    }
    if (!*out_has_any && steps > 0 && has_unknown_averages(&self->source))
        stw_log(STW_LOG_WARNING,
                "taking the raw weights, since Steward 0.1.0 did not record whose moving averages "
                "are which. For those, export the model again, and give that to `steward export`");
    return NULL;
}

stw_status *stw_keras_assign(const stw_keras_transfer *self, const stw_tf_value *values,
                             stw_session *session) {
    stw_tf_assigner assigner = {.session = session};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < self->model->count; i++) {
        const char *key = self->model->entries[i].key;
        if (*key && values[i].key != key) status = stw_tf_assign(&assigner, key, values[i]);
    }
    return stw_tf_assigner_finish(&assigner, status);
}
