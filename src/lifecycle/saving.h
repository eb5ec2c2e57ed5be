/* Drives a checkpointer from the lifecycle: what to save at each point of a run. A run may have
 * several checkpointers. */
#ifndef STW_LIFECYCLE_SAVING_H
#define STW_LIFECYCLE_SAVING_H

#include "lifecycle/lifecycle.h"

/* Waits for a background save of steps that are being undone. A NaN or a temporary failure in that
 * save is then not an error. */
STW_MUST_USE stw_status *stw_lifecycle_end_undone_save(stw_checkpointer *checkpointer);

/* After each load of a state of `size` bytes. `stored` is the ending of the checkpoint that it came
 * from, or NULL if that is not one of this checkpointer's. */
STW_MUST_USE stw_status *stw_lifecycle_start_saving(stw_lifecycle *life,
                                                    stw_checkpointer *checkpointer, size_t size,
                                                    const stw_ending *stored);

/* Passes a reported value to the checkpointer. A value of the best metric makes a save due. */
void stw_lifecycle_score(const stw_lifecycle *life, stw_checkpointer *checkpointer,
                         const char *name, double value);

/* Call it between steps, and when the run stops. If the state may be saved, it saves when that is
 * due, or with `is_forced` whenever the state has changed. It also returns the failure of an
 * earlier background save. */
STW_MUST_USE stw_status *stw_lifecycle_checkpoint(stw_lifecycle *life,
                                                  stw_checkpointer *checkpointer, bool is_forced);

/* Returns how many bytes may be prepared now for a later copy of the state. That is 0 except in the
 * first call after a step, since only a step shows how much memory the program needs. Preparing
 * spares the first background save the cost of fresh pages. */
size_t stw_lifecycle_warm_up_limit(const stw_lifecycle *life, stw_checkpointer *checkpointer);

/* For a step that has changed nothing yet: ranks the state that it began with by `value`. */
STW_MUST_USE stw_status *stw_lifecycle_rank_unchanged(stw_lifecycle *life,
                                                      stw_checkpointer *checkpointer,
                                                      const char *name, double value);

#endif
