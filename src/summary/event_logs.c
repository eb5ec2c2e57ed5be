#include "summary/event_logs.h"

#include <stdlib.h>

#include "base/fs.h"

/* Writers are only added, so each can be used without the mutex, which a sync would hold long. */
bool stw_event_logs_at(stw_event_logs *logs, size_t index, stw_event_log *out) {
    pthread_mutex_lock(&logs->mutex);
    bool exists = index < logs->logs.count;
    if (exists) *out = logs->logs.items[index];
    pthread_mutex_unlock(&logs->mutex);
    return exists;
}

static stw_status *add(stw_event_logs *logs, stw_event_log log) {
    pthread_mutex_lock(&logs->mutex);
    stw_status *status = STW_RESERVE(&logs->logs, 1);
    if (!status) logs->logs.items[logs->logs.count++] = log;
    pthread_mutex_unlock(&logs->mutex);
    return status;
}

stw_status *stw_event_logs_open(stw_event_logs *logs, const char *directory,
                                stw_event_writer **out) {
    *out = NULL;
    struct stat about;
    STW_TRY(stw_fs_make_directories(directory));
    STW_TRY(stw_fs_stat(directory, &about));
    stw_event_log log;
    for (size_t i = 0; !*out && stw_event_logs_at(logs, i, &log); i++)
        if (log.is_ours && log.device == about.st_dev && log.inode == about.st_ino)
            *out = log.writer;
    if (*out) return NULL;

    log = (stw_event_log){.is_ours = true, .device = about.st_dev, .inode = about.st_ino};
    STW_TRY(stw_event_writer_create(directory, NULL, &log.writer));
    stw_status *status = add(logs, log);
    if (status) return stw_status_first(status, stw_event_writer_finish(log.writer));
    *out = log.writer;
    return NULL;
}

stw_status *stw_event_logs_include(stw_event_logs *logs, stw_event_writer *writer) {
    stw_event_log log;
    for (size_t i = 0; stw_event_logs_at(logs, i, &log); i++)
        if (log.writer == writer) return NULL;
    return add(logs, (stw_event_log){.writer = writer});
}

stw_status *stw_event_logs_restart(stw_event_logs *logs, int64_t step) {
    stw_event_log log;
    for (size_t i = 0; stw_event_logs_at(logs, i, &log); i++)
        STW_TRY(stw_event_writer_session_log(log.writer, STW_SESSION_START, NULL, step));
    return NULL;
}

stw_status *stw_event_logs_sync(stw_event_logs *logs) {
    stw_event_log log;
    for (size_t i = 0; stw_event_logs_at(logs, i, &log); i++)
        STW_TRY(stw_event_writer_sync(log.writer));
    return NULL;
}

stw_status *stw_event_logs_close(stw_event_logs *logs) {
    stw_status *status = NULL;
    stw_event_log log;
    for (size_t i = 0; stw_event_logs_at(logs, i, &log); i++)
        status = stw_status_first(status, log.is_ours ? stw_event_writer_finish(log.writer)
                                                      : stw_event_writer_flush(log.writer));
    free(logs->logs.items);
    *logs = (stw_event_logs)STW_EVENT_LOGS_INIT;
    return status;
}
