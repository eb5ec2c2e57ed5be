/* What a loop is made of. loop.c takes it from step to step, setup.c makes it, track.c takes
 * its state, and values.c takes what the program reports. */
#ifndef STW_LOOP_PARTS_H
#define STW_LOOP_PARTS_H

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

/* The values of one name, of which the group takes the mean. */
typedef struct stw_pooled {
    double sum;
    int64_t count;
} stw_pooled;

struct stw_loop {
    stw_lifecycle life;
    stw_retry retry;
    stw_status *error; /* ends the loop, but lets the step complete and be saved */

    bool is_in_step;
    stw_status *step_failure; /* the current step's state is not to be trusted */
    bool is_last_step;
    bool wants_save;
    bool owes_mark; /* it has yet to call stw_loop_before_update() */

    stw_state *state;
    stw_buffers buffers;
    stw_hparams hparams;
    STW_ARRAY(stw_restore_callback) on_restore;
    stw_claims claims;
    stw_path logdir;              /* absolute, or empty for none */
    stw_run_directory *directory; /* NULL without one, and on all ranks but 0 */
    stw_mirror *mirror;           /* on those, of a URL; `logdir` is then its directory */
    stw_checkpointer checkpointer;
    bool saves;
    bool has_warm_start;
    stw_warm_start warm_start;
    uint32_t warm_fingerprint; /* of the checkpoint that it took */
    bool is_newly_loaded;      /* no step has begun since */
    const stw_bundle *stored;  /* while the collections prepare for it */
    bool has_first_values;
    bool has_loaded; /* once, so the buffers no longer hold the initial state */

    char *best_metric; /* or NULL */
    bool evaluates_first;
    bool has_first_value; /* of this step, which patience counts once the step is complete */
    double first_value;
    int64_t valued_step; /* of the restored checkpoint if that has a value, and otherwise -1 */
    stw_patience patience;
    stw_patience_count patience_count;

    stw_peers *peers; /* NULL unless it is one rank of several */
    uint32_t options_checksum;
    bool has_group_error; /* some rank had an `error` at the latest exchange */
    bool has_left;        /* this rank or another is in its finish, so none can take another step */
    stw_pooled loss, metric;

    stw_loss_queue late_losses;
    bool has_group_late_loss; /* some rank had one at the latest exchange */
    int64_t failed_loss_step; /* of one that has just failed, or 0 */

    stw_loop_output output;
    stw_adapter *adapter;
};

/* Takes `status`. */
static inline void stw_loop_stick(stw_loop *loop, stw_status *status) {
    if (!status) return;
    loop->error = stw_status_first(loop->error, status);
    stw_lifecycle_wake(&loop->life);
}

/* Before the first stw_loop_next(). */
static inline bool stw_loop_is_tracking(const stw_loop *loop) {
    return !loop->has_loaded && !loop->life.is_closing;
}

#endif
