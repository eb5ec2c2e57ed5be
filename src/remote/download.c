#include "remote/download.h"

#include <string.h>

#include "base/fs.h"
#include "format/checkpoint_name.h"
#include "format/state_file.h"

/* ---- Reading ---- */

typedef struct {
    stw_store base;
    const char *directory;
} local_store;

static stw_status *read_file(stw_store *store, const char *name, stw_buffer *out) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/%s", ((local_store *)store)->directory, name));
    return stw_fs_read(path.text, STW_STATE_FILE_LIMIT, out);
}

static stw_status *add_file(const char *directory, const char *folder, const char *name,
                            stw_objects *out) {
    stw_path path;
    struct stat about;
    STW_TRY(stw_path_format(&path, "%s/%s%s", directory, folder, name));
    STW_TRY(stw_fs_stat(path.text, &about));
    return stw_objects_add(out, path.text + strlen(directory) + 1, (uint64_t)about.st_size);
}

static stw_status *add_files(const char *directory, const char *folder,
                             stw_status *(*list)(const char *, stw_names *), stw_objects *out) {
    stw_path path;
    stw_names names = {0};
    STW_TRY(stw_path_format(&path, "%s/%s", directory, folder));
    stw_status *status = list(path.text, &names);
    for (size_t i = 0; !status && i < names.count; i++)
        status = stw_status_ignore(add_file(directory, folder, names.items[i], out),
                                   STW_CODE_BIT(STW_NOT_FOUND));
    stw_names_free(&names);
    stw_objects_sort(out);
    return status;
}

/* Gives the current manifest's name, or "" if there is none. It does not list the subfolders, since
 * a folder named STW_UPLOADS may be the program's own, and of any size. */
static stw_status *find_manifest(const char *directory, stw_path *out) {
    const uint32_t not_ours = STW_CODE_BIT(STW_NOT_FOUND) | STW_CODE_BIT(STW_FAILED_PRECONDITION) |
                              STW_CODE_BIT(STW_PERMISSION_DENIED);
    stw_names names = {0};
    stw_objects files = {0};
    STW_TRY(stw_path_format(out, "%s/" STW_UPLOADS, directory));
    stw_status *status = stw_fs_list(out->text, &names);
    for (size_t i = 0; !status && i < names.count; i++)
        if (!(status = stw_path_format(out, STW_UPLOADS "/%s", names.items[i])))
            status = stw_objects_add(&files, out->text, 0);
    const stw_object *chosen = status ? NULL : stw_manifest_choose(&files);
    out->text[0] = '\0';
    if (chosen) status = stw_path_format(out, "%s", chosen->name);
    stw_objects_free(&files);
    stw_names_free(&names);
    return stw_status_ignore(status, not_ours);
}

/* Refuses a folder with the manifests of two runs. Downloading into a folder again keeps its older
 * manifests, and those of a deleted run may sort after the new run's. */
static stw_status *check_one_run(stw_store *store, const stw_download *self) {
    stw_launch seen = {""};
    for (size_t i = 0; *self->manifest.run.text && i < self->files.count; i++) {
        stw_object_name name = stw_object_name_parse(self->files.items[i].name);
        if (name.kind != STW_MANIFEST || strcmp(name.launch.text, seen.text) == 0) continue;
        seen = name.launch;
        stw_manifest other = {0};
        stw_status *status =
            stw_manifest_read(store, &self->files.items[i], &(stw_objects){0}, &other);
        bool differs = *other.run.text && strcmp(other.run.text, self->manifest.run.text) != 0;
        stw_manifest_free(&other);
        if (status) return status;
        if (differs)
            return stw_status_format(STW_FAILED_PRECONDITION,
                                     "it has the downloads of two different runs: download the one "
                                     "that you mean into an empty folder");
    }
    return NULL;
}

static stw_status *read_download(const char *directory, bool with_files, stw_download *out) {
    static const stw_store_operations operations = {.read = read_file};
    stw_path manifest;
    STW_TRY(find_manifest(directory, &manifest));
    if (!(out->exists = *manifest.text)) return NULL;
    STW_TRY(with_files ? add_files(directory, STW_UPLOADS "/", stw_fs_list_tree, &out->files)
                       : add_file(directory, "", manifest.text, &out->files));
    if (with_files) STW_TRY(add_files(directory, "", stw_fs_list, &out->files));
    local_store store = {{.operations = &operations}, directory};
    STW_TRY(stw_manifest_read(&store.base, stw_objects_find(&out->files, manifest.text),
                              &out->files, &out->manifest));
    stw_status *status = stw_manifest_check_no_strays(&out->manifest, &out->files, true);
    if (!status && with_files) status = check_one_run(&store.base, out);
    return stw_status_annotate(status, "'%s'", directory);
}

stw_status *stw_download_read(const char *directory, stw_download *out) {
    return read_download(directory, true, out);
}

/* The files are listed only if the manifest does not tell, as when it is damaged. */
stw_status *stw_download_find(const char *directory, const char *name, stw_path *out) {
    stw_status *status = NULL;
    for (int with_files = 0, goes_on = true; !status && goes_on && with_files < 2; with_files++) {
        stw_download download = {0};
        status = read_download(directory, with_files, &download);
        const char *folder = status ? NULL : stw_manifest_folder(&download.manifest, name);
        if (folder) status = stw_path_format(out, "%s%s", folder, name);
        goes_on = download.exists && !folder;
        stw_download_free(&download);
    }
    return status;
}

void stw_download_free(stw_download *self) {
    stw_objects_free(&self->files);
    stw_manifest_free(&self->manifest);
}

/* ---- Unpacking ---- */

static stw_status *link_to_top(const char *directory, const stw_download *self, bool indexes) {
    for (size_t i = 0; i < self->files.count; i++) {
        const char *name = self->files.items[i].name;
        if (!strchr(name, '/') || stw_is_index_file(name) != indexes ||
            !stw_manifest_has_object(&self->manifest, name))
            continue;
        stw_path from, to;
        STW_TRY(stw_path_format(&from, "%s/%s", directory, name));
        STW_TRY(stw_path_format(&to, "%s/%s", directory, stw_path_base(name)));
        STW_TRY(stw_fs_remove(to.text));
        STW_TRY(stw_fs_duplicate(from.text, to.text));
        STW_TRY(stw_fs_sync(to.text)); /* the tool that downloaded it may not have synced it */
    }
    return stw_fs_sync(directory);
}

static stw_status *write_state_file(const char *directory, const stw_names *listed) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/" STW_STATE_FILE, directory));
    if (listed->count == 0) return stw_fs_remove(path.text);
    stw_buffer text = {0};
    stw_status *status = stw_state_file_format(listed, &text);
    if (!status) status = stw_fs_replace_file(path.text, text.items, text.count);
    stw_buffer_free(&text);
    return status;
}

static stw_status *remove_if_empty(const char *folder) {
    return stw_status_ignore(stw_fs_remove_directory(folder),
                             STW_CODE_BIT(STW_FAILED_PRECONDITION));
}

/* Removes in the order of the names, so an older manifest goes before the current one. */
static stw_status *remove_files(const char *directory, const stw_objects *files, bool in_folders) {
    stw_path path, folder;
    for (size_t i = 0; i < files->count; i++) {
        stw_object_kind kind = stw_object_name_parse(files->items[i].name).kind;
        if (kind == STW_OTHER_OBJECT || (kind >= STW_IN_FOLDER) != in_folders) continue;
        STW_TRY(stw_path_format(&path, "%s/%s", directory, files->items[i].name));
        STW_TRY(stw_path_parent(path.text, &folder));
        STW_TRY(stw_fs_remove(path.text));
        STW_TRY(stw_fs_sync(folder.text));
        STW_TRY(remove_if_empty(folder.text));
    }
    return stw_fs_sync(directory);
}

static stw_status *unpack(const char *directory, const stw_download *self) {
    STW_TRY(link_to_top(directory, self, false));
    STW_TRY(link_to_top(directory, self, true));
    STW_TRY(write_state_file(directory, &self->manifest.listed));
    STW_TRY(remove_files(directory, &self->files, true));
    return remove_files(directory, &self->files, false);
}

stw_status *stw_download_unpack(const char *directory) {
    stw_download download = {0};
    stw_status *status = stw_download_read(directory, &download);
    if (!status && download.exists) status = unpack(directory, &download);
    stw_download_free(&download);
    return status;
}
