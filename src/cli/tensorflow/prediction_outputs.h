/* What the outputs of `steward predict` are: their shapes, and the classes that they stand for. */
#ifndef STW_CLI_TENSORFLOW_PREDICTION_OUTPUTS_H
#define STW_CLI_TENSORFLOW_PREDICTION_OUTPUTS_H

#include "cli/tensorflow/computation.h"
#include "cli/tensorflow/prediction_format.h"

/* Gives `output` the next `batch`, which must have `rows` rows of the shape that the first had. */
STW_MUST_USE stw_status *stw_prediction_output_take(stw_prediction_output *output,
                                                    const stw_tensor *batch, int64_t rows);

/* Sets the label and class names of each output that predicts one of `classes`. Call it after the
 * first batch, when the shapes are known. */
STW_MUST_USE stw_status *stw_prediction_find_labels(const stw_prediction_table *table,
                                                    const stw_computation *computation,
                                                    const char *model, json_t *classes);

#endif
