/* Creates and finishes an event writer, and runs its flusher thread. writer_internal.h has the
 * design. */
#include "summary/writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/check_mode.h"
#include "base/clock.h"
#include "base/options.h"
#include "base/thread.h"
#include "summary/writer_internal.h"

/* The flusher wakes on a timer, so that callers need not signal it. With a flush_secs below this
 * the timer would be a busy loop, so every event wakes the flusher instead. */
#define SHORTEST_PERIOD 0.05

STW_DEFINE_INIT(stw_event_writer_options, STW_EVENT_WRITER_OPTIONS_INIT)

/* ---- The flusher ---- */

static double next_period(const stw_event_writer *writer) {
    return writer->period == 0 ? STW_FOREVER : stw_now() + writer->period;
}

/* Returns false when the flusher should exit. */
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
    while (wait_for_work(writer)) stw_event_writer_flush_in_background(writer);
    return NULL;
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
    writer->wake_size = stw_event_writer_usual_wake_size(writer);
    writer->next_flush = next_period(writer);

    const char *suffix = options.filename_suffix ? options.filename_suffix : "";
    if (strchr(suffix, '/') ||
        !memccpy(writer->stream.suffix, suffix, '\0', sizeof writer->stream.suffix))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "filename_suffix '%s' must fit a file's name, and have no slash",
                                 suffix);
    return NULL;
}

static stw_status *start(stw_event_writer *writer, const char *logdir) {
    if (!writer->described_tags || !writer->run_tags) return stw_out_of_memory();
    STW_TRY(STW_RESERVE(&writer->pending, STW_EVENTS_BUFFER_SIZE));
    STW_TRY(STW_RESERVE(&writer->writing, STW_EVENTS_BUFFER_SIZE));
    STW_TRY(stw_path_check_local(logdir));
    STW_TRY(stw_output_path(logdir, &writer->stream.directory));
    STW_TRY(stw_event_writer_make_directory(writer));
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
    if (marker) stw_event_writer_set_marker(writer, marker);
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
