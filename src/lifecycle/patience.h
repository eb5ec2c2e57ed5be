/* Early stopping: ends a run whose metric has stopped improving. */
#ifndef STW_LIFECYCLE_PATIENCE_H
#define STW_LIFECYCLE_PATIENCE_H

#include "lifecycle/lifecycle.h"
#include "state/state.h"

/* Saved as it is, with each checkpoint. */
typedef struct stw_patience_count {
    double best; /* NaN before the first value */
    int64_t values_since;
} stw_patience_count;

typedef struct stw_patience {
    const char *metric; /* borrowed */
    bool higher_is_better;
    double min_delta;
    int limit;           /* values without improvement that end the run; 0 only counts */
    const char *counted; /* what is counted, for the message, as in "reports" */
    stw_patience_count *count;
} stw_patience;

/* Counts `value`, which is a new best if it is better by more than `min_delta`. */
STW_SHARED void stw_patience_count_value(stw_patience_count *count, double value,
                                         bool higher_is_better, double min_delta);

/* For the options `best_metric` and `patience`. */
STW_MUST_USE stw_status *stw_check_patience_options(const char *best_metric, int patience,
                                                    bool saves);

/* Starts the count, and makes it part of `state` until it is untracked. */
STW_MUST_USE stw_status *stw_patience_track(const stw_patience *self, stw_state *state);
void stw_patience_untrack(const stw_patience *self, stw_state *state);

/* Ends the run if patience has run out. Call it after each restore. */
STW_SHARED void stw_patience_check(const stw_patience *self, stw_lifecycle *life);

/* Counts a value of the metric, unless training is over, and calls stw_patience_check(). */
STW_SHARED void stw_patience_report(const stw_patience *self, stw_lifecycle *life, const char *name,
                                    double value);

#endif
