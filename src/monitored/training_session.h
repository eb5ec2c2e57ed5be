/* The training session: a monitored session with the usual hooks. */
#ifndef STW_MONITORED_TRAINING_SESSION_H
#define STW_MONITORED_TRAINING_SESSION_H

#include <steward/training_session.h>

#include "base/export.h"

/* stw_monitored_session_allocate() with a training session's hooks and its lock. `out` may be set
 * even after a failure. */
STW_SHARED STW_MUST_USE stw_status *
stw_training_session_allocate(stw_engine *engine, const stw_training_options *options,
                              stw_session **out);

#endif
