#include "remote/mirror.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "format/checkpoint_name.h"
#include "format/state_file.h"

/* ---- Filling ---- */

/* What the store had at one time. */
typedef struct {
    stw_objects uploads; /* listed first, so `all` has whatever the chosen manifest names */
    stw_objects all;
    stw_manifest manifest;
} store_state;

static stw_status *read_store_state(stw_mirror *self, store_state *out) {
    STW_TRY(stw_store_list(self->store, STW_UPLOADS, &out->uploads));
    if (*self->launch.text)
        STW_TRY(stw_launch_check(self->launch, &out->uploads, self->url.text.text));
    STW_TRY(stw_store_list(self->store, "", &out->all));
    STW_TRY(stw_manifest_read(self->store, stw_manifest_choose(&out->uploads), &out->all,
                              &out->manifest));
    return stw_manifest_check_no_strays(&out->manifest, &out->all, false);
}

/* Whether the object is in a folder abandoned-N or damaged-N. The writer must see those, to number
 * the next such folder. */
static bool is_set_aside(const char *object) {
    return stw_is_plain_path(object) && (fnmatch("abandoned-*/*", object, FNM_PATHNAME) == 0 ||
                                         fnmatch("damaged-*/*", object, FNM_PATHNAME) == 0);
}

/* `copy` is NULL for a placeholder. */
static stw_status *add_file(stw_mirror *self, const char *name, const stw_object *object,
                            const char *copy) {
    stw_path path;
    stw_content *content;
    STW_TRY(stw_cache_make_parents(self->cache.run.text, name, &path));
    if (copy) STW_TRY(stw_fs_rename(copy, path.text));
    STW_TRY(copy ? stw_contents_add_copy(&self->contents, path.text, object->name, &content)
                 : stw_contents_add_placeholder(&self->contents, path.text, object->name,
                                                object->size, &content));
    content->is_committed = true;
    return NULL;
}

static stw_status *add_object(stw_mirror *self, const stw_manifest *manifest,
                              const stw_object *object, const char *inbox) {
    const char *name = object->name;
    if (self->options.is_uploaded && is_set_aside(name)) return add_file(self, name, object, NULL);
    if (!stw_manifest_has_object(manifest, name)) return NULL;
    stw_path copy;
    STW_TRY(stw_path_format(&copy, "%s/%s", inbox, name));
    return add_file(self, stw_path_base(name), object, stw_is_index_file(name) ? copy.text : NULL);
}

static stw_status *download_indexes(stw_mirror *self, const store_state *found, const char *inbox) {
    stw_names indexes = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < found->all.count; i++) {
        const char *name = found->all.items[i].name;
        if (stw_is_index_file(name) && stw_manifest_has_object(&found->manifest, name))
            status = stw_names_add(&indexes, name);
    }
    if (!status && indexes.count > 0)
        status = self->store->operations->get(self->store, &indexes, inbox);
    stw_names_free(&indexes);
    return status;
}

static stw_status *add_checkpoints(stw_mirror *self, const store_state *found) {
    stw_path inbox;
    STW_TRY(stw_cache_new_path(&self->cache, &inbox));
    STW_TRY(download_indexes(self, found, inbox.text));
    stw_status *status = NULL;
    pthread_mutex_lock(&self->contents.mutex);
    for (size_t i = 0; !status && i < found->all.count; i++)
        status = add_object(self, &found->manifest, &found->all.items[i], inbox.text);
    pthread_mutex_unlock(&self->contents.mutex);
    return stw_status_first(status, stw_fs_remove_tree(inbox.text));
}

static stw_status *write_file(const stw_mirror *self, const char *name, stw_bytes bytes) {
    stw_path path;
    STW_TRY(stw_path_format(&path, "%s/%s", self->cache.run.text, name));
    return stw_fs_write(path.text, bytes.data, bytes.size);
}

static stw_status *add_state_file(const stw_mirror *self, const stw_names *listed) {
    if (listed->count == 0) return NULL;
    stw_buffer text = {0};
    stw_status *status = stw_state_file_format(listed, &text);
    if (!status) status = write_file(self, STW_STATE_FILE, stw_buffer_bytes(&text));
    stw_buffer_free(&text);
    return status;
}

/* Readers tell by this file that a run is live, or was killed. */
static stw_status *add_lock_file(const stw_mirror *self, const stw_objects *objects) {
    stw_launch latest = stw_latest_claim(objects);
    if (!*latest.text || stw_launch_has(latest, STW_CLOSED_NAME, objects)) return NULL;
    return write_file(self, STW_LOCK_FILE, (stw_bytes){0});
}

static stw_status *note_adopted(stw_mirror *self, store_state *found) {
    stw_names_free(&self->adopted);
    stw_names_free(&self->objects_at_top);
    self->adopted = found->manifest.adopted;
    found->manifest.adopted = (stw_names){0};
    for (size_t i = 0; i < found->all.count; i++) {
        const char *object = found->all.items[i].name;
        stw_path name;
        STW_TRY(stw_path_format(&name, "%.*s", (int)stw_checkpoint_name_length(object), object));
        if (stw_names_contain(&self->adopted, name.text))
            STW_TRY(stw_names_add(&self->objects_at_top, object));
    }
    return NULL;
}

static void forget_contents(stw_mirror *self) {
    pthread_mutex_lock(&self->contents.mutex);
    stw_contents_clear(&self->contents);
    pthread_mutex_unlock(&self->contents.mutex);
    stw_names_free(&self->fetcher.paths);
}

static stw_status *fill_from(stw_mirror *self, store_state *found) {
    self->is_empty = found->all.count == 0;
    self->run = *found->manifest.run.text ? found->manifest.run : self->launch;
    forget_contents(self);
    STW_TRY(stw_cache_clear(&self->cache));
    STW_TRY(add_checkpoints(self, found));
    STW_TRY(add_state_file(self, &found->manifest.listed));
    STW_TRY(add_lock_file(self, &found->uploads));
    STW_TRY(note_adopted(self, found));
    return stw_events_download(self->store, &self->cache, &found->all, self->options.events);
}

/* Retries, since with each upload a live run deletes its previous manifest and its oldest
 * checkpoint. */
stw_status *stw_mirror_fill(stw_mirror *self) {
    for (int tries_left = 19;; tries_left--) {
        store_state found = {0};
        stw_status *status = read_store_state(self, &found);
        if (!status) status = fill_from(self, &found);
        stw_objects_free(&found.uploads);
        stw_objects_free(&found.all);
        stw_manifest_free(&found.manifest);
        if (tries_left == 0 || stw_status_code(status) != STW_NOT_FOUND) return status;
        stw_status_free(status);
    }
}

/* ---- The mount ---- */

/* Returns true if it cannot tell, since the fetch that follows will find out. */
static bool is_placeholder(void *user, const char *path) {
    stw_mirror *self = user;
    stw_content *content;
    bool result;
    pthread_mutex_lock(&self->contents.mutex);
    stw_status *doubt = stw_contents_find(&self->contents, path, &content, &result);
    pthread_mutex_unlock(&self->contents.mutex);
    doubt = stw_status_ignore(doubt, STW_CODE_BIT(STW_NOT_FOUND));
    stw_status_free(doubt);
    return result || doubt;
}

/* Tries once more, since an upload may have moved the object meanwhile. If it is still missing,
 * someone else has deleted it. */
static stw_status *fetch_again(stw_mirror *self, const stw_names *paths, stw_status *missing) {
    stw_status_free(missing);
    missing = stw_fetch(&self->fetcher, paths);
    if (stw_status_code(missing) != STW_NOT_FOUND) return missing;
    return stw_status_first(stw_status_create(STW_DATA_LOSS, stw_status_message(missing)), missing);
}

/* If retention has deleted the checkpoint, a reader's mirror is rebuilt, so that the reader finds
 * the checkpoint gone as it would on a local disk. */
static stw_status *fetch(void *user, const stw_names *paths) {
    stw_mirror *self = user;
    pthread_mutex_lock(&self->fetching);
    stw_status *status = stw_fetch(&self->fetcher, paths);
    if (stw_status_code(status) == STW_NOT_FOUND)
        status = self->options.is_uploaded ? fetch_again(self, paths, status)
                                           : stw_status_first(stw_mirror_fill(self), status);
    pthread_mutex_unlock(&self->fetching);
    return status;
}

/* ---- Life ---- */

static stw_status *set_up(stw_mirror *self, const char *url) {
    const stw_mirror_options *options = &self->options;
    bool is_launch = options->is_uploaded || options->rank > 0;
    STW_TRY(stw_url_parse(url, &self->url));
    STW_TRY(stw_store_open(&self->url, &self->store));
    STW_TRY(stw_status_annotate(
        stw_cache_open(&self->cache, self->url.text.text, options->rank, is_launch), "'%s'", url));
    self->fetcher = (stw_fetcher){self->store, &self->contents, options->ignores_kept,
                                  .keeps_one_checkpoint = !options->is_uploaded};
    self->mount = (stw_mount){
        self->url.text.text, self->cache.run.text, options->is_uploaded, is_placeholder, fetch,
        .user = self};
    stw_mount_add(&self->mount);
    return NULL;
}

stw_status *stw_mirror_open(const char *url, stw_mirror_options options, stw_mirror **out) {
    stw_mirror *self = malloc(sizeof *self);
    if (!(*out = self)) return stw_out_of_memory();
    *self = (stw_mirror){.options = options,
                         .contents = {PTHREAD_MUTEX_INITIALIZER, .cache = &self->cache},
                         .fetching = PTHREAD_MUTEX_INITIALIZER};
    stw_status *status = set_up(self, url);
    if (status) stw_mirror_close(self), *out = NULL;
    return status;
}

void stw_mirror_close(stw_mirror *self) {
    if (!self) return;
    stw_mount_remove(&self->mount);
    forget_contents(self);
    free(self->contents.all.items);
    stw_cache_close(&self->cache);
    stw_store_close(self->store);
    stw_names_free(&self->adopted);
    stw_names_free(&self->objects_at_top);
    free(self);
}

/* ---- For readers ---- */

stw_status *stw_mirror_check_exists(const stw_mirror *self) {
    if (!self->is_empty) return NULL;
    return stw_status_format(
        STW_NOT_FOUND,
        "there is no run at '%s'. A URL names a run or one of its checkpoints: "
        "download any other file first",
        self->url.text.text);
}

static stw_status *has_object(stw_store *store, const char *name, const char *suffix, bool *out) {
    stw_path object;
    stw_buffer bytes = {0};
    STW_TRY(stw_path_format(&object, "%s%s", name, suffix));
    stw_status *status = store->operations->read(store, object.text, &bytes);
    *out = bytes.count > 0;
    stw_buffer_free(&bytes);
    return stw_status_ignore(status, STW_CODE_BIT(STW_NOT_FOUND));
}

/* Probes for single objects without a listing, since the folder above a run that does not exist may
 * be a whole bucket. */
static stw_status *has_checkpoints(const char *folder, const char *name, bool *out) {
    stw_url url;
    stw_store *store;
    STW_TRY(stw_url_parse(folder, &url));
    STW_TRY(stw_store_open(&url, &store));
    stw_status *status = has_object(store, STW_STATE_FILE, "", out);
    if (!status && !*out) status = has_object(store, name, ".index", out);
    stw_store_close(store);
    return status;
}

static stw_status *open_filled(const char *url, stw_mirror_options options, stw_mirror **out) {
    STW_TRY(stw_mirror_open(url, options, out));
    return stw_mirror_fill(*out);
}

/* `empty` mirrors a URL that has no objects under it. If that URL names a checkpoint or one of its
 * files, this gives a mirror of the run above it, and otherwise NULL. */
static stw_status *open_run_above(const stw_mirror *empty, stw_mirror **out) {
    const char *url = empty->url.text.text, *base = stw_path_base(url);
    size_t length = stw_checkpoint_name_length(base);
    stw_path run, name, index;
    bool is_there = false;
    STW_TRY(stw_path_parent(url, &run));
    STW_TRY(stw_path_format(&name, "%.*s", (int)(length ? length : strlen(base)), base));
    /* Errors are ignored, since the credentials may cover only the named folder. */
    if (strchr(empty->url.path.text, '/'))
        stw_status_free(has_checkpoints(run.text, name.text, &is_there));
    if (!is_there) return NULL;

    stw_status *status = open_filled(run.text, empty->options, out);
    if (!status) status = stw_path_format(&index, "%s/%s.index", (*out)->cache.run.text, name.text);
    if (!status) status = stw_fs_exists(index.text, &is_there);
    if (status || !is_there) stw_mirror_close(*out), *out = NULL;
    return status;
}

static stw_status *open_for_reading(const char *url, stw_mirror_options options, stw_mirror **out,
                                    stw_path *out_path) {
    stw_mirror *named, *above = NULL;
    STW_TRY(open_filled(url, options, out));
    if ((named = *out)->is_empty) STW_TRY(open_run_above(named, &above));
    if (!above) return stw_path_format(out_path, "%s", named->cache.run.text);
    stw_status *status = stw_path_format(out_path, "%s/%s", above->cache.run.text,
                                         stw_path_base(named->url.text.text));
    stw_mirror_close(named);
    *out = above;
    return status;
}

stw_status *stw_mirror_for_reading(const char **path, stw_path *storage, stw_mirror_options options,
                                   stw_mirror **out) {
    *out = NULL;
    if (!stw_path_is_url(*path)) return NULL;
    stw_status *status = open_for_reading(*path, options, out, storage);
    if (status) stw_mirror_close(*out), *out = NULL;
    if (!status) *path = storage->text;
    return status;
}
