/* The process's request to save and stop, and the signals that make it. Thread-safe. */
#ifndef STW_SESSION_PREEMPTION_H
#define STW_SESSION_PREEMPTION_H

#include <steward/safety.h>

#include "base/export.h"

/* A supervised run brackets its life with these. The last to leave clears the request. */
STW_SHARED void stw_preemption_enter(bool handle_signals);
STW_SHARED void stw_preemption_leave(bool handle_signals);

STW_SHARED bool stw_is_preempted(void);

/* STW_PREEMPTED, with the cause. */
STW_MUST_USE stw_status *stw_preempted_status(void);

STW_SHARED STW_MUST_USE stw_status *stw_sleep_unless_preempted(double seconds);

#endif
