/* Callers append records to a buffer, which a thread of the writer's own swaps for an empty one
 * and writes out. So adding an event waits for the disk only when the buffer is full.
 *
 * A write or a sync that fails may leave a torn record, and no reader gets past one. The file is
 * then given up with the events that were waiting for it, and the next event starts a new one. */
#include "summary/writer.h"

#include <jansson.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <steward/log.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/path.h"
#include "base/proto.h"
#include "base/thread.h"
#include "summary/encode.h"
#include "summary/event_file.h"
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
    stw_path directory;
    char suffix[NAME_MAX + 1];
    double period;
    size_t wake_size;
    pthread_t flusher;

    pthread_mutex_t file_mutex; /* taken before the other locks */
    pthread_rwlock_t syncs;     /* syncs share it instead, to keep `file` open */
    stw_file *file;             /* changes under all three locks, so any of them reads it */
    uint64_t files_closed;
    atomic_bool entry_is_durable;
    stw_buffer writing;

    pthread_mutex_t mutex; /* never held over a system call on a file */
    pthread_cond_t work;
    pthread_cond_t room;
    stw_buffer pending;
    double next_flush;
    json_t *described_tags; /* a set: those with metadata in this file */
    json_t *run_tags;       /* a set: those of run metadata */
    stw_status *failure;    /* the flusher's, until a caller takes it */
    bool closed;
    bool warned;
    bool finishing;
};

STW_DEFINE_INIT(stw_event_writer_options, STW_EVENT_WRITER_OPTIONS_INIT)

/* ---- The file. All of these but sync_file() need file_mutex. ---- */

static stw_file *exchange_file(stw_event_writer *writer, stw_file *file) {
    pthread_rwlock_wrlock(&writer->syncs);
    pthread_mutex_lock(&writer->mutex);
    stw_file *old = writer->file;
    writer->file = file;
    writer->entry_is_durable = false;
    writer->pending.count = 0; /* they may rely on metadata in the old file */
    json_object_clear(writer->described_tags);
    pthread_cond_broadcast(&writer->room);
    pthread_mutex_unlock(&writer->mutex);
    pthread_rwlock_unlock(&writer->syncs);
    return old;
}

static stw_status *open_file(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    bool wanted = !writer->file && !writer->closed && !writer->failure;
    pthread_mutex_unlock(&writer->mutex);
    if (!wanted) return NULL;
    stw_file *file;
    STW_TRY(stw_event_file_create(writer->directory.text, writer->suffix, &file));
    exchange_file(writer, file);
    return NULL;
}

static stw_status *close_file(stw_event_writer *writer, stw_status *outcome) {
    writer->files_closed++;
    return stw_file_close(exchange_file(writer, NULL), outcome);
}

static stw_status *sync_file(stw_event_writer *writer) {
    if (!writer->file) return NULL;
    STW_TRY(stw_file_sync(writer->file));
    if (!writer->entry_is_durable) STW_TRY(stw_fs_sync(writer->directory.text));
    writer->entry_is_durable = true;
    return NULL;
}

static stw_status *write_pending(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    stw_buffer batch = writer->pending;
    writer->pending = writer->writing;
    pthread_cond_broadcast(&writer->room);
    pthread_mutex_unlock(&writer->mutex);

    stw_status *status = stw_file_write(writer->file, batch.items, batch.count);
    if (status) status = close_file(writer, stw_status_first(status, sync_file(writer)));

    batch.count = 0;
    uint8_t *smaller = batch.capacity > BUFFER_SIZE ? realloc(batch.items, BUFFER_SIZE) : NULL;
    writer->writing = smaller ? (stw_buffer){smaller, 0, BUFFER_SIZE} : batch;
    return status;
}

/* Also takes the flusher's failure. */
static stw_status *flush(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    stw_status *earlier = writer->failure;
    writer->failure = NULL;
    pthread_mutex_unlock(&writer->mutex);
    return stw_status_first(earlier, write_pending(writer));
}

static stw_status *with_file_mutex(stw_event_writer *writer,
                                   stw_status *(*action)(stw_event_writer *)) {
    pthread_mutex_lock(&writer->file_mutex);
    stw_status *status = action(writer);
    pthread_mutex_unlock(&writer->file_mutex);
    return status;
}

/* ---- The flusher ---- */

static bool wait_for_work(stw_event_writer *writer) {
    pthread_mutex_lock(&writer->mutex);
    while (!writer->finishing && writer->pending.count < writer->wake_size &&
           stw_wait_until(&writer->work, &writer->mutex, writer->next_flush)) {}
    writer->next_flush = stw_now() + writer->period;
    bool working = !writer->finishing;
    pthread_mutex_unlock(&writer->mutex);
    return working;
}

static void *run_flusher(void *argument) {
    stw_event_writer *writer = argument;
    while (wait_for_work(writer)) {
        pthread_mutex_lock(&writer->file_mutex);
        stw_status *status = write_pending(writer);
        pthread_mutex_lock(&writer->mutex);
        writer->failure = stw_status_first(writer->failure, status);
        pthread_mutex_unlock(&writer->mutex);
        pthread_mutex_unlock(&writer->file_mutex);
    }
    return NULL;
}

/* ---- Adding events ---- */

/* Returns true, holding the mutex, once `pending` may take an event. Otherwise the event is lost:
 * to the error in `out_status`, or without one to a closed writer. */
static bool begin_event(stw_event_writer *writer, stw_status **out_status) {
    pthread_mutex_lock(&writer->mutex);
    while (!writer->closed && !writer->failure) {
        if (!writer->file) {
            pthread_mutex_unlock(&writer->mutex);
            if ((*out_status = with_file_mutex(writer, open_file))) return false;
            pthread_mutex_lock(&writer->mutex);
        } else if (writer->pending.count >= FULL) {
            pthread_cond_wait(&writer->room, &writer->mutex);
        } else {
            return true;
        }
    }
    *out_status = writer->failure;
    writer->failure = NULL;
    bool warn = writer->closed && !writer->warned;
    writer->warned |= warn;
    pthread_mutex_unlock(&writer->mutex);
    if (warn)
        stw_log(STW_LOG_WARNING,
                "the event writer of '%s' is closed, so events are dropped until it is reopened",
                writer->directory.text);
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
    if (!begin_event(writer, &status)) return status;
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
    stw_status *status;
    if (!begin_event(writer, &status)) return status;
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
    if (!begin_event(writer, &status)) return status;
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
    stw_status *flushed = flush(writer);
    uint64_t files_closed = writer->files_closed;
    pthread_rwlock_rdlock(&writer->syncs);
    pthread_mutex_unlock(&writer->file_mutex); /* so that writes go on meanwhile */
    stw_status *synced = sync_file(writer);
    pthread_rwlock_unlock(&writer->syncs);

    if (synced) {
        pthread_mutex_lock(&writer->file_mutex);
        if (writer->files_closed == files_closed) synced = close_file(writer, synced);
        pthread_mutex_unlock(&writer->file_mutex);
    }
    return stw_status_first(flushed, synced);
}

static void set_closed(stw_event_writer *writer, bool closed) {
    pthread_mutex_lock(&writer->mutex);
    writer->warned &= writer->closed;
    writer->closed = closed;
    pthread_mutex_unlock(&writer->mutex);
}

static stw_status *close_writer(stw_event_writer *writer) {
    set_closed(writer, true);
    stw_status *status = flush(writer);
    return close_file(writer, stw_status_first(status, sync_file(writer)));
}

static stw_status *open_writer(stw_event_writer *writer) {
    set_closed(writer, false);
    return writer->suffix[0] ? open_file(writer) : NULL;
}

stw_status *stw_event_writer_close(stw_event_writer *writer) {
    return with_file_mutex(writer, close_writer);
}

stw_status *stw_event_writer_reopen(stw_event_writer *writer) {
    return with_file_mutex(writer, open_writer);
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
    writer->period = secs < SHORTEST_PERIOD ? STW_FOREVER : secs;
    writer->wake_size = secs < SHORTEST_PERIOD ? 1 : WORTH_WRITING;
    writer->next_flush = stw_now() + writer->period;

    const char *suffix = options.filename_suffix ? options.filename_suffix : "";
    if (strchr(suffix, '/') || !memccpy(writer->suffix, suffix, '\0', sizeof writer->suffix))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "filename_suffix '%s' must fit a file's name, and have no slash",
                                 suffix);
    return NULL;
}

static stw_status *start(stw_event_writer *writer, const char *logdir) {
    if (!writer->described_tags || !writer->run_tags) return stw_out_of_memory();
    STW_TRY(STW_RESERVE(&writer->pending, BUFFER_SIZE));
    STW_TRY(STW_RESERVE(&writer->writing, BUFFER_SIZE));
    STW_TRY(stw_fs_make_directories(logdir));
    STW_TRY(stw_path_absolute(logdir, &writer->directory));
    STW_TRY(stw_event_writer_reopen(writer));
    return stw_thread_spawn(run_flusher, writer, &writer->flusher);
}

static stw_status *destroy(stw_event_writer *writer, stw_status *outcome) {
    outcome = stw_status_first(outcome, stw_event_writer_close(writer));
    json_decref(writer->described_tags);
    json_decref(writer->run_tags);
    stw_buffer_free(&writer->pending);
    stw_buffer_free(&writer->writing);
    free(writer);
    return outcome;
}

stw_status *stw_event_writer_create(const char *logdir, const stw_event_writer_options *options,
                                    stw_event_writer **out) {
    *out = NULL;
    stw_event_writer *writer = malloc(sizeof *writer);
    if (!writer) return stw_out_of_memory();
    *writer = (stw_event_writer){
        .file_mutex = PTHREAD_MUTEX_INITIALIZER,
        .syncs = PTHREAD_RWLOCK_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
        .described_tags = json_object(),
        .run_tags = json_object(),
    };
    stw_status *status = configure(writer, options);
    if (!status) status = start(writer, logdir);
    if (status) return destroy(writer, status);
    *out = writer;
    return NULL;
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
