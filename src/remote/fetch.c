#include "remote/fetch.h"

#include <string.h>

#include "format/bundle.h"
#include "format/checkpoint_name.h"

/* ---- With the mutex of the contents ---- */

static stw_status *evict(stw_contents *contents, const char *path) {
    stw_content *content;
    STW_TRY(stw_contents_find(contents, path, &content, &(bool){false}));
    if (!content) return NULL;
    STW_TRY(stw_contents_link_at(contents, content, path, true));
    return stw_contents_drop_copy(contents, content);
}

static stw_status *evict_others(stw_fetcher *self, const char *path) {
    stw_names *held = &self->paths;
    if (held->count > 0 &&
        strncmp(held->items[0], path, stw_checkpoint_name_length(path) + 1) != 0) {
        for (size_t i = 0; i < held->count; i++) STW_TRY(evict(self->contents, held->items[i]));
        stw_names_free(held);
    }
    return stw_names_add(held, path);
}

/* Gives "" if there is nothing to fetch. */
static stw_status *find_object(stw_fetcher *self, const char *path, stw_path *out) {
    stw_content *content;
    bool is_placeholder;
    out->text[0] = '\0';
    STW_TRY(stw_contents_find(self->contents, path, &content, &is_placeholder));
    if (!is_placeholder) return NULL;
    if (content->copy.inode) return stw_contents_link_at(self->contents, content, path, false);
    if (content->objects.count == 0)
        return stw_status_format(STW_NOT_FOUND, "'%s' is no longer in the store", path);
    if (self->keeps_one_checkpoint) STW_TRY(evict_others(self, path));
    return stw_path_format(out, "%s", content->objects.items[content->objects.count - 1]);
}

static stw_status *put_in_place(stw_contents *contents, const char *path, const char *object,
                                const char *copy) {
    stw_content *content;
    STW_TRY(stw_contents_find(contents, path, &content, &(bool){false}));
    if (!content->copy.inode) STW_TRY(stw_contents_pin_copy(contents, content, copy));
    STW_TRY(stw_contents_link_at(contents, content, path, false));
    return stw_cache_keep(contents->cache, object, content->copy.path);
}

/* ---- Without the mutex ---- */

static stw_status *install(stw_contents *contents, const char *path, const char *object,
                           const char *copy) {
    pthread_mutex_lock(&contents->mutex);
    stw_status *status = put_in_place(contents, path, object, copy);
    pthread_mutex_unlock(&contents->mutex);
    return status;
}

/* Uses the shard in kept/ if it verifies, and returns whether it did. Damage in the cache must not
 * be mistaken for damage in the store. */
static bool take_kept(const stw_fetcher *self, const char *path, const char *object) {
    if (self->ignores_kept) return false;
    stw_path kept;
    stw_status *status = stw_cache_kept_path(self->contents->cache, object, &kept);
    if (!status) status = stw_fs_stat(kept.text, &(struct stat){0});
    if (!status) status = stw_bundle_verify_copy(path, kept.text);
    if (!status) status = install(self->contents, path, object, kept.text);
    stw_status_free(status);
    return !status;
}

typedef struct {
    stw_names paths, objects;
} downloads;

static stw_status *plan(stw_fetcher *self, const char *path, downloads *out) {
    stw_path object;
    pthread_mutex_lock(&self->contents->mutex);
    stw_status *status = find_object(self, path, &object);
    pthread_mutex_unlock(&self->contents->mutex);
    if (status || !*object.text || take_kept(self, path, object.text)) return status;
    STW_TRY(stw_names_add(&out->paths, path));
    return stw_names_add(&out->objects, object.text);
}

static stw_status *install_download(stw_contents *contents, const char *path, const char *object,
                                    const char *inbox) {
    stw_path copy;
    bool exists = false;
    STW_TRY(stw_path_format(&copy, "%s/%s", inbox, object));
    STW_TRY(stw_fs_exists(copy.text, &exists));
    if (exists) return install(contents, path, object, copy.text);
    return stw_status_format(STW_NOT_FOUND, "'%s' was deleted before it could be downloaded", path);
}

/* A restore tries again after STW_UNAVAILABLE. */
static stw_status *as_unavailable(stw_status *failure) {
    if (stw_status_code(failure) != STW_UNKNOWN) return failure;
    return stw_status_first(stw_status_create(STW_UNAVAILABLE, stw_status_message(failure)),
                            failure);
}

static stw_status *download(const stw_fetcher *self, const downloads *wanted) {
    stw_path inbox;
    STW_TRY(stw_cache_new_path(self->contents->cache, &inbox));
    stw_status *status =
        as_unavailable(self->store->operations->get(self->store, &wanted->objects, inbox.text));
    for (size_t i = 0; !status && i < wanted->paths.count; i++)
        status = install_download(self->contents, wanted->paths.items[i], wanted->objects.items[i],
                                  inbox.text);
    return stw_status_first(status, stw_fs_remove_tree(inbox.text));
}

stw_status *stw_fetch(stw_fetcher *self, const stw_names *paths) {
    downloads wanted = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < paths->count; i++)
        status = plan(self, paths->items[i], &wanted);
    if (!status && wanted.paths.count > 0) status = download(self, &wanted);
    stw_names_free(&wanted.paths);
    stw_names_free(&wanted.objects);
    return status;
}
