#include "state/frozen.h"

#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "format/bundle.h"
#include "format/crc32c.h"
#include "state/restore.h"

/* ---- Freezing ---- */

static stw_status *freeze(stw_state *state, stw_tracked *tracked, void *freezing) {
    (void)state;
    if (tracked->frozen != STW_NOT_FROZEN) return NULL;
    if (*(stw_freezing *)freezing == STW_FROZEN_LATE)
        STW_TRY(stw_state_entry_checksum(&tracked->entry, &tracked->entry.checksum));
    tracked->frozen = *(stw_freezing *)freezing;
    return NULL;
}

stw_status *stw_state_freeze(stw_state *state, const char *pattern, bool is_late) {
    stw_freezing freezing = is_late ? STW_FROZEN_LATE : STW_FROZEN_FROM_START;
    return stw_state_visit(state, pattern, freeze, &freezing);
}

void stw_state_undo_late_freezes(stw_state *state) {
    for (size_t i = 0; i < state->tensor_count; i++)
        if (state->tracked.items[i]->frozen == STW_FROZEN_LATE)
            state->tracked.items[i]->frozen = STW_NOT_FROZEN;
}

stw_status *stw_state_take_frozen_checksums(stw_state *state) {
    for (size_t i = 0; i < state->tensor_count; i++) {
        stw_tracked *tracked = state->tracked.items[i];
        if (tracked->frozen == STW_FROZEN_FROM_START)
            STW_TRY(stw_state_entry_checksum(&tracked->entry, &tracked->entry.checksum));
    }
    return NULL;
}

/* ---- Lists ---- */

stw_status *stw_state_list_frozen(stw_state *state, stw_frozen *out) {
    stw_entries *entries = &out->entries;
    out->shard = &state->frozen_shard;
    for (size_t i = 0; i < state->tensor_count; i++)
        if (state->tracked.items[i]->frozen)
            STW_TRY(stw_entries_add(entries, *stw_state_tensor(state, i)));
    stw_entries_sort(entries);
    return NULL;
}

stw_status *stw_state_list_stored_frozen(const stw_state *state, const stw_bundle *bundle,
                                         stw_entries *out) {
    const stw_tensor_info *stored;
    for (size_t i = 0; (stored = stw_bundle_entry(bundle, i)); i++) {
        if (!stw_bundle_is_frozen(stored)) continue;
        const stw_tracked *tracked = stw_state_find(state, STW_IN_BUNDLE, stored->name);
        if (tracked) STW_TRY(stw_entries_add(out, tracked->entry));
    }
    return NULL;
}

stw_status *stw_frozen_take_checksums(stw_frozen *self) {
    for (size_t i = 0; i < self->entries.count; i++)
        STW_TRY(
            stw_state_entry_checksum(&self->entries.items[i], &self->entries.items[i].checksum));
    return NULL;
}

/* ---- Changes ---- */

static stw_status *changed_error(const stw_state_entry *entry) {
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the frozen '%s' has changed: freeze only what no step writes to",
                             entry->info.name);
}

static stw_status *check_unchanged(const stw_frozen *self, bool on_device) {
    for (size_t i = 0; i < self->entries.count; i++) {
        const stw_state_entry *entry = &self->entries.items[i];
        if (on_device == stw_state_entry_is_on_host(entry)) continue;
        uint32_t checksum;
        STW_TRY(stw_state_entry_checksum(entry, &checksum));
        if (checksum != entry->checksum) return changed_error(entry);
    }
    return NULL;
}

stw_status *stw_frozen_check_devices(const stw_frozen *self) {
    return check_unchanged(self, true);
}

stw_status *stw_frozen_check_host(const stw_frozen *self) {
    return check_unchanged(self, false);
}

static const stw_state_entry *first_mismatch(const stw_frozen *self, const stw_bundle *bundle) {
    for (size_t i = 0; i < self->entries.count; i++) {
        const stw_state_entry *entry = &self->entries.items[i];
        if (!stw_bundle_has_frozen(bundle, &entry->info, entry->checksum)) return entry;
    }
    return NULL;
}

stw_status *stw_frozen_check_written(const stw_frozen *self, const stw_bundle *bundle) {
    const stw_state_entry *mismatch = first_mismatch(self, bundle);
    return mismatch ? changed_error(mismatch) : NULL;
}

bool stw_frozen_matches(const stw_frozen *self, const stw_bundle *bundle) {
    return bundle && stw_bundle_frozen_count(bundle) == self->entries.count &&
           !first_mismatch(self, bundle);
}

/* ---- Damage ---- */

/* Takes `status`. If it reports data loss, marks the shard as damaged and returns NULL. Otherwise
 * returns `status`. */
static stw_status *note_damage(stw_frozen_shard *shard, stw_status *status) {
    if (stw_status_code(status) != STW_DATA_LOSS) return status;
    if (!atomic_exchange(&shard->is_damaged, true))
        stw_log(STW_LOG_WARNING, "%s; the program still has those values",
                stw_status_message(status));
    stw_status_free(status);
    return NULL;
}

stw_status *stw_frozen_look_for_damage(stw_frozen_shard *shard, const stw_bundle *bundle,
                                       bool reads_all) {
    STW_TRY(note_damage(shard, stw_status_clone(stw_bundle_frozen_damage(bundle))));
    const stw_tensor_info *stored;
    for (size_t i = 0; reads_all && !shard->is_damaged && (stored = stw_bundle_entry(bundle, i));
         i++)
        if (stw_bundle_is_frozen(stored))
            STW_TRY(note_damage(shard, stw_bundle_verify(bundle, stored->name)));
    return NULL;
}

/* ---- Loading ---- */

/* Appends each entry to `matching` if its buffer already has the stored checksum, and otherwise to
 * `differing`. */
static stw_status *partition_by_checksum(const stw_frozen *self, const stw_bundle *bundle,
                                         stw_entries *matching, stw_entries *differing) {
    for (size_t i = 0; i < self->entries.count; i++) {
        const stw_state_entry *entry = &self->entries.items[i];
        uint32_t checksum;
        STW_TRY(stw_state_entry_checksum(entry, &checksum));
        bool matches = stw_bundle_has_frozen(bundle, &entry->info, checksum);
        STW_TRY(stw_entries_add(matches ? matching : differing, *entry));
    }
    return NULL;
}

stw_status *stw_frozen_load(const stw_frozen *self, const stw_bundle *bundle) {
    stw_entries matching = {0}, differing = {0};
    stw_status *status = partition_by_checksum(self, bundle, &matching, &differing);
    if (!status) status = stw_entries_load(&differing, bundle, STW_CHANGED_MODEL_CURE);
    for (size_t i = 0; !status && i < matching.count; i++)
        status = note_damage(self->shard, stw_bundle_verify(bundle, matching.items[i].info.name));
    stw_entries_free(&matching);
    stw_entries_free(&differing);
    return status;
}

/* ---- Which thread saves ---- */

static uint32_t fingerprint(const stw_frozen *self) {
    uint32_t crc = 0;
    for (size_t i = 0; i < self->entries.count; i++) {
        const stw_state_entry *entry = &self->entries.items[i];
        crc = stw_crc32c(crc, entry->info.name, strlen(entry->info.name));
        crc = stw_crc32c(crc, &entry->checksum, sizeof entry->checksum);
    }
    return crc | 1;
}

bool stw_frozen_needs_training_thread(const stw_frozen *self) {
    for (size_t i = 0; i < self->entries.count; i++)
        if (!stw_state_entry_is_on_host(&self->entries.items[i]))
            return self->shard->stored != fingerprint(self);
    return false;
}

void stw_frozen_set_stored(const stw_frozen *self, bool is_stored) {
    if (self->shard) self->shard->stored = is_stored ? fingerprint(self) : 0;
}
