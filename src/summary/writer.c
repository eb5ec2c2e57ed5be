/* Callers append records to a buffer, which a thread of the writer's own swaps for an empty one
 * and writes out. So adding an event waits for the disk only when the buffer is full.
 *
 * When a file fails, a program's own writer returns the error and drops the events that were
 * waiting. A supervised one begins an outage: its buffer grows, and the thread retries. */
#include "summary/writer.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/check_mode.h"
#include "base/clock.h"
#include "base/options.h"
#include "base/path.h"
#include "base/proto.h"
#include "base/thread.h"
#include "summary/encode.h"
#include "summary/event_stream.h"
#include "summary/outage.h"
#include "summary/utf8.h"

enum {
    WORTH_WRITING = 1 << 18, /* bytes that wake the flusher early */
    FULL = 1 << 20,          /* bytes that make callers wait */
    BUFFER_SIZE = FULL + (1 << 16),
};

/* The flusher keeps its own time, so that callers need not wake it. For a flush_secs below this,
 * that would be a busy loop, and every event wakes it instead. */
#define SHORTEST_PERIOD 0.05

struct stw_event_writer {
    double period; /* 0 if every event wakes the flusher */
    pthread_t flusher;

    pthread_mutex_t file_mutex; /* taken before the other lock */
    stw_event_stream stream;
    stw_buffer writing; /* in an outage, the events before those of `pending` */
    stw_outage outage;
    int supervisors;
    bool is_barred; /* its marker is gone */
    uint64_t described_file;

    pthread_mutex_t mutex; /* never held over a system call on a file */
    pthread_cond_t work;
    pthread_cond_t room;
    stw_buffer pending;
    size_t held; /* bytes of `writing` */
    size_t wake_size;
    double next_flush;
    json_t *described_tags; /* a set: those with metadata in this file */
    json_t *run_tags;       /* a set: those of run metadata */
    stw_status *failure;    /* the flusher's, until a caller takes it */
    bool needs_file;        /* the next event opens one */
    bool is_in_outage;
    bool has_dropped; /* in this outage */
    bool closed;
    bool warned;
    bool finishing;
};

STW_DEFINE_INIT(stw_event_writer_options, STW_EVENT_WRITER_OPTIONS_INIT)

/* ---- The file. All of these need file_mutex. ---- */

static size_t usual_wake_size(const stw_event_writer *writer) {
    return writer->period == 0 ? 1 : WORTH_WRITING;
}

/* Tells callers and the flusher what has become of the file. */
static void publish(stw_event_writer *writer, bool drops_events) {
    const stw_outage *outage = &writer->outage;
    pthread_mutex_lock(&writer->mutex);
    if (drops_events) writer->pending.count = writer->writing.count = 0;
    if (drops_events || writer->described_file != writer->stream.files_closed)
        json_object_clear(writer->described_tags);
    writer->described_file = writer->stream.files_closed;
    writer->held = writer->writing.count;
    writer->needs_file = !writer->stream.file && !outage->is_on && !writer->is_barred;
    if (outage->is_on) writer->next_flush = outage->next_retry;
    if (outage->is_on != writer->is_in_outage) pthread_cond_signal(&writer->work);
    writer->is_in_outage = outage->is_on;
    writer->has_dropped &= outage->is_on;
    writer->wake_size = outage->is_on ? SIZE_MAX : usual_wake_size(writer);
    pthread_cond_broadcast(&writer->room);
    pthread_mutex_unlock(&writer->mutex);
}

/* Ends each use of the file. Takes `outcome`, and returns it unless the writer is supervised. */
static stw_status *settle(stw_event_writer *writer, stw_status *outcome) {
    if (outcome && writer->supervisors > 0) {
        stw_outage_fail(&writer->outage, outcome);
        outcome = NULL;
    } else if (writer->is_barred) {
        writer->outage.is_on = false;
    } else {
        stw_outage_end(&writer->outage, writer->stream.directory.text);
    }
    publish(writer, outcome || writer->is_barred);
    return outcome;
}

static stw_status *check_file(stw_event_writer *writer) {
    writer->is_barred = false;
    if (writer->supervisors == 0) return NULL;
    bool may_write;
    STW_TRY(stw_event_stream_check(&writer->stream, &may_write));
    writer->is_barred = !may_write;
    return NULL;
}

static stw_status *open_file(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    bool wanted = writer->needs_file && !writer->closed && !writer->failure;
    pthread_mutex_unlock(&writer->mutex);
    if (!wanted) return NULL;
    stw_status *status = check_file(writer);
    if (!status && !writer->is_barred) status = stw_event_stream_open(&writer->stream);
    return settle(writer, status);
}

static stw_status *write_batch(stw_event_writer *writer) {
    stw_buffer *batch = &writer->writing;
    if (batch->count == 0) return NULL;
    if (!writer->stream.file) STW_TRY(stw_event_stream_open(&writer->stream));
    STW_TRY(stw_event_stream_write(&writer->stream, batch));
    uint8_t *smaller = batch->capacity > BUFFER_SIZE ? realloc(batch->items, BUFFER_SIZE) : NULL;
    if (smaller) *batch = (stw_buffer){smaller, 0, BUFFER_SIZE};
    return NULL;
}

static void swap_buffers(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    stw_buffer batch = writer->pending;
    writer->pending = writer->writing;
    writer->writing = batch;
    writer->held = batch.count;
    pthread_cond_broadcast(&writer->room);
    pthread_mutex_unlock(&writer->mutex);
}

static stw_status *write_events(stw_event_writer *writer) {
    STW_TRY(check_file(writer));
    if (writer->is_barred) return NULL;
    if (writer->outage.is_on && !writer->stream.file)
        STW_TRY(stw_event_stream_recover(&writer->stream));
    STW_TRY(write_batch(writer));
    swap_buffers(writer);
    return write_batch(writer);
}

static stw_status *write_now(stw_event_writer *writer) {
    return settle(writer, write_events(writer));
}

static stw_status *write_if_due(stw_event_writer *writer) {
    if (!writer->outage.is_on || stw_now() >= writer->outage.next_retry) return write_now(writer);
    publish(writer, false); /* so that the flusher wakes for the retry */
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
    return status ? settle(writer, status) : NULL;
}

static stw_status *write_and_close(stw_event_writer *writer) {
    STW_TRY(write_now(writer));
    return writer->outage.is_on ? NULL : settle(writer, stw_event_stream_close(&writer->stream));
}

/* For what cannot wait for the next retry, so that a single failure costs it nothing. */
static stw_status *with_second_try(stw_event_writer *writer,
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
    publish(writer, true);
}

static stw_status *with_file_mutex(stw_event_writer *writer,
                                   stw_status *(*action)(stw_event_writer *)) {
    pthread_mutex_lock(&writer->file_mutex);
    stw_status *status = action(writer);
    pthread_mutex_unlock(&writer->file_mutex);
    return status;
}

/* ---- The flusher ---- */

static double next_period(const stw_event_writer *writer) {
    return writer->period == 0 ? STW_FOREVER : stw_now() + writer->period;
}

static bool wait_for_work(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    while (!writer->finishing && writer->pending.count < writer->wake_size &&
           stw_wait_until(&writer->work, &writer->mutex, writer->next_flush)) {}
    writer->next_flush = next_period(writer);
    bool working = !writer->finishing;
    pthread_mutex_unlock(&writer->mutex);
    return working;
}

static void *run_flusher(void *argument) {
    stw_event_writer *writer = argument;
    while (wait_for_work(writer)) {
        pthread_mutex_lock(&writer->file_mutex);
        stw_status *status = write_if_due(writer);
        pthread_mutex_lock(&writer->mutex);
        writer->failure = stw_status_first(writer->failure, status);
        pthread_mutex_unlock(&writer->mutex);
        pthread_mutex_unlock(&writer->file_mutex);
    }
    return NULL;
}

/* ---- Adding events ---- */

/* Releases the mutex. */
static stw_status *refuse_event(stw_event_writer *writer) {
    stw_status *failure = writer->failure;
    writer->failure = NULL;
    bool warns_of_close = writer->closed && !writer->warned;
    bool warns_of_outage = !writer->closed && writer->is_in_outage && !writer->has_dropped;
    writer->warned |= warns_of_close;
    writer->has_dropped |= warns_of_outage;
    pthread_mutex_unlock(&writer->mutex);
    if (warns_of_outage) stw_outage_warn_of_dropping(writer->stream.directory.text);
    if (warns_of_close)
        stw_log(STW_LOG_WARNING,
                "the event writer of '%s' is closed, so events are dropped until it is reopened",
                writer->stream.directory.text);
    return failure;
}

/* Returns true, holding the mutex, once `pending` may take an event. Otherwise the event is lost:
 * to the error in `out_status`, or without one to a closed writer or a long outage. */
static bool begin_event(stw_event_writer *writer, bool is_vital, stw_status **out_status) {
    pthread_mutex_lock(&writer->mutex);
    while (!writer->closed && !writer->failure) {
        if (writer->needs_file) {
            pthread_mutex_unlock(&writer->mutex);
            if ((*out_status = with_file_mutex(writer, open_file))) return false;
            pthread_mutex_lock(&writer->mutex);
        } else if (writer->is_in_outage) {
            if (is_vital || writer->held + writer->pending.count < STW_OUTAGE_BYTES) return true;
            break;
        } else if (writer->pending.count >= FULL) {
            pthread_cond_wait(&writer->room, &writer->mutex);
        } else {
            return true;
        }
    }
    *out_status = refuse_event(writer);
    return false;
}

static stw_status *end_event(stw_event_writer *writer, stw_status *outcome) {
    if (writer->pending.count >= writer->wake_size) pthread_cond_signal(&writer->work);
    pthread_mutex_unlock(&writer->mutex);
    return outcome;
}

stw_status *stw_event_writer_scalar(stw_event_writer *writer, const char *tag, double value,
                                    int64_t step) {
    STW_TRY(stw_utf8_check_name("a tag", tag));
    stw_status *status;
    if (!begin_event(writer, false, &status)) return status;
    return end_event(writer, stw_encode_scalar(tag, (float)value, step, &writer->pending));
}

static stw_status *remember(json_t *set, const char *tag) {
    return json_object_set_new_nocheck(set, tag, json_null()) == 0 ? NULL : stw_out_of_memory();
}

static stw_status *append_event(stw_event_writer *writer, Stw__Event *event, int64_t step) {
    const Stw__EventRunMetadata *run = event->tagged_run_metadata;
    if (run && json_object_get(writer->run_tags, run->tag))
        return stw_status_format(
            STW_INVALID_ARGUMENT,
            "the run metadata tag '%s' was already used: give each run its own", run->tag);
    STW_TRY(stw_encode_event(event, step, &writer->pending));
    return run ? remember(writer->run_tags, run->tag) : NULL;
}

stw_status *stw_event_writer_add_event(stw_event_writer *writer, Stw__Event *event, int64_t step) {
    /* Without its START, the curves would keep the points that a recovery took back. */
    bool is_start = event->session_log && event->session_log->status == STW_SESSION_START;
    stw_status *status;
    if (!begin_event(writer, is_start, &status)) return status;
    return end_event(writer, append_event(writer, event, step));
}

/* Messages that are joined merge, so a Summary can be packed a value at a time. */
static stw_status *pack_value(stw_event_writer *writer, Stw__SummaryValue value, stw_buffer *out) {
    if (value.metadata && stw_is_given(value.tag)) {
        if (json_object_get(writer->described_tags, value.tag))
            value.metadata = NULL;
        else
            STW_TRY(remember(writer->described_tags, value.tag));
    }
    Stw__Summary one = STW__SUMMARY__INIT;
    one.n_value = 1;
    one.value = (Stw__SummaryValue *[]){&value};
    return stw_proto_pack(&one.base, out);
}

stw_status *stw_event_writer_add_summary(stw_event_writer *writer, const Stw__Summary *summary,
                                         int64_t step) {
    stw_status *status = NULL;
    if (!begin_event(writer, false, &status)) return status;
    stw_buffer packed = {0};
    for (size_t i = 0; !status && i < summary->n_value; i++)
        status = pack_value(writer, *summary->value[i], &packed);

    Stw__Event event = STW__EVENT__INIT;
    event.has_summary = true;
    event.summary = stw_proto_bytes(packed.count ? (void *)packed.items : "", packed.count);
    if (!status) status = append_event(writer, &event, step);
    if (status) json_object_clear(writer->described_tags); /* twice is better than never */
    stw_buffer_free(&packed);
    return end_event(writer, status);
}

bool stw_event_writer_describes(stw_event_writer *writer, const char *tag) {
    pthread_mutex_lock(&writer->mutex);
    bool described = json_object_get(writer->described_tags, tag);
    pthread_mutex_unlock(&writer->mutex);
    return described;
}

/* ---- Flushing and closing ---- */

stw_status *stw_event_writer_flush(stw_event_writer *writer) {
    return with_file_mutex(writer, flush);
}

stw_status *stw_event_writer_sync(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->file_mutex);
    stw_status *status = with_second_try(writer, write_and_sync);
    pthread_mutex_unlock(&writer->file_mutex);
    return status;
}

static void set_closed(stw_event_writer *writer, bool closed) {
    pthread_mutex_lock(&writer->mutex);
    writer->warned &= writer->closed;
    writer->closed = closed;
    pthread_mutex_unlock(&writer->mutex);
}

static stw_status *close_writer(stw_event_writer *writer) {
    set_closed(writer, true);
    stw_status *status = with_second_try(writer, write_and_close);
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
    stw_status_warn(with_second_try(writer, write_now));
    writer->stream.recovers = --writer->supervisors > 0;
    if (writer->supervisors == 0) give_up_outage(writer);
    pthread_mutex_unlock(&writer->file_mutex);
}

void stw_event_writer_require(stw_event_writer *writer, const stw_path *marker) {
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

/* ---- Creating and finishing ---- */

static stw_status *configure(stw_event_writer *writer, const stw_event_writer_options *given) {
    stw_event_writer_options options = STW_EVENT_WRITER_OPTIONS_INIT;
    const double default_secs = options.flush_secs;
    STW_TRY(STW_READ_OPTIONS(&options, given));
    double secs = options.flush_secs == STW_DEFAULT ? default_secs : options.flush_secs;
    if (!(secs >= 0))
        return stw_status_format(STW_INVALID_ARGUMENT, "flush_secs is %g, and must be 0 or more",
                                 secs);
    writer->period = secs < SHORTEST_PERIOD ? 0 : secs;
    writer->wake_size = usual_wake_size(writer);
    writer->next_flush = next_period(writer);

    const char *suffix = options.filename_suffix ? options.filename_suffix : "";
    if (strchr(suffix, '/') ||
        !memccpy(writer->stream.suffix, suffix, '\0', sizeof writer->stream.suffix))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "filename_suffix '%s' must fit a file's name, and have no slash",
                                 suffix);
    return NULL;
}

/* A supervised writer tries again for its first event, unless a file is in the way. */
static stw_status *make_directory(stw_event_writer *writer) {
    stw_status *status = check_file(writer);
    if (!status && !writer->is_barred) status = stw_event_stream_make_directory(&writer->stream);
    if (writer->supervisors == 0 || stw_status_code(status) == STW_FAILED_PRECONDITION)
        return status;
    stw_status_free(status);
    return NULL;
}

static stw_status *start(stw_event_writer *writer, const char *logdir) {
    if (!writer->described_tags || !writer->run_tags) return stw_out_of_memory();
    STW_TRY(STW_RESERVE(&writer->pending, BUFFER_SIZE));
    STW_TRY(STW_RESERVE(&writer->writing, BUFFER_SIZE));
    STW_TRY(stw_path_check_local(logdir));
    STW_TRY(stw_output_path(logdir, &writer->stream.directory));
    STW_TRY(make_directory(writer));
    STW_TRY(stw_event_writer_reopen(writer));
    return stw_thread_spawn(run_flusher, writer, &writer->flusher);
}

static stw_status *destroy(stw_event_writer *writer, stw_status *outcome) {
    outcome = stw_status_first(outcome, stw_event_writer_close(writer));
    stw_event_stream_abandon(&writer->stream);
    json_decref(writer->described_tags);
    json_decref(writer->run_tags);
    stw_buffer_free(&writer->pending);
    stw_buffer_free(&writer->writing);
    free(writer);
    return outcome;
}

static stw_status *create(const char *logdir, const stw_event_writer_options *options,
                          bool is_supervised, const stw_path *marker, stw_event_writer **out) {
    *out = NULL;
    stw_event_writer *writer = malloc(sizeof *writer);
    if (!writer) return stw_out_of_memory();
    *writer = (stw_event_writer){
        .file_mutex = PTHREAD_MUTEX_INITIALIZER,
        .stream = STW_EVENT_STREAM_INIT,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
        .described_tags = json_object(),
        .run_tags = json_object(),
        .needs_file = true,
    };
    if (is_supervised) stw_event_writer_supervise(writer);
    if (marker) stw_event_writer_require(writer, marker);
    stw_status *status = configure(writer, options);
    if (!status) status = start(writer, logdir);
    if (status) return destroy(writer, status);
    *out = writer;
    return NULL;
}

stw_status *stw_event_writer_create(const char *logdir, const stw_event_writer_options *options,
                                    stw_event_writer **out) {
    return create(logdir, options, false, NULL, out);
}

stw_status *stw_event_writer_create_supervised(const char *logdir, const stw_path *marker,
                                               stw_event_writer **out) {
    return create(logdir, NULL, true, marker, out);
}

stw_status *stw_event_writer_finish(stw_event_writer *writer) {
    if (!writer) return NULL;
    pthread_mutex_lock(&writer->mutex);
    writer->finishing = true;
    pthread_cond_signal(&writer->work);
    pthread_mutex_unlock(&writer->mutex);
    pthread_join(writer->flusher, NULL);
    return destroy(writer, NULL);
}
