/* Copies what a saver would write out of a session, so that another thread can write it. */
#ifndef STW_TENSORFLOW_SNAPSHOT_H
#define STW_TENSORFLOW_SNAPSHOT_H

#include "state/snapshot.h"
#include "tensorflow/saver.h"

/* Fills the `sources` of the model's own saver, if all that it does is write whole variables and
 * constants under the keys that it restores. */
STW_MUST_USE stw_status *stw_tf_trace_sources(stw_tf_model *model, const Stw__GraphDef *graph);

/* Starts as {0}. */
typedef struct stw_tf_snapshot {
    STW_ARRAY(TF_Output) reads; /* one for each entry, built on first use */
    stw_snapshot *copy;
} stw_tf_snapshot;

/* These implement a store's `snapshot` and `expect_snapshot`. They take the model's mutex
 * themselves. */
STW_MUST_USE stw_status *stw_tf_snapshot_take(stw_tf_snapshot *self, stw_tf_model *model,
                                              const stw_tf_saver *saver, stw_session *session,
                                              size_t limit, const stw_tensor *const **out);

STW_MUST_USE stw_status *stw_tf_snapshot_expect(stw_tf_snapshot *self, stw_tf_model *model,
                                                const stw_tf_saver *saver, stw_session *session,
                                                size_t limit);

void stw_tf_snapshot_free(stw_tf_snapshot *self);

#endif
