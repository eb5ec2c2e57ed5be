#include "summary/event_logs.h"

#include <stdlib.h>
#include <string.h>

#include "base/check_mode.h"
#include "base/fs.h"
#include "summary/writer.h"

/* Writers are only ever added, so the caller can use one without the mutex. Holding the mutex
 * through a sync would block other threads for long. */
bool stw_event_logs_at(stw_event_logs *logs, size_t index, stw_event_log *out) {
    pthread_mutex_lock(&logs->mutex);
    bool exists = index < logs->logs.count;
    if (exists) *out = logs->logs.items[index];
    pthread_mutex_unlock(&logs->mutex);
    return exists;
}

/* A directory that could not be created yet is compared by its path alone. */
static bool is_same_directory(const char *a, const char *b) {
    if (strcmp(a, b) == 0) return true;
    struct stat about_a, about_b;
    stw_status *status = stw_fs_stat(a, &about_a);
    if (!status) status = stw_fs_stat(b, &about_b);
    bool is_same = !status && about_a.st_dev == about_b.st_dev && about_a.st_ino == about_b.st_ino;
    stw_status_free(status);
    return is_same;
}

/* These three need the mutex. */

static stw_status *add_ours(stw_event_logs *logs, const char *directory, bool is_handed_over,
                            stw_event_writer **out) {
    STW_TRY(STW_RESERVE(&logs->logs, 1));
    STW_TRY(stw_event_writer_create_supervised(directory, &logs->marker, out));
    logs->logs.items[logs->logs.count++] = (stw_event_log){*out, true, is_handed_over};
    return NULL;
}

static stw_event_writer *find_ours(const stw_event_logs *logs, const char *directory) {
    for (size_t i = 0; i < logs->logs.count; i++) {
        const stw_event_log *log = &logs->logs.items[i];
        if (log->is_ours && is_same_directory(directory, stw_event_writer_directory(log->writer)))
            return log->writer;
    }
    return NULL;
}

static stw_status *add_borrowed(stw_event_logs *logs, stw_event_writer *writer) {
    for (size_t i = 0; i < logs->logs.count; i++)
        if (logs->logs.items[i].writer == writer) return NULL;
    STW_TRY(STW_RESERVE(&logs->logs, 1));
    logs->logs.items[logs->logs.count++] = (stw_event_log){.writer = writer};
    stw_event_writer_supervise(writer);
    return NULL;
}

stw_status *stw_event_logs_open(stw_event_logs *logs, const char *directory,
                                stw_event_writer **out) {
    *out = NULL;
    stw_path local;
    STW_TRY(stw_local_output_path(directory, &local));
    pthread_mutex_lock(&logs->mutex);
    *out = find_ours(logs, local.text);
    stw_status *status = *out ? NULL : add_ours(logs, local.text, false, out);
    pthread_mutex_unlock(&logs->mutex);
    return status;
}

stw_status *stw_event_logs_create(stw_event_logs *logs, const char *directory,
                                  stw_event_writer **out) {
    *out = NULL;
    stw_path local;
    STW_TRY(stw_local_output_path(directory, &local));
    pthread_mutex_lock(&logs->mutex);
    stw_status *status = add_ours(logs, local.text, true, out);
    pthread_mutex_unlock(&logs->mutex);
    return status;
}

stw_status *stw_event_logs_include(stw_event_logs *logs, stw_event_writer *writer) {
    pthread_mutex_lock(&logs->mutex);
    stw_status *status = add_borrowed(logs, writer);
    pthread_mutex_unlock(&logs->mutex);
    return status;
}

stw_status *stw_event_logs_set_marker(stw_event_logs *logs, const char *path) {
    stw_path marker = {""};
    if (path) STW_TRY(stw_path_absolute(path, &marker));
    pthread_mutex_lock(&logs->mutex);
    logs->marker = marker;
    for (size_t i = 0; i < logs->logs.count; i++)
        if (logs->logs.items[i].is_ours)
            stw_event_writer_set_marker(logs->logs.items[i].writer, &marker);
    pthread_mutex_unlock(&logs->mutex);
    return NULL;
}

stw_status *stw_event_logs_may_write(stw_event_logs *logs, bool *out) {
    pthread_mutex_lock(&logs->mutex);
    stw_path marker = logs->marker;
    pthread_mutex_unlock(&logs->mutex);
    *out = true;
    return marker.text[0] ? stw_fs_exists(marker.text, out) : NULL;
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

static stw_status *release_writer(stw_event_log log) {
    if (log.is_handed_over) return stw_event_writer_flush(log.writer);
    if (log.is_ours) return stw_event_writer_finish(log.writer);
    stw_event_writer_release(log.writer);
    return NULL;
}

stw_status *stw_event_logs_close(stw_event_logs *logs) {
    stw_status *status = NULL;
    stw_event_log log;
    for (size_t i = 0; stw_event_logs_at(logs, i, &log); i++)
        status = stw_status_first(status, release_writer(log));
    free(logs->logs.items);
    *logs = (stw_event_logs)STW_EVENT_LOGS_INIT;
    return status;
}
