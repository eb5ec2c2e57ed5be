/* The line that shows the step, the recent loss, the rate and the time left. */
#ifndef STW_LIFECYCLE_PROGRESS_H
#define STW_LIFECYCLE_PROGRESS_H

#include "base/timer.h"

enum { STW_KEPT_LOSSES = 128 }; /* a power of two, so that keeping one takes no division */

typedef struct stw_losses {
    uint64_t count;                 /* of all that were reported */
    double latest[STW_KEPT_LOSSES]; /* a ring; the next goes at `count` */
} stw_losses;

static inline void stw_losses_add(stw_losses *losses, double loss) {
    losses->latest[losses->count++ % STW_KEPT_LOSSES] = loss;
}

/* Extra figures that `steward train` supplies. A field that is zero is not shown. */
typedef struct stw_progress_details {
    int64_t steps_per_epoch;
    size_t metric_count;
    const char **metric_names;
    stw_losses *metrics; /* the latest values of each */
} stw_progress_details;

typedef struct stw_progress {
    stw_progress_details details;
    int64_t last_step;
    double every_secs;
    bool is_live;
    bool is_over;
    bool is_drawn; /* the latest line would be erased by the next message */

    int64_t shown_step;
    double shown_at;
    double recent_steps; /* these two decay, and their ratio is the rate */
    double recent_secs;
    uint64_t shown_losses; /* the count of losses at the previous line */
    uint64_t shown_steps;  /* how many steps the latest line covers */
    double loss;           /* the mean of the recent losses; NaN before the first */
} stw_progress;

STW_MUST_USE stw_status *stw_progress_init(stw_progress *self, int64_t last_step,
                                           double every_secs);

/* After each restore. */
void stw_progress_restart(stw_progress *self, int64_t step, const stw_losses *losses);

/* Call it between steps. The line of the last step is not erased. */
void stw_progress_show_if_due(stw_progress *self, int64_t step, const stw_losses *losses,
                              bool is_last);

stw_due stw_progress_next_due(const stw_progress *self);

/* On a terminal, prints the latest line so that it is not erased. */
void stw_progress_finish(const stw_progress *self);

#endif
