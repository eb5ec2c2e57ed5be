/* A time in which a run's events cannot be written: when to try again, and what the log says. */
#ifndef STW_SUMMARY_OUTAGE_H
#define STW_SUMMARY_OUTAGE_H

#include "base/status.h"

enum { STW_OUTAGE_BYTES = 16 << 20 }; /* of events that are kept meanwhile */

typedef struct stw_outage {
    bool is_on;
    double began;
    double next_retry;
} stw_outage;

/* Takes `failure`. Warns if it begins the outage, and puts the next retry off. */
void stw_outage_fail(stw_outage *self, stw_status *failure);

/* Says that writing works again, if it had failed. */
void stw_outage_end(stw_outage *self, const char *directory);

void stw_outage_warn_of_dropping(const char *directory);
void stw_outage_warn_of_loss(const char *directory);

#endif
