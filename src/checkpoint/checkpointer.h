/* Saves one run again and again: how often, in the background or not, and what to keep. Whether a
 * state is fit to be saved is for its caller to say. One thread at a time uses it, and it must stay
 * where it is.
 *
 * In a group each rank has one, and only that of rank 0 has the directory. The calls that return a
 * status about a save are then collective, and return the same on all. */
#ifndef STW_CHECKPOINT_CHECKPOINTER_H
#define STW_CHECKPOINT_CHECKPOINTER_H

#include "base/timer.h"
#include "checkpoint/claims.h"
#include "checkpoint/parts.h"

/* The default interval is never longer than this. */
enum { STW_LONGEST_SAVE_SECS = 600 };

typedef struct stw_save_policy {
    const char *directory;
    const char *basename;
    bool pads_step;
    int64_t every_steps; /* one of these two is STW_DEFAULT */
    double every_secs;
    bool is_adaptive;       /* saves sooner than `every_secs` if that costs little */
    int64_t snapshot_limit; /* STW_DEFAULT for as much as memory allows */
    stw_retention retention;
    bool allows_nan;
} stw_save_policy;

/* Where the state comes from, and who hears of each commit. `on_commit` and `writer` may be NULL.
 */
typedef struct stw_save_client {
    /* Copies a state of up to `copy_limit` bytes if it can. `out` is freed either way. */
    stw_status *(*capture)(void *user, int64_t step, size_t copy_limit, stw_capture *out);
    /* Called once `save` is durable, on the thread that wrote it. */
    stw_status *(*on_commit)(void *user, const stw_save *save);
    void *user;
    stw_event_logs *events;   /* synced before each commit */
    stw_event_writer *writer; /* gets a CHECKPOINT event after each */
    stw_peers *peers;
} stw_save_client;

/* Tells one state of a run from another. */
typedef struct stw_moment {
    int64_t step;     /* -1 for none */
    uint64_t changes; /* also moves when the step stands still */
    stw_ending ending;
} stw_moment;

/* A stretch of time in which every write fails, for a cause that may pass. */
typedef struct stw_outage {
    bool is_on;
    double since;
    double give_up_at;
    double retry_at;
    double pause_secs;
} stw_outage;

typedef struct stw_checkpointer {
    stw_save_policy policy; /* pointing at the copies below */
    stw_path directory;
    stw_path unsuffixed; /* the directory as it was given, and the basename */
    char *best_metric;

    stw_save_client client;
    stw_claims *claims;
    stw_run_directory *locked; /* from attach to detach */

    stw_timer timer;
    stw_moment latest; /* of the latest save, ended or not, or of the start */
    bool owes_save;    /* that moment has no checkpoint after all */
    bool is_initial;   /* it is a new run's first, so whatever NaN it has is meant */
    double score;      /* a metric value that is yet to be ranked, if `is_scored` */
    bool is_scored;
    bool owes_warm_up;
    uint64_t started_changes;
    double resumed_at;      /* NaN unless the launch before was killed, or failed */
    int64_t committed_step; /* of the newest checkpoint */

    /* The latest save. A thread of its own has it while `is_in_background`. */
    stw_path name;
    stw_capture capture;
    stw_save save;
    pthread_t thread;
    bool has_thread;
    bool is_in_background;
    atomic_bool is_written;
    stw_status *result;
    double thread_secs;
    bool may_pass;   /* it failed in writing, as on a full disk */
    bool holds_copy; /* of a ranked state, which no later save can stand in for */
    stw_outage outage;

    stw_parts parts;
    bool may_collect; /* the group has found that its save will not keep it waiting */

    double stall_secs; /* what saving costs, as last measured */
    double write_secs;
    size_t size;
} stw_checkpointer;

/* Free `self` whether this fails or not. */
STW_MUST_USE stw_status *stw_checkpointer_init(stw_checkpointer *self,
                                               const stw_save_policy *policy);
void stw_checkpointer_free(stw_checkpointer *self);

/* Creates and locks the directory. */
STW_MUST_USE stw_status *stw_checkpointer_attach(stw_checkpointer *self, stw_claims *claims,
                                                 stw_save_client client);

/* Waits for a background save, and unlocks. */
STW_MUST_USE stw_status *stw_checkpointer_detach(stw_checkpointer *self);

/* Begins anew with a state of `size` bytes, which `is_saved` if it came from this directory. */
void stw_checkpointer_start(stw_checkpointer *self, stw_moment moment, size_t size, bool is_saved);

size_t stw_checkpointer_copy_limit(const stw_checkpointer *self);

/* How long the latest upload took; 0 for a local directory. */
double stw_checkpointer_upload_secs(const stw_checkpointer *self);

/* If `name` is the metric, keeps `value` for the next save or amendment, and returns true. */
bool stw_checkpointer_score(stw_checkpointer *self, const char *name, double value);

bool stw_checkpointer_has(const stw_checkpointer *self, stw_moment moment);
bool stw_checkpointer_is_due(const stw_checkpointer *self, stw_moment moment);
/* In a group, stw_checkpointer_is_due() looks at no clock, since the ranks' clocks differ. The
 * ranks send each other the answers to these questions instead. */
bool stw_checkpointer_is_due_by_own_clock(const stw_checkpointer *self, stw_moment moment);
bool stw_checkpointer_is_writing(const stw_checkpointer *self);
bool stw_checkpointer_has_failed_part(const stw_checkpointer *self);

stw_due stw_checkpointer_next_due(const stw_checkpointer *self);

/* Returns the result of a background save that has ended, or with `wait` of one that is going. */
STW_MUST_USE stw_status *stw_checkpointer_collect(stw_checkpointer *self, bool wait);

/* Takes the `failure` of the latest call. Warns of it and plans another try, unless it is there to
 * stay or the time is up. Then it is returned. The time is up once writing has failed for
 * `limit_secs`, or `left_secs` after this call or any earlier one in the same outage. */
STW_MUST_USE stw_status *stw_checkpointer_tolerate(stw_checkpointer *self, stw_status *failure,
                                                   double limit_secs, double left_secs);

/* While it `holds_copy`, this takes the place of the two below. */
STW_MUST_USE stw_status *stw_checkpointer_write_again(stw_checkpointer *self, bool may_go_on);

/* For these two, the save before must have been collected. The second records a score or an ending
 * in the checkpoint that has `moment` already. */
STW_MUST_USE stw_status *stw_checkpointer_save(stw_checkpointer *self, stw_moment moment,
                                               bool may_go_on);
STW_MUST_USE stw_status *stw_checkpointer_amend(stw_checkpointer *self, stw_moment moment);

#endif
