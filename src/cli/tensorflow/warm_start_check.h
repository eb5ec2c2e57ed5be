/* Catches a warm start whose class indices or held-out rows do not match its source. */
#ifndef STW_CLI_TENSORFLOW_WARM_START_CHECK_H
#define STW_CLI_TENSORFLOW_WARM_START_CHECK_H

#include "cli/tensorflow/training_data.h"

/* Compares a new run's class names and held-out rows with those of its --warm-start. */
STW_MUST_USE stw_status *stw_warm_start_check(const stw_train_flags *flags,
                                              const stw_training_data *data);

#endif
