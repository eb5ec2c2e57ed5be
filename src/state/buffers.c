#include "state/buffers.h"

#include <stdlib.h>

#include "format/crc32c.h"

void stw_buffers_free(stw_buffers *self) {
    stw_snapshot_destroy(self->snapshot);
    free(self->checksums.items);
}

/* ---- Capturing ---- */

stw_status *stw_buffers_expect_capture(stw_buffers *self, size_t copy_limit) {
    if (!self->snapshot) STW_TRY(stw_snapshot_create(&self->snapshot));
    size_t size = stw_state_size(self->state);
    if (size <= copy_limit) stw_snapshot_warm_up(self->snapshot, self->state->tensor_count, size);
    return NULL;
}

static stw_status *await_copy(void *snapshot) {
    if (stw_snapshot_await(snapshot)) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the step after it did not call stw_loop_before_update()");
}

stw_status *stw_buffers_capture(stw_buffers *self, size_t copy_limit, stw_capture *out) {
    if (!self->snapshot) STW_TRY(stw_snapshot_create(&self->snapshot));
    STW_TRY(stw_capture_note(out, self->state));
    STW_TRY(stw_state_list(self->state, NULL, NULL, 0, &out->entries));
    self->is_copying = false;
    const stw_tensor *const *copies;
    STW_TRY(stw_entries_snapshot(&out->entries, self->snapshot, copy_limit, &copies));
    if (!copies) return NULL;

    stw_capture_use_copy(out, copies);
    out->await_copy = await_copy;
    out->user = self->snapshot;
    self->is_copying = self->may_overlap;
    if (!self->is_copying) stw_snapshot_copy(self->snapshot);
    return NULL;
}

void stw_buffers_begin_step(stw_buffers *self) {
    if (self->is_copying) stw_snapshot_expose(self->snapshot);
}

void stw_buffers_finish_copy(stw_buffers *self, bool is_unchanged) {
    if (self->is_copying) stw_snapshot_settle(self->snapshot, is_unchanged);
    self->is_copying = false;
}

/* ---- Noticing a change ---- */

static uint32_t checksum(const stw_state_entry *entry) {
    enum { SAMPLE_SIZE = 4096 };
    if (!entry->data) return 0;
    return stw_crc32c(0, entry->data, entry->size > STW_SMALL_BUFFER ? SAMPLE_SIZE : entry->size);
}

stw_status *stw_buffers_remember(stw_buffers *self) {
    self->checksums.count = 0;
    STW_TRY(STW_RESERVE(&self->checksums, self->state->tracked.count));
    for (size_t i = 0; i < self->state->tracked.count; i++)
        self->checksums.items[self->checksums.count++] =
            checksum(&self->state->tracked.items[i]->entry);
    return NULL;
}

const char *stw_buffers_find_change(const stw_buffers *self) {
    for (size_t i = 0; i < self->checksums.count && i < self->state->tracked.count; i++) {
        const stw_state_entry *entry = &self->state->tracked.items[i]->entry;
        if (checksum(entry) != self->checksums.items[i]) return entry->info.name;
    }
    return NULL;
}
