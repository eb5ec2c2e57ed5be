/* Finds each variable's counterpart in the source. */
#include <string.h>

#include "base/tensor.h"
#include "tensorflow/keras/transfer.h"

bool stw_keras_fits(const stw_keras_transfer *self, const stw_keras_entry *own,
                    const stw_keras_entry *theirs) {
    const stw_tensor_info *wanted = stw_bundle_find(self->model->bundle, own->key);
    const stw_tensor_info *saved = stw_bundle_find(self->source.bundle, theirs->key);
    return !wanted || !saved ? wanted == saved
                             : wanted->dtype == saved->dtype && stw_shape_fits(wanted, saved);
}

/* ---- Weights ---- */

static stw_status *refuse_mismatch(const stw_keras_transfer *self, const stw_keras_entry *own,
                                   const stw_keras_entry *theirs) {
    stw_description wanted, saved;
    stw_tensor_info_describe(stw_bundle_find(self->model->bundle, own->key), wanted, sizeof wanted);
    stw_tensor_info_describe(stw_bundle_find(self->source.bundle, theirs->key), saved,
                             sizeof saved);
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the %s of layer '%s' is %s, and that of the source's '%s' is %s. "
                             "Leave the layer cold with --warm-skip %s",
                             own->name, own->layer, wanted, theirs->layer, saved, own->layer);
}

static stw_status *match_by_layers(stw_keras_transfer *self, const stw_warm_start *options) {
    STW_TRY(stw_keras_pair_layers(self->model, &self->source, options, &self->pool, &self->layers));
    for (size_t i = 0; i < self->layers.model.count; i++) {
        const stw_keras_layer *layer = &self->layers.model.items[i];
        for (size_t j = 0; layer->source && j < layer->count; j++)
            *stw_keras_from(self, &layer->entries[j]) =
                stw_keras_layer_find(layer->source, &layer->entries[j]);
    }
    return NULL;
}

stw_status *stw_keras_match_weights(stw_keras_transfer *self, const stw_warm_start *options) {
    STW_TRY(stw_keras_list_layers(self->model, &self->source, options, &self->pool, &self->layers));
    bool are_described = self->model->is_described && self->source.is_described;
    bool has_order = !stw_bundle_is_safetensors(self->source.bundle);
    self->is_in_order =
        !are_described && has_order && options->rename_count == 0 && stw_keras_match_in_order(self);
    if (!self->is_in_order) STW_TRY(match_by_layers(self, options));
    for (size_t i = 0; i < self->layers.model.count; i++) {
        const stw_keras_layer *layer = &self->layers.model.items[i];
        for (const stw_keras_entry *own = layer->entries; own < layer->entries + layer->count;
             own++) {
            const stw_keras_entry **theirs = stw_keras_from(self, own);
            if (layer->is_skipped) *theirs = NULL;
            if (*theirs && !stw_keras_fits(self, own, *theirs))
                return refuse_mismatch(self, own, *theirs);
        }
    }
    return NULL;
}

/* ---- Optimizers ---- */

static bool is_state_of(const stw_keras_entry *entry, const char *optimizer) {
    return (entry->role == STW_KERAS_SLOT || entry->role == STW_KERAS_OPTIMIZER) &&
           strcmp(entry->optimizer, optimizer) == 0;
}

/* Returns the optimizer state in `in` that corresponds to `like`, or NULL. Given a `weight`, it
 * must be that weight's slot. */
static const stw_keras_entry *find_state(const stw_keras_identity *in, const stw_keras_entry *like,
                                         const stw_keras_entry *weight) {
    STW_KERAS_FOR_EACH (entry, in) {
        if ((!weight || entry->weight == weight) && entry->role == like->role &&
            is_state_of(entry, like->optimizer) && strcmp(entry->name, like->name) == 0)
            return entry;
    }
    return NULL;
}

/* Returns the first state of the optimizer in `of` that `in` lacks, or NULL. It ignores the
 * learning rate, which a schedule may replace, and moving averages, which can start at any time. */
static const stw_keras_entry *first_unmatched(const stw_keras_identity *of,
                                              const stw_keras_identity *in, const char *optimizer) {
    STW_KERAS_FOR_EACH (entry, of) {
        if (is_state_of(entry, optimizer) && !entry->is_copy &&
            strcmp(entry->name, "learning_rate") != 0 && !find_state(in, entry, NULL))
            return entry;
    }
    return NULL;
}

/* Returns why the source's optimizer does not fit, "" if it does, or NULL without memory. `own` is
 * the step count of the model's optimizer. A loss scale may be missing, since it can start at any
 * time. */
static const char *find_mismatch(stw_keras_transfer *self, const stw_keras_entry *own) {
    const char *name = own->optimizer;
    const stw_keras_entry *theirs = find_state(&self->source, own, NULL), *odd;
    if (!theirs && strstr(name, "/loss_scale")) return "";
    if (!theirs) return STW_TF_TEXT(&self->pool, "the source has no state of '%s'", name);
    if (*own->kind && *theirs->kind && strcmp(own->kind, theirs->kind) != 0)
        return STW_TF_TEXT(&self->pool, "'%s' is %s, and the source's is %s", name, own->kind,
                           theirs->kind);
    if ((odd = first_unmatched(self->model, &self->source, name)))
        return STW_TF_TEXT(&self->pool, "'%s' keeps '%s', and the source's does not", name,
                           odd->name);
    if ((odd = first_unmatched(&self->source, self->model, name)))
        return STW_TF_TEXT(&self->pool, "the source's '%s' keeps '%s', and the model's does not",
                           name, odd->name);
    return "";
}

static void match_state(stw_keras_transfer *self, const char *optimizer) {
    STW_KERAS_FOR_EACH (own, self->model) {
        const stw_keras_entry *weight = own->weight ? *stw_keras_from(self, own->weight) : NULL;
        if (!is_state_of(own, optimizer) || (own->weight && !weight)) continue;
        const stw_keras_entry *theirs = find_state(&self->source, own, weight);
        if (theirs && stw_keras_fits(self, own, theirs)) *stw_keras_from(self, own) = theirs;
    }
}

stw_status *stw_keras_match_optimizers(stw_keras_transfer *self, const char **out_mismatch) {
    *out_mismatch = NULL;
    STW_KERAS_FOR_EACH (own, self->model) {
        if (own->role != STW_KERAS_OPTIMIZER || strcmp(own->name, "iteration") != 0) continue;
        const char *mismatch = find_mismatch(self, own);
        if (!mismatch) return stw_out_of_memory();
        if (*mismatch)
            *out_mismatch = mismatch;
        else
            match_state(self, own->optimizer);
    }
    return NULL;
}

/* ---- Seeds, metrics and the rest ---- */

static bool are_alike(const stw_keras_transfer *self, const stw_keras_entry *a,
                      const stw_keras_entry *b) {
    bool knows_layers = self->model->is_described && self->source.is_described;
    return a->role == b->role && stw_keras_are_alike(a->name, b->name) &&
           (!knows_layers || stw_keras_are_alike(a->layer, b->layer));
}

/* Pairs entries that are alike by their order, if both sides have the same number. Returns NULL
 * otherwise. */
static const stw_keras_entry *find_alike(const stw_keras_transfer *self,
                                         const stw_keras_entry *own) {
    size_t place = 0, our_count = 0, their_count = 0;
    STW_KERAS_FOR_EACH (entry, self->model) {
        if (entry == own) place = our_count;
        our_count += are_alike(self, entry, own);
    }
    const stw_keras_entry *found = NULL;
    STW_KERAS_FOR_EACH (entry, &self->source) {
        if (are_alike(self, entry, own) && their_count++ == place) found = entry;
    }
    return found && our_count == their_count && stw_keras_fits(self, own, found) ? found : NULL;
}

void stw_keras_match_rest(stw_keras_transfer *self) {
    STW_KERAS_FOR_EACH (own, self->model) {
        if (own->role >= STW_KERAS_SEED) *stw_keras_from(self, own) = find_alike(self, own);
    }
}
