/* Builds a computation's inputs and metrics from a signature, or from the tensors of a bare graph.
 */
#ifndef STW_CLI_TENSORFLOW_BUILD_COMPUTATION_H
#define STW_CLI_TENSORFLOW_BUILD_COMPUTATION_H

#include "cli/tensorflow/computation.h"

/* Every numeric output that is small enough becomes a metric. */
STW_MUST_USE stw_status *stw_computation_from_signature(const stw_engine *engine,
                                                        const stw_signature *signature,
                                                        const stw_train_flags *flags,
                                                        stw_computation *out);

/* The metrics are the loss and those of --metric. `op` is the train op, or NULL to evaluate. */
STW_MUST_USE stw_status *stw_computation_from_graph(const stw_engine *engine, const char *op,
                                                    const stw_train_flags *flags,
                                                    stw_computation *out);

/* For prediction: fetches the `picked` outputs of a signature, or all of them if none is picked. */
STW_MUST_USE stw_status *stw_computation_from_outputs(const stw_signature *signature,
                                                      const stw_flag_list *picked,
                                                      stw_computation *out);

/* For prediction: fetches the `picked` tensors of a bare graph. */
STW_MUST_USE stw_status *stw_computation_from_tensors(const stw_engine *engine,
                                                      const stw_flag_list *picked,
                                                      stw_computation *out);

/* Adds a metric for each element of a metric that has several, such as a score for each class. Only
 * evaluation does so, since training has too many steps for that many curves. */
STW_MUST_USE stw_status *stw_computation_add_elements(const stw_engine *engine,
                                                      stw_computation *self);

#endif
