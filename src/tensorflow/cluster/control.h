/* The control variables: int64 variables on the first parameter server, through which the chief and
 * the workers synchronise. They are not part of the model, so nothing saves, initialises or exports
 * them.
 *
 * Each restore by the chief starts a new generation, identified by a positive number. Workers may
 * train only while the gate variable is open. A worker sets its state to STW_TRAINING and then
 * reads the gate. The chief closes the gate and then reads the workers' states. So once the chief
 * sees no worker training, none starts a step until the gate opens. */
#ifndef STW_TENSORFLOW_CLUSTER_CONTROL_H
#define STW_TENSORFLOW_CLUSTER_CONTROL_H

#include "tensorflow/builder.h"
#include "tensorflow/cluster/cluster.h"

#define STW_CONTROL_PREFIX STW_TF_RUN_PREFIX "cluster/"

/* Open, it holds the current generation. Closed, it holds the negative of that. */
#define STW_GATE STW_CONTROL_PREFIX "gate"

/* The global step, if the model has no variable of its own that counts steps. */
#define STW_SHARED_STEP STW_CONTROL_PREFIX "step"

/* These two are on other servers too: the flag that training has ended, and the chief's
 * heartbeat. */
#define STW_RELEASED STW_CONTROL_PREFIX "released"
#define STW_HEARTBEAT STW_CONTROL_PREFIX "pulse"

/* A worker's state is one of these two; or -G once it has no more to do in generation G; or +G if
 * its loss was NaN in generation G. */
enum { STW_IDLE = 0, STW_TRAINING = 1 };

typedef struct stw_control_name {
    char text[64];
} stw_control_name;

/* The names of two variables of the task that trains on `part` of the data: its position in the
 * data, counted in steps, and its state. */
stw_control_name stw_control_position(size_t part);
stw_control_name stw_control_state(size_t part);

/* Adds the control variables that this task uses to the model's graph. */
STW_MUST_USE stw_status *stw_control_add(stw_tf_model *model);

/* Adds one control variable on the server `member`. `name` starts with STW_CONTROL_PREFIX. With
 * `counts_runs`, each run that fetches the variable last also increments it. */
STW_MUST_USE stw_status *stw_control_add_variable(stw_tf_model *model, const stw_member *member,
                                                  const char *name, bool counts_runs);

/* A variable that was never written reads as 0. */
STW_MUST_USE stw_status *stw_control_read(stw_session *raw, const char *name, int64_t *out);
STW_MUST_USE stw_status *stw_control_write(stw_session *raw, const char *name, int64_t value);

/* Returns the value of the control variable `name`, which `run` has fetched. */
int64_t stw_control_result(const stw_run *run, const char *name);

#endif
