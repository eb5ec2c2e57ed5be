#include "checkpoint/warm_start.h"

#include <string.h>

#include <steward/log.h>

#include "base/fs.h"
#include "base/options.h"
#include "checkpoint/fallback.h"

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

static stw_status *match_variables(const stw_warm_target *target, const stw_bundle *bundle,
                                   stw_names *out) {
    const char *name, *key;
    for (size_t i = 0; (name = target->variable(target->user, i, &key)); i++) {
        if (!key || stw_is_learning_rate(name)) continue;
        if (stw_bundle_find(bundle, key))
            STW_TRY(stw_names_add(out, name));
        else
            stw_log(STW_LOG_WARNING, "the warm start has no '%s', so '%s' starts cold", key, name);
    }
    if (out->count > 0) return NULL;
    return stw_status_format(
        STW_NOT_FOUND, "it has none of the model's variables: give their names in it as keys");
}

static bool names_layers(const stw_warm_start *options) {
    return options->skip_count > 0 || options->rename_count > 0;
}

static stw_status *load_by_keys(const warm_start *self, const stw_checkpoint *checkpoint) {
    if (names_layers(&self->options))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "only a Keras model has layers to skip or rename");
    stw_names names = {0};
    stw_status *status = match_variables(&self->target, checkpoint->bundle, &names);
    const stw_warm_start all = {.variables = (const char *const *)names.items,
                                .variable_count = names.count};
    if (!status) status = load_list(self, &all, checkpoint);
    stw_names_free(&names);
    return status;
}

static stw_status *load(void *user, const stw_checkpoint *checkpoint) {
    const warm_start *self = user;
    if (self->options.variables) return load_list(self, &self->options, checkpoint);
    bool is_done = false;
    if (self->target.load_by_layers)
        STW_TRY(
            self->target.load_by_layers(self->target.user, checkpoint, &self->options, &is_done));
    return is_done ? NULL : load_by_keys(self, checkpoint);
}

static stw_status *load_if_there(warm_start *self, const char *suffix, bool *out_found) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s%s.index", self->options.path, suffix));
    STW_TRY(stw_fs_exists(path.text, out_found));
    if (!*out_found) return NULL;

    STW_TRY(stw_path_format(&path, "%s%s", self->options.path, suffix));
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open(path.text, &checkpoint);
    if (!status) status = load(self, &checkpoint);
    stw_checkpoint_close(&checkpoint);
    return status;
}

static stw_status *find_and_load(warm_start *self) {
    bool found = false;
    STW_TRY(load_if_there(self, "", &found));
    if (!found) STW_TRY(load_if_there(self, "/variables/variables", &found));
    struct stat about = {0};
    stw_status_free(stw_fs_stat(self->options.path, &about));
    if (!found && !S_ISREG(about.st_mode))
        STW_TRY(
            stw_restore_newest(self->options.path, NULL, (stw_search){load, .user = self}, &found));
    if (found) return NULL;
    return stw_status_format(STW_NOT_FOUND, "it is not a checkpoint's prefix, a run directory with "
                                            "a checkpoint, or a SavedModel. Load a .keras or .h5 "
                                            "file in Python, before the export");
}

stw_status *stw_warm_start_apply(const stw_warm_start *options, stw_warm_target target) {
    warm_start self = {STW_WARM_START_INIT, target};
    STW_TRY(STW_READ_OPTIONS(&self.options, options));
    STW_TRY(stw_status_annotate(stw_path_check_local(self.options.path), "cannot warm-start"));
    if (self.options.variables && names_layers(&self.options))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a warm start takes `variables` or layers to `skip` and `rename`, "
                                 "not both");
    return stw_status_annotate(find_and_load(&self), "cannot warm-start from '%s'",
                               self.options.path);
}
