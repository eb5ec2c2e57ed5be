#include "tensorflow/snapshot.h"

#include <stdlib.h>

#include "base/tensor.h"
#include "tensorflow/builder.h"
#include "tensorflow/convert.h"

/* Returns a snapshot's size in bytes, or 0 if something that the saver writes cannot be copied. */
static size_t size_of_copy(const stw_tf_saver *saver) {
    size_t size = 0;
    for (size_t i = 0; i < saver->entries.count; i++) {
        const stw_tensor_info *entry = &saver->entries.items[i];
        if (!stw_map_get_text(&saver->sources, entry->name)) return 0;
        if (stw_dtype_size(entry->dtype) == 0) return 0;
        size += stw_tensor_info_size(entry);
    }
    return size;
}

static bool can_snapshot(const stw_tf_saver *saver, stw_session *session) {
    return size_of_copy(saver) >= STW_TF_LARGE_STATE && stw_tf_local_handle(session);
}

/* After a sparse update, a plain read would copy the variable into fresh memory. */
static TF_Output add_shared_read(stw_tf_builder *builder, const stw_tf_variable *variable) {
    TF_Output sharing = STW_TF_ADD(builder, "DisableCopyOnRead", .inputs = {variable->handle});
    return stw_tf_add_read(builder, variable, &(stw_tf_ops){.list = {&sharing.oper, 1, 1}});
}

static stw_status *build_reads(stw_tf_snapshot *self, stw_tf_model *model,
                               const stw_tf_saver *saver) {
    if (self->reads.count > 0) return NULL;
    STW_TRY(STW_RESERVE(&self->reads, saver->entries.count));
    stw_tf_builder builder = {model, .prefix = STW_TF_RUN_PREFIX};
    pthread_mutex_lock(&model->mutex);
    for (size_t i = 0; i < saver->entries.count; i++) {
        TF_Operation *source = stw_map_get_text(&saver->sources, saver->entries.items[i].name);
        const stw_tf_variable *variable = stw_tf_variable_of(model, source);
        self->reads.items[i] = variable && variable->is_resource
                                   ? add_shared_read(&builder, variable)
                                   : (TF_Output){source, 0};
    }
    pthread_mutex_unlock(&model->mutex);
    if (!builder.status) self->reads.count = saver->entries.count;
    return builder.status;
}

/* Takes a string tensor out of `value`, and borrows any other. */
static stw_status *add_to_copy(stw_snapshot *copy, TF_Tensor **value) {
    int64_t dims[STW_MAX_RANK];
    stw_tensor_info info = stw_tf_tensor_info(*value, dims);
    if (info.dtype != STW_STRING) return stw_snapshot_add_later(copy, &info, TF_TensorData(*value));
    stw_tensor *taken;
    stw_status *status = stw_tf_tensor_take(*value, &taken);
    *value = NULL;
    if (!status) stw_snapshot_adopt(copy, taken);
    return status;
}

static stw_status *copy_values(stw_tf_snapshot *self, TF_Tensor **values, size_t limit,
                               const stw_tensor *const **out) {
    size_t size = 0;
    for (size_t i = 0; i < self->reads.count; i++)
        if (TF_TensorType(values[i]) != TF_STRING) size += TF_TensorByteSize(values[i]);
    if (size > limit || !stw_snapshot_reset(self->copy, self->reads.count, size)) return NULL;
    for (size_t i = 0; i < self->reads.count; i++) STW_TRY(add_to_copy(self->copy, &values[i]));
    stw_snapshot_copy(self->copy);
    *out = stw_snapshot_tensors(self->copy);
    return NULL;
}

/* Fetches the values, and copies them unless `out` is NULL. They share the variables' memory, so
 * they are released before the next step. Otherwise that step would copy each resource variable,
 * and change each reference variable while it is being written. */
static stw_status *fetch_values(stw_tf_snapshot *self, stw_session *session, size_t limit,
                                const stw_tensor *const **out) {
    TF_Tensor **values = calloc(self->reads.count + 1, sizeof(void *));
    if (!values) return stw_out_of_memory();
    TF_Status *outcome = TF_NewStatus();
    TF_SessionRun(stw_tf_local_handle(session), NULL, NULL, NULL, 0, self->reads.items, values,
                  (int)self->reads.count, NULL, 0, NULL, outcome);
    stw_status *status = stw_tf_status(outcome);
    if (!status && out) status = copy_values(self, values, limit, out);
    for (size_t i = 0; i < self->reads.count; i++) TF_DeleteTensor(values[i]);
    free(values);
    return status;
}

stw_status *stw_tf_snapshot_take(stw_tf_snapshot *self, stw_tf_model *model,
                                 const stw_tf_saver *saver, stw_session *session, size_t limit,
                                 const stw_tensor *const **out) {
    if (!can_snapshot(saver, session)) return NULL;
    if (!self->copy) STW_TRY(stw_snapshot_create(&self->copy));
    if (!stw_snapshot_admit(self->copy, size_of_copy(saver), limit)) return NULL;
    STW_TRY(build_reads(self, model, saver));
    return fetch_values(self, session, limit, out);
}

stw_status *stw_tf_snapshot_expect(stw_tf_snapshot *self, stw_tf_model *model,
                                   const stw_tf_saver *saver, stw_session *session, size_t limit) {
    if (!can_snapshot(saver, session) || size_of_copy(saver) > limit) return NULL;
    if (!self->copy) STW_TRY(stw_snapshot_create(&self->copy));
    STW_TRY(build_reads(self, model, saver));
    stw_snapshot_warm_up(self->copy, self->reads.count, size_of_copy(saver));
    /* TensorFlow takes 10 to 30 ms to prepare each new kind of run, so do that before a save. */
    return fetch_values(self, session, limit, NULL);
}

void stw_tf_snapshot_free(stw_tf_snapshot *self) {
    free(self->reads.items);
    stw_snapshot_destroy(self->copy);
}
