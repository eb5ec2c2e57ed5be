/* After a kill, compares the losses of the steps that are run again with those in the events, and
 * says in one line whether the resume was exact. Nothing here can fail. It starts as {0}. */
#ifndef STW_LIFECYCLE_REPLAY_H
#define STW_LIFECYCLE_REPLAY_H

#include "base/timer.h"
#include "summary/earlier_losses.h"

typedef struct stw_loss_pair {
    int64_t step;
    float earlier, now;
} stw_loss_pair;

typedef struct stw_replay {
    /* The launch sets these before its first step. */
    stw_event_writer *writer; /* the writer of its losses, or NULL */
    bool is_resume;           /* it has restored a checkpoint of the directory that it saves in */

    bool has_begun;
    bool is_skipped;
    bool is_on;
    int64_t checkpoint_step;
    double variation; /* of the earlier losses from one to the next */
    size_t next;      /* in `earlier`: the loss that is to be compared */
    bool has_loss;    /* this launch has reported `loss` for that step */
    float loss;
    size_t compared;
    int64_t compared_step; /* the latest, or else the checkpoint's */
    double largest_difference;
    stw_loss_pair unclear; /* the furthest apart of those that are neither rounding nor a jump */
    stw_earlier_losses earlier;
} stw_replay;

/* Before the launch's first step, and before it logs its START event. */
void stw_replay_begin(stw_replay *self, int64_t checkpoint_step, bool may_roll_back);

/* Says that no more losses will come for the steps before `step`. */
void stw_replay_reach(stw_replay *self, int64_t step);

/* Takes a loss, whether this launch logs it or not. */
void stw_replay_take(stw_replay *self, int64_t step, double loss);

/* Reports on what has been compared so far, and compares no more. */
void stw_replay_end(stw_replay *self);

/* Compares no more, and says nothing. No later launch compares with this one's replayed steps. */
void stw_replay_skip(stw_replay *self);

stw_due stw_replay_next_due(const stw_replay *self);

#endif
