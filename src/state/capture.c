#include "state/capture.h"

#include "base/proto.h"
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

/* Encoded messages merge when they are joined, so each entry is packed as a note of its own. */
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
static stw_status *add_to_snapshot(stw_snapshot *snapshot, const stw_state_entry *entry,
                                   bool may_overlap) {
    if (entry->data && entry->size > STW_SMALL_BUFFER && !(may_overlap && entry->may_move))
        return stw_snapshot_add_later(snapshot, &entry->info, entry->data);
    if (entry->data) return stw_snapshot_add_now(snapshot, &entry->info, entry->data);
    void *room;
    STW_TRY(stw_snapshot_add_room(snapshot, &entry->info, &room));
    return stw_state_entry_copy_out(entry, room);
}

stw_status *stw_entries_snapshot(const stw_entries *entries, stw_snapshot *snapshot, size_t limit,
                                 bool may_overlap, const stw_tensor *const **out) {
    *out = NULL;
    size_t size = stw_entries_size(entries);
    if (!stw_snapshot_admit(snapshot, size, limit) ||
        !stw_snapshot_reset(snapshot, entries->count, size))
        return NULL;
    for (size_t i = 0; i < entries->count; i++)
        STW_TRY(add_to_snapshot(snapshot, &entries->items[i], may_overlap));
    *out = stw_snapshot_tensors(snapshot);
    return NULL;
}

void stw_capture_use_copy(stw_capture *capture, const stw_tensor *const *tensors) {
    for (size_t i = 0; i < capture->entries.count; i++) capture->entries.items[i].copy = tensors[i];
    capture->is_copy = true;
}

/* ---- Writing ---- */

/* A view of host memory, or else a copy. */
static stw_status *read_in_place(const stw_state_entry *entry, stw_tensor **out) {
    const stw_tensor_info *info = &entry->info;
    if (!entry->data) return stw_state_entry_read(entry, out);
    return stw_tensor_wrap(info->dtype, info->rank, info->dims, entry->data, NULL, NULL, out);
}

static stw_status *write_entry(stw_bundle_writer *writer, const stw_state_entry *entry,
                               stw_names *out_nan) {
    stw_tensor *read = NULL;
    if (!entry->copy) STW_TRY(read_in_place(entry, &read));
    const int64_t *whole_dims =
        entry->whole_dims ? entry->whole_dims : stw_tensor_dims(read ? read : entry->copy);
    bool has_nan;
    stw_status *status =
        stw_bundle_writer_add_box(writer, entry->info.name, read ? read : entry->copy, whole_dims,
                                  entry->offsets, !read, &has_nan);
    stw_tensor_destroy(read);
    return !status && has_nan ? stw_names_add(out_nan, entry->info.name) : status;
}

static stw_status *write_entries(stw_bundle_writer *writer, const stw_entries *entries,
                                 stw_names *out_nan) {
    for (size_t i = 0; i < entries->count; i++)
        STW_TRY(write_entry(writer, &entries->items[i], out_nan));
    return NULL;
}

static stw_status *write_shards(stw_bundle_writer *writer, const stw_capture *capture,
                                const stw_bundle *shared, stw_names *out_nan) {
    STW_TRY(write_entries(writer, &capture->entries, out_nan));
    if (capture->frozen.entries.count == 0) return NULL;
    if (shared) return stw_bundle_writer_share_frozen(writer, shared);
    STW_TRY(stw_bundle_writer_begin_frozen(writer));
    return write_entries(writer, &capture->frozen.entries, out_nan);
}

stw_status *stw_capture_write(const stw_capture *capture, const char *prefix,
                              const stw_bundle *shared, stw_names *out_nan) {
    if (capture->save_op) return capture->save_op(capture->user, prefix);
    if (capture->await_copy) STW_TRY(capture->await_copy(capture->user));
    stw_bundle_writer *writer;
    STW_TRY(stw_bundle_writer_create(prefix, &writer));
    return stw_bundle_writer_finish(writer, write_shards(writer, capture, shared, out_nan));
}
