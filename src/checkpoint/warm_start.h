/* Finds the checkpoint of a warm start, and chooses the variables to take from it. */
#ifndef STW_CHECKPOINT_WARM_START_H
#define STW_CHECKPOINT_WARM_START_H

#include <steward/saver.h>

#include "checkpoint/checkpoint.h"

/* The model that is to be warm-started. */
typedef struct stw_warm_target {
    /* Returns the name of variable `index` and gives its key, or returns NULL past the last. Both
     * are borrowed. The key is NULL for a variable that is loaded only if the options name it. */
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

/* Logs that the warm start is not used, for a run that resumes instead. */
void stw_warm_start_skip(void);

/* Judges by the name, as in Keras's "adam/learning_rate". A learning rate is a setting and is not
 * learnt, so a warm start leaves it out. */
STW_SHARED bool stw_is_learning_rate(const char *name);

#endif
