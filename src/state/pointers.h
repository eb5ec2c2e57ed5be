/* Collections of one array, which the program reaches through a pointer of its own. Each call
 * fills all of `out` but its name. */
#ifndef STW_STATE_POINTERS_H
#define STW_STATE_POINTERS_H

#include "state/collection.h"

/* An array of a fixed shape. If `*data` is NULL now, the array is lazy: it is saved only while
 * `*data` is not NULL, and a restore allocates or frees it. */
STW_MUST_USE stw_status *stw_pointer_collection(stw_tensor_info info, void **data,
                                                stw_state_collection *out);

/* A one-dimensional array of `*count` elements. `capacity` may be NULL. */
STW_MUST_USE stw_status *stw_resizable_collection(stw_dtype dtype, void **data, size_t *count,
                                                  size_t *capacity, stw_state_collection *out);

#endif
