/* Unsigned numbers in groups of seven bits, lowest first. */
#ifndef STW_FORMAT_VARINT_H
#define STW_FORMAT_VARINT_H

#include <steward/tensor.h>

#define STW_VARINT_LIMIT 10

/* Writes at most STW_VARINT_LIMIT bytes, and returns how many. */
static inline size_t stw_varint_put(uint8_t *out, uint64_t value) {
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) out[size++] = (uint8_t)(value | 0x80);
    out[size++] = (uint8_t)value;
    return size;
}

/* Takes a number off the front of `input`; false if there is no whole one. */
static inline bool stw_varint_take(stw_bytes *input, uint64_t *out) {
    *out = 0;
    for (int shift = 0; shift < 64 && input->size > 0; shift += 7) {
        uint8_t byte = (uint8_t)*input->data++;
        input->size--;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

#endif
