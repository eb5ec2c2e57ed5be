#include "tensorflow/loader.h"

#include <stdlib.h>

#include <steward/bundle.h>

#include "base/tensor.h"
#include "base/thread.h"
#include "tensorflow/convert.h"

/* ---- Planning ---- */

/* A resource variable adopts the buffer that it is fed. A reference variable would copy it. */
static bool can_load(const stw_tf_variable *variable) {
    return variable->is_resource && !*variable->slice &&
           stw_dtype_size(variable->base.info.dtype) > 0;
}

static stw_status *list_entries(stw_tf_loader *loader, const stw_tf_model *model,
                                const stw_tf_saver *saver, stw_map *assigned) {
    STW_TRY(STW_RESERVE(&loader->entries, model->variables.count + saver->entries.count));
    for (size_t i = 0; i < model->variables.count; i++) {
        stw_tf_variable *variable = model->variables.items[i];
        if (!variable->base.key) continue;
        STW_TRY(stw_map_put_text(assigned, variable->base.key, variable));
        loader->entries.items[loader->entries.count++] =
            (stw_tf_saved){variable, variable->base.key};
        loader->size += stw_tensor_info_size(&variable->base.info);
    }
    loader->variable_count = loader->entries.count;
    for (size_t i = 0; i < saver->entries.count; i++) {
        const char *key = saver->entries.items[i].name;
        if (!stw_map_get_text(assigned, key))
            loader->entries.items[loader->entries.count++] = (stw_tf_saved){NULL, key};
    }
    return NULL;
}

stw_status *stw_tf_loader_plan(stw_tf_loader *loader, const stw_tf_model *model,
                               const stw_tf_saver *saver) {
    if (model->own_saver.save && !model->own_saver.only_assigns) return NULL;
    for (size_t i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->base.key && !can_load(model->variables.items[i]))
            return NULL;
    stw_map assigned = {0};
    stw_status *status = list_entries(loader, model, saver, &assigned);
    stw_map_free(&assigned);
    return status;
}

void stw_tf_loader_free(stw_tf_loader *loader) {
    free(loader->entries.items);
}

/* ---- Reading ---- */

/* One restore, with the parallel arrays that TF_SessionRun takes. */
typedef struct load {
    const stw_tf_loader *loader;
    const stw_bundle *bundle;
    TF_Tensor **values;
    TF_Output *feeds;
    const TF_Operation **assigns;
} load;

static stw_status *read_strings(const stw_bundle *bundle, const char *key, TF_Tensor **out) {
    stw_tensor *tensor;
    STW_TRY(stw_bundle_read(bundle, key, &tensor));
    stw_status *status = stw_tf_tensor_from(tensor, out);
    stw_tensor_destroy(tensor);
    return status;
}

/* The memory must be TensorFlow's own, or the variable's first update would copy it. */
static stw_status *read_numbers(const stw_bundle *bundle, const stw_tensor_info *saved,
                                TF_Tensor **out) {
    enum { MIN_HUGE_PAGE_TENSOR = 4 * STW_HUGE_PAGE_SIZE }; /* a process has a limit on mappings */
    size_t size = stw_tensor_info_size(saved);
    void *data;
    STW_TRY(stw_tf_tensor_allocate(saved, size, out, &data));
    if (size >= MIN_HUGE_PAGE_TENSOR) stw_prefer_huge_pages(data, size);
    return stw_bundle_read_into(bundle, saved->name, data, size);
}

static stw_status *read_entry(void *user, size_t index) {
    const load *self = user;
    const stw_tf_saved *entry = &self->loader->entries.items[index];
    if (!entry->variable) return stw_bundle_verify(self->bundle, entry->key);
    const stw_tensor_info *saved = stw_bundle_find(self->bundle, entry->key);
    return saved->dtype == STW_STRING ? read_strings(self->bundle, entry->key, &self->values[index])
                                      : read_numbers(self->bundle, saved, &self->values[index]);
}

/* ---- Assigning ---- */

static stw_status *find_assigns(const load *self, stw_tf_model *model) {
    for (size_t i = 0; i < self->loader->variable_count; i++) {
        stw_tf_variable *variable = self->loader->entries.items[i].variable;
        STW_TRY(stw_tf_variable_prepare_assign(model, variable));
        self->feeds[i] = variable->new_value;
        self->assigns[i] = variable->assign;
    }
    return NULL;
}

static stw_status *read_and_assign(load *self, stw_tf_model *model, TF_Session *session) {
    const stw_tf_loader *loader = self->loader;
    if (!self->values || !self->feeds || !self->assigns) return stw_out_of_memory();
    STW_TRY(stw_for_each_on_cores(loader->entries.count, loader->size, read_entry, self));
    pthread_mutex_lock(&model->mutex);
    stw_status *status = find_assigns(self, model);
    pthread_mutex_unlock(&model->mutex);
    STW_TRY(status);

    TF_Status *outcome = TF_NewStatus();
    int count = (int)loader->variable_count;
    TF_SessionRun(session, NULL, self->feeds, self->values, count, NULL, NULL, 0, self->assigns,
                  count, NULL, outcome);
    return stw_tf_status(outcome);
}

static stw_status *load_bundle(const stw_tf_loader *loader, const stw_bundle *bundle,
                               stw_tf_model *model, TF_Session *session) {
    size_t count = loader->variable_count;
    load self = {loader, bundle, calloc(count, sizeof(void *)), calloc(count, sizeof(TF_Output)),
                 calloc(count, sizeof(void *))};
    stw_status *status = read_and_assign(&self, model, session);
    for (size_t i = 0; self.values && i < count; i++) TF_DeleteTensor(self.values[i]);
    free(self.values);
    free(self.feeds);
    free(self.assigns);
    return status;
}

/* If a variable is missing or has another type, the restore op runs instead and reports it. */
static bool has_every_variable(const stw_tf_loader *loader, const stw_bundle *bundle) {
    for (size_t i = 0; i < loader->variable_count; i++) {
        const stw_tf_saved *entry = &loader->entries.items[i];
        const stw_tensor_info *saved = stw_bundle_find(bundle, entry->key);
        if (!saved || saved->dtype != entry->variable->base.info.dtype) return false;
    }
    return true;
}

stw_status *stw_tf_loader_run(const stw_tf_loader *loader, stw_tf_model *model,
                              stw_session *session, const char *prefix, bool *out_is_done) {
    TF_Session *handle = stw_tf_local_handle(session);
    *out_is_done = false;
    if (!handle || loader->size < STW_TF_LARGE_STATE) return NULL;
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    *out_is_done = has_every_variable(loader, bundle);
    stw_status *status = *out_is_done ? load_bundle(loader, bundle, model, handle) : NULL;
    stw_bundle_close(bundle);
    return status;
}
