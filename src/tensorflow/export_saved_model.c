/* Exports a trained SavedModel: the original's files with a checkpoint's weights. It is assembled
 * beside its destination, synced, and moved into place by one rename, which can replace only an
 * empty directory. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/check_mode.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/tensor.h"
#include "tensorflow/extras.h"
#include "tensorflow/resume/resume.h"
#include "tensorflow/trained.h"

#define STAGING ".steward-export-"

typedef struct {
    stw_tf_model *model;
    bool is_final;
    stw_bundle *original;
    stw_checkpoint trained;
    stw_keras_transfer keras;
    stw_tf_value *keras_values; /* NULL for another kind of model */
    stw_path target;
    stw_path parent;
    stw_path staging;
} exporter;

/* ---- The weights ---- */

/* Prefers the saver's entry, which shows the dimensions that may vary, such as a table's size. */
static const stw_tensor_info *expected_of(const exporter *self, const stw_tensor_info *original) {
    const stw_tf_saver *saver = &self->model->own_saver;
    for (size_t i = 0; i < saver->entries.count; i++)
        if (strcmp(saver->entries.items[i].name, original->name) == 0)
            return &saver->entries.items[i];
    return original;
}

static stw_tf_value value_for(const exporter *self, const char *key) {
    if (strcmp(key, STW_TF_OBJECT_GRAPH) == 0 || strcmp(key, STW_ITERATOR_KEY) == 0)
        return (stw_tf_value){self->original, key};
    const stw_keras_identity *keras = self->keras_values ? self->keras.model : NULL;
    const stw_keras_entry *entry = keras ? stw_keras_entry_at(keras, key) : NULL;
    return entry ? self->keras_values[entry - keras->entries]
                 : (stw_tf_value){self->trained.bundle, key};
}

static stw_status *check_entry(const exporter *self, const stw_tensor_info *original) {
    stw_tf_value value = value_for(self, original->name);
    const stw_tensor_info *trained = stw_bundle_find(value.bundle, value.key);
    if (!trained) return stw_status_format(STW_INVALID_ARGUMENT, "it lacks '%s'", original->name);
    if (trained->dtype == original->dtype && stw_shape_fits(expected_of(self, original), trained))
        return NULL;
    return stw_tensor_mismatch_error(trained, original, "Name the model that the run trained");
}

/* Checks that the checkpoint has all of the model's entries and no others. Extra Keras state that
 * is not a weight, such as optimizer slots, is allowed. */
static stw_status *check_weights(exporter *self) {
    STW_TRY(stw_tf_choose_weights(self->model, &self->trained, self->is_final, &self->keras,
                                  &self->keras_values));
    const stw_tensor_info *entry;
    for (size_t i = 0; (entry = stw_bundle_entry(self->original, i)); i++)
        STW_TRY(check_entry(self, entry));
    for (size_t i = 0; (entry = stw_bundle_entry(self->trained.bundle, i)); i++) {
        const stw_keras_entry *keras = stw_keras_entry_at(&self->keras.source, entry->name);
        bool is_spare = self->keras_values && keras && keras->role != STW_KERAS_WEIGHT;
        is_spare |= strcmp(entry->name, STW_ITERATOR_KEY) == 0;
        if (!is_spare && !stw_bundle_find(self->original, entry->name))
            return stw_status_format(STW_INVALID_ARGUMENT, "it has '%s', which the model lacks",
                                     entry->name);
    }
    return NULL;
}

static stw_status *write_entry(const exporter *self, stw_bundle_writer *writer, const char *key) {
    stw_tf_value value = value_for(self, key);
    if (strcmp(value.key, key) == 0) return stw_bundle_writer_copy(writer, value.bundle, key);
    stw_tensor *tensor;
    STW_TRY(stw_bundle_read(value.bundle, value.key, &tensor));
    stw_status *status = stw_bundle_writer_add(writer, key, tensor);
    stw_tensor_destroy(tensor);
    return status;
}

/* Copying entry by entry verifies each, and omits Steward's note. */
static stw_status *write_weights(const exporter *self) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/variables", self->staging.text));
    STW_TRY(stw_fs_make_directory(path.text));
    STW_TRY(stw_path_format(&path, "%s/variables/variables", self->staging.text));
    stw_bundle_writer *writer;
    STW_TRY(stw_bundle_writer_create(path.text, &writer));
    stw_status *status = NULL;
    const stw_tensor_info *entry;
    for (size_t i = 0; !status && (entry = stw_bundle_entry(self->original, i)); i++)
        status = write_entry(self, writer, entry->name);
    return stw_bundle_writer_finish(writer, status);
}

/* ---- The other files ---- */

/* Appends the entries of `root/relative`, as paths from `root`. */
static stw_status *add_entries(const char *root, const char *relative, stw_names *paths) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/%s", root, relative));
    stw_names entries = {0};
    stw_status *status = stw_fs_list(path.text, &entries);
    for (size_t i = 0; !status && i < entries.count; i++) {
        if (strncmp(entries.items[i], STAGING, strlen(STAGING)) == 0) continue;
        status = stw_path_format(&path, "%s/%s", relative, entries.items[i]);
        if (!status) status = stw_names_add(paths, path.text);
    }
    stw_names_free(&entries);
    return status;
}

/* For a directory, appends its entries to `paths`, to be copied later. */
static stw_status *copy_entry(const exporter *self, const char *relative, stw_names *paths) {
    const char *root = self->model->origin.directory;
    stw_path from, to;
    struct stat about;
    STW_TRY(stw_path_format(&from, "%s/%s", root, relative));
    STW_TRY(stw_path_format(&to, "%s/%s", self->staging.text, relative));
    STW_TRY(stw_fs_stat(from.text, &about));
    /* Not a hard link, through which a change to one model would reach the other. */
    if (!S_ISDIR(about.st_mode)) return stw_fs_copy(from.text, to.text);
    STW_TRY(stw_fs_make_directory(to.text));
    return add_entries(root, relative, paths);
}

/* fingerprint.pb is not among the parts: it covers the weights, and TensorFlow loads without it. */
static stw_status *copy_model(const exporter *self, stw_names *paths) {
    static const char *const parts[] = {"saved_model.pb", "keras_metadata.pb", "assets",
                                        "assets.extra"};
    for (size_t i = 0; i < STW_COUNT(parts); i++) {
        stw_path path;
        bool exists;
        STW_TRY(stw_path_format(&path, "%s/%s", self->model->origin.directory, parts[i]));
        STW_TRY(stw_fs_exists(path.text, &exists));
        if (exists || i == 0) STW_TRY(stw_names_add(paths, parts[i]));
    }
    for (size_t i = 0; i < paths->count; i++) STW_TRY(copy_entry(self, paths->items[i], paths));
    return NULL;
}

/* The run's class or column names replace any that the model has. */
static stw_status *write_names(const exporter *self, const char *state, const char *file,
                               stw_names *paths) {
    stw_bytes names = stw_tf_find_state(self->trained.note, state);
    if (names.size == 0) return NULL;
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/" STW_EXTRAS, self->staging.text));
    STW_TRY(stw_fs_make_directories(path.text));
    STW_TRY(stw_names_add(paths, STW_EXTRAS));
    STW_TRY(stw_path_format(&path, "%s/%s", self->staging.text, file));
    return stw_fs_replace_file(path.text, names.data, names.size);
}

/* ---- Staging and committing ---- */

static stw_status *check_assets(const stw_tf_model *model) {
    for (size_t i = 0; i < model->asset_paths.count; i++)
        STW_TRY(stw_status_annotate(stw_fs_stat(model->asset_paths.items[i], &(struct stat){0}),
                                    "the model lacks an asset"));
    return NULL;
}

static stw_status *fill_and_commit(const exporter *self, stw_names *paths) {
    STW_TRY(write_weights(self));
    STW_TRY(copy_model(self, paths));
    STW_TRY(write_names(self, STW_CLASSES_STATE, STW_CLASSES_FILE, paths));
    STW_TRY(write_names(self, STW_COLUMNS_STATE, STW_COLUMNS_FILE, paths));
    STW_TRY(add_entries(self->staging.text, "variables", paths));
    STW_TRY(stw_names_add(paths, "variables"));
    for (size_t i = 0; i < paths->count; i++) {
        stw_path path;
        STW_TRY(stw_path_format(&path, "%s/%s", self->staging.text, paths->items[i]));
        STW_TRY(stw_fs_sync(path.text));
    }
    STW_TRY(stw_fs_sync(self->staging.text));
    STW_TRY(stw_fs_rename(self->staging.text, self->target.text));
    return stw_fs_sync(self->parent.text);
}

static stw_status *check_target(const char *target) {
    bool exists;
    STW_TRY(stw_fs_exists(target, &exists));
    if (!exists) return NULL;
    stw_names entries = {0};
    stw_status *status = stw_fs_list(target, &entries);
    bool is_empty = !status && entries.count == 0;
    stw_status_free(status);
    stw_names_free(&entries);
    if (is_empty) return NULL;
    return stw_status_format(STW_ALREADY_EXISTS,
                             "it exists already; remove it, or choose another path");
}

static stw_status *choose_paths(exporter *self, const char *directory) {
    STW_TRY(stw_path_check_local(directory));
    stw_path redirected;
    STW_TRY(stw_check_mode_redirect(&directory, &redirected));
    int length = (int)strlen(directory);
    while (length > 1 && directory[length - 1] == '/') length--;
    STW_TRY(stw_path_format(&self->target, "%.*s", length, directory));
    STW_TRY(check_target(self->target.text));
    STW_TRY(stw_path_parent(self->target.text, &self->parent));
    uint64_t unique;
    if (getentropy(&unique, sizeof unique) != 0)
        return stw_status_from_errno(errno, "cannot get random bytes");
    return stw_path_format(&self->staging, "%s/" STAGING "%016" PRIx64, self->parent.text, unique);
}

static stw_status *export_model(exporter *self, const char *prefix, const char *directory) {
    if (!self->model->origin.bundle)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "the model is not a SavedModel with weights");
    STW_TRY(choose_paths(self, directory));
    STW_TRY(check_assets(self->model));
    STW_TRY(stw_bundle_open(self->model->origin.bundle, &self->original));
    STW_TRY(stw_checkpoint_open(prefix, &self->trained));
    STW_TRY(
        stw_status_annotate(check_weights(self), "'%s' is not a checkpoint of this model", prefix));

    STW_TRY(stw_fs_make_directories(self->parent.text));
    STW_TRY(stw_fs_make_directory(self->staging.text));
    stw_names paths = {0};
    stw_status *status = fill_and_commit(self, &paths);
    stw_names_free(&paths);
    if (status) stw_status_warn(stw_fs_remove_tree(self->staging.text));
    return status;
}

static stw_status *export_engine(const stw_engine *engine, const char *prefix, bool is_final,
                                 const char *directory) {
    stw_tf_model *model;
    STW_TRY(stw_tf_model_of(engine, &model));
    exporter self = {.model = model, .is_final = is_final};
    stw_status *status = export_model(&self, prefix, directory);
    stw_bundle_close(self.original);
    stw_keras_transfer_close(&self.keras);
    stw_checkpoint_close(&self.trained);
    return stw_status_annotate(status, "cannot export to '%s'", directory ? directory : "");
}

stw_status *stw_tensorflow_export(const stw_engine *engine, const char *prefix,
                                  const char *directory) {
    return export_engine(engine, prefix, false, directory);
}

stw_status *stw_tensorflow_export_final(const stw_engine *engine, const char *prefix,
                                        const char *directory) {
    return export_engine(engine, prefix, true, directory);
}
