/* A trainer is a task that trains: the chief or a worker. trainer.c wraps a training session, and
 * calls the role's methods where the two differ. */
#ifndef STW_TENSORFLOW_CLUSTER_TRAINER_H
#define STW_TENSORFLOW_CLUSTER_TRAINER_H

#include "monitored/monitored_session.h"
#include "tensorflow/cluster/control.h"
#include "tensorflow/cluster/finish.h"
#include "tensorflow/cluster/heartbeat.h"

typedef struct stw_trainer {
    stw_session base; /* has no inner session if the run was already finished */
    const stw_cluster *cluster;
    const struct stw_trainer_role *role;
    stw_context *context;
    stw_finish finish;
    int64_t last_step;
    int64_t generation; /* of the current session's model */
    int64_t *positions; /* in the data, by part; only the chief tracks other tasks' */
    int depth;          /* of nested steps */

    bool is_gate_closed;           /* as far as this task knows */
    stw_control_name tracked_as;   /* the name of `positions` in the chief's checkpoints */
    stw_coordinator *heartbeat;    /* the chief's */
    _Atomic pthread_t step_thread; /* the thread of the chief's latest run */
    bool has_logged_infinity;

    int64_t done_generation; /* the last in which this worker ran out of work */
    int64_t nan_generation;  /* the last in which its loss was NaN */
    stw_tensor *training;    /* a worker's scalar that holds STW_TRAINING */
} stw_trainer;

typedef struct stw_trainer_role {
    /* Tries once to create a raw session with a ready model. It is retried while a task is missing.
     * `control` is a temporary raw session for the control variables. */
    stw_status *(*attempt)(stw_trainer *self, const stw_session_manager *manager,
                           stw_session *control, stw_session **out);
    /* Runs after the session's other hooks. Its user pointer is the trainer. */
    stw_hook_vtable hook;
    /* Called when this task's input has ended. Waits for the other tasks, and returns NULL once
     * training has ended. */
    stw_status *(*on_input_end)(stw_trainer *self);
    /* Takes the status that training ended with, and closes the inner session, if there is one. */
    stw_status *(*close)(stw_trainer *self, stw_status *outcome);
} stw_trainer_role;

extern const stw_trainer_role stw_chief_role;
extern const stw_trainer_role stw_worker_role;

/* Closes the gate, waits until no worker is in a step, and reads the final step and positions. */
STW_MUST_USE stw_status *stw_chief_hold(stw_trainer *self);

/* Returns STW_OUT_OF_RANGE, which is a clean end, if the chief has finished the run. */
STW_MUST_USE stw_status *stw_trainer_check_unfinished(const stw_trainer *self);

#endif
