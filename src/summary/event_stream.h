/* The files of one event writer, one after another. The writer's lock guards every call. */
#ifndef STW_SUMMARY_EVENT_STREAM_H
#define STW_SUMMARY_EVENT_STREAM_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/fs.h"
#include "base/path.h"

typedef struct stw_event_stream {
    stw_path directory;
    char suffix[NAME_MAX + 1];
    stw_path marker; /* files are touched only while this exists; or empty */
    bool recovers;   /* keeps what it takes to lose no event to a failure */
    bool has_made_directory;
    bool failed_to_make_directory;

    pthread_rwlock_t syncs; /* syncs share it, to keep `file` open */
    stw_file *file;
    uint64_t files_closed;
    atomic_bool entry_is_durable;
    atomic_bool is_doubtful; /* the disk may not hold what was written to `path` */

    /* Of the open file, or else of the last one. */
    stw_path path;
    uint64_t size;   /* of its whole records */
    uint64_t synced; /* of those bytes */
    stw_buffer tail; /* the others, unless they are too many */
    bool has_events;
    int failed_rewrites;
} stw_event_stream;

#define STW_EVENT_STREAM_INIT                                                                      \
    { .syncs = PTHREAD_RWLOCK_INITIALIZER }

/* Closes the file if it was deleted, with a warning. Abandons it if the marker is gone. */
STW_MUST_USE stw_status *stw_event_stream_check(stw_event_stream *self, bool *out_may_write);

STW_MUST_USE stw_status *stw_event_stream_make_directory(stw_event_stream *self);

/* Begins a file. */
STW_MUST_USE stw_status *stw_event_stream_open(stw_event_stream *self);

/* The same after a failure: it first tests the disk, and writes a doubtful file again. */
STW_MUST_USE stw_status *stw_event_stream_recover(stw_event_stream *self);

/* Takes the records that it writes out of `records`. A failure closes the file. */
STW_MUST_USE stw_status *stw_event_stream_write(stw_event_stream *self, stw_buffer *records);

/* Releases `lock` meanwhile, so that writes go on. A failure closes the file. */
STW_MUST_USE stw_status *stw_event_stream_sync(stw_event_stream *self, pthread_mutex_t *lock);

/* Syncs and closes the file, if there is one. */
STW_MUST_USE stw_status *stw_event_stream_close(stw_event_stream *self);

/* Closes the file as it is, never to write it again, and frees the stream's memory. */
void stw_event_stream_abandon(stw_event_stream *self);

#endif
