/* Saves one run periodically: decides when to save, whether in the background, and what to keep.
 * The caller decides whether the state is fit to be saved. One thread at a time uses a
 * checkpointer, and it must not be moved in memory.
 *
 * In a group each rank has a checkpointer, and only rank 0 opens the directory. The calls that
 * return the status of a save are then collective, and return the same on all ranks. */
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

/* Supplies the state, and is told of each commit. `on_commit` and `writer` may be NULL. */
typedef struct stw_save_client {
    /* Captures the state, as a copy if it has at most `copy_limit` bytes and can be copied. The
     * checkpointer frees `out` even after a failure. */
    stw_status *(*capture)(void *user, int64_t step, size_t copy_limit, stw_capture *out);
    /* Called once `save` is durable, on the thread that wrote it. */
    stw_status *(*on_commit)(void *user, const stw_save *save);
    void *user;
    stw_event_logs *events;   /* synced before each commit */
    stw_event_writer *writer; /* gets a CHECKPOINT event after each commit */
    stw_peers *peers;
} stw_save_client;

/* Identifies one state of a run, to tell whether it has been saved. */
typedef struct stw_moment {
    int64_t step;     /* -1 for none */
    uint64_t changes; /* a counter that also advances when `step` does not */
    stw_ending ending;
} stw_moment;

/* A period in which every write fails, for a cause that may be temporary. */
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
    stw_moment latest; /* of the latest save, even one under way, or of the start */
    bool needs_save;   /* `latest` has no checkpoint yet, or its save failed */
    bool is_initial;   /* `latest` is a new run's initial state, so a NaN in it is intended */
    double score;      /* a metric value that is yet to be ranked, if `is_scored` */
    bool is_scored;
    bool needs_warm_up;       /* the memory for a copy is yet to be prepared */
    uint64_t started_changes; /* `changes` at stw_checkpointer_start() */
    double resumed_at;        /* NaN unless the launch before was killed, or failed */
    int64_t committed_step;   /* of the newest checkpoint */

    /* The latest save. The background thread owns these while `is_in_background`. */
    stw_path name;
    stw_capture capture;
    stw_save save;
    pthread_t thread;
    bool has_thread;
    bool is_in_background;
    atomic_bool is_written;
    stw_status *result;
    double thread_secs;
    bool is_transient; /* it failed for a cause that may be temporary, such as a full disk */
    /* The copy of a scored state is kept for a retry; no later save can replace it. */
    bool holds_copy;
    stw_outage outage;

    stw_parts parts;
    bool may_collect; /* all ranks have written, so collecting the save will not block */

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

/* Starts the interval anew, with a state of `size` bytes. `is_saved` says that the state was
 * restored from this directory. */
void stw_checkpointer_start(stw_checkpointer *self, stw_moment moment, size_t size, bool is_saved);

/* The size in bytes of the largest state that may be copied for a background save. */
size_t stw_checkpointer_copy_limit(const stw_checkpointer *self);

/* How long the latest upload took; 0 for a local directory. */
double stw_checkpointer_upload_secs(const stw_checkpointer *self);

/* If `name` is the metric, keeps `value` for the next save or amendment, and returns true. */
bool stw_checkpointer_score(stw_checkpointer *self, const char *name, double value);

/* Whether the state at `moment` is saved, or is being saved. */
bool stw_checkpointer_has(const stw_checkpointer *self, stw_moment moment);
bool stw_checkpointer_is_due(const stw_checkpointer *self, stw_moment moment);
/* In a group, stw_checkpointer_is_due() looks at no clock, since the ranks' clocks differ. Instead
 * the ranks exchange the results of these three functions. */
bool stw_checkpointer_is_due_by_own_clock(const stw_checkpointer *self, stw_moment moment);
bool stw_checkpointer_is_writing(const stw_checkpointer *self);
bool stw_checkpointer_has_failed_part(const stw_checkpointer *self);

stw_due stw_checkpointer_next_due(const stw_checkpointer *self);

/* Returns the result of a background save that has ended. With `wait`, it waits for one that is
 * under way. */
STW_MUST_USE stw_status *stw_checkpointer_collect(stw_checkpointer *self, bool wait);

/* Takes the `failure` of the latest call. If the cause may be temporary and there is time left,
 * this warns, schedules a retry and returns NULL. Otherwise it returns the failure. The time is up
 * once writing has failed for `limit_secs`, or `left_secs` after this call or any earlier one in
 * the same outage. */
STW_MUST_USE stw_status *stw_checkpointer_tolerate(stw_checkpointer *self, stw_status *failure,
                                                   double limit_secs, double left_secs);

/* Retries the failed save from its copy. While `holds_copy` is set, call this instead of
 * stw_checkpointer_save() or stw_checkpointer_amend(). */
STW_MUST_USE stw_status *stw_checkpointer_write_again(stw_checkpointer *self,
                                                      bool allow_background);

/* Saves the state at `moment`. With `allow_background` it may return while a thread still writes.
 * The previous save must have been collected. */
STW_MUST_USE stw_status *stw_checkpointer_save(stw_checkpointer *self, stw_moment moment,
                                               bool allow_background);
/* Adds a score or an ending to the existing checkpoint of `moment`. The previous save must have
 * been collected. */
STW_MUST_USE stw_status *stw_checkpointer_amend(stw_checkpointer *self, stw_moment moment);

#endif
