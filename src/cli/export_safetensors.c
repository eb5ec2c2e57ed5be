#include "cli/export_safetensors.h"

#include <stdlib.h>

#include <steward/log.h>

#include "format/python_names.h"
#include "format/safetensors.h"
#include "tensorflow/keras/identity.h"

/* Selects the weights under their layers' names, since a Keras checkpoint's keys are only
 * positions, such as "weights/3". */
static stw_status *select_weights(stw_keras_identity *keras, bool is_final, stw_selection *out) {
    double steps = 0; /* before the first step, the moving averages are zeros */
    if (is_final) STW_TRY(stw_keras_count_main_steps(keras, &steps));
    bool has_averages = false;
    STW_KERAS_FOR_EACH (entry, keras) {
        if (entry->role != STW_KERAS_WEIGHT && entry->role != STW_KERAS_VOCABULARY) continue;
        const char *name = stw_keras_entry_title(entry, &keras->pool);
        if (!name) return stw_out_of_memory();
        const stw_keras_entry *average = steps > 0 ? stw_keras_average_of(keras, entry) : NULL;
        has_averages |= average != NULL;
        const char *key = average ? average->key : entry->key;
        if (entry->role == STW_KERAS_WEIGHT)
            STW_TRY(stw_selection_add(out, name, stw_bundle_find(keras->bundle, key)));
        else
            stw_log(STW_LOG_WARNING, "leaving out '%s', which is part of the graph", name);
    }
    stw_log(STW_LOG_INFO, "taking the Keras model's %sweights; --keys takes all of its state",
            has_averages ? "averaged " : "");
    return NULL;
}

static stw_status *select_tensors(const stw_bundle *bundle, stw_selection *out) {
    const stw_tensor_info *info;
    for (size_t i = 0; (info = stw_bundle_entry(bundle, i)); i++)
        if (!stw_is_python_bookkeeping(info->name))
            STW_TRY(stw_selection_add(out, info->name, info));
    return NULL;
}

static stw_status *export_bundle(const stw_safetensors_job *job, const stw_bundle *bundle) {
    stw_keras_identity keras = {0};
    stw_selection selection = {0};
    stw_status *status = job->keeps_keys ? NULL : stw_keras_identity_read(bundle, &keras);
    if (!status)
        status = keras.is_described ? select_weights(&keras, job->is_final, &selection)
                                    : select_tensors(bundle, &selection);
    if (!status)
        status = stw_safetensors_export_selection(job->to, bundle, &selection, &job->options);
    free(selection.items);
    stw_keras_identity_free(&keras);
    return status;
}

stw_status *stw_cli_export_safetensors(void *user, const char *prefix) {
    const stw_safetensors_job *job = user;
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    stw_status *status = export_bundle(job, bundle);
    stw_bundle_close(bundle);
    STW_TRY(status);
    stw_path written;
    STW_TRY(stw_safetensors_find(job->to, &written));
    stw_log(STW_LOG_INFO, "exported %s to %s", prefix, written.text);
    return NULL;
}
