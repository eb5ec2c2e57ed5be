/* Assigns tensors from bundles to variables, whose own keys may differ from the tensors'. */
#ifndef STW_TENSORFLOW_VALUES_H
#define STW_TENSORFLOW_VALUES_H

#include <steward/bundle.h>
#include <steward/session.h>

#include "base/memory.h"

typedef struct stw_tf_value {
    const stw_bundle *bundle;
    const char *key;
} stw_tf_value;

STW_MUST_USE stw_status *stw_tf_values_equal(stw_tf_value a, stw_tf_value b, bool *out);

/* Batches assignments into few runs, since TensorFlow analyses the whole graph for each new kind of
 * run. Initialise only `session`, with a raw session. */
typedef struct stw_tf_assigner {
    stw_session *session;
    stw_run *run;
    STW_ARRAY(stw_tensor *) tensors;
    size_t size;
} stw_tf_assigner;

STW_MUST_USE stw_status *stw_tf_assign(stw_tf_assigner *assigner, const char *variable,
                                       stw_tf_value value);

/* Runs the pending assignments if `outcome` is NULL, and frees the assigner. Takes `outcome`, and
 * returns the first error. */
STW_MUST_USE stw_status *stw_tf_assigner_finish(stw_tf_assigner *assigner, stw_status *outcome);

#endif
