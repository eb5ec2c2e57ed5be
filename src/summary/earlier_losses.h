/* The losses that an earlier launch logged around the step of a checkpoint. */
#ifndef STW_SUMMARY_EARLIER_LOSSES_H
#define STW_SUMMARY_EARLIER_LOSSES_H

#include <steward/event_writer.h>

enum { STW_MOST_LOSSES_BEFORE = 16, STW_MOST_LOSSES_AFTER = 100 };

typedef struct stw_logged_loss {
    int64_t step;
    float value;
} stw_logged_loss;

typedef struct stw_earlier_losses {
    size_t count;  /* 0 if none came after the checkpoint */
    size_t before; /* how many are at or before the checkpoint's step */
    stw_logged_loss items[STW_MOST_LOSSES_BEFORE + STW_MOST_LOSSES_AFTER]; /* by rising step */
    bool is_of_resume; /* the earlier launch had restored this checkpoint too */
    double initial;    /* the first loss in the directory, or NaN */
} stw_earlier_losses;

/* Searches the directory of `writer`, which must not have logged its START event yet. Finds no
 * losses where events are unreadable or ambiguous. With `may_roll_back`, a file that is too long to
 * read to its end is ambiguous, since a rollback in the unread part would have replaced the
 * losses. */
void stw_earlier_losses_read(stw_event_writer *writer, int64_t checkpoint_step, bool may_roll_back,
                             stw_earlier_losses *out);

/* Records that this launch changes the training after the checkpoint, so that a later launch
 * ignores its losses. The event is a STOP at the step after the checkpoint. */
void stw_earlier_losses_exclude(stw_event_writer *writer, int64_t checkpoint_step);

#endif
