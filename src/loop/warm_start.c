#include "loop/warm_start.h"

#include <string.h>

#include "checkpoint/warm_start.h"
#include "state/frozen.h"
#include "state/restore.h"

typedef struct {
    stw_entries entries;
    stw_map by_name;
    bool is_only_frozen;
} target;

static stw_status *list_targets(target *self, const stw_state *state) {
    stw_entries *entries = &self->entries;
    STW_TRY(self->is_only_frozen ? stw_state_list_frozen(state, entries)
                                 : stw_state_list(state, NULL, NULL, 0, entries));
    for (size_t i = 0; !self->is_only_frozen && i < state->collections.count; i++)
        if (!state->collections.items[i].starts_cold)
            STW_TRY(stw_collection_list(&state->collections.items[i], entries));
    return stw_entries_index(entries, &self->by_name);
}

static const char *name_at(void *user, size_t index, const char **out_key) {
    const stw_entries *entries = &((target *)user)->entries;
    if (index >= entries->count) return NULL;
    const char *name = entries->items[index].info.name;
    *out_key = strcmp(name, "global_step") == 0 ? NULL : name;
    return name;
}

static stw_status *choose(const target *self, const stw_warm_start *list, stw_entries *out) {
    for (size_t i = 0; i < list->variable_count; i++) {
        const char *name = list->variables[i] ? list->variables[i] : "";
        const stw_state_entry *found = stw_map_get_text(&self->by_name, name);
        if (!found && self->is_only_frozen) continue;
        if (!found)
            return stw_status_format(STW_NOT_FOUND, "the loop tracks nothing called '%s'", name);
        stw_state_entry entry = *found;
        if (list->keys && list->keys[i]) entry.info.name = list->keys[i];
        STW_TRY(stw_entries_add(out, entry));
    }
    return NULL;
}

static stw_status *load(void *self, const stw_checkpoint *checkpoint, const stw_warm_start *list) {
    stw_entries chosen = {0};
    stw_status *status = choose(self, list, &chosen);
    if (!status)
        status = stw_entries_load(&chosen, checkpoint->bundle,
                                  "Track it as it is there, or leave it out of the warm start");
    stw_entries_free(&chosen);
    return status;
}

stw_status *stw_warm_start_state(const stw_warm_start *options, const stw_state *state,
                                 bool is_only_frozen) {
    target self = {.is_only_frozen = is_only_frozen};
    stw_status *status = list_targets(&self, state);
    if (!status)
        status = stw_warm_start_apply(options, (stw_warm_target){name_at, load, NULL, &self});
    stw_map_free(&self.by_name);
    stw_entries_free(&self.entries);
    return status;
}
