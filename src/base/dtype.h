/* Converts elements of any dtype to numbers, and finds NaN among them. */
#ifndef STW_BASE_DTYPE_H
#define STW_BASE_DTYPE_H

#include <math.h>
#include <string.h>

#include <steward/tensor.h>

/* These three are inline, so that the compiler can vectorise a loop over them. */
static inline float stw_from_float32(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float stw_from_bfloat16(uint16_t bits) {
    return stw_from_float32((uint32_t)bits << 16);
}

/* Avoids arithmetic on subnormal floats, which a program may have set the CPU to flush to zero. */
static inline float stw_from_float16(uint16_t bits) {
    const uint32_t one = 1 << 23, bias = (127 - 15) * one; /* in a float's exponent */
    uint32_t moved = (uint32_t)(bits & 0x7fff) << 13;
    uint32_t if_subnormal = -(uint32_t)(moved < one),
             if_not_finite = -(uint32_t)(moved >= 31 * one);
    /* A subnormal gets a leading one, which is then taken off again. */
    float value = stw_from_float32(moved + bias + (if_subnormal & one) + (if_not_finite & bias));
    value -= stw_from_float32(if_subnormal & (bias + one));
    return copysignf(value, stw_from_bfloat16(bits));
}

/* One element as a double; NaN for a type that has no number. */
double stw_dtype_number(stw_dtype dtype, const void *element);

/* Whether the type has a NaN at all. */
bool stw_dtype_is_floating(stw_dtype dtype);

/* Whether any of the whole elements in `size` bytes is NaN. `data` need not be aligned. */
bool stw_dtype_any_nan(stw_dtype dtype, const void *data, size_t size);

#endif
