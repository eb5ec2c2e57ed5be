#ifndef STW_TRAIN_SUPERVISOR_H
#define STW_TRAIN_SUPERVISOR_H

#include <steward/supervisor.h>

#include "hooks/checkpointer.h"
#include "hooks/summarizer.h"
#include "hooks/timer.h"
#include "session/session_manager.h"

struct stw_supervisor {
    atomic_size_t references; /* the owner, and each service thread, which may outlast a stop */
    stw_engine *engine;
    stw_supervisor_options options;
    stw_manager_copy manager;
    stw_safety safety;
    stw_coordinator *coordinator;
    char *step_name; /* or NULL */

    bool has_logdir; /* and is the chief */
    stw_checkpointer checkpointer;
    _Atomic double save_due_at; /* under the default interval */
    stw_event_writer *writer;
    bool owns_writer;
    stw_event_logs events;
    bool has_logged_graph; /* since the writer was last closed */

    /* A round lasts from prepare to stop. */
    pthread_mutex_t mutex; /* held to change `session`, and by other threads to read it */
    stw_session *session;  /* gated; NULL between rounds */
    bool has_services;
    bool is_unsaved; /* the session's first state is in no checkpoint yet */
    bool has_halted;
    stw_status *result; /* of the halt */
};

void stw_supervisor_release(stw_supervisor *supervisor);

/* The gate's callback, which saves if the state has changed. */
STW_MUST_USE stw_status *stw_supervisor_save(void *supervisor, bool has_run);

#endif
