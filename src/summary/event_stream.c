/* A failed write may leave a torn record, and no reader gets past one. So the stream abandons that
 * file. The whole records stay in it, and the unwritten ones go to the next file.
 *
 * After a failed sync, the kernel may forget the data and let the next sync succeed. Readers may
 * still see that data, so adding it to the next file could show its points twice. A stream with
 * `recovers` copies the whole file instead, and renames the copy over it. */
#include "summary/event_stream.h"

#include <string.h>

#include <steward/log.h>

#include "summary/encode.h"
#include "summary/event_file.h"

enum {
    LONGEST_TAIL = 4 << 20, /* past this, a rewrite reads all back from the file */
    MOST_REWRITES = 3,
};

/* ---- Closing ---- */

static stw_status *sync_file(stw_event_stream *self) {
    stw_status *status = stw_file_sync(self->file);
    if (!status && !self->entry_is_durable) status = stw_fs_sync(self->directory.text);
    *(status ? &self->needs_rewrite : &self->entry_is_durable) = true;
    return status;
}

static stw_status *close_file(stw_event_stream *self, stw_status *outcome) {
    pthread_rwlock_wrlock(&self->file_lock);
    stw_file *file = self->file;
    self->file = NULL;
    self->files_closed += file != NULL;
    pthread_rwlock_unlock(&self->file_lock);
    return stw_file_close(file, outcome);
}

/* Closes the file. A stream with `recovers` removes a file that has no events, since each retry in
 * a long outage would otherwise leave one. */
static stw_status *end_file(stw_event_stream *self, stw_status *outcome) {
    outcome = close_file(self, outcome);
    if (!self->recovers || self->has_events || (!outcome && self->suffix[0])) return outcome;
    self->needs_rewrite = false;
    return stw_status_first(outcome, stw_fs_remove(self->path.text));
}

stw_status *stw_event_stream_close(stw_event_stream *self) {
    return self->file ? end_file(self, sync_file(self)) : NULL;
}

void stw_event_stream_abandon(stw_event_stream *self) {
    stw_status_free(close_file(self, NULL));
    self->needs_rewrite = false;
    stw_buffer_free(&self->tail);
}

stw_status *stw_event_stream_check(stw_event_stream *self, bool *out_may_write) {
    *out_may_write = true;
    bool exists = true;
    /* Check the file before the marker, to avoid a warning when both were deleted together. */
    if (self->file || self->needs_rewrite) STW_TRY(stw_fs_exists(self->path.text, &exists));
    if (self->marker.text[0]) STW_TRY(stw_fs_exists(self->marker.text, out_may_write));
    if (*out_may_write && exists) return NULL;
    if (*out_may_write)
        stw_log(STW_LOG_WARNING, "the event file '%s' was deleted, so later events go to a new one",
                self->path.text);
    stw_event_stream_abandon(self);
    return NULL;
}

/* ---- Opening ---- */

/* A failed attempt may have created any ancestor without syncing it. Errors are ignored, since this
 * process may have no access to the ancestors that existed before. */
static void sync_ancestors(const char *directory) {
    for (const char *end = directory; (end = strchr(end, '/')); end++) {
        stw_path ancestor;
        stw_status *status = stw_path_format(&ancestor, "%.*s/", (int)(end - directory), directory);
        stw_status_free(status ? status : stw_fs_sync(ancestor.text));
    }
}

/* Recreates a deleted directory only if there is a marker. Without one, the whole run may have been
 * deleted, and it must stay deleted. */
stw_status *stw_event_stream_make_directory(stw_event_stream *self) {
    if (self->has_made_directory && !self->marker.text[0]) return NULL;
    stw_status *status = stw_fs_make_directories(self->directory.text);
    if (!status && self->failed_to_make_directory) sync_ancestors(self->directory.text);
    self->failed_to_make_directory = status != NULL;
    self->has_made_directory |= !status;
    return status;
}

static stw_status *create_file(stw_event_stream *self, stw_file **out, uint64_t *out_size) {
    STW_TRY(stw_event_stream_make_directory(self));
    return stw_event_file_create(self->directory.text, self->suffix, out, out_size);
}

/* No sync is under way, since there is no file. */
static void use_file(stw_event_stream *self, stw_file *file, uint64_t size) {
    memccpy(self->path.text, stw_file_path(file), '\0', sizeof self->path.text);
    self->file = file;
    self->size = self->synced = size;
    self->tail.count = 0;
    self->failed_rewrites = 0;
    self->entry_is_durable = self->needs_rewrite = self->has_events = false;
}

stw_status *stw_event_stream_open(stw_event_stream *self) {
    stw_file *file;
    uint64_t size;
    STW_TRY(create_file(self, &file, &size));
    use_file(self, file, size);
    return NULL;
}

/* Gives up after a few failures, since the disk may have room for new events but never for the
 * copy. */
static stw_status *rewrite_last_file(stw_event_stream *self) {
    if (!self->needs_rewrite) return NULL;
    stw_status *status =
        stw_event_file_rewrite(self->path.text, self->size - self->tail.count, &self->tail);
    if (!status || ++self->failed_rewrites < MOST_REWRITES) return status;
    stw_log(STW_LOG_WARNING, "the last events of '%s' may be lost: %s", self->path.text,
            stw_status_message(status));
    stw_status_free(status);
    return NULL;
}

stw_status *stw_event_stream_recover(stw_event_stream *self) {
    stw_file *file;
    uint64_t size;
    STW_TRY(create_file(self, &file, &size));
    stw_status *status = stw_file_sync(file);
    if (!status) status = stw_fs_sync(self->directory.text);
    if (!status) status = rewrite_last_file(self);
    if (status) return stw_event_file_discard(file, status);
    use_file(self, file, size);
    return NULL;
}

/* ---- Writing ---- */

static void drop_front(stw_buffer *buffer, size_t count) {
    buffer->count -= count;
    if (buffer->count > 0) memmove(buffer->items, buffer->items + count, buffer->count);
}

static void extend_tail(stw_event_stream *self, const uint8_t *bytes, size_t count) {
    bool keeps = self->recovers && self->size - self->synced + count <= LONGEST_TAIL;
    stw_status *status = keeps ? stw_buffer_append(&self->tail, bytes, count) : NULL;
    if (status || !keeps) self->tail.count = 0;
    stw_status_free(status);
}

static void record_written(stw_event_stream *self, stw_buffer *records, size_t count) {
    if (count == 0) return;
    extend_tail(self, records->items, count);
    self->size += count;
    self->has_events = true;
    drop_front(records, count);
}

/* If the file's size cannot be trusted, a rewrite cuts off whatever the failed write left. */
static void record_partly_written(stw_event_stream *self, stw_buffer *records) {
    struct stat about;
    stw_status *status = stw_file_stat(self->file, &about);
    if (status || (uint64_t)about.st_size < self->size)
        self->needs_rewrite = true;
    else
        record_written(self, records,
                       stw_records_within(records, (uint64_t)about.st_size - self->size));
    stw_status_free(status);
}

stw_status *stw_event_stream_write(stw_event_stream *self, stw_buffer *records) {
    stw_status *status = stw_file_write(self->file, records->items, records->count);
    if (!status) {
        record_written(self, records, records->count);
        return NULL;
    }
    if (self->recovers) record_partly_written(self, records);
    return end_file(self, stw_status_first(status, sync_file(self)));
}

stw_status *stw_event_stream_sync(stw_event_stream *self, pthread_mutex_t *lock) {
    if (!self->file) return NULL;
    uint64_t files_closed = self->files_closed, size = self->size;
    pthread_rwlock_rdlock(&self->file_lock);
    pthread_mutex_unlock(lock);
    stw_status *status = sync_file(self);
    pthread_rwlock_unlock(&self->file_lock);
    pthread_mutex_lock(lock);

    if (self->files_closed != files_closed) return status;
    if (status) return end_file(self, status);
    if (self->needs_rewrite || size <= self->synced) return NULL; /* another sync came first */
    self->synced = size;
    uint64_t unsynced = self->size - size;
    if (self->tail.count > unsynced) drop_front(&self->tail, self->tail.count - unsynced);
    return NULL;
}
