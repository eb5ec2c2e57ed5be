/* Finds the checkpoint of a warm start, and chooses the variables to take from it. */
#ifndef STW_CHECKPOINT_WARM_START_H
#define STW_CHECKPOINT_WARM_START_H

#include <steward/saver.h>

#include "checkpoint/checkpoint.h"

/* What is to be started. */
typedef struct stw_warm_target {
    /* Lends the name and the key of variable `index`, or gives NULL past the last. The key is NULL
     * for one that is loaded only if it is named. */
    const char *(*variable)(void *user, size_t index, const char **out_key);
    /* Loads `list->variables`. */
    stw_status *(*load)(void *user, const stw_checkpoint *checkpoint, const stw_warm_start *list);
    /* Optional. Does the whole warm start if it knows its variables by more than their keys. */
    stw_status *(*load_by_layers)(void *user, const stw_checkpoint *checkpoint,
                                  const stw_warm_start *options, bool *out_is_done);
    void *user;
} stw_warm_target;

STW_MUST_USE stw_status *stw_warm_start_apply(const stw_warm_start *options,
                                              stw_warm_target target);

/* Says so, for a run that resumes instead. */
void stw_warm_start_skip(void);

/* By its name, as in Keras's "adam/learning_rate". It is a setting, and nothing that was learnt. */
STW_SHARED bool stw_is_learning_rate(const char *name);

#endif
