#include "checkpoint/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/path.h"
#include "checkpoint/files.h"
#include "format/state_file.h"
#include "remote/download.h"

stw_status *stw_state_file_read(const char *directory, const char *state_file, stw_names *out) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/%s", directory, state_file));
    stw_buffer text = {0};
    stw_names paths = {0};
    stw_status *status = stw_fs_read(path.text, STW_STATE_FILE_LIMIT, &text);
    if (!status)
        status = stw_status_annotate(stw_state_file_parse((char *)text.items, text.count, &paths),
                                     "'%s'", path.text);
    for (size_t i = 0; !status && i < paths.count; i++) {
        const char *name = stw_path_base(paths.items[i]);
        if (name != paths.items[i]) stw_names_remove(out, name);
        status = stw_names_add(out, name);
    }
    stw_names_free(&paths);
    stw_buffer_free(&text);
    return status;
}

typedef struct {
    const char *name;
    int64_t step;
    struct timespec modified;
} candidate;

typedef STW_ARRAY(candidate) candidates;

static int newest_first(const void *left, const void *right) {
    const candidate *a = left;
    const candidate *b = right;
    if (a->step != b->step) return a->step > b->step ? -1 : 1;
    if (a->modified.tv_sec != b->modified.tv_sec)
        return a->modified.tv_sec > b->modified.tv_sec ? -1 : 1;
    return (a->modified.tv_nsec < b->modified.tv_nsec) -
           (a->modified.tv_nsec > b->modified.tv_nsec);
}

/* If `file` is a checkpoint's index (or its data, `with_fragments`), truncates `file` to the
 * checkpoint's name and adds that to `found`. */
static stw_status *add_if_checkpoint(const char *directory, char *file, bool with_fragments,
                                     candidates *found) {
    size_t length = stw_checkpoint_name_length(file);
    bool is_evidence = strcmp(file + length, ".index") == 0 ||
                       (with_fragments && strncmp(file + length, ".data", 5) == 0);
    if (length == 0 || !is_evidence) return NULL;

    stw_path path;
    struct stat about = {0};
    STW_TRY(stw_path_format(&path, "%s/%s", directory, file));
    STW_TRY(stw_status_ignore(stw_fs_stat(path.text, &about), STW_CODE_BIT(STW_NOT_FOUND)));

    file[length] = '\0';
    char *last_dot = strrchr(file, '.');
    if (last_dot && strcmp(last_dot, STW_PREVIOUS) == 0) *last_dot = '\0';
    STW_TRY(STW_RESERVE(found, 1));
    found->items[found->count++] = (candidate){file, stw_checkpoint_name_step(file), about.st_mtim};
    return NULL;
}

static stw_status *list_files(const char *directory, const stw_download *download, stw_names *out) {
    STW_TRY(stw_status_ignore(stw_fs_list(directory, out), STW_CODE_BIT(STW_NOT_FOUND)));
    for (size_t i = 0; i < download->files.count; i++) {
        const char *file = download->files.items[i].name;
        if (stw_manifest_has_object(&download->manifest, file))
            STW_TRY(stw_names_add(out, stw_path_base(file)));
    }
    return NULL;
}

static stw_status *add_unlisted(const char *directory, const stw_download *download,
                                bool with_fragments, stw_names *names) {
    stw_names files = {0};
    candidates found = {0};
    stw_status *status = list_files(directory, download, &files);
    for (size_t i = 0; !status && i < files.count; i++)
        status = add_if_checkpoint(directory, files.items[i], with_fragments, &found);
    if (found.count > 0) qsort(found.items, found.count, sizeof *found.items, newest_first);
    for (size_t i = 0; !status && i < found.count; i++)
        if (!stw_names_contain(names, found.items[i].name))
            status = stw_names_add(names, found.items[i].name);
    free(found.items);
    stw_names_free(&files);
    return status;
}

/* In a download the manifest takes precedence, since the state file may be out of date. */
static stw_status *read_listed(const char *directory, const stw_download *download,
                               stw_names *out) {
    const stw_names *listed = &download->manifest.listed;
    for (size_t i = 0; i < listed->count; i++) STW_TRY(stw_names_add(out, listed->items[i]));
    return listed->count > 0 ? NULL : stw_state_file_read(directory, STW_STATE_FILE, out);
}

static stw_status *fill(const char *directory, const stw_download *download, bool with_fragments,
                        stw_catalog *out) {
    stw_status *status = read_listed(directory, download, &out->names);
    if (status && !stw_status_in(status, STW_BAD_STATE_CODES)) return status;
    out->state_error = status;

    out->listed = out->names.count;
    for (size_t i = 0; i < out->listed / 2; i++) {
        char *older = out->names.items[i];
        out->names.items[i] = out->names.items[out->listed - 1 - i];
        out->names.items[out->listed - 1 - i] = older;
    }
    return add_unlisted(directory, download, with_fragments, &out->names);
}

stw_status *stw_catalog_read(const char *directory, bool with_fragments, stw_catalog *out) {
    *out = (stw_catalog){0};
    STW_TRY(stw_path_check_local(directory));
    stw_download download = {0};
    stw_status *status = stw_download_read(directory, &download);
    if (!status) status = fill(directory, &download, with_fragments, out);
    stw_download_free(&download);
    return status;
}

void stw_catalog_free(stw_catalog *catalog) {
    stw_names_free(&catalog->names);
    stw_status_free(catalog->state_error);
}

stw_status *stw_open_newest_listed(const char *directory, const char *state_file,
                                   stw_checkpoint *out) {
    *out = (stw_checkpoint){.step = -1};
    stw_names listed = {0};
    stw_status *status = stw_state_file_read(directory, state_file, &listed);
    if (!status && listed.count > 0)
        status = stw_checkpoint_open_in(directory, listed.items[listed.count - 1], out);
    stw_names_free(&listed);
    return stw_status_ignore(status, STW_BAD_STATE_CODES); /* these include STW_DAMAGE_CODES */
}
