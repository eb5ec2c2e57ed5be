#include "state/frozen.h"

#include <steward/log.h>

#include "format/bundle.h"
#include "format/crc32c.h"
#include "state/restore.h"

enum { SAVES_PER_READ = 10 };

static stw_status *find_checksum(const stw_state_entry *entry, uint32_t *out) {
    stw_tensor *copy = NULL;
    if (entry->copy_out) STW_TRY(stw_state_entry_read(entry, &copy));
    *out = entry->size ? stw_crc32c(0, copy ? stw_tensor_data(copy) : entry->data, entry->size) : 0;
    stw_tensor_destroy(copy);
    return NULL;
}

static stw_status *changed(const stw_state_entry *entry) {
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the frozen '%s' has changed: freeze only what no step writes to%s",
                             entry->info.name,
                             entry->copy_out ? ". It is on a device, so this launch's checkpoints "
                                               "may have its old value: `steward rewind` goes back"
                                             : "");
}

static stw_status *check_unchanged(const stw_state_entry *entry) {
    uint32_t checksum;
    STW_TRY(find_checksum(entry, &checksum));
    return checksum == entry->checksum ? NULL : changed(entry);
}

/* ---- Freezing ---- */

static stw_status *freeze(stw_state *state, stw_tracked *tracked, bool is_late) {
    if (tracked->frozen != STW_NOT_FROZEN) return NULL;
    if (is_late) STW_TRY(find_checksum(&tracked->entry, &tracked->entry.checksum));
    tracked->frozen = is_late ? STW_FROZEN_LATE : STW_FROZEN_FROM_START;
    state->frozen_shard.is_stored = false;
    return NULL;
}

stw_status *stw_state_freeze(stw_state *state, const char *pattern, bool is_late) {
    stw_tracked *named = stw_map_get_text(&state->tensors, pattern);
    if (named) return freeze(state, named, is_late);
    size_t matches = 0;
    for (size_t i = 0; i < state->tensor_count; i++) {
        if (!stw_name_matches(stw_state_tensor(state, i)->info.name, pattern)) continue;
        STW_TRY(freeze(state, state->tracked.items[i], is_late));
        matches++;
    }
    if (matches > 0) return NULL;
    return stw_status_format(STW_NOT_FOUND, "track it first, as a buffer that stays in one place");
}

void stw_state_undo_late_freezes(stw_state *state) {
    for (size_t i = 0; i < state->tensor_count; i++)
        if (state->tracked.items[i]->frozen == STW_FROZEN_LATE)
            state->tracked.items[i]->frozen = STW_NOT_FROZEN;
}

stw_status *stw_state_seal_frozen(stw_state *state) {
    for (size_t i = 0; i < state->tensor_count; i++) {
        stw_tracked *tracked = state->tracked.items[i];
        if (tracked->frozen == STW_FROZEN_FROM_START)
            STW_TRY(find_checksum(&tracked->entry, &tracked->entry.checksum));
    }
    return NULL;
}

stw_status *stw_state_list_frozen(const stw_state *state, stw_entries *out) {
    for (size_t i = 0; i < state->tensor_count; i++)
        if (state->tracked.items[i]->frozen)
            STW_TRY(stw_entries_add(out, *stw_state_tensor(state, i)));
    return NULL;
}

stw_status *stw_state_check_frozen(const stw_state *state, bool with_host) {
    for (size_t i = 0; i < state->tensor_count; i++) {
        const stw_tracked *tracked = state->tracked.items[i];
        if (tracked->frozen && (with_host || tracked->entry.copy_out))
            STW_TRY(check_unchanged(&tracked->entry));
    }
    return NULL;
}

/* ---- Damage ---- */

/* Takes `status`, and returns it unless it is damage that the next write mends. */
static stw_status *note_damage(stw_frozen_shard *shard, stw_status *status) {
    if (stw_status_code(status) != STW_DATA_LOSS) return status;
    if (!atomic_exchange(&shard->is_damaged, true))
        stw_log(STW_LOG_WARNING,
                "%s. The program still has those values, so the next checkpoint gets a new file; "
                "copy that over the damaged one to mend an older checkpoint",
                stw_status_message(status));
    stw_status_free(status);
    return NULL;
}

static stw_status *list_unless_right(stw_state *state, const stw_state_entry *entry,
                                     const stw_bundle *bundle, stw_entries *out) {
    uint32_t checksum;
    STW_TRY(stw_check_stored(bundle, &entry->info, false));
    STW_TRY(find_checksum(entry, &checksum));
    if (!stw_bundle_has_frozen(bundle, &entry->info, checksum)) return stw_entries_add(out, *entry);
    return note_damage(&state->frozen_shard, stw_bundle_verify(bundle, entry->info.name));
}

stw_status *stw_state_load_frozen(stw_state *state, const stw_bundle *bundle) {
    state->frozen_shard.is_stored = stw_bundle_frozen_count(bundle) > 0;
    stw_entries wrong = {0};
    stw_status *status = NULL;
    for (size_t i = 0; !status && i < state->tensor_count; i++) {
        const stw_tracked *tracked = state->tracked.items[i];
        if (tracked->frozen && !tracked->fill.is_missing)
            status = list_unless_right(state, &tracked->entry, bundle, &wrong);
    }
    if (!status) status = stw_entries_load(&wrong, bundle, STW_CHANGED_MODEL_CURE);
    stw_entries_free(&wrong);
    return status;
}

/* ---- Saving ---- */

bool stw_frozen_needs_training_thread(const stw_frozen *self) {
    for (size_t i = 0; i < self->entries.count; i++)
        if (self->entries.items[i].copy_out)
            return !self->shard->is_stored || self->shard->is_damaged;
    return false;
}

static const stw_state_entry *find_other(const stw_frozen *self, const stw_bundle *bundle) {
    for (size_t i = 0; i < self->entries.count; i++) {
        const stw_state_entry *entry = &self->entries.items[i];
        if (!stw_bundle_has_frozen(bundle, &entry->info, entry->checksum)) return entry;
    }
    return NULL;
}

stw_status *stw_frozen_may_share(const stw_frozen *self, const stw_bundle *newest, bool is_last,
                                 bool *out) {
    stw_frozen_shard *shard = self->shard;
    bool fits = newest && stw_bundle_frozen_count(newest) == self->entries.count &&
                !find_other(self, newest);
    if (fits) STW_TRY(note_damage(shard, stw_status_clone(stw_bundle_frozen_damage(newest))));
    bool reads = fits && (++shard->saves % SAVES_PER_READ == 0 || is_last);
    for (size_t i = 0; reads && !shard->is_damaged && i < self->entries.count; i++)
        STW_TRY(note_damage(shard, stw_bundle_verify(newest, self->entries.items[i].info.name)));
    shard->is_stored = *out = fits && !shard->is_damaged;
    return NULL;
}

stw_status *stw_frozen_check(const stw_frozen *self, bool with_devices) {
    for (size_t i = 0; i < self->entries.count; i++)
        if (with_devices || !self->entries.items[i].copy_out)
            STW_TRY(check_unchanged(&self->entries.items[i]));
    return NULL;
}

stw_status *stw_frozen_check_written(const stw_frozen *self, const stw_bundle *bundle) {
    const stw_state_entry *other = find_other(self, bundle);
    return other ? changed(other) : NULL;
}

void stw_frozen_committed(const stw_frozen *self) {
    if (self->entries.count == 0) return;
    self->shard->is_stored = true;
    self->shard->is_damaged = false;
}
