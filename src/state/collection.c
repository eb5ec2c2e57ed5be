#include "state/collection.h"

#include <stdlib.h>
#include <string.h>

struct stw_listing {
    const char *prefix;
    stw_entries *entries;
};

/* ---- Listing ---- */

static stw_status *add(stw_listing *listing, stw_state_entry entry) {
    stw_tensor_info *info = &entry.info;
    if (!info->name) return stw_status_format(STW_INVALID_ARGUMENT, "it needs a name");
    STW_TRY(stw_state_entry_measure(&entry));
    size_t dims_size = (size_t)info->rank * sizeof *info->dims;
    size_t name_size = strlen(listing->prefix) + strlen(info->name) + 1;
    void *copy;
    STW_TRY(stw_entries_allocate(listing->entries, dims_size + name_size, &copy));
    if (dims_size > 0) memcpy(copy, info->dims, dims_size);
    char *name = (char *)copy + dims_size;
    stpcpy(stpcpy(name, listing->prefix), info->name);
    info->dims = copy;
    info->name = name;
    return stw_entries_add(listing->entries, entry);
}

stw_status *stw_listing_add(stw_listing *listing, const char *name, stw_dtype dtype, void *data,
                            int rank, const int64_t *dims) {
    const stw_state_entry entry = {{name, dtype, rank, dims}, .data = data, .may_move = true};
    return stw_status_annotate(add(listing, entry), "cannot list '%s%s'", listing->prefix,
                               name ? name : "");
}

stw_status *stw_collection_list(const stw_state_collection *self, stw_entries *out) {
    return self->list(self->user, &(stw_listing){self->name, out});
}

/* ---- Restoring ---- */

typedef STW_ARRAY(stw_tensor_info) info_list;

static stw_status *add_stored(const stw_state_collection *self, stw_tensor_info stored,
                              info_list *out) {
    STW_TRY(STW_RESERVE(out, 1));
    stored.name += strlen(self->name);
    out->items[out->count++] = stored;
    return NULL;
}

static stw_status *find_stored(const stw_state_collection *self, const stw_bundle *bundle,
                               info_list *out) {
    const stw_tensor_info *stored = stw_bundle_find(bundle, self->name);
    if (!self->is_prefix) return stored ? add_stored(self, *stored, out) : NULL;
    for (size_t i = 0; (stored = stw_bundle_entry(bundle, i)); i++)
        if (strncmp(stored->name, self->name, strlen(self->name)) == 0)
            STW_TRY(add_stored(self, *stored, out));
    return NULL;
}

static bool is_in_note(const stw_state_collection *self, const Stw__Note *note) {
    for (size_t i = 0; i < note->n_collection; i++)
        if (strcmp(note->collection[i], self->name) == 0) return true;
    return false;
}

stw_status *stw_collection_prepare(stw_state_collection *self, const stw_bundle *bundle,
                                   const Stw__Note *note) {
    info_list stored = {0};
    stw_status *status = find_stored(self, bundle, &stored);
    bool is_unknown = stored.count == 0 && !self->is_stored_empty && !is_in_note(self, note);
    self->fill.is_missing = is_unknown && self->fill.init;
    /* Entries that are left as they are make the restore fail, with their names. */
    bool is_left = is_unknown && (self->fill.init || !self->starts_empty);
    if (!status && !is_left && self->prepare)
        status = self->prepare(self->user, stored.items, stored.count);
    free(stored.items);
    return stw_status_annotate(status, "making room for '%s'", self->name);
}
