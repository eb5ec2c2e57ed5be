/* Records the model's fingerprint and the machine in each checkpoint, and compares them on a
 * restore. These take the model's mutex themselves. */
#ifndef STW_TENSORFLOW_RESUME_RESUME_H
#define STW_TENSORFLOW_RESUME_RESUME_H

#include "checkpoint/checkpoint.h"
#include "tensorflow/keras/transfer.h"

/* The engine's methods. The first is in launch.c. */
stw_status *stw_tf_record(void *self, stw_bytes *out);
stw_status *stw_tf_restore_whole(void *self, const stw_restore *restore);

/* Tells whether this model trained the checkpoint, as far as that is known. */
STW_MUST_USE stw_status *stw_tf_likeness(stw_tf_model *model, const stw_checkpoint *checkpoint,
                                         stw_keras_likeness *out);

/* ---- machine.c ---- */

/* `threads` is what the session's config asks for, or 0. Fills `out` with memory from `pool`. */
STW_MUST_USE stw_status *stw_tf_describe_machine(int threads, stw_tf_pool *pool, Stw__Machine *out);

/* Logs one line if the two differ. */
STW_MUST_USE stw_status *stw_tf_compare_machines(const Stw__Machine *before,
                                                 const Stw__Machine *now);

#endif
