/* Runs the processes of `steward launch`, and restarts any that die until the chief has ended. */
#ifndef STW_CLI_LOCAL_CLUSTER_H
#define STW_CLI_LOCAL_CLUSTER_H

#include "cli/child.h"

typedef enum stw_local_role {
    STW_LOCAL_TASK_CHIEF,
    STW_LOCAL_TASK_WORKER,
    STW_LOCAL_TASK_SERVER, /* has nothing to save, and must outlast the chief */
    STW_LOCAL_TASK_EVALUATOR,
} stw_local_role;

typedef struct stw_local_task {
    stw_child child;
    stw_local_role role;
    int restarts;
} stw_local_task;

/* Starts the tasks and waits until none is left. Returns the launcher's exit status. */
int stw_local_cluster_run(stw_local_task *tasks, size_t count, int max_restarts);

#endif
