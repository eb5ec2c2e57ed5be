#ifndef STW_BASE_DTYPE_H
#define STW_BASE_DTYPE_H

#include <steward/tensor.h>

/* One element as a double; NaN for a type that has no number. */
double stw_dtype_number(stw_dtype dtype, const void *element);

/* Whether the type has a NaN at all. */
bool stw_dtype_is_floating(stw_dtype dtype);

/* Whether any of the whole elements in `size` bytes is NaN. `data` need not be aligned. */
bool stw_dtype_any_nan(stw_dtype dtype, const void *data, size_t size);

#endif
