/* What a checkpointer may do at each point of a run's life. A run may have several. */
#ifndef STW_LIFECYCLE_SAVING_H
#define STW_LIFECYCLE_SAVING_H

#include "lifecycle/lifecycle.h"

/* Waits for a save of steps that are being undone. That it found NaN, or may yet work, is then no
 * error. */
STW_MUST_USE stw_status *stw_lifecycle_end_undone_save(stw_checkpointer *checkpointer);

/* After each load of a state of `size` bytes. `stored` is the ending of the checkpoint that it came
 * from, or NULL if that is not one of this checkpointer's. */
STW_MUST_USE stw_status *stw_lifecycle_start_saving(stw_lifecycle *life,
                                                    stw_checkpointer *checkpointer, size_t size,
                                                    const stw_ending *stored);

/* Hands a reported value over. A value of the metric makes a save due. */
void stw_lifecycle_score(const stw_lifecycle *life, stw_checkpointer *checkpointer,
                         const char *name, double value);

/* Call it between steps, and when the run stops. It saves a whole state if that is due, or with
 * `is_forced` if the state has changed, and returns the failure of any save before. */
STW_MUST_USE stw_status *stw_lifecycle_checkpoint(stw_lifecycle *life,
                                                  stw_checkpointer *checkpointer, bool is_forced);

/* The limit within which to ready the memory for a copy. It is 0 but for one call: the first after
 * a step, which has shown how much memory the program needs. */
size_t stw_lifecycle_warm_up_limit(const stw_lifecycle *life, stw_checkpointer *checkpointer);

/* For a step that has changed nothing yet: ranks the state that it began with by `value`. */
STW_MUST_USE stw_status *stw_lifecycle_rank_unchanged(stw_lifecycle *life,
                                                      stw_checkpointer *checkpointer,
                                                      const char *name, double value);

#endif
