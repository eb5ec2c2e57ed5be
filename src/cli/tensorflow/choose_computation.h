/* Chooses, from the flags and the model, which signature or ops train, evaluate or predict. */
#ifndef STW_CLI_TENSORFLOW_CHOOSE_COMPUTATION_H
#define STW_CLI_TENSORFLOW_CHOOSE_COMPUTATION_H

#include "cli/tensorflow/computation.h"

STW_MUST_USE stw_status *stw_computation_for_training(const stw_engine *engine,
                                                      const stw_train_flags *flags,
                                                      stw_computation *out);

/* `has_weights` says whether the data has sample weights. */
STW_MUST_USE stw_status *stw_computation_for_evaluation(const stw_engine *engine,
                                                        const stw_train_flags *flags,
                                                        bool has_weights, stw_computation *out);

/* The computation's `metrics` are the outputs to write, which are not reduced to a mean. */
STW_MUST_USE stw_status *stw_computation_for_prediction(const stw_engine *engine,
                                                        const stw_train_flags *flags,
                                                        stw_computation *out);

#endif
