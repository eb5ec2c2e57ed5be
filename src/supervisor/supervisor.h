/* The supervisor's struct. supervisor.c prepares and stops it, and supervisor_services.c has its
 * threads. */
#ifndef STW_SUPERVISOR_SUPERVISOR_H
#define STW_SUPERVISOR_SUPERVISOR_H

#include <steward/supervisor.h>

#include "lifecycle/lifecycle.h"
#include "session/saver.h"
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
    bool saves;
    stw_checkpointer checkpointer;
    stw_saver_source source;
    _Atomic double save_due_at; /* under the default interval */
    stw_event_writer *writer;
    bool owns_writer;
    stw_event_logs events;
    bool has_logged_graph; /* since the writer was last closed */

    /* A round lasts from prepare to stop. */
    pthread_mutex_t mutex; /* held to change `session`, and by other threads to read it */
    stw_session *session;  /* gated; NULL between rounds */
    bool has_services;
    stw_run_directory *claimed;
    stw_run_directory *remote; /* a URL's directory, claimed for the supervisor's whole life */
    /* The round's threads are joined, and its last save is made. */
    bool has_halted;
    stw_status *result; /* of the halt */
};

void stw_supervisor_release(stw_supervisor *supervisor);

#endif
