#include "state/capture.h"

#include <sys/param.h>

#include "base/proto.h"
#include "base/tensor.h"
#include "format/bundle.h"
#include "note.pb-c.h"

void stw_capture_free(stw_capture *capture) {
    if (capture->release) capture->release(capture->user);
    stw_entries_free(&capture->entries);
    stw_entries_free(&capture->frozen.entries);
    stw_buffer_free(&capture->note);
    stw_buffer_free(&capture->meta_graph);
    *capture = (stw_capture){0};
}

bool stw_capture_is_empty(const stw_capture *capture) {
    return capture->entries.count == 0 && !capture->may_be_empty &&
           capture->frozen.entries.count == 0 && !capture->save_op;
}

/* Concatenated protobuf messages merge, so each entry is packed as a note of its own. */
stw_status *stw_capture_note(stw_capture *capture, const stw_state *state) {
    for (size_t i = state->tensor_count; i < state->tracked.count; i++) {
        const stw_state_entry *entry = &state->tracked.items[i]->entry;
        Stw__Note__State field = STW__NOTE__STATE__INIT;
        field.name = (char *)entry->info.name;
        field.value = stw_proto_bytes(entry->data, entry->size);
        Stw__Note note = STW__NOTE__INIT;
        note.n_state = 1;
        note.state = (Stw__Note__State *[]){&field};
        STW_TRY(stw_proto_pack(&note.base, &capture->note));
    }
    for (size_t i = 0; i < state->collections.count; i++) {
        Stw__Note note = STW__NOTE__INIT;
        note.n_collection = 1;
        note.collection = &state->collections.items[i].name;
        STW_TRY(stw_proto_pack(&note.base, &capture->note));
    }
    return NULL;
}

/* ---- Copying ---- */

/* Small buffers are copied at once, so that a step may change counters and generators freely. */
bool stw_state_entry_is_copied_late(const stw_state_entry *entry) {
    return entry->size > STW_SMALL_BUFFER && !entry->copy_out &&
           (!entry->may_move || entry->allows_overlap);
}

static stw_status *add_from_device(stw_snapshot *snapshot, stw_transfer *transfer,
                                   const stw_state_entry *entry, bool may_overlap) {
    stw_device_copy copy = {entry->on_device, .size = entry->size,
                            .is_late = may_overlap && stw_state_entry_is_copied_late(entry)};
    STW_TRY(stw_snapshot_add_pinned(snapshot, &entry->info, copy.from.copier, &copy.to));
    return stw_transfer_add(transfer, copy);
}

static stw_status *add_to_snapshot(stw_snapshot *snapshot, stw_transfer *transfer,
                                   const stw_state_entry *entry, bool may_overlap) {
    if (transfer && entry->on_device.copier)
        return add_from_device(snapshot, transfer, entry, may_overlap);
    bool may_wait =
        may_overlap ? stw_state_entry_is_copied_late(entry) : entry->size > STW_SMALL_BUFFER;
    if (entry->data)
        return (may_wait ? stw_snapshot_add_later : stw_snapshot_add_now)(snapshot, &entry->info,
                                                                          entry->data);
    void *room;
    STW_TRY(stw_snapshot_add_room(snapshot, &entry->info, &room));
    return stw_state_entry_copy_out(entry, room);
}

stw_status *stw_entries_snapshot(const stw_entries *entries, stw_snapshot *snapshot,
                                 stw_transfer *transfer, size_t limit, bool may_overlap,
                                 const stw_tensor *const **out) {
    *out = NULL;
    size_t size = stw_entries_size(entries);
    if (!stw_snapshot_admit(snapshot, size, limit) ||
        !stw_snapshot_reset(snapshot, entries->count, size))
        return NULL;
    for (size_t i = 0; i < entries->count; i++)
        STW_TRY(add_to_snapshot(snapshot, transfer, &entries->items[i], may_overlap));
    *out = stw_snapshot_tensors(snapshot);
    return NULL;
}

void stw_capture_use_copy(stw_capture *capture, const stw_tensor *const *tensors) {
    for (size_t i = 0; i < capture->entries.count; i++) capture->entries.items[i].copy = tensors[i];
    capture->is_copy = true;
}

/* ---- Writing ---- */

typedef struct {
    const stw_state_entry *entry;
    stw_transfer *transfer;
} source;

/* Visits an entry's bytes. A copy from a device is visited piece by piece, as the pieces arrive. */
static stw_status *scan_source(void *user, stw_chunk_visitor *visit, void *visitor) {
    const size_t piece_size = 1 << 20;
    const source *self = user;
    const stw_tensor *copy = self->entry->copy;
    if (!copy) return stw_state_entry_scan(self->entry, visit, visitor);
    const char *data = stw_tensor_data(copy);
    for (size_t at = 0, size = stw_tensor_byte_size(copy); at < size; at += piece_size) {
        size_t count = MIN(size - at, piece_size);
        if (self->transfer) STW_TRY(stw_transfer_await(self->transfer, data + at + count));
        STW_TRY(visit(visitor, at, data + at, count));
    }
    return NULL;
}

static stw_status *write_entry(stw_bundle_writer *writer, source from, stw_names *out_nan) {
    const stw_state_entry *entry = from.entry;
    const char *name = entry->info.name;
    stw_bulk bulk = {entry->copy ? stw_tensor_get_info(entry->copy) : entry->info,
                     entry->whole_dims,
                     entry->offsets,
                     scan_source,
                     &from,
                     entry->copy != NULL};
    if (bulk.info.dtype == STW_STRING) return stw_bundle_writer_add(writer, name, entry->copy);
    bulk.info.name = name;
    bool has_nan;
    STW_TRY(stw_bundle_writer_add_bulk(writer, &bulk, &has_nan));
    return has_nan ? stw_names_add(out_nan, name) : NULL;
}

static stw_status *write_entries(stw_bundle_writer *writer, const stw_entries *entries,
                                 stw_transfer *transfer, stw_names *out_nan) {
    for (size_t i = 0; i < entries->count; i++)
        STW_TRY(write_entry(writer, (source){&entries->items[i], transfer}, out_nan));
    return NULL;
}

/* Fails if the next step changed the state during the copy. STW_UNKNOWN marks the failure as
 * transient, so that a later save may replace this one. */
static stw_status *await_update(stw_snapshot *snapshot) {
    stw_overlap_result result = stw_snapshot_await_update(snapshot);
    if (result == STW_UNCHANGED) return NULL;
    if (result == STW_DISCARDED)
        return stw_status_format(STW_UNKNOWN,
                                 "the step after it changed the state during the copy");
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the step after it did not call stw_loop_before_update() in time");
}

static stw_status *write_shards(stw_bundle_writer *writer, const stw_capture *capture,
                                const stw_bundle *shared, stw_names *out_nan) {
    STW_TRY(write_entries(writer, &capture->entries, capture->transfer, out_nan));
    if (capture->snapshot) STW_TRY(await_update(capture->snapshot));
    if (capture->frozen.entries.count == 0) return NULL;
    if (shared) return stw_bundle_writer_share_frozen(writer, shared);
    STW_TRY(stw_bundle_writer_begin_frozen(writer));
    return write_entries(writer, &capture->frozen.entries, NULL, out_nan);
}

stw_status *stw_capture_write(const stw_capture *capture, const char *prefix,
                              const stw_bundle *shared, stw_names *out_nan) {
    if (capture->save_op) return capture->save_op(capture->user, prefix);
    if (capture->await_copy) STW_TRY(capture->await_copy(capture->user));
    if (capture->snapshot) stw_snapshot_copy_on_this_thread(capture->snapshot);
    stw_bundle_writer *writer;
    STW_TRY(stw_bundle_writer_create(prefix, &writer));
    return stw_bundle_writer_finish(writer, write_shards(writer, capture, shared, out_nan));
}
