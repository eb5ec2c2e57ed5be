/* What the chief and a worker have in common. trainer.c wraps a training session in one, and calls
 * the role at the points where the two differ. */
#ifndef STW_TENSORFLOW_CLUSTER_TRAINER_H
#define STW_TENSORFLOW_CLUSTER_TRAINER_H

#include "monitored/monitored_session.h"
#include "tensorflow/cluster/board.h"
#include "tensorflow/cluster/finish.h"
#include "tensorflow/cluster/pulse.h"

typedef struct stw_trainer {
    stw_session base; /* with nothing inside it, in a run that was already finished */
    const stw_cluster *cluster;
    const struct stw_trainer_role *role;
    stw_context *context;
    stw_finish finish;
    int64_t last_step;
    int64_t generation; /* of the current session's model */
    int64_t *positions; /* by part; only the chief follows the others' */
    int depth;          /* of nested steps */

    bool is_holding;           /* the chief has shut the gate, as far as this task knows */
    stw_board_name tracked_as; /* the chief's positions, in checkpoints */
    stw_coordinator *pulse;    /* the chief's */
    _Atomic pthread_t driver;  /* the thread of the chief's latest run */
    bool has_told_of_infinity;

    int64_t spent_generation; /* a worker has no more to do in this one */
    int64_t nan_generation;   /* its loss was NaN in this one */
    stw_tensor *training;     /* holds STW_TRAINING */
} stw_trainer;

typedef struct stw_trainer_role {
    /* Gives a ready raw session. It is tried again for as long as a task is missing. `scout` is a
     * raw session for the board. */
    stw_status *(*attempt)(stw_trainer *self, const stw_session_manager *manager,
                           stw_session *scout, stw_session **out);
    /* The last of the session's hooks. Its user is the trainer. */
    stw_hook_vtable hook;
    /* This task's input has ended. Returns NULL once training has. */
    stw_status *(*outlast_input)(stw_trainer *self);
    /* Takes the status that training ended with, and closes the inner session, if there is one. */
    stw_status *(*close)(stw_trainer *self, stw_status *outcome);
} stw_trainer_role;

extern const stw_trainer_role stw_chief_role;
extern const stw_trainer_role stw_worker_role;

STW_MUST_USE stw_status *stw_chief_hold(stw_trainer *self);

/* STW_OUT_OF_RANGE, a clean end, if the chief has finished the run. */
STW_MUST_USE stw_status *stw_trainer_check_unfinished(const stw_trainer *self);

#endif
