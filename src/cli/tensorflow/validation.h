/* When a training run evaluates, and what follows: curves, the best checkpoint, a lower rate, an
 * early stop. */
#ifndef STW_CLI_TENSORFLOW_VALIDATION_H
#define STW_CLI_TENSORFLOW_VALIDATION_H

#include <steward/cluster.h>

#include "cli/run_record.h"
#include "cli/tensorflow/evaluator.h"
#include "cli/tensorflow/learning_rate.h"
#include "cli/tensorflow/training_data.h"

typedef struct stw_validation {
    stw_evaluator evaluator;
    stw_ranking ranking; /* its name is NULL without --keep-best */

    const stw_train_flags *flags;
    stw_run_record *record;
    int64_t every_steps;   /* 0 for only at the end */
    int64_t stride;        /* steps since the last check; always 1 on one machine */
    int64_t measured_step; /* the step of the evaluator's results, or -1 */
    stw_event_writer *writer;
    stw_lifecycle *life;
    stw_patience patience;
    struct {
        stw_patience_count count;
        int64_t pending_step; /* a signal interrupted this step's evaluation; or -1 */
    } saved;                  /* in each checkpoint */
    struct {
        double value; /* NaN before the first */
        int64_t step;
    } best; /* saved too */
    stw_learning_rate *rate;
} stw_validation;

/* Borrows the arguments. `rate` may be opened later. Close `out`, which starts as {0} and must stay
 * where it is, whether this fails or not. */
STW_MUST_USE stw_status *stw_validation_open(stw_engine *engine, const stw_train_flags *flags,
                                             stw_run_record *record, const stw_training_data *data,
                                             stw_learning_rate *rate, stw_validation *out);
void stw_validation_close(stw_validation *self);

/* Gives the hook that the chief's session needs, which the caller owns. */
STW_MUST_USE stw_status *stw_validation_hook(stw_validation *self, stw_hook **out);

/* Evaluates if an evaluation has become due since `step_before`. Call it inside the step, so that
 * its effects are committed with the step's checkpoint. */
STW_MUST_USE stw_status *stw_validation_after_step(stw_validation *self, stw_session *session,
                                                   int64_t step_before);

/* Whether a signal cut the evaluation of `step` short. */
static inline bool stw_validation_is_pending(const stw_validation *self, int64_t step) {
    return step == self->saved.pending_step;
}

/* Runs the current step's evaluation if it is pending. Call it between steps. */
STW_MUST_USE stw_status *stw_validation_run_pending(stw_validation *self, stw_session *session);

/* Prints the evaluation of the last step, and after an early stop also the best. If that step has
 * not been evaluated yet, it is now; the result goes into the run directory only if the step
 * `is_new`, that is, taken by this launch. */
STW_MUST_USE stw_status *stw_validation_finish(stw_validation *self, stw_session *session,
                                               bool is_new);

#endif
