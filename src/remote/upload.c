/* The upload protocol.
 *
 * Failure model. That of remote/store.h, and the process may die between any two calls. An older
 * launch may be alive, and may stand still for any time at any point. Since the store has no
 * conditional write, a launch writes its checkpoints only under names of its own.
 *
 * A launch begins by writing its claim, and then lists the manifests. Each upload goes:
 *
 * 1. Transfer. Put the new files, and copy within the store those that it has under another name.
 * 2. Check. List, to see that all have arrived and that no later launch has a claim. Then send
 *    the events.
 * 3. Commit. Write the manifest.
 * 4. Confirm. List, to see that there still is no later claim.
 * 5. Tidy. Write the state file, and delete what the manifest does not name.
 *
 * An older and a newer launch each write before they list, so at least one sees the other. If the
 * older launch gets past step 4, the newer will start from that manifest or a later one, and needs
 * nothing that step 5 deletes, however late that comes. If not, the older launch deletes nothing,
 * and reports nothing as uploaded. Its manifest stays valid until the newer one has committed one
 * that sorts after it. */
#include "remote/upload.h"

#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/map.h"
#include "format/checkpoint_name.h"
#include "remote/plan.h"

typedef struct {
    stw_upload *upload;
    stw_mirror *mirror;
    stw_store *store;
    const stw_version *version;
    stw_upload_plan plan;
    stw_objects listing; /* the latest listing of the store */
} attempt;

typedef stw_status *target_fn(attempt *self, const stw_target *target, void *argument);

/* The training thread takes the same mutex, so no call to the store is made under it. */
static stw_status *each_target(attempt *self, target_fn *visit, void *argument) {
    stw_status *status = NULL;
    pthread_mutex_lock(&self->mirror->contents.mutex);
    for (size_t i = 0; !status && i < self->plan.targets.count; i++)
        status = visit(self, &self->plan.targets.items[i], argument);
    pthread_mutex_unlock(&self->mirror->contents.mutex);
    return status;
}

static stw_status *write_launch_object(const stw_mirror *mirror, const char *format) {
    stw_path name;
    STW_TRY(stw_path_format(&name, format, mirror->launch.text));
    return mirror->store->operations->write(mirror->store, name.text, (stw_bytes){"\n", 1});
}

/* Removes the state file if the run has been deleted. This launch may have written it just after
 * the deletion, and it would keep the next launch from starting afresh. */
static void remove_stray_state_file(stw_upload *self, const stw_objects *objects) {
    for (size_t i = 0; i < objects->count; i++) {
        stw_object_name name = stw_object_name_parse(objects->items[i].name);
        if (name.kind == STW_CLAIM) return;
        if (name.kind == STW_MANIFEST && name.number == self->last_confirmed) return;
    }
    stw_store *store = self->mirror->store;
    const stw_names state_file = {(char *[]){STW_STATE_FILE}, .count = 1};
    if (self->last_confirmed > 0) stw_status_free(store->operations->remove(store, &state_file));
}

static stw_status *list_as_owner(stw_upload *self, stw_objects *out) {
    stw_mirror *mirror = self->mirror;
    stw_objects_free(out);
    STW_TRY(stw_store_list(mirror->store, STW_UPLOADS, out));
    stw_status *status = stw_launch_check(mirror->launch, out, mirror->url.text.text);
    self->has_lost_run = status != NULL;
    if (status) remove_stray_state_file(self, out);
    return status;
}

stw_status *stw_upload_begin(stw_upload *self) {
    stw_mirror *mirror = self->mirror;
    stw_objects objects = {0};
    stw_status *status = stw_store_list(mirror->store, STW_UPLOADS, &objects);
    if (!status) status = stw_launch_after(&objects, &mirror->launch);
    self->may_have_incomplete = *stw_latest_claim(&objects).text;
    stw_objects_free(&objects);
    if (status) return status;
    STW_TRY(write_launch_object(mirror, STW_CLAIM_NAME));
    STW_TRY(stw_mirror_fill(mirror));
    return stw_events_start(&self->events, &mirror->cache);
}

stw_status *stw_upload_end(stw_upload *self) {
    return write_launch_object(self->mirror, STW_CLOSED_NAME);
}

/* ---- 1. Transfer ---- */

typedef struct {
    stw_path path;
    stw_map targets; /* by their contents, so that none is sent twice */
} outbox;

static stw_status *add_to_outbox(attempt *self, const stw_target *target, void *argument) {
    (void)self;
    outbox *box = argument;
    const stw_content *content = target->file->content;
    if (content->objects.count > 0 || stw_map_get(&box->targets, &content, sizeof(void *)))
        return NULL;
    stw_path link;
    STW_TRY(stw_cache_make_parents(box->path.text, target->object, &link));
    STW_TRY(stw_fs_link(content->copy.path, link.text));
    return stw_map_put(&box->targets, &content, sizeof(void *), (void *)target);
}

static stw_status *note_if_put(attempt *self, const stw_target *target, void *argument) {
    (void)self;
    stw_content *content = target->file->content;
    content->awaits_index = false;
    if (stw_map_get(&((outbox *)argument)->targets, &content, sizeof(void *)) != target)
        return NULL;
    return stw_names_add(&content->objects, target->object);
}

static stw_status *put_new_files(attempt *self) {
    outbox box = {.targets = {0}};
    STW_TRY(stw_cache_new_path(&self->mirror->cache, &box.path));
    stw_status *status = each_target(self, add_to_outbox, &box);
    if (!status && box.targets.root)
        status = self->store->operations->put(self->store, box.path.text);
    if (!status) status = each_target(self, note_if_put, &box);
    stw_map_free(&box.targets);
    return stw_status_first(status, stw_fs_remove_tree(box.path.text));
}

/* Only this thread changes a version's objects, so it reads them without the mutex. If the source
 * is gone, step 2 notices. */
static stw_status *copy_if_elsewhere(attempt *self, const stw_target *target) {
    if (stw_target_is_stored(target)) return NULL;
    stw_names *objects = &target->file->content->objects;
    STW_TRY(stw_status_ignore(self->store->operations->copy(
                                  self->store, objects->items[objects->count - 1], target->object),
                              STW_CODE_BIT(STW_NOT_FOUND)));
    pthread_mutex_lock(&self->mirror->contents.mutex);
    stw_status *status = stw_names_add(objects, target->object);
    pthread_mutex_unlock(&self->mirror->contents.mutex);
    return status;
}

static stw_status *transfer(attempt *self) {
    STW_TRY(put_new_files(self));
    for (size_t i = 0; i < self->plan.targets.count; i++)
        STW_TRY(copy_if_elsewhere(self, &self->plan.targets.items[i]));
    return NULL;
}

/* ---- 2. Check ---- */

static bool is_missing(const attempt *self, const char *object, uint64_t size) {
    /* Outside the listed folder. */
    if (stw_object_name_parse(object).kind == STW_OTHER_OBJECT) return false;
    const stw_object *found = stw_objects_find(&self->listing, object);
    return !found || found->size != size;
}

/* Forgets an object that has not arrived, so that the next attempt sends it again if the cache has
 * it. */
static stw_status *forget_if_missing(attempt *self, const stw_target *target, void *out_failure) {
    stw_content *content = target->file->content;
    if (!is_missing(self, target->object, content->size)) return NULL;
    stw_names *objects = &content->objects;
    for (size_t i = objects->count; i-- > 0;)
        if (is_missing(self, objects->items[i], content->size))
            stw_names_remove(objects, objects->items[i]);
    bool is_lost = objects->count == 0 && !content->copy.inode;
    stw_status **failure = out_failure;
    stw_status *own = stw_status_format(
        STW_UNKNOWN, "'%s/%s' is missing from the store, or has another size%s",
        self->mirror->url.text.text, target->object, is_lost ? ", so that checkpoint is lost" : "");
    *failure = is_lost ? stw_status_first(own, *failure) : stw_status_first(*failure, own);
    return NULL;
}

static stw_status *check_arrival(attempt *self) {
    stw_status *failure = NULL;
    stw_status *status = each_target(self, forget_if_missing, (void *)&failure);
    return stw_status_first(status, failure);
}

static stw_status *send_events(stw_upload *self, bool is_checked) {
    stw_mirror *mirror = self->mirror;
    stw_path box;
    stw_objects listing = {0};
    bool has_any;
    STW_TRY(stw_cache_new_path(&mirror->cache, &box));
    stw_status *status =
        stw_events_stage(&self->events, &mirror->cache, mirror->launch, box.text, &has_any);
    if (!status && has_any && !is_checked) status = list_as_owner(self, &listing);
    if (!status && has_any) status = mirror->store->operations->put(mirror->store, box.text);
    if (!status) stw_events_mark_sent(&self->events);
    stw_objects_free(&listing);
    return stw_status_first(status, stw_fs_remove_tree(box.text));
}

stw_status *stw_upload_events(stw_upload *self) {
    return send_events(self, false);
}

/* ---- 3. Commit, and 4. Confirm ---- */

static stw_status *note_committed(attempt *self, const stw_target *target, void *out_is_new) {
    stw_content *content = target->file->content;
    bool is_newest = stw_version_file_is_of(target->file, stw_version_newest(self->version));
    *(bool *)out_is_new |= is_newest && !content->is_committed;
    content->is_committed = true;
    if (is_newest && content->copy.inode && !stw_is_index_file(target->object))
        stw_status_free(stw_cache_keep(&self->mirror->cache, target->object, content->copy.path));
    return NULL;
}

/* Forgets the content's objects that are not in the plan, since they are about to be deleted. */
static stw_status *keep_planned_objects(attempt *self, const stw_target *target, void *planned) {
    (void)self;
    stw_names *objects = &target->file->content->objects;
    for (size_t i = objects->count; i-- > 0;)
        if (!stw_map_get_text(planned, objects->items[i]))
            stw_names_remove(objects, objects->items[i]);
    return NULL;
}

static stw_status *commit(attempt *self) {
    stw_manifest manifest = self->plan.manifest;
    manifest.run = self->mirror->run;
    manifest.adopted = self->mirror->adopted;
    STW_TRY(stw_manifest_write(self->store, &manifest, self->mirror->launch,
                               ++self->upload->manifests_written));
    STW_TRY(list_as_owner(self->upload, &self->listing));
    self->upload->last_confirmed = self->upload->manifests_written;
    bool is_new = false;
    STW_TRY(each_target(self, note_committed, &is_new));
    if (is_new)
        stw_log(STW_LOG_INFO, "uploaded %s/%s", self->mirror->url.text.text,
                stw_version_newest(self->version));
    return NULL;
}

/* ---- 5. Tidy ---- */

/* A listing is no snapshot, so it may show a later launch's objects without its claim. */
static bool is_garbage(const attempt *self, const char *object) {
    stw_object_name name = stw_object_name_parse(object);
    int order = strcmp(name.launch.text, self->mirror->launch.text);
    if (name.kind == STW_OTHER_OBJECT || order > 0) return false;
    if (order < 0 || name.kind == STW_IN_FOLDER) return true;
    if (name.kind == STW_IN_GROUP_FOLDER) return name.number <= self->version->group_saves;
    return name.kind == STW_MANIFEST && name.number < self->upload->manifests_written;
}

static stw_status *list_garbage(attempt *self, stw_map *planned, stw_names *out) {
    for (size_t i = 0; i < self->plan.targets.count; i++)
        STW_TRY(stw_map_put_text(planned, self->plan.targets.items[i].object, self));
    STW_TRY(each_target(self, keep_planned_objects, planned));
    for (size_t i = 0; i < self->listing.count; i++) {
        const char *object = self->listing.items[i].name;
        if (!stw_map_get_text(planned, object) && is_garbage(self, object))
            STW_TRY(stw_names_add(out, object));
    }
    const stw_names *at_top = &self->mirror->objects_at_top;
    for (size_t i = 0; i < at_top->count; i++)
        if (!stw_map_get_text(planned, at_top->items[i]))
            STW_TRY(stw_names_add(out, at_top->items[i]));
    return NULL;
}

/* The next upload tries again, so a failure costs only storage. */
static void delete_garbage(attempt *self) {
    stw_map planned = {0};
    stw_names garbage = {0};
    stw_status *status = list_garbage(self, &planned, &garbage);
    if (!status && garbage.count > 0)
        status = self->store->operations->remove(self->store, &garbage);
    for (size_t i = 0; !status && i < garbage.count; i++)
        stw_names_remove(&self->mirror->objects_at_top, garbage.items[i]);
    if (status && !self->upload->has_warned_of_garbage && !self->store->is_cancelled)
        stw_log(STW_LOG_WARNING, "%s; old checkpoints stay until that works",
                stw_status_message(status));
    self->upload->has_warned_of_garbage = status != NULL;
    stw_status_free(status);
    stw_names_free(&garbage);
    stw_map_free(&planned);
}

/* Errors are ignored: not every store or credential allows this, and incomplete uploads cost only
 * storage. */
static void abort_incomplete(const attempt *self) {
    if (self->upload->may_have_incomplete)
        stw_status_free(self->store->operations->abort_incomplete(self->store, STW_UPLOADS));
    self->upload->may_have_incomplete = false;
}

/* ---- The upload ---- */

static stw_status *make_attempt(attempt *self) {
    stw_mirror *mirror = self->mirror;
    pthread_mutex_lock(&mirror->contents.mutex);
    stw_status *status = stw_upload_plan_make(self->version, mirror->launch,
                                              &self->upload->folders_made, &self->plan);
    pthread_mutex_unlock(&mirror->contents.mutex);
    if (status) return status;

    STW_TRY(transfer(self));
    STW_TRY(list_as_owner(self->upload, &self->listing));
    STW_TRY(check_arrival(self));
    STW_TRY(send_events(self->upload, true));
    STW_TRY(commit(self));
    STW_TRY(stw_manifest_write_state_file(self->store, &self->plan.manifest));
    delete_garbage(self);
    abort_incomplete(self);
    return NULL;
}

stw_status *stw_upload_version(stw_upload *self, const stw_version *version) {
    attempt one = {self, self->mirror, self->mirror->store, .version = version};
    stw_status *status = make_attempt(&one);
    stw_upload_plan_free(&one.plan);
    stw_objects_free(&one.listing);
    return status;
}
