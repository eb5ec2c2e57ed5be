/* Tells whether a path stands for safetensors, and for which file. */
#include <string.h>

#include "base/fs.h"
#include "format/safetensors.h"

#define MODEL "model" STW_SAFETENSORS_SUFFIX
#define MODEL_INDEX MODEL STW_SAFETENSORS_INDEX_SUFFIX

static bool ends_in(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool stw_is_safetensors_name(const char *path) {
    return ends_in(path, STW_SAFETENSORS_SUFFIX);
}

static bool is_index_name(const char *path) {
    return ends_in(path, STW_SAFETENSORS_SUFFIX STW_SAFETENSORS_INDEX_SUFFIX);
}

static const char *first_file(const stw_names *files, bool (*test)(const char *name)) {
    for (size_t i = 0; i < files->count; i++)
        if (test(files->items[i])) return files->items[i];
    return NULL;
}

static bool is_of_a_run_or_saved_model(const char *name) {
    return strcmp(name, "checkpoint") == 0 || strcmp(name, "saved_model.pb") == 0 ||
           ends_in(name, ".index");
}

/* A lone file of another name may be an adapter, or one shard of a model, so it is not taken. */
static stw_status *choose_file(const char *folder, const stw_names *files, stw_path *out) {
    if (first_file(files, is_of_a_run_or_saved_model)) return NULL;
    bool has_file = stw_names_contain(files, MODEL);
    bool has_index = stw_names_contain(files, MODEL_INDEX);
    if (has_file && has_index)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "'%s' has both " MODEL " and " MODEL_INDEX ": name one", folder);
    if (has_file || has_index)
        return stw_path_format(out, "%s%s%s", folder, ends_in(folder, "/") ? "" : "/",
                               has_file ? MODEL : MODEL_INDEX);
    const char *other = first_file(files, is_index_name);
    if (!other) other = first_file(files, stw_is_safetensors_name);
    if (!other) return NULL;
    return stw_status_format(STW_NOT_FOUND,
                             "'%s' has no " MODEL " and no " MODEL_INDEX
                             ": name a file in it, such as '%s'",
                             folder, other);
}

static stw_status *find_in_folder(const char *folder, stw_path *out) {
    stw_names files = {0};
    stw_status *status = stw_fs_list(folder, &files);
    if (!status) status = choose_file(folder, &files, out);
    stw_names_free(&files);
    return status;
}

/* In Hugging Face's cache, a model's refs/main holds the name of a folder in its snapshots/. */
static stw_status *find_in_cache(const char *folder, stw_path *out) {
    stw_path reference, snapshot;
    bool exists;
    STW_TRY(stw_path_format(&reference, "%s/refs/main", folder));
    STW_TRY(stw_fs_exists(reference.text, &exists));
    if (!exists) return NULL;
    stw_buffer text = {0};
    stw_status *status = stw_fs_read(reference.text, NAME_MAX, &text);
    const char *commit = (const char *)text.items;
    if (!status)
        status = stw_path_format(&snapshot, "%s/snapshots/%.*s", folder,
                                 (int)strspn(commit, "0123456789abcdef"), commit);
    stw_buffer_free(&text);
    return status ? status : find_in_folder(snapshot.text, out);
}

stw_status *stw_safetensors_find(const char *path, stw_path *out) {
    out->text[0] = '\0';
    struct stat about = {0};
    stw_status_free(stw_fs_stat(path, &about)); /* opening the file reports any error */
    if (!S_ISDIR(about.st_mode) && !stw_is_safetensors_name(path) && !is_index_name(path))
        return NULL;

    stw_path bundle_index;
    bool is_prefix;
    STW_TRY(stw_path_format(&bundle_index, "%s.index", path));
    STW_TRY(stw_fs_exists(bundle_index.text, &is_prefix));
    if (is_prefix) return NULL;
    if (S_ISDIR(about.st_mode)) {
        STW_TRY(find_in_folder(path, out));
        return *out->text ? NULL : find_in_cache(path, out);
    }

    /* An export to this name may have come out in shards. */
    stw_path index;
    bool is_sharded = false;
    STW_TRY(stw_path_format(&index, "%s" STW_SAFETENSORS_INDEX_SUFFIX, path));
    if (about.st_mode == 0) STW_TRY(stw_fs_exists(index.text, &is_sharded));
    return stw_path_format(out, "%s", is_sharded ? index.text : path);
}
