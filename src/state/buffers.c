#include "state/buffers.h"

#include <stdlib.h>
#include <string.h>

#include "base/check_mode.h"
#include "format/crc32c.h"

void stw_buffers_free(stw_buffers *self) {
    stw_transfer_free(&self->transfer);
    stw_snapshot_destroy(self->snapshot);
    free(self->checksums.items);
    stw_entries_free(&self->watched);
}

/* ---- Capturing ---- */

stw_status *stw_buffers_list(const stw_buffers *self, stw_entries *out) {
    return self->member.size > 1 ? stw_state_list_all(self->state, out)
                                 : stw_state_list_changing(self->state, out);
}

static stw_status *keep_part(const stw_buffers *self, stw_entries *listed) {
    return self->member.size > 1 ? stw_entries_keep_part(listed, self->member) : NULL;
}

static stw_status *list_to_copy(const stw_buffers *self, stw_entries *out) {
    STW_TRY(stw_buffers_list(self, out));
    return keep_part(self, out);
}

/* A group's frozen shard holds only replicas in host memory, so only those stay in `frozen`. The
 * other frozen entries are checked for changes here, and written with every checkpoint. */
static stw_status *keep_replicas(stw_entries *frozen) {
    size_t kept = 0;
    for (size_t i = 0; i < frozen->count; i++) {
        if (frozen->items[i].sharing == STW_REPLICA && !frozen->items[i].on_device.copier)
            frozen->items[kept++] = frozen->items[i];
        else
            STW_TRY(
                stw_frozen_check_host(&(stw_frozen){.entries = {&frozen->items[i], .count = 1}}));
    }
    frozen->count = kept;
    return NULL;
}

static stw_status *capture_frozen(const stw_buffers *self, stw_frozen *out) {
    STW_TRY(stw_state_list_frozen(self->state, out));
    STW_TRY(stw_frozen_check_devices(out));
    return self->member.size > 1 ? keep_replicas(&out->entries) : NULL;
}

stw_status *stw_buffers_measure(const stw_buffers *self, size_t *out) {
    stw_entries entries = {0};
    stw_status *status = list_to_copy(self, &entries);
    *out = stw_entries_size(&entries);
    stw_entries_free(&entries);
    return status;
}

stw_status *stw_buffers_expect_capture(stw_buffers *self, size_t copy_limit) {
    if (!self->snapshot) STW_TRY(stw_snapshot_create(&self->snapshot));
    stw_entries entries = {0};
    stw_status *status = list_to_copy(self, &entries);
    size_t size = stw_entries_size(&entries);
    if (!status && size <= copy_limit) stw_snapshot_warm_up(self->snapshot, entries.count, size);
    stw_entries_free(&entries);
    return status;
}

/* ---- Noticing a change that comes before stw_loop_before_update() ---- */

static stw_status *take_checksum(const stw_state_entry *entry, uint32_t *out) {
    enum { SAMPLE_SIZE = 256 };
    if (stw_is_in_check_mode()) return stw_state_entry_checksum(entry, out);
    *out = entry->data ? stw_crc32c(0, entry->data, SAMPLE_SIZE) : 0;
    return NULL;
}

static stw_status *watch_late_entries(stw_buffers *self, const stw_entries *entries) {
    stw_entries_free(&self->watched);
    for (size_t i = 0; i < entries->count; i++) {
        stw_state_entry entry = entries->items[i];
        if (!stw_state_entry_is_copied_late(&entry)) continue;
        void *name;
        STW_TRY(stw_entries_allocate(&self->watched, strlen(entry.info.name) + 1, &name));
        entry.info =
            (stw_tensor_info){.name = memcpy(name, entry.info.name, strlen(entry.info.name) + 1)};
        STW_TRY(take_checksum(&entry, &entry.checksum));
        STW_TRY(stw_entries_add(&self->watched, entry));
    }
    return NULL;
}

static stw_status *check_unchanged(const stw_entries *watched) {
    for (size_t i = 0; i < watched->count; i++) {
        uint32_t checksum;
        STW_TRY(take_checksum(&watched->items[i], &checksum));
        if (checksum != watched->items[i].checksum)
            return stw_status_format(STW_FAILED_PRECONDITION,
                                     "'%s' changed before stw_loop_before_update(), so a "
                                     "checkpoint could mix two steps: make that call before the "
                                     "step first changes it",
                                     watched->items[i].info.name);
    }
    return NULL;
}

/* ---- The copy ---- */

static stw_status *start_copy(stw_buffers *self, const stw_entries *entries) {
    STW_TRY(stw_status_annotate(stw_transfer_start(&self->transfer), "copying from the device"));
    if (self->may_overlap) {
        STW_TRY(watch_late_entries(self, entries));
        self->is_copying = true;
        return NULL;
    }
    stw_snapshot_copy(self->snapshot);
    return stw_transfer_await(&self->transfer, NULL);
}

stw_status *stw_buffers_capture(stw_buffers *self, size_t copy_limit, stw_capture *out) {
    if (!self->snapshot) STW_TRY(stw_snapshot_create(&self->snapshot));
    stw_transfer_reset(&self->transfer);
    self->is_copying = false;
    STW_TRY(stw_capture_note(out, self->state));
    STW_TRY(keep_part(self, &out->entries));
    STW_TRY(capture_frozen(self, &out->frozen));
    out->may_be_empty = self->state->collections.count > 0 || self->member.size > 1;
    const stw_tensor *const *copies;
    STW_TRY(stw_entries_snapshot(&out->entries, self->snapshot, &self->transfer, copy_limit,
                                 self->may_overlap, &copies));
    if (!copies) return NULL;

    stw_capture_use_copy(out, copies);
    out->snapshot = self->snapshot;
    out->transfer = &self->transfer;
    return start_copy(self, &out->entries);
}

stw_status *stw_buffers_begin_step(stw_buffers *self) {
    if (self->is_copying) stw_snapshot_begin_overlap(self->snapshot, self->transfer.has_late);
    if (!self->may_overlap || !stw_is_in_check_mode()) return NULL;
    stw_entries all = {0};
    stw_status *status = stw_state_list_changing(self->state, &all);
    if (!status) status = watch_late_entries(self, &all);
    stw_entries_free(&all);
    return status;
}

stw_status *stw_buffers_finish_copy(stw_buffers *self, stw_overlap_result result) {
    stw_status *status = result == STW_UNCHANGED ? check_unchanged(&self->watched) : NULL;
    stw_entries_free(&self->watched);
    if (!self->is_copying) return status;
    self->is_copying = false;
    status = stw_status_first(status, stw_transfer_make_program_wait(&self->transfer));
    stw_snapshot_end_overlap(self->snapshot, status ? STW_CHANGED : result);
    return status;
}

/* Only host copies need a wait: an assignment to a device is queued behind the device's copies. */
void stw_buffers_before_assign(stw_buffers *self) {
    if (self->is_copying) stw_snapshot_copy_on_this_thread(self->snapshot);
    if (self->watched.count > 0) stw_entries_free(&self->watched);
}

/* ---- Noticing a change since the step began ---- */

static uint32_t add_sample(uint32_t crc, const stw_state_entry *entry) {
    enum { SAMPLE_SIZE = 4096 };
    crc = stw_crc32c(crc, &entry->size, sizeof entry->size);
    if (entry->copy_out) return crc;
    stw_state_entry start = *entry;
    if (start.size > STW_SMALL_BUFFER) start.size = SAMPLE_SIZE;
    uint32_t sample;
    stw_status_free(stw_state_entry_checksum(&start, &sample));
    return stw_crc32c(crc, &sample, sizeof sample);
}

/* Checksums a sample of tracked entry `index`. Indices past the tracked entries select a
 * collection. Errors from a list or a device are ignored here, since the next save reports them. */
static uint32_t checksum(const stw_state *state, size_t index, const char **out_name) {
    if (index < state->tracked.count) {
        *out_name = state->tracked.items[index]->entry.info.name;
        return add_sample(0, &state->tracked.items[index]->entry);
    }
    const stw_state_collection *collection =
        &state->collections.items[index - state->tracked.count];
    *out_name = collection->name;
    stw_entries entries = {0};
    stw_status_free(stw_collection_list(collection, STW_TO_READ, &entries));
    uint32_t crc = 0;
    for (size_t i = 0; i < entries.count; i++) crc = add_sample(crc, &entries.items[i]);
    stw_entries_free(&entries);
    return crc;
}

static size_t checksum_count(const stw_state *state) {
    return state->tracked.count + state->collections.count;
}

stw_status *stw_buffers_take_checksums(stw_buffers *self) {
    const char *name;
    self->checksums.count = 0;
    STW_TRY(STW_RESERVE(&self->checksums, checksum_count(self->state)));
    for (size_t i = 0; i < checksum_count(self->state); i++)
        self->checksums.items[self->checksums.count++] = checksum(self->state, i, &name);
    return NULL;
}

const char *stw_buffers_find_change(const stw_buffers *self) {
    const char *name;
    for (size_t i = 0; i < self->checksums.count && i < checksum_count(self->state); i++)
        if (checksum(self->state, i, &name) != self->checksums.items[i]) return name;
    return NULL;
}
