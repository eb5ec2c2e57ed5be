/* What a saver asks of a run directory. Everything in it is borrowed until the save has ended. */
#ifndef STW_CHECKPOINT_SAVE_H
#define STW_CHECKPOINT_SAVE_H

#include "checkpoint/checkpoint.h"
#include "state/capture.h"
#include "summary/event_logs.h"

typedef struct stw_retention {
    int keep;                /* 0 deletes nothing */
    bool is_by_age;          /* keep the newest two and others at growing ages */
    bool may_make_room;      /* may keep fewer, on a full disk or a slow network */
    double keep_every_secs;  /* makes a checkpoint permanent this often; 0 for never */
    double started;          /* the wall time at which the first such interval begins */
    const char *best_metric; /* or NULL */
    bool higher_is_better;
    int keep_best;
    /* A rollback may return to any listed checkpoint, so what was the best at its step stays
     * too. */
    bool may_go_back;
    /* If above 0, a checkpoint that is at least this many steps old stays, besides `keep`. */
    int64_t reach;
    int64_t earliest;         /* but not from before this step, so it may be younger */
    const stw_names *adopted; /* names to manage besides those that match the new one's; or NULL */
    const stw_names *skipped; /* names to stop listing at once; or NULL */
} stw_retention;

typedef struct stw_save {
    /* NULL to amend the newest checkpoint, if it is of `step`: it keeps its name and its state, and
     * gets this save's metric value and ending. */
    const stw_capture *capture;
    /* Optional. Called instead of stw_capture_write() to make the bundle. */
    stw_status *(*merge)(void *user, const char *prefix, const stw_bundle *shared,
                         stw_names *out_nan);
    void *merge_user;
    bool is_in_background;
    bool only_prunes; /* an amendment that has no step, and only applies the retention */
    const char *name;
    int64_t step;        /* -1 for none */
    double metric_value; /* NaN for none */
    stw_ending ending;
    const char *state_file; /* NULL to leave the checkpoint unlisted, and delete nothing */
    stw_retention retention;
    bool allow_nan;         /* even a NaN that the previous checkpoint does not have */
    stw_event_logs *events; /* synced before the checkpoint is published; or NULL */
} stw_save;

/* Gives "basename-step", or the basename alone for a negative step. */
STW_MUST_USE stw_status *stw_save_name(const char *basename, int64_t step, bool is_padded,
                                       const char *state_file, stw_path *out);

#endif
