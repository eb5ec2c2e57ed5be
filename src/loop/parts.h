/* The loop's struct. setup.c creates it, track.c registers its state, loop.c runs the steps, and
 * values.c handles what the program reports. */
#ifndef STW_LOOP_PARTS_H
#define STW_LOOP_PARTS_H

#include <string.h>

#include <steward/loop.h>

#include "lifecycle/patience.h"
#include "lifecycle/retry.h"
#include "loop/output.h"
#include "loop/session_adapter.h"
#include "state/hparams.h"
#include "state/loss_queue.h"

typedef struct stw_restore_callback {
    stw_restore_fn *call;
    void *user;
} stw_restore_callback;

/* A sum of reported values, of which the group takes the mean. */
typedef struct stw_value_sum {
    double sum;
    int64_t count;
} stw_value_sum;

struct stw_loop {
    stw_lifecycle life;
    stw_retry retry;
    stw_status *error; /* ends the loop, but lets the step complete and be saved */

    bool is_in_step;
    stw_status *step_failure; /* the current step's state is not to be trusted */
    bool is_last_step;
    bool wants_save;
    bool needs_before_update; /* the step has yet to call stw_loop_before_update() */

    stw_state *state;
    stw_buffers buffers;
    stw_hparams hparams;
    STW_ARRAY(stw_restore_callback) on_restore;
    stw_claims claims;
    stw_path logdir;              /* absolute, or empty for none */
    stw_run_directory *directory; /* NULL without one, and on all ranks but 0 */
    stw_mirror *mirror; /* on those ranks, a URL's cache; `logdir` is then its directory */
    stw_checkpointer checkpointer;
    bool saves;
    bool has_warm_start;
    stw_warm_start warm_start;
    uint32_t warm_fingerprint; /* of the warm start's source */
    bool is_newly_loaded;      /* no step has begun since the latest restore */
    const stw_bundle *stored;  /* the checkpoint, while collections prepare for it */
    bool has_initial_values;
    bool has_loaded; /* at least once, so the initial state is gone */

    char *best_metric; /* or NULL */
    bool evaluates_first;
    bool has_first_value; /* `evaluates_first` gave one; patience counts it after the step */
    double first_value;
    int64_t scored_step; /* the restored checkpoint's step if it has a metric, or -1 */
    stw_patience patience;
    stw_patience_count patience_count;

    stw_peers *peers; /* NULL unless it is one rank of several */
    uint32_t options_checksum;
    bool has_group_error; /* some rank had an `error` at the latest exchange */
    bool has_left;        /* this rank or another is in its finish, so none can take another step */
    stw_value_sum loss, metric;

    stw_loss_queue late_losses;
    bool has_group_late_loss; /* some rank had one at the latest exchange */
    int64_t failed_loss_step; /* the step whose late loss has just failed, or 0 */

    stw_loop_output output;
    stw_adapter *adapter;
};

/* Takes `status`, and keeps it as the loop's error unless there is one already. */
static inline void stw_loop_record_error(stw_loop *loop, stw_status *status) {
    if (!status) return;
    loop->error = stw_status_first(loop->error, status);
    stw_lifecycle_wake(&loop->life);
}

/* Whether state may still be tracked, which is until the first stw_loop_next(). */
static inline bool stw_loop_is_tracking(const stw_loop *loop) {
    return !loop->has_loaded && !loop->life.is_closing;
}

static inline bool stw_loop_is_best_metric(const stw_loop *loop, const char *tag) {
    return loop->best_metric && strcmp(tag, loop->best_metric) == 0;
}

#endif
