/* Moves a loop's buffers to and from bundles. */
#include <stdlib.h>

#include <steward/bundle.h>
#include <steward/log.h>

#include "base/thread.h"
#include "train/native_engine.h"

typedef struct {
    const stw_native_variable *variable;
    stw_tensor_info info; /* named by its key */
} entry;

typedef struct {
    stw_native_engine *engine;
    bool has_whole_state;
    STW_ARRAY(entry) entries;
    stw_names keys;
    size_t size;
    stw_snapshot *copy;
} native_store;

static const stw_tensor_info *entry_at(void *store, size_t index) {
    const native_store *self = store;
    return index < self->entries.count ? &self->entries.items[index].info : NULL;
}

/* ---- Saving ---- */

/* A view of a buffer in host memory, or else a copy. */
static stw_status *read_entry(void *store, stw_session *session, size_t index, stw_tensor **out) {
    (void)session;
    const stw_native_variable *variable = ((native_store *)store)->entries.items[index].variable;
    const stw_tensor_info *info = &variable->variable.info;
    if (variable->home.data)
        return stw_tensor_wrap(info->dtype, info->rank, info->dims, variable->home.data, NULL, NULL,
                               out);
    STW_TRY(stw_tensor_create(info->dtype, info->rank, info->dims, out));
    stw_status *status = stw_native_copy_out(variable, stw_tensor_mutable_data(*out));
    if (status) {
        stw_tensor_destroy(*out);
        *out = NULL;
    }
    return status;
}

/* Small buffers are copied at once, so that a step may change counters and generators freely. */
static stw_status *add_to_copy(stw_snapshot *copy, const stw_native_variable *variable) {
    const stw_tensor_info *info = &variable->variable.info;
    const void *data = variable->home.data;
    if (data && variable->size > STW_LOOP_SMALL_BUFFER)
        return stw_snapshot_add_later(copy, info, data);
    if (data) return stw_snapshot_add_now(copy, info, data);
    void *room;
    STW_TRY(stw_snapshot_add_room(copy, info, &room));
    return stw_native_copy_out(variable, room);
}

static stw_status *snapshot(void *store, stw_session *session, size_t limit,
                            const stw_tensor *const **out) {
    (void)session;
    native_store *self = store;
    if (self->size > limit || !stw_snapshot_reset(self->copy, self->entries.count, self->size))
        return NULL;
    for (size_t i = 0; i < self->entries.count; i++)
        STW_TRY(add_to_copy(self->copy, self->entries.items[i].variable));
    if (self->engine->may_overlap &&
        (!self->engine->copying || self->engine->copying == self->copy))
        self->engine->copying = self->copy;
    else
        stw_snapshot_copy(self->copy);
    *out = stw_snapshot_tensors(self->copy);
    return NULL;
}

static stw_status *expect_snapshot(void *store, stw_session *session, size_t limit) {
    (void)session;
    const native_store *self = store;
    if (self->size <= limit) stw_snapshot_warm_up(self->copy, self->entries.count, self->size);
    return NULL;
}

static stw_status *await_snapshot(void *store) {
    if (stw_snapshot_await(((native_store *)store)->copy)) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the step after it did not call stw_loop_before_update()");
}

/* ---- Restoring ---- */

static stw_status *load(const entry *wanted, const stw_bundle *bundle) {
    const stw_native_variable *variable = wanted->variable;
    if (variable->home.data)
        return stw_bundle_read_into(bundle, wanted->info.name, variable->home.data, variable->size);
    stw_tensor *tensor;
    STW_TRY(stw_bundle_read(bundle, wanted->info.name, &tensor));
    stw_status *status = stw_native_copy_in(variable, stw_tensor_data(tensor));
    stw_tensor_destroy(tensor);
    return status;
}

static void warn_of_untracked(const native_store *self, const stw_bundle *bundle) {
    const stw_tensor_info *saved;
    for (size_t i = 0; self->has_whole_state && (saved = stw_bundle_entry(bundle, i)); i++)
        if (!stw_native_find(self->engine, saved->name))
            stw_log(STW_LOG_WARNING, "the checkpoint has '%s', which the loop does not track",
                    saved->name);
}

typedef struct {
    const native_store *store;
    const stw_bundle *bundle;
} loader;

/* A device's callbacks expect the loop's own thread. */
static stw_status *load_host_buffer(void *user, size_t index) {
    const loader *self = user;
    const entry *wanted = &self->store->entries.items[index];
    return wanted->variable->home.data ? load(wanted, self->bundle) : NULL;
}

static stw_status *restore(void *store, stw_session *session, const char *prefix) {
    (void)session;
    const native_store *self = store;
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    stw_status *status = stw_for_each_on_cores(self->entries.count, self->size, load_host_buffer,
                                               &(loader){self, bundle});
    for (size_t i = 0; !status && i < self->entries.count; i++)
        if (!self->entries.items[i].variable->home.data)
            status = load(&self->entries.items[i], bundle);
    if (!status) warn_of_untracked(self, bundle);
    stw_bundle_close(bundle);
    return status;
}

/* ---- Life ---- */

static void destroy(void *store) {
    native_store *self = store;
    if (self->engine->copying == self->copy) self->engine->copying = NULL;
    stw_snapshot_destroy(self->copy);
    free(self->entries.items);
    stw_names_free(&self->keys);
    free(self);
}

static stw_status *add_entry(native_store *self, const stw_native_variable *variable,
                             const char *key) {
    STW_TRY(STW_RESERVE(&self->entries, 1));
    entry added = {variable, variable->variable.info};
    if (key) {
        STW_TRY(stw_names_add(&self->keys, key));
        added.info.name = self->keys.items[self->keys.count - 1];
    }
    self->entries.items[self->entries.count++] = added;
    self->size += variable->size;
    return NULL;
}

static stw_status *list_entries(native_store *self, const stw_store_options *options) {
    const stw_native_engine *engine = self->engine;
    self->has_whole_state = !options->variables;
    for (size_t i = 0; self->has_whole_state && i < engine->variables.count; i++)
        STW_TRY(add_entry(self, engine->variables.items[i], NULL));
    for (size_t i = 0; options->variables && i < options->count; i++) {
        const stw_native_variable *variable;
        STW_TRY(stw_native_require(engine, options->variables[i], &variable));
        STW_TRY(add_entry(self, variable, options->keys ? options->keys[i] : NULL));
    }
    return NULL;
}

stw_status *stw_native_store_create(void *engine, const stw_store_options *options,
                                    const stw_store_vtable **out_vtable, void **out_self) {
    static const stw_store_vtable vtable = {
        .struct_size = sizeof vtable,
        .destroy = destroy,
        .entry = entry_at,
        .restore = restore,
        .snapshot = snapshot,
        .expect_snapshot = expect_snapshot,
        .await_snapshot = await_snapshot,
        .read_entry = read_entry,
    };
    native_store *self = calloc(1, sizeof *self);
    if (!self) return stw_out_of_memory();
    self->engine = engine;
    stw_status *status = stw_snapshot_create(&self->copy);
    if (!status) status = list_entries(self, options);
    if (status) {
        destroy(self);
        return status;
    }
    *out_vtable = &vtable;
    *out_self = self;
    return NULL;
}
