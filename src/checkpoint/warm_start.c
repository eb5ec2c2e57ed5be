#include "checkpoint/warm_start.h"

#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/options.h"
#include "checkpoint/load.h"
#include "format/safetensors.h"

STW_DEFINE_INIT(stw_warm_start, STW_WARM_START_INIT)

typedef struct {
    stw_warm_start options;
    stw_warm_target target;
} warm_start;

void stw_warm_start_skip(void) {
    stw_log(STW_LOG_INFO, "the warm start is not used, since there is a checkpoint to resume");
}

bool stw_is_learning_rate(const char *name) {
    return strcmp(stw_path_base(name), "learning_rate") == 0;
}

static stw_status *load_list(const warm_start *self, const stw_warm_start *list,
                             const stw_checkpoint *checkpoint) {
    STW_TRY(self->target.load(self->target.user, checkpoint, list));
    stw_log(STW_LOG_INFO, "warm-started %zu variables from %s", list->variable_count,
            checkpoint->prefix.text);
    return NULL;
}

/* The variables to load, and their names in the source. */
typedef struct {
    stw_names variables, keys;
} matches;

/* Also tries the key without the suffix that TensorFlow gives an object's key, since safetensors
 * from other programs lack it. */
static stw_status *find_in_source(const stw_selection *available, bool is_safetensors,
                                  const char *key, const stw_tensor_info **out) {
    const char *ending = is_safetensors ? strstr(key, "/.ATTRIBUTES/VARIABLE_VALUE") : NULL;
    if ((*out = stw_selection_find(available, key)) || !ending) return NULL;
    char *plain = strndup(key, (size_t)(ending - key));
    if (!plain) return stw_out_of_memory();
    *out = stw_selection_find(available, plain);
    free(plain);
    return NULL;
}

/* Returns the error for a source that matches no variable. If an `add_prefix` that ends at a '/' or
 * a '.' would make one match, the message suggests it. */
static stw_status *refuse_unmatched(const stw_warm_target *target, const stw_selection *available) {
    const char *key;
    for (size_t i = 0; target->variable(target->user, i, &key); i++)
        for (const char *end = key; end && (end = strpbrk(end, "/."));)
            if (stw_selection_find(available, ++end))
                return stw_status_format(STW_NOT_FOUND,
                                         "it has none of the model's variables. Its '%s' would "
                                         "match with '%.*s' as the `add_prefix`",
                                         end, (int)(end - key), key);
    return stw_status_format(STW_NOT_FOUND,
                             "it has none of the model's variables: give their names in it as "
                             "keys, or a prefix to strip from its names");
}

static stw_status *match_variables(const warm_start *self, const stw_bundle *source,
                                   const stw_selection *available, matches *out) {
    const char *prefix = self->options.add_prefix ? self->options.add_prefix : "", *name, *key;
    for (size_t i = 0; (name = self->target.variable(self->target.user, i, &key)); i++) {
        if (!key || stw_is_learning_rate(name)) continue;
        const stw_tensor_info *stored = NULL;
        if (strncmp(key, prefix, strlen(prefix)) == 0)
            STW_TRY(find_in_source(available, stw_bundle_is_safetensors(source),
                                   key + strlen(prefix), &stored));
        if (!stored) {
            stw_log(STW_LOG_WARNING, "the warm start has no '%s', so '%s' starts cold", key, name);
            continue;
        }
        STW_TRY(stw_names_add(&out->variables, name));
        STW_TRY(stw_names_add(&out->keys, stored->name));
    }
    return out->variables.count > 0 ? NULL : refuse_unmatched(&self->target, available);
}

static bool names_layers(const stw_warm_start *options) {
    return options->skip_count > 0 || options->rename_count > 0;
}

static stw_status *load_by_keys(const warm_start *self, const stw_checkpoint *checkpoint) {
    if (names_layers(&self->options))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "only a Keras model has layers to skip or rename");
    stw_selection available = {0};
    matches found = {0};
    stw_status *status = stw_selection_add_bundle(&available, checkpoint->bundle);
    if (!status) status = stw_selection_filter(&available, STW_NAME_FILTER(&self->options));
    if (!status) status = match_variables(self, checkpoint->bundle, &available, &found);
    const stw_warm_start all = {.variables = (const char *const *)found.variables.items,
                                .keys = (const char *const *)found.keys.items,
                                .variable_count = found.variables.count};
    if (!status) status = load_list(self, &all, checkpoint);
    stw_names_free(&found.variables);
    stw_names_free(&found.keys);
    free(available.items);
    return status;
}

static stw_status *load_variables(void *user, const stw_checkpoint *checkpoint) {
    const warm_start *self = user;
    if (self->options.variables) return load_list(self, &self->options, checkpoint);
    bool is_done = false;
    if (self->target.load_by_layers && !stw_is_given(self->options.add_prefix))
        STW_TRY(
            self->target.load_by_layers(self->target.user, checkpoint, &self->options, &is_done));
    return is_done ? NULL : load_by_keys(self, checkpoint);
}

stw_status *stw_warm_start_apply(const stw_warm_start *options, stw_warm_target target) {
    warm_start self = {STW_WARM_START_INIT, target};
    STW_TRY(STW_READ_OPTIONS(&self.options, options));
    STW_TRY(stw_status_annotate(stw_path_check_given(self.options.path), "cannot warm-start"));
    if (self.options.variables && names_layers(&self.options))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a warm start takes `variables` or layers to `skip` and `rename`, "
                                 "not both");
    if (self.options.variables && (stw_name_filter_is_given(STW_NAME_FILTER(&self.options)) ||
                                   stw_is_given(self.options.add_prefix)))
        return stw_status_format(
            STW_INVALID_ARGUMENT,
            "a warm start takes `variables`, or patterns and a prefix to strip or add, not both");
    return stw_status_annotate(stw_load_from_path(self.options.path, load_variables, &self),
                               "cannot warm-start from '%s'", self.options.path);
}
