#include "lifecycle/saving.h"

static stw_moment moment_of(const stw_lifecycle *life) {
    stw_moment moment = {life->step, life->changes, life->ending};
    moment.ending.is_lasting = life->lasting_ends & (1U << life->ending.reason);
    return moment;
}

stw_status *stw_lifecycle_start_saving(stw_lifecycle *life, stw_checkpointer *checkpointer,
                                       size_t size, const stw_ending *stored) {
    stw_status *earlier = stw_checkpointer_collect(checkpointer, true);
    if (earlier && !stw_status_is_nan(earlier)) return earlier;
    stw_status_free(earlier); /* that NaN belongs to the steps that were just undone */

    stw_moment moment = moment_of(life);
    if (stored) moment.ending = *stored;
    stw_checkpointer_start(checkpointer, moment, size, stored != NULL);
    if (stored) stw_lifecycle_heed(life, *stored);
    return NULL;
}

/* A value after a preemption is ignored, since an uninterrupted run would not have it. Until
 * training is over, a value makes the state be saved again, in case the program changed it to
 * measure it. */
void stw_lifecycle_score(const stw_lifecycle *life, stw_checkpointer *checkpointer,
                         const char *name, double value) {
    if (life->ending.reason == STW_RUN_PREEMPTED) return;
    if (stw_checkpointer_score(checkpointer, name, value) && !stw_lifecycle_is_over(life))
        checkpointer->owes_save = true;
}

/* A launch that has changed nothing records no ending but a first preemption. */
static stw_status *bring_up_to_date(stw_lifecycle *life, stw_checkpointer *checkpointer) {
    stw_moment moment = moment_of(life);
    if (!stw_checkpointer_has(checkpointer, moment))
        return stw_lifecycle_may_save(life)
                   ? stw_checkpointer_save(checkpointer, moment, !stw_lifecycle_is_stopping(life))
                   : NULL;
    bool is_first_preemption = moment.ending.reason == STW_RUN_PREEMPTED &&
                               checkpointer->latest.ending.reason == STW_RUN_NOT_ENDED;
    if (life->changes == 0 && !is_first_preemption) moment.ending = checkpointer->latest.ending;
    bool has_ended = stw_lifecycle_is_stopping(life) &&
                     moment.ending.reason != checkpointer->latest.ending.reason;
    return checkpointer->is_scored || has_ended ? stw_checkpointer_amend(checkpointer, moment)
                                                : NULL;
}

/* A failed save ends the run, and the run's last state is saved all the same. */
static stw_status *checkpoint(stw_lifecycle *life, stw_checkpointer *checkpointer, bool is_forced) {
    bool is_last = stw_lifecycle_is_stopping(life);
    bool is_due = is_last || is_forced || stw_checkpointer_is_due(checkpointer, moment_of(life));
    stw_status *earlier = stw_checkpointer_collect(checkpointer, is_due);
    if (!is_due || (earlier && !is_last) || stw_status_is_nan(earlier)) return earlier;
    return stw_status_first(earlier, bring_up_to_date(life, checkpointer));
}

stw_status *stw_lifecycle_checkpoint(stw_lifecycle *life, stw_checkpointer *checkpointer,
                                     bool is_forced) {
    if (!stw_lifecycle_is_at_rest(life)) return NULL;
    stw_status *status = checkpoint(life, checkpointer, is_forced);
    if (stw_status_is_nan(status)) stw_lifecycle_move(life, STW_FAIL);
    return status;
}

/* Since the step has changed nothing, this moves back to the moment before it for the save. A stop
 * that the step has already asked for belongs to the checkpoint after it. */
stw_status *stw_lifecycle_rank_unchanged(stw_lifecycle *life, stw_checkpointer *checkpointer,
                                         const char *name, double value) {
    stw_run_end reason = life->ending.reason;
    life->ending.reason = STW_RUN_NOT_ENDED;
    life->changes--;
    stw_lifecycle_move(life, STW_COMPLETE_STEP);
    stw_checkpointer_score(checkpointer, name, value);
    stw_status *status = stw_lifecycle_checkpoint(life, checkpointer, true);
    checkpointer->is_scored = false; /* even after a failure, no later state has this value */
    stw_lifecycle_move(life, STW_BEGIN_STEP);
    life->changes++;
    life->ending.reason = reason;
    return status;
}
