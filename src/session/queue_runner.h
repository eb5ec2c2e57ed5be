#ifndef STW_SESSION_QUEUE_RUNNER_H
#define STW_SESSION_QUEUE_RUNNER_H

#include <steward/queue_runner.h>

/* For the engine that owns it. */
void stw_queue_runner_free(stw_queue_runner *runner);

#endif
