/* A fingerprint identifies what a training step computes. It has hashes, which detect a change, and
 * a list of parts, which describes the change. */
#ifndef STW_TENSORFLOW_RESUME_FINGERPRINT_H
#define STW_TENSORFLOW_RESUME_FINGERPRINT_H

#include "note.pb-c.h"
#include "tensorflow/model.h"

/* Fills `out` with memory from `pool`. */
STW_MUST_USE stw_status *stw_tf_take_fingerprint(stw_tf_model *model, const stw_resume_check *check,
                                                 stw_tf_pool *pool, Stw__Fingerprint *out);

/* Gives the fingerprint as Steward 0.1.0 computed it. */
STW_MUST_USE stw_status *stw_tf_legacy_fingerprint(stw_tf_model *model, const char *name,
                                                   uint64_t *out);

/* Whether the variable is a learning rate whose starting value is in `origin`, which may be NULL.
 * Keras keeps a fixed rate in a variable, so a restore would silently undo a change to it. */
bool stw_tf_is_fixed_rate(const stw_variable *variable, const stw_bundle *origin);

#endif
