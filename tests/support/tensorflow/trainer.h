/* A training program with faults to order, which runs in a process of its own.
 *
 * It is forked, so that TensorFlow's libraries are loaded once. The parent must therefore never
 * open a model itself: TensorFlow's threads would not survive the fork. */
#ifndef STW_TEST_TRAINER_H
#define STW_TEST_TRAINER_H

#include <stdatomic.h>
#include <sys/types.h>

#include <steward/saver.h>

#include "support/test.h"

typedef enum api_kind {
    TRAINING_SESSION,
    MONITORED_SESSION, /* with a checkpoint hook */
    SUPERVISOR,
    BASIC_TRAIN_LOOP,
    HAND_WRITTEN_LOOP, /* the only one without TensorFlow. Its one fault is PAUSE. */
} api_kind;

/* Runs the next statement for each of TensorFlow's APIs, in a new directory. */
#define EACH_API(name) for (api_kind name = TRAINING_SESSION; enter_api(name); (name)++)
bool enter_api(api_kind which);

typedef enum fault {
    NO_FAULT,
    PAUSE,       /* half way through the step, until the parent lets it go on */
    BLOCKED_RUN, /* after a PAUSE. From then on, the clock races. */
    STUCK_CODE,  /* the same in the program's own code, where no cancel reaches */
    NAN_LOSS,
    INFINITE_LOSS,
    NAN_UPDATE, /* with a finite loss */
    FAILED_STEP,
    ABORTED_STEP,
    END_OF_INPUT,
    FAILURE_BETWEEN_STEPS, /* after the step */
    FAILING_END_HOOK,
    FULL_DISK, /* from this step on, no file grows as large as the weights */
} fault;

/* Zeros leave Steward's defaults. */
typedef struct job {
    api_kind api;
    const char *logdir; /* "run" */
    const char *model;  /* in the fixtures; "model". The loop has "large" too. */
    int64_t last_step;
    int64_t save_steps; /* a supervisor goes by the clock, so it saves every millisecond */
    int64_t summary_steps;
    int keep;
    double keep_every_hours;
    const double *scores; /* reported after each step as the metric to keep the best by */
    const stw_warm_start *warm_start;
    double watchdog_secs;
    int max_rollbacks;
    bool only_warns_of_nan; /* with a NaN hook in a monitored session */

    fault fault;
    int64_t at_step; /* counted from 1 */
    bool every_time;
    bool lowers_rate; /* at a rollback, which cures the fault */

    bool tracks_nothing; /* otherwise each step draws its noise from a tracked generator */
    bool step_stands_still;
    bool has_own_handler; /* of SIGTERM */
    bool is_unprivileged;
    double secs_per_step; /* on the test clock, which starts at `start_secs` */
    double start_secs;
} job;

/* Shared between the processes. */
typedef struct report {
    pid_t pid;
    int exit_status; /* or minus the signal that ended it */
    _Atomic int64_t resumed_at;
    _Atomic int64_t steps_begun;
    size_t sleeps; /* on the test clock */
    atomic_bool is_paused;
    atomic_bool was_preempted; /* during the pause */
    atomic_bool may_go_on;
    char log[1 << 16]; /* with the final status */
} report;

/* A report lasts for the next eight starts. */
report *start_job(job wanted);
report *wait_for(report *running);
report *kill_job(report *running);

/* Waits for the pause, sends the signal, and waits until Steward has noted it. */
report *preempt_job(report *running, int signal);

/* Starts a job and waits for it. The log shows if the exit status is another. */
report *run_job(int exit_status, job work);
#define RUN(exit_status, ...) run_job((exit_status), (job){__VA_ARGS__})

/* The steps of a directory's checkpoints, such as "10 20 30". Each must be whole, and the directory
 * must hold nothing temporary. */
const char *steps_in(const char *logdir);

/* The checksum of a tensor in the checkpoint `prefix`, or in a directory's newest. */
uint32_t checksum_at(const char *prefix, const char *name);
uint32_t weights_in(const char *logdir);

/* That of an uninterrupted run. */
uint32_t weights_after(api_kind which, int64_t steps);

#endif
