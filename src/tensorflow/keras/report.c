/* Tells the user what a transfer leaves out, and what it had to infer. */
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "tensorflow/keras/transfer.h"

static stw_status *add(stw_names *list, const char *item) {
    if (!item) return stw_out_of_memory();
    return stw_names_contain(list, item) ? NULL : stw_names_add(list, item);
}

/* Joins and frees `list`. Takes `outcome`, the status of filling it. */
static stw_status *join(stw_keras_transfer *self, stw_names *list, stw_status *outcome,
                        const char **out) {
    char *text = NULL;
    *out = "";
    if (!outcome && list->count > 0) outcome = stw_names_join(list, &text);
    stw_names_free(list);
    if (text && !(*out = stw_tf_pool_keep(&self->pool, text))) return stw_out_of_memory();
    return outcome;
}

static bool is_warm(const stw_keras_transfer *self, const stw_keras_entry *own) {
    return self->from[own - self->model->entries];
}

static bool is_taken(const stw_keras_transfer *self, const stw_keras_entry *theirs) {
    for (size_t i = 0; i < self->model->count; i++)
        if (self->from[i] == theirs) return true;
    return false;
}

typedef bool entry_test(const stw_keras_transfer *self, const stw_keras_entry *entry);

/* Lists the weights that fail `test`, or just their layer if all of its weights fail. */
static stw_status *add_failing(stw_keras_transfer *self, const stw_keras_layers *layers,
                               entry_test *test, stw_names *list) {
    for (const stw_keras_layer *it = layers->items; it < layers->items + layers->count; it++) {
        size_t passed = 0;
        for (size_t i = 0; i < it->count; i++) passed += test(self, &it->entries[i]);
        bool is_whole = passed == 0 && *it->path;
        if (is_whole) STW_TRY(add(list, it->path));
        for (size_t i = 0; !is_whole && i < it->count; i++)
            if (!test(self, &it->entries[i]))
                STW_TRY(add(list, stw_keras_entry_title(&it->entries[i], &self->pool)));
    }
    return NULL;
}

/* Metrics start anew in each step, and a warm start keeps the model's own seeds. */
static bool is_wanted(const stw_keras_entry *own, stw_keras_extent extent) {
    switch (own->role) {
    case STW_KERAS_SLOT:
    case STW_KERAS_OPTIMIZER: return extent != STW_KERAS_WEIGHTS;
    case STW_KERAS_SEED: return extent == STW_KERAS_EVERYTHING;
    default: return own->role == STW_KERAS_OTHER;
    }
}

/* Leaves out the slots of weights that are listed already, and fixed rates. */
static stw_status *add_cold_state(stw_keras_transfer *self, stw_keras_extent extent,
                                  stw_names *list) {
    for (size_t i = 0; i < self->model->count; i++) {
        const stw_keras_entry *own = &self->model->entries[i];
        if (self->from[i] || !is_wanted(own, extent)) continue;
        if (own->weight && is_warm(self, own->weight))
            STW_TRY(add(list, STW_TF_TEXT(&self->pool, "the state of '%s' for %s", own->optimizer,
                                          own->weight->layer)));
        else if (!own->weight && strcmp(own->name, "learning_rate") != 0)
            STW_TRY(add(list, stw_keras_entry_title(own, &self->pool)));
    }
    return NULL;
}

stw_status *stw_keras_list_cold(stw_keras_transfer *self, stw_keras_extent extent,
                                const char **out) {
    stw_names list = {0};
    stw_status *status = add_failing(self, &self->layers.model, is_warm, &list);
    if (!status) status = add_cold_state(self, extent, &list);
    return join(self, &list, status, out);
}

stw_status *stw_keras_list_unused(stw_keras_transfer *self, const char **out) {
    stw_names list = {0};
    return join(self, &list, add_failing(self, &self->layers.source, is_taken, &list), out);
}

static stw_status *add_pairs(stw_keras_transfer *self, stw_names *list) {
    for (size_t i = 0; i < self->layers.model.count; i++) {
        const stw_keras_layer *layer = &self->layers.model.items[i];
        if (!layer->source || layer->is_skipped) continue;
        const char *ours = layer->path, *theirs = layer->source->path;
        if (self->source.is_described
                ? strcmp(ours, theirs) != 0
                : strcmp(stw_keras_last_name(ours), stw_keras_last_name(theirs)) != 0)
            STW_TRY(add(list, STW_TF_TEXT(&self->pool, "%s from %s", ours, theirs)));
    }
    return NULL;
}

stw_status *stw_keras_report(stw_keras_transfer *self, stw_keras_extent extent) {
    stw_names list = {0};
    const char *pairs, *cold, *unused;
    STW_TRY(join(self, &list, add_pairs(self, &list), &pairs));
    STW_TRY(stw_keras_list_unused(self, &unused));
    STW_TRY(stw_keras_list_cold(self, extent, &cold));
    if (self->is_in_order)
        stw_log(STW_LOG_WARNING,
                "taking the weights in their order, since their layers are not recorded; that is "
                "right only if both models create their layers in the same order");
    if (*pairs) stw_log(STW_LOG_INFO, "taken under another name: %s", pairs);
    if (*cold) stw_log(STW_LOG_WARNING, "starting cold: %s", cold);
    if (*unused) stw_log(STW_LOG_WARNING, "not taken from the source: %s", unused);
    return NULL;
}
