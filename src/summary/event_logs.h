/* The event writers of one supervised run. The run logs its graph and restarts to them, and syncs
 * them with each checkpoint. Thread-safe, except for closing. */
#ifndef STW_SUMMARY_EVENT_LOGS_H
#define STW_SUMMARY_EVENT_LOGS_H

#include <pthread.h>
#include <sys/types.h>

#include <steward/event_writer.h>

#include "base/memory.h"

typedef struct stw_event_log {
    stw_event_writer *writer;
    bool is_ours;
    dev_t device; /* of our own writer's directory */
    ino_t inode;
} stw_event_log;

typedef struct stw_event_logs {
    pthread_mutex_t mutex;
    STW_ARRAY(stw_event_log) logs;
} stw_event_logs;

#define STW_EVENT_LOGS_INIT                                                                        \
    { .mutex = PTHREAD_MUTEX_INITIALIZER }

/* Lends the one writer for `directory`. */
STW_MUST_USE stw_status *stw_event_logs_open(stw_event_logs *logs, const char *directory,
                                             stw_event_writer **out);

/* Borrows the program's own writer. */
STW_MUST_USE stw_status *stw_event_logs_include(stw_event_logs *logs, stw_event_writer *writer);

/* Gives writer `index`, or false past the last. */
bool stw_event_logs_at(stw_event_logs *logs, size_t index, stw_event_log *out);

/* Has TensorBoard drop what an earlier attempt logged at and after `step`. */
STW_MUST_USE stw_status *stw_event_logs_restart(stw_event_logs *logs, int64_t step);

STW_MUST_USE stw_status *stw_event_logs_sync(stw_event_logs *logs);

/* Finishes our writers, flushes the program's, and leaves `logs` empty. */
STW_MUST_USE stw_status *stw_event_logs_close(stw_event_logs *logs);

#endif
