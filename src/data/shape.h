/* Fits the shape of a file's rows to a model's input. */
#ifndef STW_DATA_SHAPE_H
#define STW_DATA_SHAPE_H

#include "data/array.h"

/* Gives the shape in which `input` gets an array of shape `stored`: the same rows, each reshaped
 * if that can mean only one thing. `stored` has rows and values. Thread-safe. */
STW_MUST_USE stw_status *stw_shape_for_input(const stw_shape *stored, const stw_tensor_info *input,
                                             stw_shape *out);

/* Fails unless the rows of `shape` are like those of `first`, which is from the file `first_path`.
 */
STW_MUST_USE stw_status *stw_check_same_rows(const stw_shape *shape, const stw_shape *first,
                                             const char *first_path);

#endif
