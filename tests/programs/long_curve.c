/* Logs a loss that equals its step, and a restart that takes the last tenth of the points back.
 *
 * Usage: long_curve DIRECTORY POINTS */
#include <stdlib.h>

#include <steward/event_writer.h>
#include <steward/safety.h>

#include "base/status.h"

static stw_status *log_points(stw_event_writer *writer, int64_t count) {
    for (int64_t step = 0; step < count; step++)
        STW_TRY(stw_event_writer_scalar(writer, "loss", (double)step, step));
    return stw_event_writer_session_log(writer, STW_SESSION_START, NULL, count - count / 10);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    stw_event_writer *writer;
    stw_status *status = stw_event_writer_create(argv[1], NULL, &writer);
    if (status) return stw_exit_status(status);
    status = log_points(writer, strtoll(argv[2], NULL, 10));
    return stw_exit_status(stw_status_first(status, stw_event_writer_finish(writer)));
}
