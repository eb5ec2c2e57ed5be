#include "state/optional.h"

#include <stdlib.h>

#include <steward/log.h>

#include "state/restore.h"

static stw_status *mark_collection(stw_state_collection *collection, stw_fallback fill) {
    collection->fill = fill;
    if (fill.init) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "'%s' may move or change its size, so it needs an `init` function",
                             collection->name);
}

stw_status *stw_state_make_optional(stw_state *state, const char *pattern, stw_fallback fill) {
    size_t matches = 0;
    for (size_t i = 0; i < state->tensor_count; i++) {
        stw_tracked *tracked = state->tracked.items[i];
        if (!stw_name_matches(tracked->entry.info.name, pattern)) continue;
        tracked->is_optional = true;
        tracked->fill = fill;
        matches++;
    }
    for (size_t i = 0; i < state->collections.count; i++) {
        if (!stw_name_matches(state->collections.items[i].name, pattern)) continue;
        STW_TRY(mark_collection(&state->collections.items[i], fill));
        matches++;
    }
    return matches > 0 ? NULL : stw_status_format(STW_NOT_FOUND, "track it first");
}

static stw_status *note_if_empty(stw_state_collection *collection) {
    stw_entries entries = {0};
    stw_status *status = stw_collection_list(collection, STW_TO_READ, &entries);
    collection->starts_empty = entries.count == 0;
    collection->fill.is_missing = collection->fill.init != NULL;
    stw_entries_free(&entries);
    return status;
}

stw_status *stw_state_keep_initial_values(stw_state *state) {
    for (size_t i = 0; i < state->collections.count; i++)
        STW_TRY(note_if_empty(&state->collections.items[i]));
    for (size_t i = 0; i < state->tensor_count; i++) {
        stw_tracked *tracked = state->tracked.items[i];
        tracked->fill.is_missing = tracked->is_optional;
        if (!tracked->is_optional || tracked->fill.init || tracked->initial) continue;
        tracked->initial = malloc(tracked->entry.size + 1);
        if (!tracked->initial) return stw_out_of_memory();
        STW_TRY(stw_state_entry_copy_out(&tracked->entry, tracked->initial));
    }
    return NULL;
}

void stw_state_set_supplied(stw_state *state, const char *name) {
    stw_tracked *tracked = stw_map_get_text(&state->tensors, name);
    if (tracked) tracked->fill.is_missing = false;
    stw_state_collection *collection = tracked ? NULL : stw_state_find_collection(state, name);
    if (collection) collection->fill.is_missing = false;
}

static stw_status *fill(stw_fallback *self, const char *name, bool is_new_run) {
    if (self->is_missing && !is_new_run && !stw_is_own_state(name))
        stw_log(STW_LOG_INFO, "the checkpoint lacks the optional '%s', which starts anew", name);
    bool calls = self->init && self->is_missing;
    self->is_missing = false;
    if (!calls) return NULL;
    return stw_status_annotate(self->init(self->user, name), "initialising '%s'", name);
}

stw_status *stw_state_fill_missing(stw_state *state, bool is_new_run) {
    for (size_t i = 0; i < state->tensor_count; i++) {
        stw_tracked *tracked = state->tracked.items[i];
        if (tracked->fill.is_missing && !tracked->fill.init)
            STW_TRY(stw_state_entry_copy_in(&tracked->entry, tracked->initial));
        STW_TRY(fill(&tracked->fill, tracked->entry.info.name, is_new_run));
    }
    for (size_t i = 0; i < state->collections.count; i++) {
        stw_state_collection *collection = &state->collections.items[i];
        STW_TRY(fill(&collection->fill, collection->name, is_new_run));
    }
    return NULL;
}
