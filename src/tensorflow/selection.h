/* Chooses which variables a store saves, and under which checkpoint keys. */
#ifndef STW_TENSORFLOW_SELECTION_H
#define STW_TENSORFLOW_SELECTION_H

#include "tensorflow/saver.h"

typedef STW_ARRAY(stw_tf_saved) stw_tf_selection;

/* Appends to `out` the variables that the options list or, without a list, the saved variables that
 * `base` does not cover. `base` may be NULL. Fills the entries, keys and sources of `saver`, with
 * those of `base` included. */
STW_MUST_USE stw_status *stw_tf_select_variables(stw_tf_model *model,
                                                 const stw_store_options *options,
                                                 const stw_tf_saver *base, stw_tf_saver *saver,
                                                 stw_tf_selection *out);

#endif
