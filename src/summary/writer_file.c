/* Moves an event writer's buffered events into its files: flushing, syncing and closing.
 *
 * After a file error, an unsupervised writer returns the error and drops the events that were
 * waiting. A supervised writer begins an outage: its buffer grows, and the flusher retries. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "summary/writer.h"
#include "summary/writer_internal.h"

/* ---- File operations. The caller holds file_mutex. ---- */

/* Copies the file's state into the fields that `mutex` guards, and wakes whoever waits on them. */
static void publish_file_state(stw_event_writer *writer, bool drops_events) {
    const stw_outage *outage = &writer->outage;
    pthread_mutex_lock(&writer->mutex);
    if (drops_events) writer->pending.count = writer->writing.count = 0;
    if (drops_events || writer->files_closed_seen != writer->stream.files_closed)
        json_object_clear(writer->described_tags);
    writer->files_closed_seen = writer->stream.files_closed;
    writer->writing_size = writer->writing.count;
    writer->needs_file = !writer->stream.file && !outage->is_on && !writer->marker_is_gone;
    if (outage->is_on) writer->next_flush = outage->next_retry;
    if (outage->is_on != writer->is_in_outage) pthread_cond_signal(&writer->work);
    writer->is_in_outage = outage->is_on;
    writer->warned_of_dropping &= outage->is_on;
    writer->wake_size = outage->is_on ? SIZE_MAX : stw_event_writer_usual_wake_size(writer);
    pthread_cond_broadcast(&writer->room);
    pthread_mutex_unlock(&writer->mutex);
}

/* Begins, continues or ends an outage according to `outcome`, which it takes. Returns `outcome`, or
 * NULL if the writer is supervised. */
static stw_status *end_file_operation(stw_event_writer *writer, stw_status *outcome) {
    if (outcome && writer->supervisors > 0) {
        stw_outage_fail(&writer->outage, outcome);
        outcome = NULL;
    } else if (writer->marker_is_gone) {
        writer->outage.is_on = false;
    } else {
        stw_outage_end(&writer->outage, writer->stream.directory.text);
    }
    publish_file_state(writer, outcome || writer->marker_is_gone);
    return outcome;
}

static stw_status *check_file(stw_event_writer *writer) {
    writer->marker_is_gone = false;
    if (writer->supervisors == 0) return NULL;
    bool may_write;
    STW_TRY(stw_event_stream_check(&writer->stream, &may_write));
    writer->marker_is_gone = !may_write;
    return NULL;
}

static stw_status *open_file(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    bool wanted = writer->needs_file && !writer->closed && !writer->failure;
    pthread_mutex_unlock(&writer->mutex);
    if (!wanted) return NULL;
    stw_status *status = check_file(writer);
    if (!status && !writer->marker_is_gone) status = stw_event_stream_open(&writer->stream);
    return end_file_operation(writer, status);
}

static stw_status *write_batch(stw_event_writer *writer) {
    stw_buffer *batch = &writer->writing;
    if (batch->count == 0) return NULL;
    if (!writer->stream.file) STW_TRY(stw_event_stream_open(&writer->stream));
    STW_TRY(stw_event_stream_write(&writer->stream, batch));
    uint8_t *smaller = batch->capacity > STW_EVENTS_BUFFER_SIZE
                           ? realloc(batch->items, STW_EVENTS_BUFFER_SIZE)
                           : NULL;
    if (smaller) *batch = (stw_buffer){smaller, 0, STW_EVENTS_BUFFER_SIZE};
    return NULL;
}

static void swap_buffers(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    stw_buffer batch = writer->pending;
    writer->pending = writer->writing;
    writer->writing = batch;
    writer->writing_size = batch.count;
    pthread_cond_broadcast(&writer->room);
    pthread_mutex_unlock(&writer->mutex);
}

static stw_status *write_events(stw_event_writer *writer) {
    STW_TRY(check_file(writer));
    if (writer->marker_is_gone) return NULL;
    if (writer->outage.is_on && !writer->stream.file)
        STW_TRY(stw_event_stream_recover(&writer->stream));
    STW_TRY(write_batch(writer));
    swap_buffers(writer);
    return write_batch(writer);
}

static stw_status *write_now(stw_event_writer *writer) {
    return end_file_operation(writer, write_events(writer));
}

static stw_status *write_if_due(stw_event_writer *writer) {
    if (!writer->outage.is_on || stw_now() >= writer->outage.next_retry) return write_now(writer);
    publish_file_state(writer, false); /* so that the flusher wakes for the retry */
    return NULL;
}

static stw_status *take_failure(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    stw_status *failure = writer->failure;
    writer->failure = NULL;
    pthread_mutex_unlock(&writer->mutex);
    return failure;
}

static stw_status *flush(stw_event_writer *writer) {
    stw_status *earlier = take_failure(writer);
    return stw_status_first(earlier, write_if_due(writer));
}

static stw_status *write_and_sync(stw_event_writer *writer) {
    STW_TRY(write_now(writer));
    if (writer->outage.is_on) return NULL;
    stw_status *status = stw_event_stream_sync(&writer->stream, &writer->file_mutex);
    return status ? end_file_operation(writer, status) : NULL;
}

static stw_status *write_and_close(stw_event_writer *writer) {
    STW_TRY(write_now(writer));
    return writer->outage.is_on
               ? NULL
               : end_file_operation(writer, stw_event_stream_close(&writer->stream));
}

/* Runs `action`, and once more if that began an outage. A sync or a close cannot wait for the
 * flusher's next retry, and should survive a single failure. */
static stw_status *with_one_retry(stw_event_writer *writer,
                                  stw_status *(*action)(stw_event_writer *)) {
    stw_status *earlier = take_failure(writer);
    bool was_working = !writer->outage.is_on;
    stw_status *status = action(writer);
    if (!status && was_working && writer->outage.is_on) status = action(writer);
    return stw_status_first(earlier, status);
}

static void give_up_outage(stw_event_writer *writer) {
    if (!writer->outage.is_on) return;
    stw_outage_warn_of_loss(writer->stream.directory.text);
    stw_event_stream_abandon(&writer->stream);
    writer->outage.is_on = false;
    publish_file_state(writer, true);
}

/* ---- Entry points ---- */

static stw_status *with_file_mutex(stw_event_writer *writer,
                                   stw_status *(*action)(stw_event_writer *)) {
    pthread_mutex_lock(&writer->file_mutex);
    stw_status *status = action(writer);
    pthread_mutex_unlock(&writer->file_mutex);
    return status;
}

stw_status *stw_event_writer_make_directory(stw_event_writer *writer) {
    stw_status *status = check_file(writer);
    if (!status && !writer->marker_is_gone)
        status = stw_event_stream_make_directory(&writer->stream);
    if (writer->supervisors == 0 || stw_status_code(status) == STW_FAILED_PRECONDITION)
        return status;
    stw_status_free(status);
    return NULL;
}

stw_status *stw_event_writer_open_file(stw_event_writer *writer) {
    return with_file_mutex(writer, open_file);
}

void stw_event_writer_flush_in_background(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->file_mutex);
    stw_status *status = write_if_due(writer);
    pthread_mutex_lock(&writer->mutex);
    writer->failure = stw_status_first(writer->failure, status);
    pthread_mutex_unlock(&writer->mutex);
    pthread_mutex_unlock(&writer->file_mutex);
}

stw_status *stw_event_writer_flush(stw_event_writer *writer) {
    return with_file_mutex(writer, flush);
}

stw_status *stw_event_writer_sync(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->file_mutex);
    stw_status *status = with_one_retry(writer, write_and_sync);
    pthread_mutex_unlock(&writer->file_mutex);
    return status;
}

static void set_closed(stw_event_writer *writer, bool closed) {
    pthread_mutex_lock(&writer->mutex);
    writer->warned_of_close &= writer->closed;
    writer->closed = closed;
    pthread_mutex_unlock(&writer->mutex);
}

static stw_status *close_writer(stw_event_writer *writer) {
    set_closed(writer, true);
    stw_status *status = with_one_retry(writer, write_and_close);
    give_up_outage(writer);
    return status;
}

static stw_status *open_writer(stw_event_writer *writer) {
    set_closed(writer, false);
    return writer->stream.suffix[0] ? open_file(writer) : NULL;
}

stw_status *stw_event_writer_close(stw_event_writer *writer) {
    return with_file_mutex(writer, close_writer);
}

stw_status *stw_event_writer_reopen(stw_event_writer *writer) {
    return with_file_mutex(writer, open_writer);
}

/* ---- Supervision ---- */

void stw_event_writer_supervise(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->file_mutex);
    writer->supervisors++;
    writer->stream.recovers = true;
    stw_status_warn(take_failure(writer));
    pthread_mutex_unlock(&writer->file_mutex);
}

void stw_event_writer_release(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->file_mutex);
    stw_status_warn(with_one_retry(writer, write_now));
    writer->stream.recovers = --writer->supervisors > 0;
    if (writer->supervisors == 0) give_up_outage(writer);
    pthread_mutex_unlock(&writer->file_mutex);
}

void stw_event_writer_set_marker(stw_event_writer *writer, const stw_path *marker) {
    pthread_mutex_lock(&writer->file_mutex);
    writer->stream.marker = *marker;
    pthread_mutex_unlock(&writer->file_mutex);
}

const char *stw_event_writer_directory(const stw_event_writer *writer) {
    return writer->stream.directory.text;
}

bool stw_event_writer_has_file(stw_event_writer *writer, const char *name) {
    pthread_mutex_lock(&writer->file_mutex);
    bool has_file = strcmp(stw_path_base(writer->stream.path.text), name) == 0;
    pthread_mutex_unlock(&writer->file_mutex);
    return has_file;
}
