/* Lowers the learning rate when a metric stops improving, and after NaN. The rate is a variable of
 * the model, and what decides on it is tracked, so a resumed run lowers it at the same steps. */
#ifndef STW_CLI_TENSORFLOW_LEARNING_RATE_H
#define STW_CLI_TENSORFLOW_LEARNING_RATE_H

#include <steward/session.h>

#include "cli/tensorflow/ranking.h"
#include "lifecycle/patience.h"

enum { STW_MOST_RATE_CUTS = 32 };

/* The steps before which a rollback has the rate lowered, in order. Saved as it is. */
typedef struct stw_rate_cuts {
    int64_t changed_at; /* the step from which the model is this one, by --accept-model */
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

/* After each restore of `step`. `has_changed` says that --accept-model took effect. */
void stw_learning_rate_after_restore(stw_learning_rate *self, int64_t step, bool has_changed);

/* After an evaluation that is on schedule, with its `results`. */
STW_MUST_USE stw_status *stw_learning_rate_after_evaluation(stw_learning_rate *self,
                                                            stw_session *session,
                                                            const double *results);

/* Around the run of the step that follows `step` earlier ones; the second only if it worked. */
STW_MUST_USE stw_status *stw_learning_rate_before_run(stw_learning_rate *self, stw_session *session,
                                                      int64_t step);
void stw_learning_rate_after_run(stw_learning_rate *self, int64_t step);

/* For stw_safety, whose `user` is the stw_learning_rate. */
stw_status *stw_learning_rate_on_rollback(void *user, stw_session *session, int64_t bad_step,
                                          int attempt);

#endif
