#include "data/shuffle.h"

/* With fewer bits, the round function has too few inputs to mix a small dataset well. */
enum { LEAST_HALF_BITS = 3 };

/* Output number `index` of SplitMix64 with this seed. */
static uint64_t split_mix(uint64_t seed, uint64_t index) {
    uint64_t z = seed + (index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

stw_shuffle stw_shuffle_make(int64_t count, uint64_t seed, int64_t epoch, int64_t part) {
    stw_shuffle shuffle = {.count = (uint64_t)count, .half_bits = LEAST_HALF_BITS};
    while ((shuffle.count - 1) >> shuffle.half_bits >> shuffle.half_bits) shuffle.half_bits++;
    uint64_t key = split_mix(split_mix(seed, (uint64_t)epoch), (uint64_t)part);
    for (unsigned i = 0; i < STW_SHUFFLE_ROUNDS; i++) shuffle.keys[i] = split_mix(key, i);
    return shuffle;
}

/* A Feistel network permutes the numbers of 2 * half_bits bits. Applying it until the result is
 * below the count again permutes those alone. */
int64_t stw_shuffle_at(const stw_shuffle *shuffle, int64_t position) {
    uint64_t value = (uint64_t)position, mask = (UINT64_C(1) << shuffle->half_bits) - 1;
    do {
        for (int i = 0; i < STW_SHUFFLE_ROUNDS; i++) {
            uint64_t left = value >> shuffle->half_bits, right = value & mask;
            value =
                right << shuffle->half_bits | (left ^ (split_mix(shuffle->keys[i], right) & mask));
        }
    } while (value >= shuffle->count);
    return (int64_t)value;
}
