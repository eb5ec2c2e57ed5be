#include "tensorflow/selection.h"

#include <string.h>

#include <steward/log.h>

typedef struct selector {
    stw_tf_model *model;
    stw_tf_saver *saver;
} selector;

static stw_status *select_variable(const selector *s, stw_tf_variable *variable, const char *key,
                                   bool reshape, stw_tf_selection *out) {
    const char *taken = stw_map_get_text(&s->saver->keys, key);
    bool is_another_part =
        taken && *taken && *variable->slice && strcmp(taken, variable->slice) != 0;
    if (!*key || (taken && !is_another_part))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "variable '%s' cannot be saved as '%s': each needs a checkpoint "
                                 "key of its own",
                                 variable->base.info.name, key);
    stw_tensor_info info = variable->base.info;
    if (reshape) info.rank = -1;
    if (!(info.name = STW_TF_TEXT(&s->model->pool, "%s", key))) return stw_out_of_memory();
    STW_TRY(STW_RESERVE(out, 1));
    out->items[out->count++] = (stw_tf_saved){variable, info.name};
    return stw_tf_saver_add_entry(s->model, s->saver, info, variable->slice);
}

static stw_status *select_listed(const selector *s, const stw_store_options *options,
                                 stw_tf_selection *out) {
    for (size_t i = 0; i < options->count; i++) {
        stw_tf_variable *variable;
        STW_TRY(stw_tf_variable_named(s->model, options->variables[i], &variable));
        const char *key = options->keys && options->keys[i] ? options->keys[i] : variable->base.key;
        STW_TRY(select_variable(s, variable, key ? key : variable->base.info.name, options->reshape,
                                out));
    }
    return NULL;
}

/* Selects the saved variables that `base`, which may be NULL, does not cover. */
static stw_status *select_rest(const selector *s, const stw_tf_saver *base, bool reshape,
                               stw_tf_selection *out) {
    for (size_t i = 0; base && i < base->entries.count; i++)
        STW_TRY(stw_tf_saver_add_entry(s->model, s->saver, base->entries.items[i], ""));
    for (size_t i = 0; i < s->model->variables.count; i++) {
        stw_tf_variable *variable = s->model->variables.items[i];
        if (variable->base.key && !(base && variable->in_own_saver))
            STW_TRY(select_variable(s, variable, variable->base.key, reshape, out));
    }
    return NULL;
}

/* Only the model's own saver can save a table or an iterator. */
static void warn_of_lost_state(const selector *s) {
    const stw_tf_saver *own = &s->model->own_saver;
    for (size_t i = 0; i < own->entries.count; i++) {
        const char *key = own->entries.items[i].name;
        if (stw_map_get_text(&s->saver->keys, key)) continue;
        if (strcmp(key, STW_TF_OBJECT_GRAPH) == 0) continue;
        stw_status_warn(stw_status_format(
            STW_UNIMPLEMENTED,
            "'%s' is not a variable, so a saver that reshapes or restores sequentially omits it",
            key));
    }
}

/* Records the source of each entry that a snapshot can copy. A snapshot is written as one shard of
 * whole tensors, so slices and the variables of further shards get none. */
static stw_status *record_sources(const selector *s, const stw_tf_saver *base,
                                  const stw_tf_selection *selected, bool sharded) {
    for (size_t i = 0; base && i < base->entries.count; i++) {
        const char *key = base->entries.items[i].name;
        STW_TRY(stw_map_put_text(&s->saver->sources, key, stw_map_get_text(&base->sources, key)));
    }
    for (size_t i = 0; i < selected->count; i++) {
        const stw_tf_variable *variable = selected->items[i].variable;
        bool is_apart =
            strcmp(variable->base.device, selected->items[0].variable->base.device) != 0;
        if (!*variable->slice && !(sharded && is_apart))
            STW_TRY(stw_map_put_text(&s->saver->sources, selected->items[i].key,
                                     variable->handle.oper));
    }
    return NULL;
}

stw_status *stw_tf_select_variables(stw_tf_model *model, const stw_store_options *options,
                                    const stw_tf_saver *base, stw_tf_saver *saver,
                                    stw_tf_selection *out) {
    const selector s = {model, saver};
    STW_TRY(options->variables ? select_listed(&s, options, out)
                               : select_rest(&s, base, options->reshape, out));
    if (!options->variables) warn_of_lost_state(&s);
    return record_sources(&s, base, out, options->sharded);
}
