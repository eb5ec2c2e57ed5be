/* The event writers of one supervised run. The run logs its graph and restarts to them, and syncs
 * them with each checkpoint. Thread-safe, except for closing.
 *
 * While a writer is here, none of its calls returns a file error. It warns, keeps its events, and
 * writes them once it can. */
#ifndef STW_SUMMARY_EVENT_LOGS_H
#define STW_SUMMARY_EVENT_LOGS_H

#include <pthread.h>

#include <steward/event_writer.h>

#include "base/memory.h"
#include "base/path.h"

typedef struct stw_event_log {
    stw_event_writer *writer;
    bool is_ours;        /* and not the program's */
    bool is_handed_over; /* ours, but its creator finishes it */
} stw_event_log;

typedef struct stw_event_logs {
    pthread_mutex_t mutex;
    STW_ARRAY(stw_event_log) logs;
    stw_path marker; /* or empty */
} stw_event_logs;

#define STW_EVENT_LOGS_INIT                                                                        \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }

/* Lends the one writer for `directory`. */
STW_MUST_USE stw_status *stw_event_logs_open(stw_event_logs *logs, const char *directory,
                                             stw_event_writer **out);

/* Makes a writer of the run's own, which the caller finishes after `logs` is closed. */
STW_MUST_USE stw_status *stw_event_logs_create(stw_event_logs *logs, const char *directory,
                                               stw_event_writer **out);

/* From now on the run's own writers, also later ones, create and write files only while `path`
 * exists. Otherwise they drop their events in silence. Another call replaces the path, and NULL
 * lifts the rule. */
STW_MUST_USE stw_status *stw_event_logs_require(stw_event_logs *logs, const char *path);

/* Whether that path exists, or none was given. For the run's other output. */
STW_MUST_USE stw_status *stw_event_logs_may_write(stw_event_logs *logs, bool *out);

/* Borrows the program's own writer until the close. */
STW_MUST_USE stw_status *stw_event_logs_include(stw_event_logs *logs, stw_event_writer *writer);

/* Gives writer `index`, or false past the last. */
bool stw_event_logs_at(stw_event_logs *logs, size_t index, stw_event_log *out);

/* Has TensorBoard drop what an earlier attempt logged at and after `step`. */
STW_MUST_USE stw_status *stw_event_logs_restart(stw_event_logs *logs, int64_t step);

STW_MUST_USE stw_status *stw_event_logs_sync(stw_event_logs *logs);

/* Finishes our writers, flushes the program's, and leaves `logs` empty. */
STW_MUST_USE stw_status *stw_event_logs_close(stw_event_logs *logs);

#endif
