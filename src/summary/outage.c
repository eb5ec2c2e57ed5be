#include "summary/outage.h"

#include <steward/log.h>

#include "base/clock.h"

enum { RETRY_SECS = 2 };

void stw_outage_fail(stw_outage *self, stw_status *failure) {
    double now = stw_now();
    self->next_retry = now + RETRY_SECS;
    if (!self->is_on) {
        self->is_on = true;
        self->began = now;
        stw_log(STW_LOG_WARNING,
                "%s. Training goes on, and its events wait in memory until they can be written",
                stw_status_message(failure));
    }
    stw_status_free(failure);
}

void stw_outage_end(stw_outage *self, const char *directory) {
    if (!self->is_on) return;
    self->is_on = false;
    stw_log(STW_LOG_INFO, "events are written to '%s' again, after %.0f s", directory,
            stw_now() - self->began);
}

void stw_outage_warn_of_dropping(const char *directory) {
    stw_log(STW_LOG_WARNING,
            "%d MiB of events wait for '%s', so later ones are dropped until it can be written",
            STW_OUTAGE_BYTES >> 20, directory);
}

void stw_outage_warn_of_loss(const char *directory) {
    stw_log(STW_LOG_WARNING, "'%s' still cannot be written, so its last events may be lost",
            directory);
}
