/* Warm-starts a Keras model: its weights by layer and, on request, its optimizers. */
#include <fnmatch.h>
#include <string.h>

#include <steward/log.h>

#include "tensorflow/keras/transfer.h"

/* A vocabulary and a Normalization layer's statistics are constants of the graph, so they cannot be
 * loaded. They must equal the source's, or its weights would get inputs that mean something
 * else. */
static stw_status *check_built_in(const stw_keras_transfer *self, const stw_keras_entry *own,
                                  const stw_keras_entry *theirs) {
    bool is_same = strcmp(own->digest, theirs->digest) == 0;
    if (own->is_constant)
        STW_TRY(stw_tf_values_equal((stw_tf_value){self->model->bundle, own->key},
                                    (stw_tf_value){self->source.bundle, theirs->key}, &is_same));
    if (is_same) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "layer '%s' has another %s than the source's, which cannot be loaded. "
                             "Give it the same before you export, or keep the model's "
                             "own with --warm-skip %s",
                             own->layer, own->name, own->layer);
}

static stw_status *take_weights(stw_keras_transfer *self, const stw_warm_start *options) {
    if (stw_bundle_is_safetensors(self->source.bundle))
        STW_TRY(stw_keras_infer_from_tensors(&self->source, STW_NAME_FILTER(options)));
    else if (stw_name_filter_is_given(STW_NAME_FILTER(options)))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a Keras model takes patterns and a prefix only with safetensors: "
                                 "choose its layers with --warm-skip and --warm-rename");
    if (self->source.count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "it is not a Keras model's; name a run, an export of "
                                 "steward_keras, or a folder from model.export()");
    STW_TRY(stw_keras_match_weights(self, options));
    bool has_any = false;
    for (size_t i = 0; i < self->model->count; i++) {
        if (self->from[i]) STW_TRY(check_built_in(self, &self->model->entries[i], self->from[i]));
        has_any |= self->from[i] && self->from[i]->role == STW_KERAS_WEIGHT;
    }
    if (has_any) return NULL;
    if (stw_bundle_is_safetensors(self->source.bundle))
        return stw_status_format(
            STW_NOT_FOUND,
            "it has none of the model's weights, which go by names such as "
            "'dense/kernel'; one of its own is '%s'. Rename its tensors, or use "
            "--warm-strip-prefix or --warm-rename",
            self->source.entries[0].full_name);
    const stw_keras_layers *ours = &self->layers.model, *theirs = &self->layers.source;
    return stw_status_format(
        STW_NOT_FOUND,
        "it has none of the model's layers: the model's first is '%s', and the "
        "source's '%s'. Pair them with --warm-rename LAYER=SOURCE_LAYER%s",
        ours->count ? ours->items[0].path : "", theirs->count ? theirs->items[0].path : "",
        stw_keras_source_hint(&self->source));
}

/* Leaves out a fixed learning rate, which is a setting of the new run and not learnt state. */
static stw_status *take_optimizers(stw_keras_transfer *self) {
    const char *mismatch;
    STW_TRY(stw_keras_match_optimizers(self, &mismatch));
    if (mismatch)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "the optimizer does not fit: %s. Leave --warm-optimizer out",
                                 mismatch);
    for (size_t i = 0; i < self->model->count; i++) {
        const stw_keras_entry *own = &self->model->entries[i];
        if (own->role == STW_KERAS_OPTIMIZER && strcmp(own->name, "learning_rate") == 0)
            self->from[i] = NULL;
    }
    return NULL;
}

/* Refuses an optimizer that has taken steps: its schedule may have run out, and its state belongs
 * to the weights that the warm start replaces. */
static stw_status *check_optimizers_are_new(const stw_keras_identity *model) {
    STW_KERAS_FOR_EACH (entry, model) {
        double steps;
        STW_TRY(stw_keras_count_steps(model, entry, &steps));
        if (steps > 0)
            return stw_status_format(STW_FAILED_PRECONDITION,
                                     "the model was exported with an optimizer that has taken %.0f "
                                     "steps. Compile it with a new one and export it again, or "
                                     "take the source's with --warm-optimizer",
                                     steps);
    }
    return NULL;
}

/* Whether the user named a run directory. Only then do moving averages replace the weights; a
 * single checkpoint or a SavedModel is taken as it is. */
static bool is_from_run(const char *prefix, const stw_warm_start *options) {
    return strcmp(prefix, options->path) != 0 && fnmatch("*/variables/variables", prefix, 0) != 0;
}

static stw_status *warm_start(stw_keras_transfer *self, stw_session *session, const char *prefix,
                              const stw_warm_start *options) {
    STW_TRY(take_weights(self, options));
    STW_TRY(options->with_optimizer ? take_optimizers(self)
                                    : check_optimizers_are_new(self->model));
    STW_TRY(stw_keras_report(self, options->with_optimizer ? STW_KERAS_WEIGHTS_AND_OPTIMIZERS
                                                           : STW_KERAS_WEIGHTS));
    bool is_averaged = false;
    if (is_from_run(prefix, options)) STW_TRY(stw_keras_take_averages(self, &is_averaged));
    stw_tf_value *values;
    STW_TRY(stw_keras_values(self, &values));
    STW_TRY(stw_keras_assign(self, values, session));
    stw_log(STW_LOG_INFO, "warm-started from %s, with its %sweights and %s optimizer", prefix,
            is_averaged ? "averaged " : "", options->with_optimizer ? "its" : "without its");
    return NULL;
}

stw_status *stw_keras_warm_start(void *self, stw_session *session, const char *prefix,
                                 const stw_warm_start *options, bool *out_is_done) {
    stw_session *raw = stw_session_raw(session);
    if (!raw) return stw_status_format(STW_INVALID_ARGUMENT, "a warm start needs an open session");
    stw_bundle *source;
    STW_TRY(stw_bundle_open(prefix, &source));
    stw_keras_transfer transfer;
    stw_status *status = stw_keras_transfer_open(self, source, &transfer);
    *out_is_done = !status && transfer.model;
    if (*out_is_done) status = warm_start(&transfer, raw, prefix, options);
    stw_keras_transfer_close(&transfer);
    stw_bundle_close(source);
    return status;
}
