#include "remote/version.h"

#include <stdlib.h>
#include <string.h>

#include <steward/event_reader.h>

#include "format/checkpoint_name.h"
#include "format/state_file.h"

static int by_checkpoint(const void *left, const void *right) {
    const stw_version_file *a = left, *b = right;
    if (a->name_length != b->name_length) return a->name_length < b->name_length ? -1 : 1;
    return strcmp(a->path, b->path);
}

static stw_status *read_listed(const char *path, stw_names *out) {
    stw_buffer text = {0};
    stw_status *status = stw_fs_read(path, STW_STATE_FILE_LIMIT, &text);
    if (!status) status = stw_state_file_parse((char *)text.items, text.count, out);
    stw_buffer_free(&text);
    return status;
}

static stw_status *add_file(stw_version *self, stw_contents *contents, const char *name) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/%s", contents->cache->run.text, name));
    if (strcmp(name, STW_STATE_FILE) == 0) return read_listed(path.text, &self->listed);
    size_t name_length = strchr(name, '/') ? 0 : stw_checkpoint_name_length(name);
    if (name_length == 0 && stw_is_event_file(name)) return NULL;

    stw_content *content;
    STW_TRY(stw_contents_find(contents, path.text, &content, &(bool){false}));
    if (!content) STW_TRY(stw_contents_add_copy(contents, path.text, NULL, &content));
    STW_TRY(STW_RESERVE(&self->files, 1));
    stw_version_file *file = &self->files.items[self->files.count];
    *file = (stw_version_file){NULL, name_length, content};
    STW_TRY(stw_copy_text(name, &file->path));
    self->files.count++;
    content->users++;
    return NULL;
}

stw_status *stw_version_take(stw_contents *contents, stw_version **out) {
    stw_version *self = calloc(1, sizeof *self);
    if (!(*out = self)) return stw_out_of_memory();
    self->users = 1;
    self->group_saves = contents->group_saves;
    stw_names names = {0};
    stw_status *status = stw_fs_list_tree(contents->cache->run.text, &names);
    for (size_t i = 0; !status && i < names.count; i++)
        status = add_file(self, contents, names.items[i]);
    stw_names_free(&names);
    if (self->files.count > 0)
        qsort(self->files.items, self->files.count, sizeof *self->files.items, by_checkpoint);
    if (status) stw_version_release(self), *out = NULL;
    return status;
}

void stw_version_release(stw_version *version) {
    if (!version || --version->users > 0) return;
    for (size_t i = 0; i < version->files.count; i++) {
        version->files.items[i].content->users--;
        free(version->files.items[i].path);
    }
    free(version->files.items);
    stw_names_free(&version->listed);
    free(version);
}

bool stw_version_equal(const stw_version *a, const stw_version *b) {
    bool is_equal = a->files.count == b->files.count && a->listed.count == b->listed.count;
    for (size_t i = 0; is_equal && i < a->listed.count; i++)
        is_equal = strcmp(a->listed.items[i], b->listed.items[i]) == 0;
    for (size_t i = 0; is_equal && i < a->files.count; i++)
        is_equal = a->files.items[i].content == b->files.items[i].content &&
                   strcmp(a->files.items[i].path, b->files.items[i].path) == 0;
    return is_equal;
}

bool stw_version_file_is_of(const stw_version_file *file, const char *name) {
    return file->name_length > 0 && file->name_length == strlen(name) &&
           strncmp(file->path, name, file->name_length) == 0;
}

const stw_version_file *stw_version_find(const stw_version *version, const char *name) {
    for (size_t i = 0; i < version->files.count; i++)
        if (stw_version_file_is_of(&version->files.items[i], name)) return &version->files.items[i];
    return NULL;
}

const char *stw_version_newest(const stw_version *version) {
    return version->listed.count > 0 ? version->listed.items[version->listed.count - 1] : "";
}

bool stw_version_has_new_checkpoint(const stw_version *version) {
    const stw_version_file *newest = stw_version_find(version, stw_version_newest(version));
    return newest && !newest->content->is_committed;
}

static bool has_file(const stw_version *version, const stw_version_file *file) {
    const stw_version_file *found =
        bsearch(file, version->files.items, version->files.count, sizeof *file, by_checkpoint);
    return found && found->content == file->content;
}

bool stw_version_should_precede(const stw_version *version, const stw_version *later) {
    bool leads = stw_version_has_new_checkpoint(version) && later->files.count > 0 &&
                 strcmp(stw_version_newest(version), stw_version_newest(later)) != 0;
    for (size_t i = 0; leads && i < version->files.count; i++) {
        const stw_version_file *file = &version->files.items[i];
        leads = file->content->is_committed || has_file(later, file);
    }
    return leads;
}

/* ---- Eviction ---- */

/* Compares contents and not names, since older checkpoints share the newest one's frozen shard. */
static bool may_evict(const stw_version *version, const stw_version_file *file) {
    const stw_content *content = file->content;
    if (!content->is_committed || !content->copy.inode || content->objects.count == 0) return false;
    if (stw_is_index_file(file->path)) return false;
    for (size_t i = 0; i < version->files.count; i++) {
        const stw_version_file *other = &version->files.items[i];
        if (other->content == content && stw_version_file_is_of(other, stw_version_newest(version)))
            return false;
    }
    return true;
}

/* Every name gets its placeholder before any copy is dropped, since a file whose inode is forgotten
 * would be uploaded again. */
stw_status *stw_version_evict(const stw_version *version, stw_contents *contents) {
    for (size_t i = 0; i < version->files.count; i++) {
        const stw_version_file *file = &version->files.items[i];
        if (!may_evict(version, file)) continue;
        stw_path path;
        STW_TRY(stw_path_format(&path, "%s/%s", contents->cache->run.text, file->path));
        STW_TRY(stw_contents_link_at(contents, file->content, path.text, true));
    }
    for (size_t i = 0; i < version->files.count; i++)
        if (may_evict(version, &version->files.items[i]))
            STW_TRY(stw_contents_drop_copy(contents, version->files.items[i].content));
    return NULL;
}
