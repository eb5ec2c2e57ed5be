/* Measures a model on the evaluation data, and leaves its variables as it found them. */
#ifndef STW_CLI_TENSORFLOW_EVALUATOR_H
#define STW_CLI_TENSORFLOW_EVALUATOR_H

#include <steward/event_writer.h>
#include <steward/session.h>

#include "cli/tensorflow/input_pipeline.h"

typedef struct stw_evaluator {
    stw_computation computation;
    stw_pipeline pipeline;
    double *results; /* of the latest complete evaluation, one for each metric */

    /* The remaining fields are private. */
    bool can_reset;
    stw_footprint footprint; /* of the computation and the reset together */
    stw_tensor **saved;      /* the written variables, during an evaluation */
    struct stw_metric_state *metric_states;
    stw_run *run;
    stw_run *variable_run;
} stw_evaluator;

/* `training` and `classes` are as for stw_pipeline_for_evaluation(). Close `out`, which starts as
 * {0} and must stay where it is, whether this fails or not. */
STW_MUST_USE stw_status *stw_evaluator_open(const stw_engine *engine, const stw_train_flags *flags,
                                            const stw_pipeline *training, json_t *classes,
                                            stw_evaluator *out);
void stw_evaluator_close(stw_evaluator *self);

/* Evaluates on the raw session, so no hook runs. If it `is_interruptible` and the session should
 * stop, it returns early with `out_is_complete` false. */
STW_MUST_USE stw_status *stw_evaluator_run(stw_evaluator *self, stw_session *session,
                                           bool is_interruptible, bool *out_is_complete);

/* Logs the latest results, and adds them to the curves. */
STW_MUST_USE stw_status *stw_evaluation_publish(const stw_evaluator *evaluator,
                                                stw_event_writer *writer, int64_t step);

/* Prints the latest results on standard output. */
void stw_evaluation_print(const stw_evaluator *evaluator);

#endif
