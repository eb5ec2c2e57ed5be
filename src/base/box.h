/* A box is a rectangular region of a tensor: a start and a length along each axis. */
#ifndef STW_BASE_BOX_H
#define STW_BASE_BOX_H

#include <steward/tensor.h>

/* Boxes cover each element of a tensor exactly once if their signatures add up to the signature of
 * the whole tensor, so no pairs of boxes need comparing. A NULL `starts` means all 0. */
uint64_t stw_box_signature(int rank, const int64_t *starts, const int64_t *lengths);
uint64_t stw_box_signature_add(uint64_t a, uint64_t b);

#endif
