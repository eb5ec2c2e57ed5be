#include "state/state.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"

enum { NOTE_SIZE_LIMIT = 64 << 20 };

stw_status *stw_state_create(stw_state **out) {
    *out = calloc(1, sizeof **out);
    if (!*out) return stw_out_of_memory();
    (*out)->references = 1;
    return NULL;
}

stw_state *stw_state_retain(stw_state *state) {
    state->references++;
    return state;
}

static void free_tracked(stw_tracked *tracked) {
    free((char *)tracked->entry.info.name);
    free(tracked->initial);
    free(tracked);
}

static void free_collection(const stw_state_collection *collection) {
    free(collection->name);
    if (collection->owns_user) free(collection->user);
}

void stw_state_release(stw_state *state) {
    if (!state || --state->references > 0) return;
    for (size_t i = 0; i < state->tracked.count; i++) free_tracked(state->tracked.items[i]);
    free(state->tracked.items);
    stw_map_free(&state->tensors);
    for (size_t i = 0; i < state->collections.count; i++)
        free_collection(&state->collections.items[i]);
    free(state->collections.items);
    stw_map_free(&state->collection_names);
    stw_names_free(&state->droppable);
    free(state);
}

/* ---- Finding ---- */

bool stw_name_matches(const char *name, const char *pattern) {
    size_t last = strlen(pattern) - 1;
    return strncmp(pattern, name, pattern[last] == '*' ? last : SIZE_MAX) == 0;
}

const stw_tracked *stw_state_find(const stw_state *state, stw_place place, const char *name) {
    if (place == STW_IN_BUNDLE) return stw_map_get_text(&state->tensors, name);
    for (size_t i = state->tensor_count; i < state->tracked.count; i++)
        if (strcmp(state->tracked.items[i]->entry.info.name, name) == 0)
            return state->tracked.items[i];
    return NULL;
}

stw_state_collection *stw_state_find_collection(const stw_state *state, const char *name) {
    for (size_t i = 0; i < state->collections.count; i++)
        if (stw_collection_covers(&state->collections.items[i], name))
            return &state->collections.items[i];
    return NULL;
}

stw_status *stw_state_require(const stw_state *state, const char *name, const stw_tracked **out) {
    *out = name ? stw_state_find(state, STW_IN_BUNDLE, name) : NULL;
    if (*out) return NULL;
    if (name && stw_state_find_collection(state, name))
        return stw_status_format(STW_UNIMPLEMENTED, "'%s' may move, so no hook can reach it", name);
    return stw_status_format(STW_NOT_FOUND, "the loop tracks nothing called '%s'",
                             name ? name : "");
}

stw_status *stw_state_visit(stw_state *state, const char *pattern, stw_tracked_fn *visit,
                            void *user) {
    stw_tracked *named = stw_map_get_text(&state->tensors, pattern);
    if (named) return visit(state, named, user);
    size_t matches = 0;
    for (size_t i = 0; i < state->tensor_count; i++) {
        if (!stw_name_matches(stw_state_tensor(state, i)->info.name, pattern)) continue;
        STW_TRY(visit(state, state->tracked.items[i], user));
        matches++;
    }
    if (matches > 0) return NULL;
    return stw_status_format(STW_NOT_FOUND, "track it first, as a buffer that stays in one place");
}

stw_status *stw_state_list(const stw_state *state, const char *const *names,
                           const char *const *keys, size_t count, stw_entries *out) {
    for (size_t i = 0; !names && i < state->tensor_count; i++)
        STW_TRY(stw_entries_add(out, *stw_state_tensor(state, i)));
    for (size_t i = 0; names && i < count; i++) {
        const stw_tracked *tracked;
        STW_TRY(stw_state_require(state, names[i], &tracked));
        stw_state_entry entry = tracked->entry;
        if (keys && keys[i]) entry.info.name = keys[i];
        STW_TRY(stw_entries_add(out, entry));
    }
    return NULL;
}

const stw_state_entry *stw_state_tensor(const stw_state *state, size_t index) {
    return index < state->tensor_count ? &state->tracked.items[index]->entry : NULL;
}

stw_status *stw_state_list_changing(const stw_state *state, stw_entries *out) {
    for (size_t i = 0; i < state->tensor_count; i++)
        if (!state->tracked.items[i]->frozen)
            STW_TRY(stw_entries_add(out, *stw_state_tensor(state, i)));
    for (size_t i = 0; i < state->collections.count; i++)
        STW_TRY(stw_collection_list(&state->collections.items[i], STW_TO_READ, out));
    return NULL;
}

bool stw_state_has_required(const stw_state *state) {
    for (size_t i = 0; i < state->tracked.count; i++)
        if (!state->tracked.items[i]->is_optional) return true;
    return false;
}

/* ---- Tracking ---- */

static stw_status *insert_tracked(stw_state *state, stw_tracked *added, stw_place place) {
    const stw_state_entry *entry = &added->entry;
    if (!entry->info.name) return stw_out_of_memory();
    STW_TRY(STW_RESERVE(&state->tracked, 1));
    if (place == STW_IN_BUNDLE) {
        STW_TRY(stw_map_put_text(&state->tensors, entry->info.name, added));
    } else {
        added->initial = malloc(entry->size);
        if (!added->initial) return stw_out_of_memory();
        memcpy(added->initial, entry->data, entry->size);
    }
    size_t at = place == STW_IN_BUNDLE ? state->tensor_count++ : state->tracked.count;
    for (size_t i = state->tracked.count++; i > at; i--)
        state->tracked.items[i] = state->tracked.items[i - 1];
    state->tracked.items[at] = added;
    return NULL;
}

static stw_status *track(stw_state *state, stw_state_entry entry, stw_place place,
                         bool is_optional) {
    int rank = entry.info.rank, shapes = entry.whole_dims ? 3 : 1;
    stw_tracked *added = malloc(sizeof *added + (size_t)(shapes * rank) * sizeof *added->dims);
    if (!added) return stw_out_of_memory();
    *added = (stw_tracked){.entry = entry, .is_optional = is_optional};
    const int64_t *const sources[] = {entry.info.dims, entry.whole_dims, entry.offsets};
    for (int i = 0; i < shapes * rank; i++) added->dims[i] = sources[i / rank][i % rank];
    if (entry.whole_dims) {
        added->entry.whole_dims = added->dims + rank;
        added->entry.offsets = added->entry.whole_dims + rank;
    }
    added->entry.info.name = strdup(entry.info.name);
    added->entry.info.dims = added->dims;
    stw_status *status = insert_tracked(state, added, place);
    if (status) free_tracked(added);
    return status;
}

static stw_status *tracked_twice(void) {
    return stw_status_format(STW_ALREADY_EXISTS, "that name is tracked twice");
}

static stw_status *check_is_new(const stw_state *state, const char *name) {
    if (!stw_state_find(state, STW_IN_BUNDLE, name) &&
        !stw_map_get_text(&state->collection_names, name))
        return NULL;
    return tracked_twice();
}

stw_status *stw_state_track_tensor(stw_state *state, stw_state_entry entry) {
    STW_TRY(check_is_new(state, entry.info.name));
    STW_TRY(stw_state_entry_measure(&entry));
    return track(state, entry, STW_IN_BUNDLE, false);
}

static stw_status *check_uncovered(const stw_state_collection *collection, const char *name) {
    if (!stw_collection_covers(collection, name)) return NULL;
    return stw_status_format(STW_ALREADY_EXISTS, "'%s' is tracked already, and has that prefix",
                             name);
}

static stw_status *claim_prefix(stw_state *state, const stw_state_collection *collection) {
    for (size_t i = 0; i < state->tensor_count; i++)
        STW_TRY(check_uncovered(collection, stw_state_tensor(state, i)->info.name));
    for (size_t i = 0; i < state->collections.count; i++)
        STW_TRY(check_uncovered(collection, state->collections.items[i].name));
    state->has_prefixes = true;
    return NULL;
}

static stw_status *make_room_for(stw_state *state, const char *name,
                                 stw_state_collection *collection) {
    STW_TRY(check_is_new(state, name));
    for (size_t i = 0; state->has_prefixes && i < state->collections.count; i++)
        if (stw_collection_covers(&state->collections.items[i], name)) return tracked_twice();
    STW_TRY(stw_copy_text(name, &collection->name));
    STW_TRY(STW_RESERVE(&state->collections, 1));
    if (collection->is_prefix) return claim_prefix(state, collection);
    return stw_map_put_text(&state->collection_names, name, collection->name);
}

stw_status *stw_state_track_collection(stw_state *state, const char *name,
                                       stw_state_collection collection) {
    collection.copiers = &state->copiers;
    stw_status *status = make_room_for(state, name, &collection);
    if (status)
        free_collection(&collection);
    else
        state->collections.items[state->collections.count++] = collection;
    return status;
}

stw_status *stw_state_track_in_note(stw_state *state, const char *name, void *data, size_t size,
                                    bool is_optional) {
    if (!stw_is_given(name) || !data || size == 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "tracked state needs a name and some bytes");
    if (stw_state_find(state, STW_IN_NOTE, name))
        return stw_status_format(STW_ALREADY_EXISTS, "'%s' is tracked twice", name);
    size_t room = NOTE_SIZE_LIMIT;
    for (size_t i = state->tensor_count; i < state->tracked.count; i++)
        room -= state->tracked.items[i]->entry.size;
    if (size > room)
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "tracking '%s' would pass the limit of 64 MiB: keep large state "
                                 "in variables",
                                 name);
    const stw_state_entry entry = {.info = {.name = name}, .size = size, .data = data};
    return track(state, entry, STW_IN_NOTE, is_optional);
}

void stw_state_untrack_in_note(stw_state *state, const char *name) {
    const stw_tracked *found = stw_state_find(state, STW_IN_NOTE, name);
    size_t kept = 0;
    for (size_t i = 0; i < state->tracked.count; i++)
        if (state->tracked.items[i] != found)
            state->tracked.items[kept++] = state->tracked.items[i];
    state->tracked.count = kept;
    if (found) free_tracked((stw_tracked *)found);
}

/* ---- Dropping ---- */

stw_status *stw_state_drop(stw_state *state, const char *name) {
    if (stw_is_given(name)) return stw_names_add(&state->droppable, name);
    return stw_status_format(STW_INVALID_ARGUMENT, "state to drop needs a name");
}

bool stw_state_may_drop(const stw_state *state, const char *name) {
    for (size_t i = 0; i < state->droppable.count; i++)
        if (stw_name_matches(name, state->droppable.items[i])) return true;
    return false;
}
