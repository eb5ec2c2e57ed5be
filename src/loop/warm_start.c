#include "loop/warm_start.h"

#include <string.h>

#include <steward/log.h>

#include "checkpoint/warm_start.h"
#include "state/optional.h"
#include "state/restore.h"

typedef struct {
    const stw_entries *entries;
    stw_state *state; /* NULL if `entries` is only a part of the state */
    stw_map by_name;
    uint32_t fingerprint;
} target;

static const char *name_at(void *user, size_t index, const char **out_key) {
    const stw_entries *entries = ((target *)user)->entries;
    if (index >= entries->count) return NULL;
    const char *name = entries->items[index].info.name;
    *out_key = strcmp(name, "global_step") == 0 ? NULL : name;
    return name;
}

static stw_status *choose(const target *self, const stw_warm_start *list, stw_entries *out) {
    for (size_t i = 0; i < list->variable_count; i++) {
        const char *name = list->variables[i] ? list->variables[i] : "";
        const stw_state_entry *found = stw_map_get_text(&self->by_name, name);
        if (!found && !self->state) continue;
        if (!found)
            return stw_status_format(STW_NOT_FOUND, "the loop tracks nothing called '%s'", name);
        stw_state_entry entry = *found;
        if (list->keys && list->keys[i]) entry.info.name = list->keys[i];
        STW_TRY(stw_entries_add(out, entry));
    }
    return NULL;
}

/* Verifies before loading. Damaged values must not reach a buffer, since the older checkpoint that
 * is tried next may lack that tensor, and so not overwrite them. */
static stw_status *verify(const stw_entries *chosen, const stw_bundle *bundle) {
    for (size_t i = 0; !stw_bundle_is_safetensors(bundle) && i < chosen->count; i++)
        if (stw_bundle_find(bundle, chosen->items[i].info.name))
            STW_TRY(stw_bundle_verify(bundle, chosen->items[i].info.name));
    return NULL;
}

static void mark_supplied(const target *self, const stw_warm_start *list,
                          const stw_bundle *bundle) {
    for (size_t i = 0; i < list->variable_count; i++)
        stw_state_set_supplied(self->state, list->variables[i]);
    for (size_t i = 0; i < self->state->collections.count; i++) {
        const char *name = self->state->collections.items[i].name;
        if (stw_bundle_find(bundle, name) && !stw_map_get_text(&self->by_name, name))
            stw_log(STW_LOG_WARNING, "'%s' is made later or changes its length, so it starts cold",
                    name);
    }
}

static stw_status *load(void *user, const stw_checkpoint *checkpoint, const stw_warm_start *list) {
    target *self = user;
    STW_TRY(stw_bundle_fingerprint(checkpoint->bundle, &self->fingerprint));
    stw_entries chosen = {0};
    stw_status *status = choose(self, list, &chosen);
    if (!status) status = verify(&chosen, checkpoint->bundle);
    if (!status)
        status = stw_entries_load(&chosen, checkpoint->bundle,
                                  "Track it as it is there, or leave it out of the warm start");
    if (!status && self->state) mark_supplied(self, list, checkpoint->bundle);
    stw_entries_free(&chosen);
    return status;
}

static stw_status *apply(const stw_warm_start *options, const stw_entries *entries,
                         stw_state *state, uint32_t *out_fingerprint) {
    target self = {entries, .state = state};
    stw_status *status = stw_entries_index(entries, &self.by_name);
    if (!status)
        status = stw_warm_start_apply(options, (stw_warm_target){name_at, load, NULL, &self});
    stw_map_free(&self.by_name);
    *out_fingerprint = self.fingerprint;
    return status;
}

stw_status *stw_warm_start_state(const stw_warm_start *options, stw_state *state,
                                 uint32_t *out_fingerprint) {
    stw_entries entries = {0};
    stw_status *status = stw_state_list(state, NULL, NULL, 0, &entries);
    for (size_t i = 0; !status && i < state->collections.count; i++)
        if (!state->collections.items[i].starts_cold)
            status = stw_collection_list(&state->collections.items[i], STW_TO_WARM_START, &entries);
    if (!status) status = apply(options, &entries, state, out_fingerprint);
    stw_entries_free(&entries);
    return status;
}

stw_status *stw_warm_start_entries(const stw_warm_start *options, const stw_entries *entries) {
    return apply(options, entries, NULL, &(uint32_t){0});
}
