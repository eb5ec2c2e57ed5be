/* When a training run evaluates, and what follows: curves, the best checkpoint, an early stop. */
#ifndef STW_CLI_TENSORFLOW_VALIDATION_H
#define STW_CLI_TENSORFLOW_VALIDATION_H

#include <steward/cluster.h>

#include "cli/run_record.h"
#include "cli/tensorflow/evaluator.h"
#include "cli/tensorflow/ranking.h"
#include "lifecycle/patience.h"

typedef struct stw_validation {
    stw_evaluator evaluator;
    stw_ranking ranking; /* without a name if there is none */
    stw_hook *hook;      /* for the session's chief */

    const stw_train_flags *flags;
    stw_run_record *record;
    int64_t every_steps;   /* 0 for only at the end */
    int64_t stride;        /* how far the step has moved since the last look; 1 on one machine */
    int64_t measured_step; /* which the evaluator's results belong to, or -1 */
    stw_event_writer *writer;
    stw_lifecycle *life;
    stw_patience patience;
    struct {
        stw_patience_count count;
        int64_t owed_step; /* whose evaluation gave way to a signal, or -1 */
    } saved;               /* with each checkpoint */
} stw_validation;

/* Borrows `flags` and `record`. `steps_per_epoch` is 0 if it is unknown. Close `out`, which starts
 * as {0} and must stay where it is, whether this fails or not. */
STW_MUST_USE stw_status *stw_validation_open(stw_engine *engine, const stw_train_flags *flags,
                                             stw_run_record *record, int64_t steps_per_epoch,
                                             stw_validation *out);
void stw_validation_close(stw_validation *self);

/* Evaluates if that has fallen due since `step_before`. Call it inside the step, so that what
 * follows from it is committed with the step's checkpoint. */
STW_MUST_USE stw_status *stw_validation_after_step(stw_validation *self, stw_session *session,
                                                   int64_t step_before);

/* Before the first step: makes up for an evaluation that the last process left undone. */
STW_MUST_USE stw_status *stw_validation_catch_up(stw_validation *self, stw_session *session);

/* Once training is over: prints the evaluation of its last step. One that is only made now goes
 * into the run directory if that step `is_new`. */
STW_MUST_USE stw_status *stw_validation_conclude(stw_validation *self, stw_session *session,
                                                 bool is_new);

#endif
