/* The event writers of one supervised run. The run logs its graph and restarts to them, and syncs
 * them with each checkpoint. Thread-safe, except for closing.
 *
 * Every writer in the set is supervised: instead of returning a file error it warns, keeps its
 * events, and writes them once it can. */
#ifndef STW_SUMMARY_EVENT_LOGS_H
#define STW_SUMMARY_EVENT_LOGS_H

#include <pthread.h>

#include <steward/event_writer.h>

#include "base/memory.h"
#include "base/path.h"

typedef struct stw_event_log {
    stw_event_writer *writer;
    bool is_ours;        /* created here, not borrowed from the program */
    bool is_handed_over; /* created here, but the caller finishes it */
} stw_event_log;

typedef struct stw_event_logs {
    pthread_mutex_t mutex;
    STW_ARRAY(stw_event_log) logs;
    stw_path marker; /* must exist for our writers to write; empty if there is none */
} stw_event_logs;

#define STW_EVENT_LOGS_INIT                                                                        \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }

/* Lends the run's writer for `directory`, and creates it on first use. */
STW_MUST_USE stw_status *stw_event_logs_open(stw_event_logs *logs, const char *directory,
                                             stw_event_writer **out);

/* Creates a new writer for the run. The caller finishes it after `logs` is closed. */
STW_MUST_USE stw_status *stw_event_logs_create(stw_event_logs *logs, const char *directory,
                                               stw_event_writer **out);

/* From now on the run's own writers, including later ones, create and write files only while `path`
 * exists. Otherwise they silently drop their events. Another call replaces the path, and NULL
 * removes the condition. */
STW_MUST_USE stw_status *stw_event_logs_set_marker(stw_event_logs *logs, const char *path);

/* Whether the marker exists, or none is set. The run checks this before its other output. */
STW_MUST_USE stw_status *stw_event_logs_may_write(stw_event_logs *logs, bool *out);

/* Borrows the program's own writer until the close. */
STW_MUST_USE stw_status *stw_event_logs_include(stw_event_logs *logs, stw_event_writer *writer);

/* Gives the writer at `index`. Returns false past the last. */
bool stw_event_logs_at(stw_event_logs *logs, size_t index, stw_event_log *out);

/* Has TensorBoard drop what an earlier attempt logged at and after `step`. */
STW_MUST_USE stw_status *stw_event_logs_restart(stw_event_logs *logs, int64_t step);

STW_MUST_USE stw_status *stw_event_logs_sync(stw_event_logs *logs);

/* Finishes our writers, flushes the program's, and leaves `logs` empty. */
STW_MUST_USE stw_status *stw_event_logs_close(stw_event_logs *logs);

#endif
