/* Keeps the processes of a cluster running until its chief has ended. */
#ifndef STW_CLI_CREW_H
#define STW_CLI_CREW_H

#include "cli/child.h"

typedef enum stw_duty {
    STW_DUTY_CHIEF,
    STW_DUTY_WORKER,
    STW_DUTY_SERVER, /* has nothing to save, and must outlast the chief */
    STW_DUTY_EVALUATOR,
} stw_duty;

typedef struct stw_crew_member {
    stw_child child;
    stw_duty duty;
    int restarts;
} stw_crew_member;

/* Starts them all, and returns when none is left. Gives the exit status. */
int stw_crew_run(stw_crew_member *members, size_t count, int max_restarts);

#endif
