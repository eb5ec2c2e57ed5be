/* The process's request to save and stop, and the signals that make it. Thread-safe. */
#ifndef STW_LIFECYCLE_PREEMPTION_H
#define STW_LIFECYCLE_PREEMPTION_H

#include <steward/safety.h>

#include "base/export.h"

/* Each supervised run calls these as it starts and ends. Leaving takes and returns the run's
 * result. The request is cleared once some run's result has reported it, and the last run has
 * left. */
STW_SHARED void stw_preemption_enter(bool handle_signals);
STW_SHARED STW_MUST_USE stw_status *stw_preemption_leave(bool handle_signals, stw_status *result);

/* A counter that advances whenever the last run leaves. */
uint64_t stw_preemption_period(void);

/* As stw_preempt(), but any other cause, earlier or later, takes precedence. It does nothing unless
 * `period_of_run` is still stw_preemption_period(), since a supervisor's session and its watchdog
 * may outlive the run. */
void stw_preempt_for_time_limit(uint64_t period_of_run);
bool stw_is_preempted_for_time_limit(void);

/* Such as "SIGTERM". */
const char *stw_preemption_cause(void);

/* STW_PREEMPTED, with the cause. */
STW_MUST_USE stw_status *stw_preempted_status(void);

STW_SHARED STW_MUST_USE stw_status *stw_sleep_unless_preempted(double seconds);

#endif
