/* Infers what variables are from their names alone. Keras calls a weight "model/dense/kernel", and
 * a slot "adam/model_dense_kernel_momentum". How much of the path a name has depends on how the
 * model was built. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow/keras/identity.h"

bool stw_keras_is_in_list(const stw_keras_entry *entry, const char *list) {
    size_t length = strlen(list);
    return strncmp(entry->key, list, length) == 0 && entry->key[length] == '/';
}

static stw_status *infer_weight(stw_keras_entry *entry, stw_tf_pool *pool) {
    const char *name = stw_keras_last_name(entry->full_name);
    int length = name > entry->full_name ? (int)(name - 1 - entry->full_name) : 0;
    entry->role = STW_KERAS_WEIGHT;
    entry->name = name;
    entry->layer = STW_TF_TEXT(pool, "%.*s", length, entry->full_name);
    return entry->layer ? NULL : stw_out_of_memory();
}

/* If the slot's `name` starts with the weight's, returns the rest, such as "momentum"; else
 * NULL. */
static const char *slot_name(const char *name, const stw_keras_entry *weight) {
    for (const char *c = weight->full_name; *c; c++, name++)
        if (*name != (*c == '/' ? '_' : *c)) return NULL;
    return *name == '_' ? name + 1 : NULL;
}

/* A slot belongs to the weight with the longest name that starts its own. If two weights have that
 * name, the slot's weight is unknown. */
static void infer_slot(const stw_keras_identity *identity, stw_keras_entry *entry) {
    const char *best = NULL;
    for (size_t i = 0; i < identity->count; i++) {
        const stw_keras_entry *weight = &identity->entries[i];
        const char *name = weight->role == STW_KERAS_WEIGHT
                               ? slot_name(stw_keras_last_name(entry->full_name), weight)
                               : NULL;
        if (!name || (best && name < best)) continue;
        entry->weight = name == best ? NULL : weight;
        best = name;
    }
    entry->role = entry->weight ? STW_KERAS_SLOT : best ? STW_KERAS_OTHER : STW_KERAS_OPTIMIZER;
    entry->name = entry->weight && best ? best : stw_keras_last_name(entry->full_name);
    entry->is_copy = entry->is_final = entry->weight && strcmp(entry->name, "average") == 0;
    static const char wrapper[] = "loss_scale_optimizer";
    bool is_wrapper = strncmp(entry->full_name, wrapper, strlen(wrapper)) == 0;
    entry->optimizer = is_wrapper ? "optimizer/loss_scale" : "optimizer";
}

stw_status *stw_keras_infer(stw_keras_identity *identity) {
    for (size_t i = 0; i < identity->count; i++) {
        stw_keras_entry *entry = &identity->entries[i];
        entry->name = entry->full_name;
        if (stw_keras_are_alike(stw_keras_last_name(entry->full_name), "seed_generator_state")) {
            entry->role = STW_KERAS_SEED;
            entry->name = "seed";
        } else if (!identity->is_from_exporter || stw_keras_is_in_list(entry, "weights")) {
            STW_TRY(infer_weight(entry, &identity->pool));
        } else if (stw_keras_is_in_list(entry, "optimizer")) {
            infer_slot(identity, entry);
        } else if (stw_keras_is_in_list(entry, "metrics")) {
            entry->role = STW_KERAS_METRIC;
        }
    }
    return NULL;
}

/* ---- Safetensors ---- */

static int by_layer(const void *left, const void *right) {
    const stw_keras_entry *a = left, *b = right;
    int order = strcmp(a->layer, b->layer);
    return order ? order : strcmp(a->name, b->name);
}

static stw_status *list_weights(stw_keras_identity *identity, const stw_selection *tensors) {
    identity->entries = STW_TF_NEW(&identity->pool, stw_keras_entry, tensors->count);
    if (!identity->entries) return stw_out_of_memory();
    for (; identity->count < tensors->count; identity->count++) {
        const stw_selected *tensor = &tensors->items[identity->count];
        stw_keras_entry *entry = &identity->entries[identity->count];
        *entry = (stw_keras_entry){.key = tensor->info->name, .full_name = tensor->name};
        entry->optimizer = entry->kind = entry->digest = "";
        STW_TRY(infer_weight(entry, &identity->pool));
    }
    qsort(identity->entries, identity->count, sizeof(stw_keras_entry), by_layer);
    identity->is_described = true; /* the names have whole paths of layers */
    return NULL;
}

stw_status *stw_keras_infer_from_tensors(stw_keras_identity *identity, stw_name_filter filter) {
    stw_selection tensors = {0};
    stw_status *status = stw_selection_add_bundle(&tensors, identity->bundle);
    if (!status) status = stw_selection_filter(&tensors, filter);
    if (!status) status = list_weights(identity, &tensors);
    free(tensors.items);
    return status;
}
