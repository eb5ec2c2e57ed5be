/* Boxes in a tensor: a start and a length along each axis. */
#ifndef STW_BASE_BOX_H
#define STW_BASE_BOX_H

#include <steward/tensor.h>

/* Boxes hold each element of a tensor once if their signatures add up to that of the whole. So no
 * pairs need comparing. `starts` is NULL for all 0. */
uint64_t stw_box_signature(int rank, const int64_t *starts, const int64_t *lengths);
uint64_t stw_box_signature_add(uint64_t a, uint64_t b);

#endif
