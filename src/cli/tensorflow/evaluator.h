/* Measures a model on the evaluation data, and leaves its variables as it found them. */
#ifndef STW_CLI_TENSORFLOW_EVALUATOR_H
#define STW_CLI_TENSORFLOW_EVALUATOR_H

#include <steward/event_writer.h>
#include <steward/session.h>

#include "cli/tensorflow/supply.h"

typedef struct stw_evaluator {
    stw_computation computation;
    stw_supply supply;
    double *results; /* of the latest whole evaluation, one for each metric */

    /* The rest is the evaluator's own. */
    bool can_reset;
    stw_footprint footprint; /* with the reset's */
    stw_tensor **saved;      /* the written variables, during an evaluation */
    struct stw_tally *tallies;
    stw_run *run;
    stw_run *upkeep;
} stw_evaluator;

/* `training` and `classes` are as for stw_supply_for_evaluation(). Close `out`, which starts as {0}
 * and must stay where it is, whether this fails or not. */
STW_MUST_USE stw_status *stw_evaluator_open(const stw_engine *engine, const stw_train_flags *flags,
                                            const stw_supply *training, json_t *classes,
                                            stw_evaluator *out);
void stw_evaluator_close(stw_evaluator *self);

/* Evaluates on the raw session, which no hook sees. If it `may_yield` and the session wants to
 * stop, it gives up early and leaves `out_is_whole` false. */
STW_MUST_USE stw_status *stw_evaluator_run(stw_evaluator *self, stw_session *session,
                                           bool may_yield, bool *out_is_whole);

/* Logs the latest results, and adds them to the curves. */
STW_MUST_USE stw_status *stw_evaluation_publish(const stw_evaluator *evaluator,
                                                stw_event_writer *writer, int64_t step);

/* Prints them on standard output. */
void stw_evaluation_print(const stw_evaluator *evaluator);

#endif
