/* An outage is a period in which a run's events cannot be written. This schedules the retries and
 * logs the warnings. */
#ifndef STW_SUMMARY_OUTAGE_H
#define STW_SUMMARY_OUTAGE_H

#include "base/status.h"

enum { STW_OUTAGE_BYTES = 16 << 20 }; /* the most bytes of events that are kept meanwhile */

typedef struct stw_outage {
    bool is_on;
    double began;
    double next_retry;
} stw_outage;

/* Takes `failure`, and schedules the next retry. Warns if this begins an outage. */
void stw_outage_fail(stw_outage *self, stw_status *failure);

/* Ends an outage, if there is one, and logs that writing works again. */
void stw_outage_end(stw_outage *self, const char *directory);

void stw_outage_warn_of_dropping(const char *directory);
void stw_outage_warn_of_loss(const char *directory);

#endif
