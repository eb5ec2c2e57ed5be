/* The state of an event writer, which three files share.
 *
 * Callers append records to a buffer (writer_queue.c). The writer's own thread, the flusher
 * (writer.c), swaps that buffer for an empty one and writes it out (writer_file.c). So adding an
 * event waits for the disk only when the buffer is full. */
#ifndef STW_SUMMARY_WRITER_INTERNAL_H
#define STW_SUMMARY_WRITER_INTERNAL_H

#include <jansson.h>

#include <steward/event_writer.h>

#include "summary/event_stream.h"
#include "summary/outage.h"

enum {
    STW_EVENTS_WAKE_SIZE = 1 << 18, /* pending bytes that wake the flusher early */
    STW_EVENTS_FULL_SIZE = 1 << 20, /* pending bytes that make callers wait */
    STW_EVENTS_BUFFER_SIZE = STW_EVENTS_FULL_SIZE + (1 << 16),
};

struct stw_event_writer {
    double period; /* seconds between flushes; 0 if every event wakes the flusher */
    pthread_t flusher;

    pthread_mutex_t file_mutex; /* guards this group of fields, and is taken before `mutex` */
    stw_event_stream stream;
    stw_buffer writing; /* being written; in an outage, the events older than `pending` */
    stw_outage outage;
    int supervisors;
    bool marker_is_gone;        /* so no file may be touched */
    uint64_t files_closed_seen; /* when the stream's count passes it, `described_tags` is stale */

    pthread_mutex_t mutex; /* guards the rest, and is never held during file I/O */
    pthread_cond_t work;   /* wakes the flusher */
    pthread_cond_t room;   /* wakes callers that wait for room in `pending` */
    stw_buffer pending;
    size_t writing_size; /* a copy of writing.count */
    size_t wake_size;
    double next_flush;
    json_t *described_tags;  /* the set of tags that have metadata in the current file */
    json_t *run_tags;        /* the set of tags that run metadata has used */
    stw_status *failure;     /* the flusher's error, until a caller takes it */
    bool needs_file;         /* the next event opens a file */
    bool is_in_outage;       /* a copy of outage.is_on */
    bool warned_of_dropping; /* in this outage */
    bool closed;
    bool warned_of_close;
    bool finishing;
};

static inline size_t stw_event_writer_usual_wake_size(const stw_event_writer *writer) {
    return writer->period == 0 ? 1 : STW_EVENTS_WAKE_SIZE;
}

/* ---- writer_file.c. The caller holds neither mutex. ---- */

/* For a new writer, which no other thread uses yet. A supervised writer fails only if a file is in
 * the way, and otherwise tries again at its first event. */
STW_MUST_USE stw_status *stw_event_writer_make_directory(stw_event_writer *writer);

/* Opens a file, if the writer still needs one. */
STW_MUST_USE stw_status *stw_event_writer_open_file(stw_event_writer *writer);

/* The flusher's work: writes the pending events, and keeps any error for the next caller. */
void stw_event_writer_flush_in_background(stw_event_writer *writer);

#endif
