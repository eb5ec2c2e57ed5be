#include "state/collection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct stw_listing {
    const stw_state_collection *collection;
    stw_purpose purpose;
    stw_entries *entries;
    size_t first; /* the index of the collection's first entry */
};

/* ---- Names ---- */

/* Returns the length of the collection's name without a prefix's trailing slash. An entry with an
 * empty name is stored under that much of it. */
static size_t stem_length(const stw_state_collection *self) {
    size_t length = strlen(self->name);
    return length - (self->is_prefix && length > 1 && self->name[length - 1] == '/');
}

bool stw_collection_covers(const stw_state_collection *self, const char *name) {
    size_t stem = stem_length(self);
    if (strncmp(name, self->name, stem) != 0) return false;
    return !name[stem] || (self->is_prefix && (!self->name[stem] || name[stem] == '/'));
}

/* ---- Listing ---- */

static const int64_t *append_dims(int64_t **end, const int64_t *dims, int rank) {
    if (!dims) return NULL;
    *end += rank;
    return memcpy(*end - rank, dims, (size_t)rank * sizeof *dims);
}

static stw_status *copy_description(const stw_listing *listing, stw_state_entry *entry) {
    stw_tensor_info *info = &entry->info;
    const char *prefix = listing->collection->name;
    size_t dims_size = 3 * (size_t)info->rank * sizeof *info->dims;
    void *copy;
    STW_TRY(stw_entries_allocate(listing->entries,
                                 dims_size + strlen(prefix) + strlen(info->name) + 1, &copy));
    int64_t *end = copy;
    info->dims = append_dims(&end, info->dims, info->rank);
    entry->whole_dims = append_dims(&end, entry->whole_dims, info->rank);
    entry->offsets = append_dims(&end, entry->offsets, info->rank);
    char *name = (char *)end;
    stpcpy(stpcpy(name, prefix), info->name);
    if (!*info->name) name[stem_length(listing->collection)] = '\0';
    info->name = name;
    return NULL;
}

static stw_status *check_and_add(const stw_listing *listing, stw_state_entry entry) {
    if (!entry.info.name) return stw_status_format(STW_INVALID_ARGUMENT, "it needs a name");
    if (entry.sharing != STW_OWN && !listing->collection->is_shared)
        return stw_status_format(STW_FAILED_PRECONDITION,
                                 "that needs stw_loop_track_shared_collection()");
    entry.may_move = true;
    STW_TRY(stw_state_entry_measure(&entry));
    STW_TRY(copy_description(listing, &entry));
    return stw_entries_add(listing->entries, entry);
}

static stw_status *add(const stw_listing *listing, stw_state_entry entry) {
    return stw_status_annotate(check_and_add(listing, entry), "cannot list '%s%s'",
                               listing->collection->name, entry.info.name ? entry.info.name : "");
}

stw_status *stw_listing_add(stw_listing *listing, const char *name, stw_dtype dtype, void *data,
                            int rank, const int64_t *dims) {
    return add(listing, (stw_state_entry){{name, dtype, rank, dims}, .data = data});
}

stw_status *stw_listing_add_portable(stw_listing *listing, const char *name, stw_dtype dtype,
                                     void *data, int rank, const int64_t *dims) {
    return add(listing,
               (stw_state_entry){{name, dtype, rank, dims}, .data = data, .sharing = STW_PORTABLE});
}

stw_status *stw_listing_add_replica(stw_listing *listing, const char *name, stw_dtype dtype,
                                    void *data, int rank, const int64_t *dims) {
    return add(listing,
               (stw_state_entry){{name, dtype, rank, dims}, .data = data, .sharing = STW_REPLICA});
}

stw_status *stw_listing_add_shard(stw_listing *listing, const char *name, stw_dtype dtype,
                                  void *data, int rank, const int64_t *whole_dims,
                                  const int64_t *offsets, const int64_t *dims) {
    return add(
        listing,
        (stw_state_entry){
            {name, dtype, rank, dims}, .data = data, .sharing = STW_SHARD, whole_dims, offsets});
}

static stw_state_entry *last_added(const stw_listing *listing) {
    const stw_entries *entries = listing->entries;
    return entries->count > listing->first ? &entries->items[entries->count - 1] : NULL;
}

stw_status *stw_listing_set_device(stw_listing *listing, const stw_device *device) {
    stw_state_entry *entry = last_added(listing);
    if (!entry) return stw_status_format(STW_FAILED_PRECONDITION, "add an entry before its device");
    return stw_status_annotate(
        stw_state_entry_set_device(entry, listing->collection->copiers, device), "cannot list '%s'",
        entry->info.name);
}

void stw_listing_allow_overlap(stw_listing *listing) {
    stw_state_entry *entry = last_added(listing);
    if (entry) entry->allows_overlap = true;
}

stw_purpose stw_listing_purpose(const stw_listing *listing) {
    return listing->purpose;
}

stw_status *stw_collection_list(const stw_state_collection *self, stw_purpose purpose,
                                stw_entries *out) {
    return self->list(self->user, &(stw_listing){self, purpose, out, out->count});
}

/* ---- Restoring ---- */

typedef STW_ARRAY(stw_tensor_info) info_list;

static stw_status *add_stored(const stw_state_collection *self, stw_tensor_info stored,
                              info_list *out) {
    STW_TRY(STW_RESERVE(out, 1));
    stored.name += MIN(strlen(self->name), strlen(stored.name));
    out->items[out->count++] = stored;
    return NULL;
}

static stw_status *find_stored(const stw_state_collection *self, const stw_map *tracked_tensors,
                               const stw_bundle *bundle, info_list *out) {
    const stw_tensor_info *stored = stw_bundle_find(bundle, self->name);
    if (!self->is_prefix) return stored ? add_stored(self, *stored, out) : NULL;
    for (size_t i = 0; (stored = stw_bundle_entry(bundle, i)); i++)
        if (stw_collection_covers(self, stored->name) &&
            !stw_map_get_text(tracked_tensors, stored->name))
            STW_TRY(add_stored(self, *stored, out));
    return NULL;
}

static bool is_in_note(const stw_state_collection *self, const Stw__Note *note) {
    for (size_t i = 0; i < note->n_collection; i++)
        if (strcmp(note->collection[i], self->name) == 0) return true;
    return false;
}

stw_status *stw_collection_prepare(stw_state_collection *self, const stw_map *tracked_tensors,
                                   const stw_bundle *bundle, const Stw__Note *note) {
    info_list stored = {0};
    stw_status *status = find_stored(self, tracked_tensors, bundle, &stored);
    bool is_unknown = stored.count == 0 && !self->is_stored_empty && !is_in_note(self, note);
    self->fill.is_missing = is_unknown && self->fill.init;
    /* A collection that is not prepared keeps its entries, so unless it is optional the restore
     * fails and names them. */
    bool is_skipped = is_unknown && (self->fill.init || !self->starts_empty);
    if (!status && !is_skipped && self->prepare)
        status = self->prepare(self->user, stored.items, stored.count);
    free(stored.items);
    return stw_status_annotate(status, "making room for '%s'", self->name);
}
