/* What a loop shows of its steps: the curves in its run directory, and the progress line. */
#ifndef STW_LOOP_OUTPUT_H
#define STW_LOOP_OUTPUT_H

#include <steward/loop.h>

#include "lifecycle/lifecycle.h"

typedef struct stw_loop_output {
    stw_lifecycle *life;
    stw_event_writer *writer; /* NULL without a run directory */
    int64_t loss_steps;       /* 0 for never */
    int64_t loss_step;        /* of the latest loss seen here, written or not */
    stw_timer rate_timer;
    bool shows_progress;
    stw_progress progress;
} stw_loop_output;

/* Borrows `life`, which owns the writer. */
STW_MUST_USE stw_status *stw_loop_output_init(stw_loop_output *self, stw_lifecycle *life,
                                              const stw_loop_options *options);

/* Call it after each restore. */
void stw_loop_output_restart(stw_loop_output *self);

STW_MUST_USE stw_status *stw_loop_output_value(stw_loop_output *self, const char *tag, double value,
                                               int64_t step);

/* Writes the step rate, if it is due. Call it before the step's checkpoint. */
STW_MUST_USE stw_status *stw_loop_output_rate(stw_loop_output *self);

void stw_loop_output_progress(stw_loop_output *self);

stw_due stw_loop_output_next_due(const stw_loop_output *self);

#endif
