/* Catches a warm start that is not what the user is likely to mean. */
#ifndef STW_CLI_TENSORFLOW_WARM_START_CHECK_H
#define STW_CLI_TENSORFLOW_WARM_START_CHECK_H

#include "cli/tensorflow/training_data.h"

/* Warns if a new run's --warm-start is not finished, and compares the class names and held-out rows
 * of the two. */
STW_MUST_USE stw_status *stw_warm_start_check(const stw_train_flags *flags,
                                              const stw_training_data *data);

#endif
