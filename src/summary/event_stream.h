/* The sequence of files that one event writer writes. Every call needs the writer's file_mutex. */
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
    bool recovers;   /* keeps unsynced records, so that a failure loses no event */
    bool has_made_directory;
    bool failed_to_make_directory;

    pthread_rwlock_t file_lock; /* held for reading during a sync, to keep `file` open */
    stw_file *file;
    uint64_t files_closed;
    atomic_bool entry_is_durable;
    atomic_bool needs_rewrite; /* the disk may not hold what was written to `path` */

    /* Of the open file, or else of the last one. */
    stw_path path;
    uint64_t size;   /* of its whole records */
    uint64_t synced; /* how many of those bytes are synced */
    stw_buffer tail; /* a copy of the unsynced bytes; empty if they are too many */
    bool has_events;
    int failed_rewrites;
} stw_event_stream;

#define STW_EVENT_STREAM_INIT                                                                      \
    { .file_lock = PTHREAD_RWLOCK_INITIALIZER }

/* Closes the file, with a warning, if it was deleted. If the marker is gone, abandons the file and
 * sets `out_may_write` to false. */
STW_MUST_USE stw_status *stw_event_stream_check(stw_event_stream *self, bool *out_may_write);

STW_MUST_USE stw_status *stw_event_stream_make_directory(stw_event_stream *self);

/* Starts a new file. */
STW_MUST_USE stw_status *stw_event_stream_open(stw_event_stream *self);

/* Starts a new file after a failure. First tests the disk with a sync, and rewrites the last file
 * if that is needed. */
STW_MUST_USE stw_status *stw_event_stream_recover(stw_event_stream *self);

/* Writes `records`, and removes from that buffer what was written. A failure closes the file. */
STW_MUST_USE stw_status *stw_event_stream_write(stw_event_stream *self, stw_buffer *records);

/* Syncs the file. Releases `lock` meanwhile, so that writes go on. A failure closes the file. */
STW_MUST_USE stw_status *stw_event_stream_sync(stw_event_stream *self, pthread_mutex_t *lock);

/* Syncs and closes the file, if there is one. */
STW_MUST_USE stw_status *stw_event_stream_close(stw_event_stream *self);

/* Closes the file as it is, never to write it again, and frees the stream's memory. */
void stw_event_stream_abandon(stw_event_stream *self);

#endif
