#include "checkpoint/files.h"

#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/path.h"

stw_status *stw_checkpoint_exists(const char *directory, const char *name, bool *out) {
    stw_path index;
    STW_TRY(stw_path_format(&index, "%s/%s.index", directory, name));
    return stw_fs_exists(index.text, out);
}

static stw_checkpoint_part part_of(const char *file, const char *name) {
    size_t length = strlen(name);
    if (length == 0 || strncmp(file, name, length) != 0) return 0;
    if (stw_checkpoint_name_length(file) != length) return 0;
    if (strcmp(file + length, ".index") == 0) return STW_PART_INDEX;
    return strcmp(file + length, ".meta") == 0 ? STW_PART_META : STW_PART_DATA;
}

/* Appends the files' paths to `out`, the index first. */
static stw_status *find_files(const char *directory, const char *name, stw_checkpoint_part parts,
                              stw_names *out) {
    stw_names files = {0};
    stw_status *status = stw_fs_list(directory, &files);
    for (stw_checkpoint_part part = STW_PART_INDEX; part <= STW_PART_META; part <<= 1) {
        for (size_t i = 0; !status && (parts & part) && i < files.count; i++) {
            if (part_of(files.items[i], name) != part) continue;
            stw_path path;
            status = stw_path_format(&path, "%s/%s", directory, files.items[i]);
            if (!status) status = stw_names_add(out, path.text);
        }
    }
    stw_names_free(&files);
    return status;
}

stw_status *stw_checkpoint_each_file(const char *directory, const char *name,
                                     stw_checkpoint_part parts,
                                     stw_status *(*apply)(const char *file)) {
    stw_names files = {0};
    stw_status *status = find_files(directory, name, parts, &files);
    for (size_t i = 0; !status && i < files.count; i++) status = apply(files.items[i]);
    stw_names_free(&files);
    return status;
}

stw_status *stw_checkpoint_transfer(const char *directory, const char *name,
                                    stw_checkpoint_part parts, const char *to_prefix,
                                    stw_status *(*apply)(const char *, const char *)) {
    stw_names files = {0};
    stw_status *status = find_files(directory, name, parts, &files);
    for (size_t i = 0; !status && i < files.count; i++) {
        stw_path to;
        status = stw_path_format(&to, "%s%s", to_prefix, strrchr(files.items[i], '.'));
        if (!status) status = apply(files.items[i], to.text);
    }
    stw_names_free(&files);
    return status;
}

/* Appends those of a checkpoint's files that have the usual names, without listing what may be a
 * large directory. If `out_has_data` is set, the checkpoint has no other files. */
static stw_status *find_usual_files(const char *directory, const char *name, stw_names *out,
                                    bool *out_has_data) {
    static const char *const suffixes[] = {"index", "meta", "data-00000-of-00001",
                                           "data-00000-of-00002", "data-00001-of-00002"};
    *out_has_data = false;
    for (size_t i = 0; i < STW_COUNT(suffixes); i++) {
        stw_path path;
        bool exists = false;
        STW_TRY(stw_path_format(&path, "%s/%s.%s", directory, name, suffixes[i]));
        STW_TRY(stw_fs_exists(path.text, &exists));
        if (exists) STW_TRY(stw_names_add(out, path.text));
        *out_has_data |= exists && *suffixes[i] == 'd';
    }
    return NULL;
}

stw_status *stw_checkpoint_has_leftovers(const char *directory, const char *name, bool *out) {
    stw_names files = {0};
    stw_status *status = find_usual_files(directory, name, &files, &(bool){false});
    *out = files.count > 0;
    stw_names_free(&files);
    return status;
}

stw_status *stw_checkpoint_stat(const char *directory, const char *name, stw_file_stats *out) {
    stw_names files = {0};
    bool is_whole;
    stw_status *status = find_usual_files(directory, name, &files, &is_whole);
    if (!status && !is_whole) {
        stw_names_free(&files);
        status = find_files(directory, name, STW_PART_ALL, &files);
    }
    if (!status) status = STW_RESERVE(out, files.count);
    for (size_t i = 0; !status && i < files.count; i++)
        status = stw_fs_stat(files.items[i], &out->items[out->count++]);
    stw_names_free(&files);
    return status;
}

stw_status *stw_checkpoint_remove(const char *directory, const char *name) {
    return stw_checkpoint_each_file(directory, name, STW_PART_ALL, stw_fs_remove);
}
