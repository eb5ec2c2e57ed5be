#include "remote/contents.h"

#include <stdlib.h>

static stw_status *pin(stw_contents *self, stw_content *content, const char *path,
                       stw_pinned_file *out) {
    stw_path pinned;
    struct stat about;
    STW_TRY(stw_cache_new_path(self->cache, &pinned));
    STW_TRY(stw_fs_link(path, pinned.text));
    STW_TRY(stw_fs_stat(pinned.text, &about));
    free(out->path);
    STW_TRY(stw_copy_text(pinned.text, &out->path));
    STW_TRY(stw_map_put(&self->by_inode, &about.st_ino, sizeof about.st_ino, content));
    out->inode = about.st_ino;
    content->size = (uint64_t)about.st_size;
    return NULL;
}

static stw_status *unpin(stw_contents *self, stw_pinned_file *file) {
    stw_status *status = file->inode ? stw_fs_remove(file->path) : NULL;
    stw_map_remove(&self->by_inode, &file->inode, sizeof file->inode);
    free(file->path);
    *file = (stw_pinned_file){0};
    return status;
}

stw_status *stw_contents_find(const stw_contents *self, const char *path, stw_content **out,
                              bool *out_is_placeholder) {
    struct stat about = {0};
    stw_status *status = stw_fs_stat(path, &about);
    *out = status ? NULL : stw_map_get(&self->by_inode, &about.st_ino, sizeof about.st_ino);
    *out_is_placeholder = *out && (*out)->placeholder.inode == about.st_ino;
    return status;
}

static stw_status *add(stw_contents *self, const char *object, stw_content **out) {
    STW_TRY(STW_RESERVE(&self->all, 1));
    if (!(*out = calloc(1, sizeof **out))) return stw_out_of_memory();
    self->all.items[self->all.count++] = *out;
    return object ? stw_names_add(&(*out)->objects, object) : NULL;
}

stw_status *stw_contents_pin_copy(stw_contents *self, stw_content *content, const char *path) {
    return pin(self, content, path, &content->copy);
}

stw_status *stw_contents_add_copy(stw_contents *self, const char *path, const char *object,
                                  stw_content **out) {
    STW_TRY(add(self, object, out));
    return stw_contents_pin_copy(self, *out, path);
}

static stw_status *make_placeholder(stw_contents *self, stw_content *content, const char *path) {
    stw_file *file;
    STW_TRY(stw_file_create(path, &file));
    STW_TRY(stw_file_close(file, stw_file_extend(file, content->size)));
    return pin(self, content, path, &content->placeholder);
}

stw_status *stw_contents_add_placeholder(stw_contents *self, const char *path, const char *object,
                                         uint64_t size, stw_content **out) {
    STW_TRY(add(self, object, out));
    (*out)->size = size;
    return make_placeholder(self, *out, path);
}

stw_status *stw_contents_link_at(stw_contents *self, stw_content *content, const char *path,
                                 bool as_placeholder) {
    const stw_pinned_file *shown = as_placeholder ? &content->placeholder : &content->copy;
    stw_path link;
    STW_TRY(stw_cache_new_path(self->cache, &link));
    STW_TRY(shown->inode ? stw_fs_link(shown->path, link.text)
                         : make_placeholder(self, content, link.text));
    STW_TRY(stw_fs_rename(link.text, path));
    return stw_fs_remove(link.text); /* rename() leaves it if both names had one inode */
}

stw_status *stw_contents_drop_copy(stw_contents *self, stw_content *content) {
    return unpin(self, &content->copy);
}

/* A link that cannot be removed goes when the cache is closed. */
static void forget(stw_contents *self, stw_content *content) {
    stw_status_free(unpin(self, &content->copy));
    stw_status_free(unpin(self, &content->placeholder));
    stw_names_free(&content->objects);
    free(content);
}

/* Returns true if stat() fails, since a forgotten placeholder would be taken for a new file. */
static bool has_other_name(const stw_pinned_file *file) {
    struct stat about = {.st_nlink = 2};
    if (file->inode) stw_status_free(stw_fs_stat(file->path, &about));
    return file->inode && about.st_nlink > 1;
}

void stw_contents_sweep(stw_contents *self) {
    size_t kept = 0;
    for (size_t i = 0; i < self->all.count; i++) {
        stw_content *content = self->all.items[i];
        if (content->users > 0 || has_other_name(&content->copy) ||
            has_other_name(&content->placeholder))
            self->all.items[kept++] = content;
        else
            forget(self, content);
    }
    self->all.count = kept;
}

void stw_contents_clear(stw_contents *self) {
    while (self->all.count > 0) forget(self, self->all.items[--self->all.count]);
}
