/* Each element has a pseudo-random weight: the product, over the axes, of the difference between
 * two hashes of its edges. A box's signature is the sum of its elements' weights, in which the
 * inner edges cancel. Modulo this prime, a wrong cover passes by a chance of about 1 in 2^61. */
#include "base/box.h"

#define PRIME ((UINT64_C(1) << 61) - 1)

__extension__ typedef unsigned __int128 wide;

static uint64_t hash_edge(int axis, int64_t position) {
    uint64_t bits = (uint64_t)position + (uint64_t)(axis + 1) * UINT64_C(0x9e3779b97f4a7c15);
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return bits % PRIME;
}

uint64_t stw_box_signature(int rank, const int64_t *starts, const int64_t *lengths) {
    uint64_t product = 1;
    for (int axis = 0; axis < rank; axis++) {
        int64_t start = starts ? starts[axis] : 0;
        uint64_t edges = hash_edge(axis, start + lengths[axis]) + PRIME - hash_edge(axis, start);
        product = (uint64_t)((wide)product * edges % PRIME);
    }
    return product;
}

uint64_t stw_box_signature_add(uint64_t a, uint64_t b) {
    return (a + b) % PRIME;
}
