/* Lowers the learning rate when a metric stops improving, and after NaN. The rate is a variable of
 * the model, and the state behind each decision is checkpointed, so a resumed run lowers it at the
 * same steps. */
#ifndef STW_CLI_TENSORFLOW_LEARNING_RATE_H
#define STW_CLI_TENSORFLOW_LEARNING_RATE_H

#include <steward/session.h>

#include "cli/tensorflow/ranking.h"
#include "lifecycle/patience.h"

enum { STW_MOST_RATE_CUTS = 32 };

/* A cut is a step before which the rate is lowered because of a rollback. They are in order.
 * Checkpoints store the struct's bytes. */
typedef struct stw_rate_cuts {
    int64_t changed_at; /* the step at which --accept-model changed the model */
    int64_t count;
    int64_t steps[STW_MOST_RATE_CUTS];
} stw_rate_cuts;

typedef struct stw_learning_rate {
    const stw_train_flags *flags;
    stw_engine *engine;
    const char **variables; /* one for each optimizer */
    size_t count;

    stw_ranking watched; /* for --lr-patience */
    stw_patience_count plateau;

    stw_rate_cuts cuts;
    stw_rate_cuts cuts_before_restore;
} stw_learning_rate;

/* `evaluation` is NULL if this task evaluates nothing. `out` must stay where it is. */
STW_MUST_USE stw_status *stw_learning_rate_open(stw_engine *engine, const stw_train_flags *flags,
                                                const stw_computation *evaluation,
                                                stw_learning_rate *out);

/* Call it after each restore of `step`. `has_changed` says that --accept-model took effect. */
void stw_learning_rate_after_restore(stw_learning_rate *self, int64_t step, bool has_changed);

/* Call it with the `results` of each scheduled evaluation. */
STW_MUST_USE stw_status *stw_learning_rate_after_evaluation(stw_learning_rate *self,
                                                            stw_session *session,
                                                            const double *results);

/* Call these before and after each training step, the second only if the step succeeded. `step`
 * counts the steps before this one. */
STW_MUST_USE stw_status *stw_learning_rate_before_run(stw_learning_rate *self, stw_session *session,
                                                      int64_t step);
void stw_learning_rate_after_run(stw_learning_rate *self, int64_t step);

/* The on_rollback callback of stw_safety. `user` is the stw_learning_rate. */
stw_status *stw_learning_rate_on_rollback(void *user, stw_session *session, int64_t bad_step,
                                          int attempt);

#endif
