/* The saving service: the checkpoint hook calls it after steps, a supervisor from a thread. It does
 * not decide when to save. One thread at a time uses it, and it must stay where it is. */
#ifndef STW_HOOKS_CHECKPOINTER_H
#define STW_HOOKS_CHECKPOINTER_H

#include <steward/hooks.h>

#include "session/event_logs.h"
#include "session/saver.h"
#include "session/shared_lock.h"

typedef struct stw_checkpointer {
    stw_checkpoint_options options; /* pointing at the copies below */
    stw_path directory;
    stw_path unsuffixed; /* the directory as it was given, and the basename */
    char *best_metric;
    STW_ARRAY(stw_checkpoint_listener) listeners;

    /* From attach to detach. The owner sets the last four. */
    stw_engine *engine;
    stw_claim claim;
    stw_run_directory *locked;
    stw_saver *saver;
    stw_event_logs *events;
    stw_event_writer *writer; /* for CHECKPOINT events, or NULL */
    bool check_nan;

    stw_save_job job;
    stw_background_save *background;
    double stall_secs; /* these are of the latest save that has ended */
    double write_secs;
    int64_t step; /* of the latest save, begun or ended, or of the checkpoint that was restored */
} stw_checkpointer;

/* Free `self` whether this fails or not. */
STW_MUST_USE stw_status *stw_checkpointer_init(stw_checkpointer *self,
                                               const stw_checkpoint_options *options);
void stw_checkpointer_free(stw_checkpointer *self);

/* Creates and locks the directory. */
STW_MUST_USE stw_status *stw_checkpointer_attach(stw_checkpointer *self, stw_engine *engine,
                                                 stw_claim claim);

/* Waits for a background save, and unlocks. */
STW_MUST_USE stw_status *stw_checkpointer_detach(stw_checkpointer *self);

STW_MUST_USE stw_status *stw_checkpointer_write_graph(const stw_checkpointer *self);

/* Whether `session` began from one of this directory's checkpoints. */
bool stw_checkpointer_has_state_of(const stw_checkpointer *self, stw_session *session);

/* For a resumed run, whose first save is still some way off. */
STW_MUST_USE stw_status *stw_checkpointer_warm_up(stw_checkpointer *self, stw_session *raw);

typedef struct stw_save_request {
    int64_t step;        /* -1 for none */
    double metric_value; /* NaN for none */
    bool is_initial;     /* no step has run, so whatever NaN the state has is meant */
    bool may_go_on;      /* in the background, if the engine can take a snapshot */
} stw_save_request;

/* Waits for the save before. A listener may set `out_stop`. */
STW_MUST_USE stw_status *stw_checkpointer_save(stw_checkpointer *self, stw_session *session,
                                               stw_save_request request, bool *out_stop);

/* The default interval is never longer than this. */
enum { STW_LONGEST_SAVE_SECS = 600 };

/* How often to save so that its cost, as last measured, stays within the budgets. */
double stw_checkpointer_interval(const stw_checkpointer *self, double longest_secs);

/* Returns the result of a background save that has ended, or with `wait` of one that is going. */
STW_MUST_USE stw_status *stw_checkpointer_collect(stw_checkpointer *self, stw_session *session,
                                                  bool wait, bool *out_stop);

#endif
