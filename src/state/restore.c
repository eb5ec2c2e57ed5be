#include "state/restore.h"

#include <string.h>

#include "base/log.h"
#include "base/tensor.h"
#include "base/thread.h"
#include "format/bundle.h"

/* ---- Tensors ---- */

static bool have_as_many_elements(const stw_tensor_info *a, const stw_tensor_info *b) {
    size_t counts[2] = {0, 1};
    stw_status_free(stw_shape_count(STW_UINT8, a->rank, a->dims, &counts[0]));
    stw_status_free(stw_shape_count(STW_UINT8, b->rank, b->dims, &counts[1]));
    return counts[0] == counts[1];
}

static stw_status *check_fit(const stw_bundle *bundle, const stw_tensor_info *wanted,
                             bool may_reshape, const char *cure) {
    const stw_tensor_info *saved = stw_bundle_find(bundle, wanted->name);
    if (!saved) return stw_status_format(STW_NOT_FOUND, "it lacks '%s'. %s", wanted->name, cure);
    bool has_type = wanted->dtype == STW_NO_DTYPE || wanted->dtype == saved->dtype;
    bool has_shape =
        stw_shape_fits(wanted, saved) || (may_reshape && have_as_many_elements(wanted, saved));
    return has_type && has_shape ? NULL : stw_tensor_mismatch_error(saved, wanted, cure);
}

stw_status *stw_check_stored(const stw_bundle *bundle, const stw_tensor_info *wanted,
                             bool may_reshape) {
    return check_fit(bundle, wanted, may_reshape, STW_CHANGED_MODEL_CURE);
}

typedef struct {
    const stw_entries *entries;
    const stw_bundle *bundle;
} loader;

static stw_status *load_into(const stw_state_entry *entry, const stw_bundle *bundle, void *host) {
    if (entry->whole_dims)
        return stw_bundle_read_box(bundle, entry->info.name, entry->offsets, entry->info.dims,
                                   host);
    return stw_bundle_read_into(bundle, entry->info.name, host, entry->size);
}

/* Host entries load in parallel, one to a core, unless the bundle spreads the entry's own read over
 * the cores. */
static bool loads_in_parallel(const stw_state_entry *entry, const stw_bundle *bundle) {
    return entry->data &&
           (entry->whole_dims || !stw_bundle_reads_on_cores(bundle, entry->info.name));
}

static stw_status *load_if_parallel(void *user, size_t index) {
    const loader *self = user;
    const stw_state_entry *entry = &self->entries->items[index];
    if (!loads_in_parallel(entry, self->bundle)) return NULL;
    return load_into(entry, self->bundle, entry->data);
}

typedef struct {
    const stw_bundle *bundle;
    const char *name;
} stored_tensor;

static stw_status *scan_stored(void *user, stw_chunk_visitor *visit, void *visitor) {
    const stored_tensor *stored = user;
    return stw_bundle_scan(stored->bundle, stored->name, visit, visitor);
}

static stw_status *load_serially(const stw_state_entry *entry, const stw_bundle *bundle) {
    const stw_tensor_info *info = &entry->info;
    if (entry->data) return load_into(entry, bundle, entry->data);
    if (entry->whole_dims && entry->size == 0) return NULL;
    if (entry->on_device.copier && !entry->whole_dims)
        return stw_device_write(entry->on_device, scan_stored,
                                &(stored_tensor){bundle, info->name});
    stw_tensor *copy;
    STW_TRY(stw_tensor_create(info->dtype, info->rank, info->dims, &copy));
    stw_status *status = load_into(entry, bundle, stw_tensor_mutable_data(copy));
    if (!status) status = stw_state_entry_copy_in(entry, stw_tensor_data(copy));
    stw_tensor_destroy(copy);
    return status;
}

stw_status *stw_entries_load(const stw_entries *entries, const stw_bundle *bundle,
                             const char *cure) {
    for (size_t i = 0; i < entries->count; i++) {
        const stw_tensor_info whole = stw_state_entry_whole(&entries->items[i]);
        STW_TRY(check_fit(bundle, &whole, false, cure));
    }
    STW_TRY(stw_for_each_on_cores(entries->count, stw_entries_size(entries), load_if_parallel,
                                  &(loader){entries, bundle}));
    for (size_t i = 0; i < entries->count; i++)
        if (!loads_in_parallel(&entries->items[i], bundle))
            STW_TRY(load_serially(&entries->items[i], bundle));
    return NULL;
}

stw_status *stw_state_prepare(stw_state *state, const stw_bundle *bundle, const Stw__Note *note,
                              stw_entries *out) {
    for (size_t i = 0; i < state->tensor_count; i++) {
        stw_tracked *tracked = state->tracked.items[i];
        const stw_tensor_info *stored = stw_bundle_find(bundle, tracked->entry.info.name);
        tracked->fill.is_missing = tracked->is_optional && !stored;
        if (!tracked->fill.is_missing && !stw_bundle_is_frozen(stored))
            STW_TRY(stw_entries_add(out, tracked->entry));
    }
    /* Prepare every collection before listing any, since they may share memory that moves as it
     * grows. */
    stw_state_collection *collections = state->collections.items;
    for (size_t i = 0; i < state->collections.count; i++)
        STW_TRY(stw_collection_prepare(&collections[i], &state->tensors, bundle, note));
    for (size_t i = 0; i < state->collections.count; i++)
        if (!collections[i].fill.is_missing)
            STW_TRY(stw_collection_list(&collections[i], STW_TO_RESTORE, out));
    return NULL;
}

/* ---- The note ---- */

bool stw_is_own_state(const char *name) {
    static const char own[] = "steward/";
    return strncmp(name, own, strlen(own)) == 0;
}

const ProtobufCBinaryData *stw_note_find_state(const Stw__Note *note, const char *name) {
    for (size_t i = 0; note && i < note->n_state; i++)
        if (strcmp(note->state[i]->name, name) == 0) return &note->state[i]->value;
    return NULL;
}

stw_status *stw_state_check_note(const stw_state *state, const Stw__Note *note) {
    for (size_t i = state->tensor_count; i < state->tracked.count; i++) {
        const stw_tracked *tracked = state->tracked.items[i];
        const char *name = tracked->entry.info.name;
        const ProtobufCBinaryData *saved = stw_note_find_state(note, name);
        if (!saved && !tracked->is_optional)
            return stw_status_format(STW_NOT_FOUND,
                                     "it lacks the tracked state '%s': track that as optional to "
                                     "resume without it",
                                     name);
        if (saved && saved->len != tracked->entry.size)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "it has %zu bytes of '%s', and the program tracks %zu",
                                     saved->len, name, tracked->entry.size);
    }
    return NULL;
}

void stw_state_load_note(const stw_state *state, const Stw__Note *note) {
    for (size_t i = state->tensor_count; i < state->tracked.count; i++) {
        const stw_tracked *tracked = state->tracked.items[i];
        const ProtobufCBinaryData *saved = stw_note_find_state(note, tracked->entry.info.name);
        memcpy(tracked->entry.data, saved ? saved->data : tracked->initial, tracked->entry.size);
    }
}

/* ---- What would be lost ---- */

enum { MAX_NAMED = 8 };

typedef struct {
    stw_line names;
    size_t count;
} lost_names;

static void count_unless_dropped(lost_names *lost, const stw_state *state, const char *name) {
    if (!stw_state_may_drop(state, name) && lost->count++ < MAX_NAMED)
        stw_line_append(&lost->names, "%s'%s'", lost->count > 1 ? ", " : "", name);
}

static stw_status *refuse(lost_names *lost, const char *drop) {
    if (lost->count == 0) return NULL;
    if (lost->count > MAX_NAMED)
        stw_line_append(&lost->names, " and %zu more", lost->count - MAX_NAMED);
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "it has %s, which this run does not save, and so would lose with "
                             "its old checkpoints. Put that back, or let it go with %s",
                             lost->names.text, drop);
}

/* Strings are exempt: a TensorFlow saver may write some that describe the model, and never read
 * them. */
stw_status *stw_state_check_keeps_tensors(const stw_state *state, const stw_map *saved,
                                          const stw_bundle *bundle, const char *drop) {
    lost_names lost = {0};
    const stw_tensor_info *stored;
    for (size_t i = 0; (stored = stw_bundle_entry(bundle, i)); i++)
        if (stored->dtype != STW_STRING && !stw_map_get_text(saved, stored->name))
            count_unless_dropped(&lost, state, stored->name);
    return refuse(&lost, drop);
}

/* Steward's own entries come and go with its options. */
stw_status *stw_state_check_keeps_note(const stw_state *state, const Stw__Note *note,
                                       const char *drop) {
    lost_names lost = {0};
    for (size_t i = 0; i < note->n_state; i++) {
        const char *name = note->state[i]->name;
        if (!stw_is_own_state(name) && !stw_state_find(state, STW_IN_NOTE, name))
            count_unless_dropped(&lost, state, name);
    }
    return refuse(&lost, drop);
}
