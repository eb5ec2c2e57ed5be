#include "remote/plan.h"

#include <stdlib.h>
#include <string.h>

/* The files of one checkpoint, or a single file that belongs to no checkpoint. */
typedef struct {
    const stw_version_file *files;
    size_t count;
} file_set;

static file_set files_from(const stw_version *version, size_t first) {
    const stw_version_file *files = &version->files.items[first];
    size_t count = 1, length = files->name_length;
    while (length > 0 && first + count < version->files.count &&
           files[count].name_length == length &&
           strncmp(files[count].path, files->path, length) == 0)
        count++;
    return (file_set){files, count};
}

/* Whether someone has deleted the file from the store while the cache has only its placeholder. */
static bool is_lost(const stw_version_file *file) {
    return !file->content->copy.inode && file->content->objects.count == 0;
}

static stw_status *has_all(const char *folder, file_set set, bool *out) {
    *out = true;
    for (size_t i = 0; *out && i < set.count; i++) {
        stw_path object;
        STW_TRY(stw_path_format(&object, "%s%s", folder, set.files[i].path));
        *out = is_lost(&set.files[i]) ||
               stw_names_contain(&set.files[i].content->objects, object.text);
    }
    return NULL;
}

static stw_status *find_own_folder(file_set set, stw_path *out, bool *out_found) {
    const stw_content *first = set.files->content;
    *out_found = false;
    for (size_t i = 0; !*out_found && i < first->objects.count; i++) {
        const char *object = first->objects.items[i], *name = stw_path_base(object);
        if (strcmp(name, set.files->path) != 0) continue;
        STW_TRY(stw_path_format(out, "%.*s", (int)(name - object), object));
        STW_TRY(has_all(out->text, set, out_found));
        *out_found |= first->awaits_index;
    }
    return NULL;
}

static stw_status *add_target(stw_upload_plan *plan, const char *folder,
                              const stw_version_file *file) {
    STW_TRY(STW_RESERVE(&plan->targets, 1));
    char *object = stw_format("%s%s", folder, file->path);
    if (!object) return stw_out_of_memory();
    plan->targets.items[plan->targets.count++] = (stw_target){file, object};
    return NULL;
}

static stw_status *add_checkpoint(stw_upload_plan *plan, file_set set, const char *folder,
                                  const char *newest) {
    stw_path name;
    STW_TRY(stw_path_format(&name, "%.*s", (int)set.files->name_length, set.files->path));
    for (size_t i = 0; i < set.count; i++) {
        if (!is_lost(&set.files[i]))
            STW_TRY(add_target(plan, folder, &set.files[i]));
        else if (strcmp(name.text, newest) == 0)
            return stw_status_format(STW_UNKNOWN, "'%s' has been deleted from the store",
                                     set.files[i].path);
    }
    return stw_manifest_set_folder(&plan->manifest, name.text, folder);
}

stw_status *stw_upload_plan_make(const stw_version *version, stw_launch launch,
                                 unsigned *folders_made, stw_upload_plan *out) {
    for (size_t i = 0; i < version->listed.count; i++)
        STW_TRY(stw_names_add(&out->manifest.listed, version->listed.items[i]));
    for (size_t i = 0; i < version->files.count;) {
        file_set set = files_from(version, i);
        i += set.count;
        if (set.files->name_length == 0) {
            if (!is_lost(set.files)) STW_TRY(add_target(out, "", set.files));
            continue;
        }
        stw_path folder;
        bool has_folder;
        STW_TRY(find_own_folder(set, &folder, &has_folder));
        if (!has_folder)
            STW_TRY(stw_path_format(&folder, STW_FOLDER_NAME, launch.text, ++*folders_made));
        STW_TRY(add_checkpoint(out, set, folder.text, stw_version_newest(version)));
    }
    return NULL;
}

void stw_upload_plan_free(stw_upload_plan *plan) {
    for (size_t i = 0; i < plan->targets.count; i++) free(plan->targets.items[i].object);
    free(plan->targets.items);
    stw_manifest_free(&plan->manifest);
}
