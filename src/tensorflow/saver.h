/* The ops that save and restore: those that a model came with, and those that Steward builds. */
#ifndef STW_TENSORFLOW_SAVER_H
#define STW_TENSORFLOW_SAVER_H

#include "tensorflow/model.h"

enum { STW_TF_BUNDLE_FORMAT = 2 };

/* Below this many bytes, the saver's own ops are fast enough, and it is better that a save is
 * complete when its step returns. */
enum { STW_TF_LARGE_STATE = 1 << 20 };

/* A variable, and its key in a checkpoint. */
typedef struct stw_tf_saved {
    stw_tf_variable *variable;
    const char *key;
} stw_tf_saved;

/* Records that the saver reads `entry`, whose memory must last as long as the model. With a `slice`
 * the saver reads a part, and the entry gets the whole shape. A repeated key is ignored. */
STW_MUST_USE stw_status *stw_tf_saver_add_entry(stw_tf_model *model, stw_tf_saver *saver,
                                                stw_tensor_info entry, const char *slice);

/* Builds a saver of at least one variable. It also saves all that `base` does, unless that is NULL.
 * It uses only the flags in `options`, and leaves `out->entries` to the caller. */
STW_MUST_USE stw_status *stw_tf_saver_build(stw_tf_model *model, const stw_tf_saver *base,
                                            const stw_tf_saved *saved, size_t count,
                                            const stw_store_options *options, stw_tf_saver *out);

void stw_tf_saver_free(stw_tf_saver *saver);

/* Calls `load` with a path to the bundle at `prefix` that has no glob characters, and adds the
 * bundle's name to its error. Thread-safe. */
STW_MUST_USE stw_status *
stw_tf_restore(const char *prefix, stw_status *(*load)(void *user, const char *prefix), void *user);

#endif
