/* Checks and sizes of shapes, beyond <steward/tensor.h>. */
#ifndef STW_BASE_TENSOR_H
#define STW_BASE_TENSOR_H

#include <steward/tensor.h>

#include "base/export.h"

/* Room for what stw_tensor_info_describe() writes of any usual shape. */
typedef char stw_description[128];

/* Checks a type and a shape, and gives the number of elements. Their bytes fit a size_t. */
STW_SHARED STW_MUST_USE stw_status *stw_shape_count(stw_dtype dtype, int rank, const int64_t *dims,
                                                    size_t *out_count);

/* Whether `actual` matches `wanted`, in which a negative rank or dimension matches any. */
STW_SHARED bool stw_shape_fits(const stw_tensor_info *wanted, const stw_tensor_info *actual);

/* The error for a checkpoint's tensor that the model cannot take. `cure` ends the message. */
STW_SHARED STW_MUST_USE stw_status *stw_tensor_mismatch_error(const stw_tensor_info *saved,
                                                              const stw_tensor_info *wanted,
                                                              const char *cure);

/* The size of the tensor's elements in bytes, or 0 if its shape is not known. */
STW_SHARED size_t stw_tensor_info_size(const stw_tensor_info *info);

/* The result has no name, and is valid as long as the tensor. */
STW_SHARED stw_tensor_info stw_tensor_get_info(const stw_tensor *tensor);

#endif
